"""Output files that are either whole or absent."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from polytome.errors import InputError


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".polytome-{secrets.token_hex(6)}.part")


def is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[Path]) -> None:
    """Fail now, rather than after the work, if an output cannot or must not be written."""
    paths = [path for path in outputs if path is not None and not is_stream(path)]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs have the same name. Give each its own.")
    for path in paths:
        _check_writable(path, inputs)


def _check_writable(path: Path, inputs: Sequence[Path]) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is also an input, and would be overwritten. Choose another name.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    scratch = _scratch_beside(path.resolve())
    try:
        scratch.touch(exist_ok=False)
        scratch.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    if is_stream(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    scratch = _scratch_beside(target)
    try:
        with scratch.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, scratch)
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)
