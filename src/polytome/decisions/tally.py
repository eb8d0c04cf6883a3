"""Running totals of answers against labels, whose size does not grow with the items."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polytome.decisions.evidence import losses
from polytome.decisions.mix import class_chances
from polytome.decisions.thresholds import ACCEPT, DECISIONS, UNKNOWN, Answers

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
    squared_error: np.ndarray
    units: np.ndarray
    """Items that count as one piece of evidence share a number."""

    @property
    def losses(self) -> np.ndarray:
        return losses(self.true_probability)

    def take(self, rows: np.ndarray) -> Outcomes:
        return Outcomes(*(array[rows] for array in self))

    @classmethod
    def joined(cls, parts: Sequence[Outcomes]) -> Outcomes:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Totals(NamedTuple):
    classes: np.ndarray
    """True, predicted and right. Labels that the model lacks are one more class, at the end."""
    bins: np.ndarray
    """By bin of confidence: its sum, the right answers and the items."""
    loss: Any
    squared_error: Any

    @classmethod
    def of(cls, outcomes: Outcomes, n_classes: int) -> Totals:
        labels, predictions, confidence = outcomes[:3]
        right, bins = labels == predictions, np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        groups = (labels % (n_classes + 1), predictions, labels[right])
        return cls(
            np.array([np.bincount(group, minlength=n_classes + 1) for group in groups]),
            np.array([np.bincount(bins, values, _BINS) for values in (confidence, right, None)]),
            outcomes.losses.sum(),
            outcomes.squared_error.sum(),
        )

    def plus(self, other: Totals) -> Totals:
        return Totals(*(a + b for a, b in zip(self, other, strict=True)))


class Tally:
    def __init__(self, n_classes: int):
        self.n_classes = n_classes
        self.sample = Outcomes(
            *(np.zeros(0, kind) for kind in (int, int, float, float, float, "u8"))
        )
        self.totals = Totals.of(self.sample, n_classes)
        self.confusion, self.accepted = np.zeros((2, n_classes + 1, n_classes), np.int64)
        """True classes down, with a last row for those that the model lacks."""
        self.decisions = np.zeros(len(DECISIONS), np.int64)
        self.covered, self.unknown = np.zeros((2, n_classes), np.int64)
        self.candidates = 0
        self._random, self._draws = np.random.default_rng(0), np.zeros(0)

    def __len__(self) -> int:
        return int(self.decisions.sum())

    @property
    def redundancy(self) -> float:
        """How many items are worth one independent item, if related ones behave wholly alike."""
        sizes = np.unique(self.sample.units, return_counts=True)[1]
        return float(1 + sizes @ (sizes - 1) / sizes.sum() * len(self) / sizes.sum())

    def class_weights(self, mix: np.ndarray | None) -> np.ndarray:
        """For the rows of `confusion`, such that the items have that mix."""
        counts = self.confusion.sum(axis=1)
        return np.ones(len(counts)) if mix is None else class_chances(counts[:-1], mix)

    def add(self, answers: Answers, labels: np.ndarray, units: np.ndarray) -> Outcomes:
        known, own = labels >= 0, (np.arange(len(labels)), labels)
        truth, taken = answers.probabilities[own] * known, answers.decision == ACCEPT
        squared = (answers.probabilities**2).sum(axis=1) - 2 * truth + 1
        said, units = answers.prediction, units.astype(np.uint64)
        outcomes = Outcomes(labels, said, answers.confidence, truth, squared, units)
        self.totals = self.totals.plus(Totals.of(outcomes, self.n_classes))
        np.add.at(self.confusion, (labels, said), 1)
        np.add.at(self.accepted, (labels[taken], said[taken]), 1)
        np.add.at(self.covered, labels[known & answers.candidates[own]], 1)
        np.add.at(self.decisions, answers.decision, 1)
        self.candidates += int(answers.candidates.sum())
        np.add.at(self.unknown, labels[known & (answers.decision == UNKNOWN)], 1)

        self.sample = Outcomes.joined([self.sample, outcomes])
        self._draws = np.concatenate([self._draws, self._random.random(len(labels))])
        if len(self._draws) > SAMPLED_ITEMS:
            kept = np.argpartition(self._draws, SAMPLED_ITEMS)[:SAMPLED_ITEMS]
            self.sample, self._draws = self.sample.take(kept), self._draws[kept]
        return outcomes
