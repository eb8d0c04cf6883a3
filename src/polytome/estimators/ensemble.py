"""Training members on folds, and blending them on their out-of-fold predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from polytome.decisions.calibration import Blend, even_blend, fit_blend
from polytome.estimators.folds import Folds
from polytome.estimators.members import Family, Job, Trained
from polytome.estimators.predictor import Ensemble
from polytome.features.layout import Layout
from polytome.runtime import workers
from polytome.sources import ArraySource

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is finished, and of how much."""

_ROWS_TO_JUDGE_A_FAMILY = 1500
_GAIN_WORTH_TRAINING = 0.005
"""As a share of the log loss plus 0.02."""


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
    log_probabilities: np.ndarray
    """Out of fold, for the scored rows."""
    curves: dict[str, np.ndarray]
    notes: tuple[str, ...]


def _second_adds_nothing(results: Sequence[Trained], job: Job, log_shares: np.ndarray) -> bool:
    truth = next(job.held_out.in_order(len(job.held_out)))

    def loss(some: Sequence[Trained]) -> float:
        logits = np.stack([result.held_out_logits for result in some])
        blend = fit_blend(logits, truth.labels, truth.weights, log_shares)
        return 0.02 + np.average(blend.losses(logits, truth.labels), weights=truth.weights)

    return loss(results) > (1 - _GAIN_WORTH_TRAINING) * loss(results[:1])


def fit_members(
    plan: Plan,
    source: ArraySource,
    folds: Folds,
    layout: Layout,
    n_classes: int,
    grouped: bool,
    seed: int,
    progress: Progress,
) -> Blended:
    shares = source.class_weights(n_classes)
    log_shares = np.log(np.maximum(shares / shares.sum(), 1e-12))

    def job(fold: int, copy: int = 0) -> Job:
        held = folds.fold == fold
        own_seed = int(np.random.SeedSequence([seed, fold, copy]).generate_state(1)[0])
        parts = source.subset(~held), source.subset(held), folds.half[held]
        return Job(*parts, layout, n_classes, grouped, folds.count <= 1, own_seed)

    # A fold past the last leaves nothing out, and its member replaces a lone holdout's.
    refit = not folds.count or (folds.count == 1 and not plan.large)
    # Each is (fold, copy).
    wanted = {
        family.name: [
            (fold, copy)
            for fold in range(folds.count + refit)
            for copy in range(family.copies if plan.large else 1)
        ]
        for family in plan.families
    }
    families, notes = list(plan.families), []
    with workers() as pool:
        futures: dict[tuple[str, int, int], Future[Trained]] = {}

        def submit(family: Family, fold: int, copy: int) -> Future[Trained]:
            if (family.name, fold, copy) not in futures:
                futures[family.name, fold, copy] = pool.submit(family.fit, job(fold, copy))
            return futures[family.name, fold, copy]

        progress("Training", 0, sum(map(len, wanted.values())))
        if (
            len(families) == 2
            and folds.count > 1
            and (folds.fold == 0).sum() >= _ROWS_TO_JUDGE_A_FAMILY
        ):
            first = [submit(family, 0, 0) for family in families]
            for each in wanted[families[0].name]:
                submit(families[0], *each)
            if _second_adds_nothing([future.result() for future in first], job(0), log_shares):
                notes.append(
                    f"The {families.pop().name} added nothing on a first fold, so was left out."
                )
        # Families alternate, so that their compilations overlap.
        queue = sorted(
            ((each, f) for f in families for each in wanted[f.name]), key=lambda pair: pair[0]
        )
        for done, future in enumerate([submit(family, *each) for each, family in queue], 1):
            future.result()
            progress("Training", done, len(queue))
    trained = [[futures[f.name, *each].result() for each in wanted[f.name]] for f in families]

    scored = folds.scored
    logits = np.zeros((len(families), len(scored), n_classes))
    for family, family_logits, results in zip(families, logits, trained, strict=True):
        for (fold, _), result in zip(wanted[family.name], results, strict=True):
            share = (folds.count + refit) / len(results)
            family_logits[folds.fold[scored] == fold] += share * result.held_out_logits
    blend = even_blend(len(families), n_classes)
    if plan.calibration:
        rows = source.rows[scored]
        labels, weights, groups = (part[rows] for part in source.data[1:])
        blend = fit_blend(logits, labels, weights, log_shares, len(np.unique(groups)))
    kept = [results[-1:] if refit else results for results in trained]
    notes += dict.fromkeys(results[0].note for results in kept if results[0].note)
    return Blended(
        tuple(family.name for family in families),
        tuple(Ensemble.of([result.member for result in results]) for results in kept),
        blend,
        blend.log_probabilities(logits),
        {family.name: results[0].curve for family, results in zip(families, trained, strict=True)},
        tuple(notes),
    )
