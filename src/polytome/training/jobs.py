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


def _trial_jobs(jobs: Sequence[Job]) -> Sequence[Job]:
    """The first folds, if they hold out enough rows to judge on and leave enough work to save."""
    totals = np.cumsum([len(job.held_out) for job in jobs[: (len(jobs) + 1) // 3]])
    count = 1 + int(np.searchsorted(totals, recipes.ROWS_TO_JUDGE_A_FAMILY))
    # Beside a backbone, no family's time is worth the risk of dropping it by chance.
    is_futile = jobs[0].alone or count > len(totals) or jobs[0].layout.detail_sets
    return () if is_futile else jobs[:count]


def _worth_training(logits: np.ndarray, jobs: Sequence[Job], log_shares: np.ndarray) -> list[int]:
    """The best family, and those of the rest that the blend would miss."""
    data, rows = jobs[0].held_out.data, np.concatenate([job.held_out.rows for job in jobs])
    labels, weights = data.labels[rows], data.weights[rows]

    @functools.cache
    def loss(*families: int) -> float:
        blend = fit_blend(own := logits[list(families)], labels, weights, log_shares)
        return 0.02 + np.average(blend.losses(own, labels), weights=weights)

    kept = list(range(len(logits)))
    # Few rows can miss a small gain, so there a family must also be clearly worse by itself.
    best, is_sure = min(map(loss, kept)), len(labels) >= recipes.ROWS_TO_JUDGE_CLOSELY
    for family in sorted(kept, key=loss)[:0:-1]:
        others = [each for each in kept if each != family]
        is_weak = is_sure or loss(family) > recipes.CLEARLY_WORSE * best
        if is_weak and loss(*kept) > (1 - recipes.GAIN_WORTH_TRAINING) * loss(*others):
            kept = others
    return kept


def train_members(
    families: Sequence[Family],
    jobs: Sequence[Sequence[Job]],
    log_shares: np.ndarray,
    context: FitContext,
    stem: Path | None,
) -> dict[int, list[Trained | None]]:
    """By family, its members, with None for those that ran out of time. The first never does.

    A family is absent if its first folds were of no use. Checkpoints' names start with `stem`.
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
        kept, first = list(range(len(families))), _trial_jobs(jobs[0])
        # Under a time limit, only a family's first member is sure to be trained.
        if len(families) > 1 and first and (len(first) == 1 or context.time_limit is None):
            trials = [[start(family, index) for family in kept] for index in range(len(first))]
            # Something likely to be needed, for the worker that would wait for the last trial.
            if context.time_limit is None:
                start(0, len(first))
            logits = [[r.held_out_logits for t in own if (r := t.result())] for own in trials]
            kept = _worth_training(np.concatenate(logits, axis=1), first, log_shares)
        # Families alternate, so that their compilations overlap.
        order = sorted((index, family) for family in kept for index in range(len(jobs[family])))
        running = [start(family, index) for index, family in order]
        for done, future in enumerate(as_completed(running), 1):
            future.result()
            context.progress("Training", done, len(order))
        return {f: [start(f, index).result() for index in range(len(jobs[f]))] for f in kept}
