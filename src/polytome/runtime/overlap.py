"""Settings of the whole process, changed for as long as any thread needs them."""

import contextlib
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager


class Overlapping:
    """A context that the first thread in enters, and the last thread out leaves.

    If each thread saved and restored a setting itself, the second would save the first's value,
    and could leave that behind for good.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[None]]):
        self._context = context
        self._lock = threading.Lock()
        self._entered = contextlib.ExitStack()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._entered.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._entered.close()
