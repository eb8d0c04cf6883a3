"""Stray extremes: typing slips and codes such as -999999, which lie far from all other values."""

import re

import numpy as np

_FEWEST_DISTINCT = 10
_CORE = 0.1
"""Of the distinct values, this share at each end may be strays."""
_GAP = 5.0
"""A stray lies past an empty stretch that is this many times as wide as the values before it."""
_MOST_SLIPS = 0.04
"""Of the rows. More extremes than this are part of the data."""
_CODE = re.compile(r"-?(9{3,}[78]?(\.9+)?|8{4,}|32767|32768|65535|2147483647|2147483648)")
_REPEATS_OF_A_CODE = 3


def _before_any_gap(values: np.ndarray) -> tuple[float, float]:
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < _FEWEST_DISTINCT:
        return -np.inf, np.inf
    edge = int(_CORE * len(distinct)) + 1

    def last(ordered: np.ndarray) -> float:
        outer = ordered[-edge - 1 :]
        gaps = np.diff(outer) > _GAP * (outer[:-1] - ordered[edge])
        return outer[gaps.argmax()] if gaps.any() else np.inf

    return -last(-distinct[::-1]), last(distinct)


def ordinary_range(values: np.ndarray) -> tuple[float, float]:
    """Infinite on a side that has no strays."""
    low, high = _before_any_gap(values)
    most = max(_MOST_SLIPS * len(values), 2)
    return low if (values < low).sum() <= most else -np.inf, (
        high if (values > high).sum() <= most else np.inf
    )


def blank_codes(values: np.ndarray) -> tuple[float, ...]:
    """The strays that stand for a blank: the usual codes, and those that are round and repeat."""
    low, high = _before_any_gap(values)
    far = values[np.isfinite(values) & ((values < low) | (values > high))]
    return tuple(
        float(value)
        for value, count in zip(*np.unique(far, return_counts=True), strict=True)
        if _CODE.fullmatch(f"{value:.15g}")
        or (count >= _REPEATS_OF_A_CODE and re.fullmatch(r"-?1(0{3,}|e\+\d+)", f"{value:.15g}"))
    )
