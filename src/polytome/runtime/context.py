"""How one fit is run: its progress, its time limit, its checkpoints and its machines."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import joblib
import numpy as np

from polytome.runtime import pacing
from polytome.runtime.settings import positive_or_none
from polytome.version import __version__

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is finished, and of how much, or 0 if that is unknown."""

_TRAINING_SHARE = 0.9
_LEAST_TRAINING_SHARE = 0.25
"""Of the time limit, however long the data took to read."""


class Cluster(Protocol):
    """Other machines. `polytome.cluster.connect` gives one."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any: ...

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]: ...

    def share(self, array: np.ndarray) -> Callable[[], np.ndarray]: ...


def no_progress(_task: str, _done: int, _total: int) -> None:
    pass


@dataclass(frozen=True)
class FitContext:
    progress: Progress = no_progress
    time_limit: float | None = None
    checkpoints: Path | None = None
    cluster: Cluster | None = None
    started: float = field(default_factory=time.time)

    @classmethod
    def checked(
        cls,
        progress: Progress | None,
        time_limit: float | None,
        checkpoints: str | Path | None,
        cluster: Cluster | None,
    ) -> FitContext:
        limit = positive_or_none("time_limit", time_limit)
        folder = None if checkpoints is None else Path(checkpoints)
        if folder is not None:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(progress or no_progress, limit, folder, cluster)

    @property
    def is_long(self) -> bool:
        """Whether work is by now worth a checkpoint."""
        return time.time() - self.started >= pacing.SECONDS_BETWEEN_SAVES

    def training_deadline(self) -> float:
        if self.time_limit is None:
            return math.inf
        earliest = time.time() + _LEAST_TRAINING_SHARE * self.time_limit
        return max(self.started + _TRAINING_SHARE * self.time_limit, earliest)

    def checkpoint(self, *causes: Any) -> Path | None:
        """Named after all that shapes its content, so other data or settings never resume it."""
        if self.checkpoints is None:
            return None
        return self.checkpoints / joblib.hash((__version__, *causes), "sha1")
