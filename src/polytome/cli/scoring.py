"""Running a model over a stream of items, keeping count of what the user should hear about."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polytome.cli import console
from polytome.data.images import Images
from polytome.data.schema import OTHER, Schema
from polytome.data.table import Table
from polytome.decisions.policy import Thresholds
from polytome.estimators.base import BaseClassifier
from polytome.estimators.predictor import Outputs


@dataclass(frozen=True)
class Scored:
    rows: slice
    arrays: tuple[np.ndarray, ...]
    outputs: Outputs
    readable: np.ndarray


class Scorer:
    def __init__(self, model: BaseClassifier, thresholds: Thresholds | None = None):
        self._model, self._thresholds = model, thresholds
        self._unseen: Counter[str] = Counter()

    def __call__(self, items: Table | Images) -> Iterator[Scored]:
        fitted, start = self._model.fitted_, 0
        with console.progress() as progress:
            for arrays, problems in self._model.batches(items):
                console.note(*problems.values())
                size, outputs = len(arrays[0]), fitted.runner(arrays, self._thresholds)
                if isinstance(fitted.schema, Schema):
                    for column, codes in zip(fitted.schema.categories, arrays[1].T, strict=True):
                        self._unseen[column.name] += int((codes == OTHER).sum())
                else:
                    progress("Images", start + size, len(items))
                readable = ~np.isin(np.arange(size), list(problems))
                yield Scored(slice(start, start + size), arrays, outputs, readable)
                start += size

    @property
    def notes(self) -> list[str]:
        return [
            f"{count:,} values of {name!r} were unseen, or too rare to learn, in training. "
            "They are read as an average value."
            for name, count in self._unseen.items()
            if count
        ]
