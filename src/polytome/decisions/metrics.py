"""Scores of probabilities against labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.decisions.bounds import p_value
from polytome.decisions.intervals import Interval, intervals
from polytome.decisions.policy import Policy
from polytome.decisions.tally import Outcomes, Tally, Totals

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class ClassFigures:
    name: str
    count: int
    precision: float | None
    recall: float | None
    f1: float | None
    accepted: int
    accepted_wrong: int
    missed: int
    """Its items that were accepted as another class."""


@dataclass(frozen=True)
class Metrics:
    items: int
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    log_loss: float
    brier: float
    ece: float
    intervals: dict[str, Interval | None]
    """95%. None where the items are too few for one that holds."""
    accepted: float
    unsure: float
    unknown: float
    accepted_error: float | None
    in_stated_mix: tuple[float, float | None] | None
    """The share accepted and its error, with the items weighted to a mix that the user stated."""
    cost: float | None
    """For each item, with a look at those that are not accepted, if a look has a price."""
    cost_of_looking: float | None
    """For each item, if a person looked at every one."""
    coverage: float
    mean_set_size: float
    per_class: tuple[ClassFigures, ...]
    confusion: np.ndarray
    """True classes down, predicted across. Labels that the model lacks are left out."""
    reliability: np.ndarray
    """Rows of (mean confidence, accuracy, count) for each bin of confidence that holds items."""
    error_curve: np.ndarray
    """Rows of (share accepted, error among them), most confident first."""


def _scores(totals: Totals) -> dict[str, float]:
    (true, predicted, right), (stated, observed, _) = totals.classes, totals.bins
    n, seen = true.sum(), true + predicted > 0
    figures = {
        "accuracy": right.sum() / n,
        "balanced_accuracy": (right[true > 0] / true[true > 0]).mean(),
        "macro_f1": (2 * right[seen] / (true + predicted)[seen]).mean(),
        "log_loss": totals.loss / n,
        "brier": totals.squared_error / n,
        "ece": np.abs(stated - observed).sum() / n,
    }
    return {name: float(value) for name, value in figures.items()}


def _costs(tally: Tally, costs: np.ndarray | None) -> tuple[float | None, float | None]:
    if costs is None:
        return None, None
    # A class that the model lacks costs the most that any class does.
    n, prices = tally.n_classes, np.vstack([costs, costs.max(axis=0)]) / len(tally)
    if prices.shape[1] == n:
        return float((tally.confusion * prices).sum()), None
    looking = tally.confusion.sum(axis=1) @ prices[:, n]
    return float(looking + (tally.accepted * (prices[:, :n] - prices[:, n:])).sum()), float(looking)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def error_curve(outcomes: Outcomes, points: int = 100) -> np.ndarray:
    wrong = outcomes.labels != outcomes.predictions
    errors = np.cumsum(wrong[np.argsort(-outcomes.confidence, kind="stable")])
    counts = np.unique(np.ceil(np.linspace(0, len(errors), points + 1)[1:]).astype(int))
    return np.column_stack([counts / len(errors), errors[counts - 1] / counts])


def measure(
    tally: Tally, classes: Sequence[Any], policy: Policy | None = None, widening: float = 1
) -> Metrics:
    n, scores = len(tally), _scores(tally.totals)
    true, predicted, right = tally.totals.classes
    taken, taken_right = tally.accepted.sum(axis=0), tally.accepted.diagonal()
    cost, cost_of_looking = _costs(tally, None if policy is None else policy.costs)
    in_stated_mix = None
    if policy is not None and policy.class_mix is not None:
        counts = (weights := tally.class_weights(policy.class_mix))[:, None] * tally.accepted
        share = counts.sum() / (weights @ true)
        in_stated_mix = float(share), _ratio(counts.sum() - counts.trace(), counts.sum())
    per_class = tuple(
        ClassFigures(
            str(name),
            int(true[c]),
            _ratio(right[c], predicted[c]),
            _ratio(right[c], true[c]),
            _ratio(2 * right[c], true[c] + predicted[c]),
            int(taken[c]),
            int(taken[c] - taken_right[c]),
            int(tally.accepted[c].sum() - taken_right[c]),
        )
        for c, name in enumerate(classes)
    )
    stated, observed, counts = tally.totals.bins[:, tally.totals.bins[2] > 0]
    accepted, unsure, unknown = (tally.decisions / n).tolist()
    return Metrics(
        items=n,
        **scores,
        intervals=intervals(tally, scores, widening),
        accepted=accepted,
        unsure=unsure,
        unknown=unknown,
        accepted_error=_ratio(float((taken - taken_right).sum()), float(taken.sum())),
        in_stated_mix=in_stated_mix,
        cost=cost,
        cost_of_looking=cost_of_looking,
        coverage=float(tally.covered.sum() / n),
        mean_set_size=tally.candidates / n,
        per_class=per_class,
        confusion=tally.confusion[:-1],
        reliability=np.column_stack([stated / counts, observed / counts, counts]),
        error_curve=error_curve(tally.sample),
    )


def has_fallen(accuracy: float, n_items: float, earlier: float) -> bool:
    """Whether accuracy is below an earlier figure by more than chance, and by over a point."""
    return bool(p_value(accuracy * n_items, n_items, max(earlier - 0.01, 1e-9)) < _SIGNIFICANCE)
