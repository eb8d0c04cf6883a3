"""`polytome.read`: the command line's reader, for a program."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.folders import is_image_input
from polytome.data.frames import as_table
from polytome.data.options import ReadOptions
from polytome.data.paths import read_labelled, read_unlabelled
from polytome.data.table import Table, joined
from polytome.errors import InputError, counted, note
from polytome.inputs.recognition import typed_cells
from polytome.model.display import card

_ROWS_SHOWN, _COLUMNS_SHOWN = 5, 20


class Cells(Table):
    """A table whose cells are still as they were written.

    A model reads them by its own conventions and the options given here, so that `1.400` in a
    later file means what it meant in training.
    """

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __iter__(self) -> Any:
        return iter(self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.to_polars().to_numpy(), dtype)

    def __getitem__(self, key: Any) -> Any:
        """A column's cells for a name, some columns for a list of names, and else some rows."""
        if isinstance(key, str) and key in self.photos:
            return self.without(set(self.names) - {key})
        if isinstance(key, str):
            series = self.cells(key).alias(self.find(key))
            if series.dtype not in (pl.String, cells.MIXED):
                return series
            text = cells.as_text(series).alias(series.name)
            return text.set(text.is_in(["", *self.options.missing]), None)
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return self.without(set(self.names) - set(map(self.find, key)))
        # scikit-learn asks for X[rows, ...].
        if isinstance(key, tuple) and key[1:] not in ((...,), (slice(None),)):
            raise InputError('Choose rows, and then columns by name: table[:5][["a", "b"]].')
        rows = key[0] if isinstance(key, tuple) else key
        return self.take(rows if isinstance(rows, slice) else np.atleast_1d(rows))

    def drop(self, *names: str | Sequence[str], columns: str | Sequence[str] = ()) -> Self:
        """Without these columns, named as for Polars or as for pandas."""
        lists = ([each] if isinstance(each, str) else each for each in (*names, columns))
        return self.without([self.find(name) for own in lists for name in own])

    def pop(self, name: str) -> pl.Series:
        """Remove a column, and give its cells."""
        series = self[name]
        object.__setattr__(self, "columns", self.drop(name).columns)
        return series

    def to_polars(self) -> pl.DataFrame:
        """With numbers, dates and truth values parsed as a fit on this table would parse them."""
        files = {name: cells.text_series(list(own.items)) for name, own in self.photos.items()}
        return pl.DataFrame(typed_cells(self) | (files if self.files is not None else {}))

    def to_pandas(self) -> Any:
        return self.to_polars().to_pandas()

    def __repr__(self) -> str:
        return f"{self.title}: {counted(len(self), 'row')} of {', '.join(map(repr, self.names))}"

    def _repr_html_(self) -> str:
        top, (key, items) = self.take(slice(_ROWS_SHOWN)), self.item_names
        names = list(self.columns)[:_COLUMNS_SHOWN]
        shown = (top.columns[name] for name in names)
        text = [cells.as_text(each) if each.dtype == cells.MIXED else each for each in shown]
        title = f"{self.title}: {counted(len(self), 'row')}, {counted(len(self.names), 'column')}"
        return card(title, (), {(key, *names): list(zip(items, *text, strict=False))})


def _has_class_folders(path: Path) -> bool:
    return path.is_dir() and any(each.is_dir() for each in path.iterdir())


def read(
    source: Any,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: Any = None,
) -> Cells:
    """A table file, several, or a folder of photos. For a frame, it only attaches the options."""
    given = dict(locals())
    options = ReadOptions.checked(**{name: given[name] for name in ReadOptions.__annotations__})
    if hasattr(source, "read"):
        raise InputError("polytome.read takes a file's path, and not an open file.")
    sources = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        table = dataclasses.replace(as_table(source), options=options)
    else:
        first, *others = paths = [Path(each).expanduser() for each in sources]
        if (
            not others
            and first.exists()
            and is_image_input(first)
            and not _has_class_folders(first)
        ):
            table = next(read_unlabelled(first, options))
        else:
            table = joined(list(read_labelled(paths, options, training=True)))
    note(*table.notes)
    return Cells(**vars(dataclasses.replace(table, notes=())))
