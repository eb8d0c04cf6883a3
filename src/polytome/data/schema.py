"""What a model remembers of its columns, and how it reads them from any later table."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.table import Table, match_names
from polytome.errors import InputError, listed

OTHER, BLANK = 0, 1
"""The first category codes. A column's vocabulary follows them."""
RESERVED_CODES = 2


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "boolean", "date", "category"]
    vocabulary: tuple[str, ...] = ()
    convention: str = ""
    """A number's unit, or a date's order of day and month."""

    @property
    def n_codes(self) -> int:
        return RESERVED_CODES + len(self.vocabulary)

    @functools.cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.vocabulary, RESERVED_CODES)}


@dataclass(frozen=True)
class Rows:
    """A table as a model takes it: numbers with NaN for blanks, and category codes."""

    numbers: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Rows":
        return Rows(self.numbers[chosen], self.codes[chosen])


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    all_names: tuple[str, ...]
    """Every column of the training table, in order, for input that has no names."""
    named: bool
    left_out: tuple[tuple[str, str], ...] = ()
    """Names, each with the reason."""

    @functools.cached_property
    def numbers(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "category"]

    @functools.cached_property
    def categories(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "category"]

    def locate(self, table: Table, reader: str = "the model") -> dict[str, str]:
        """The table's name for each column that the model needs."""
        if not (self.named and table.named):
            if len(table.columns) != len(self.all_names):
                raise InputError(
                    f"{table.source} has {len(table.columns)} features, but {reader} is "
                    f"expecting {len(self.all_names)} features as input."
                )
            return dict(zip(self.all_names, table.columns, strict=True))
        return self.locate_names(table.columns, table.source, reader)

    def locate_names(
        self, offered: Collection[str], source: str, reader: str = "the model"
    ) -> dict[str, str]:
        wanted = [column.name for column in self.columns]
        found = match_names(wanted, offered, source, self.all_names)
        if absent := [name for name in wanted if name not in found]:
            raise InputError(
                f"{source} lacks {listed(absent)}, which {reader} needs. Add each such "
                f"column, even if blank. The columns found are {listed(offered, 10)}."
            )
        return found

    def read(self, table: Table, reader: str = "the model") -> Rows:
        return self.read_located(table, self.locate(table, reader))

    def read_located(self, table: Table, names: dict[str, str]) -> Rows:
        numbers = np.empty((len(self.numbers), len(table)))
        codes = np.empty((len(self.categories), len(table)), np.int32)
        for index, column in enumerate(self.numbers):
            numbers[index] = _numbers(column, table, names[column.name])
        for index, column in enumerate(self.categories):
            codes[index] = _codes(column, table, names[column.name])
        return Rows(numbers.T, codes.T)


def _numbers(column: Column, table: Table, name: str) -> np.ndarray:
    parse = cells.parse_dates if column.kind == "date" else cells.parse_numbers
    parsed = parse(table, name, column.convention)
    # Far beyond any measurement, and still safe to square.
    if (bad := parsed.stray | (np.abs(parsed.values) > 1e100)).any():
        first = int(bad.argmax())
        raise InputError(
            f"{table.place(name, first)}: {str(table.columns[name][first])[:60]!r} is not "
            f"{'a date' if column.kind == 'date' else 'a finite number'}, as the column's other "
            "values are. Correct it, name it as a blank with --missing, or make the column a "
            "category when fitting, with --categorical."
        )
    return parsed.values


def _codes(column: Column, table: Table, name: str) -> np.ndarray:
    series = table.columns[name]
    # Most short inputs are already spelled as in training, and tidying them costs a millisecond.
    if (
        series.dtype == pl.String
        and len(series) <= 64
        and all(value in column.codes for value in series.to_list())
    ):
        return np.array([column.codes[value] for value in series.to_list()], np.int32)
    text = cells.as_category(series)
    codes = text.replace_strict(column.codes, default=OTHER, return_dtype=pl.Int32).to_numpy()
    return np.where((codes == OTHER) & cells.is_missing(text, table).to_numpy(), BLANK, codes)
