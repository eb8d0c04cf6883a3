"""Reading what the commands are given: a model, and tables or images with or without labels."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polytome.cli import console
from polytome.data import cells
from polytome.data.files import read_batches
from polytome.data.folders import find_labelled, is_image_input
from polytome.data.images import Images
from polytome.data.options import ReadOptions
from polytome.data.schema import Schema
from polytome.data.table import Table, joined
from polytome.errors import InputError, listed
from polytome.estimators.base import BaseClassifier
from polytome.estimators.persistence import load


@dataclass(frozen=True)
class Dataset:
    items: Table | Images
    names: np.ndarray
    """Row numbers, or file names."""
    labels: np.ndarray
    groups: np.ndarray | None = None
    target: str | None = None

    def take(self, rows: np.ndarray) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        parts = self.items.take(rows), self.names[rows], self.labels[rows], groups
        return Dataset(*parts, self.target)


def load_classifier(path: Path) -> BaseClassifier:
    model = load(path)
    if not isinstance(model, BaseClassifier):
        raise InputError(f"{path} holds a hand-built gp model. Use it from Python, or inspect it.")
    return model


def are_images(paths: Sequence[Path], model: BaseClassifier | None = None) -> bool:
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no file or folder at {absent[0]}.")
    kinds = {is_image_input(path) for path in paths}
    if model is not None and (wanted := not isinstance(model.fitted_.schema, Schema)) not in kinds:
        what = "images: give an image or a folder" if wanted else "tables: give a table file"
        raise InputError(f"The model reads {what}, and not {paths[0]}.")
    if len(kinds) > 1:
        raise InputError("Give either tables or folders of images, not both.")
    return kinds.pop()


def table_batches(paths: Sequence[Path], options: ReadOptions) -> Iterator[Table]:
    for path in paths:
        for index, table in enumerate(read_batches(path, options)):
            encoding = (table.options.encoding or "utf").lower()
            if (
                not (index or options.encoding or encoding.startswith("utf"))
                and encoding != "ascii"
            ):
                console.note(
                    f"{path} is read as {encoding}. If letters look wrong, set --encoding."
                )
            yield table


def _label_column(table: Table, target: str | None, model: BaseClassifier | None) -> str:
    last = list(table.columns)[-1]
    if model is None:
        if target is None:
            console.note(f"The last column, {last!r}, is the label. --target names another.")
        return last if target is None else table.find(target)
    if (name := target or model.fitted_.target) is not None:
        if (found := table.match(name)) is None:
            raise InputError(
                f"{table.source} lacks the label column {name!r}. Name it with --target."
            )
        return found
    schema = model.fitted_.schema
    if isinstance(schema, Schema) and last in schema.all_names:
        raise InputError(f"Name the label column of {table.source} with --target.")
    return last


def _labelled_rows(table: Table, target: str) -> Dataset:
    text = cells.as_text(table.columns[target])
    blank = text.is_in(["", *table.options.missing]).to_numpy()
    data = Dataset(table.without([target]), table.rows, text.to_numpy(), target=target)
    if not blank.any():
        return data
    console.note(
        f"{table.source}: {blank.sum():,} rows have no label and are left out "
        f"(rows {', '.join(map(str, table.rows[blank][:5]))}{', ...' * bool(blank.sum() > 5)})."
    )
    return data.take(np.flatnonzero(~blank))


def _labelled_images(paths: Sequence[Path], training: bool) -> Dataset:
    found = find_labelled(paths, training)
    console.note(*found.notes)
    names, labels, groups = (
        np.array(part, object) for part in (found.names, found.labels, found.groups)
    )
    return Dataset(Images(found.paths), names, labels, groups if any(groups) else None)


def read_labelled(
    paths: Sequence[Path],
    target: str | None,
    options: ReadOptions,
    model: BaseClassifier | None = None,
) -> Dataset:
    """All of the data at once: for training if there is no `model`."""
    if are_images(paths, model):
        return _labelled_images(paths, training=model is None)
    table = joined(list(table_batches(paths, options)))
    if len(paths) > 1:
        source = listed(paths) + " joined"
        table = dataclasses.replace(table, rows=np.arange(1, len(table) + 1), source=source)
    data = _labelled_rows(table, _label_column(table, target, model))
    if not len(data.labels):
        raise InputError(f"{table.source} has no labelled rows.")
    return data


def labelled_batches(
    paths: Sequence[Path], target: str | None, options: ReadOptions, model: BaseClassifier
) -> Iterator[Dataset]:
    if are_images(paths, model) or len(paths) > 1:
        yield read_labelled(paths, target, options, model)
        return
    for table in table_batches(paths, options):
        yield _labelled_rows(table, _label_column(table, target, model))
