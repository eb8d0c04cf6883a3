"""The rule that turns an item's probabilities into a decision, in NumPy or under JAX."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

DECISIONS = ("accept", "unsure", "unknown")
ACCEPT, UNSURE, UNKNOWN = range(3)
NO_LIMIT = 1e300
TINY = 1e-300
_REASONS = (
    "sure enough",
    "unlike anything in training",
    "too little evidence to accept its class",
    "unlike most items in training",
)
_SURE, _FOREIGN, _CLOSED, _UNUSUAL, _FIRST_RIVAL = range(5)


def reasons(classes: Sequence[Any], gaps: Sequence[str]) -> list[str]:
    """What `Answers.reason` numbers. `gaps` is what `Scores.gap` numbers."""
    return [*_REASONS, *(f"could be {name}" for name in classes), *gaps]


class Scores(NamedTuple):
    """What a model makes of some items, under any policy."""

    probabilities: Any
    novelty: Any
    sway: Any
    """How much the answer depends on values that are blank or unseen, from 0 to 1; 2 if all are."""
    gap: Any
    """Which of those values matters most."""

    @classmethod
    def complete(cls, probabilities: Any, novelty: Any) -> Scores:
        """For items that lack nothing."""
        zeros = novelty.__array_namespace__().zeros_like(novelty)
        return cls(probabilities, novelty, zeros, zeros.astype(np.int64))

    def take(self, rows: np.ndarray | slice) -> Scores:
        return Scores(*(array[rows] for array in self))

    @classmethod
    def joined(cls, parts: Sequence[Scores]) -> Scores:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Answers(NamedTuple):
    probabilities: Any
    novelty: Any
    prediction: Any
    confidence: Any
    decision: Any
    """Positions in `DECISIONS`."""
    reason: Any
    candidates: Any


class Thresholds(NamedTuple):
    """A policy as numbers."""

    accept: Any
    """By predicted class: the lowest confidence to accept."""
    candidate: Any
    """By class: the lowest probability that puts it in the prediction set."""
    novelty: Any
    guard: Any = None
    """By class: the probability at which it stops an item from being accepted as another."""
    sway: Any = 1.0
    costs: Any = None
    mix_factors: Any = None
    """What the probabilities are multiplied by, for the stated mix of classes."""
    unusual: Any = NO_LIMIT
    """The novelty past which an item is unsure, even if it is not unknown."""
    fade: Any = None
    """The share of an unknown item's probability that is spread evenly, far from all the data."""

    def mixed(self, probabilities: Any) -> Any:
        if self.mix_factors is None:
            return probabilities
        scaled = probabilities * self.mix_factors[None]
        return scaled / scaled.sum(axis=1, keepdims=True)

    def fading(self, novelty: Any) -> Any:
        """From 0, where an item becomes unknown, toward `fade`."""
        xp = novelty.__array_namespace__()
        if self.fade is None:
            return xp.zeros_like(novelty)
        start = xp.maximum(self.novelty, 1.0)
        return self.fade * (1 - (start / xp.maximum(novelty, start)) ** 2)

    def probabilities(self, scores: Scores) -> Any:
        """Members grow surer away from the data, where no calibration has checked them."""
        p = self.mixed(scores.probabilities)
        if self.fade is None:
            return p
        return p + self.fading(scores.novelty)[:, None] * (1 / len(self.accept) - p)

    def choose(self, probabilities: Any) -> tuple[Any, Any]:
        """The likeliest class, or the cheapest; and whether a look would cost less still."""
        n_classes = len(self.accept)
        if self.costs is None:
            return probabilities.argmax(axis=1), probabilities[:, 0] < 0
        expected = probabilities @ self.costs
        choices = expected[:, :n_classes]
        return choices.argmin(axis=1), expected[:, -1] < choices.min(axis=1)

    def sets(self, probabilities: Any) -> Any:
        """The top class is always in, so no set is empty."""
        top = probabilities >= probabilities.max(axis=1, keepdims=True)
        return top | (probabilities >= self.candidate[None])

    def decide(self, scores: Scores) -> Answers:
        p, n_classes = self.probabilities(scores), len(self.accept)
        xp, (prediction, worth_a_look) = p.__array_namespace__(), self.choose(p)
        own = prediction[:, None] == xp.arange(n_classes)[None]
        confidence, others = xp.where(own, p, 0.0).sum(axis=1), xp.where(own, 0.0, p + TINY)
        pressure = others if self.guard is None else others / self.guard[None]
        guarded = pressure > 1
        stopped, needed = pressure.max(axis=1) > 1, self.accept[prediction]
        swayed, unknown = scores.sway > self.sway, scores.novelty > self.novelty
        unusual = scores.novelty > self.unusual
        unsure = (confidence < needed) | stopped | worth_a_look | swayed | unusual
        risks = others
        if self.costs is not None:
            regrets = self.costs[:, :n_classes] - self.costs[:, :n_classes].min(axis=1)[:, None]
            risks = xp.where(own, -1.0, p * xp.take(regrets.T, prediction, axis=0))
        rival = xp.where(stopped, pressure.argmax(axis=1), risks.argmax(axis=1))
        reason = xp.where(unusual, _UNUSUAL, xp.where(needed > 1, _CLOSED, _FIRST_RIVAL + rival))
        reason = xp.where(swayed, _FIRST_RIVAL + n_classes + scores.gap, reason)
        reason = xp.where(unknown, _FOREIGN, xp.where(unsure, reason, _SURE))
        decision = xp.where(unknown, UNKNOWN, xp.where(unsure, UNSURE, ACCEPT))
        candidates = self.sets(p) | own
        if self.guard is not None:
            close = 2 * others >= others.max(axis=1, keepdims=True)
            torn = close | guarded | (rival[:, None] == xp.arange(n_classes)[None])
            candidates = candidates | (torn & (decision == UNSURE)[:, None])
        return Answers(p, scores.novelty, prediction, confidence, decision, reason, candidates)
