"""The fit, from labelled items to a model."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from polytome.data.fingerprints import Census
from polytome.data.labels import match_labels
from polytome.decisions.mix import learned_mix
from polytome.decisions.policy import Policy
from polytome.decisions.promise import make_promise
from polytome.errors import InputError
from polytome.inputs.recognition import ColumnChoices
from polytome.model.fitted import Model, Settings
from polytome.model.novelty import fit_novelty
from polytome.model.posterior import has_gp
from polytome.model.predictor import Predictor
from polytome.model.stand_in import StandIn
from polytome.runtime.context import FitContext
from polytome.runtime.sources import ArraySource, Batch, Features
from polytome.runtime.spill import DiskArray, ShardSource, spill
from polytome.training import recipes
from polytome.training.blending import Material, fit_members
from polytome.training.donors import learn_gaps
from polytome.training.encoding import EncodedTable, encode_table
from polytome.training.examples import Examples
from polytome.training.notes import (
    blank_code_notes,
    chosen_notes,
    class_notes,
    leak_notes,
    rare_value_notes,
    scene_notes,
    time_notes,
)
from polytome.training.record import (
    OutOfFold,
    evidence_units,
    remembering,
    shuffled_evidence,
    training_record,
)
from polytome.training.scenes import find_scenes
from polytome.training.screening import screened
from polytome.training.slips import Slips
from polytome.training.splits import Relations, Split, Splitter, default_split, linked_groups
from polytome.training.streaming import Survey, WholeTable
from polytome.training.timeline import find_timeline, moments, stretches
from polytome.training.tuning import with_tuning
from polytome.training.weights import log_class_weight, normalised

_SPILLED_TOGETHER = 1024


@dataclass(frozen=True)
class Request:
    """All that an estimator asks of a fit."""

    classes: np.ndarray
    columns: ColumnChoices
    plan: recipes.Plan
    splitter: Splitter | None
    class_weight: Any
    policy: Policy
    seed: int
    settings: Settings


def fit(survey: Survey, request: Request, context: FitContext) -> tuple[Model, OutOfFold]:
    classes, columns, seed = request.classes, request.columns, request.seed
    # Type the columns and encode them. Labels settle only what kind a doubtful column is.
    examples = survey.sample.where(survey.sample.weights > 0)
    labels = match_labels(examples.labels, classes)
    data = encode_table(examples.table, screened(examples, labels, columns), columns, context)
    examples, labels = examples.where(data.readable), _checked(labels[data.readable])
    # Decide who is held out from whom.
    relations, notes = _relations(examples, data, labels, classes)
    timeline = None
    if request.splitter is None and request.plan.holds_out:
        timeline = find_timeline(data.schema, examples.table, labels, columns.time)
    if timeline is not None:
        relations = relations._replace(moments=moments(timeline.times, labels, relations.groups))
    slips = Slips(data, labels)
    whole = None if survey.is_whole else WholeTable(survey, data, classes, timeline, slips)
    split = _split(examples, data, labels, relations, request, whole)
    # Train members on the folds, and blend them on the items that they did not see.
    weights = slips.lightened(normalised(examples.weights), data.blocks)
    rows = Batch(data.features, labels, weights, relations.groups)
    source = ArraySource(rows, np.arange(len(labels)))
    spilled = _spilled(source, split, whole, request, context)
    totals = (spilled if whole and spilled else source).class_weights(len(classes))
    class_bias = log_class_weight(request.class_weight, classes, totals)
    material = Material(source, spilled, split, data.layout, len(classes), seed)
    content = (data.encoders, data.fingerprints, whole and whole.digest.digest(), rows[1:])
    stem = context.checkpoint(content, request.plan, split, seed, context.time_limit)
    blended = fit_members(request.plan, material, context, stem)
    blended, data = with_tuning(
        blended, data, examples.table, request.plan, material, context, stem
    )
    # Those predictions, and the items' distances from the others, set the thresholds.
    independent = ArraySource(rows._replace(groups=split.views), source.rows)
    novelty, (distances, nearest) = fit_novelty(independent, blended.scored, data.layout, seed)
    distances[slips.rows[blended.scored]] = 1
    probabilities = softmax(blended.log_probabilities + class_bias, axis=1)
    scored, mix = blended.scored, totals / totals.sum()
    units = evidence_units(data, labels, relations, scored, novelty, distances)
    if relations.moments is not None:
        wrong = probabilities.argmax(axis=1) != labels[scored]
        units = linked_groups(units, stretches(relations.moments[scored], wrong))
    held = OutOfFold(examples.places[scored], labels[scored], probabilities, distances, units)
    fair = examples.table.fair
    held, judges = held.judged_by(fair[scored]), scored[fair[scored]]
    if not fair.all():
        # Choosing items by their looks leaves the probabilities true of the line's own mix.
        mix = learned_mix(np.bincount(labels[fair], weights[fair], len(mix)), mix) * (mix > 0)
    evidence = shuffled_evidence(held, relations.views[judges], mix, seed)
    promise = make_promise(evidence, request.policy, classes.tolist())
    # Keep what predicting needs, and a record of the rest.
    ours = labels, data.fingerprints, examples.groups
    census = whole.census if whole else Census(len(classes), data.must_repeat).add(*ours)
    notes += leak_notes(data.values, labels) + rare_value_notes(data.mostly_rare)
    notes += time_notes(timeline) + blank_code_notes(data.schema) + chosen_notes(fair)
    notes += class_notes(classes, census.class_counts, split)
    training = training_record(data, split, blended, evidence, census, notes, seed)
    training = remembering(training, examples, data, census, novelty)
    kept, gaps = blended.pruned(), learn_gaps(data, labels, mix, seed)
    predictor = Predictor(data.encoders, kept.ensembles, kept.blend, class_bias, novelty, gaps)
    if len(scored) and not has_gp(predictor):
        counts = weights[scored] * len(whole or source) / len(scored)
        stand_in = StandIn.learn(novelty, nearest, blended.log_probabilities, counts)
        predictor = dataclasses.replace(predictor, stand_in=stand_in)
    parts = (data.schema, data.layout, predictor, evidence, promise, training, request.settings)
    return Model(classes, examples.target, *parts), held


def _is_on_disk(features: Features) -> bool:
    return any(isinstance(part, DiskArray) for part in features)


def _checked(codes: np.ndarray) -> np.ndarray:
    if len(np.unique(codes)) < 2:
        raise InputError("Two classes are needed, but only one class has usable items.")
    return codes


def _relations(
    examples: Examples, data: EncodedTable, labels: np.ndarray, classes: np.ndarray
) -> tuple[Relations, list[str]]:
    """Repeats, the user's groups and scenes, with any note about the scenes."""
    alone, grouped = np.arange(len(labels), dtype=np.uint64), bool(examples.groups.any())
    keys = [alone if data.must_repeat else data.fingerprints]
    keys += [np.where(examples.groups > 0, examples.groups, alone)] * grouped
    groups = linked_groups(*keys)
    if data.likeness is None:
        return Relations(groups, groups, groups, grouped), []
    scenes = find_scenes(data.likeness, labels)
    relations = Relations(
        linked_groups(groups, scenes.scene), linked_groups(groups, scenes.view), groups, True
    )
    return relations, scene_notes(classes[scenes.lone_classes], scenes.are_sittings)


def _split(
    examples: Examples,
    data: EncodedTable,
    labels: np.ndarray,
    relations: Relations,
    request: Request,
    whole: WholeTable | None,
) -> Split:
    plan, on_disk = request.plan, whole is not None or _is_on_disk(data.features)
    if request.splitter is not None:
        if on_disk:
            raise InputError(
                "cv needs all the items in memory, and these are too many. Leave it out."
            )
        return request.splitter.split(examples.places, labels, relations, request.seed)
    large = plan.large or on_disk or len(labels) > recipes.LARGE_ROWS
    if not plan.holds_out:
        return Split((), relations, large)
    return default_split(labels, relations, plan.folds, large, request.seed, len(whole or ()))


def _spilled(
    source: ArraySource,
    split: Split,
    whole: WholeTable | None,
    request: Request,
    context: FitContext,
) -> ShardSource | None:
    """For data too large for memory, all but the holdout, shuffled on disk."""
    if whole is not None:
        batches = whole.batches(split.held_out, context.progress)
    elif _is_on_disk(source.data.features):
        batches = source.subset(np.delete(source.rows, split.held_out)).in_order(_SPILLED_TOGETHER)
    else:
        return None
    most, n_classes = len(whole or source), len(request.classes)
    spilled = spill(batches, most, n_classes, context.checkpoints, request.seed)
    if context.cluster is None:
        return spilled
    return dataclasses.replace(spilled, shards=[context.cluster.share(s()) for s in spilled.shards])
