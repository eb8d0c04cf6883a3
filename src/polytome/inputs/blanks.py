"""Numbers that the user has named as blanks, such as -999."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polytome.inputs.column import Column, Reading
from polytome.inputs.number_text import NumberText


def blank_numbers(missing: Sequence[str]) -> list[float]:
    """With float32's versions, as a -999.9 that was stored in it is no longer -999.9."""
    readings = NumberText.of(pl.Series(missing, dtype=pl.String)).readings
    values = readings.preferring("point")[readings.valid]
    with np.errstate(over="ignore"):
        return np.unique([values, values.astype(np.float32)]).tolist()


def _of_table(reading: Reading) -> list[float]:
    return blank_numbers(reading.table.options.missing)


def are_blank_numbers(column: Column, values: np.ndarray) -> np.ndarray:
    return np.isin(values, column.reading.once(_of_table) if column.table.options.missing else [])


def without_blanks(column: Column, values: np.ndarray) -> np.ndarray:
    if not column.table.options.missing:
        return values
    return np.where(are_blank_numbers(column, values), np.nan, values)


def blanks_replaced(missing: Sequence[str]) -> dict[float, float]:
    """For a `Port`."""
    return dict.fromkeys(blank_numbers(missing), np.nan)
