"""Scores of probabilities against labels, with intervals, and whether the promises held."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, betaincinv

from polytome.decisions.policy import Evidence, percent
from polytome.decisions.tally import Outcomes, Tally, Totals

_RESAMPLES = 200
_RESAMPLED_ROWS = 10_000
_SIGNIFICANCE = 0.05
SUSPECT_PROBABILITY = 0.25
"""A label is disputed when its odds against the predicted class are below this."""


@dataclass(frozen=True)
class ClassFigures:
    name: str
    count: int
    precision: float | None
    recall: float | None
    f1: float | None
    accepted: int
    accepted_wrong: int


@dataclass(frozen=True)
class Metrics:
    items: int
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    log_loss: float
    brier: float
    ece: float
    intervals: dict[str, tuple[float, float]]
    """95%: exact for accuracy, and by the bootstrap for the rest."""
    accepted: float
    unsure: float
    unknown: float
    accepted_error: float | None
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


def _intervals(tally: Tally, scores: dict[str, float]) -> dict[str, Any]:
    n, size, random = len(tally), min(len(tally), _RESAMPLED_ROWS), np.random.default_rng(0)
    resamples = random.integers(len(tally.sample.labels), size=(_RESAMPLES, size))
    draws = [_scores(Totals.of(tally.sample.take(rows), tally.n_classes)) for rows in resamples]
    intervals = {}
    for name, score in scores.items():
        low, middle, high = np.quantile([draw[name] for draw in draws], (0.025, 0.5, 0.975))
        # Centred on the score, as resampling inflates calibration error; and rescaled to n rows.
        ends = score + (np.array([low, high]) - middle) * np.sqrt(size / n)
        top = {"log_loss": np.inf, "brier": 2}.get(name, 1)
        intervals[name] = tuple(np.clip(ends, 0, top).tolist())
    right = round(scores["accuracy"] * n)
    intervals["accuracy"] = (
        float(betaincinv(right, n - right + 1, 0.025)) if right else 0.0,
        float(betaincinv(right + 1, n - right, 0.975)) if right < n else 1.0,
    )
    return intervals


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def error_curve(outcomes: Outcomes, points: int = 100) -> np.ndarray:
    wrong = outcomes.labels != outcomes.predictions
    errors = np.cumsum(wrong[np.argsort(-outcomes.confidence, kind="stable")])
    counts = np.unique(np.ceil(np.linspace(0, len(errors), points + 1)[1:]).astype(int))
    return np.column_stack([counts / len(errors), errors[counts - 1] / counts])


def measure(tally: Tally, classes: Sequence[Any]) -> Metrics:
    n, scores = len(tally), _scores(tally.totals)
    (true, predicted, right), (_, taken, taken_right) = tally.totals.classes, tally.accepted.classes
    per_class = tuple(
        ClassFigures(
            str(name),
            int(true[c]),
            _ratio(right[c], predicted[c]),
            _ratio(right[c], true[c]),
            _ratio(2 * right[c], true[c] + predicted[c]),
            int(taken[c]),
            int(taken[c] - taken_right[c]),
        )
        for c, name in enumerate(classes)
    )
    stated, observed, counts = tally.totals.bins[:, tally.totals.bins[2] > 0]
    accepted, unsure, unknown = (tally.decisions / n).tolist()
    return Metrics(
        items=n,
        **scores,
        intervals=_intervals(tally, scores),
        accepted=accepted,
        unsure=unsure,
        unknown=unknown,
        accepted_error=_ratio((taken - taken_right).sum(), taken.sum()),
        coverage=float(tally.covered.sum() / n),
        mean_set_size=tally.candidates / n,
        per_class=per_class,
        confusion=tally.confusion,
        reliability=np.column_stack([stated / counts, observed / counts, counts]),
        error_curve=error_curve(tally.sample),
    )


def broken_promises(tally: Tally, classes: Sequence[Any]) -> list[str]:
    """A sentence for each promise that these items miss, saying whether chance could explain it."""
    promise, policy = tally.promise, tally.promise.policy
    (_, taken, right), true = tally.accepted.classes, tally.totals.classes[0, :-1]
    wrong, missed, named = taken - right, true - tally.covered, dict(policy.class_errors)
    rest = np.delete([wrong, taken], list(named), axis=1).sum(axis=1)
    checks = [("accepted items are wrong", rest[0], rest[1], promise.max_error)]
    for c, limit in named.items():
        checks.append(
            (f"items accepted as {str(classes[c])!r} are wrong", wrong[c], taken[c], limit)
        )
    # The promises below are of averages, which a sample misses half of the time.
    n_bounds, groups = len(checks), {"": (missed.sum(), true.sum())}
    if policy.per_class_coverage:
        groups = {f" for {str(name)!r}": (missed[c], true[c]) for c, name in enumerate(classes)}
    for whose, counts in groups.items():
        checks.append((f"sets{whose} miss the true class", *counts, 1 - policy.coverage))
    checks.append(
        ("ordinary items are unknown", tally.ordinary_unknown, true.sum(), policy.unknown_rate)
    )
    sentences = []
    for index, (what, count, total, limit) in enumerate(checks):
        clear = count > 0 and bdtrc(count - 1, total, limit) < _SIGNIFICANCE
        if count > limit * total + 1e-9 and (clear or index < n_bounds):
            sentences.append(
                f"{'Promise broken' if clear else 'Promise missed, within chance'}: "
                f"{percent(count / total)} of {what} ({count} of {total}), "
                f"against a limit of {percent(limit)}."
            )
    return sentences


def has_fallen(evidence: Evidence, earlier_accuracy: float) -> bool:
    """Whether accuracy is below an earlier figure by more than chance, and by over a point."""
    right = int((~evidence.wrong).sum())
    return bool(bdtr(right, len(evidence), max(earlier_accuracy - 0.01, 0)) < _SIGNIFICANCE)


def disputed(outcomes: Outcomes, predicted_counts: np.ndarray) -> np.ndarray:
    """Positions of the labels that the predictions confidently dispute, the most doubtful first.

    By Bayes' rule, a label is likelier to be a slip if that same slip is common among the others.
    """
    odds = outcomes.true_probability / outcomes.confidence
    rows = np.flatnonzero(odds < SUSPECT_PROBABILITY)
    pairs = np.column_stack([outcomes.predictions[rows], outcomes.labels[rows]])
    _, pair, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    slip_rate = (counts[pair] - 0.5) / predicted_counts[pairs[:, 0]]
    return rows[np.argsort(odds[rows] / slip_rate, kind="stable")]
