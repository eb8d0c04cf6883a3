"""A threshold on confidence that bounds the error among accepted items.

Thresholds are tested from the strictest down, each by the exact binomial test. The search is
paid for by the fallback procedure (Wiens, 2003): the allowed chance of failure is split among a
few starting points, and a test that passes hands its share on to the next.
"""

import math

import numpy as np
from scipy.special import bdtr

CONFIDENCE = 0.9
NEVER = 2.0
"""A threshold that no probability reaches."""
_START_SPACING = 5
_MOST_STARTS = 3


def items_needed(max_error: float) -> int:
    """The fewest accepted items, all of them right, that bound the error."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_error))


def tightest_error(n_items: int) -> float:
    """The lowest error that so many items can bound."""
    return 1 - (1 - CONFIDENCE) ** (1 / n_items) if n_items else 1.0


def _starts(n_items: int, max_error: float) -> np.ndarray:
    """Counts of accepted items, chosen without the labels. Few items get one start, undivided."""
    fewest = items_needed(max_error)
    count = min(_MOST_STARTS, 1 + int(math.log(max(n_items / fewest, 1), _START_SPACING)))
    if count == 1:
        return np.array([fewest])
    first = math.log((1 - CONFIDENCE) / count) / math.log1p(-max_error)
    return np.ceil(np.geomspace(first, n_items / 2, count))


def accept_threshold(confidence: np.ndarray, wrong: np.ndarray, max_error: float) -> float:
    """The lowest confidence to accept, or `NEVER`."""
    if not len(confidence):
        return NEVER
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order]
    # Equal confidences are accepted together.
    ends = np.flatnonzero(np.append(ranked[1:] < ranked[:-1], True))
    p_values = bdtr(np.cumsum(wrong[order])[ends], ends + 1, max_error)
    starts = np.searchsorted(ends + 1, _starts(len(ranked), max_error))
    level, best = 0.0, None
    for start, stop in zip(starts, [*starts[1:], len(ends)], strict=True):
        level += (1 - CONFIDENCE) / len(starts)
        failed = np.flatnonzero(p_values[start:stop] > level)
        passed = failed[0] if failed.size else stop - start
        if passed:
            best = ends[start + passed - 1]
        if failed.size:
            level = 0.0
    return NEVER if best is None else float(ranked[best])
