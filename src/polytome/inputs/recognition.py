"""Deciding once, from the training table, what each column is."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polytome.data.cells import MIXED
from polytome.data.header import INDEX_NAME
from polytome.data.table import Table
from polytome.errors import InputError, listed, option
from polytome.inputs.base import Input, Kind, LeftOut
from polytome.inputs.boolean import Boolean
from polytome.inputs.category import NO_REPEATS, Category
from polytome.inputs.column import Column, Reading
from polytome.inputs.date import Date
from polytome.inputs.date_number import DateNumber
from polytome.inputs.duration import Duration
from polytome.inputs.number import Number
from polytome.inputs.schema import Schema
from polytome.inputs.sparse import Sparse
from polytome.inputs.text import Text

KINDS: tuple[Kind, ...] = (Sparse, Boolean, Date, DateNumber, Duration, Number, Category, Text)
"""A column goes to the first that recognises it. Features follow this order too.

Text is reached only by name, or by a second look."""
_BY_CELLS = tuple(kind for kind in KINDS if kind is not DateNumber)
IGNORED = "it was named to be ignored"
GROUPS, WEIGHTS = "it holds the groups", "it holds the weights"
ROW_ID = "it only numbers the rows"
ONLY_ORDER = "it only records the order in which the classes were collected"
NO_SIGNAL = "its values are rare, and show no link with the class"
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|idx|key|no|nr|row|serial)[\W_]*$)|[a-z]I[dD]$")

Names = Sequence[str | int]
SecondLook = Callable[[Column, Input | LeftOut], Input | LeftOut]
"""May overrule what a column's cells suggested. It is not asked about one that the user named."""


@dataclass(frozen=True)
class ColumnChoices:
    """What the user said about the columns."""

    ignore: Names = ()
    categorical: Names = ()
    use: Names = ()
    kinds: Sequence[Kind] = ()
    """Tried before Polytome's own."""
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """Columns that have another job, each with the reason."""
    text: Names = ()
    time: str | int | None = None
    text_kind: Kind = Text

    @property
    def all_kinds(self) -> tuple[Kind, ...]:
        return *self.kinds, *KINDS, self.text_kind


def is_row_id(column: Column) -> bool:
    """Whether a column only numbers the rows. In a file sorted by class it gives the label away."""
    if column.name in (INDEX_NAME, "__index_level_0__", *column.table.numbering):
        return True
    if len(column) < 10 or (values := column.plain_numbers) is None:
        return False
    # A hard case may be an earlier item that was measured again.
    if (fair := column.table.fair).sum() >= 10:
        values = values[fair]
    # The first rows settle it for most columns.
    for some in (values[:100], values):
        if not np.isfinite(some).all() or (some % 1).any() or len(np.unique(some)) < len(some):
            return False
    # Measurements that fill their range so densely would repeat.
    span = max(len(column), np.ptp(column.table.rows) + 1)
    dense = np.ptp(values) < (2 if len(values) >= 30 else 1) * span
    return bool(dense or ID_NAME.search(column.name))


def _recognised(column: Column, kinds: Sequence[Kind], may_be_id: bool) -> Input | LeftOut:
    is_file = column.name in column.table.photos
    if may_be_id and not is_file and is_row_id(column) and not DateNumber.recognise(column):
        return LeftOut(ROW_ID)
    for kind in kinds:
        if kind.is_file == is_file and (found := kind.recognise(column)) is not None:
            return found
    raise InputError(f"{column.table.title} holds photos. Fit an ImageClassifier to them.")


def time_input(column: Column) -> Input | LeftOut:
    """For the column that the user named as the time."""
    found = Date.recognise(column) or DateNumber.recognise(column) or DateNumber.as_time(column)
    if found is None:
        raise InputError(
            f"{column.name!r} holds neither dates nor numbers, so it cannot give the order of the "
            f"rows. Name another column with {option('time')}."
        )
    return found


def infer_schema(
    table: Table, choices: ColumnChoices | None = None, second_look: SecondLook | None = None
) -> Schema:
    choices = choices or ColumnChoices()
    ignored, categories, texts, used = (
        {table.find(name) for name in names}
        for names in (choices.ignore, choices.categorical, choices.text, choices.use)
    )
    if both := categories & texts:
        raise InputError(f"{listed(sorted(both))} cannot be both text and a category. Choose one.")
    forced: dict[str, Kind] = dict.fromkeys(categories, Category)
    forced |= dict.fromkeys(texts, choices.text_kind)
    reasons = dict.fromkeys(ignored, IGNORED) | dict(choices.set_aside)
    time = None if choices.time is None else table.find(choices.time)
    kinds, reading = choices.all_kinds, Reading(table)
    # An array of one column is no export with an id, and leaves nothing else to learn from.
    lone = not table.named and len(table.names) == 1

    def decided(column: Column) -> Input | LeftOut:
        if (name := column.name) in reasons:
            return LeftOut(reasons[name])
        if name in forced:
            return _recognised(column, [forced[name]], False)
        is_id = not (lone or name in used)
        own = (*choices.kinds, *_BY_CELLS) if name in used else kinds
        found = time_input(column) if name == time else _recognised(column, own, is_id)
        if second_look is None or name in table.photos or found == LeftOut(ROW_ID):
            return found
        return (
            found if name in used and not isinstance(found, LeftOut) else second_look(column, found)
        )

    columns, left_out = list[Input](), list[tuple[str, str]]()
    for name in table.names:
        found = decided(Column(reading, name))
        if isinstance(found, LeftOut):
            left_out.append((name, found.reason))
        else:
            columns.append(found)
    if not columns:
        said = " ".join(left_out_notes(left_out[:5], everything=True))
        raise InputError(f"{table.title} has no column to learn from. {said}")
    blocks = (
        tuple(position for position, each in enumerate(columns) if each.encoder is encoder)
        for encoder in dict.fromkeys(kind.encoder for kind in (*KINDS, *kinds))
    )
    names, missing = tuple(table.names), table.options.missing
    return Schema(
        tuple(columns), tuple(filter(None, blocks)), names, table.named, tuple(left_out), missing
    )


def typed_cells(table: Table) -> dict[str, pl.Series]:
    """Each column as the values that a model would read from it."""
    reading, typed = Reading(table), {}
    for name, series in table.columns.items():
        column = Column(reading, name)
        if series.dtype not in (pl.String, MIXED):
            is_number = series.dtype.is_numeric() and table.options.missing
            typed[name] = Number(name).as_series(column) if is_number else column.cells
        elif isinstance(found := _recognised(column, _BY_CELLS, False), LeftOut):
            typed[name] = (
                column.text if column.plain_numbers is None else Number(name).as_series(column)
            )
        else:
            typed[name] = found.as_series(column)
        if typed[name].dtype == pl.Float64 and series.dtype == pl.String:
            # From the text, as a float would round a long id.
            whole = column.text.cast(pl.Int64, strict=False)
            if whole.cast(pl.Float64).equals(typed[name]) and whole.count():
                typed[name] = whole
    reading.remarks.check_styles()
    return typed


def left_out_notes(left_out: Sequence[tuple[str, str]], everything: bool = False) -> list[str]:
    """A sentence for each reason. The user's own choices are repeated only with `everything`."""
    names: dict[str, list[str]] = {}
    for name, reason in left_out:
        if everything or reason not in (IGNORED, GROUPS, WEIGHTS):
            names.setdefault(reason, []).append(name)
    ids = [
        f"{name!r} only numbers the rows, so is left out. To keep it: {option('use', [name])}."
        for name in names.pop(ROW_ID, ())
    ]
    remedies = {
        ONLY_ORDER: f" If it does decide the class, keep it with {option('use')}.",
        NO_REPEATS: f" To read it as language: {option('text')}.",
        NO_SIGNAL: f" To keep it: {option('categorical')} or {option('text')}.",
    }
    return ids + [
        f"Left out {listed(own, 10)}: {reason}.{remedies.get(reason, '')}"
        for reason, own in names.items()
    ]
