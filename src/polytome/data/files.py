"""Table files, read a batch of rows at a time."""

import contextlib
import dataclasses
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from polytome.data import grids, header
from polytome.data.folders import PARQUET_SUFFIXES, find_parquet
from polytome.data.frames import as_table
from polytome.data.options import ReadOptions
from polytome.data.table import Table, as_one, joined
from polytome.errors import InputError, option

_BATCH_CELLS = 500_000
_GLIMPSED_ROWS = 2000
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"
# openpyxl has no error class of its own for a damaged workbook.
_DAMAGE = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
    ParseError,
    zlib.error,
    zipfile.BadZipFile,
)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in one encoding ({error}). Tables are CSV, TSV, Parquet or xlsx; "
            f"for text, name the encoding with {option('encoding')}."
        ) from error
    except (*_DAMAGE, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}") from error


def _grid_batches(grid: grids.Grid, title: str, options: ReadOptions) -> Iterator[Table]:
    top = list(itertools.islice(grid.rows, header.ROWS_SEARCHED + (options.header_row or 0)))
    names, above = header.find_header(top, options.header_row, title)
    width, heading = len(names), top[above - 1] if above else None
    numbered = enumerate(itertools.chain(top[above:], grid.rows), 1)

    def fitted(number: int, row: list[str]) -> list[str]:
        if "".join(row[width:]).strip():
            raise InputError(
                f"{title}, row {number} has {len(row)} cells, but the header has {width}. Name "
                "every column, quote any cell that holds the separator, or set "
                f"{option('separator')}."
            )
        return row[:width] + [""] * (width - len(row))

    # Files that were joined end to end repeat their header.
    data = (
        (number, row if len(row) == width else fitted(number, row))
        for number, row in numbered
        if any(map(str.strip, row)) and row != heading
    )
    batch = list(itertools.islice(data, _BATCH_CELLS // width))
    notes: tuple[str, ...] = ()
    encoding = (grid.encoding or "utf").lower()
    if not (options.encoding or encoding.startswith(("utf", "ascii"))):
        remedy = f"If letters look wrong, set {option('encoding')}."
        notes = (f"{title} is read as {encoding}. {remedy}",)
    while True:
        cells = zip(*(row for _, row in batch), strict=True) if batch else [()] * width
        columns = {
            name: pl.Series(column, dtype=pl.String)
            for name, column in zip(names, cells, strict=True)
        }
        numbers = np.array([number for number, _ in batch], np.int64)
        yield Table(columns, numbers, title, options, above > 0, grid.separator == ";", notes=notes)
        if not (batch := list(itertools.islice(data, _BATCH_CELLS // width))):
            return


def _parquet_batches(path: Path, options: ReadOptions) -> Iterator[Table]:
    frame = pl.scan_parquet(path.resolve(), glob=False)
    size = max(1, 4 * _BATCH_CELLS // max(1, len(frame.collect_schema())))
    for start in range(0, max(1, frame.select(pl.len()).collect().item()), size):
        table = as_table(frame.slice(start, size), str(path))
        yield dataclasses.replace(table, rows=table.rows + start, options=options)


def _folder_batches(root: Path, options: ReadOptions) -> Iterator[Table]:
    """A subfolder named `a=b` gives a column."""
    for path in find_parquet(root):
        folders = (name.partition("=") for name in path.relative_to(root).parts[:-1])
        constants = {unquote(name): unquote(value) for name, equals, value in folders if equals}
        for table in _batches(path, options):
            columns = dict(table.columns)
            for name, value in constants.items():
                text = None if value == _HIVE_BLANK else value
                columns.setdefault(name, pl.repeat(text, len(table), dtype=pl.String, eager=True))
            yield dataclasses.replace(table, columns=columns)


def _batches(path: Path, options: ReadOptions) -> Iterator[Table]:
    if path.is_dir():
        yield from as_one(_folder_batches(path, options), str(path))
        return
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".json", ".jsonl", ".zip", ".polytome"):
        raise InputError(f"{path}: {suffix} files are not read. Use CSV, TSV, Parquet or xlsx.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the table to a file first.")
    with _explained(path):
        if suffix in PARQUET_SUFFIXES:
            yield from _parquet_batches(path, options)
        else:
            open_grid = grids.workbook_grid if suffix in (".xlsx", ".xlsm") else grids.text_grid
            yield from _grid_batches(open_grid(path, options), str(path), options)


def read_batches(path: Path, options: ReadOptions) -> Iterator[Table]:
    """At least one batch, which is empty if the file has only a header."""
    glimpse = None
    for table in _batches(path, options):
        if glimpse is None:
            glimpse = table.take(slice(None, None, 1 + len(table) // _GLIMPSED_ROWS)).columns
        yield dataclasses.replace(table, glimpse=glimpse)


def read_table(path: str | Path, options: ReadOptions | None = None) -> Table:
    """A whole CSV, TSV (gzipped or not), Parquet or xlsx file."""
    return joined(list(read_batches(Path(path), options or ReadOptions())))
