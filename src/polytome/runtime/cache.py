"""Compiled code, kept between runs."""

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs

_CACHE_VARIABLE = "POLYTOME_CACHE_DIR"
_CACHE_FOLDER = "jax_compilation_cache_dir"
_CACHE_THRESHOLD = "jax_persistent_cache_min_compile_time_secs"
_lock = threading.Lock()
_users = 0
_host_settings: dict[str, Any] = {}


def _private_cache() -> Path | None:
    """The cache holds machine code, so a folder that anyone else can write to is not used."""
    root = os.environ.get(_CACHE_VARIABLE, platformdirs.user_cache_dir("polytome"))
    if not root:
        return None
    folder = Path(root) / f"jax-{jax.__version__}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    return None if shared or not os.access(folder, os.W_OK) else folder


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Keep compiled code between runs, in the host's cache if it has one, or else in ours."""
    global _users  # noqa: PLW0603
    with _lock:
        if not _users:
            if getattr(jax.config, _CACHE_FOLDER) is None and (folder := _private_cache()):
                jax.config.update(_CACHE_FOLDER, str(folder))
                # JAX writes entries in place, so a kill or a full disk can cut one short. It then
                # compiles afresh, and nothing is wrong that a user could mend.
                warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation")
            _host_settings[_CACHE_THRESHOLD] = getattr(jax.config, _CACHE_THRESHOLD)
            jax.config.update(_CACHE_THRESHOLD, 0.0)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                jax.config.update(_CACHE_THRESHOLD, _host_settings[_CACHE_THRESHOLD])
