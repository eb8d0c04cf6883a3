"""Dates and timestamps, as days since 1970. dateutil reads them."""

import datetime
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from dateutil import parser

from polytome.data import cells
from polytome.inputs.base import Input, LeftOut, Port, if_it_varies
from polytome.inputs.blanks import blanks_replaced, without_blanks
from polytome.inputs.clock import CLOCK, SECONDS_A_DAY, clock_seconds
from polytome.inputs.column import Column
from polytome.inputs.date_encoder import DateEncoder
from polytome.inputs.remarks import Style
from polytome.inputs.styles import TwoReadings

_LONGEST = 80
_CELLS_TRIED = 50
_TWO_NUMBERS_FIRST = re.compile(r"^(?:[A-Za-z]+,? )?(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d")
_DOTTED = r"^\d\d?\. ?\d\d?\."
_ONE_NUMBER = re.compile(r"(?!\d{8}$)[-+]?\d*[.,]?\d*")
_RESPELLED = {
    r"^(\d{4}):(\d\d):(\d\d) ": "$1-$2-$3 ",
    r"(/\d{4}):(\d\d:)": "$1 $2",
    r"^([A-Za-z]{3})-(69|[7-9]\d)$": "$1-19$2",
    r"^([A-Za-z]{3})-(\d\d)$": "$1-20$2",
}
"""What dateutil misreads: a camera's colons, a web server's, and a spreadsheet's Oct-22."""
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class _PosixYears(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """dateutil's own rule follows today's date, and a model's reading must not."""
        return year if year >= 100 or century_specified else year + (1900 if year >= 69 else 2000)


_PARSER = parser.parser(_PosixYears())


def _parsed(text: str, day_first: bool) -> datetime.datetime | None:
    """None unless the text itself gives the year and the month."""
    try:
        one, other = (
            # A zone that is only named, such as EST, is read as it stands, on every machine.
            _PARSER.parse(text, default, tzinfos=lambda _, offset: offset, dayfirst=day_first)
            for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
        )
        return one if one == other and one.year >= 1000 else None
    except ValueError, ArithmeticError:
        return None


@functools.lru_cache(2**14)
def _seconds(text: str) -> tuple[float, float]:
    """With the day first and with the month first; NaN where that cannot be."""
    if len(text) > _LONGEST or _ONE_NUMBER.fullmatch(text):
        return np.nan, np.nan
    # Browsers write GMT+0530 (India), where dateutil would take the POSIX sign.
    text = re.sub(r"(GMT|UTC)(?=[-+]\d)| \(.*\)$|(?<=[-+]\d{4}) [A-Z]{3,4}$", "", text)
    if numbers := _TWO_NUMBERS_FIRST.match(text):
        first, second = map(int, numbers.groups())
        orders = ((_parsed(text, True), (first, second)), (_parsed(text, False), (second, first)))
        found = [time if time and (time.day, time.month) == both else None for time, both in orders]
    else:
        found = [_parsed(text, False)] * 2
    day_first, month_first = (
        (time.replace(tzinfo=time.tzinfo or datetime.UTC) - _EPOCH).total_seconds()
        if time
        else np.nan
        for time in found
    )
    return day_first, month_first


def _days(microseconds: pl.Series) -> np.ndarray:
    return (microseconds / (1e6 * SECONDS_A_DAY)).to_numpy(writable=True)


def _readings(text: pl.Series) -> TwoReadings:
    text = cells.respelled(text, _RESPELLED)
    # With the clock set to midnight, a million timestamps are only a few thousand to parse.
    clock = text.str.extract_groups(CLOCK).struct.unnest()
    seconds = np.where(clock["hours"].is_null().to_numpy(), 0, clock_seconds(clock))
    dates = text.str.replace(CLOCK, "00:00").fill_null("")
    distinct = dates.unique()
    places = dates.replace_strict(distinct, np.arange(len(distinct)), return_dtype=pl.Int64)
    starts = np.reshape([_seconds(each) for each in distinct], (-1, 2))[
        places.to_numpy().astype(int)
    ]
    later = np.where(seconds <= SECONDS_A_DAY, np.round(1e6 * seconds), np.nan)
    day_first, month_first = (_days(pl.Series(1e6 * each + later)) for each in starts.T)
    return TwoReadings("date_order", {"dmy": day_first, "mdy": month_first})


def _looks_like_dates(column: Column) -> bool:
    if column.cells.dtype not in (pl.String, cells.MIXED) or column.plain_numbers is not None:
        return False
    present = column.text.drop_nulls()
    some = present.gather_every(1 + len(present) // _CELLS_TRIED)
    # Sizes such as 2-3-4 and versions such as 1.2.3 lack a year of two digits.
    dated = some.filter(
        some.str.contains(r"\d{4}|\d\d[-/. ].*\d\d|\d/\d\d?/\d\d|^[A-Za-z]{3}-\d\d$")
    )
    dated = dated.filter(~dated.str.contains(r"^\d+$"))
    if 2 * len(dated) <= len(some):
        return False
    return 2 * _readings(dated).valid.sum() > len(some)


@dataclass(frozen=True)
class Date(Input):
    order: Literal["dmy", "mdy", ""] = ""
    """Empty if training showed neither."""
    dotted_month_first: bool = False
    """Dates with dots start with the day, unless training's did not."""
    has_times: bool = False

    kind = "date"
    encoder = DateEncoder
    part, days_per_unit, first_day = "moment", 1.0, 0.0

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut | None:
        found = cls(column.name, column.table.options.date_order or "")
        if column.cells.dtype not in (pl.Date, pl.Datetime):
            if not _looks_like_dates(column):
                return None
            readings = _readings(column.text)
            # Seasons such as 2012-13, and codes such as 40-14-63, are dates only now and then.
            others = column.text.filter(pl.Series(~readings.valid)).drop_nulls()
            if others.str.contains(r"^[\d-]+$").sum() > max(1, 0.05 * len(column)):
                return None
            order: Any = found.order or next(iter(readings.shown), "")
            dotted = order == "mdy" and column.text.str.contains(_DOTTED).any()
            found = cls(column.name, order, bool(dotted))
        days = found.read(column)
        return if_it_varies(replace(found, has_times=bool((days % 1 > 0).any())), days)

    def _from_text(self, column: Column) -> np.ndarray:
        readings, table = _readings(column.text), column.table
        if table.options.date_order:
            return readings.values[table.options.date_order]
        order: str = self.order
        if column.name in table.glimpse and column.reading.inputs and not readings.agree:
            glimpsed = _readings(cells.as_text(table.glimpse[column.name]))
            order = glimpsed.overruling({order} - {""}) or order
            if self.order not in ("", order):
                column.remarks.restyled.add(Style("date_order", order))
        dotted = column.text.str.contains(_DOTTED).fill_null(False).to_numpy()
        if not order:
            how = "could start with the day or the month"
            readings.refuse(column, readings.two_way & ~dotted, how)
        elif order == self.order == "mdy" and not self.dotted_month_first:
            day_first, month_first = readings.values.values()
            month_first[:] = np.where(dotted, day_first, month_first)
        return readings.in_style(column, order or "dmy")

    def read(self, column: Column) -> np.ndarray:
        numbers = column.plain_numbers if column.cells.dtype.is_numeric() else None
        if numbers is not None and np.isnan(without_blanks(column, numbers)).all():
            return np.full(len(column), np.nan)
        if column.cells.dtype not in (pl.Date, pl.Datetime):
            return column.checked(self._from_text(column), "a date")
        days = _days(column.cells.dt.epoch("us"))
        if missing := column.table.options.missing:
            blanks = list(_readings(pl.Series(missing)).values.values())
            return np.where(np.isin(days, blanks), np.nan, days)
        return days

    def as_series(self, column: Column) -> pl.Series:
        microseconds = (super().as_series(column) * (1e6 * SECONDS_A_DAY)).round()
        return microseconds.cast(pl.Int64).cast(pl.Datetime("us"))

    def as_text(self, column: Column) -> pl.Series:
        text = self.as_series(column).dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        return text.str.strip_suffix(" 00:00:00")

    def form_field(self) -> dict[str, Any]:
        return {"type": "datetime-local" if self.has_times else "date"}

    def port(self, missing: Sequence[str]) -> Port:
        return Port(blanks_replaced(missing))

    def in_words(self) -> str:
        return {"dmy": "day first", "mdy": "month first"}.get(self.order, "")
