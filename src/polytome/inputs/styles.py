"""Cells that can be read in two ways, such as 1.234 and 01/02/2024.

Training settles on one style, which the model keeps. A cell that is valid in that style is read in
it, and one that is valid only in the other style is read in that. So no cell's value depends on
its batch. Only a whole file that is plainly in the other style changes that, for all of its parts.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from polytome.errors import InputError, option
from polytome.inputs.column import Column
from polytome.inputs.remarks import Style

_PLAIN_SIGNS = 10


@dataclass(frozen=True)
class TwoReadings:
    option: str
    values: dict[str, np.ndarray]
    """For each of the two styles, NaN where a cell is not valid in it."""

    def _other(self, style: str) -> str:
        return next(name for name in self.values if name != style)

    def only(self, style: str) -> np.ndarray:
        return ~np.isnan(self.values[style]) & np.isnan(self.values[self._other(style)])

    @property
    def either(self) -> np.ndarray:
        """Some reading of each cell that has one."""
        return np.fmax(*self.values.values())

    @property
    def valid(self) -> np.ndarray:
        return ~np.isnan(self.either)

    @property
    def two_way(self) -> np.ndarray:
        one, other = self.values.values()
        return (one < other) | (one > other)

    @property
    def agree(self) -> bool:
        """Whether the style makes no difference to any cell."""
        one, other = self.values.values()
        return np.array_equal(one, other, equal_nan=True)

    @property
    def shown(self) -> list[str]:
        """The styles that some cell can only be in, the commoner first."""
        counts = {style: int(self.only(style).sum()) for style in self.values}
        return sorted(filter(counts.get, counts), key=lambda style: -counts[style])

    def overruling(self, learned: Collection[str]) -> str:
        """The one style that these cells are in; but against training's, only if that is plain."""
        if len(shown := self.shown) != 1 or shown[0] in learned:
            return ""
        distinct = len(np.unique(self.values[shown[0]][self.only(shown[0])]))
        return shown[0] if distinct >= _PLAIN_SIGNS or not learned else ""

    def refuse(self, column: Column, doubtful: np.ndarray, how: str) -> None:
        if doubtful.any():
            first, second = (option(self.option, style) for style in self.values)
            raise InputError(
                f"{column.quote(int(doubtful.argmax()))} {how}. Say which with {first} or {second}."
            )

    def preferring(self, style: str) -> np.ndarray:
        return np.where(np.isnan(self.values[style]), self.either, self.values[style])

    def in_style(self, column: Column, style: str) -> np.ndarray:
        """`preferring`, with a record of the cells that could put each other in doubt."""
        remarks, other = column.remarks, self._other(style)
        sightings = (remarks.assumed, style, self.two_way), (remarks.shown, other, self.only(other))
        for record, name, seen in sightings:
            if Style(self.option, name) not in record and seen.any():
                record[Style(self.option, name)] = column.quote(int(seen.argmax()))
        return self.preferring(style)
