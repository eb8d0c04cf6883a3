"""What a model did on some labelled items."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.data.images import Images
from polytome.data.labels import label_values, match_labels
from polytome.data.table import Table
from polytome.decisions import metrics
from polytome.decisions.policy import percent
from polytome.errors import InputError
from polytome.estimators.base import BaseClassifier
from polytome.estimators.fitted import Fitted
from polytome.report.importance import column_importance
from polytome.report.wording import promise_in_words

CASES_SHOWN = 24
_SCORES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "ece": "Calibration error",
}


@dataclass(frozen=True)
class Case:
    item: int | str
    """The row number or the file name."""
    label: str
    prediction: str
    confidence: float
    label_probability: float
    position: int


@dataclass(frozen=True)
class Findings:
    fitted: Fitted
    outcomes: metrics.Outcomes
    names: np.ndarray
    items: Table | Images
    """For a table, any sample of its rows will do."""
    positions: np.ndarray
    """Where each outcome's image is in `items`."""
    notes: Sequence[str] = ()
    out_of_fold: bool = False
    new_labels: Sequence[Any] | np.ndarray = ()
    """In order, the labels of the outcomes whose class the model lacks."""

    @functools.cached_property
    def metrics(self) -> metrics.Metrics:
        return metrics.measure(self.outcomes, self.fitted.promise, self.fitted.classes.tolist())

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        """For a table, each column's effect; for images, each feature group's share."""
        if isinstance(self.items, Table):
            return column_importance(self.fitted, self.items)
        return dict(self.fitted.training.feature_shares)

    @functools.cached_property
    def broken_promises(self) -> list[str]:
        if self.out_of_fold:
            return []
        return metrics.broken_promises(
            self.outcomes, self.fitted.promise, self.fitted.classes.tolist()
        )

    def _cases(self, rows: np.ndarray) -> list[Case]:
        e, classes = self.outcomes.evidence, self.fitted.classes
        new = dict(zip(np.flatnonzero(e.labels < 0), self.new_labels, strict=True))
        return [
            Case(
                self.names[row : row + 1].tolist()[0],
                str(new.get(row, classes[e.labels[row]])),
                str(classes[e.predictions[row]]),
                float(e.confidence[row]),
                float(e.true_probability[row]),
                int(self.positions[row]),
            )
            for row in rows
        ]

    @functools.cached_property
    def mistakes(self) -> list[Case]:
        """The most confident wrong answers."""
        evidence = self.outcomes.evidence
        wrong = np.flatnonzero(evidence.wrong)
        return self._cases(
            wrong[np.argsort(-evidence.confidence[wrong], kind="stable")][:CASES_SHOWN]
        )

    @functools.cached_property
    def suspects(self) -> list[Case]:
        """Every label that the model confidently disputes, the most doubtful first."""
        rows = metrics.disputed(self.outcomes.evidence)
        return self._cases(rows[self.outcomes.evidence.labels[rows] >= 0])

    @property
    def headline(self) -> str:
        m = self.metrics
        if m.accepted_error is None:
            return (
                "Sorts nothing alone: a person should look at every item. "
                f"Its best guess is right {percent(m.accuracy)} of the time."
            )
        wrong = f"{'an estimated ' * self.out_of_fold}{percent(m.accepted_error)} wrong"
        return (
            f"Sorts {percent(m.accepted)} alone, with {wrong}. "
            f"A person looks at the rest: "
            f"{percent(m.unsure)} unsure and {percent(m.unknown)} unknown."
        )

    @property
    def basis(self) -> str:
        if self.out_of_fold:
            return f"Estimated by cross-validation, on {self.metrics.items:,} held-out items."
        return f"Measured on {self.metrics.items:,} labelled items."

    @property
    def promise(self) -> str:
        return promise_in_words(self.fitted)

    def score_rows(self) -> list[tuple[str, str, str]]:
        """Each score's name, value and 95% interval, as text."""
        rows = []
        for name, title in _SCORES.items():
            form = "{:.2%}" if name.endswith("accuracy") else "{:.4f}"
            low, high = map(form.format, self.metrics.intervals[name])
            rows.append((title, form.format(getattr(self.metrics, name)), f"{low} to {high}"))
        return rows

    def as_json(self) -> dict[str, Any]:
        def cases(some: Sequence[Case]) -> list[dict[str, Any]]:
            return [{k: v for k, v in vars(case).items() if k != "position"} for case in some]

        def records(array: np.ndarray, *names: str) -> list[dict[str, float | None]]:
            rows = array.astype(object)
            rows[np.isnan(array)] = None
            return [dict(zip(names, row, strict=True)) for row in rows.tolist()]

        m, curves = self.metrics, self.fitted.training.curves
        return dataclasses.asdict(m) | {
            "summary": self.headline,
            "basis": "estimated" if self.out_of_fold else "measured",
            "promise": self.promise,
            "promise_basis": self.fitted.evidence.basis,
            "broken_promises": self.broken_promises,
            "classes": self.fitted.classes.tolist(),
            "confusion": m.confusion.tolist(),
            "reliability": records(m.reliability, "confidence", "accuracy", "items"),
            "error_curve": records(m.error_curve, "accepted", "error"),
            "training_curves": {
                n: records(c, "step", "training", "held_out") for n, c in curves.items()
            },
            "importance": self.importance,
            "worst_mistakes": cases(self.mistakes),
            "suspect_labels": cases(self.suspects[:1000]),
            "notes": list(self.notes),
        }


def evaluate(model: BaseClassifier, X: Any, y: Any) -> Findings:
    """Score a fitted classifier on labelled items, for the plots and `write_report`."""
    values, items = label_values(y, model.classes_), model.items(X)
    if len(items) != len(values) or not len(items):
        raise InputError(f"Give items, each with a label. X has {len(items)}, and y {len(values)}.")
    outputs, labels = model.outputs(items), match_labels(values, model.classes_)
    outcomes = metrics.Outcomes.of(
        outputs.probabilities, labels, outputs.novelty, outputs.candidates
    )
    positions, notes = np.arange(len(items)), model.fitted_.promise.notes
    return Findings(
        model.fitted_,
        outcomes,
        positions + 1,
        items,
        positions,
        notes,
        new_labels=values[labels < 0],
    )
