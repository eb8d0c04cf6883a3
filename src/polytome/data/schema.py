"""What a model remembers of its columns, and how it reads them from any later table."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.table import Table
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

    @property
    def numbers(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "category"]

    @property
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
        claimed, found = set(self.all_names), {}
        for column in self.columns:
            if (name := table.match(column.name, claimed)) is not None:
                found[column.name] = name
                claimed.add(name)
        if absent := [column.name for column in self.columns if column.name not in found]:
            raise InputError(
                f"{table.source} lacks {listed(absent)}, which {reader} needs. Add each such "
                f"column, even if blank. The columns found are {listed(table.columns, 10)}."
            )
        return found

    def read(self, table: Table, reader: str = "the model") -> Rows:
        names = self.locate(table, reader)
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
    text = cells.as_category(table.columns[name])
    known = pl.Series(column.vocabulary, dtype=pl.String)
    codes = text.replace_strict(
        known, np.arange(RESERVED_CODES, column.n_codes), default=OTHER, return_dtype=pl.Int32
    ).to_numpy()
    return np.where((codes == OTHER) & cells.is_missing(text, table).to_numpy(), BLANK, codes)
