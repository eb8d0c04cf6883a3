"""From encoded items to a fitted model: the steps that tables and images share."""

import dataclasses
import importlib.metadata
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

import polytome
from polytome.data.fingerprints import Census
from polytome.data.images import ImageFormat
from polytome.data.labels import Labels, look_alikes
from polytome.data.schema import Schema
from polytome.decisions.policy import Evidence, Policy, make_promise
from polytome.errors import InputError, listed
from polytome.estimators.context import FitContext
from polytome.estimators.ensemble import Blended, Material, Plan, fit_members
from polytome.estimators.fitted import Fitted, Training
from polytome.estimators.folds import ALWAYS_TRAINED, Folds, linked_groups, make_folds, no_folds
from polytome.estimators.gp_member import GPMember
from polytome.estimators.novelty import fit_novelty
from polytome.estimators.predictor import Predictor
from polytome.estimators.scenes import Scenes
from polytome.estimators.streaming import WholeTable
from polytome.estimators.weights import log_class_weight
from polytome.features.layout import Layout
from polytome.sources import ArraySource, Batch, Inputs
from polytome.spill import DiskArray, ShardSource, spill

_RARE_CLASS_ITEMS = 5
_LARGE_ROWS = 100_000
"""From here one holdout is evidence enough, and five folds would only cost time."""
_SPILLED_TOGETHER = 2048


@dataclass(frozen=True)
class Encoded:
    """Training items, after all the work that reads no label."""

    schema: Schema | ImageFormat
    encoder: Any
    layout: Layout
    inputs: Inputs
    fingerprints: np.ndarray
    must_repeat: bool = False
    """If so, equal items are separate evidence, and new ones will equal them too."""
    scenes: Scenes | None = None
    notes: tuple[str, ...] = ()
    private_notes: tuple[str, ...] = ()
    """Those that name files, and so are raised as warnings and kept out of the model."""
    readable: np.ndarray | None = None
    """Positions of the items that are encoded, if some could not be."""
    whole: WholeTable | None = None
    """If the items are only a sample."""

    @property
    def exceeds_memory(self) -> bool:
        return self.whole is not None or isinstance(self.inputs.vectors, DiskArray)


@dataclass(frozen=True)
class Task:
    labels: Labels
    target: str | None
    weights: np.ndarray
    groups: np.ndarray | None
    class_weight: Any
    policy: Policy
    seed: int

    def take(self, rows: np.ndarray) -> "Task":
        codes = self.labels.codes[rows]
        if len(np.unique(codes)) < 2:
            raise InputError("Two classes are needed, but only one class has usable items.")
        return dataclasses.replace(
            self,
            labels=Labels(self.labels.classes, codes),
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )


@dataclass(frozen=True)
class OutOfFold:
    """Predictions for training items by members that never saw them. Not saved with a model."""

    rows: np.ndarray
    """Positions in the training data. A lone holdout, or a class of one, leaves some out."""
    labels: np.ndarray
    probabilities: np.ndarray
    novelty: np.ndarray


def _class_notes(labels: Labels, counts: np.ndarray, folds: Folds) -> list[str]:
    notes, rare = [], counts < _RARE_CLASS_ITEMS
    if rare.any():
        notes.append(
            f"Too rare to promise anything about, with under {_RARE_CLASS_ITEMS} items: "
            f"{listed(labels.classes[rare], 10)}."
        )
    if blocked := [labels.classes[c] for c in folds.blocked_classes if not rare[c]]:
        notes.append(
            f"Accuracy on new items cannot be estimated for {listed(blocked, 10)}: each is one "
            "group of related items, which was cut into blocks. Add separate items or scenes."
        )
    notes += [
        f"These classes look alike, and are kept apart: {listed(names)}."
        for names in look_alikes(labels.classes.tolist())[:5]
    ]
    return notes


def _feature_shares(data: Encoded, blended: Blended) -> dict[str, float]:
    """Each image feature group's share of the squared distance that the GPs learned."""
    members = [
        m for ensemble in blended.ensembles for m in ensemble.members() if isinstance(m, GPMember)
    ]
    if isinstance(data.schema, Schema) or not members or members[0].space.projection is None:
        return {}
    layout, spread = data.layout, data.inputs.vectors[:4096].var(axis=0)
    totals = [np.bincount(layout.sources, spread * m.relevance(len(spread)) ** 2) for m in members]
    shares = np.mean([total / max(total.sum(), 1e-30) for total in totals], axis=0).tolist()
    return dict(sorted(zip(layout.source_names, shares, strict=True), key=lambda pair: -pair[1]))


def _spilled(
    data: Encoded, task: Task, source: ArraySource, folds: Folds, context: FitContext
) -> ShardSource:
    if data.whole is None:
        batches = source.subset(folds.fold == ALWAYS_TRAINED).in_order(_SPILLED_TOGETHER)
    else:
        batches = data.whole.batches(folds.scored, context.progress)
    most, n_classes = len(data.whole or source), len(task.labels.classes)
    spilled = spill(batches, most, n_classes, context.checkpoints, task.seed)
    if context.cluster is None:
        return spilled
    return dataclasses.replace(spilled, shards=[context.cluster.share(s()) for s in spilled.shards])


def assemble(
    data: Encoded, task: Task, plan: Plan, context: FitContext
) -> tuple[Fitted, OutOfFold]:
    labels, n_classes = task.labels, len(task.labels.classes)
    identities = np.arange(len(labels.codes)) if data.must_repeat else data.fingerprints
    given = () if task.groups is None else (task.groups,)
    groups = views = linked_groups(identities, *given)
    if data.scenes is not None:
        groups, views = (
            linked_groups(groups, cut) for cut in (data.scenes.scene, data.scenes.view)
        )
    related = task.groups is not None or data.scenes is not None
    large = plan.large or data.exceeds_memory or len(groups) > _LARGE_ROWS
    plan = dataclasses.replace(plan, large=large)
    folds = no_folds(len(groups))
    if plan.holds_out:
        folds = make_folds(
            labels.codes, groups, plan.folds, large, task.seed, len(data.whole or ())
        )
    source = ArraySource(
        Batch(data.inputs, labels.codes, task.weights, groups), np.arange(len(groups))
    )
    spilled = _spilled(data, task, source, folds, context) if data.exceeds_memory else None
    totals = (source if data.whole is None else spilled or source).class_weights(n_classes)
    class_bias = log_class_weight(task.class_weight, labels.classes, totals)
    material = Material(source, spilled, folds, data.layout, n_classes, related, task.seed)
    content = (data.encoder, data.fingerprints, data.whole and data.whole.digest.digest())
    stem = context.checkpoint(content, source.data[1:], plan, task.seed, context.time_limit)
    blended = fit_members(plan, material, context, stem)

    feature_shares, blended = _feature_shares(data, blended), blended.pruned()
    scored = blended.scored
    novelty, scores = fit_novelty(
        ArraySource(source.data._replace(groups=views), source.rows), scored, data.layout, task.seed
    )
    probabilities = softmax(blended.log_probabilities + class_bias, axis=1)
    out_of_fold = OutOfFold(scored, labels.codes[scored], probabilities, scores)
    # Shuffled, so that the model file does not hold the training file's labels in order.
    order = np.random.default_rng(task.seed).permutation(len(scored))
    evidence = Evidence.of(probabilities[order], out_of_fold.labels[order], scores[order], False)
    evidence = dataclasses.replace(evidence, n_groups=len(np.unique(views[scored])))
    promise = make_promise(evidence, task.policy, labels.classes.tolist())
    predictor = Predictor(
        data.encoder, blended.ensembles, blended.blend, class_bias, novelty, promise.thresholds
    )
    census = (
        data.whole.census if data.whole else Census(n_classes).add(labels.codes, data.fingerprints)
    )
    versions = {name: importlib.metadata.version(name) for name in ("jax", "numpy", "scikit-learn")}
    training = Training(
        seed=task.seed,
        versions={"polytome": polytome.__version__, **versions},
        device=blended.device,
        class_counts=census.class_counts,
        folds=folds.count,
        families=blended.names,
        accuracy=evidence.accuracy if len(scored) else None,
        log_loss=evidence.log_loss if len(scored) else None,
        feature_shares=feature_shares,
        curves=blended.curves,
        notes=(*data.notes, *_class_notes(labels, census.class_counts, folds), *blended.notes),
        repeating_total=census.total if data.must_repeat else None,
        fingerprints=census.fingerprints(),
    )
    parts = (data.schema, data.layout, predictor, evidence, task.policy, training)
    return Fitted(labels.classes, task.target, *parts), out_of_fold
