"""What the commands are given: a model, and labelled tables or folders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.data.options import ReadOptions
from polytome.data.paths import are_images, read_labelled
from polytome.data.table import Table
from polytome.data.table_file import TableFile
from polytome.errors import InputError
from polytome.model.file import read_model
from polytome.model.fitted import Model


def load_classifier(path: Path) -> Model:
    if not isinstance(model := read_model(path), Model):
        raise InputError(f"{path} holds a hand-built gp model. Use it from Python, or inspect it.")
    return model


@dataclass
class LabelledPaths:
    """(X, y, sample_weight, groups) batches, by column name. With no `model`, for training."""

    paths: Sequence[Path]
    options: ReadOptions
    target: str | None
    model: Model | None = None
    weight: str | None = None
    group: str | None = None
    _opened: dict[Path, TableFile] = field(default_factory=dict)

    def _label_column(self, table: Table) -> str:
        named = self.target or (self.model.target if self.model else None)
        if named and (table.match(named) or not table.label_column):
            return named
        if table.label_column:
            return table.label_column
        last = list(table.columns)[-1]
        if self.model is None:
            console.note(f"The last column, {last!r}, is the label. --target names another.")
        elif last in self.model.schema.all_names:
            raise InputError(f"Name the label column of {table.title} with --target.")
        return last

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        if self.model is not None:
            self.model.schema.check_source(are_images(self.paths), self.paths[0])
        for table in read_labelled(self.paths, self.options, self.model is None, self._opened):
            self.target = self._label_column(table)
            yield table, self.target, self.weight, self.group
