"""Running totals of predictions against labels, whose size does not grow with the items."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polytome.decisions.policy import ACCEPT, DECISIONS, UNKNOWN, Evidence, Promise

_BINS = 15
SAMPLED_ITEMS = 100_000
"""The error curve and the intervals come from a random sample of this many."""


class Outcomes(NamedTuple):
    """A few numbers for each item, from which every score follows without the probabilities."""

    labels: np.ndarray
    """-1 for a class that the model lacks."""
    predictions: np.ndarray
    confidence: np.ndarray
    true_probability: np.ndarray
    losses: np.ndarray
    squared_error: np.ndarray

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(*(array[rows] for array in self))

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Totals(NamedTuple):
    classes: np.ndarray
    """True, predicted and right. Labels that the model lacks are one more class, at the end."""
    bins: np.ndarray
    """By bin of confidence: its sum, the right answers and the items."""
    loss: Any
    squared_error: Any

    @classmethod
    def of(cls, outcomes: Outcomes, n_classes: int) -> "Totals":
        labels, predictions, confidence = outcomes[:3]
        right, bins = labels == predictions, np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        groups = (labels % (n_classes + 1), predictions, labels[right])
        return cls(
            np.array([np.bincount(group, minlength=n_classes + 1) for group in groups]),
            np.array([np.bincount(bins, values, _BINS) for values in (confidence, right, None)]),
            outcomes.losses.sum(),
            outcomes.squared_error.sum(),
        )

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(self, other, strict=True)))


class Tally:
    def __init__(self, promise: Promise, n_classes: int):
        self.promise, self.n_classes = promise, n_classes
        self.sample = Outcomes(*np.zeros((2, 0), np.int32), *np.zeros((4, 0)))
        self.totals = self.accepted = Totals.of(self.sample, n_classes)
        self.confusion = np.zeros((n_classes, n_classes), np.int64)
        self.decisions = np.zeros(len(DECISIONS), np.int64)
        self.covered = np.zeros(n_classes, np.int64)
        self.candidates = self.ordinary_unknown = 0
        self._random, self._draws = np.random.default_rng(0), np.zeros(0)

    def __len__(self) -> int:
        return int(self.decisions.sum())

    def add(self, probabilities: np.ndarray, labels: np.ndarray, novelty: np.ndarray) -> Outcomes:
        e, thresholds = Evidence.of(probabilities, labels, novelty, False), self.promise.thresholds
        squared = (probabilities**2).sum(axis=1) - 2 * e.true_probability + 1
        outcomes = Outcomes(
            labels, e.predictions, e.confidence, e.true_probability, e.losses, squared
        )
        decisions, sets = self.promise.decisions(e), thresholds.candidates(probabilities)
        known, accepted = labels >= 0, outcomes.take(decisions == ACCEPT)
        self.totals = self.totals.plus(Totals.of(outcomes, self.n_classes))
        self.accepted = self.accepted.plus(Totals.of(accepted, self.n_classes))
        np.add.at(self.confusion, (labels[known], e.predictions[known]), 1)
        np.add.at(self.covered, labels[known & sets[np.arange(len(labels)), labels]], 1)
        np.add.at(self.decisions, decisions, 1)
        self.candidates += int(sets.sum())
        self.ordinary_unknown += int((decisions[known] == UNKNOWN).sum())

        self.sample = Outcomes.joined([self.sample, outcomes])
        self._draws = np.concatenate([self._draws, self._random.random(len(labels))])
        if len(self._draws) > SAMPLED_ITEMS:
            kept = np.argpartition(self._draws, SAMPLED_ITEMS)[:SAMPLED_ITEMS]
            self.sample, self._draws = self.sample.take(kept), self._draws[kept]
        return outcomes
