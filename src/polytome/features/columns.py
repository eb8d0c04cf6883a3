"""Numbers and category codes to vectors. Nothing here reads a label."""

from typing import Any

import equinox as eqx
import numpy as np

from polytome.data.schema import Rows, Schema
from polytome.features.layout import RANK_RANGE, Layout, Role
from polytome.shapes import padded
from polytome.sources import Inputs

_RANK_SEGMENTS = 16
_MOST_RANKED_COLUMNS = 200
"""Wider tables go without ranks, which would double their size for little gain."""
_LARGEST_ONE_HOT = 34
_SKETCH_SIZE = 12
_INDICATOR_HEIGHT = 2.0
"""Makes a balanced indicator's variance 1, like a standardised number's."""
_STATISTICS_ROWS = 50_000
_DONORS = 256
_FARTHEST = 1e6


class ColumnEncoder(eqx.Module):
    """Runs on NumPy arrays for training, and under JAX as part of the prediction function."""

    fill: np.ndarray
    donors: np.ndarray
    """Some standardised training rows, to fill blanks that training gave no example of."""
    never_blank: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    ranked: np.ndarray
    rank_starts: np.ndarray
    rank_slopes: np.ndarray
    rank_heights: np.ndarray
    rank_offset: np.ndarray
    with_blanks: np.ndarray
    entry_column: np.ndarray
    entry_start: np.ndarray
    entry_values: np.ndarray
    embedded: np.ndarray

    def __call__(self, numbers: Any, codes: Any) -> Inputs:
        xp = numbers.__array_namespace__()
        blank, values = xp.isnan(numbers), self._standardised(numbers)
        # The median could be another class's value, so the most alike rows supply it.
        known, donors = xp.where(blank, 0.0, 1.0), self.donors.astype(values.dtype)
        gaps = known @ (donors**2).T - 2 * (known * values) @ donors.T
        gaps = xp.maximum(gaps + (known * values**2).sum(axis=1, keepdims=True), 0)
        nearest = gaps.min(axis=1, keepdims=True)
        shares = xp.exp((nearest - gaps) / (0.5 * nearest + 0.02))
        borrowed = shares @ donors / shares.sum(axis=1, keepdims=True)
        return self._inputs(
            xp.where(blank & self.never_blank[None], borrowed, values), blank, codes
        )

    def _standardised(self, numbers: Any) -> Any:
        xp = numbers.__array_namespace__()
        filled = xp.where(xp.isnan(numbers), self.fill[None], numbers)
        return xp.clip((filled - self.centre[None]) / self.scale[None], -_FARTHEST, _FARTHEST)

    def _inputs(self, values: Any, blank: Any, codes: Any) -> Inputs:
        xp = values.__array_namespace__()
        beyond = values[:, self.ranked][None] - self.rank_starts[:, None]
        rises = xp.clip(beyond * self.rank_slopes[:, None], 0, 1)
        ranks = (rises * self.rank_heights[:, None]).sum(axis=0)
        indicators = xp.where(blank[:, self.with_blanks], _INDICATOR_HEIGHT, 0.0)
        entries = self.entry_values[codes[:, self.entry_column] + self.entry_start[None]]
        parts = [values, ranks + self.rank_offset[None], indicators, entries]
        return Inputs(xp.concat(parts, axis=1), codes[:, self.embedded])

    def units(self, n_columns: int) -> np.ndarray:
        """For each column, what a step of 1 in its first entry is in the column's own terms."""
        return padded(self.scale, [n_columns], 1 / _INDICATOR_HEIGHT)

    def encode(self, rows: Rows) -> Inputs:
        """The training rows as float32, a block at a time."""
        size = max(1, 2**15 // max(1, len(self.ranked)))
        first = self(rows.numbers[:1], rows.codes[:1])
        vectors = np.empty((len(rows), first.vectors.shape[1]), np.float32)
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            values, blank = self._standardised(block.numbers), np.isnan(block.numbers)
            vectors[start : start + size] = self._inputs(values, blank, block.codes).vectors
        return Inputs(vectors, rows.codes[:, self.embedded])


def _rank_curve(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Segment starts, slopes and heights, and an offset, for ranks of about unit variance."""
    ordered = np.sort(values)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _RANK_SEGMENTS + 1).astype(int)])
    middle = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
    levels = RANK_RANGE * (middle / len(ordered) - 0.5)
    curve = np.zeros((3, _RANK_SEGMENTS))
    curve[:, : len(knots) - 1] = knots[:-1], 1 / np.maximum(np.diff(knots), 1e-12), np.diff(levels)
    return curve, levels[0]


def _category_table(codes: np.ndarray, n_codes: int, random: np.random.Generator) -> np.ndarray:
    """(codes, entries), centred. A code that training never saw gets the average, zero."""
    shares = np.bincount(codes, minlength=n_codes) / len(codes)
    if n_codes <= _LARGEST_ONE_HOT:
        table = np.eye(n_codes)[:, shares > 0]
    else:
        # Random signs are nearly orthogonal, so their distances are nearly a one-hot code's.
        table = random.choice([-1, 1], (n_codes, _SKETCH_SIZE)) / np.sqrt(_SKETCH_SIZE)
    return _INDICATOR_HEIGHT * (table - shares @ table) * (shares > 0)[:, None]


def fit_column_encoder(schema: Schema, rows: Rows) -> tuple[ColumnEncoder, Layout]:
    random = np.random.default_rng(0)
    n_numbers = rows.numbers.shape[1]
    fill, centre, scale = np.zeros((3, n_numbers))
    ranked, curves, offsets, roles = [], [], [], []
    for index, column in enumerate(rows.numbers.T):
        known = column[~np.isnan(column)]
        fill[index], centre[index] = np.median(known), known.mean()
        spread = known.std()
        scale[index] = spread if spread > 0 else 1.0
        if ((known == known.min()) | (known == known.max())).all():
            # Standardising would blow up a rare flag.
            scale[index] = np.ptp(known) / _INDICATOR_HEIGHT or 1.0
            roles.append(Role.PLAIN)
            continue
        roles.append(Role.VALUE)
        if n_numbers <= _MOST_RANKED_COLUMNS:
            some = (
                random.choice(known, _STATISTICS_ROWS) if len(known) > _STATISTICS_ROWS else known
            )
            curve, offset = _rank_curve((some - centre[index]) / scale[index])
            ranked.append(index)
            curves.append(curve)
            offsets.append(offset)
    with_blanks = np.flatnonzero(np.isnan(rows.numbers).any(axis=0))
    sources = [*range(n_numbers), *ranked, *with_blanks]
    roles += [Role.RANK] * len(ranked) + [Role.PLAIN] * len(with_blanks)

    entry_column, entries, embedded = [], [], []
    for index, category in enumerate(schema.categories):
        table = _category_table(rows.codes[:, index], category.n_codes, random)
        large = category.n_codes > _LARGEST_ONE_HOT
        embedded += [index] * large
        entries += list(table.T)
        entry_column += [index] * table.shape[1]
        sources += [n_numbers + index] * table.shape[1]
        roles += [Role.SKETCH if large else Role.PLAIN] * table.shape[1]

    donors = rows.numbers[random.permutation(len(rows))[:_DONORS]]
    starts, slopes, heights = np.reshape(curves, (-1, 3, _RANK_SEGMENTS)).transpose(1, 2, 0).copy()
    encoder = ColumnEncoder(
        fill=fill,
        donors=((np.where(np.isnan(donors), fill, donors) - centre) / scale).astype(np.float32),
        never_blank=~np.isin(np.arange(n_numbers), with_blanks),
        centre=centre,
        scale=scale,
        ranked=np.array(ranked, np.int32),
        rank_starts=starts,
        rank_slopes=slopes,
        rank_heights=heights,
        rank_offset=np.array(offsets, np.float64),
        with_blanks=with_blanks.astype(np.int32),
        entry_column=np.array(entry_column, np.int32),
        entry_start=np.cumsum([0, *map(len, entries)], dtype=np.int32)[:-1],
        entry_values=np.concatenate([*entries, [0.0]]),
        embedded=np.array(embedded, np.int32),
    )
    names = tuple(column.name for column in (*schema.numbers, *schema.categories))
    sizes = tuple(schema.categories[index].n_codes for index in embedded)
    kinds = np.array(roles, np.int8)
    weights = (kinds != Role.RANK).astype(np.float32)
    return encoder, Layout(kinds, np.array(sources, np.int32), names, weights, sizes)
