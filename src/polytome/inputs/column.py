"""One column of a table, as a kind of input sees it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.table import Table
from polytome.errors import InputError, option
from polytome.inputs.remarks import Remarks


class Reading:
    """One pass over a table, which its columns share."""

    def __init__(self, table: Table, inputs: Mapping[str, Any] | None = None):
        """`inputs` are a fitted model's, by the table's names for them."""
        self.table, self.inputs, self.remarks = table, inputs or {}, Remarks()
        self._known: dict[Callable[[Reading], Any], Any] = {}

    def once(self, fact: Callable[[Reading], Any]) -> Any:
        """A fact about the whole table, worked out for the first column that needs it."""
        if fact not in self._known:
            self._known[fact] = fact(self)
        return self._known[fact]


class Column:
    def __init__(self, reading: Reading, name: str):
        self.reading, self.name = reading, name
        self.table, self.remarks = reading.table, reading.remarks

    def __len__(self) -> int:
        return len(self.table)

    @functools.cached_property
    def cells(self) -> pl.Series:
        """As they came, but null where the user's own words for a blank stand."""
        series, missing = self.table.columns[self.name], self.table.options.missing
        if not missing or series.dtype.is_numeric() or series.dtype == pl.Null:
            return series
        named = pl.Series(cells.is_named_blank(series, missing))
        return pl.select(pl.when(~named).then(series)).to_series()

    @functools.cached_property
    def text(self) -> pl.Series:
        """Trimmed, and null for every kind of blank."""
        text = cells.as_text(self.cells)
        return text.set(text.str.to_lowercase().is_in(list(cells.MISSING_MARKS)), None)

    @functools.cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """The values, if every cell is blank, a typed number, or a number as programs write it."""
        series = self.cells
        if series.dtype.is_numeric() or series.dtype == pl.Null:
            return series.cast(pl.Float64).to_numpy()
        if series.dtype != pl.String:
            return None
        values = series.cast(pl.Float64, strict=False)
        unread = values.null_count() - series.null_count()
        return values.to_numpy() if not unread or unread == (series == "").sum() else None

    def quote(self, position: int) -> str:
        cell = cells.as_written(self.table.columns[self.name][position : position + 1])[0]
        return f"{self.table.place(self.name, position)}: {str(cell)[:60]!r}"

    def refuse(self, wrong: np.ndarray, expected: str) -> NoReturn:
        """Stop at the first cell that is `wrong`. `expected` is such as "a date"."""
        raise InputError(
            f"{self.quote(int(wrong.argmax()))} is not {expected}, as the column's other values "
            f"are. Correct it, name it as a blank with {option('missing')}, or make the column a "
            f"category when fitting, with {option('categorical')}."
        )

    def checked(self, values: np.ndarray, expected: str) -> np.ndarray:
        """`values`, unless one is NaN although its cell is not blank."""
        unread = np.isnan(values)
        if unread.any() and (wrong := unread & self.text.is_not_null().to_numpy()).any():
            self.refuse(wrong, expected)
        return values
