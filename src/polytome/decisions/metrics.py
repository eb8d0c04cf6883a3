"""Scores of probabilities against labels, with intervals, and whether the promises held."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, betaincinv

from polytome.decisions.policy import ACCEPT, UNKNOWN, UNSURE, Evidence, Promise, percent

_BINS = 15
_RESAMPLES = 200
_RESAMPLED_ROWS = 10_000
_SIGNIFICANCE = 0.05
SUSPECT_PROBABILITY = 0.25
"""A label is disputed when its odds against the predicted class are below this."""


@dataclass(frozen=True)
class Outcomes:
    """A few numbers for each item, from which every figure follows without the probabilities."""

    evidence: Evidence
    losses: np.ndarray
    squared_error: np.ndarray
    set_size: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        novelty: np.ndarray,
        candidates: np.ndarray,
        certified: bool = False,
    ) -> "Outcomes":
        evidence = Evidence.of(probabilities, labels, novelty, certified)
        squared = (probabilities**2).sum(axis=1) - 2 * evidence.true_probability + 1
        covered = candidates[np.arange(len(labels)), labels] & (labels >= 0)
        return cls(evidence, evidence.losses, squared, candidates.sum(axis=1), covered)

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        def join(records: Sequence[Any]) -> list[np.ndarray]:
            names = [k for k, v in vars(records[0]).items() if isinstance(v, np.ndarray)]
            return [np.concatenate([getattr(record, name) for record in records]) for name in names]

        evidence = [part.evidence for part in parts]
        return cls(Evidence(*join(evidence), evidence[0].certified), *join(parts))  # type: ignore[call-arg,arg-type]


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


def _bin_totals(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return np.array([np.bincount(bins, values, _BINS) for values in (confidence, right, None)])


def _class_counts(labels: np.ndarray, predictions: np.ndarray, n_classes: int) -> np.ndarray:
    """True, predicted and right. A label that the model lacks is one more class, at the end."""
    groups = (labels % (n_classes + 1), predictions, labels[labels == predictions])
    return np.array([np.bincount(group, minlength=n_classes + 1) for group in groups])


def _scores(outcomes: Outcomes, rows: Any, n_classes: int) -> dict[str, float]:
    e, losses = outcomes.evidence, outcomes.losses
    labels, predictions = e.labels[rows], e.predictions[rows]
    true, predicted, right = _class_counts(labels, predictions, n_classes)
    stated, observed, _ = _bin_totals(e.confidence[rows], labels == predictions)
    seen = true + predicted > 0
    figures = {
        "accuracy": right.sum() / len(labels),
        "balanced_accuracy": (right[true > 0] / true[true > 0]).mean(),
        "macro_f1": (2 * right[seen] / (true + predicted)[seen]).mean(),
        "log_loss": losses[rows].mean(),
        "brier": outcomes.squared_error[rows].mean(),
        "ece": np.abs(stated - observed).sum() / len(labels),
    }
    return {name: float(value) for name, value in figures.items()}


def _intervals(outcomes: Outcomes, scores: dict[str, float], n_classes: int) -> dict[str, Any]:
    n, random = len(outcomes.evidence), np.random.default_rng(0)
    size = min(n, _RESAMPLED_ROWS)
    draws = [_scores(outcomes, random.integers(n, size=size), n_classes) for _ in range(_RESAMPLES)]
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


def decisions_of(evidence: Evidence, promise: Promise) -> np.ndarray:
    return promise.thresholds.decide(evidence.predictions, evidence.confidence, evidence.novelty)


def error_curve(evidence: Evidence, points: int = 100) -> np.ndarray:
    errors = np.cumsum(evidence.wrong[np.argsort(-evidence.confidence, kind="stable")])
    counts = np.unique(np.ceil(np.linspace(0, len(errors), points + 1)[1:]).astype(int))
    return np.column_stack([counts / len(errors), errors[counts - 1] / counts])


def measure(outcomes: Outcomes, promise: Promise, classes: Sequence[Any]) -> Metrics:
    e, C = outcomes.evidence, len(classes)
    scores, decisions = _scores(outcomes, slice(None), C), decisions_of(e, promise)
    accepted, known = decisions == ACCEPT, e.labels >= 0
    true, predicted, right = _class_counts(e.labels, e.predictions, C)
    _, taken, taken_right = _class_counts(e.labels[accepted], e.predictions[accepted], C)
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
    totals = _bin_totals(e.confidence, ~e.wrong)
    stated, observed, counts = totals[:, totals[2] > 0]
    pairs = e.labels[known].astype(np.int64) * C + e.predictions[known]
    return Metrics(
        items=len(e),
        **scores,
        intervals=_intervals(outcomes, scores, C),
        accepted=float(accepted.mean()),
        unsure=float((decisions == UNSURE).mean()),
        unknown=float((decisions == UNKNOWN).mean()),
        accepted_error=_ratio(e.wrong[accepted].sum(), accepted.sum()),
        coverage=float(outcomes.covered.mean()),
        mean_set_size=float(outcomes.set_size.mean()),
        per_class=per_class,
        confusion=np.bincount(pairs, minlength=C * C).reshape(C, C).astype(np.int32),
        reliability=np.column_stack([stated / counts, observed / counts, counts]),
        error_curve=error_curve(e),
    )


def broken_promises(outcomes: Outcomes, promise: Promise, classes: Sequence[Any]) -> list[str]:
    """A sentence for each promise that these items miss, saying whether chance could explain it."""
    e, policy = outcomes.evidence, promise.policy
    decisions, named = decisions_of(e, promise), dict(policy.class_errors)
    accepted, known = decisions == ACCEPT, e.labels >= 0
    rest = accepted & ~np.isin(e.predictions, list(named))
    checks = [("accepted items are wrong", e.wrong[rest], promise.max_error)]
    for c, limit in named.items():
        rows = accepted & (e.predictions == c)
        checks.append((f"items accepted as {str(classes[c])!r} are wrong", e.wrong[rows], limit))
    # The promises below are of averages, which a sample misses half of the time.
    n_bounds, groups = len(checks), {"": known}
    if policy.per_class_coverage:
        groups = {f" for {str(name)!r}": e.labels == c for c, name in enumerate(classes)}
    for whose, rows in groups.items():
        missed = ~outcomes.covered[rows]
        checks.append((f"sets{whose} miss the true class", missed, 1 - policy.coverage))
    checks.append(("ordinary items are unknown", decisions[known] == UNKNOWN, policy.unknown_rate))
    sentences = []
    for index, (what, failures, limit) in enumerate(checks):
        count, total = int(failures.sum()), len(failures)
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


def disputed(evidence: Evidence) -> np.ndarray:
    """Positions of the labels that the predictions confidently dispute, the most doubtful first.

    By Bayes' rule, a label is likelier to be a slip if that same slip is common among the others.
    """
    odds = evidence.true_probability / evidence.confidence
    rows = np.flatnonzero(odds < SUSPECT_PROBABILITY)
    pairs = np.column_stack([evidence.predictions[rows], evidence.labels[rows]])
    _, pair, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    slip_rate = (counts[pair] - 0.5) / np.bincount(evidence.predictions)[pairs[:, 0]]
    return rows[np.argsort(odds[rows] / slip_rate, kind="stable")]
