"""Predictions as CSV in which users' text stays text."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from polytome import atomic
from polytome.decisions.policy import DECISIONS
from polytome.estimators.predictor import Outputs

_FORMULA_START = r"^\s*([=@]|[-+].)"
_PLAIN_NUMBER = r"^\s*[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?%?\s*$"


def text_series(values: Any) -> pl.Series:
    """File names can hold bytes that are not text, which are then spelled out."""
    return pl.Series(
        [str(v).encode(errors="backslashreplace").decode() for v in values], dtype=pl.String
    )


def name_columns(names: np.ndarray) -> dict[str, pl.Series]:
    return {"file": text_series(names)} if names.dtype == object else {"row": pl.Series(names)}


def _candidates(sets: np.ndarray, probabilities: np.ndarray, names: pl.Series) -> pl.Series:
    """The likeliest first, joined by a bar."""
    rows, classes = np.nonzero(sets)
    order = np.lexsort((-probabilities[rows, classes], rows))
    escaped = names.str.replace_all(r"([\\|])", r"\$1")
    frame = pl.DataFrame({"row": rows[order], "name": escaped.gather(classes[order])})
    return frame.group_by("row", maintain_order=True).agg(pl.col("name").str.join("|"))["name"]


def prediction_frame(
    leading: Mapping[str, pl.Series],
    outputs: Outputs,
    classes: np.ndarray,
    readable: np.ndarray | None = None,
) -> pl.DataFrame:
    names, probabilities = text_series(classes), outputs.probabilities
    columns = {
        "prediction": names.gather(probabilities.argmax(axis=1)),
        "confidence": probabilities.max(axis=1).astype(np.float32),
        "decision": pl.Series(DECISIONS).gather(outputs.decision),
        "candidates": _candidates(outputs.candidates, probabilities, names),
        "novelty": outputs.novelty.astype(np.float32),
    } | {f"p_{name}": p for name, p in zip(names, probabilities.T.astype(np.float32), strict=True)}
    frame = pl.DataFrame(columns)
    if readable is not None and not readable.all():
        frame = frame.select(pl.when(pl.Series(readable)).then(pl.all()))
        frame = frame.with_columns(pl.col("decision").fill_null("unreadable"))
    taken, carried = set(columns) | set(leading), {}
    for name, series in leading.items():
        renamed = name
        while name in columns and renamed in taken:
            renamed = f"input_{renamed}"
        carried[renamed] = series
    return pl.DataFrame(carried).hstack(frame)


def _guarded(text: pl.Series) -> pl.Series:
    """An apostrophe before what a spreadsheet would run as a formula. -1 is just a number."""
    risky = text.str.contains(_FORMULA_START) & ~text.str.contains(_PLAIN_NUMBER)
    return (
        ("'" + text).zip_with(risky.fill_null(False), text).alias(text.name)
        if risky.any()
        else text
    )


class CsvWriter:
    def __init__(self, file: BinaryIO, verbatim: bool):
        self._file, self._verbatim, self._started = file, verbatim, False

    def write(self, frame: pl.DataFrame) -> None:
        if not self._verbatim:
            names = _guarded(pl.Series(frame.columns))
            frame = pl.DataFrame(
                (_guarded(column) if column.dtype == pl.String else column).alias(name)
                for name, column in zip(names, frame, strict=True)
            )
        # Through Python's file, so that a full disk or a closed pipe is an ordinary OSError.
        self._file.write(frame.write_csv(include_header=not self._started).encode())
        self._file.flush()
        self._started = True


@contextlib.contextmanager
def csv_writer(path: Path | None, verbatim: bool = False) -> Iterator[CsvWriter]:
    with atomic.replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        yield CsvWriter(file, verbatim)
