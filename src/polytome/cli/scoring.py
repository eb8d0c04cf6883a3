"""Running a model over a stream of items, keeping count of what the user should hear about."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polytome.cli import console
from polytome.data.images import ImageFormat, Images
from polytome.data.schema import OTHER, Schema
from polytome.data.table import Table
from polytome.decisions.policy import Thresholds
from polytome.estimators.fitted import Fitted
from polytome.estimators.predictor import Outputs

_IMAGES_AT_ONCE = 32


@dataclass(frozen=True)
class Scored:
    rows: slice
    arrays: tuple[np.ndarray, ...]
    outputs: Outputs
    readable: np.ndarray


class Scorer:
    def __init__(self, fitted: Fitted, thresholds: Thresholds | None = None):
        self._fitted, self._thresholds = fitted, thresholds
        self._unseen: Counter[str] = Counter()

    def __call__(self, items: Table | Images) -> Iterator[Scored]:
        schema, run = self._fitted.schema, self._fitted.runner
        if isinstance(items, Table):
            assert isinstance(schema, Schema)
            rows = schema.read(items)
            for column, codes in zip(schema.categories, rows.codes.T, strict=True):
                self._unseen[column.name] += int((codes == OTHER).sum())
            arrays, everything = (rows.numbers, rows.codes), np.ones(len(rows), bool)
            yield Scored(slice(len(rows)), arrays, run(arrays, self._thresholds), everything)
            return
        assert isinstance(schema, ImageFormat)
        with console.progress() as progress:
            for index, batch in enumerate(items.decoded(schema, _IMAGES_AT_ONCE)):
                console.note(*batch.problems.values())
                start = index * _IMAGES_AT_ONCE
                stop, outputs = start + len(batch.pixels), run([batch.pixels], self._thresholds)
                progress("Images", stop, len(items))
                yield Scored(slice(start, stop), (batch.pixels,), outputs, batch.readable)

    @property
    def notes(self) -> list[str]:
        return [
            f"{count:,} values of {name!r} were unseen, or too rare to learn, in training. "
            "They are read as an average value."
            for name, count in self._unseen.items()
            if count
        ]
