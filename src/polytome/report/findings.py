"""What a model did on some labelled items."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from polytome.data.images import Images
from polytome.data.labels import label_values, match_labels
from polytome.data.table import Table
from polytome.decisions import metrics
from polytome.decisions.policy import percent
from polytome.decisions.tally import Tally
from polytome.errors import InputError
from polytome.estimators.base import BaseClassifier
from polytome.estimators.fitted import Fitted
from polytome.report.cases import Case, WrongAnswers
from polytome.report.importance import column_importance
from polytome.report.wording import promise_in_words

_SCORES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "ece": "Calibration error",
}


class Findings:
    """Fed with `add`, a batch at a time, before anything is asked of it."""

    def __init__(self, fitted: Fitted, items: Table | Images, out_of_fold: bool = False):
        """For a table, any sample of its rows will do as `items`."""
        self.fitted, self.items, self.out_of_fold = fitted, items, out_of_fold
        self.tally = Tally(fitted.promise, len(fitted.classes))
        self.notes = list(fitted.promise.notes)
        self._wrong = WrongAnswers(fitted.classes)

    def add(
        self,
        probabilities: np.ndarray,
        novelty: np.ndarray,
        labels: np.ndarray,
        names: np.ndarray,
        positions: np.ndarray,
    ) -> np.ndarray:
        """`positions` say where images are in `items`. Returns the labels that the model lacks."""
        codes = match_labels(labels, self.fitted.classes)
        self._wrong.add(self.tally.add(probabilities, codes, novelty), names, labels, positions)
        return labels[codes < 0]

    @functools.cached_property
    def metrics(self) -> metrics.Metrics:
        return metrics.measure(self.tally, self.fitted.classes.tolist())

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
        return metrics.broken_promises(self.tally, self.fitted.classes.tolist())

    @functools.cached_property
    def mistakes(self) -> list[Case]:
        """The most confident wrong answers."""
        return self._wrong.surest()

    @functools.cached_property
    def suspects(self) -> list[Case]:
        """The labels that the model confidently disputes, the most doubtful first."""
        return self._wrong.suspects(self.tally.totals.classes[1])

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
    outputs, findings = model.outputs(items), Findings(model.fitted_, items)
    positions = np.arange(len(items))
    findings.add(outputs.probabilities, outputs.novelty, values, positions + 1, positions)
    return findings
