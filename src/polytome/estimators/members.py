"""What a model family provides: a pure job from (rows, fold, seed) to a trained member."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from polytome.features.layout import Layout
from polytome.pacing import Pacer
from polytome.runtime import device_name
from polytome.sources import ArraySource, Source


@dataclass(frozen=True)
class Job:
    train: Source
    held_out: ArraySource
    halves: np.ndarray
    layout: Layout
    n_classes: int
    grouped: bool
    """Whether groups hold related rows, and not just repeats."""
    alone: bool
    """Whether there are no other folds."""
    seed: int
    pacer: Pacer = field(default_factory=Pacer)


@dataclass(frozen=True)
class Trained:
    member: Any
    """A pytree that maps `Inputs` to logits, in at least `n_classes` columns."""
    held_out_logits: np.ndarray
    curve: np.ndarray
    """Rows of (step, training loss, held-out loss or NaN)."""
    note: str = ""
    device: str = field(default_factory=device_name)


class Family(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def copies(self) -> int:
        """How many members, with different seeds, share large data's one holdout."""

    def fit(self, job: Job) -> Trained: ...
