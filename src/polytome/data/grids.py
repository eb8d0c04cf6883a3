"""Text files and workbooks as rows of text cells."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import chardet
import clevercsv

from polytome import limits
from polytome.data.options import ReadOptions
from polytome.errors import InputError, listed

# Those that spreadsheets write. Given every encoding, a detector picks rare ones for short files,
# and it cannot tell Central European from Western accents, so cp1250 has to be named.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"),
    *("cp1252", "cp1251", "cp932", "cp949", "gb18030"),
)
_BLOCK_BYTES = 2**17
_DIALECT_SAMPLE = 2**14


@dataclass(frozen=True)
class Grid:
    rows: Iterator[list[str]]
    separator: str | None = None
    encoding: str | None = None


def _open(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _encoding(path: Path) -> str:
    # Only bytes beyond ASCII tell encodings apart, and the first may lie deep in the file.
    with _open(path) as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    if b"\0" not in sample:
        # A table is mostly digits, which would drown the few words that carry the evidence.
        sample = b" ".join(
            dict.fromkeys(w for w in re.split(rb"[\s,;]", sample) if not w.isascii())
        )
    found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    return found or "utf-8"


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(_open(path), encoding, newline="") as file:
        while line := file.readline(limits.LINE_CHARACTERS + 1):
            if len(line) > limits.LINE_CHARACTERS:
                raise InputError(f"{path} has a line past {limits.LINE_CHARACTERS:,} characters.")
            yield line


def _separator(lines: Iterator[str]) -> str:
    sample: list[str] = []
    for line in lines:
        sample.append(line.rstrip("\r\n").replace("\0", "")[:_DIALECT_SAMPLE])
        if (len(sample) > 3 and sum(map(len, sample)) > _DIALECT_SAMPLE) or len(sample) >= 60:
            break
    dialect = clevercsv.Sniffer().sniff("\n".join(sample), delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _text_rows(path: Path, encoding: str, separator: str) -> Iterator[list[str]]:
    # Strict, or one stray quote would swallow the rows after it.
    reader = csv.reader(
        _lines(path, encoding), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray quote at or above that "
            f"line. A cell may hold {limits.CELL_CHARACTERS:,} characters."
        ) from error


def text_grid(path: Path, options: ReadOptions) -> Grid:
    encoding = options.encoding or _encoding(path)
    separator = options.separator or _separator(_lines(path, encoding))
    return Grid(_text_rows(path, encoding, separator), separator, encoding)


def workbook_grid(path: Path, options: ReadOptions) -> Grid:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.refuse_past(limits.WORKBOOK_BYTES, size, f"Bytes inside {path}", "Save it as CSV.")
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some writers state a wrong size.
    if options.sheet is not None:
        chosen = [title for title in sheets if title == options.sheet]
    else:
        chosen = [
            title
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible" and any(map(any, sheet.values))
        ]
    if len(chosen) != 1:
        raise InputError(f"{path} has the sheets {listed(sheets, 20)}. Name one with --sheet.")
    rows = sheets[chosen[0]].values
    return Grid(["" if cell is None else str(cell) for cell in row] for row in rows)
