"""Which rows each member leaves out."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

ALWAYS_TRAINED = -1
_HOLDOUT_PARTS = 5
_LARGE_HOLDOUT_PARTS = 12
_LARGEST_HOLDOUT = 20_000


@dataclass(frozen=True)
class Folds:
    fold: np.ndarray
    """Each row's fold, or `ALWAYS_TRAINED`."""
    half: np.ndarray
    """Splits each fold in two, so that a choice made on one half can be scored on the other."""
    count: int
    blocked_classes: np.ndarray
    """Classes with too few groups, whose held-out rows have relatives in training."""

    @property
    def scored(self) -> np.ndarray:
        return np.flatnonzero(self.fold != ALWAYS_TRAINED)


def linked_groups(*keys: np.ndarray) -> np.ndarray:
    """Group numbers such that rows which share any one key share a group."""
    codes = [np.unique(key, return_inverse=True)[1] for key in keys]
    if len(codes) == 1:
        return codes[0]
    n = len(codes[0])
    nodes = np.concatenate([(index + 1) * n + code for index, code in enumerate(codes)])
    size = (len(codes) + 1) * n
    graph = coo_array(
        (np.ones(len(nodes)), (np.tile(np.arange(n), len(codes)), nodes)), (size, size)
    )
    return np.unique(connected_components(graph, directed=False)[1][:n], return_inverse=True)[1]


def _dealt(labels: np.ndarray, groups: np.ndarray, n_slots: int, seed: int) -> np.ndarray:
    """Deal groups round the slots, class by class and largest first."""
    _, first_row, groups, sizes = np.unique(groups, True, True, True)
    # A group counts toward its rarest class, which most needs spreading.
    by_rarity = np.argsort(-np.bincount(labels)[labels], kind="stable")
    owner = np.zeros(len(sizes), labels.dtype)
    owner[groups[by_rarity]] = labels[by_rarity]
    # Keyed by position and not by group number, so that renaming groups changes nothing.
    luck = np.random.default_rng(seed).random(len(groups))[first_row]
    slots = np.empty(len(sizes), np.int32)
    slots[np.lexsort((luck, -sizes, owner))] = np.arange(len(sizes)) % n_slots
    return slots[groups]


def no_folds(n_rows: int) -> Folds:
    return Folds(np.full(n_rows, ALWAYS_TRAINED), np.zeros(n_rows, int), 0, np.zeros(0, int))


def make_folds(
    labels: np.ndarray, groups: np.ndarray, n_folds: int, large: bool, seed: int, of_rows: int = 0
) -> Folds:
    """Stratified folds that keep groups whole. One fold, or large data, means one holdout.

    If these rows are a sample, `of_rows` counts the whole data.
    """
    holdout = n_folds == 1 or large
    parts = _HOLDOUT_PARTS if holdout else n_folds
    if large:
        size = min(max(len(labels), of_rows) / _LARGE_HOLDOUT_PARTS, _LARGEST_HOLDOUT)
        parts = max(2, math.ceil(len(labels) / size - 1e-9))
    slots = _dealt(labels, groups, 2 * parts, seed)
    fold, half, blocked = slots % parts, slots // parts, []
    order = np.argsort(labels, kind="stable")
    for label, rows in enumerate(np.split(order, np.cumsum(np.bincount(labels))[:-1])):
        if len(rows) == 1:
            # Left out, its class would be missing from the very member that is scored on it.
            fold[rows] = ALWAYS_TRAINED
        elif len(rows) and (fold[rows] == fold[rows[0]]).all():
            block = np.arange(len(rows)) * 2 * parts // len(rows)
            fold[rows], half[rows] = block // 2, block % 2
            blocked.append(label)
    if holdout:
        fold[fold != 0] = ALWAYS_TRAINED
    # Folds that tiny data leaves empty are closed up.
    used = np.unique(fold[fold != ALWAYS_TRAINED])
    fold = np.where(fold == ALWAYS_TRAINED, fold, np.searchsorted(used, fold))
    return Folds(fold, half, len(used), np.array(blocked, int))
