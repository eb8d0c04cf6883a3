"""Reading what the commands are given: a model, and tables or images with or without labels."""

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
from polytome.data.table import Table, as_one, joined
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

    def take(self, rows: np.ndarray) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        return Dataset(self.items.take(rows), self.names[rows], self.labels[rows], groups)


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


def table_batches(
    paths: Sequence[Path], options: ReadOptions, quiet: bool = False
) -> Iterator[Table]:
    for path in paths:
        for index, table in enumerate(read_batches(path, options)):
            encoding = (table.options.encoding or "utf").lower()
            if not (quiet or index or options.encoding or encoding.startswith(("utf", "ascii"))):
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


def _labelled_images(paths: Sequence[Path], training: bool) -> Dataset:
    found = find_labelled(paths, training)
    console.note(*found.notes)
    names, labels, groups = (
        np.array(part, object) for part in (found.names, found.labels, found.groups)
    )
    return Dataset(Images(found.paths), names, labels, groups if any(groups) else None)


class LabelledData:
    """Images as one batch, or tables a batch at a time. It is for training if there is no `model`.

    It can be read again, and gives its notes only once.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        target: str | None,
        options: ReadOptions,
        model: BaseClassifier | None = None,
    ):
        self._paths, self._options, self._model = paths, options, model
        self._asked, self._was_read = target, False
        self.target: str | None = None
        self.images = _labelled_images(paths, model is None) if are_images(paths, model) else None
        self.n_images = 0 if self.images is None else len(self.images.labels)

    def _tables(self) -> Iterator[Table]:
        """Several files' rows are numbered straight through."""
        tables = table_batches(self._paths, self._options, quiet=self._was_read)
        return tables if len(self._paths) == 1 else as_one(tables, f"{listed(self._paths)} joined")

    def __iter__(self) -> Iterator[Dataset]:
        if self.images is not None:
            yield self.images
            return
        unlabelled, count = list[int](), 0
        for table in self._tables():
            self.target = self.target or _label_column(table, self._asked, self._model)
            column = table.find(self.target)
            text = cells.as_text(table.columns[column])
            blank = text.is_in(["", *table.options.missing]).to_numpy()
            data = Dataset(table.without([column]), table.rows, text.to_numpy())
            unlabelled, count = [*unlabelled, *table.rows[blank][:5]][:5], count + int(blank.sum())
            if not blank.all():
                yield data.take(np.flatnonzero(~blank)) if blank.any() else data
        if count and not self._was_read:
            console.note(
                f"{listed(self._paths)}: {count:,} rows have no label and are left out "
                f"(rows {', '.join(map(str, unlabelled))}{', ...' * (count > 5)})."
            )
        self._was_read = True

    def whole(self) -> Dataset:
        if self.images is not None:
            return self.images
        if not (parts := list(self)):
            raise InputError(f"{listed(self._paths)} has no labelled rows.")
        tables, names, labels = zip(*((p.items, p.names, p.labels) for p in parts), strict=True)
        return Dataset(joined(tables), np.concatenate(names), np.concatenate(labels))
