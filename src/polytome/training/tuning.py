"""A second round of training, which fine-tunes a backbone where frozen ones fall short."""

import dataclasses
import math
import time
from pathlib import Path

import jax
import numpy as np

from polytome.data.table import Table
from polytome.errors import InputError, note, option
from polytome.families.tuned import TunedFamily, TunedMember, summaries
from polytome.inputs.photo import Photo
from polytome.inputs.photo_details import FineLook, Look, TunedLook, averaged_down
from polytome.inputs.photo_features import PhotoEncoder, photo_block
from polytome.inputs.photo_training import stores
from polytome.model.predictor import Ensemble
from polytome.nn.tuning import Start, TuningRecipe
from polytome.runtime.cache import compilation_cache
from polytome.runtime.context import FitContext
from polytome.runtime.sources import ArraySource, Features, sample
from polytome.training import recipes
from polytome.training.blending import Blended, Material, fit_members
from polytome.training.encoding import EncodedTable

_DECODED_TOGETHER, _SCALING_ITEMS = 64, 64
_SHARE_FOR_STEPS = 0.75
"""Of the time that is left. The rest is for predicting the held-out photos, and for slack."""


def _has_gpu() -> bool:
    return jax.default_backend() != "cpu"


def _seconds_left(context: FitContext) -> float:
    return context.started + (context.time_limit or math.inf) - time.time()


def _is_wanted(plan: recipes.Plan, frozen_loss: float, context: FitContext) -> bool:
    if plan.fine_tune is not None:
        return plan.fine_tune
    is_allowed = _has_gpu() or context.time_limit is not None
    has_time = _seconds_left(context) > recipes.SECONDS_TO_TRY_TUNING
    return is_allowed and has_time and frozen_loss > recipes.LOSS_WORTH_TUNING


def _starting_look(encoder: PhotoEncoder) -> Look | FineLook:
    """The quickest backbone, as the model then carries a second copy of it."""
    return [each for each in encoder.extractors if isinstance(each, Look | FineLook)][-1]


def _pixels(table: Table, views: list[Photo], step: int, context: FitContext) -> Features:
    """Decoded again, as most fits have no use for them."""
    form, stored, start = views[0].format, None, 0
    each = (table.photos[view.name].decoded(form, _DECODED_TOGETHER) for view in views)
    for parts in zip(*each, strict=True):
        if problems := [why for part in parts for why in part.problems.values()]:
            raise InputError(f"{problems[0]} It changed during the fit, so fit again.")
        pixels = np.stack([averaged_down(part.pixels, step) for part in parts], axis=1)
        own = Features.of(np.zeros((len(pixels), 0)), pixels=pixels.round().astype(np.uint8))
        stored = stores(len(table), own, context) if stored is None else stored
        stored.pixels[np.arange(start, start := start + len(pixels))] = own.pixels
    assert stored is not None
    return stored


def _affordable_steps(family: TunedFamily, material: Material, context: FitContext) -> int:
    """For each member; or 0, with a note, if too few would fit in the time limit."""
    folds = material.folds
    fewest, most = family.recipe.step_range(len(folds[0].train))
    if context.time_limit is None:
        return most
    with compilation_cache(), jax.enable_x64(False):
        cost = len(folds) * family.seconds_a_step(material.source, material.n_classes)
    cost, left = cost / _SHARE_FOR_STEPS, _seconds_left(context)
    if left > fewest * cost:
        return min(most, int(left / cost))
    enough = 60 * math.ceil(1.2 * (context.time_limit - left + fewest * cost) / 60)
    note(
        "The time limit is too short to fine-tune the backbone on these photos, which could make "
        f"the model more accurate. It takes about {option('time_limit', enough)}."
    )
    return 0


def with_tuning(
    frozen: Blended,
    data: EncodedTable,
    table: Table,
    plan: recipes.Plan,
    material: Material,
    context: FitContext,
    stem: Path | None,
) -> tuple[Blended, EncodedTable]:
    """With a fine-tuned backbone in the blend and in the encoders, if that proves better."""
    if not (data.layout.detail_sets and _is_wanted(plan, frozen.loss(material), context)):
        return frozen, data
    encoders = list(data.encoders)
    place, encoder = photo_block(encoders)
    look, recipe = _starting_look(encoder), TuningRecipe()
    views = [each for each in data.schema.block_inputs[place] if isinstance(each, Photo)]
    rows = material.source.data._replace(features=_pixels(table, views, look.step, context))
    source = ArraySource(rows, material.source.rows)
    material = dataclasses.replace(material, source=source, spilled=None)
    with compilation_cache():
        usual = summaries(look.backbone, sample(source, _SCALING_ITEMS, 0).features.pixels)
    family = TunedFamily(Start.of(look.backbone, usual, recipe), recipe)
    if not (steps := _affordable_steps(family, material, context)):
        return frozen, data

    def progress(_task: str, done: int, total: int) -> None:
        context.progress("Fine-tuning", done, total)

    # On this machine, as a cluster would be sent every photo for each member.
    own = FitContext(progress, context.time_limit and _seconds_left(context), context.checkpoints)
    own_plan = dataclasses.replace(plan, families=[dataclasses.replace(family, steps=steps)])
    own_stem = stem and context.checkpoint(stem.name, recipe)
    tuned = fit_members(dataclasses.replace(own_plan, adapts=False), material, own, own_stem)
    if not np.array_equal(tuned.scored, frozen.scored):
        note("The time limit ended the fine-tuning of the backbone, so it is left out.")
        return frozen, data
    ((changes, output),) = tuned.ensembles[0].members()
    tuned = dataclasses.replace(tuned, ensembles=(Ensemble.of([TunedMember(output)]),))
    both = frozen.joined(tuned, material)
    if both.loss(material) > (1 - recipes.GAIN_WORTH_A_BACKBONE) * frozen.loss(material):
        note("Fine-tuning the backbone did not help on held-out photos, so it is left out.")
        return frozen, data
    added = TunedLook(family.start.changed(changes), look.step, usual.shape[1] // len(views))
    mean = np.append(encoder.usual, usual.reshape(-1, added.size).mean(axis=0))  # type: ignore[arg-type]
    extractors = *encoder.extractors, added
    encoders[place] = dataclasses.replace(encoder, extractors=extractors, usual=mean)
    return both, dataclasses.replace(data, encoders=tuple(encoders))
