"""Where training reads its rows from: a re-iterable source of batches."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from polytome.runtime import stop_if_abandoned


class Inputs(NamedTuple):
    """What a member sees of some rows."""

    vectors: Any
    """(rows, features) numbers."""
    raw: Any
    """What a network embeds for itself: codes of large categories, or pixels."""


class Batch(NamedTuple):
    inputs: Inputs
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray


class Source(Protocol):
    def __len__(self) -> int: ...

    def shuffled(self, size: int, seed: int) -> Iterator[Batch]:
        """Batches without end. Every row comes once before any comes again."""

    def in_order(self, size: int) -> Iterator[Batch]:
        """Every row once."""

    def class_weights(self, n_classes: int) -> np.ndarray:
        """The total weight of each class."""


def shuffled_rows(n_rows: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Batches of positions, without end. Every row comes once before any comes again."""
    random, waiting = np.random.default_rng(seed), np.zeros(0, int)
    while True:
        stop_if_abandoned()
        if (passes := -((len(waiting) - size) // n_rows)) > 0:
            fresh = [random.permutation(n_rows) for _ in range(passes)]
            waiting = np.concatenate([waiting, *fresh])
        yield waiting[:size]
        waiting = waiting[size:]


@dataclass(frozen=True)
class ArraySource:
    """Some rows of arrays, which subsets share and never copy."""

    data: Batch
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, chosen: np.ndarray) -> "ArraySource":
        return dataclasses.replace(self, rows=self.rows[chosen])

    def compacted(self) -> "ArraySource":
        """A copy in memory that holds only its own rows."""
        return ArraySource(self._take(self.rows), np.arange(len(self)))

    def _take(self, rows: np.ndarray) -> Batch:
        inputs, *rest = self.data
        return Batch(Inputs(*(part[rows] for part in inputs)), *(part[rows] for part in rest))

    def shuffled(self, size: int, seed: int) -> Iterator[Batch]:
        return (self._take(self.rows[rows]) for rows in shuffled_rows(len(self), size, seed))

    def in_order(self, size: int) -> Iterator[Batch]:
        return (self._take(self.rows[start : start + size]) for start in range(0, len(self), size))

    def class_weights(self, n_classes: int) -> np.ndarray:
        return np.bincount(self.data.labels[self.rows], self.data.weights[self.rows], n_classes)


def sample(source: Source, size: int, seed: int) -> Batch:
    """Up to `size` different rows, at random."""
    return next(source.shuffled(min(size, len(source)), seed))
