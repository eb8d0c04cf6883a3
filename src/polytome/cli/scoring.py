"""Running a model over a stream of items, keeping count of what the user should hear about."""

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from polytome.cli import console
from polytome.data.images import Images, readable_mask
from polytome.data.schema import OTHER, Schema
from polytome.data.table import Table
from polytome.decisions.policy import Thresholds
from polytome.estimators.base import BaseClassifier
from polytome.estimators.context import Cluster
from polytome.estimators.predictor import Outputs

Tag = TypeVar("Tag")
_PROBABILITIES_AT_ONCE = 2**21
_IMAGES_IN_A_TASK = 32


@dataclass(frozen=True)
class Scored:
    outputs: Outputs
    problems: dict[int, str]
    unseen: np.ndarray
    """For each category, how many of its values training never saw."""
    fingerprints: np.ndarray

    @property
    def readable(self) -> np.ndarray:
        return readable_mask(len(self.fingerprints), self.problems)


def _score(
    model: BaseClassifier, thresholds: Thresholds | None, items: Table | Images
) -> Iterator[Scored]:
    # A narrow table with many classes is far larger on the way out than on the way in.
    size = _PROBABILITIES_AT_ONCE // len(model.classes_)
    for batch, problems in model.batches(items):
        for start in range(0, max(len(batch[0]), 1), size):
            arrays = [array[start : start + size] for array in batch]
            unseen = (arrays[1] == OTHER).sum(axis=0) if isinstance(items, Table) else np.zeros(0)
            outputs = model.fitted_.runner(arrays, thresholds)
            yield Scored(outputs, problems, unseen, model.fingerprints(*arrays))


def _score_all(*arguments: object) -> list[Scored]:
    return list(_score(*arguments))  # type: ignore[arg-type]


class Scorer:
    def __init__(
        self,
        model: BaseClassifier,
        thresholds: Thresholds | None = None,
        cluster: Cluster | None = None,
    ):
        self._model, self._thresholds, self._cluster = model, thresholds, cluster
        self._unseen: np.ndarray | int = 0

    def _results(
        self, tagged: Iterable[tuple[Tag, Table | Images]]
    ) -> Iterator[tuple[Tag, int, Iterable[Scored]]]:
        """Each tag, with the position at which the results start."""
        if self._cluster is None:
            for tag, items in tagged:
                yield tag, 0, _score(self._model, self._thresholds, items)
            return
        waiting: collections.deque[tuple[Tag, int]] = collections.deque()

        def parts() -> Iterator[Table | Images]:
            for tag, items in tagged:
                if isinstance(items, Table):
                    waiting.append((tag, 0))
                    yield items
                    continue
                for index, part in enumerate(items.parts(_IMAGES_IN_A_TASK)):
                    waiting.append((tag, index * _IMAGES_IN_A_TASK))
                    yield part.in_memory()

        work = functools.partial(_score_all, self._model, self._thresholds)
        for results in self._cluster.map(work, parts()):
            yield *waiting.popleft(), results

    def __call__(
        self, tagged: Iterable[tuple[Tag, Table | Images]], n_images: int = 0
    ) -> Iterator[tuple[Tag, slice, Scored]]:
        """Results in order, each with its items' tag and the rows of them that it covers."""
        with console.progress() if n_images else contextlib.nullcontext() as progress:
            for tag, first, results in self._results(tagged):
                start = first
                for scored in results:
                    console.note(*scored.problems.values())
                    self._unseen += scored.unseen
                    rows = slice(start, start := start + len(scored.fingerprints))
                    if progress:
                        progress("Images", start, n_images)
                    yield tag, rows, scored

    @property
    def notes(self) -> list[str]:
        schema = self._model.fitted_.schema
        columns = schema.categories if isinstance(schema, Schema) else []
        return [
            f"{count:,} values of {column.name!r} were unseen, or too rare to learn, in training. "
            "They are read as an average value."
            for column, count in zip(columns, np.atleast_1d(self._unseen), strict=False)
            if count
        ]
