"""Parquet files, and folders of them."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from polytome.data.arrow import arrow_columns
from polytome.data.folders import find_parquet
from polytome.data.options import ReadOptions
from polytome.data.table import Table, as_one, checked_names
from polytome.errors import InputError

_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}


def _index_first(schema: pa.Schema) -> list[str]:
    """pandas writes its index last, where it would be taken for the label."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return sorted(schema.names, key=lambda name: name not in index)


def _parts(path: Path, batch_cells: int) -> Iterator[pa.Table]:
    # Spark's old timestamps reach years that nanoseconds cannot hold.
    with (
        path.open("rb") as raw,
        pq.ParquetFile(raw, coerce_int96_timestamp_unit="us", pre_buffer=False) as file,
    ):
        schema = file.schema_arrow
        if not file.metadata.num_rows:
            yield pa.Table.from_batches([], schema)
        for batch in file.iter_batches(max(1, batch_cells // max(1, len(schema)))):
            # Damaged text would otherwise reach Polars, which takes it on trust.
            batch.validate(full=True)
            yield pa.Table.from_batches([batch])


def parquet_batches(
    path: Path, title: str, options: ReadOptions, batch_cells: int
) -> Iterator[Table]:
    done, columns = 0, {}
    try:
        for part in _parts(path, batch_cells):
            names = checked_names(part.column_names, title)
            found = dict(zip(names, arrow_columns(part), strict=True))
            if columns := {name: found[name] for name in _index_first(part.schema)}:
                yield Table(columns, np.arange(len(part)) + done + 1, title, options)
            done += len(part)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        reason = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        raise InputError(
            f"Cannot read {title} as Parquet: {reason}. Copy or export it again."
        ) from error
    if not columns:
        raise InputError(f"{title} is empty.")


def _refuse_logged_table(files: Sequence[Path]) -> None:
    """Such a table keeps its old files, and only its log says which rows still count."""
    parents = {path.parent.resolve() for path in files}
    for folder in sorted({above for parent in parents for above in (parent, *parent.parents)}):
        for pattern, kind in _LOGS.items():
            if any(folder.glob(pattern)):
                raise InputError(
                    f"{folder} is {kind} table, whose Parquet files also hold rows that were "
                    "deleted or replaced. Export its current rows to plain Parquet in another "
                    "folder, and give that."
                )


def _partitioned(root: Path, path: Path, options: ReadOptions, batch_cells: int) -> Iterator[Table]:
    """A subfolder named `a=b` gives a column."""
    folders = (name.partition("=") for name in path.relative_to(root).parts[:-1])
    constants = {unquote(name): unquote(value) for name, equals, value in folders if equals}
    for table in parquet_batches(path, str(path), options, batch_cells):
        columns = dict(table.columns)
        for name, value in constants.items():
            text = None if value == _HIVE_BLANK else value
            columns.setdefault(name, pl.repeat(text, len(table), dtype=pl.String, eager=True))
        yield dataclasses.replace(table, columns=columns)


def folder_batches(root: Path, options: ReadOptions, batch_cells: int) -> Iterator[Table]:
    if not (files := find_parquet(root)):
        raise InputError(f"{root} holds no Parquet files. Name a table's file, or another folder.")
    _refuse_logged_table(files)
    tables = (table for path in files for table in _partitioned(root, path, options, batch_cells))
    return as_one(tables, str(root))
