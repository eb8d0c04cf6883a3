"""Training members on folds, and blending them on their out-of-fold predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from polytome.decisions.calibration import Blend, even_blend, fit_blend
from polytome.estimators.folds import LARGE_ROWS, Folds
from polytome.estimators.members import Family, Job, Trained
from polytome.estimators.predictor import Ensemble
from polytome.features.layout import Layout
from polytome.runtime import workers
from polytome.sources import ArraySource

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is finished, and of how much."""

_ROWS_TO_JUDGE_A_FAMILY = 1500
_GAIN_WORTH_TRAINING = 0.003
"""As a share of the log loss plus 0.02."""


@dataclass(frozen=True)
class Plan:
    families: Sequence[Family]
    folds: int
    calibration: bool = True
    refit: bool = True
    """Whether a lone holdout's member is replaced by one that has seen every row."""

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

    def job(index: int) -> Job:
        held = folds.fold == index
        own_seed = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        parts = source.subset(~held), source.subset(held), folds.half[held]
        return Job(*parts, layout, n_classes, grouped, own_seed)

    # A job past the last fold leaves nothing out. Large data loses little by keeping its holdout.
    refit = not folds.count or (folds.count == 1 and plan.refit and len(source) <= LARGE_ROWS)
    jobs = [job(index) for index in range(folds.count + refit)]
    families, notes = list(plan.families), []
    with workers(len(jobs) * len(families)) as pool:
        futures: dict[tuple[str, int], Future[Trained]] = {}

        def submit(family: Family, index: int) -> Future[Trained]:
            if (family.name, index) not in futures:
                futures[family.name, index] = pool.submit(family.fit, jobs[index])
            return futures[family.name, index]

        progress("Training", 0, len(jobs) * len(families))
        if (
            len(families) == 2
            and len(jobs[0].held_out) >= _ROWS_TO_JUDGE_A_FAMILY
            and len(jobs) > 1
        ):
            first = [submit(family, 0) for family in families]
            for index in range(len(jobs)):
                submit(families[0], index)
            if _second_adds_nothing([future.result() for future in first], jobs[0], log_shares):
                notes.append(
                    f"The {families.pop().name} added nothing on a first fold, so was left out."
                )
        # Families alternate, so that their compilations overlap.
        waiting = [submit(family, index) for index in range(len(jobs)) for family in families]
        for done, future in enumerate(waiting, 1):
            future.result()
            progress("Training", done, len(waiting))
    trained = [[futures[f.name, index].result() for index in range(len(jobs))] for f in families]

    scored = folds.scored
    logits = np.zeros((len(families), len(scored), n_classes))
    for family_logits, results in zip(logits, trained, strict=True):
        for index in range(folds.count):
            family_logits[folds.fold[scored] == index] = results[index].held_out_logits
    blend = even_blend(len(families), n_classes)
    if plan.calibration:
        rows = source.rows[scored]
        blend = fit_blend(logits, source.data.labels[rows], source.data.weights[rows], log_shares)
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
