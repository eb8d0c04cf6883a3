"""What the user asks of a model, and the thresholds that held-out evidence gives for it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from polytome.decisions import bounds
from polytome.errors import InputError, listed

DECISIONS = ("accept", "unsure", "unknown")
ACCEPT, UNSURE, UNKNOWN = range(3)
DEFAULT_ERROR, LOOSEST_DEFAULT_ERROR = 0.05, 0.10
_NO_LIMIT = 1e300
_TAIL_ITEMS = 10


@dataclass(frozen=True)
class Policy:
    max_error: float | None = None
    """Among accepted items of the classes not named. None is 5%, loosened for few items."""
    class_errors: tuple[tuple[int, float], ...] = ()
    """Class numbers, each with the error allowed among the items accepted as that class."""
    coverage: float = 0.9
    per_class_coverage: bool = False
    unknown_rate: float = 0.01

    def __post_init__(self) -> None:
        errors = [error for _, error in self.class_errors]
        shares = [("max_error", e) for e in (self.max_error, *errors) if e is not None]
        shares.append(("coverage", self.coverage))
        if self.unknown_rate != 0:
            shares.append(("unknown_rate", self.unknown_rate))
        for name, share in shares:
            if not (isinstance(share, Real) and 0 < float(share) < 1):
                raise InputError(f"{name} must lie between 0 and 1, as 0.05 is 5%, not {share!r}.")

    def changed(self, classes: Sequence[Any], max_error: Any = None, **others: Any) -> "Policy":
        """A copy with the settings that are not None.

        `max_error` is a number, or a mapping from class to number in which None is "the rest".
        """
        changes = {name: value for name, value in others.items() if value is not None}
        if strangers := others.keys() - {"coverage", "per_class_coverage", "unknown_rate"}:
            raise InputError(f"The policy has no setting {listed(strangers)}.")
        if isinstance(max_error, Mapping):
            numbers = {str(name): number for number, name in enumerate(classes)}
            named = {str(name): error for name, error in max_error.items() if name is not None}
            if unknown := named.keys() - numbers.keys():
                raise InputError(
                    f"max_error names {listed(unknown)}, but the classes are {listed(classes, 20)}."
                )
            errors = dict(self.class_errors) | {numbers[n]: error for n, error in named.items()}
            changes["class_errors"] = tuple(sorted(errors.items()))
            max_error = max_error.get(None)
        if max_error is not None:
            changes["max_error"] = max_error
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True)
class Evidence:
    """What held-out items showed: enough to set thresholds for any policy later."""

    labels: np.ndarray
    """-1 for a class that the model lacks."""
    predictions: np.ndarray
    confidence: np.ndarray
    true_probability: np.ndarray
    novelty: np.ndarray
    certified: bool
    n_groups: int | None = None
    """How many of the items are independent, if they come in groups such as scenes."""

    @classmethod
    def of(
        cls, probabilities: np.ndarray, labels: np.ndarray, novelty: np.ndarray, certified: bool
    ) -> "Evidence":
        truth = np.where(labels >= 0, probabilities[np.arange(len(labels)), labels], 0)
        predictions = probabilities.argmax(axis=1).astype(np.int32)
        return cls(labels, predictions, probabilities.max(axis=1), truth, novelty, certified)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def wrong(self) -> np.ndarray:
        return self.labels != self.predictions

    @property
    def accuracy(self) -> float:
        return float(1 - self.wrong.mean())

    @property
    def losses(self) -> np.ndarray:
        return -np.log(np.maximum(self.true_probability, 1e-15))

    @property
    def log_loss(self) -> float:
        return float(self.losses.mean())

    @property
    def basis(self) -> str:
        return "certified" if self.certified else "estimated"


class Thresholds(NamedTuple):
    """The numbers that the prediction function applies."""

    accept: Any
    """By predicted class: the lowest confidence to accept."""
    candidate: Any
    """By class: the lowest probability that puts it in the prediction set."""
    novelty: Any

    def decide(self, predictions: Any, confidence: Any, novelty: Any) -> Any:
        xp = confidence.__array_namespace__()
        sure = xp.where(confidence >= self.accept[predictions], ACCEPT, UNSURE)
        return xp.where(novelty > self.novelty, UNKNOWN, sure)

    def candidates(self, probabilities: Any) -> Any:
        """The top class is always in, so no set is empty."""
        top = probabilities >= probabilities.max(axis=1, keepdims=True)
        return top | (probabilities >= self.candidate[None])


@dataclass(frozen=True)
class Promise:
    """A policy made concrete. The notes say what could not be promised, and why."""

    policy: Policy
    max_error: float
    thresholds: Thresholds
    error_notes: tuple[str, ...]
    coverage_notes: tuple[str, ...]
    novelty_notes: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.error_notes + self.coverage_notes + self.novelty_notes

    def decisions(self, evidence: Evidence) -> np.ndarray:
        return self.thresholds.decide(evidence.predictions, evidence.confidence, evidence.novelty)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _conformal_floor(scores: np.ndarray, miss_rate: float) -> float | None:
    """The value that a new score falls below at most `miss_rate` of the time, if one is known."""
    rank = math.floor(miss_rate * (len(scores) + 1) + 1e-9)
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank else None


def _items_for(miss_rate: float) -> int:
    return math.ceil(1 / miss_rate - 1 - 1e-9)


def _novelty_threshold(evidence: Evidence, rate: float) -> tuple[float, list[str]]:
    scores = evidence.novelty[evidence.labels >= 0]
    if rate == 0:
        return _NO_LIMIT, []
    count = min(len(scores), evidence.n_groups or len(scores))
    if count >= _items_for(rate) and (floor := _conformal_floor(-scores, rate)) is not None:
        return -floor, []
    note = (
        f"Holding 'unknown' to {percent(rate)} of ordinary items takes {_items_for(rate)} "
        f"independent held-out items, and there are {count}. "
    )
    if len(scores) < _TAIL_ITEMS:
        return _NO_LIMIT, [note + "Nothing will be called unknown."]
    # A new group tops them all with a chance of 1 / (count + 1). An exponential tail does the rest.
    tail = np.sort(scores)[-max(_TAIL_ITEMS, len(scores) // 10) :]
    margin = (tail[1:] - tail[0]).mean() * math.log(1 / (rate * (count + 1)))
    return float(tail[-1] + margin), [note + "The threshold is extrapolated."]


def _candidate_thresholds(
    evidence: Evidence, policy: Policy, names: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    # A right top class is in the set whatever the threshold, which lets the sets be smaller.
    scores = np.where(evidence.wrong, evidence.true_probability, bounds.NEVER)
    miss_rate, classes = 1 - policy.coverage, range(len(names))
    if policy.per_class_coverage:
        floors = [_conformal_floor(scores[evidence.labels == c], miss_rate) for c in classes]
        lacking = listed(names[c] for c in classes if floors[c] is None)
        short = f"items of each class, which {lacking} lack"
    else:
        floors = [_conformal_floor(scores[evidence.labels >= 0], miss_rate)] * len(names)
        short = f"items, and there are {(evidence.labels >= 0).sum()}"
    note = (
        f"Sets that cover {percent(policy.coverage)} take {_items_for(miss_rate)} held-out "
        f"{short}. Until there are enough, every such class is in every set."
    )
    return np.array([floor or 0.0 for floor in floors]), [note] * (None in floors)


def _accept_threshold(
    evidence: Evidence, rows: np.ndarray, error: float, what: str
) -> tuple[float, list[str]]:
    threshold = bounds.accept_threshold(evidence.confidence[rows], evidence.wrong[rows], error)
    if threshold != bounds.NEVER:
        return threshold, []
    needed, count = bounds.items_needed(error), int(rows.sum())
    if count < needed:
        cause = f"that takes {needed} held-out items with no mistake, and there are {count}"
    else:
        cause = f"even the most confident of the {count} held-out items hold too many mistakes"
    return threshold, [
        f"No {what} is accepted: {percent(error)} error cannot be promised, as {cause}."
    ]


def _default_error(n_items: int) -> float:
    """5%, unless that would need most of the items to be flawless."""
    needed = bounds.tightest_error(n_items // 2)
    return min(LOOSEST_DEFAULT_ERROR, max(DEFAULT_ERROR, math.ceil(100 * needed) / 100))


def make_promise(evidence: Evidence, policy: Policy, classes: Sequence[Any]) -> Promise:
    names = [str(name) for name in classes]
    novelty, novelty_notes = _novelty_threshold(evidence, policy.unknown_rate)
    candidate, coverage_notes = _candidate_thresholds(evidence, policy, names)
    familiar, named = evidence.novelty <= novelty, dict(policy.class_errors)
    rest = familiar & ~np.isin(evidence.predictions, list(named))
    error = policy.max_error or _default_error(int(rest.sum()))
    accept, notes = np.full(len(names), bounds.NEVER), list[str]()
    if len(named) < len(names):
        accept[:], notes = _accept_threshold(
            evidence, rest, error, "other item" if named else "item"
        )
    if policy.max_error is None and error > DEFAULT_ERROR and not notes:
        notes.append(
            f"The error limit is loosened from {percent(DEFAULT_ERROR)} to {percent(error)}: "
            f"{rest.sum()} held-out items are too few, as {percent(DEFAULT_ERROR)} takes "
            f"{bounds.items_needed(DEFAULT_ERROR)} accepted with no mistake."
        )
    for number, limit in named.items():
        rows = familiar & (evidence.predictions == number)
        accept[number], more = _accept_threshold(evidence, rows, limit, repr(names[number]))
        notes += more
    # A threshold is some item's own value, and rounding must not put its twin on the other side.
    thresholds = Thresholds(accept - 1e-9, candidate * (1 - 1e-9), np.array(novelty + 1e-4))
    return Promise(policy, error, thresholds, *map(tuple, (notes, coverage_notes, novelty_notes)))
