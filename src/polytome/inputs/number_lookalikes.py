"""Telling codes and levels, which only look like numbers, from measurements."""

import re

import numpy as np
import polars as pl

from polytome.inputs.blanks import are_blank_numbers
from polytome.inputs.column import Column
from polytome.inputs.number_text import NumberText

_FEW_LEVELS = 10
_MANY_LEVELS = 30
_PHONE = r"^\s*(0[1-9]|\+\d)\d{8,13}\s*$"
CODE_NAME = re.compile(
    r"^(?!(?i:.*(count|total|size|length)s?$)).*((?i:zip|postal|plz|code|sku|(^|[\W_])(id([\W_]|$)|(post|no|nr)[\W_]*$))|[a-z]I[dD]$)"
)


def are_codes(column: Column) -> bool:
    """Leading zeros mark codes, such as postcodes. Padded measurements repeat much less."""
    text = column.cells
    if text.dtype != pl.String or not text.str.contains(r"^\s*[0+]\d\d+\s*$").any():
        return False
    if text.str.contains(_PHONE).sum() > len(text) / 2:
        return True
    if not text.str.contains(r"^\s*0\d\d+\s*$").any():
        return False
    repeats = 1.2 if CODE_NAME.search(column.name) else 2 if text.n_unique() <= _MANY_LEVELS else 8
    return not text.str.contains(r"\d[.,]\d").any() and len(text) >= repeats * text.n_unique()


def are_levels(column: Column, text: NumberText, values: np.ndarray) -> bool:
    """Whether the cells are names such as 2, 4 and `more`, and not measurements with slips."""
    written, present = text.readings.either, column.text.drop_nulls()
    unread = np.isnan(values) & ~are_blank_numbers(column, written)
    numbers, strays = values[~np.isnan(values)], column.text.filter(pl.Series(unread)).drop_nulls()
    worded = text.affixes.str.contains(r"\|\p{L}").any()
    few = present.n_unique() <= min(_FEW_LEVELS, len(present) / 2)
    if few and (worded or text.has_limit.any()):
        return True
    # Prices in several currencies are no category, although many of them cannot be read.
    amounts = (written[np.isfinite(written)] % 1).any() or text.affixes.str.contains(
        r"\p{Sc}"
    ).any()
    if amounts and len(np.unique(written)) > _FEW_LEVELS:
        return False
    if len(strays) >= len(numbers):
        return bool(len(strays))
    # Such as houses with a 101A and a 7B, or chromosomes with an X.
    if len(strays) and strays.str.contains(r"^([A-Z]|\d+[A-Z-])[A-Z\d-]*$").all():
        lettered = (strays.str.len_chars() == 1).all() and present.n_unique() <= _MANY_LEVELS
        if lettered or (strays.str.contains(r"\d").all() and strays.n_unique() > 1):
            return True
    if len(strays) <= max(1, 0.05 * len(numbers)):
        return False
    # Whole numbers among many other words are codes, such as tickets.
    return strays.n_unique() > 5 or len(np.unique(numbers)) <= _FEW_LEVELS


def are_whole(values: np.ndarray) -> bool:
    """But for blanks."""
    return not (np.floor(values) < values).any()
