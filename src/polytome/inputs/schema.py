"""What a model remembers of its inputs, and how it reads them from any later table."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.data.table import Table, match_names
from polytome.errors import InputError, listed
from polytome.inputs.base import Block, Input, side_by_side
from polytome.inputs.column import Reading
from polytome.inputs.remarks import Remarks

Values = tuple[np.ndarray, ...]
"""The prediction function's arguments: one array for each block of inputs."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Input, ...]
    blocks: tuple[tuple[int, ...], ...]
    """For each encoder, the positions of its inputs in `columns`."""
    all_names: tuple[str, ...]
    """Every column of the training table, in order, for input that has no names."""
    named: bool
    left_out: tuple[tuple[str, str], ...] = ()
    """Names, each with the reason."""
    missing: tuple[str, ...] = ()
    """The user's own words for a blank."""

    @functools.cached_property
    def block_inputs(self) -> list[list[Input]]:
        return [[self.columns[position] for position in block] for block in self.blocks]

    @functools.cached_property
    def reads_files(self) -> bool:
        """Whether items come as files, which are uploaded, shown and copied, and not as rows."""
        return any(each.is_file for each in self.columns)

    @functools.cached_property
    def bytes_per_item(self) -> int:
        return sum(each.blank(1).nbytes for each in self.columns)

    @functools.cached_property
    def file_names(self) -> list[str]:
        return [each.name for each in self.columns if each.is_file]

    def table(self, X: Any) -> Table:
        """Whatever a program passed, with the model's own words for a blank."""
        return self.with_photos(self.columns[0].table_of(X).with_missing(self.missing))

    def with_photos(self, table: Table) -> Table:
        """With the columns that the model reads as photos opened as such."""
        names = self.locate(table) if self.reads_files else {}
        return table.with_photos(names[name] for name in self.file_names)

    def check_source(self, is_folder: bool, title: object) -> None:
        """A folder of images has no other columns."""
        if is_folder and not (self.reads_files and len(self.columns) == 1):
            names = listed(each.name for each in self.columns)
            what = f"{names}: give a table of them" if self.reads_files else "tables: give a table"
            raise InputError(f"The model reads {what}, and not {title}.")

    def _lone_photo(self, table: Table) -> str:
        """A model that reads nothing else takes its photos under any name."""
        if found := table.match(self.columns[0].name):
            return found
        names = list(table.photos or table.photo_columns())
        if len(names) != 1:
            raise InputError(
                f"The model reads images: give an image, a folder, or a table with one column of "
                f"their paths. {table.title} has {listed(names) if names else 'no such column'}."
            )
        return names[0]

    def locate(self, table: Table, reader: str = "the model") -> dict[str, str]:
        """The table's name for each column that the model needs."""
        is_bare = len(table.photos) == 1 and not table.columns
        self.check_source(is_bare or table.files is not None, table.title)
        if self.reads_files and len(self.columns) == 1:
            return {self.columns[0].name: self._lone_photo(table)}
        if self.named and table.named:
            return self.locate_names(table.names, table.title, reader)
        if len(table.names) != len(self.all_names):
            raise InputError(
                f"{table.title} has {len(table.names)} features, but {reader} is "
                f"expecting {len(self.all_names)} features as input."
            )
        return dict(zip(self.all_names, table.names, strict=True))

    def locate_names(
        self, offered: Collection[str], title: str, reader: str = "the model"
    ) -> dict[str, str]:
        wanted = [column.name for column in self.columns]
        found = match_names(wanted, dict.fromkeys(offered), title, self.all_names)
        if absent := [name for name in wanted if name not in found]:
            raise InputError(
                f"{title} lacks {listed(absent)}, which {reader} needs. Add each such "
                f"column, even if blank. The columns found are {listed(offered, 10)}."
            )
        return found

    def blocks_in(self, names: dict[str, str]) -> list[Block]:
        return [Block(own, [names[each.name] for each in own]) for own in self.block_inputs]

    def read(self, table: Table, names: dict[str, str] | None = None) -> tuple[Values, Remarks]:
        """`names` is what `locate` gives."""
        names = names or self.locate(table)
        inputs = {names[each.name]: each for each in self.columns} if table.glimpse else None
        reading = Reading(table.with_missing(self.missing), inputs)
        values = tuple(block.read(reading) for block in self.blocks_in(names))
        reading.remarks.check_styles()
        return values, reading.remarks

    def blank_values(self, n_items: int) -> Values:
        return tuple(
            side_by_side(own, (each.blank(n_items) for each in own)) for own in self.block_inputs
        )
