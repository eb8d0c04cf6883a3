"""The whole fit, so that the page's figures are the saved model's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from polytome.data.options import ReadOptions
from polytome.data.paths import are_images, read_labelled
from polytome.data.table import Table
from polytome.decisions.intervals import Interval
from polytome.decisions.policy import SETTINGS, Policy
from polytome.errors import InputError, listed
from polytome.estimators.base import BaseClassifier
from polytome.estimators.columns import as_names
from polytome.estimators.images import ImageClassifier
from polytome.estimators.persistence import load
from polytome.estimators.tables import Classifier
from polytome.report.evaluation import held_out_findings
from polytome.runtime.context import FitContext
from polytome.training.examples import Labelled
from polytome.training.streaming import Survey

_COLUMN_PARAMETERS = ("ignore", "categorical", "use", "text", "image")


@dataclass(frozen=True)
class Refit:
    """What stays the same from one fit to the next."""

    model: Path | None = None
    """Whose settings are kept."""
    training: Sequence[Path] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    parameters: dict[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        """Now, rather than at the first fit."""
        if self.training:
            are_images(self.training)
        if strangers := self.parameters.keys() - ImageClassifier().get_params().keys():
            raise InputError(f"There is no setting {listed(strangers)}.")
        limits = {n: v for n, v in self.parameters.items() if n in SETTINGS and isinstance(v, Real)}
        Policy().changed([], np.zeros(0), **limits)


@dataclass(frozen=True)
class Figures:
    items: int = 0
    """That could judge. With none, there is no figure."""
    accepted: float = 0
    accepted_interval: Interval | None = None
    error: float | None = None
    """Among the accepted."""
    error_interval: Interval | None = None
    accuracy: float = 0
    accuracy_interval: Interval | None = None
    limit: float = 1
    advice: tuple[str, ...] = ()
    suspects: tuple[tuple[int | str, str, float], ...] = ()
    """Each one's row number or file, with the class that it seems to be and its probability."""


def _batches(how: Refit, labels: Path) -> list[tuple[Table, str]]:
    """With the columns that all have, as the service keeps whichever were sent to it."""
    tables, batches = list(read_labelled([labels, *how.training], how.options, True)), []
    for table in tables:
        target = table.label_column or table.find(tables[0].label_column or "")
        others = (name for name in table.columns if name != target)
        lacked = [name for name in others if not all(each.match(name) for each in tables)]
        batches.append((table.without(lacked), target))
    return batches


def _estimator(how: Refit, table: Table, has_photos: bool) -> BaseClassifier:
    fresh = (ImageClassifier if has_photos else Classifier)(random_state=0)
    estimator = fresh if how.model is None else clone(load(how.model))
    estimator.set_params(**how.parameters)
    for name in _COLUMN_PARAMETERS:
        names = as_names(getattr(estimator, name))
        present = [each for each in names if not isinstance(each, str) or table.match(each)]
        estimator.set_params(**{name: present or None})
    return estimator


def refit(how: Refit, labels: Path, output: Path, has_photos: bool) -> Figures:
    batches = _batches(how, labels)
    estimator = _estimator(how, batches[0][0], has_photos)
    survey = Survey.in_memory(Labelled(batches, estimator.table_of))
    estimator.fit_survey(survey, FitContext()).save(output)
    model, held = estimator.fitted_, estimator.out_of_fold_
    if not len(held.rows):
        return Figures()
    findings = held_out_findings(model, held, survey.sample.items_at)
    m, ends = findings.metrics, findings.metrics.intervals
    return Figures(
        m.items,
        *(m.accepted, ends["accepted"]),
        *(m.accepted_error, ends["accepted_error"]),
        *(m.accuracy, ends["accuracy"]),
        model.promise.max_error,
        model.promise.error_notes,
        tuple((case.item, case.prediction, case.confidence) for case in findings.suspects),
    )
