"""Rows in the order of time, which are validated on blocks of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from polytome.data.table import Table
from polytome.errors import InputError, option
from polytome.inputs.base import Input, LeftOut
from polytome.inputs.column import Column, Reading
from polytome.inputs.date_encoder import DateEncoder, dates_among, days_of
from polytome.inputs.date_number import DateNumber
from polytome.inputs.number import Number
from polytome.inputs.recognition import ONLY_ORDER, time_input
from polytome.inputs.schema import Schema

_FEWEST_ROWS, _FEWEST_TIMES = 30, 10
_IN_ORDER = 0.98
"""Of the correlation between a row's place in time and in the file, as logs are a little mixed."""
_WINDOWS_A_CLASS, _RUNS_A_CLASS, _STRAY_LABELS = 40, 2, 0.2
_LONG_RUNS = 0.25
"""Labels change this seldom, against chance, in a recording of states that last."""
_STEPS_A_RESTART = 20
_BATCHES = 40


def is_in_order(values: np.ndarray, strictly: bool = False) -> bool:
    """Rising or falling: on the whole; or `strictly`, at nearly every step, as when one device's
    rows follow another's."""
    known = values[~np.isnan(values)]
    if len(known) < max(_FEWEST_ROWS, len(values) / 2):
        return False
    if strictly:
        steps = np.diff(known)
        rising, falling = (steps > 0).sum(), (steps < 0).sum()
        return max(rising, falling) >= max(_FEWEST_TIMES, _STEPS_A_RESTART * min(rising, falling))
    if len(np.unique(known)) < _FEWEST_TIMES:
        return False
    return abs(np.corrcoef(rankdata(known), np.arange(len(known)))[0, 1]) > _IN_ORDER


def is_sorted_by_class(labels: np.ndarray) -> bool:
    """Whether each class is one or two runs of rows, but for a few strays."""
    n_rows, totals = len(labels), np.bincount(labels)
    if n_rows < _FEWEST_ROWS:
        return False
    windows = np.arange(n_rows) * min(n_rows, _WINDOWS_A_CLASS * len(totals)) // n_rows
    pairs, counts = np.unique(windows * len(totals) + labels, return_counts=True)
    order = np.lexsort((counts, pairs // len(totals)))
    commonest = order[np.append(np.diff(pairs[order] // len(totals)) > 0, True)]
    runs = 1 + np.count_nonzero(np.diff(pairs[commonest] % len(totals)))
    strays = n_rows - counts[commonest].sum()
    few_runs = runs <= min(_RUNS_A_CLASS * len(totals), n_rows / 4)
    return bool(few_runs and strays <= _STRAY_LABELS * (n_rows - totals.max()))


def follows_rows(values: np.ndarray, labels: np.ndarray) -> bool:
    """Even within classes, where a real measurement in a file sorted by class would not."""
    commonest = np.argsort(-np.bincount(labels))[:2]
    within = (is_in_order(values[labels == label]) for label in commonest)
    return is_in_order(values, strictly=True) or (is_in_order(values) and all(within))


def _has_long_runs(labels: np.ndarray) -> bool:
    by_chance = len(labels) * (1 - ((np.bincount(labels) / len(labels)) ** 2).sum())
    return bool(np.count_nonzero(np.diff(labels)) < _LONG_RUNS * by_chance)


def times_of(inputs: Sequence[Any], table: Table) -> np.ndarray:
    reading = Reading(table)
    return days_of(
        {each.part: each.read(Column(reading, table.find(each.name))) for each in inputs}
    )


@dataclass(frozen=True)
class Timeline:
    inputs: Sequence[Input]
    """One that gives the time, or the parts of a date."""
    times: np.ndarray
    """Of the training rows."""

    def within_holdout(self, held: np.ndarray) -> Callable[[Table], np.ndarray]:
        """Says which other rows lie between two neighbouring ones that are held out."""
        order = np.argsort(self.times, kind="stable")
        ordered, is_held = self.times[order], np.pad(np.isin(order, held), 1)

        def between(table: Table) -> np.ndarray:
            places = np.searchsorted(ordered, times := times_of(self.inputs, table))
            return is_held[places] & is_held[places + 1] & ~np.isnan(times)

        return between


def _dates(schema: Schema) -> list[list[Input]]:
    inputs = [each for each in schema.columns if each.encoder is DateEncoder]
    return [[inputs[position] for position in own] for own in dates_among(inputs)]


def _candidates(schema: Schema, table: Table, labels: np.ndarray) -> Iterator[Timeline]:
    left_out = (name for name, reason in schema.left_out if reason == ONLY_ORDER)
    for inputs in (*_dates(schema), *(_named(schema, table, name) for name in left_out)):
        times = times_of(inputs, table)
        if is_in_order(times) or is_in_order(times, strictly=True):
            yield Timeline(inputs, times)
    if len(schema.columns) > 1 and _has_long_runs(labels) and not is_sorted_by_class(labels):
        for count in (DateNumber(**vars(e)) for e in schema.columns if type(e) is Number):
            if is_in_order(times := times_of([count], table), strictly=True):
                yield Timeline([count], times)


def _named(schema: Schema, table: Table, name: str) -> list[Input]:
    for inputs in _dates(schema):
        if name in (each.name for each in inputs):
            return inputs
    if isinstance(found := time_input(Column(Reading(table), name)), LeftOut):
        raise InputError(
            f"{name!r} cannot give the order of the rows, as {found.reason}. Name another column "
            f"with {option('time')}."
        )
    return [found]


def find_timeline(
    schema: Schema, table: Table, labels: np.ndarray, named: str | int | None
) -> Timeline | None:
    """The column that was named, or else the finest one that the file is in order of."""
    if named is not None:
        return Timeline(inputs := _named(schema, table, table.find(named)), times_of(inputs, table))
    found = _candidates(schema, table, labels)
    return max(found, key=lambda timeline: len(np.unique(timeline.times)), default=None)


def moments(times: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's place in time, from 0 to 1, which its group shares.

    Classes that were collected one after another each have their own.
    """
    luck = np.random.default_rng(0).random(len(times))
    # Rows with no time are spread through it.
    known = times[~np.isnan(times)]
    times = np.where(np.isnan(times), known[(luck * len(known)).astype(int)], times)
    apart = is_sorted_by_class(labels[np.lexsort((luck, times))])
    places = np.zeros(len(times))
    for rows in [labels == label for label in np.unique(labels)] if apart else [slice(None)]:
        places[rows] = (rankdata(times[rows]) - 0.5) / len(times[rows])
    if np.bincount(groups).max() == 1:
        return places
    means = (np.bincount(groups, places) / np.maximum(np.bincount(groups), 1))[groups]
    return (rankdata(means) - 0.5) / len(means)


def stretches(moments: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Numbers for runs of neighbouring rows, each long enough to be one piece of evidence.

    Their length is how many times more the error varies between periods than chance would have it.
    """
    order, n_batches = np.argsort(moments, kind="stable"), min(_BATCHES, len(wrong) // 10)
    length = 1
    if n_batches > 1 and wrong.var() > 0:
        rates = [batch.mean() for batch in np.array_split(wrong[order], n_batches)]
        length = max(1, int(np.var(rates, ddof=1) * len(wrong) / n_batches / wrong.var()))
    return np.argsort(order) // length
