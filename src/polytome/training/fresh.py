"""Running a fitted model over labelled items, as evaluating and certifying both do."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from polytome.errors import note
from polytome.model.fitted import Model
from polytome.model.predictor import Outputs
from polytome.model.scoring import Scoring
from polytome.runtime.context import Progress
from polytome.training.examples import Examples, Labelled


class ScoredExamples:
    """Gives the readable examples a part at a time, with their outputs and fingerprints."""

    def __init__(self, model: Model, batches: Iterable[tuple[Any, ...]], progress: Progress | None):
        self._labelled = Labelled(batches, model.schema.table, model.classes)
        self.scoring = Scoring(model, identify=True, progress=progress)

    def __iter__(self) -> Iterator[tuple[Examples, Outputs, np.ndarray]]:
        tagged = ((examples, examples.table) for examples in self._labelled)
        for examples, rows, predictions in self.scoring.tagged(tagged):
            note(*(f"{why} It is left out." for why in predictions.remarks.unreadable.values()))
            ok, fingerprints = predictions.readable, predictions.fingerprints
            assert fingerprints is not None
            if ok.any():
                outputs = Outputs(*(array[ok] for array in predictions.outputs))
                yield examples.take(rows).where(ok), outputs, fingerprints[ok]
