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

    def table(self, X: Any) -> Table:
        """Whatever a program passed, with the model's own words for a blank."""
        return self.columns[0].table_of(X).with_missing(self.missing)

    def check_source(self, has_files: bool, title: object) -> None:
        if self.reads_files != has_files:
            what = "tables: give a table" if has_files else "images: give an image or a folder"
            raise InputError(f"The model reads {what}, and not {title}.")

    def locate(self, table: Table, reader: str = "the model") -> dict[str, str]:
        """The table's name for each column that the model needs."""
        self.check_source(bool(table.photos), table.title)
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
