"""What a model family provides: a pure job from (rows, fold, seed) to a trained member."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polytome.inputs.layout import Layout
from polytome.runtime.pacing import Pacer
from polytome.runtime.sources import ArraySource, Batch, Features, Source, sample
from polytome.runtime.threads import device_name

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Job:
    train: Source
    held_out: ArraySource
    halves: np.ndarray
    """0 or 1 for each held-out row. A choice made on one half may be scored only on the other."""
    layout: Layout
    n_classes: int
    grouped: bool
    """Whether groups hold related rows, and not just repeats."""
    alone: bool
    """Whether there are no other folds."""
    seed: int
    pacer: Pacer = field(default_factory=Pacer)

    def all_rows(self) -> Batch:
        """The training rows at once, for a family that does not learn from batches."""
        return next(self.train.in_order(len(self.train)))

    def some_rows(self, most_cells: int) -> Batch:
        """The training rows in a random order, or as many of them as fit in `most_cells`."""
        row = next(self.train.in_order(1)).features
        width = row.vectors.size + row.codes.size + row.terms.size
        return sample(self.train, max(most_cells // width, _ROWS_AT_ONCE), self.seed)

    def held_out_logits(self, member: Callable[[Features], Any], size: int = _ROWS_AT_ONCE) -> Any:
        logits = [np.zeros((0, self.n_classes), np.float32)]
        for batch in self.held_out.in_order(size):
            logits.append(np.asarray(member(batch.features))[:, : self.n_classes])
        return np.concatenate(logits)


@dataclass(frozen=True)
class Trained:
    member: Any
    """A pytree that maps `Features` to logits, in at least `n_classes` columns."""
    held_out_logits: np.ndarray
    curve: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    """Rows of (step, training loss, held-out loss or NaN)."""
    note: str = ""
    device: str = field(default_factory=device_name)


class Family(abc.ABC):
    """Make a subclass a dataclass, so that it can be saved among an estimator's parameters."""

    name: str = "member"
    """What one member is called."""
    copies: int = 1
    """How many members, with different seeds, share large data's one holdout."""
    reads_details: bool = False
    """Other families' rows come without `Features.details`, which are slow to gather."""

    def suits(self, layout: Layout) -> bool:
        """Whether these features give it anything to work with."""
        return True

    def merged(self, members: Sequence[Any]) -> Sequence[Any]:
        """Fewer members whose mean is the same, if that is smaller or quicker."""
        return members

    @abc.abstractmethod
    def fit(self, job: Job) -> Trained: ...
