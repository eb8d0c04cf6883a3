"""Whether one model differs from another on the same items by more than chance."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from polytome.decisions.intervals import Interval

_RISK = 0.05
_IMAGINED_ITEMS = 2
"""On which the models differ, one each way. Agreeing on a few items then proves little."""


class Verdict(enum.StrEnum):
    BETTER = "better"
    SAME = "about the same"
    WORSE = "worse"
    MIXED = "better in some ways and worse in others"
    TOO_FEW = "too few items to tell"


@dataclass(frozen=True)
class Difference:
    old: float
    new: float
    interval: Interval
    """Of new minus old."""
    slight: float
    """A difference within this is of no account, as two fits of one recipe differ by as much."""

    @property
    def change(self) -> float:
        return self.new - self.old

    @property
    def direction(self) -> int:
        """1 for a rise that is neither chance nor slight, and -1 for such a fall."""
        return (self.interval[0] > self.slight) - (self.interval[1] < -self.slight)


def paired(
    old: np.ndarray, new: np.ndarray, units: np.ndarray, slight: float, scale: float, among: int
) -> Difference:
    """A t interval in which related items count once. All `among` of them hold together, at 95%.

    `scale` is how much one item could well differ.
    """
    codes, changes = np.unique(units, return_inverse=True)[1], new.astype(float) - old
    totals = np.bincount(codes, changes - changes.mean())
    freedom = max(len(totals) - 1, 1)
    imagined = _IMAGINED_ITEMS * (scale * len(old) / len(totals)) ** 2
    deviation = np.sqrt(totals @ totals * len(totals) / freedom + imagined) / len(old)
    reach = stdtrit(freedom, 1 - _RISK / 2 / among) * deviation
    most = 1 if old.dtype == bool else np.inf
    low, high = (changes.mean() + np.array([-reach, reach])).clip(-most, most).tolist()
    return Difference(float(old.mean()), float(new.mean()), (low, high), slight)


def verdict(gains: Sequence[int], is_close: bool) -> Verdict:
    """`gains` are 1 where the new model is clearly better, and -1 where it is clearly worse."""
    if 1 in gains:
        return Verdict.MIXED if -1 in gains else Verdict.BETTER
    if -1 in gains:
        return Verdict.WORSE
    return Verdict.SAME if is_close else Verdict.TOO_FEW
