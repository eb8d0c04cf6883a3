"""A table's bytes on disk, where they can be read more than once, even if they came by a pipe."""

import gzip
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from pathlib import Path
from typing import IO, cast

from polytome.errors import InputError

STANDARD_INPUT = Path("-")
_SIGNATURES = {
    b"PAR1": ".parquet",
    b"PK\3\4": ".xlsx",
    b"\xd0\xcf\x11\xe0": ".xls",
    b'{"': ".jsonl",
}
_GZIP = b"\x1f\x8b"


class TableFile:
    """A pipe is copied to a private temporary file, which lasts as long as this object."""

    def __init__(self, path: Path):
        self.title = "standard input" if path == STANDARD_INPUT else str(path)
        self.path, self.folder = path, path.absolute().parent
        try:
            if path == STANDARD_INPUT:
                self._spool(sys.stdin.buffer)
            elif path.is_char_device() or path.is_block_device():
                raise InputError(f"{path} is a device. Give a table's file, or send it by a pipe.")
            elif not (path.is_file() or path.is_dir()):
                with path.open("rb") as pipe:
                    self._spool(pipe)
            self._zipped = path.suffix.lower() == ".gz"
            self.suffix = (path.with_suffix("") if self._zipped else path).suffix.lower()
            if not path.suffix and self.path.is_file():
                self._zipped = self._start().startswith(_GZIP)
                start = self._start()
                self.suffix = next((s for b, s in _SIGNATURES.items() if start.startswith(b)), "")
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self.title}: {reason}.") from error

    def _spool(self, pipe: IO[bytes]) -> None:
        descriptor, name = tempfile.mkstemp(prefix="polytome-")
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as copy:
            shutil.copyfileobj(pipe, copy)

    def _start(self) -> bytes:
        with self.open() as file:
            return file.read(4)

    def open(self) -> IO[bytes]:
        return cast("IO[bytes]", gzip.open(self.path)) if self._zipped else self.path.open("rb")
