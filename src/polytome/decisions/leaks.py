"""Columns that give the label away."""

from collections.abc import Sequence

import numpy as np

_ROWS = 2000
_AGREEMENT = 0.97


def giveaway_columns(blocks: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Positions of the columns that, sorted by themselves, put the labels in unbroken runs."""
    rows = np.random.default_rng(0).permutation(len(labels))[:_ROWS]
    shares = np.bincount(labels[rows]) / len(rows)
    n_classes = np.count_nonzero(shares)
    by_chance = (1 - (shares**2).sum()) * len(rows) - n_classes
    if by_chance < 15:
        return np.zeros(0, int)
    values = np.hstack([block[rows] for block in blocks])
    ordered = labels[rows][np.argsort(values, axis=0, kind="stable")]
    breaks = (ordered[1:] != ordered[:-1]).sum(axis=0) - (n_classes - 1)
    return np.flatnonzero(breaks <= (1 - _AGREEMENT) * by_chance)
