"""Training members on folds, and blending them on their out-of-fold predictions."""

import functools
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


def _train(
    families: Sequence[Family],
    jobs: Sequence[Sequence[Job]],
    log_shares: np.ndarray,
    progress: Progress,
) -> list[list[Trained]]:
    """Each family's members. The second family is dropped if a first fold shows no use for it."""
    with workers() as pool:

        @functools.cache
        def start(family: int, index: int) -> Future[Trained]:
            return pool.submit(families[family].fit, jobs[family][index])

        progress("Training", 0, sum(map(len, jobs)))
        first = jobs[0][0]
        if (
            len(families) == 2
            and not first.alone
            and len(first.held_out) >= _ROWS_TO_JUDGE_A_FAMILY
        ):
            trials = [start(0, 0), start(1, 0)]
            for index in range(len(jobs[0])):
                start(0, index)
            if _second_adds_nothing([trial.result() for trial in trials], first, log_shares):
                jobs = jobs[:1]
        # Families alternate, so that their compilations overlap.
        order = sorted(
            (index, family) for family, own in enumerate(jobs) for index in range(len(own))
        )
        for done, future in enumerate([start(family, index) for index, family in order], 1):
            future.result()
            progress("Training", done, len(order))
        return [
            [start(family, i).result() for i in range(len(own))] for family, own in enumerate(jobs)
        ]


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
    # A fold past the last leaves nothing out, and its member replaces a lone holdout's.
    refit = not folds.count or (folds.count == 1 and not plan.large)
    n_folds = folds.count + refit

    def job(fold: int, copy: int) -> Job:
        held = folds.fold == fold
        own_seed = int(np.random.SeedSequence([seed, fold, copy]).generate_state(1)[0])
        parts = source.subset(~held), source.subset(held), folds.half[held]
        return Job(*parts, layout, n_classes, grouped, folds.count <= 1, own_seed)

    copies = [family.copies if plan.large else 1 for family in plan.families]
    jobs = [[job(fold, copy) for fold in range(n_folds) for copy in range(n)] for n in copies]
    trained = _train(plan.families, jobs, log_shares, progress)
    names = tuple(family.name for family in plan.families[: len(trained)])

    scored = folds.scored
    logits = np.zeros((len(trained), len(scored), n_classes))
    for family_logits, results, n in zip(logits, trained, copies, strict=False):
        for index, result in enumerate(results):
            family_logits[folds.fold[scored] == index // n] += result.held_out_logits / n
    blend = even_blend(len(trained), n_classes)
    if plan.calibration:
        labels, weights, groups = (part[source.rows[scored]] for part in source.data[1:])
        blend = fit_blend(logits, labels, weights, log_shares, len(np.unique(groups)))
    kept = [results[-1:] if refit else results for results in trained]
    notes = [results[0].note for results in kept if results[0].note]
    notes += [
        f"The {f.name} added nothing on a first fold, so was left out."
        for f in plan.families[len(trained) :]
    ]
    return Blended(
        names,
        tuple(Ensemble.of([result.member for result in results]) for results in kept),
        blend,
        blend.log_probabilities(logits),
        {name: results[0].curve for name, results in zip(names, trained, strict=True)},
        tuple(notes),
    )
