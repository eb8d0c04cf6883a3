"""Output files that are either whole or absent."""

import contextlib
import itertools
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from polytome.errors import InputError

_STANDARD_OUTPUT = 1
_MOST_LINKS = 8


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".polytome-{secrets.token_hex(6)}.part")


def descriptor(path: Path) -> int | None:
    """The open file that `-`, /dev/stdout or /dev/fd/3 stands for."""
    if str(path) == "-":
        return _STANDARD_OUTPUT
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """A device, a pipe or a file that the shell opened, which is written to and never replaced."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or descriptor(path) is not None


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[Path]) -> None:
    """Fail now, rather than after the work, if an output cannot or must not be written."""
    given = [path for path in outputs if path is not None]
    paths = [path for path in given if not is_stream(path)]
    opened = [number for path in given if (number := descriptor(path)) is not None]
    if len({*opened, *(path.resolve() for path in paths)}) < len(opened) + len(paths):
        raise InputError("Two outputs have the same name. Give each its own.")
    for path in paths:
        _check_writable(path, inputs)
    for number, each in itertools.product(opened, filter(Path.is_file, inputs)):
        if os.path.samestat(os.fstat(number), each.stat()):
            raise InputError(
                f"The output is sent to {each}, which is also an input. Choose another."
            )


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
    if (number := descriptor(Path(path))) == _STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if is_stream(Path(path)):
        # Opening it again by name would empty a file that the shell is appending to.
        with Path(path).open("wb") if number is None else os.fdopen(os.dup(number), "wb") as stream:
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
        if error.filename not in (None, str(scratch)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)
