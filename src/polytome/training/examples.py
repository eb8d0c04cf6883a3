"""Labelled items, in whichever form their labels, weights and groups were given."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.chosen import with_marks
from polytome.data.fingerprints import text_digests
from polytome.data.frames import as_table
from polytome.data.labels import label_values
from polytome.data.table import Table, joined
from polytome.errors import InputError, counted, listed, note, option
from polytome.inputs.column import Column, Reading
from polytome.inputs.number import numbers_in
from polytome.inputs.recognition import GROUPS, WEIGHTS
from polytome.training.weights import raw_weights

_ROWS_NAMED = 5


@dataclass(frozen=True)
class Examples:
    table: Table
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    """A hash of each item's group, or 0 for none."""
    places: np.ndarray
    """Positions among all the items that were given, with or without a label."""
    target: str | None
    set_aside: Mapping[str, str]
    """The columns that hold the weights and the groups."""

    def __len__(self) -> int:
        return len(self.labels)

    def _with(self, table: Table, array: Callable[[str], np.ndarray]) -> Examples:
        arrays: Any = {name: array(name) for name in ("labels", "weights", "groups", "places")}
        return dataclasses.replace(self, table=table, **arrays)

    def take(self, rows: np.ndarray | slice) -> Examples:
        return self._with(self.table.take(rows), lambda name: getattr(self, name)[rows])

    def where(self, kept: np.ndarray) -> Examples:
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def items_at(self, places: np.ndarray) -> Table:
        return self.table.take(np.searchsorted(self.places, places))

    @staticmethod
    def joined(parts: Sequence[Examples]) -> Examples:
        table = joined([part.table for part in parts])
        return parts[0]._with(table, lambda name: np.concatenate([getattr(p, name) for p in parts]))


def _column_of(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    frame = (
        values.to_frame()
        if hasattr(values, "to_frame")
        else np.reshape(np.array(values, object), (-1, 1))
    )
    return as_table(frame).cells(0)


def _weights(table: Table, given: Any) -> np.ndarray:
    if not isinstance(given, str):
        if (array := np.asarray(given)).shape != (len(table),) or array.dtype.kind not in "OU":
            return raw_weights(given, len(table))
        # Cells that were taken from a file are still in its style.
        columns = table.columns | {"sample_weight": _column_of(given)}
        table, given = dataclasses.replace(table, columns=columns), "sample_weight"
    column = Column(Reading(table), table.find(given))
    weights = numbers_in(column)
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(
            f"{column.quote(int(wrong.argmax()))} cannot be a weight. Give every row a number "
            "that is zero or more."
        )
    return weights


def _groups(table: Table, given: Any) -> np.ndarray:
    """An item with a blank group stands alone."""
    if (given := table.groups if given is None else given) is None:
        return np.zeros(len(table), np.uint64)
    series = table.cells(given) if isinstance(given, str) else _column_of(given)
    if len(series) != len(table):
        raise InputError(f"groups has {len(series)} entries, but there are {len(table)} rows.")
    blank = cells.is_named_blank(series, table.options.missing)
    names = cells.as_category(series)
    distinct = names.unique()
    # Model files hold these, and Polars' own hash changes between its versions.
    digests = names.replace_strict(
        distinct, text_digests(distinct.to_list()), return_dtype=pl.UInt64
    )
    return np.where(blank, np.uint64(0), digests.to_numpy())


def _flags(chosen: Any, n_items: int) -> np.ndarray:
    if (flags := np.asarray(chosen)).shape != (n_items,) or flags.dtype != bool:
        raise InputError(f"chosen must be True or False for each of the {n_items:,} items.")
    return flags


def _label_column(table: Table, name: str) -> tuple[str, Table, Any]:
    if (found := table.match(name)) is None:
        remedy = f"Name it with {option('y')}. The columns are {listed(table.names, 20)}."
        raise InputError(f"{table.title} has no column {name!r} for the labels. {remedy}")
    if len(table.names) == 1:
        raise InputError(
            f"{table.title} has only one column. If that is wrong, set {option('separator')}."
        )
    series = table.cells(found)
    typed = series.dtype.is_integer() or series.dtype == pl.Boolean
    # A file's labels are text, whatever its format, so that every copy gives the same classes.
    if typed and not table.glimpse:
        return found, table.without([found]), series.to_list()
    return found, table.without([found]), cells.as_text(series).to_numpy()


class Labelled:
    """Batches of (X, y, sample_weight, groups, chosen) as `Examples`, if they have a label.

    The last three may be left off, and the middle three may each name a column of X. It can be
    read again, and gives its notes only once.
    """

    def __init__(
        self,
        batches: Iterable[tuple[Any, ...]],
        table_of: Callable[[Any], Table],
        classes: np.ndarray | None = None,
    ):
        self._batches, self._table_of, self._classes = batches, table_of, classes
        self._said: set[str] = set()
        self.n_items = 0
        """With or without a label, so far."""

    def note(self, *texts: str) -> None:
        note(*(text for text in texts if text not in self._said))
        self._said.update(texts)

    def _examples(self, table: Table, y: Any, weights: Any, groups: Any) -> tuple[Examples, Any]:
        """Also the rows that have no label."""
        target: str | None
        if isinstance(y, str):
            target, table, y = _label_column(table, y)
        else:
            target = name if isinstance(name := getattr(y, "name", None), str) and name else None
        labels, has_label = label_values(y, self._classes, table.options.missing)
        if len(table) != len(has_label):
            raise InputError(f"X has {len(table)} rows, but y has {len(has_label)} labels.")
        if target is not None and target in (g for g in (weights, groups) if isinstance(g, str)):
            raise InputError(f"{target!r} holds the labels, and cannot be the weights or groups.")
        jobs = ((groups, GROUPS), (weights, WEIGHTS))
        set_aside = {table.find(given): job for given, job in jobs if isinstance(given, str)}
        kept = table if has_label.all() else table.take(has_label)
        weights = (
            _weights(kept, weights)
            if isinstance(weights, str)
            else _weights(table, weights)[has_label]
        )
        places = self.n_items + np.flatnonzero(has_label)
        rest = (weights, _groups(table, groups)[has_label], places, target, set_aside)
        return Examples(kept, labels, *rest), table.rows[~has_label]

    def __iter__(self) -> Iterator[Examples]:
        unlabelled, count, self.n_items = list[int](), 0, 0
        for batch in self._batches:
            X, y, weights, groups, chosen = (*batch, None, None, None)[:5]
            self.note(*(table := with_marks(self._table_of(X))).notes)
            table = table if chosen is None else table.also_chosen(_flags(chosen, len(table)))
            examples, rows = self._examples(table, y, weights, groups)
            unlabelled, count = [*unlabelled, *rows[:_ROWS_NAMED]][:_ROWS_NAMED], count + len(rows)
            self.n_items += len(table)
            if len(examples):
                yield examples
        if not self.n_items:
            raise InputError("The data has no rows. Give some items, each with its label.")
        if count == self.n_items:
            raise InputError("No row has a label: Input y contains NaN or blanks throughout.")
        if count:
            where = f"{', '.join(map(str, unlabelled))}{', ...' * (count > _ROWS_NAMED)}"
            self.note(
                f"Left out {counted(count, 'row')} with no label (row{'s' * (count > 1)} {where})."
            )

    def whole(self) -> Examples:
        return Examples.joined(list(self))
