"""Running members' jobs: in threads or on a cluster, within a time limit, with checkpoints."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any

import numpy as np

from polytome.decisions.calibration import fit_blend
from polytome.families.base import Family, Job, Trained
from polytome.model.tags import TAGS
from polytome.runtime import archive, pacing
from polytome.runtime.context import FitContext
from polytome.runtime.threads import workers
from polytome.training import recipes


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
        # A member whose class its family does not show is trained again.
        with contextlib.suppress(archive.UnknownClassError):
            return archive.read(saved, TAGS.with_own([Trained, *_classes_in(family)]))
    if context.cluster is None:
        result = _attempt(family, job)
    else:
        result = context.cluster.call(_attempt, family, job)
    if result and saved and context.is_long:
        archive.write(result, saved, TAGS)
    return result


def _worth_training(trials: Sequence[Trained], job: Job, log_shares: np.ndarray) -> list[int]:
    """The first family, and each later one that improves on those before it."""
    truth = next(job.held_out.in_order(len(job.held_out)))

    def loss(families: Sequence[int]) -> float:
        logits = np.stack([trials[family].held_out_logits for family in families])
        blend = fit_blend(logits, truth.labels, truth.weights, log_shares)
        return 0.02 + np.average(blend.losses(logits, truth.labels), weights=truth.weights)

    kept = [0]
    for family in range(1, len(trials)):
        if loss([*kept, family]) <= (1 - recipes.GAIN_WORTH_TRAINING) * loss(kept):
            kept.append(family)
    return kept


def train_members(
    families: Sequence[Family],
    jobs: Sequence[Sequence[Job]],
    log_shares: np.ndarray,
    context: FitContext,
    stem: Path | None,
) -> dict[int, list[Trained | None]]:
    """By family, its members, with None for those that ran out of time. The first never does.

    A family is absent if a first fold showed no use for it. Checkpoints' names start with `stem`.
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
        first, kept = jobs[0][0], list(range(len(families)))
        enough = len(first.held_out) >= recipes.ROWS_TO_JUDGE_A_FAMILY
        if len(families) > 1 and not first.alone and enough:
            trials = [start(family, 0) for family in kept]
            for index in range(len(jobs[0]) if context.time_limit is None else 0):
                start(0, index)
            kept = _worth_training([r for t in trials if (r := t.result())], first, log_shares)
        # Families alternate, so that their compilations overlap.
        order = sorted((index, family) for family in kept for index in range(len(jobs[family])))
        running = [start(family, index) for index, family in order]
        for done, future in enumerate(as_completed(running), 1):
            future.result()
            context.progress("Training", done, len(order))
        return {f: [start(f, index).result() for index in range(len(jobs[f]))] for f in kept}
