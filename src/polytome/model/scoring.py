"""The one loop that runs a model over batches of items."""

import collections
import functools
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from polytome.data.table import Table
from polytome.decisions.promise import Promise
from polytome.decisions.thresholds import Scores
from polytome.errors import InputError, note
from polytome.inputs.remarks import Remarks
from polytome.inputs.schema import Values
from polytome.model.fitted import Model
from polytome.model.predictions import Identities, Predictions
from polytome.runtime.context import Cluster, Progress, no_progress
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.threads import two_at_a_time

_Read = tuple[Values, Remarks]
_Scored = tuple[Scores, Remarks, Identities | None, np.ndarray | None]

_PROBABILITIES_AT_ONCE = 2**21
"""A narrow table with many classes is far larger on the way out than on the way in."""
_FILE_BYTES_AT_ONCE = 2**23
_ROWS_READ_AT_ONCE = 4096


def part_size(model: Model) -> int:
    size = _PROBABILITIES_AT_ONCE // len(model.classes)
    if model.schema.reads_files:
        return 32 * int(np.clip(_FILE_BYTES_AT_ONCE // (32 * model.schema.bytes_per_item), 1, 32))
    return size


def _read(model: Model, table: Table) -> _Read:
    return model.schema.read(table, model.schema.locate(table, model.settings.name))


class _Work(NamedTuple):
    model: Model
    identify: bool
    uncertainty: bool

    def score(self, read: _Read, cache: FeatureCache | None = None) -> _Scored:
        model, (values, remarks) = self.model, read
        condensed = model.runner.condensed(values, cache)
        scores, places = model.runner.placed(condensed, self.identify)
        identities = Identities(model.fingerprints(values), places) if self.identify else None
        shares = model.epistemic_shares(condensed) if self.uncertainty else None
        return scores, remarks, identities, shares

    def read_and_score(self, table: Table) -> _Scored:
        return self.score(_read(self.model, table))


def in_parts(model: Model, table: Table) -> Iterator[Table]:
    """Small enough that their values and features fit in memory."""
    return table.parts(min(part_size(model), _ROWS_READ_AT_ONCE))


def read_parts(model: Model, table: Table) -> Iterator[Values]:
    """The values of a bounded number of items at a time, all of which must be readable."""
    seen = Remarks()
    for part in in_parts(model, table):
        values, remarks = _read(model, part)
        if remarks.unreadable:
            raise InputError(next(iter(remarks.unreadable.values())))
        seen.add(remarks)
        yield values
    note(*seen.notes)


class Scoring:
    """One pass of a model over some items. `remarks` gathers what reading them showed."""

    def __init__(
        self,
        model: Model,
        promise: Promise | None = None,
        *,
        identify: bool = False,
        uncertainty: bool = False,
        remember: bool = False,
        cluster: Cluster | None = None,
        progress: Progress | None = None,
    ):
        """With `identify`, the predictions carry their items' identities, and so on.

        With `remember`, photos go through the feature cache. That is for labelled ones, which are
        likely to come again.
        """
        self._cache = FeatureCache(time.time()) if remember and model.schema.reads_files else None
        self._model, self._promise = model, promise or model.promise
        self._work = _Work(model, identify, uncertainty)
        self._cluster, self._progress = cluster, progress or no_progress
        self.remarks = Remarks()

    def _results(self, parts: Iterator[Table]) -> Iterator[_Scored]:
        if self._cluster is not None:
            return self._cluster.map(self._work.read_and_score, map(Table.in_memory, parts))
        read = functools.partial(_read, self._model)
        # Files are decoded while the model runs on the ones before.
        reads = (two_at_a_time if self._model.schema.reads_files else map)(read, parts)
        return (self._work.score(each, self._cache) for each in reads)

    def tagged[Tag](
        self, batches: Iterable[tuple[Tag, Table]]
    ) -> Iterator[tuple[Tag, slice, Predictions]]:
        """Predictions in order, each with its batch's tag and the rows of it that they cover."""
        waiting: collections.deque[tuple[Tag, int, int, Table]] = collections.deque()
        size = part_size(self._model)

        def parts() -> Iterator[Table]:
            for tag, table in batches:
                for index, part in enumerate(self._model.schema.with_photos(table).parts(size)):
                    waiting.append((tag, index * size, len(table), part))
                    yield part

        for scores, remarks, identities, shares in self._results(parts()):
            tag, start, total, part = waiting.popleft()
            self.remarks.add(remarks)
            if self._model.schema.reads_files:
                self._progress("Images", start + len(part), total)
            predictions = Predictions(
                self._model, part, scores, remarks, self._promise, identities, shares
            )
            yield tag, slice(start, start + len(part)), predictions

    def __call__(self, tables: Iterable[Table]) -> Iterator[Predictions]:
        """At least one for each table."""
        return (predictions for _, _, predictions in self.tagged((None, each) for each in tables))
