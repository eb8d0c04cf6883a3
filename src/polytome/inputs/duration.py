"""Times of day and durations, in seconds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.inputs.base import Input, LeftOut, if_it_varies
from polytome.inputs.clock import CLOCK, SECONDS_A_DAY, clock_seconds
from polytome.inputs.column import Column
from polytome.inputs.number_encoder import NumberEncoder

_WRITTEN = rf"^(?:(?<days>-?\d+) days?,? \+?)?(?<minus>-)?{CLOCK}$"
_ISO = (
    r"^(?<minus>-)?P(?:(?<d>\d+)D)?"
    r"(?:T(?:(?<h>\d+)H)?(?:(?<m>\d+)M)?(?:(?<s>\d+(?:\.\d+)?)S)?)?$"
)


def _iso_seconds(text: pl.Series) -> np.ndarray:
    parts = text.str.extract_groups(_ISO).struct.unnest()
    sizes = {"d": SECONDS_A_DAY, "h": 3600, "m": 60, "s": 1}
    total = pl.sum_horizontal(pl.col(name).cast(float) * size for name, size in sizes.items())
    signed = pl.when(pl.col("minus").is_null()).then(total).otherwise(-total)
    given = pl.any_horizontal(pl.col(*sizes).is_not_null())
    return parts.select(pl.when(given).then(signed)).to_series().to_numpy()


@dataclass(frozen=True)
class Duration(Input):
    """A time of day is the time since midnight."""

    short_is_minutes: bool = False
    """Whether 33:03 is minutes and seconds, as it is beside 1:02:45."""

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
            if 2 * some.str.contains(f"{_WRITTEN}|^-?P(T|\\d+D)").sum() <= len(some):
                return None
            if 2 * (~np.isnan(found._seconds(some))).sum() <= len(some):
                return None
            parts = column.text.str.extract_groups(_WRITTEN).struct.unnest()
            past_a_day = (parts["hours"].cast(float) > 24) & parts["seconds"].is_null()
            found = cls(column.name, bool(past_a_day.any() and parts["seconds"].count()))
        return if_it_varies(found, found.read(column))

    def _seconds(self, text: pl.Series) -> np.ndarray:
        parts = text.str.extract_groups(_WRITTEN).struct.unnest()
        sign = np.where(parts["minus"].is_null().to_numpy(), 1, -1)
        days = parts["days"].cast(float).fill_null(0).to_numpy()
        seconds = SECONDS_A_DAY * days + sign * clock_seconds(parts, self.short_is_minutes)
        return np.where(np.isnan(seconds), _iso_seconds(text), seconds)

    def read(self, column: Column) -> np.ndarray:
        series = column.cells
        if series.dtype in (pl.Duration, pl.Time):
            return (series.cast(pl.Duration("us")).dt.total_microseconds() / 1e6).to_numpy()
        typed = cells.typed_numbers(series).to_numpy()
        seconds = np.where(np.isnan(typed), self._seconds(column.text), typed)
        return column.checked(seconds, "a time such as 13:42:07")

    def in_words(self) -> str:
        return "in seconds"
