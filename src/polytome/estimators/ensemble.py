"""Training members on folds, and blending them on their out-of-fold predictions."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polytome.decisions.calibration import Blend, even_blend, fit_blend
from polytome.estimators.context import FitContext
from polytome.estimators.folds import Folds
from polytome.estimators.members import Family, Job
from polytome.estimators.predictor import Ensemble
from polytome.estimators.scheduling import train_members
from polytome.features.layout import Layout
from polytome.sources import ArraySource, Source

_SHARPENING = 1.05
"""The blend is fitted to single members, but their mean is less noisy and can be surer."""


@dataclass(frozen=True)
class Plan:
    families: Sequence[Family]
    folds: int
    calibration: bool = True
    large: bool = False
    """One holdout takes the place of the folds, and its members are kept as they are."""

    @property
    def holds_out(self) -> bool:
        """One uncalibrated model has no use for held-out rows."""
        return self.calibration or self.folds > 1


@dataclass(frozen=True)
class Blended:
    names: tuple[str, ...]
    ensembles: tuple[Ensemble, ...]
    blend: Blend
    scored: np.ndarray
    """The rows that have out-of-fold predictions."""
    log_probabilities: np.ndarray
    """Out of fold, for the scored rows."""
    curves: dict[str, np.ndarray]
    notes: tuple[str, ...]
    device: str

    def pruned(self) -> "Blended":
        """Without the families that got no weight, which would only slow predictions."""
        used = np.flatnonzero(self.blend.weights).tolist() or [0]
        return dataclasses.replace(
            self,
            names=tuple(self.names[index] for index in used),
            ensembles=tuple(self.ensembles[index] for index in used),
            blend=Blend(self.blend.weights[used], self.blend.bias),
        )


@dataclass(frozen=True)
class Material:
    """What the members are trained on."""

    source: ArraySource
    spilled: Source | None
    """For data too large for memory: all of it but the one holdout."""
    folds: Folds
    layout: Layout
    n_classes: int
    grouped: bool
    seed: int

    def job(self, fold: int, copy: int) -> Job:
        held, folds = self.folds.fold == fold, self.folds
        seed = int(np.random.SeedSequence([self.seed, fold, copy]).generate_state(1)[0])
        train: Source = self.source.subset(~held)
        held_out = self.source.subset(held)
        if self.spilled is not None:
            train, held_out = self.spilled, held_out.compacted()
        facts = (self.layout, self.n_classes, self.grouped, folds.count <= 1, seed)
        return Job(train, held_out, folds.half[held], *facts)


def fit_members(
    plan: Plan, material: Material, context: FitContext, checkpoint_stem: Path | None
) -> Blended:
    source, folds, n_classes = material.source, material.folds, material.n_classes
    shares = source.class_weights(n_classes)
    log_shares = np.log(np.maximum(shares / shares.sum(), 1e-12))
    # A fold past the last leaves nothing out, and its member replaces a lone holdout's.
    refit = not folds.count or (folds.count == 1 and not plan.large)
    n_folds = folds.count + refit
    copies = [family.copies if plan.large else 1 for family in plan.families]
    jobs = [[material.job(f, copy) for f in range(n_folds) for copy in range(n)] for n in copies]
    attempts = train_members(plan.families, jobs, log_shares, context, checkpoint_stem)
    # By family and then by fold, without the members that ran out of time.
    trained = [
        [[r for r in results[f * n : (f + 1) * n] if r] for f in range(n_folds)]
        for results, n in zip(attempts, copies, strict=False)
    ]
    finished = [fold for fold in range(n_folds) if all(own[fold] for own in trained)]
    names = tuple(family.name for family in plan.families[: len(trained)])

    scored = np.flatnonzero(np.isin(folds.fold, finished))
    logits = np.zeros((len(trained), len(scored), n_classes))
    for family_logits, own in zip(logits, trained, strict=True):
        for fold in finished:
            held_out = [result.held_out_logits for result in own[fold]]
            family_logits[folds.fold[scored] == fold] = np.mean(held_out, axis=0)
    blend = even_blend(len(trained), n_classes)
    if plan.calibration:
        labels, weights, groups = (part[source.rows[scored]] for part in source.data[1:])
        blend = fit_blend(logits, labels, weights, log_shares, len(np.unique(groups)))
        if not refit and len(finished) > 2:
            blend = Blend(*(_SHARPENING * part for part in blend))
    kept = [[r for fold in finished[-1 if refit else 0 :] for r in own[fold]] for own in trained]
    notes = [results[0].note for results in kept if results[0].note]
    notes += [
        f"The {f.name} added nothing on a first fold, so was left out."
        for f in plan.families[len(trained) :]
    ]
    if dropped := sum(result is None for results in attempts for result in results):
        notes.append(
            f"The time limit left {dropped} of {sum(map(len, attempts))} members untrained."
        )
    return Blended(
        names,
        tuple(Ensemble.of([result.member for result in results]) for results in kept),
        blend,
        scored,
        blend.log_probabilities(logits),
        {name: own[0][0].curve for name, own in zip(names, trained, strict=True)},
        tuple(notes),
        kept[0][0].device,
    )
