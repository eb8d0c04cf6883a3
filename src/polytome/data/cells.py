"""Columns of cells as they came: their text, their blanks, and the numbers that came typed."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polytome.errors import InputError

MISSING_MARKS = (
    *("", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "<na>", "missing", "\\n"),
    *("?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    *("#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"),
)
FORMULA_START = r"([=@]|[-+].)"
"""Polytome and spreadsheets put an apostrophe before it, which is no part of the value."""
MIXED = pl.Struct({"text": pl.String, "number": pl.Float64})
"""Typed numbers beside text. Every cell has its text, and the typed ones their number too."""


def is_blank(value: Any) -> bool:
    """None, or a value that is not equal to itself: NaN, NaT, pandas' NA, a masked cell."""
    return (
        value is None
        or type(value).__name__ in ("NAType", "MaskedConstant")
        or bool(value != value)
    )


def _is_number(cell: Any) -> bool:
    if isinstance(cell, numbers.Integral):
        # Longer ones are ids, which a float would round together.
        return not isinstance(cell, bool) and abs(int(cell)) < 2**53
    return isinstance(cell, numbers.Number) and not isinstance(cell, complex)


def series_of(values: Sequence[Any]) -> pl.Series:
    """From Python's objects. A number never goes through text, where 1.234 could become 1234."""
    if (kinds := set(map(type, values))) <= {str, type(None)}:
        return text_series(values)
    if kinds <= {float, type(None)}:
        return pl.Series(values, dtype=pl.Float64)
    cells: list[Any] = [None if is_blank(cell) else cell for cell in values]
    typed = pl.Series([float(c) if _is_number(c) else None for c in cells], dtype=pl.Float64)
    if typed.null_count() == cells.count(None):
        whole = all(cell is None or isinstance(cell, numbers.Integral) for cell in cells)
        return typed.cast(pl.Int64) if whole else typed
    text = text_series(cells)
    return pl.DataFrame({"text": text, "number": typed}).to_struct() if typed.count() else text


def text_series(values: Any) -> pl.Series:
    """File names and JSON can hold bytes that are not text, which are then spelled out."""
    text = [value if value is None else str(value) for value in values]
    try:
        return pl.Series(text, dtype=pl.String)
    except UnicodeError:
        return text_series(
            each and each.encode(errors="backslashreplace").decode() for each in text
        )


def concatenated(parts: Sequence[pl.Series]) -> pl.Series:
    """Parts of one column, which may be typed in one file and text in another."""
    kinds = {part.dtype for part in parts} - {pl.Null}
    if len(kinds) > 1 and not all(kind.is_numeric() for kind in kinds):
        parts = [
            pl.DataFrame({"text": as_written(part), "number": typed_numbers(part)}).to_struct()
            for part in parts
        ]
    return pl.concat([part.to_frame("cells") for part in parts], how="vertical_relaxed").to_series()


def typed_numbers(cells: pl.Series) -> pl.Series:
    """Null for the cells that did not come as numbers."""
    if cells.dtype == MIXED:
        return cells.struct.field("number")
    return (
        cells.cast(pl.Float64)
        if cells.dtype.is_numeric()
        else pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    )


def as_written(cells: pl.Series) -> pl.Series:
    if cells.dtype == MIXED:
        return cells.struct.field("text")
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        raise InputError(f"A column of {cells.dtype} cannot be used. Flatten it, or ignore it.")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed, with accents composed and blanks as empty text."""
    text = as_written(cells).fill_null("").str.strip_chars(" \t\r\n\0\xa0").str.normalize("NFC")
    if text.str.starts_with("'").any():
        return text.str.replace(rf"^'\s*{FORMULA_START}", "$1")
    return text


def as_category(cells: pl.Series) -> pl.Series:
    """One spelling for a value that a file gives as 7 or TRUE and a frame as 7.0 or True."""
    text = as_text(cells).str.replace(r"^(-?\d+)\.0+$", "$1")
    return text.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})


def is_named_blank(cells: pl.Series, missing: Sequence[str]) -> np.ndarray:
    """The cells that are empty, or one of the user's words for a blank."""
    words = as_category(pl.Series(["", *missing])).str.to_lowercase().implode()
    return as_category(cells).str.to_lowercase().is_in(words).to_numpy()


def respelled(text: pl.Series, replacements: Mapping[str, str]) -> pl.Series:
    """With each pattern replaced in turn. Most columns match none, which one search shows."""
    if text.str.contains("|".join(replacements)).any():
        for pattern, replacement in replacements.items():
            text = text.str.replace(pattern, replacement)
    return text
