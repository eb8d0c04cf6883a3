"""The labels on disk: one CSV, which is replaced whole at each change."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polytome.data import cells
from polytome.data.chosen import ANSWER, GUESS, ITEM, PICKED, RECORD_COLUMNS
from polytome.data.csv_writer import CsvWriter
from polytome.data.frames import PHOTO_COLUMN
from polytome.errors import InputError, listed
from polytome.labelling.pile import Pile
from polytome.runtime import atomic


class Record(NamedTuple):
    label: str
    """Blank for an item that was skipped, or that fits no class."""
    picked: str
    guess: str
    answer: str


Records = Mapping[int, Record]
"""By position in the pile, in the order in which they were made."""


def _text(path: Path) -> pl.DataFrame:
    """Not by the usual reader, which may leave out a row that looks like a total."""
    content = path.read_bytes()
    if (start := content.find(PICKED.encode())) < 1 or ANSWER.encode() not in content:
        raise InputError(
            f"{path} exists, and the labelling page did not write it. Choose another name for -o."
        )
    try:
        separator = content[:start].rstrip(b'"')[-1:].decode()
        frame = pl.read_csv(content, separator=separator, infer_schema=False)
        frame.columns = cells.as_text(pl.Series(frame.columns)).to_list()
        frame.select(PICKED, GUESS, ANSWER)
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}: {str(error).splitlines()[0].rstrip('.')}. If it was edited, "
            "keep its columns, and save it as CSV in UTF-8."
        ) from error
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))


def _label_in(frame: pl.DataFrame) -> str:
    return frame.columns[frame.columns.index(PICKED) - 1]


def _is_empty(path: Path) -> bool:
    return not path.exists() or not path.stat().st_size


def label_column(path: Path) -> str | None:
    return None if _is_empty(path) else _label_in(_text(path))


def read_records(path: Path, pile: Pile) -> tuple[Pile, dict[int, Record]]:
    """The pile gains any items that only the file has."""
    if _is_empty(path):
        return pile, {}
    label = _label_in(frame := _text(path))
    items, ours = frame.drop(label, *RECORD_COLUMNS, strict=False), set(pile.cells.columns)
    key, theirs = PHOTO_COLUMN if pile.only_photos else ITEM, set(items.columns)
    # The service's folder can gain a column, but then it still has every row.
    has_grown = theirs < ours and ITEM in frame.columns and set(frame[ITEM]) <= set(pile.keys)
    if key not in frame.columns or not (theirs == ours or has_grown):
        raise InputError(
            f"{path} holds the labels of other data: it and {pile.title} differ in the columns "
            f"{listed(sorted(theirs ^ ours) or [key])}. Choose another name for -o, to keep both."
        )
    rows = {each: row for row, each in enumerate(pile.keys)}
    spellings = zip(frame[key].fill_null(""), cells.as_text(frame[key]), strict=True)
    keys = [exact if exact in rows else plain for exact, plain in spellings]
    if "" in keys or len(set(keys)) < len(keys):
        raise InputError(
            f"In {path}, each row needs its own {key!r}. Undo the edit that broke that."
        )
    new = [place for place, each in enumerate(keys) if each not in rows]
    rows |= {keys[place]: len(pile) + number for number, place in enumerate(new)}
    more = items[new].with_columns(
        cells.as_text(items[new][n]).alias(n) for n in set(pile.photo_columns) & set(items.columns)
    )
    fields = (cells.as_text(frame[name]) for name in (label, PICKED, GUESS, ANSWER))
    records = {rows[each]: Record(*own) for each, *own in zip(keys, *fields, strict=True)}
    return pile.with_items(more, [keys[place] for place in new]), records


def write_records(path: Path, pile: Pile, records: Records, absolute: bool = False) -> None:
    """`absolute` is for a copy in another folder, whose paths cannot start from the usual one."""
    rows, names = list(records), (pile.label, PICKED, GUESS, ANSWER)
    columns = pile.cells[rows].to_dict() if rows else pile.cells.clear().to_dict()
    for name in pile.photo_columns if absolute else ():
        columns[name] = cells.text_series(cell and pile.path(cell) for cell in columns[name])
    for place, name in enumerate(names):
        columns[name] = cells.text_series(each[place] or None for each in records.values())
    columns |= {name: columns.pop(name) for name in pile.numbering}
    if not pile.only_photos:
        columns[ITEM] = cells.text_series(pile.keys[row] for row in rows)
    with atomic.replacing(path) as file:
        # The reader takes semicolons as a sign of decimal commas.
        CsvWriter(file, False, separator=",;"[pile.decimal_comma]).write(pl.DataFrame(columns))
