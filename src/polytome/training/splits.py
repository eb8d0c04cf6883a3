"""Which items each member trains on, and which it is judged on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from polytome.errors import InputError, option
from polytome.training import recipes

_ALWAYS_TRAINED = -1


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray
    """No item is held out by two folds."""
    halves: np.ndarray
    """Cuts `held_out` in two, so that a choice made on one half can be scored on the other."""


class Relations(NamedTuple):
    """Which items are not independent of each other."""

    groups: np.ndarray
    """Related items share a number, and never stand on both sides of a fold."""
    views: np.ndarray
    """Novelty is measured between these. They can be finer than `groups`."""
    units: np.ndarray
    """Repeats and the user's own groups, each of which is one piece of evidence."""
    beyond_repeats: bool
    moments: np.ndarray | None = None
    """If the items are in an order of time, each one's place in it, from 0 to 1."""


@dataclass(frozen=True)
class Split:
    folds: tuple[Fold, ...]
    relations: Relations
    large: bool = False
    blocked_classes: tuple[int, ...] = ()
    """Classes with too few groups, whose held-out items have relatives in training."""

    @property
    def held_out(self) -> np.ndarray:
        return np.sort(np.concatenate([np.zeros(0, int), *(f.held_out for f in self.folds)]))

    @property
    def views(self) -> np.ndarray:
        """Novelty is measured between these. Time moves on, so neighbours in it do not count."""
        if self.relations.moments is None:
            return self.relations.views
        return (recipes.NOVELTY_PERIODS * self.relations.moments).astype(int)

    @property
    def final_fold(self) -> Fold | None:
        """Every item, for the members that are kept, if the folds' own would miss some."""
        everything, nothing = np.arange(len(self.relations.groups)), np.zeros(0, int)
        trained = np.zeros(len(everything), bool)
        for fold in self.folds:
            trained[fold.train] = True
        enough = self.folds and (self.large or trained.all())
        return None if enough else Fold(everything, nothing, nothing)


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


def _in_blocks(moments: np.ndarray, parts: int, large: bool) -> np.ndarray:
    """Slots such that each fold is a block of time, the latest first, and each half is too.

    Large data's members are kept as they are, so its holdout is several blocks, and not the latest.
    """
    if large:
        halves = (2 * parts * (recipes.LARGE_HOLDOUT_BLOCKS * moments + 0.5)).astype(int)
    else:
        halves = (2 * parts * (1 - moments)).astype(int)
    return halves // 2 % parts + parts * (halves % 2)


def default_split(
    labels: np.ndarray, relations: Relations, n_folds: int, large: bool, seed: int, of_rows: int = 0
) -> Split:
    """Stratified folds, or blocks of time, that keep groups whole.

    One fold, or large data, means one holdout. If these rows are a sample, `of_rows` counts the
    whole data.
    """
    holdout = n_folds == 1 or large
    parts = recipes.HOLDOUT_PARTS if holdout else n_folds
    if large:
        size = min(max(len(labels), of_rows) / recipes.LARGE_HOLDOUT_PARTS, recipes.LARGEST_HOLDOUT)
        parts = max(2, math.ceil(len(labels) / size - 1e-9))
    if relations.moments is None:
        slots = _dealt(labels, relations.groups, 2 * parts, seed)
    else:
        slots = _in_blocks(relations.moments, parts, large)
    fold, half, blocked = slots % parts, slots // parts, []
    order = np.argsort(labels, kind="stable")
    for label, rows in enumerate(np.split(order, np.cumsum(np.bincount(labels))[:-1])):
        if len(rows) == 1:
            # Left out, its class would be missing from the very member that is scored on it.
            fold[rows] = _ALWAYS_TRAINED
        elif len(rows) and (fold[rows] == fold[rows[0]]).all():
            block = np.arange(len(rows)) * 2 * parts // len(rows)
            fold[rows], half[rows] = block // 2, block % 2
            blocked.append(label)
    # Tiny data leaves some folds empty.
    masks = filter(np.any, (fold == number for number in range(1 if holdout else parts)))
    folds = tuple(Fold(np.flatnonzero(~held), np.flatnonzero(held), half[held]) for held in masks)
    return Split(folds, relations, large, tuple(blocked))


class Splitter(NamedTuple):
    """A scikit-learn splitter, or (training, held-out) positions, over the `n_items` given."""

    cv: Any
    n_items: int

    def _pairs(self, places: np.ndarray, labels: np.ndarray, relations: Relations) -> Iterable[Any]:
        if not hasattr(self.cv, "split") or isinstance(self.cv, str):
            if isinstance(self.cv, str) or not isinstance(self.cv, Iterable):
                raise InputError("cv takes a scikit-learn splitter. For a number, use folds.")
            return self.cv
        every_label, every_group = np.full(self.n_items, labels[0]), -1 - np.arange(self.n_items)
        every_label[places], every_group[places] = labels, relations.groups
        wants_groups = "Group" in type(self.cv).__name__
        if wants_groups and not relations.beyond_repeats:
            raise InputError(f"{type(self.cv).__name__} needs groups. Pass {option('groups')}.")
        try:
            arguments = every_label[:, None], every_label, *[every_group] * wants_groups
            return list(self.cv.split(*arguments))
        except ValueError as error:
            raise InputError(f"cv cannot split these items: {error}") from error

    def _positions(self, pair: Any) -> list[np.ndarray]:
        sides = [np.asarray(side) for side in pair] if isinstance(pair, Iterable) else []
        masks = [side.dtype == bool and side.shape == (self.n_items,) for side in sides]
        sides = [np.flatnonzero(s) if mask else s for s, mask in zip(sides, masks, strict=True)]
        if len(sides) != 2 or any(
            s.ndim != 1 or (s.size and s.dtype.kind not in "iu") for s in sides
        ):
            raise InputError("cv takes a splitter, or a list of (training, held-out) positions.")
        if any(((side < 0) | (side >= self.n_items)).any() for side in sides):
            raise InputError(f"cv has a position outside 0 to {self.n_items - 1}, the rows of X.")
        return sides

    def split(
        self, places: np.ndarray, labels: np.ndarray, relations: Relations, seed: int
    ) -> Split:
        groups, folds, scored = relations.groups, [], np.zeros(len(places), bool)
        halves = _dealt(labels, groups, 2, seed)
        for train, test in map(self._positions, self._pairs(places, labels, relations)):
            held = np.isin(places, test)
            trained = np.isin(places, train) & ~np.isin(groups, groups[held])
            if not trained.any():
                raise InputError("A fold of cv has nothing to train on but its held-out items.")
            if (held := held & ~scored).any():
                folds.append(Fold(np.flatnonzero(trained), np.flatnonzero(held), halves[held]))
            scored |= held
        if not folds:
            raise InputError("cv holds out no item. Give a splitter with at least one fold.")
        return Split(tuple(folds), relations)
