"""Times of day and durations, in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.inputs.base import Input, LeftOut, Port, if_it_varies
from polytome.inputs.blanks import are_blank_numbers, blanks_replaced
from polytome.inputs.clock import CLOCK, SECONDS_A_DAY, clock_seconds
from polytome.inputs.column import Column
from polytome.inputs.number_encoder import NumberEncoder

_WRITTEN = rf"^(?:(?<days>-?\d+) days?,? \+?)?(?<minus>-)?{CLOCK}(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?$"
_WHOLE_HOUR = r"^(\d\d?)\s*([AaPp]\.?[Mm]\.?)$"
_IN_PARTS = (
    r"(?i)^(?<minus>-)?P?(?:(?<d>\d+) ?d(?:ays?)?)?[T, ]*(?:(?<h>\d+) ?h(?:rs?|ours?)?)?[, ]*"
    r"(?:(?<m>\d+) ?(?:m(?:ins?|inutes?)?|\b$))?[, ]*(?:(?<s>\d+(?:\.\d+)?) ?s(?:ecs?|econds?)?)?$"
)
"""PT1H30M, 1h 30m and 1h30."""
_SEVERAL_PARTS = r"(?i)^-?P(T|\d+D)|\d ?[dhm][a-z]*,? ?\d"
"""One part alone, such as 5 m, is a number with a unit."""


def _seconds_in_parts(text: pl.Series) -> np.ndarray:
    parts = (
        text.set(text.str.contains(r"^-?\d+$").fill_null(False), None)
        .str.extract_groups(_IN_PARTS)
        .struct.unnest()
    )
    sizes = {"d": SECONDS_A_DAY, "h": 3600, "m": 60, "s": 1}
    total = pl.sum_horizontal(pl.col(name).cast(float) * size for name, size in sizes.items())
    signed = pl.when(pl.col("minus").is_null()).then(total).otherwise(-total)
    given = pl.any_horizontal(pl.col(*sizes).is_not_null())
    return parts.select(pl.when(given).then(signed)).to_series().to_numpy()


@dataclass(frozen=True)
class Duration(Input):
    """A time of day is the time since midnight."""

    short_is_minutes: bool = False
    """Whether 33:03 is minutes and seconds, as a first part past 24 shows."""

    kind = "time"
    encoder = NumberEncoder

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut | None:
        found = cls(column.name)
        if column.cells.dtype not in (pl.Duration, pl.Time):
            if column.plain_numbers is not None or column.cells.dtype not in (
                pl.String,
                cells.MIXED,
            ):
                return None
            some = column.text.drop_nulls().head(200)
            if 4 * some.str.contains(rf"\d:\d|{_WHOLE_HOUR}|{_SEVERAL_PARTS}").sum() <= len(some):
                return None
            if 2 * (~np.isnan(found._seconds(some))).sum() <= len(some):
                return None
            parts = column.text.str.extract_groups(_WRITTEN).struct.unnest()
            short = parts["hours"].filter(parts["seconds"].is_null()).cast(float)
            could_be_minutes = parts["seconds"].count() or (short < 60).all()
            found = cls(column.name, bool((short > 24).any() and could_be_minutes))
        return if_it_varies(found, found.read(column))

    def _seconds(self, text: pl.Series) -> np.ndarray:
        parts = (
            text.str.replace(_WHOLE_HOUR, "$1:00 $2").str.extract_groups(_WRITTEN).struct.unnest()
        )
        sign = np.where(parts["minus"].is_null().to_numpy(), 1, -1)
        days = parts["days"].cast(float).fill_null(0).to_numpy()
        seconds = SECONDS_A_DAY * days + sign * clock_seconds(parts, self.short_is_minutes)
        return np.where(np.isnan(seconds), _seconds_in_parts(text), seconds)

    def read(self, column: Column) -> np.ndarray:
        series = column.cells
        if series.dtype in (pl.Duration, pl.Time):
            return (series.cast(pl.Duration("us")).dt.total_microseconds() / 1e6).to_numpy()
        typed = cells.typed_numbers(series).to_numpy()
        seconds = np.where(np.isnan(typed), self._seconds(column.text), typed)
        seconds = column.checked(seconds, "a time such as 13:42:07")
        return np.where(are_blank_numbers(column, typed), np.nan, seconds)

    def port(self, missing: Sequence[str]) -> Port:
        return Port(blanks_replaced(missing))

    def as_text(self, column: Column) -> pl.Series:
        return cells.as_written(
            (self.as_series(column) * 1e6).round().cast(int).cast(pl.Duration("us"))
        )

    def in_words(self) -> str:
        return "in seconds" + ", with 33:03 as minutes and seconds" * self.short_is_minutes
