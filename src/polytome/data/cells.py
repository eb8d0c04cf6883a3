"""Cells as people type them, turned into numbers, dates and canonical text."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from polytome.data.table import Table
from polytome.errors import InputError

MISSING_MARKS = (
    *("", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "<na>", "missing", "\\n"),
    *("?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_DATE = r"^\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}([ T]|$)|^[A-Za-z]{3,9} \d{1,2}, \d{4}$"
_DATE_FORMATS = {
    "named": ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y"),
    "dmy": ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y"),
}
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_MICROSECONDS_A_DAY = 86_400e6


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed, with accents composed and blanks as empty text."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(f"A column of {column.dtype} cannot be used. Flatten it, or ignore it.")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    return (
        column.cast(pl.String).fill_null("").str.strip_chars(" \t\r\n\0\xa0").str.normalize("NFC")
    )


def as_category(column: pl.Series) -> pl.Series:
    """One spelling for a value that a file gives as 7 or TRUE and a frame as 7.0 or True."""
    text = as_text(column).str.replace(r"^(-?\d+)\.0+$", "$1")
    return text.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})


def is_missing(text: pl.Series, table: Table) -> pl.Series:
    marks = [*MISSING_MARKS, *(mark.lower() for mark in table.options.missing)]
    return text.str.to_lowercase().is_in(marks)


@dataclass(frozen=True)
class Parsed:
    values: np.ndarray
    """NaN where a cell is blank or stray."""
    stray: np.ndarray
    """Cells that are neither blank nor readable."""
    convention: str = ""


def _parsed(values: pl.Series, blank: pl.Series, convention: str = "") -> Parsed:
    numbers = np.where(blank.to_numpy(), np.nan, values.cast(pl.Float64).to_numpy())
    return Parsed(numbers, np.isnan(numbers) & ~blank.to_numpy(), convention)


def _disagreements(one: Parsed, other: Parsed) -> np.ndarray:
    """Among the cells that both can read."""
    return np.flatnonzero((one.values < other.values) | (one.values > other.values))


def _in_style(text: pl.Series, style: str) -> pl.Series:
    decimal, thousands = map(re.escape, _MARKS[style])
    group = f"[{thousands} '\N{RIGHT SINGLE QUOTATION MARK}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    valid = text.str.contains(rf"(?i)^[-+]?({whole}?({decimal}\d*)?(e[-+]?\d+)?|inf|infinity)$")
    plain = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~valid, None)


def _style_shown(table: Table) -> set[str]:
    """The decimal marks that some cell of the table can only be using."""
    cells = pl.concat(
        [column.head(200) for column in table.columns.values() if column.dtype == pl.String]
    ).str.strip_chars()
    point, comma = (_in_style(cells, style).is_not_null() for style in _MARKS)
    return {
        style
        for style, only in (("point", point & ~comma), ("comma", comma & ~point))
        if only.any()
    }


def _choose_style(table: Table, name: str, readings: dict[str, Parsed]) -> Parsed:
    point, comma = readings["point"], readings["comma"]
    if point.stray.sum() != comma.stray.sum():
        return min(point, comma, key=lambda reading: reading.stray.sum())
    differ = _disagreements(point, comma)
    if not differ.size:
        return point
    if len(shown := _style_shown(table)) == 1:
        return readings[shown.pop()]
    cell = table.columns[name][int(differ[0])]
    if "," not in cell and not table.likely_decimal_comma:
        return point
    raise InputError(
        f"{table.place(name, differ[0])}: {cell!r} could be {point.values[differ[0]]:g} or "
        f"{comma.values[differ[0]]:g}. Say which with --decimal point or --decimal comma."
    )


def parse_numbers(table: Table, name: str, unit: str = "") -> Parsed:
    """Numbers and truth values. Currency signs and `unit` are dropped, and 5% is 0.05."""
    column = table.columns[name]
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return Parsed(column.cast(pl.Float64).to_numpy(), np.zeros(len(column), bool))
    style = table.options.decimal
    if style != "comma" and column.dtype == pl.String and not table.options.missing:
        plain = column.cast(pl.Float64, strict=False)
        if not plain.has_nulls() and (style or not table.likely_decimal_comma):
            return Parsed(plain.to_numpy(), np.zeros(len(column), bool))
    text = as_text(column).str.normalize("NFKC")
    blank, percent = is_missing(text, table), text.str.ends_with("%").to_numpy()
    text = (
        text.str.strip_suffix(unit)
        .str.to_lowercase()
        .replace({word: str(int(value)) for word, value in _TRUTH.items()})
        .str.replace_all(r"\s*(\p{Sc}|%$)\s*|\s+$", "")
        .str.replace(r"^\((.*)\)$|^\u2212(.*)$", "-$1$2")
    )
    scale = pl.Series(np.where(percent, 100.0, 1.0))
    readings = {each: _parsed(_in_style(text, each) / scale, blank) for each in _MARKS}
    return readings[style] if style else _choose_style(table, name, readings)


def is_truth(text: pl.Series) -> bool:
    return bool(text.str.to_lowercase().is_in(list(_TRUTH)).all())


def common_unit(text: pl.Series) -> str:
    """The word that follows every number, as in `12 kg`."""
    units = text.str.normalize("NFKC").str.extract(r"^[-+]?[\d.,]*\d\s*([\p{L}°][\p{L}°/]*)$")
    return units[0] if len(units) and not units.has_nulls() and units.n_unique() == 1 else ""


def looks_like_dates(text: pl.Series) -> bool:
    return 2 * text.str.contains(_DATE).sum() > len(text)


def _dates_in_order(text: pl.Series, order: str) -> pl.Series:
    if order != "named":
        # Two-digit years, by the POSIX rule.
        text = text.str.replace(r"^(\d+\D\d+\D)(69|[7-9]\d)\b", "${1}19$2")
        text = text.str.replace(r"^(\d+\D\d+\D)(\d\d)\b", "${1}20$2")
    days = pl.Series([None] * len(text), dtype=pl.Float64)
    for date in (*_DATE_FORMATS["named"], *_DATE_FORMATS.get(order, ())):
        for time in _TIME_FORMATS:
            found = text.str.to_datetime(date + time, time_unit="us", strict=False)
            # Otherwise 01/02/03 would be read as the year 1.
            found_days = found.dt.epoch("us") / _MICROSECONDS_A_DAY
            days = days.fill_null(found_days.set((found.dt.year() < 1000).fill_null(False), None))
            if not days.has_nulls():
                return days
    return days


def parse_dates(table: Table, name: str, known_order: str = "") -> Parsed:
    """Days since 1970. `known_order`, from training, settles dates such as 01/02/2024."""
    column = table.columns[name]
    if column.dtype in (pl.Date, pl.Datetime):
        days = column.cast(pl.Datetime("us")).dt.epoch("us") / _MICROSECONDS_A_DAY
        return _parsed(days, days.is_null())
    text = as_text(column).str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"Z$", "+00")
    blank = is_missing(text, table)
    text = text.set(blank, "1970-01-01")
    if not (plain := _parsed(_dates_in_order(text, "named"), blank)).stray.any():
        return plain
    orders = [table.options.date_order] if table.options.date_order else ["dmy", "mdy"]
    readings = [_parsed(_dates_in_order(text, order), blank, order) for order in orders]
    readings.sort(key=lambda reading: (reading.stray.sum(), reading.convention != known_order))
    best, other = readings[0], readings[-1]
    differ = _disagreements(best, other)
    if differ.size and best.stray.sum() == other.stray.sum() and best.convention != known_order:
        raise InputError(
            f"{table.place(name, differ[0])}: {text[int(differ[0])]!r} could start with the day "
            "or the month. Say which with --date-order dmy or --date-order mdy."
        )
    return best
