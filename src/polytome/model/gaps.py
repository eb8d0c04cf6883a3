"""Gaps: blank or unseen values that training had too few of to learn what they mean.

An item with a gap is predicted several times, with the gap filled from training items that are
like it, and the probabilities are averaged. So they widen by as much as the value matters.
Everything here runs on NumPy arrays and under JAX alike.
"""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np

from polytome.decisions.thresholds import Scores
from polytome.inputs.base import Encoder
from polytome.inputs.schema import Schema

DRAWS = 16
FARTHEST_FEATURE = 4.0
_SOLVER_STEPS = 5
_EVENING = 0.25
"""Classes are drawn by this power of their shares, so that rare ones appear, and weighted back."""
_WIDTH, _WIDTH_GROWTH = 1.0, 0.25


class Correlations(eqx.Module):
    """Moves a borrowed number by what the item's own numbers predict, as a Gaussian would."""

    precision: np.ndarray
    """With zeros for the columns that are not to be moved or used."""
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __call__(self, own: Any, borrowed: Any, gaps: Any) -> Any:
        xp = own.__array_namespace__()
        steps = (xp.clip(own, self.low[None], self.high[None]) - borrowed) / self.scale[None]
        steps = xp.where(gaps | xp.isnan(steps), 0.0, steps)
        # Conjugate gradients, as ONNX has no linear solver. One gap takes one step.
        residual = direction = xp.where(gaps, -steps @ self.precision, 0.0)
        moves, size = 0 * residual, (residual**2).sum(axis=1, keepdims=True)
        for _ in range(_SOLVER_STEPS):
            pushed = xp.where(gaps, direction @ self.precision, 0.0)
            length = size / ((direction * pushed).sum(axis=1, keepdims=True) + 1e-12)
            moves, residual = moves + length * direction, residual - length * pushed
            size, before = (residual**2).sum(axis=1, keepdims=True), size
            direction = residual + size / (before + 1e-12) * direction
        return xp.clip(borrowed + moves * self.scale[None], self.low[None], self.high[None])


def are_learned(kinds: Any, learned: np.ndarray) -> Any:
    """Which of these absences training taught. `learned` is as in `Gaps`."""
    return (kinds == 1) & learned[:1] | (kinds == 2) & learned[1:]


def _with_donors(gaps: Gaps, parts: Sequence[Any]) -> list[Any]:
    return [part for part, some in zip(parts, gaps.donors, strict=True) if some is not None]


class Gaps(eqx.Module):
    """Its columns are those of all the blocks that have donors, side by side."""

    donors: tuple[np.ndarray | None, ...]
    """By block, some training items' values, in order of class. None if it can have no gap."""
    correlations: tuple[Correlations | None, ...]
    learned: np.ndarray
    """(2, columns): whether training had enough blanks, and enough unseen values, to learn from."""
    most_learned: np.ndarray
    """An item with more of those than this is unlike any in training, so they are gaps too."""
    features: np.ndarray
    """The donors'."""
    relevance: np.ndarray
    """What each feature says about the class."""
    feature_columns: np.ndarray
    importance: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    """Of the classes, in training."""

    def find(self, encoders: Sequence[Encoder], values: Sequence[Any]) -> Any:
        """(items, columns): 1 for a blank that is a gap, 2 for an unseen value, and otherwise 0."""
        xp = values[0].__array_namespace__()
        pairs = _with_donors(self, [*zip(encoders, values, strict=True)])
        kinds = xp.concat([encoder.absences(block) for encoder, block in pairs], axis=1)
        learned = are_learned(kinds, self.learned)
        ordinary = xp.where(learned, 1, 0).sum(axis=1) <= self.most_learned
        return xp.where(learned & (ordinary & (kinds.min(axis=1) == 0))[:, None], 0, kinds)

    def _likeness(self, encoders: Sequence[Encoder], values: Sequence[Any], kinds: Any) -> Any:
        """(items, donors) weights."""
        xp = kinds.__array_namespace__()
        pairs = _with_donors(self, [*zip(encoders, values, strict=True)])
        own = xp.concat([encoder(block).vectors for encoder, block in pairs], axis=1)
        own, theirs = xp.clip(own, -FARTHEST_FEATURE, FARTHEST_FEATURE), self.features.astype(float)
        weights = xp.where(kinds[:, self.feature_columns] > 0, 0.0, self.relevance[None])
        distances = weights @ (theirs**2).T - 2 * (weights * own) @ theirs.T
        distances = xp.maximum(distances + (weights * own**2).sum(axis=1, keepdims=True), 0)
        nearest = distances.min(axis=1, keepdims=True)
        return xp.exp((nearest - distances) / (_WIDTH + _WIDTH_GROWTH * nearest))

    def fill(self, encoders: Sequence[Encoder], values: Sequence[Any]) -> tuple[list[Any], Any]:
        """`DRAWS` whole items for each one; and what `combine` needs, which starts with weights."""
        kinds = self.find(encoders, values)
        xp, shares = kinds.__array_namespace__(), self.shares[self.labels]
        members = np.eye(len(self.shares))[self.labels]
        likeness = self._likeness(encoders, values, kinds) / (members @ members.sum(axis=0))[None]
        # Evenly spaced through the donors, which gives each class its share with little noise.
        running = xp.cumsum(likeness * shares[None] ** _EVENING, axis=1)
        marks = (np.arange(DRAWS) + 0.5001) / DRAWS
        passed = running[:, None] < marks[None, :, None] * running[:, None, -1:]
        drawn = xp.where(passed, 1, 0).sum(axis=2)
        weights = xp.take(xp.asarray(shares ** (1 - _EVENING)), drawn, axis=0)
        by_class = (likeness * shares[None]) @ members

        def repeated(array: Any) -> Any:
            wide = xp.broadcast_to(array[:, None], (array.shape[0], DRAWS, *array.shape[1:]))
            return wide.reshape(array.shape[0] * DRAWS, *array.shape[1:])

        filled, start = [], 0
        for block, donors, moved in zip(values, self.donors, self.correlations, strict=True):
            own = repeated(block)
            if donors is not None:
                gaps = repeated(kinds[:, start : (start := start + donors.shape[1])]) > 0
                borrowed = xp.take(xp.asarray(donors), drawn.reshape(own.shape[0]), axis=0)
                own = xp.where(gaps, borrowed if moved is None else moved(own, borrowed, gaps), own)
            filled.append(own)
        code = xp.concat([xp.where(kinds == k, self.importance[None], 0.0) for k in (1, 2)], axis=1)
        nothing = (kinds.min(axis=1) > 0) & (len(_with_donors(self, values)) == len(values))
        nothing = nothing & (len(self.importance) > 1)
        gap = xp.where(nothing, code.shape[1], code.argmax(axis=1))
        return filled, (*(a / a.sum(axis=1, keepdims=True) for a in (weights, by_class)), gap)

    def combine(self, each: Any, novelty: Any, weights: Any, prior: Any, gap: Any) -> Scores:
        """From the draws' (items, draws, classes) probabilities and (items, draws) novelty."""
        xp = weights.__array_namespace__()
        mean = (each * weights[:, :, None]).sum(axis=1)
        top = mean.argmax(axis=1)[:, None] == xp.arange(len(self.shares))[None]
        support = xp.where(top[:, None], each, 0.0).sum(axis=2)
        sway = support.max(axis=1) - support.mean(axis=1)
        # So few draws can leave out a class, so where they disagree the donors' labels count too.
        doubt = ((each.max(axis=2) * weights).sum(axis=1) - mean.max(axis=1))[:, None] / 4
        sway = xp.where(gap == 2 * len(self.importance), 2.0, sway)
        return Scores(mean + doubt * (prior - mean), novelty.min(axis=1), sway, gap)

    def in_words(self, schema: Schema) -> list[str]:
        """What `Scores.gap` numbers."""
        blocks = _with_donors(self, schema.block_inputs)
        names = [each.name for inputs in blocks for each in inputs for _ in range(each.width)]
        kinds = ("is blank", "has a value that training never saw")
        return [*(f"{n} {kind}" for kind in kinds for n in names), "every value is blank or unseen"]
