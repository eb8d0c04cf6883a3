"""The scikit-learn interface that every classifier shares."""

import abc
import dataclasses
import numbers
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from polytome.data.labels import encode_labels, label_values, match_labels
from polytome.decisions.policy import DECISIONS, Policy, Thresholds
from polytome.errors import InputError
from polytome.estimators.assembly import Encoded, OutOfFold, Task, assemble
from polytome.estimators.certification import certify
from polytome.estimators.context import Cluster, FitContext, Progress, no_progress
from polytome.estimators.ensemble import Plan
from polytome.estimators.fitted import Fitted
from polytome.estimators.predictor import Outputs
from polytome.estimators.settings import whole_number
from polytome.estimators.weights import checked_sample_weight, group_numbers


def _warn(notes: Sequence[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def _same_length(items: Any, labels: np.ndarray) -> None:
    if len(items) != len(labels):
        raise InputError(f"X has {len(items)} rows, but y has {len(labels)} labels.")


class BaseClassifier(ClassifierMixin, BaseEstimator, abc.ABC):
    """Subclasses say how their input is read, and which model families are trained on it."""

    fitted_: Fitted
    out_of_fold_: OutOfFold

    def __init__(
        self,
        class_weight: Any,
        max_error: Any,
        coverage: float,
        per_class_coverage: bool,
        unknown_rate: float,
        random_state: Any,
    ):
        self.class_weight = class_weight
        self.max_error = max_error
        self.coverage = coverage
        self.per_class_coverage = per_class_coverage
        self.unknown_rate = unknown_rate
        self.random_state = random_state

    @abc.abstractmethod
    def items(self, X: Any) -> Any:
        """`X` as something with a length and a `take` method."""

    @abc.abstractmethod
    def _prepare(self, items: Any, task: Task, context: FitContext) -> tuple[Encoded, Plan]: ...

    @abc.abstractmethod
    def batches(self, items: Any) -> Iterator[tuple[tuple[np.ndarray, ...], dict[int, str]]]:
        """The prediction function's arguments, with the reason for any item that cannot be read.

        There is at least one batch.
        """

    @abc.abstractmethod
    def fingerprints(self, *arrays: np.ndarray) -> np.ndarray: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        progress: Progress | None = None,
        time_limit: float | None = None,
        checkpoints: str | Path | None = None,
        cluster: Cluster | None = None,
    ) -> Self:
        """Train on folds. Rows that share a value of `groups` stay in one fold.

        `time_limit` is in seconds. A fit that was stopped resumes from the `checkpoints` folder.
        """
        context = FitContext.checked(progress, time_limit, checkpoints, cluster)
        return self._fit(X, y, sample_weight, groups, context, self._prepare)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        context: FitContext,
        prepare: Callable[[Any, Task, FitContext], tuple[Encoded, Plan]],
    ) -> Self:
        items, labels = self.items(X), encode_labels(y)
        _same_length(items, labels.codes)
        weights = checked_sample_weight(sample_weight, len(items))
        policy = Policy().changed(labels.classes.tolist(), **self._policy_settings())
        if isinstance(self.random_state, numbers.Integral):
            seed = whole_number("random_state", self.random_state, 0, 2**32 - 1)
        else:
            seed = int(check_random_state(self.random_state).randint(2**31))
        groups = None if groups is None else group_numbers(groups, len(items))
        rows = np.flatnonzero(weights > 0)
        name = getattr(y, "name", None)
        target = name if isinstance(name, str) and name else None
        task = Task(labels, target, weights, groups, self.class_weight, policy, seed).take(rows)
        data, plan = prepare(items if len(rows) == len(items) else items.take(rows), task, context)
        _warn(data.private_notes)
        if data.readable is not None:
            rows, task = rows[data.readable], task.take(data.readable)
        self.fitted_, folded = assemble(data, task, plan, context)
        self.out_of_fold_ = dataclasses.replace(folded, rows=rows[folded.rows])
        self.__dict__.pop("certification_", None)
        return self

    def _policy_settings(self) -> dict[str, Any]:
        names = ("max_error", "coverage", "per_class_coverage", "unknown_rate")
        return {name: getattr(self, name) for name in names}

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.fitted_.classes

    def outputs(self, X: Any, thresholds: Thresholds | None = None) -> Outputs:
        """Probabilities, novelty, decisions and prediction sets, from one pass over `X`."""
        check_is_fitted(self)
        parts = []
        for arrays, problems in self.batches(self.items(X)):
            if problems:
                raise InputError(next(iter(problems.values())))
            parts.append(self.fitted_.runner(arrays, thresholds))
        return Outputs.joined(parts)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        return self.outputs(X).probabilities

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_set(
        self, X: Any, coverage: float | None = None, *, per_class: bool | None = None
    ) -> np.ndarray:
        """Which classes stay possible: sets that hold the true one at the asked rate."""
        check_is_fitted(self)
        promise = self.fitted_.promise_for(coverage=coverage, per_class_coverage=per_class)
        _warn(promise.coverage_notes)
        return self.outputs(X, promise.thresholds).candidates

    def decide(
        self, X: Any, max_error: Any = None, *, unknown_rate: float | None = None
    ) -> np.ndarray:
        """'accept', 'unsure' or 'unknown'. `max_error` is a number, or a dict by class."""
        check_is_fitted(self)
        promise = self.fitted_.promise_for(max_error=max_error, unknown_rate=unknown_rate)
        _warn(promise.error_notes)
        return np.array(DECISIONS)[self.outputs(X, promise.thresholds).decision]

    def novelty(self, X: Any) -> np.ndarray:
        """The distance to the training items, where 1 is an ordinary item's."""
        return self.outputs(X).novelty

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. Labels may take any form that `fit` accepts."""
        labels = match_labels(label_values(y, self.classes_), self.classes_)
        predictions = self.predict_proba(X).argmax(axis=1)
        _same_length(predictions, labels)
        return float(np.average(predictions == labels, weights=sample_weight))

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        progress: Progress | None = None,
        **policy: Any,
    ) -> Self:
        """Certify the policy on fresh labelled items, without retraining.

        Keywords change the policy: `max_error`, `coverage`, `per_class_coverage` and
        `unknown_rate`. `certification_` then says what happened.
        """
        values, items = label_values(y, self.classes_), self.items(X)
        _same_length(items, values)
        if not len(items):
            raise InputError("There are no items to calibrate on.")
        changed = self.fitted_.policy.changed(self.classes_.tolist(), **policy)
        weights = checked_sample_weight(sample_weight, len(items))
        outputs, fingerprints, done = [], [], 0
        for arrays, problems in self.batches(items):
            _warn([f"{reason} It is left out." for reason in problems.values()])
            weights[[done + position for position in problems]] = 0
            outputs.append(self.fitted_.runner(arrays))
            fingerprints.append(self.fingerprints(*arrays))
            done += len(arrays[0])
            (progress or no_progress)("Scoring", done, len(items))
        self.fitted_, self.certification_ = certify(
            self.fitted_,
            Outputs.joined(outputs),
            np.concatenate(fingerprints),
            values,
            weights,
            changed,
        )
        _warn(self.certification_.notes)
        return self

    def save(self, path: str | Path) -> None:
        """Write one file, atomically. `polytome.load` reads it."""
        from polytome.estimators.persistence import save

        save(self, path)
