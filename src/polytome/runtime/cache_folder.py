"""Where the caches are, and keeping that of compiled code sound and small."""

import contextlib
import functools
import os
from pathlib import Path

import jax
import platformdirs

MOST_BYTES = 2**28
"""Some hundred fits' worth, over all versions of JAX."""
_VARIABLE = "POLYTOME_CACHE_DIR"


@functools.cache
def _folder(chosen: str | None, name: str) -> Path | None:
    """Remembered, as every prediction asks."""
    root = platformdirs.user_cache_dir("polytome") if chosen is None else chosen
    return Path(root, name) if root else None


def private_folder(name: str = f"jax-{jax.__version__}") -> Path | None:
    """It holds machine code or photos' features, so one that anyone else can open is not used."""
    if (folder := _folder(os.environ.get(_VARIABLE), name)) is None:
        return None
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    return None if shared or not os.access(folder, os.W_OK) else folder


def _is_whole(entry: Path) -> bool:
    # JAX chooses its compression from what is installed, and has no public way to undo it.
    from jax._src.compilation_cache import decompress_executable

    try:
        return bool(decompress_executable(entry.read_bytes()))
    except Exception:  # Each compression has its own errors.
        return False


def _entries(root: Path) -> dict[Path, os.stat_result]:
    found = {}
    for entry in root.glob("jax-[0-9]*/*-cache"):
        with contextlib.suppress(OSError):  # Another process may have just removed it.
            found[entry] = entry.stat()
    return found


def tidy(folder: Path) -> None:
    """Remove entries that are cut short, and then the least used until the rest fit.

    JAX writes in place and never overwrites, so an entry that a kill or a full disk cut short would
    stay so. Its own size cap lists the whole folder, under a lock, for every entry that it writes.
    """
    stamp = folder / "checked"
    checked = stamp.stat().st_mtime_ns if stamp.exists() else 0
    stamp.touch()
    entries, total = _entries(folder.parent), 0
    for entry in sorted(entries, key=lambda e: -max(entries[e].st_atime, entries[e].st_mtime)):
        status = entries[entry]
        changed = max(status.st_mtime_ns, status.st_ctime_ns) >= checked or not status.st_size
        total += status.st_size
        if total > MOST_BYTES or (changed and entry.parent == folder and not _is_whole(entry)):
            with contextlib.suppress(OSError):
                entry.unlink()
