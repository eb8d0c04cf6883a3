"""What text and sparse rows share: each cell is a few terms out of very many."""

import abc
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import numpy as np
from scipy.sparse import csr_array

from polytome.inputs.base import Block, Encoded, Encoder, Input, Port
from polytome.inputs.column import Column, Reading
from polytome.inputs.layout import Layout, Role
from polytome.runtime.context import FitContext
from polytome.runtime.sources import Features
from polytome.runtime.sparse import as_matrix, product

DIGEST, COUNT, FIRST_TERM = range(3)
"""Places among an item's values. The known terms follow, highest first, and then any amounts."""
_CELLS_AT_ONCE = 2**19
_SUMMARISED_CELLS = 2**20
_SUMMARY_SIZES = 8, 32
_TERMS_OF_A_NAME = 64
_SUMMARY_VARIANCE = 4.0
"""In all, so it weighs as much as a few columns."""
_STRANGENESS = 6.0
"""An item that has no known term lies this far from one that has no other."""
_LARGEST_AMOUNT = 8.0


class Entries(NamedTuple):
    """Some cells' terms, one cell after another."""

    counts: np.ndarray
    keys: np.ndarray
    amounts: np.ndarray | None
    digests: np.ndarray


class Weighing(eqx.Module):
    """One input's part of a `BagEncoder`. Its tables are by term, and term 0 is padding."""

    weights: np.ndarray
    barely_known: np.ndarray
    """The terms that would be unknown without any one of the training items that have them."""
    directions: np.ndarray
    centre: np.ndarray
    places: int = eqx.field(static=True)
    has_amounts: bool = eqx.field(static=True)

    def weighed(self, values: Any) -> tuple[Any, Any, Any]:
        """The terms, their amounts, and how many others each item has."""
        xp, end = values.__array_namespace__(), FIRST_TERM + self.places
        terms = values[:, FIRST_TERM:end].astype(np.int32)
        unknown = values[:, COUNT] - xp.where(terms > 0, 1.0, 0.0).sum(axis=1)
        amounts = xp.take(xp.asarray(self.weights), terms, axis=0)
        if self.has_amounts:
            amounts = amounts * values[:, end : end + self.places]
            return terms, xp.clip(amounts, -_LARGEST_AMOUNT, _LARGEST_AMOUNT), unknown
        # Unknown terms take their share of the length, so that one known piece cannot decide.
        length = xp.sqrt((amounts**2).sum(axis=1) + unknown + 1e-9)
        return terms, amounts / length[:, None], unknown

    def __call__(self, values: Any, in_training: bool) -> Features:
        xp, (terms, amounts, unknown) = values.__array_namespace__(), self.weighed(values)
        if in_training:
            unknown = unknown + self.barely_known[terms].sum(axis=1)
        summary = product(terms, amounts, self.directions) - self.centre[None]
        strangeness = _STRANGENESS * unknown / xp.maximum(values[:, COUNT], 1)
        vectors = xp.concat([summary, strangeness[:, None]], axis=1)
        return Features.of(vectors, terms=terms, amounts=amounts)

    @classmethod
    def learn(cls, bag: Bag, values: np.ndarray) -> Self:
        from sklearn.utils.extmath import randomized_svd

        n_terms, end = len(bag.keys) + 1, FIRST_TERM + bag.places
        terms = values[:, FIRST_TERM:end].astype(np.int32)
        rows = as_matrix(
            terms, values[:, end:][:, : bag.places] if bag.has_amounts else terms > 0, n_terms
        )
        uses = np.bincount(rows.indices, minlength=n_terms)
        weights = bag.term_weights(rows, uses) * (np.arange(n_terms) > 0)
        barely = (uses <= bag.fewest_uses) & (np.arange(n_terms) > 0)
        plain = cls(weights, barely, weights, weights, bag.places, bag.has_amounts)

        typical = max(rows.nnz / len(values), 1)
        some = np.random.default_rng(0).permutation(len(values))[: int(_SUMMARISED_CELLS / typical)]
        rows = as_matrix(*plain.weighed(values[some])[:2], n_terms).astype(np.float32)
        size = min(_SUMMARY_SIZES[typical > _TERMS_OF_A_NAME or bag.has_amounts], *rows.shape)
        directions = randomized_svd(rows, size, n_iter=1, random_state=0)[2].T
        summary = rows @ directions
        scale = np.sqrt(_SUMMARY_VARIANCE / max(summary.var(axis=0).sum(), 1e-6))
        directions = np.ascontiguousarray(scale * directions, np.float32)
        return cls(
            weights,
            barely,
            directions,
            scale * summary.mean(axis=0),
            *(bag.places, bag.has_amounts),
        )


class BagEncoder(Encoder):
    parts: tuple[Weighing, ...]
    widths: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def learn(cls, inputs: Sequence[Any], values: np.ndarray) -> tuple[Self, Layout]:
        widths = tuple(each.width for each in inputs)
        blocks = np.split(values, np.cumsum(widths)[:-1], axis=1)
        parts = tuple(map(Weighing.learn, inputs, blocks, strict=True))
        sizes = [len(part.centre) + 1 for part in parts]
        last = np.isin(np.arange(sum(sizes)), np.cumsum(sizes) - 1)
        return cls(parts, widths), Layout(
            np.full(len(last), Role.SUMMARY, np.int8),
            np.repeat(np.arange(len(parts), dtype=np.int32), sizes),
            tuple(each.name for each in inputs),
            np.where(last, 1, 0.5).astype(np.float32),
            term_counts=tuple(len(part.weights) for part in parts),
            facets=last.astype(np.int32),
        )

    def _features(self, values: Any, in_training: bool) -> Features:
        features, start, first = [], 0, 0
        for part, width in zip(self.parts, self.widths, strict=True):
            own = Weighing.__call__(part, values[:, start : (start := start + width)], in_training)
            features.append(own._replace(terms=own.terms + first))
            first += len(part.weights)
        return Features.side_by_side(features)

    def __call__(self, values: Any) -> Features:
        return self._features(values, False)

    def encode(self, values: np.ndarray) -> Features:
        def in_float32(start: int) -> Features:
            own = self._features(np.ascontiguousarray(values[start : start + size]), True)
            return own._replace(vectors=own.vectors.astype("f4"), amounts=own.amounts.astype("f4"))

        size = 1 + _CELLS_AT_ONCE // values.shape[1]
        parts = map(in_float32, range(0, max(len(values), 1), size))
        return Features(*map(np.concatenate, zip(*parts, strict=True)))

    def identities(self, values: np.ndarray) -> np.ndarray:
        starts = np.cumsum([0, *self.widths])[:-1]
        return values[:, (starts[:, None] + np.arange(FIRST_TERM + 1)).ravel()].astype(np.int64)

    def probes(self, inputs: Sequence[Any], random: np.random.Generator) -> np.ndarray:
        n_items = len(super().probes(inputs[:0], random))
        return np.hstack([each.made_up(n_items, random) for each in inputs])

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return 1, 16, 128


@dataclass(frozen=True, eq=False)
class Bag(Input):
    keys: np.ndarray
    """Of the known terms, which are numbered from 1 in this order."""
    places: int
    """An item with more known terms keeps those with the highest numbers."""

    encoder: ClassVar[type[Encoder]] = BagEncoder
    has_amounts: ClassVar[bool] = False
    fewest_uses: ClassVar[int]
    """A term is known if this many training items have it."""

    @abc.abstractmethod
    def entries(self, column: Column) -> Entries: ...

    @abc.abstractmethod
    def term_weights(self, rows: csr_array, uses: np.ndarray) -> np.ndarray:
        """From the training items, and how many of them have each term."""

    @property
    def width(self) -> int:  # type: ignore[override]
        return FIRST_TERM + self.places * (1 + self.has_amounts)

    @functools.cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.keys)
        return np.append(self.keys[order], np.iinfo(np.int64).max), np.append(order + 1, 0)

    def values_of(self, entries: Entries) -> np.ndarray:
        (keys, numbers), n = self._index, len(entries.counts)
        found = np.searchsorted(keys, entries.keys)
        known = keys[found] == entries.keys
        starts = np.append(0, np.cumsum(known))[np.append(0, np.cumsum(entries.counts))]
        amounts = known if entries.amounts is None else entries.amounts
        matrix = csr_array((amounts[known], numbers[found[known]], starts), (n, len(keys)))
        matrix.sort_indices()
        rows = np.repeat(np.arange(n), np.diff(starts))
        places = starts[rows + 1] - 1 - np.arange(len(rows))
        kept = places < self.places
        values: np.ndarray = np.zeros((n, self.width), self.dtype)
        values[:, DIGEST], values[:, COUNT] = entries.digests, entries.counts
        values[rows[kept], FIRST_TERM + places[kept]] = matrix.indices[kept]
        if self.has_amounts:
            values[rows[kept], FIRST_TERM + self.places + places[kept]] = matrix.data[kept]
        return values

    def read(self, column: Column) -> np.ndarray:
        size = 1 + _CELLS_AT_ONCE // self.places
        if len(column) <= size:
            return self.values_of(self.entries(column))
        alone = column.table.without(set(column.table.names) - {column.name})
        parts = (Column(Reading(part), column.name) for part in alone.parts(size))
        return np.concatenate([self.values_of(self.entries(part)) for part in parts])

    def made_up(self, n_items: int, random: np.random.Generator) -> np.ndarray:
        most, choices = min(self.places, 40, len(self.keys)), np.append(self.keys, 2**40)
        items = [random.choice(choices, n, False) for n in random.integers(most + 1, size=n_items)]
        keys, counts = np.concatenate(items), np.array(list(map(len, items)))
        amounts = random.normal(size=len(keys)) if self.has_amounts else None
        return self.values_of(Entries(counts, keys, amounts, 0 * counts))

    @classmethod
    def fit_encoder(cls, block: Block, reading: Reading, context: FitContext) -> Encoded:
        """Without the values, from which no whole note may reach the model file as a donor."""
        found = super().fit_encoder(block, reading, context)
        return Encoded(found.encoder, found.layout, found.features, found.identities)

    def port(self, missing: Sequence[str]) -> Port:
        return Port(bag=self)

    def describe(self, facts: dict[str, Any]) -> None:
        own = {"name": self.name, "kind": self.kind, "vocabulary": (), "terms": len(self.keys)}
        facts.setdefault("columns", []).append(own | {"field": self.form_field()})
