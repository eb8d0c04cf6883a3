"""What held-out items showed: enough to set thresholds for any policy later."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from polytome.decisions.thresholds import TINY, Scores, Thresholds

_MOST_PROBABILITIES = 2**22
"""Past this, a model keeps only some of its items."""


def _summary(
    probabilities: np.ndarray, labels: np.ndarray, predictions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = np.arange(len(labels))
    truth = np.where(labels >= 0, probabilities[rows, labels], 0)
    return predictions.astype(np.int32), probabilities[rows, predictions], truth


def losses(true_probability: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(true_probability, 1e-15))


@dataclass(frozen=True)
class Evidence:
    labels: np.ndarray
    """-1 for a class that the model lacks."""
    predictions: np.ndarray
    confidence: np.ndarray
    true_probability: np.ndarray
    novelty: np.ndarray
    certified: bool
    n_groups: int | None = None
    """How many of the items look unrelated, which is what novelty's threshold rests on."""
    log_probabilities: np.ndarray | None = None
    """A file of format 1 lacks these, and so can hold no limit on misses, no costs and no mix."""
    units: np.ndarray | None = None
    """Items that count as one piece of evidence share a number. None if each is its own."""
    sway: np.ndarray | None = None
    mix: np.ndarray | None = None
    """The classes' shares that the probabilities assume."""
    earlier_guards: np.ndarray | None = None
    """From the evidence that this replaced, for classes that it has too few of."""

    @classmethod
    def of(
        cls,
        scores: Scores,
        labels: np.ndarray,
        certified: bool = False,
        units: np.ndarray | None = None,
        mix: np.ndarray | None = None,
    ) -> Evidence:
        """The items must be in a random order."""
        kept = slice(_MOST_PROBABILITIES // scores.probabilities.shape[1])
        (probabilities, novelty, sway, _), labels = scores.take(kept), labels[kept]
        distinct, units = np.unique(
            np.arange(len(labels)) if units is None else units[kept], False, True
        )
        return cls(
            labels,
            *_summary(probabilities, labels, probabilities.argmax(axis=1)),
            novelty,
            certified,
            len(distinct),
            np.log(np.maximum(probabilities, TINY)).astype(np.float32),
            None if len(distinct) == len(labels) else units.astype(np.int32),
            sway if sway.any() else None,
            mix,
        )

    @property
    def scores(self) -> Scores | None:
        if self.log_probabilities is None:
            return None
        scores = Scores.complete(np.exp(self.log_probabilities.astype(np.float64)), self.novelty)
        return scores if self.sway is None else scores._replace(sway=self.sway)

    def under(self, rule: Thresholds) -> tuple[Evidence, np.ndarray | None, np.ndarray]:
        """With the rule's mix and costs; the probabilities; and the items that it may accept."""
        allowed = self.novelty <= min(rule.novelty, rule.unusual)
        if (scores := self.scores) is None:
            return self, None, allowed
        probabilities = rule.mixed(scores.probabilities)
        predictions, worth_a_look = rule.choose(probabilities)
        allowed &= ~worth_a_look & (scores.sway <= rule.sway)
        names = ("predictions", "confidence", "true_probability")
        fields = dict(zip(names, _summary(probabilities, self.labels, predictions), strict=True))
        return dataclasses.replace(self, **fields), probabilities, allowed  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.labels)

    def independent(self, rows: np.ndarray | slice = slice(None)) -> int:
        return len(self.labels[rows] if self.units is None else np.unique(self.units[rows]))

    def portions(self, rows: np.ndarray) -> np.ndarray:
        """A weight for each of `rows`, such that related ones add up to 1."""
        if self.units is None:
            return np.ones(len(self.labels[rows]))
        return 1 / np.bincount(self.units[rows], minlength=1)[self.units[rows]]

    @property
    def wrong(self) -> np.ndarray:
        return self.labels != self.predictions

    @property
    def accuracy(self) -> float:
        return float(1 - self.wrong.mean())

    @property
    def log_loss(self) -> float:
        return float(losses(self.true_probability).mean())

    @property
    def basis(self) -> str:
        return "certified" if self.certified else "estimated"
