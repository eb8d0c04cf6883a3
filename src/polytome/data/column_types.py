"""Deciding once, from the training table, what each column is."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.header import INDEX_NAME
from polytome.data.schema import Column, Schema
from polytome.data.table import Table
from polytome.errors import InputError

MOST_CATEGORIES = 4096
"""A column's commonest values are kept, and the rest share one slot."""
_FEW_CATEGORIES = 30
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|idx|key|no|nr|row|serial)[\W_]*$)|[a-z]I[dD]$")


def _category(table: Table, name: str) -> Column | str:
    text = cells.as_category(table.columns[name])
    missing = cells.is_missing(text, table)
    # A lone mark is this file's blank. Beside blanks or other marks, `None` or `NA` is a value.
    present = text.filter(~missing if text.filter(missing).n_unique() < 2 else text != "")
    counts = present.alias("value").value_counts().sort("count", "value", descending=[True, False])
    if len(counts) + (len(present) < len(text)) < 2:
        return "it never varies"
    # A value seen once teaches nothing and may be a person's name, so it stays out of the model.
    if len(counts) > min(_FEW_CATEGORIES, max(2, len(text) // 2)):
        counts = counts.filter(pl.col("count") > 1)
    if counts.is_empty():
        return "no value repeats, as with names or ids"
    return Column(name, "category", tuple(sorted(counts["value"].head(MOST_CATEGORIES))))


def _mostly_numbers(parsed: cells.Parsed, text: pl.Series) -> bool:
    """Whether words among numbers are slips, as opposed to levels such as 2, 4 and `more`."""
    numbers = parsed.values[~np.isnan(parsed.values)]
    strays = int(parsed.stray.sum())
    if strays >= len(numbers):
        return not strays
    many_values = len(np.unique(numbers)) > 10 and text.filter(parsed.stray).n_unique() <= 5
    return strays <= max(1, 0.05 * len(numbers)) or many_values


def _typed(table: Table, name: str) -> Column | str:
    """The column's description, or the reason to leave it out."""
    series = table.columns[name]
    if series.dtype in (pl.Categorical, pl.Enum, pl.Time):
        return _category(table, name)
    column = Column(name, "boolean" if series.dtype == pl.Boolean else "number")
    text = present = pl.Series([], dtype=pl.String)
    if series.dtype == pl.String and series.cast(pl.Float64, strict=False).has_nulls():
        text = cells.as_text(series)
        present = text.filter(~cells.is_missing(text, table))
    if series.dtype in (pl.Date, pl.Datetime) or cells.looks_like_dates(present):
        parsed = cells.parse_dates(table, name)
        if np.isnan(parsed.values).all() and parsed.stray.any():
            return _category(table, name)
        column = Column(name, "date", convention=parsed.convention)
    else:
        if len(present) and cells.is_truth(present):
            column = Column(name, "boolean")
        elif present.n_unique() > 10:
            column = Column(name, "number", convention=cells.common_unit(present))
        if series.dtype == pl.String and _are_codes(series):
            return _category(table, name)
        parsed = cells.parse_numbers(table, name, column.convention)
        if parsed.stray.any() and not _mostly_numbers(parsed, cells.as_text(series)):
            return _category(table, name)
    if np.isnan(parsed.values).all():
        return "it is empty"
    return "it never varies" if (parsed.values == parsed.values[0]).all() else column


def _are_codes(text: pl.Series) -> bool:
    """Leading zeros mark codes, such as postcodes, unless they only pad hours or months."""
    return text.str.contains(r"^\s*0\d\d+\s*$").any() and not text.str.contains(r"\d[.,]\d").any()


def infer_schema(
    table: Table, ignore: Collection[str | int] = (), categorical: Collection[str | int] = ()
) -> Schema:
    ignored, forced = ({table.find(name) for name in names} for names in (ignore, categorical))
    columns, left_out = [], []
    for name in table.columns:
        if name in ignored:
            left_out.append((name, "it was named to be ignored"))
        elif isinstance(found := (_category if name in forced else _typed)(table, name), str):
            left_out.append((name, found))
        else:
            columns.append(found)
    if not columns:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in left_out[:5])
        raise InputError(f"{table.source} has no column to learn from. {reasons}")
    return Schema(tuple(columns), tuple(table.columns), table.named, tuple(left_out))


def is_row_id(table: Table, name: str) -> bool:
    """Whether a column only numbers the rows. In a file sorted by class it gives the label away."""
    column = table.columns[name]
    if name in (INDEX_NAME, "__index_level_0__"):
        return True
    if not (column.dtype == pl.String or column.dtype.is_numeric()) or len(column) < 10:
        return False
    values = column.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    if not np.isfinite(values).all() or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    # Measurements that fill their range so densely would repeat.
    span = max(len(values), np.ptp(table.rows) + 1)
    return bool(np.ptp(values) < (2 if len(values) >= 30 else 1) * span or _ID_NAME.search(name))
