"""Writing CSV in which users' text stays text."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from polytome.data.cells import FORMULA_START
from polytome.runtime import atomic

_PLAIN_NUMBER = r"^\s*[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?%?\s*$"


def _guarded(text: pl.Series) -> pl.Series:
    """An apostrophe before what a spreadsheet would run as a formula. -1 is just a number."""
    risky = text.str.contains(rf"^\s*{FORMULA_START}") & ~text.str.contains(_PLAIN_NUMBER)
    return (
        ("'" + text).zip_with(risky.fill_null(False), text).alias(text.name)
        if risky.any()
        else text
    )


class CsvWriter:
    def __init__(self, file: BinaryIO, verbatim: bool, started: bool = False, separator: str = ","):
        self._file, self._verbatim, self._started = file, verbatim, started
        self._separator = separator

    def write(self, frame: pl.DataFrame) -> None:
        if not self._verbatim:
            names = _guarded(pl.Series(frame.columns))
            frame = pl.DataFrame(
                (_guarded(column) if column.dtype == pl.String else column).alias(name)
                for name, column in zip(names, frame, strict=True)
            )
        # Through Python's file, so that a full disk or a closed pipe is an ordinary OSError.
        text = frame.write_csv(include_header=not self._started, separator=self._separator)
        self._file.write(text.encode())
        self._file.flush()
        self._started = True


@contextlib.contextmanager
def csv_writer(path: Path | None, verbatim: bool = False) -> Iterator[CsvWriter]:
    with atomic.replacing(path or "-") as file:
        yield CsvWriter(file, verbatim)
