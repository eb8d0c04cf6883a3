"""Compiled code, kept between runs."""

import contextlib
import functools
import re
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from polytome.runtime.cache_folder import private_folder, tidy
from polytome.runtime.overlap import Overlapping

_FOLDER = "jax_compilation_cache_dir"
_THRESHOLD = "jax_persistent_cache_min_compile_time_secs"
_ABOUT_TO_WRITE = "/jax/compilation_cache/cache_misses"
_WRITES_BETWEEN_TIDYING = 256
# JAX then compiles afresh, and nothing is wrong that a user could mend.
_HARMLESS = ("ignore", re.compile("Error (reading|writing) persistent comp"), Warning, None, 0)


class _Upkeep:
    """Tidies our folder just before JAX writes to it.

    So a damaged entry is replaced at once, and a run that finds all it needs pays nothing.
    """

    def __init__(self, folder: Path):
        self._folder, self._writes, self._lock = folder, 0, threading.Lock()

    def __call__(self, event: str, **_: Any) -> None:
        if event == _ABOUT_TO_WRITE and getattr(jax.config, _FOLDER) == str(self._folder):
            with self._lock, contextlib.suppress(OSError, ImportError):
                self._writes += 1
                if self._writes % _WRITES_BETWEEN_TIDYING == 1:
                    tidy(self._folder)


@functools.cache
def _look_after(folder: Path) -> None:
    jax.monitoring.register_event_listener(_Upkeep(folder))


@contextlib.contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    before = getattr(jax.config, name)
    jax.config.update(name, value)
    try:
        yield
    finally:
        # What the host has set meanwhile stays.
        if getattr(jax.config, name) == value:
            jax.config.update(name, before)


@contextlib.contextmanager
def _without_cache_warnings() -> Iterator[None]:
    """`catch_warnings` would drop other threads' new filters, and show old warnings again."""
    filters: Any = warnings.filters
    filters.insert(0, _HARMLESS)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(_HARMLESS)


@contextlib.contextmanager
def _caching() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if getattr(jax.config, _FOLDER) is None and (folder := private_folder()):
            _look_after(folder)
            # JAX keeps the first folder that it opened, whatever its setting says later.
            stack.callback(reset_cache)
            stack.enter_context(_setting(_FOLDER, str(folder)))
            stack.enter_context(_without_cache_warnings())
        stack.enter_context(_setting(_THRESHOLD, 0.0))
        yield


_CACHING = Overlapping(_caching)


def compilation_cache() -> contextlib.AbstractContextManager[None]:
    """Keep compiled code between runs, in the host's cache if it has one, or else in ours."""
    return _CACHING
