"""Dates as numbers: a year, a month or a day; 20240131; Unix time; a spreadsheet's days."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from dateutil import parser

from polytome.inputs.base import LeftOut, Port
from polytome.inputs.blanks import are_blank_numbers
from polytome.inputs.clock import SECONDS_A_DAY
from polytome.inputs.column import Column, Reading
from polytome.inputs.date_encoder import DateEncoder
from polytome.inputs.number import Number
from polytome.inputs.number_lookalikes import are_whole

_PART_NAMES = {
    "year": "year|yr|yyyy|jahr|année|annee|año|ano|anno|jaar",
    "month": "month|monat|mois|mes|mês|mese|maand",
    "day": "day ?of ?month|day|tag|jour|día|dia|giorno|dag",
}
_RANGES = {"year": (1800, 2200), "month": (1, 12), "day": (1, 31)}
_MONTHS = {
    name.lower(): number for number, own in enumerate(parser.parserinfo.MONTHS, 1) for name in own
}
_DATE_NAME = re.compile(r"\b(date|datum|fecha|datetime)\b")
_TIME_NAME = re.compile(
    rf"{_DATE_NAME.pattern}|\b(time|timestamp|epoch|unix|unixtime|ts)\b|\bat$|^(created|updated)$"
)
_PACKED = 19_000_101, 21_001_231
_MOST_CODES = 2
"""Such as 0 and 99991231, which stand for no date."""
_UNIX_SECONDS, _TICKS = (6e8, 4e9), (1, 1e3, 1e6, 1e9)
_SPREADSHEET_DAYS, _SPREADSHEET_START = (3e4, 6e4), -25_569.0


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()


def _named_part(name: str) -> tuple[str, str] | None:
    """The part, and the rest of the name, which the other parts of the same date share."""
    for part, words in _PART_NAMES.items():
        found = re.fullmatch(rf"(?:(.*?) )??(?:{words})(?: (.*))?", _spaced(name))
        if found and not re.search(r"\b(per|of|a)$", found[1] or ""):
            return part, (found[1] or "") + (found[2] or "")
    return None


def _months(column: Column) -> np.ndarray:
    names = column.text.str.to_lowercase().str.strip_suffix(".")
    named = names.replace_strict(_MONTHS, default=None, return_dtype=pl.Float64)
    return named.fill_null(column.text.cast(pl.Float64, strict=False)).to_numpy()


def _are_within(values: np.ndarray | None, low: float, high: float) -> bool:
    known = np.zeros(0) if values is None else values[~np.isnan(values)]
    return bool(len(known) and known.min() >= low and known.max() <= high)


def _part_values(column: Column, part: str) -> np.ndarray | None:
    if not (column.cells.dtype.is_numeric() or column.cells.dtype in (pl.String, pl.Categorical)):
        return None
    values = (
        _months(column) if part == "month" else column.text.cast(float, strict=False).to_numpy()
    )
    whole = np.isnan(values).sum() == column.text.null_count() and are_whole(values)
    return values if whole and _are_within(values, *_RANGES[part]) else None


def _parts_in(reading: Reading) -> dict[str, tuple[str, str]]:
    """By column, its part and its date. A day needs a month beside it, as it may be a count."""
    dates: dict[str, dict[str, str]] = {}
    for name in reading.table.columns:
        if (found := _named_part(name)) and _part_values(
            Column(reading, name), found[0]
        ) is not None:
            dates.setdefault(found[1], {}).setdefault(found[0], name)
    parts: dict[str, tuple[str, str]] = {}
    for date, own in dates.items():
        if "month" not in own:
            own.pop("day", None)
        elif date and len(own) == 1 and Column(reading, own["month"]).plain_numbers is not None:
            continue
        varying = {part for part, name in own.items() if Column(reading, name).text.n_unique() > 1}
        # A year that never varies still gives the weekday.
        needed = own if "day" in varying else varying
        parts |= {own[part]: (part, date) for part in needed}
    return parts


def _are_packed(values: np.ndarray) -> np.ndarray:
    within = (values >= _PACKED[0]) & (values <= _PACKED[1])
    month, day = np.divmod(np.where(within, values, 0) % 10_000, 100)
    return (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day % 1 == 0)


def _codes_among(values: np.ndarray, are_dates: np.ndarray) -> tuple[float, ...] | None:
    """The few values that are no date; or None if the column does not hold such dates."""
    others = values[~are_dates & ~np.isnan(values)]
    if are_dates.sum() <= len(others) or len(codes := np.unique(others)) > _MOST_CODES:
        return None
    inside = (codes > values[are_dates].min() / 2) & (codes < 2 * values[are_dates].max())
    return None if inside.any() else tuple(codes.tolist())


@dataclass(frozen=True)
class DateNumber(Number):
    part: Literal["year", "month", "day", "packed", "moment", "count"] = "count"
    """A count only says which rows are later."""
    date_name: str = ""
    days_per_unit: float = 1.0
    first_day: float = 0.0
    named_months: bool = False

    kind = "date"
    encoder = DateEncoder  # type: ignore[assignment]

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        if found := column.reading.once(_parts_in).get(column.name):
            part, date = found
            named = column.plain_numbers is None and part == "month"
            return cls(column.name, part=part, date_name=date, named_months=named)
        values, name = column.plain_numbers, _spaced(column.name)
        if values is None or not (_TIME_NAME.search(name) or _are_packed(values[:64]).any()):
            return None
        time = cls.as_time(column, bool(_DATE_NAME.search(name)))
        forms = ("packed", "moment") if _TIME_NAME.search(name) else ("packed",)
        return time if isinstance(time, cls) and time.part in forms else None

    @classmethod
    def as_time(cls, column: Column, may_be_days: bool = False) -> Self | LeftOut | None:
        """For a column of numbers that is known to give the time."""
        if not isinstance(number := Number.recognise(column), Number):
            return number
        values = number.read(column)
        forms: list[tuple[np.ndarray, dict[str, Any]]] = [(_are_packed(values), {"part": "packed"})]
        units = [(np.multiply(n, _UNIX_SECONDS), 1 / (n * SECONDS_A_DAY), 0.0) for n in _TICKS]
        for (low, high), days, first in (
            units + [(_SPREADSHEET_DAYS, 1.0, _SPREADSHEET_START)] * may_be_days
        ):
            form: dict[str, Any] = {"part": "moment", "days_per_unit": days, "first_day": first}
            forms.append(((values >= low) & (values <= high), form))
        for are_dates, form in forms:
            if (codes := _codes_among(values, are_dates)) is not None:
                form["blank_codes"] = number.blank_codes + codes
                return dataclasses.replace(cls(**vars(number)), **form)
        return cls(**vars(number))

    def whole_date(self, reading: Reading) -> list[DateNumber]:
        """With the other parts of its date, in a training table."""
        parts = reading.once(_parts_in)
        names = [
            n for n, (_, date) in parts.items() if self.name in parts and date == self.date_name
        ]
        return [found for n in names if (found := self.recognise(Column(reading, n)))] or [self]

    @property
    def _expected(self) -> str:
        return f"a number that is {self.in_words()}"

    def read(self, column: Column) -> np.ndarray:
        if self.part == "month":
            values = _months(column)
            named = are_blank_numbers(column, values)
            values = np.where(named, np.nan, column.checked(np.where(named, 1, values), "a month"))
        else:
            values = super().read(column)
        if self.part == "packed" and (wrong := ~_are_packed(values) & ~np.isnan(values)).any():
            column.refuse(wrong, "a date like 20240131")
        if self.part in ("month", "day"):
            low, high = _RANGES[self.part]
            if (wrong := (values < low) | (values > high)).any():
                column.refuse(wrong, f"a {self.part} from {low} to {high}")
        return values

    def as_series(self, column: Column) -> pl.Series:
        # A code such as 99991231 is kept as it was written, although it is no date.
        return Number.as_series(
            dataclasses.replace(self, part="count") if self.part == "packed" else self, column
        )

    def form_field(self) -> dict[str, Any]:
        months = {"type": "select", "options": tuple(own[-1] for own in parser.parserinfo.MONTHS)}
        return months if self.named_months else {"type": "number"}

    def port(self, missing: Sequence[str]) -> Port:
        if self.named_months:
            return Port({0: np.nan}, {str(n): n for n in range(1, 13)}, _MONTHS)
        return super().port(missing)

    def in_words(self) -> str:
        moment = "a spreadsheet's day number" if self.first_day else "Unix time"
        others = {"moment": moment, "packed": "a date like 20240131", "count": "a count of time"}
        return others.get(self.part, f"the {self.part}")
