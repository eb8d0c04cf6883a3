"""`polytome predict`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polytome.cli import console
from polytome.cli.inputs import are_images, load_classifier, table_batches
from polytome.cli.machines import joined
from polytome.cli.scoring import Scorer
from polytome.cli.sorting import copy_into, folder_names
from polytome.data.csv_writer import csv_writer
from polytome.data.folders import DOUBTFUL_FOLDERS, find_images
from polytome.data.images import Images
from polytome.data.options import ReadOptions
from polytome.data.table import Table
from polytome.errors import InputError
from polytome.estimators.records import name_columns, prediction_frame


def _kept(table: Table, keep: Sequence[str]) -> dict[str, pl.Series]:
    columns = name_columns(table.rows)
    for name in map(table.find, keep):
        series = table.columns[name]
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
            raise InputError(f"{name!r} holds {series.dtype}, which a CSV cannot carry.")
        text = series.cast(pl.String)
        columns["input_row" if name == "row" else name] = text.set(
            (text == "").fill_null(False), None
        )
    return columns


def _image_frames(
    scorer: Scorer, classes: np.ndarray, data: Path, sort_into: Path | None
) -> Iterator[pl.DataFrame]:
    if sort_into is not None and sort_into.resolve() == data.resolve():
        raise InputError(f"--sort-into must be another folder than {data}.")
    if not (paths := find_images(data, skip=sort_into)):
        raise InputError(f"{data} holds no images.")
    root = data if data.is_dir() else data.parent
    folders, copies = folder_names(classes.tolist()), 0
    for _, rows, scored in scorer([(None, Images(paths))], len(paths)):
        names = np.array([path.relative_to(root).as_posix() for path in paths[rows]], object)
        frame = prediction_frame(name_columns(names), scored.outputs, classes, scored.readable)
        if sort_into is not None:
            best = scored.outputs.probabilities.argmax(axis=1)
            for path, decision, label in zip(paths[rows], frame["decision"], best, strict=True):
                if decision != "unreadable":
                    copies += copy_into(
                        sort_into, DOUBTFUL_FOLDERS.get(decision, folders[label]), path
                    )
        yield frame
    if sort_into is not None:
        console.note(f"{copies:,} images were copied into {sort_into}.")


def _table_frames(
    scorer: Scorer, classes: np.ndarray, tables: Iterator[Table], keep: Sequence[str]
) -> Iterator[pl.DataFrame]:
    for kept, rows, scored in scorer((_kept(table, keep), table) for table in tables):
        leading = {name: column[rows] for name, column in kept.items()}
        yield prediction_frame(leading, scored.outputs, classes)


def run(
    path: Path,
    data: Path,
    output: Path | None,
    keep: Sequence[str],
    sort_into: Path | None,
    verbatim: bool,
    reading: ReadOptions,
    policy: dict[str, Any],
    address: str | None,
) -> None:
    model = load_classifier(path)
    promise, classes = model.fitted_.promise_for(**policy), model.classes_
    if (images := are_images([data], model)) and keep:
        raise InputError("--keep carries a table's columns, and images have none.")
    if not images and sort_into is not None:
        raise InputError("--sort-into copies images, and this model reads tables.")
    decisions: Counter[str] = Counter()
    with csv_writer(output, verbatim) as writer, joined(address) as cluster:
        scorer = Scorer(model, promise.thresholds, cluster)
        if images:
            frames = _image_frames(scorer, classes, data, sort_into)
        else:
            frames = _table_frames(scorer, classes, table_batches([data], reading), keep)
        for frame in frames:
            writer.write(frame)
            decisions.update(dict(frame["decision"].value_counts().iter_rows()))
    counts = "".join(f", {count:,} {decision}" for decision, count in sorted(decisions.items()))
    console.note(*scorer.notes, *promise.error_notes, *promise.coverage_notes)
    console.note(f"{decisions.total():,} items{counts}.")
