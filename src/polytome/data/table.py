"""Named columns as they came, before any is given a type."""

import collections
import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polytome import limits
from polytome.data.options import ReadOptions
from polytome.errors import InputError, listed


@dataclass(frozen=True)
class Table:
    columns: dict[str, pl.Series]
    rows: np.ndarray
    """Each row's number in the source, counting from 1 below the header."""
    source: str = "X"
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    named: bool = True
    """False for an array, whose columns have positions only."""
    likely_decimal_comma: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Table":
        positions = np.arange(len(self))[chosen]
        columns = {name: column.gather(positions) for name, column in self.columns.items()}
        return dataclasses.replace(self, columns=columns, rows=self.rows[positions])

    def without(self, names: Collection[str]) -> "Table":
        columns = {name: column for name, column in self.columns.items() if name not in names}
        return dataclasses.replace(self, columns=columns)

    def match(self, name: str) -> str | None:
        return match_names([name], self.columns, self.source).get(name)

    def find(self, name: str | int) -> str:
        """The column that a user means by a name or a position."""
        if not isinstance(name, str) and 0 <= name < len(self.columns):
            return list(self.columns)[name]
        if (found := self.match(str(name))) is None:
            raise InputError(
                f"{self.source} has no column {name!r}. Its columns are {listed(self.columns, 20)}."
            )
        return found

    def place(self, name: str, position: int) -> str:
        return f"{self.source}, row {self.rows[position]}, column {name!r}"


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def match_names(
    wanted: Sequence[str], offered: Collection[str], source: str, reserved: Collection[str] = ()
) -> dict[str, str]:
    """Exact names first, then the only unclaimed one that differs just in case or spacing."""
    found = {name: name for name in wanted if name in offered}
    if len(found) < len(wanted):
        claimed, spare = {*found, *reserved}, collections.defaultdict(list)
        for name in offered:
            if name not in claimed:
                spare[_folded(name)].append(name)
        for name in wanted:
            alike = [] if name in found else spare.pop(_folded(name), [])
            if len(alike) > 1:
                raise InputError(f"{source}: {name!r} could mean {listed(alike)}. Rename one.")
            found.update(dict.fromkeys([name], alike[0]) if alike else {})
    return found


def checked_names(names: Sequence[str], source: str) -> list[str]:
    limits.refuse_past(limits.COLUMNS, len(names), f"Columns in {source}", "Select fewer.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {listed(repeated)}. Rename them."
        )
    return list(names)


def joined(tables: Sequence[Table]) -> Table:
    """Rows of several tables, whose columns are matched by name."""
    first = tables[0]
    if len(tables) == 1:
        return first
    for table in tables:
        if len(table.columns) > len(first.columns):
            for name in table.columns:
                first.find(name)
    columns = {}
    for name in first.columns:
        parts = [table.columns[table.find(name)].to_frame("cells") for table in tables]
        columns[name] = pl.concat(parts, how="vertical_relaxed").to_series()
    return dataclasses.replace(
        first, columns=columns, rows=np.concatenate([t.rows for t in tables])
    )


def as_one(tables: Iterable[Table], source: str) -> Iterator[Table]:
    """Batches from several files, with their rows numbered straight through."""
    done = 0
    for table in tables:
        yield dataclasses.replace(table, rows=np.arange(len(table)) + done + 1, source=source)
        done += len(table)


def is_blank(value: Any) -> bool:
    """None, or a value that is not equal to itself: NaN, NaT and pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if str(values.dtype) == "category":
        return _series(values.astype(object)).cast(pl.String).cast(pl.Categorical)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Split it into real and imaginary columns.")
    if array.dtype.kind == "f":
        return pl.Series(array.astype(np.float64))
    if array.dtype.kind in "biuMm":
        units = {"M": "datetime64[us]", "m": "timedelta64[us]"}
        return pl.Series(array.astype(units.get(array.dtype.kind, array.dtype)))
    cells = [None if is_blank(cell) else cell for cell in array.tolist()]
    if all(cell is None or isinstance(cell, float) for cell in cells):
        return pl.Series(cells, dtype=pl.Float64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def as_table(X: Any, source: str = "X") -> Table:
    """From a pandas or Polars frame, an array or nested lists."""
    if isinstance(X, Table):
        return X
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported. Convert it with X.toarray().")
    names: list[Any]
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if isinstance(X, pl.DataFrame):
        names, columns = X.columns, X.get_columns()
    elif hasattr(X, "iloc") and X.ndim == 2:
        names, columns = list(X.columns), [column for _, column in X.items()]
    else:
        # Objects, so that a list which mixes numbers and text keeps both.
        X = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if X.ndim != 2:
            raise InputError(
                f"Expected a 2D array of rows and columns, but {source} has shape {X.shape}. "
                "Reshape your data: X.reshape(1, -1) is one row, and X.reshape(-1, 1) one column."
            )
        names, columns = list(range(X.shape[1])), list(X.T)
    if not names:
        raise InputError(
            f"{source} has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    named = names != list(range(len(names)))
    names = checked_names([str(name) if named else f"x{name}" for name in names], source)
    series = {name: _series(column) for name, column in zip(names, columns, strict=True)}
    return Table(series, np.arange(1, len(X) + 1), source, named=named)
