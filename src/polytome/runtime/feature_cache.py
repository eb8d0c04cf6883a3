"""What a backbone made of each photo, kept between runs in a private folder of limited size."""

import contextlib
import os
import secrets
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polytome.errors import InputError
from polytome.runtime.cache_folder import private_folder

_VARIABLE, _USUAL_MEGABYTES = "POLYTOME_FEATURE_CACHE_MB", 4000
_NAME = "features"
_SLACK_SECONDS = 2
"""A disk's clock can be this coarse."""


def most_bytes() -> int:
    text = os.environ.get(_VARIABLE, "").strip() or str(_USUAL_MEGABYTES)
    if not text.isdecimal():
        raise InputError(f"{_VARIABLE} must be a whole number, or 0 for no cache, not {text!r}.")
    return int(text) * 10**6


def folder() -> Path | None:
    return private_folder(_NAME)


def entries() -> dict[Path, os.stat_result]:
    found, root = {}, folder()
    for path in root.glob("*.features*") if root else ():
        with contextlib.suppress(OSError):  # Another process may have just removed it.
            found[path] = path.stat()
    return found


def clear_cache() -> int:
    """Delete the features that were kept of photos. Returns the bytes that this frees."""
    found = entries()
    for path in found:
        path.unlink(missing_ok=True)
    return sum(status.st_size for status in found.values())


class FeatureCache:
    """Makes room by dropping the entries that were used longest ago, but none used `since`.

    Otherwise a set that is larger than the cache would push out its own start, and never be found.
    """

    def __init__(self, since: float):
        self._folder = folder() if most_bytes() else None
        found = entries() if self._folder else {}
        self._room = most_bytes() - sum(status.st_size for status in found.values())
        self._since, self._lock = since - _SLACK_SECONDS, threading.Lock()
        self._oldest_last = sorted(found, key=lambda path: -found[path].st_mtime)

    def get(self, key: str) -> list[np.ndarray] | None:
        """None for an entry that is absent or damaged."""
        if self._folder is None:
            return None
        try:
            with (path := self._folder / f"{key}.features").open("rb") as file:
                arrays = list(np.lib.npyio.NpzFile(file).values())
            os.utime(path)
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            return None
        return arrays

    def _has_room(self, size: int) -> bool:
        with self._lock:
            while self._room < size and self._oldest_last:
                with contextlib.suppress(OSError):
                    if (status := (path := self._oldest_last.pop()).stat()).st_mtime < self._since:
                        path.unlink()
                        self._room += status.st_size
            fits = self._room >= size
            self._room -= size * fits
            return fits

    def put(self, key: str, arrays: Sequence[np.ndarray]) -> None:
        if self._folder is None or not self._has_room(sum(a.nbytes + 400 for a in arrays)):
            return
        scratch = self._folder / f"{key}.features-{secrets.token_hex(4)}"
        try:
            with scratch.open("xb") as file:
                np.savez(file, *arrays)
            scratch.replace(self._folder / f"{key}.features")
        except OSError:  # A full disk only costs time.
            scratch.unlink(missing_ok=True)
