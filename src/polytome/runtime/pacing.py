"""What a long training loop consults: how much of its time is gone, and when to save its state."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from polytome.runtime import atomic

SECONDS_BETWEEN_SAVES = 10.0
"""A fit that is shorter than this writes no checkpoint."""
_LEAST_SECONDS = 0.5


class OutOfTimeError(Exception):
    """A member that the model can do without did not finish within the time limit."""


@dataclass
class Pacer:
    deadline: float = math.inf
    """By the wall clock, which the machines of a cluster share."""
    essential: bool = True
    """An essential member is shortened to meet the deadline, and any other is dropped."""
    snapshot: Path | None = None
    _started: float | None = field(default=None, init=False)
    _saved: float | None = field(default=None, init=False)

    def check(self) -> None:
        if not self.essential and time.time() > self.deadline:
            raise OutOfTimeError

    def is_late(self) -> bool:
        self.check()
        return time.time() > self.deadline

    def share_due(self) -> float:
        """How much of the work should be done by now. The first call starts the clock."""
        self.check()
        self._started = self._started or time.time()
        allowed = max(self.deadline - self._started, _LEAST_SECONDS)
        return (time.time() - self._started) / allowed if self.essential else 0.0

    def resumed(self) -> list[np.ndarray]:
        """The arrays that an earlier run kept, if any."""
        if self.snapshot is None or not self.snapshot.is_file():
            return []
        arrays = safetensors.numpy.load_file(self.snapshot)
        return [arrays[str(index)] for index in range(len(arrays))]

    def keep(self, state: Callable[[], Sequence[Any]]) -> None:
        """Save the arrays that `state` gives, if a save is due."""
        self._saved = self._saved or time.time()
        if self.snapshot is not None and time.time() - self._saved >= SECONDS_BETWEEN_SAVES:
            arrays = {str(i): np.array(array, order="C") for i, array in enumerate(state())}
            with atomic.replacing(self.snapshot) as file:
                file.write(safetensors.numpy.save(arrays))
            self._saved = time.time()
