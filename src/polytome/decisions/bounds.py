"""A threshold on confidence that bounds the error among accepted items.

Thresholds are tested from the strictest down, each by the exact binomial test. The search is
paid for by the fallback procedure (Wiens, 2003): the allowed chance of failure is split among a
few starting points, and a test that passes hands its share on to the next.
"""

import math
from typing import Any

import numpy as np
from scipy.special import betainc

CONFIDENCE = 0.9
RISK = 1 - CONFIDENCE
NEVER = 2.0
"""A threshold that no probability reaches."""
_START_SPACING = 5
_MOST_STARTS = 3


def p_value(mistakes: Any, n_items: Any, limit: Any) -> Any:
    """The chance of so few mistakes if their rate were the limit. Counts may be fractions."""
    return betainc(np.maximum(n_items - mistakes, 1e-12), mistakes + 1, 1 - limit)


def items_needed(limit: float, risk: float = RISK) -> int:
    """The fewest items, all of them right, that bound a rate."""
    return math.ceil(math.log(risk) / math.log1p(-limit))


def tightest_error(n_items: float) -> float:
    """The lowest error that so many items can bound."""
    return 1 - RISK ** (1 / n_items) if n_items else 1.0


def _starts(n_items: float, max_error: float, risk: float) -> np.ndarray:
    """Counts of accepted items, chosen without the labels. Few items get one start, undivided."""
    fewest = items_needed(max_error, risk)
    count = min(_MOST_STARTS, 1 + int(math.log(max(n_items / fewest, 1), _START_SPACING)))
    if count == 1:
        return np.array([fewest])
    first = math.log(risk / count) / math.log1p(-max_error)
    return np.ceil(np.geomspace(first, n_items / 2, count))


def running_counts(
    wrong: np.ndarray, units: np.ndarray | None, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mistakes and items up to each place. A unit counts once, by its items' mean so far."""
    each = np.stack([weights * wrong, weights])
    mistakes, items = each.cumsum(axis=1)
    if units is None or not len(units):
        return mistakes, items
    order = np.argsort(units, kind="stable")
    first = np.searchsorted(units[order], units[order])
    sums, place = each[:, order].cumsum(axis=1), np.arange(len(order)) - first
    means = (sums - (sums - each[:, order])[:, first]) / (place + 1)
    each[:, order] = means - np.roll(means, 1, axis=1) * (place > 0)
    by_unit, n_units = each.cumsum(axis=1)
    # Large units may hold more than their share of the mistakes.
    return np.maximum(by_unit, n_units * mistakes / items), n_units


def accept_threshold(
    confidence: np.ndarray,
    wrong: np.ndarray,
    max_error: float,
    risk: float = RISK,
    units: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> float:
    """The lowest confidence to accept, or `NEVER`. `weights` are at most 1."""
    if not len(confidence):
        return NEVER
    order = np.argsort(-confidence, kind="stable")
    ranked, weights = confidence[order], np.ones(len(order)) if weights is None else weights[order]
    # Equal confidences are accepted together.
    ends = np.flatnonzero(np.append(ranked[1:] < ranked[:-1], True))
    counts = running_counts(wrong[order], None if units is None else units[order], weights)
    mistakes, items = (each[ends] for each in counts)
    p_values, reached = p_value(mistakes, items, max_error), np.maximum.accumulate(items) + 1e-6
    starts = np.searchsorted(reached, _starts(reached[-1], max_error, risk))
    level, best = 0.0, None
    for start, stop in zip(starts, [*starts[1:], len(ends)], strict=True):
        level += risk / len(starts)
        failed = np.flatnonzero(p_values[start:stop] > level)
        passed = failed[0] if failed.size else stop - start
        if passed:
            best = ends[start + passed - 1]
        if failed.size:
            level = 0.0
    return NEVER if best is None else float(ranked[best])
