"""Numbers to features: standardised values, smoothed ranks and flags for blanks."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from polytome.inputs.base import Encoder, Input
from polytome.inputs.layout import INDICATOR_HEIGHT, RANK_RANGE, Layout, Role
from polytome.inputs.strays import ordinary_range
from polytome.runtime.sources import Features

_RANK_SEGMENTS = 16
_MOST_RANKED_COLUMNS = 200
"""Wider tables go without ranks, which would double their size for little gain."""
_STATISTICS_ROWS = 50_000
_DONORS = 256
_FEW_BLANKS = 100, 0.1
_FARTHEST = 1e6


def _rank_curve(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Segment starts, slopes and heights, and an offset, for ranks of about unit variance."""
    ordered = np.sort(values)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _RANK_SEGMENTS + 1).astype(int)])
    middle = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
    levels = RANK_RANGE * (middle / len(ordered) - 0.5)
    curve = np.zeros((3, _RANK_SEGMENTS))
    curve[:, : len(knots) - 1] = knots[:-1], 1 / np.maximum(np.diff(knots), 1e-12), np.diff(levels)
    return curve, levels[0]


class NumberEncoder(Encoder):
    """For (items, columns) numbers, with NaN for a blank."""

    fill: np.ndarray
    donors: np.ndarray
    """Some standardised training rows, for one best guess at a blank in a column that has few."""
    seldom_blank: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    ranked: np.ndarray
    rank_starts: np.ndarray
    rank_slopes: np.ndarray
    rank_heights: np.ndarray
    rank_offset: np.ndarray
    with_blanks: np.ndarray
    ordinary: np.ndarray | None = None
    """(2, columns): if training had stray extremes, the standardised range that the rest lay in.

    Values past it grow only by their logarithm."""

    @classmethod
    def learn(cls, inputs: Sequence[Input], values: np.ndarray) -> tuple[Self, Layout]:
        random, n_columns = np.random.default_rng(0), values.shape[1]
        fill, centre, scale = np.zeros((3, n_columns))
        ordinary = np.array([ordinary_range(column) for column in values.T]).T
        ranked, curves, offsets, roles = [], [], [], []
        for index, column in enumerate(values.T):
            known = column[(column >= ordinary[0, index]) & (column <= ordinary[1, index])]
            known = known if len(known) else np.zeros(1)
            fill[index], centre[index], scale[index] = np.median(known), known.mean(), known.std()
            if ((known == known.min()) | (known == known.max())).all():
                # Standardising would blow up a rare flag.
                scale[index] = np.ptp(known) / INDICATOR_HEIGHT or 1.0
                roles.append(Role.PLAIN)
                continue
            scale[index] = scale[index] or 1.0
            roles.append(Role.VALUE)
            if n_columns <= _MOST_RANKED_COLUMNS:
                many = len(known) > _STATISTICS_ROWS
                some = random.choice(known, _STATISTICS_ROWS) if many else known
                curve, offset = _rank_curve((some - centre[index]) / scale[index])
                ranked.append(index)
                curves.append(curve)
                offsets.append(offset)
        with_blanks = np.flatnonzero(n_blanks := np.isnan(values).sum(axis=0))
        donors = values[random.permutation(len(values))[:_DONORS]]
        limits = ((ordinary - centre) / scale).clip(-_FARTHEST, _FARTHEST)
        # A blank or a stray would lend a wrong value, so whole rows come first.
        unsound = ~((donors >= ordinary[0]) & (donors <= ordinary[1]))[:, n_blanks < _FEW_BLANKS[0]]
        donors = donors[~unsound.any(axis=1)] if unsound.any(axis=1).mean() < 0.5 else donors
        donors = ((np.where(np.isnan(donors), fill, donors) - centre) / scale).clip(*limits)
        segments = np.reshape(curves, (-1, 3, _RANK_SEGMENTS)).transpose(1, 2, 0).copy()
        encoder = cls(
            fill=fill,
            donors=donors.astype(np.float32),
            seldom_blank=n_blanks < min(_FEW_BLANKS[0], _FEW_BLANKS[1] * len(values)),
            centre=centre,
            scale=scale,
            ranked=np.array(ranked, np.int32),
            rank_starts=segments[0],
            rank_slopes=segments[1],
            rank_heights=segments[2],
            rank_offset=np.array(offsets, np.float64),
            with_blanks=with_blanks.astype(np.int32),
            ordinary=limits if np.isfinite(ordinary).any() else None,
        )
        kinds = np.array(roles + [Role.RANK] * len(ranked) + [Role.PLAIN] * len(with_blanks), "i1")
        owners = np.repeat(np.arange(len(inputs), dtype=np.int32), [each.width for each in inputs])
        origins = owners[[*range(n_columns), *ranked, *with_blanks]]
        names = tuple(each.name for each in inputs)
        return encoder, Layout(kinds, origins, names, (kinds != Role.RANK).astype(np.float32))

    def __call__(self, values: Any) -> Features:
        xp = values.__array_namespace__()
        blank, values = xp.isnan(values), self._standardised(values)
        # The median could be another class's value, so the most alike rows supply it.
        known, donors = xp.where(blank, 0.0, 1.0), self.donors.astype(values.dtype)
        gaps = known @ (donors**2).T - 2 * (known * values) @ donors.T
        gaps = xp.maximum(gaps + (known * values**2).sum(axis=1, keepdims=True), 0)
        nearest = gaps.min(axis=1, keepdims=True)
        shares = xp.exp((nearest - gaps) / (0.5 * nearest + 0.02))
        borrowed = shares @ donors / shares.sum(axis=1, keepdims=True)
        filled = xp.where(blank & self.seldom_blank[None], borrowed, values)
        return Features.of(self._vectors(filled, blank))

    def _standardised(self, numbers: Any) -> Any:
        xp = numbers.__array_namespace__()
        filled = xp.where(xp.isnan(numbers), self.fill[None], numbers)
        values = xp.clip((filled - self.centre[None]) / self.scale[None], -_FARTHEST, _FARTHEST)
        if self.ordinary is None:
            return values
        inside = xp.clip(values, self.ordinary[:1], self.ordinary[1:])
        return inside + xp.where(values < inside, -1, 1) * xp.log(1 + xp.abs(values - inside))

    def strays(self, values: np.ndarray) -> np.ndarray | None:
        if self.ordinary is None:
            return None
        low, high = self.centre + self.scale * (self.ordinary + np.array([[-1], [1]]))
        return (values < low) | (values > high)

    def _vectors(self, values: Any, blank: Any) -> Any:
        xp = values.__array_namespace__()
        beyond = values[:, self.ranked][None] - self.rank_starts[:, None]
        rises = xp.clip(beyond * self.rank_slopes[:, None], 0, 1)
        ranks = (rises * self.rank_heights[:, None]).sum(axis=0)
        indicators = xp.where(blank[:, self.with_blanks], INDICATOR_HEIGHT, 0.0)
        return xp.concat([values, ranks + self.rank_offset[None], indicators], axis=1)

    def encode(self, values: np.ndarray) -> Features:
        size = max(1, 2**15 // max(1, len(self.ranked)))
        width = len(self.fill) + len(self.ranked) + len(self.with_blanks)
        vectors = np.empty((len(values), width), np.float32)
        for start in range(0, len(values), size):
            some = values[start : start + size]
            vectors[start : start + size] = self._vectors(self._standardised(some), np.isnan(some))
            if (guessed := np.flatnonzero((np.isnan(some) & self.seldom_blank).any(axis=1))).size:
                vectors[start + guessed] = self(some[guessed]).vectors
        return Features.of(vectors)

    @staticmethod
    def absences(values: Any) -> Any:
        xp = values.__array_namespace__()
        return xp.where(xp.isnan(values), 1, 0)

    def units(self, inputs: Sequence[Input]) -> np.ndarray:
        return self.scale[np.cumsum([0, *(each.width for each in inputs)])[:-1]]

    def probes(self, inputs: Sequence[Input], random: np.random.Generator) -> np.ndarray:
        noise = 0.3 * super().probes(inputs, random)
        numbers = (random.choice(self.donors, len(noise)) + noise) * self.scale + self.centre
        return np.where(random.random(numbers.shape) < 0.05, np.nan, numbers)
