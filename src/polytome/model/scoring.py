"""The one loop that runs a model over batches of items."""

import collections
import functools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from polytome.data.table import Table
from polytome.decisions.promise import Promise
from polytome.decisions.thresholds import Scores
from polytome.inputs.remarks import Remarks
from polytome.inputs.schema import Values
from polytome.model.fitted import Model
from polytome.model.predictions import Identities, Predictions
from polytome.runtime.context import Cluster, Progress, no_progress
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.threads import two_at_a_time

_Read = tuple[Values, Remarks]
_Scored = tuple[Scores, Remarks, Identities | None]

_PROBABILITIES_AT_ONCE = 2**21
"""A narrow table with many classes is far larger on the way out than on the way in."""
_FILE_BYTES_AT_ONCE = 2**23


def _part_size(model: Model) -> int:
    size = _PROBABILITIES_AT_ONCE // len(model.classes)
    if model.schema.reads_files:
        return 32 * int(np.clip(_FILE_BYTES_AT_ONCE // (32 * model.schema.bytes_per_item), 1, 32))
    return size


def _read(model: Model, table: Table) -> _Read:
    return model.schema.read(table, model.schema.locate(table, model.settings.name))


def _score(model: Model, identify: bool, read: _Read, cache: FeatureCache | None = None) -> _Scored:
    values, remarks = read
    scores, places = model.runner.placed(values, identify, cache)
    return scores, remarks, Identities(model.fingerprints(values), places) if identify else None


def _read_and_score(model: Model, identify: bool, table: Table) -> _Scored:
    return _score(model, identify, _read(model, table))


class Scoring:
    """One pass of a model over some items. `remarks` gathers what reading them showed."""

    def __init__(
        self,
        model: Model,
        promise: Promise | None = None,
        *,
        identify: bool = False,
        remember: bool = False,
        cluster: Cluster | None = None,
        progress: Progress | None = None,
    ):
        """With `identify`, the predictions carry their items' identities.

        With `remember`, photos go through the feature cache. That is for labelled ones, which are
        likely to come again.
        """
        self._cache = FeatureCache(time.time()) if remember and model.schema.reads_files else None
        self._model, self._how, self._promise = model, (model, identify), promise or model.promise
        self._cluster, self._progress = cluster, progress or no_progress
        self.remarks = Remarks()

    def _results(self, parts: Iterator[Table]) -> Iterator[_Scored]:
        if self._cluster is not None:
            work = functools.partial(_read_and_score, *self._how)
            return self._cluster.map(work, map(Table.in_memory, parts))
        read = functools.partial(_read, self._model)
        # Files are decoded while the model runs on the ones before.
        reads = (two_at_a_time if self._model.schema.reads_files else map)(read, parts)
        return (_score(*self._how, each, self._cache) for each in reads)

    def tagged[Tag](
        self, batches: Iterable[tuple[Tag, Table]]
    ) -> Iterator[tuple[Tag, slice, Predictions]]:
        """Predictions in order, each with its batch's tag and the rows of it that they cover."""
        waiting: collections.deque[tuple[Tag, int, int, Table]] = collections.deque()
        size = _part_size(self._model)

        def parts() -> Iterator[Table]:
            for tag, table in batches:
                for index, part in enumerate(self._model.schema.with_photos(table).parts(size)):
                    waiting.append((tag, index * size, len(table), part))
                    yield part

        for scores, remarks, identities in self._results(parts()):
            tag, start, total, part = waiting.popleft()
            self.remarks.add(remarks)
            if self._model.schema.reads_files:
                self._progress("Images", start + len(part), total)
            predictions = Predictions(self._model, part, scores, remarks, self._promise, identities)
            yield tag, slice(start, start + len(part)), predictions

    def __call__(self, tables: Iterable[Table]) -> Iterator[Predictions]:
        """At least one for each table."""
        return (predictions for _, _, predictions in self.tagged((None, each) for each in tables))
