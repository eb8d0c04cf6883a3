"""Training members on folds, and blending them on their out-of-fold predictions."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polytome.decisions.calibration import Blend, even_blend, fit_blend
from polytome.errors import InputError
from polytome.families.base import Family, Job, Trained
from polytome.inputs.layout import Layout
from polytome.model.predictor import Ensemble
from polytome.runtime.context import FitContext
from polytome.runtime.sources import ArraySource, Source, without_details
from polytome.runtime.spill import ShardSource
from polytome.training import recipes
from polytome.training.jobs import train_members
from polytome.training.splits import Fold, Split


@dataclass(frozen=True)
class Blended:
    names: tuple[str, ...]
    ensembles: tuple[Ensemble, ...]
    blend: Blend
    scored: np.ndarray
    """The rows that have out-of-fold predictions."""
    logits: np.ndarray
    """Each family's, out of fold, for the scored rows."""
    sharpening: float
    curves: dict[str, np.ndarray]
    notes: tuple[str, ...]
    device: str

    @property
    def log_probabilities(self) -> np.ndarray:
        return self.blend.log_probabilities(self.logits)

    def loss(self, material: Material) -> float:
        labels, weights, _ = material.truth(self.scored)
        return float(np.average(self.blend.losses(self.logits, labels), weights=weights))

    def joined(self, other: Blended, material: Material) -> Blended:
        """With more families, which scored the same rows."""
        logits = np.concatenate([self.logits, other.logits])
        return dataclasses.replace(
            self,
            names=self.names + other.names,
            ensembles=self.ensembles + other.ensembles,
            blend=material.blend(logits, self.scored, self.sharpening),
            logits=logits,
        )

    def pruned(self) -> Blended:
        """Without the families that got no weight, which would only slow predictions."""
        used = np.flatnonzero(self.blend.weights).tolist() or [0]
        return dataclasses.replace(
            self,
            names=tuple(self.names[index] for index in used),
            ensembles=tuple(self.ensembles[index] for index in used),
            blend=Blend(self.blend.weights[used], self.blend.bias),
            logits=self.logits[used],
        )


@dataclass(frozen=True)
class Material:
    """What the members are trained on."""

    source: ArraySource
    spilled: ShardSource | None
    """For data too large for memory: all of it but the one holdout."""
    split: Split
    layout: Layout
    n_classes: int
    seed: int

    @property
    def folds(self) -> tuple[Fold, ...]:
        final = self.split.final_fold
        return self.split.folds if final is None else (*self.split.folds, final)

    @property
    def log_shares(self) -> np.ndarray:
        shares = self.source.class_weights(self.n_classes)
        return np.log(np.maximum(shares / shares.sum(), 1e-12))

    def truth(self, rows: np.ndarray) -> list[np.ndarray]:
        """Their labels, weights and groups."""
        return [part[self.source.rows[rows]] for part in self.source.data[1:]]

    def blend(self, logits: np.ndarray, rows: np.ndarray, sharpening: float) -> Blend:
        labels, weights, groups = self.truth(rows)
        blend = fit_blend(logits, labels, weights, self.log_shares, len(np.unique(groups)))
        return Blend(*(sharpening * part for part in blend))

    def job(self, family: Family, number: int, fold: Fold, copy: int) -> Job:
        seed = int(np.random.SeedSequence([self.seed, number, copy]).generate_state(1)[0])
        source, spilled = self.source, self.spilled
        if self.layout.detail_sets and not family.reads_details:
            source = ArraySource(without_details(source.data), source.rows)
            spilled = None if spilled is None else spilled.without_details()
        train: Source = source.subset(fold.train)
        held_out = source.subset(fold.held_out)
        if spilled is not None:
            train, held_out = spilled, held_out.compacted()
        grouped, alone = self.split.relations.beyond_repeats, len(self.split.folds) <= 1
        return Job(train, held_out, fold.halves, self.layout, self.n_classes, grouped, alone, seed)


def _by_fold(results: Sequence[Trained | None], n_folds: int) -> list[list[Trained]]:
    """Without the members that ran out of time."""
    copies = len(results) // n_folds
    return [[r for r in results[f * copies : (f + 1) * copies] if r] for f in range(n_folds)]


def _held_out_logits(own: Sequence[Sequence[Trained]], finished: Sequence[int]) -> np.ndarray:
    return np.concatenate([np.mean([r.held_out_logits for r in own[f]], axis=0) for f in finished])


def fit_members(
    plan: recipes.Plan, material: Material, context: FitContext, checkpoint_stem: Path | None
) -> Blended:
    source, split, n_classes = material.source, material.split, material.n_classes
    folds = material.folds
    families = plan.families_for(material.layout, len(material.spilled or source), n_classes)
    if not families:
        raise InputError("None of the families suits these inputs. Add another, such as 'network'.")
    jobs = [
        [
            material.job(family, number, fold, copy)
            for number, fold in enumerate(folds)
            for copy in range(family.copies if split.large else 1)
        ]
        for family in families
    ]
    attempts = train_members(families, jobs, material.log_shares, context, checkpoint_stem)
    trained = [_by_fold(results, len(folds)) for results in attempts.values()]
    finished = [fold for fold in range(len(folds)) if all(own[fold] for own in trained)]

    scored = np.concatenate([folds[fold].held_out for fold in finished])
    order = np.argsort(scored)
    logits = np.stack([_held_out_logits(own, finished)[order] for own in trained], dtype=float)
    blend, scored = even_blend(len(trained), n_classes), scored[order]
    # The members that saw every item replace the folds', unless time ran out for them.
    is_final = finished[-1] == len(split.folds)
    sharpening = recipes.SHARPENING if not is_final and len(finished) > 2 else 1.0
    if plan.calibration:
        blend = material.blend(logits, scored, sharpening)
    kept = [[r for fold in finished[-1 if is_final else 0 :] for r in own[fold]] for own in trained]

    notes = [results[0].note for results in kept if results[0].note]
    tried = [result for results in attempts.values() for result in results]
    if dropped := sum(result is None for result in tried):
        notes.append(f"The time limit left {dropped} of {len(tried)} members untrained.")
    names = tuple(families[number].name for number in attempts)
    return Blended(
        names,
        tuple(
            Ensemble.of(families[number].merged([result.member for result in results]))
            for number, results in zip(attempts, kept, strict=True)
        ),
        blend,
        scored,
        logits,
        sharpening,
        {name: own[0][0].curve for name, own in zip(names, trained, strict=True)},
        tuple(notes),
        kept[0][0].device,
    )
