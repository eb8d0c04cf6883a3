"""Thresholds that hold on average: for prediction sets, and for novelty."""

import math
from collections.abc import Sequence

import numpy as np

from polytome.decisions.bounds import NEVER
from polytome.decisions.evidence import Evidence
from polytome.decisions.policy import Policy, percent
from polytome.decisions.thresholds import NO_LIMIT
from polytome.errors import listed

_TAIL_ITEMS = 10
_ENOUGH_GROUPS, _UNUSUAL_SHARE = 99, 0.05


def _floor(scores: np.ndarray, weights: np.ndarray, rate: float) -> float | None:
    """The value that a new score falls below at most `rate` of the time, if one is known."""
    order = np.argsort(scores)
    below = weights[order].cumsum() - weights[order]
    rank = int((below + 1 <= rate * (weights.sum() + 1) + 1e-9).sum())
    return float(scores[order[rank - 1]]) if rank else None


def _items_for(miss_rate: float) -> int:
    return math.ceil(1 / miss_rate - 1 - 1e-9)


def novelty_threshold(
    evidence: Evidence, weights: np.ndarray, rate: float
) -> tuple[float, list[str]]:
    scores = evidence.novelty[known := evidence.labels >= 0]
    if rate == 0:
        return NO_LIMIT, []
    count = min(len(scores), evidence.n_groups or len(scores))
    weights = evidence.portions(known) * weights[known]
    count = min(count, int(weights.sum() + 1e-6))
    if count >= _items_for(rate) and (floor := _floor(-scores, weights, rate)) is not None:
        return -floor, []
    note = (
        f"Holding 'unknown' to {percent(rate)} of ordinary items takes {_items_for(rate)} "
        f"unrelated labelled items, and these count as {count}. "
    )
    if len(scores) < _TAIL_ITEMS:
        return NO_LIMIT, [note + "Nothing will be called unknown."]
    # A new group tops them all with a chance of 1 / (count + 1). An exponential tail does the rest.
    tail = np.sort(scores)[-max(_TAIL_ITEMS, len(scores) // 10) :]
    margin = (tail[1:] - tail[0]).mean() * math.log(1 / (rate * (count + 1)))
    advice = "So more or fewer may be called unknown. To settle it, calibrate on more items."
    return float(tail[-1] + margin), [note + advice]


def unusual_threshold(evidence: Evidence, weights: np.ndarray, rate: float) -> float:
    """Items from a few groups set 'unknown' so far out that most foreign ones would be accepted."""
    scores = evidence.novelty[known := evidence.labels >= 0]
    count = evidence.n_groups or len(scores)
    is_format_1 = evidence.log_probabilities is None
    if is_format_1 or rate == 0 or count >= _ENOUGH_GROUPS or 2 * count > len(scores):
        return NO_LIMIT
    floor = _floor(-scores, weights[known], _UNUSUAL_SHARE)
    return NO_LIMIT if floor is None else -floor


def candidate_thresholds(
    evidence: Evidence, weights: np.ndarray, policy: Policy, names: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    # A right prediction is in the set whatever the threshold, which lets the sets be smaller.
    scores, rate = np.where(evidence.wrong, evidence.true_probability, NEVER), 1 - policy.coverage
    if policy.per_class_coverage:
        own = (evidence.labels == c for c in range(len(names)))
        floors = [_floor(scores[rows], evidence.portions(rows), rate) for rows in own]
        lacking = listed(name for name, floor in zip(names, floors, strict=True) if floor is None)
        short = f"items of each class, which {lacking} lack"
    else:
        weights = evidence.portions(known := evidence.labels >= 0) * weights[known]
        floors = [_floor(scores[known], weights, rate)] * len(names)
        short = f"items, and there are {weights.sum():.0f} unrelated ones"
    note = (
        f"Sets that cover {percent(policy.coverage)} take {_items_for(rate)} held-out "
        f"{short}. Until there are enough, every such class is in every set."
    )
    return np.array([floor or 0.0 for floor in floors]), [note] * (None in floors)
