"""Where training reads its rows from: a re-iterable source of batches."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from polytome.runtime.threads import stop_if_abandoned


class Features(NamedTuple):
    """What a member sees of some rows."""

    vectors: Any
    """(rows, features) numbers."""
    codes: Any
    """(rows, columns) codes of large categories, which a network embeds for itself."""
    pixels: Any
    """(rows, side, side, 3) uint8, for a convolutional network."""
    terms: Any
    """(rows, places) numbers of the words or sparse columns that a row has, padded with 0."""
    amounts: Any
    """(rows, places): how much of each."""
    details: Any
    """(rows, details): what photos show at many depths and places, which is too much for most."""
    tuned: Any
    """(rows, features) from a fine-tuned backbone, which only its own output layer reads."""

    @classmethod
    def of(
        cls,
        vectors: Any,
        codes: Any = None,
        pixels: Any = None,
        terms: Any = None,
        amounts: Any = None,
        details: Any = None,
        tuned: Any = None,
    ) -> Features:
        """A part that is not given has no columns."""
        traced = isinstance(vectors, jax.Array)
        none = vectors[:, :0].astype(np.int32) if traced else np.zeros((len(vectors), 0), np.int32)
        parts = codes, pixels, terms, amounts, details, tuned
        return cls(vectors, *(none if part is None else part for part in parts))

    @classmethod
    def side_by_side(cls, parts: Sequence[Features]) -> Features:
        def joined(arrays: Sequence[Any]) -> Any:
            filled = [array for array in arrays if array.shape[1]] or arrays[:1]
            if len(filled) == 1:
                return filled[0]
            loaded = [array[:] for array in filled]
            return loaded[0].__array_namespace__().concat(loaded, axis=1)

        return cls(*map(joined, zip(*parts, strict=True)))


class Batch(NamedTuple):
    features: Features
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray


def without_details(batch: Batch) -> Batch:
    none = np.zeros((len(batch.labels), 0), np.int32)
    return batch._replace(features=batch.features._replace(details=none))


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

    def subset(self, chosen: np.ndarray) -> ArraySource:
        return dataclasses.replace(self, rows=self.rows[chosen])

    def compacted(self) -> ArraySource:
        """A copy in memory that holds only its own rows."""
        return ArraySource(self._take(self.rows), np.arange(len(self)))

    def _take(self, rows: np.ndarray) -> Batch:
        features, *rest = self.data
        return Batch(Features(*(part[rows] for part in features)), *(part[rows] for part in rest))

    def shuffled(self, size: int, seed: int) -> Iterator[Batch]:
        return (self._take(self.rows[rows]) for rows in shuffled_rows(len(self), size, seed))

    def in_order(self, size: int) -> Iterator[Batch]:
        return (self._take(self.rows[start : start + size]) for start in range(0, len(self), size))

    def class_weights(self, n_classes: int) -> np.ndarray:
        return np.bincount(self.data.labels[self.rows], self.data.weights[self.rows], n_classes)


def sample(source: Source, size: int, seed: int) -> Batch:
    """Up to `size` different rows, at random."""
    return next(source.shuffled(min(size, len(source)), seed))
