"""Running members' jobs: in threads or on a cluster, within a time limit, with checkpoints."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any

import numpy as np

from polytome import pacing
from polytome.decisions.calibration import fit_blend
from polytome.estimators import model_file
from polytome.estimators.context import FitContext
from polytome.estimators.members import Family, Job, Trained
from polytome.runtime import workers

_ROWS_TO_JUDGE_A_FAMILY = 1500
_GAIN_WORTH_TRAINING = 0.005
"""As a share of the log loss plus 0.02."""


def _attempt(family: Family, job: Job) -> Trained | None:
    try:
        job.pacer.check()
        return family.fit(job)
    except pacing.OutOfTimeError:
        return None


def _classes_in(node: Any) -> Iterator[type]:
    """Such as a user's own kernel, which a checkpoint must be able to rebuild."""
    if dataclasses.is_dataclass(node):
        yield type(node)
        node = tuple(vars(node).values())
    for child in node if isinstance(node, tuple) else ():
        yield from _classes_in(child)


def _member(family: Family, job: Job, context: FitContext, saved: Path | None) -> Trained | None:
    if saved is not None and saved.is_file():
        from polytome.estimators.persistence import TYPES

        types = {kind.__name__: kind for kind in (*TYPES, Trained, *_classes_in(family))}
        return model_file.read(saved, types)
    if context.cluster is None:
        result = _attempt(family, job)
    else:
        result = context.cluster.call(_attempt, family, job)
    if result and saved and context.is_long:
        model_file.write(result, saved)
    return result


def _second_adds_nothing(results: Sequence[Trained], job: Job, log_shares: np.ndarray) -> bool:
    truth = next(job.held_out.in_order(len(job.held_out)))

    def loss(some: Sequence[Trained]) -> float:
        logits = np.stack([result.held_out_logits for result in some])
        blend = fit_blend(logits, truth.labels, truth.weights, log_shares)
        return 0.02 + np.average(blend.losses(logits, truth.labels), weights=truth.weights)

    return loss(results) > (1 - _GAIN_WORTH_TRAINING) * loss(results[:1])


def train_members(
    families: Sequence[Family],
    jobs: Sequence[Sequence[Job]],
    log_shares: np.ndarray,
    context: FitContext,
    stem: Path | None,
) -> list[list[Trained | None]]:
    """Each family's members, with None for those that ran out of time. The first never does.

    The second family is dropped if a first fold shows no use for it. Checkpoints' names start
    with `stem`.
    """
    deadline, total = context.training_deadline(), sum(map(len, jobs))
    if stem is not None and any(stem.parent.glob(f"{stem.name}-*")):
        context.progress("Resuming", len(list(stem.parent.glob(f"{stem.name}-*.member"))), total)
    with workers(total if context.cluster else None) as pool:

        @functools.cache
        def start(family: int, index: int) -> Future[Trained | None]:
            saved = stem and stem.with_name(f"{stem.name}-{family}-{index}.member")
            # Another machine cannot see the folder, and Ray retries a member that is lost there.
            snapshot = saved.with_suffix(".state") if saved and not context.cluster else None
            pacer = pacing.Pacer(deadline, index == 0, snapshot)
            job = dataclasses.replace(jobs[family][index], pacer=pacer)
            return pool.submit(_member, families[family], job, context, saved)

        context.progress("Training", 0, total)
        first = jobs[0][0]
        if (
            len(families) == 2
            and not first.alone
            and len(first.held_out) >= _ROWS_TO_JUDGE_A_FAMILY
        ):
            trials = [start(0, 0), start(1, 0)]
            for index in range(len(jobs[0]) if context.time_limit is None else 0):
                start(0, index)
            results = [result for trial in trials if (result := trial.result())]
            if _second_adds_nothing(results, first, log_shares):
                jobs = jobs[:1]
        # Families alternate, so that their compilations overlap.
        order = sorted(
            (index, family) for family, own in enumerate(jobs) for index in range(len(own))
        )
        running = [start(family, index) for index, family in order]
        for done, future in enumerate(as_completed(running), 1):
            future.result()
            context.progress("Training", done, len(order))
        return [
            [start(family, i).result() for i in range(len(own))] for family, own in enumerate(jobs)
        ]
