"""Telling the items that a model chose from a fair sample. They may train, but must not judge.

The mark travels with the item: in a photo's file name, or in a column of its row.
"""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from polytome.data import cells
from polytome.data.folders import DOUBTFUL_FOLDERS
from polytome.data.table import Table, match_names

MARK = ".doubtful"
SORTED_RECORD = ".polytome-sorted"
"""Lists the copies that `--sort-into` made."""

RECORD_COLUMNS = PICKED, GUESS, ANSWER, ITEM = tuple(
    f"polytome_{name}" for name in ("picked", "guess", "answer", "item")
)
"""They follow the label, and no model reads them. Row numbers stand between the last two."""
RANDOM, GIVEN, CHOSEN = "random", "given", "chosen"
NO_CLASS = "not one of these"


def has_mark(photo: object) -> bool:
    return isinstance(photo, Path) and (
        MARK in photo.name or photo.parent.name in DOUBTFUL_FOLDERS.values()
    )


def sorted_copies(root: Path) -> set[Path]:
    record = root / SORTED_RECORD
    lines = record.read_bytes().split(b"\0") if record.is_file() else []
    changes = {root / os.fsdecode(line[1:]): line[:1] for line in lines if line}
    return {path for path, change in changes.items() if change == b"+"}


def chosen_photos(photos: Iterable[Path], roots: Iterable[Path]) -> np.ndarray:
    """The copies that a model accepted count too: without the doubtful ones, they would flatter."""
    copies = {root: {path.name for path in sorted_copies(root)} for root in roots}
    return np.array(
        [
            has_mark(photo)
            or any(photo.name in own and photo.is_relative_to(r) for r, own in copies.items())
            for photo in photos
        ],
        bool,
    )


def _respelled(table: Table) -> Table:
    """A heading that was tidied in a spreadsheet must not turn the guess into an input."""
    found = match_names(RECORD_COLUMNS, table.columns, table.title)
    if all(ours == theirs for ours, theirs in found.items()):
        return table
    names = {theirs: ours for ours, theirs in found.items()}
    return dataclasses.replace(
        table, columns={names.get(n, n): c for n, c in table.columns.items()}
    )


def _label_in(table: Table) -> str | None:
    """It stands before the records, unless the columns have been moved."""
    place, records = table.names.index(PICKED), [n for n in RECORD_COLUMNS[:3] if n in table.names]
    before = table.names[place - 1]
    if place and before != ITEM and table.names[place : place + len(records)] == records:
        return before
    return table.match("label")


def without_records(table: Table) -> Table:
    """With what its columns of records say in `chosen`."""
    if PICKED not in (table := _respelled(table)).columns:
        return table
    is_fair = cells.as_text(table.columns[PICKED]).is_in(["", RANDOM, GIVEN]).to_numpy()
    if {ANSWER, ITEM} <= set(names := table.names):
        numbering = tuple(names[names.index(ANSWER) + 1 : names.index(ITEM)])
        table = dataclasses.replace(table, numbering=numbering)
    return table.without(RECORD_COLUMNS).also_chosen(~is_fair)


def as_labelled(table: Table, training: bool) -> Table:
    """For a file that the labelling page or the service wrote, whose label needs no naming."""
    if PICKED not in (table := _respelled(table)).columns:
        return table
    label, columns = _label_in(table), table.columns
    if label and not training and ANSWER in columns:
        # Accepting such an item is a mistake, so it must be among those that judge.
        is_foreign = cells.as_text(columns[ANSWER]) == NO_CLASS
        columns = columns | {label: cells.as_text(columns[label]).set(is_foreign, f"({NO_CLASS})")}
    return without_records(dataclasses.replace(table, columns=columns, label_column=label))


def with_marks(table: Table) -> Table:
    """With all that shows an item to be chosen. Class folders have settled that for themselves."""
    if table.files is not None and table.chosen is not None:
        return table
    table = without_records(table)
    for images in table.photos.values():
        if not isinstance(images.items, np.ndarray):
            table = table.also_chosen(np.array([*map(has_mark, images.items)], bool))
    return table
