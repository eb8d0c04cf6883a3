"""Table files, read a batch of rows at a time."""

import contextlib
import dataclasses
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from polytome.data.delimited import delimited_grid
from polytome.data.folders import PARQUET_SUFFIXES
from polytome.data.grids import grid_batches
from polytome.data.json_lines import JSON_SUFFIXES, json_batches
from polytome.data.options import ReadOptions
from polytome.data.table import Table, joined
from polytome.data.table_file import TableFile
from polytome.data.workbooks import WORKBOOK_SUFFIXES, workbook_grid
from polytome.errors import InputError, option

_BATCH_CELLS = 500_000
_GLIMPSED_ROWS = 2000
_FORMATS = "CSV, TSV, JSON Lines, Parquet, xlsx, xls or ods"
# The standard library's readers have no common error for a damaged file.
_DAMAGE = (
    *(OSError, EOFError, LookupError, ValueError, TypeError, RuntimeError, OverflowError),
    *(ParseError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError),
)


@contextlib.contextmanager
def _explained(title: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{title} is not text in one encoding, or is cut short ({error}). Tables are "
            f"{_FORMATS}; for text, name the encoding with {option('encoding')}."
        ) from error
    except _DAMAGE as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(
            f"Cannot read {title}: {reason}. Check that the file is whole, and can be opened."
        ) from error


def _batches(source: TableFile, options: ReadOptions) -> Iterator[Table]:
    suffix, title = source.suffix, source.title
    if source.path.is_dir() or suffix in PARQUET_SUFFIXES:
        # Importing pyarrow would slow the start of every other command.
        from polytome.data import parquet

        batch_cells = 4 * _BATCH_CELLS  # They take less room than Python's strings.
        if source.path.is_dir():
            return parquet.folder_batches(source.path, options, batch_cells)
        return parquet.parquet_batches(source.path, title, options, batch_cells)
    if suffix in (".numbers", ".zip", ".polytome"):
        raise InputError(f"{title}: {suffix} files are not read. Use {_FORMATS}.")
    if suffix in JSON_SUFFIXES:
        return json_batches(source, options, _BATCH_CELLS)
    open_grid = workbook_grid if suffix in WORKBOOK_SUFFIXES else delimited_grid
    return grid_batches(open_grid(source, options), title, options, _BATCH_CELLS)


def read_batches(path: Path | TableFile, options: ReadOptions | None = None) -> Iterator[Table]:
    """At least one batch, which is empty if the file has only a header. `-` is standard input.

    Any batch can bring notes. To read a pipe more than once, keep a `TableFile` and pass that.
    """
    source, glimpse = path if isinstance(path, TableFile) else TableFile(path), None
    with _explained(source.title):
        for table in _batches(source, options or ReadOptions()):
            if glimpse is None:
                glimpse = table.take(slice(None, None, 1 + len(table) // _GLIMPSED_ROWS)).columns
            folders = np.broadcast_to(np.array(source.folder, object), len(table))
            yield dataclasses.replace(table, glimpse=glimpse, folders=folders)


def read_table(path: str | Path, options: ReadOptions | None = None) -> Table:
    """A whole file, or a folder of Parquet files."""
    return joined(list(read_batches(Path(path), options)))
