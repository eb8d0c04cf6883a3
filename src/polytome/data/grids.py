"""Text files and workbooks as rows of text cells."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import chardet
import clevercsv

from polytome import limits
from polytome.data.options import ReadOptions
from polytome.errors import InputError, listed, option

# Those that spreadsheets write. Given every encoding, a detector picks rare ones for short files.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "mac-roman"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs"),
)
_SIGNS = re.compile(rb"(?<![\x80-\xff])[\x80\x92-\x94\x96\x97\xa0\xb0\xb1\xb5](?![\x80-\xff])")
"""Degrees, euros, dashes and quotes, which Windows' code pages share and so say nothing about."""
_WESTERN, _WEAK_EVIDENCE = "Windows-1252", 0.02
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
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    if b"\0" not in sample:
        # A table is mostly digits, which would drown the few words that carry the evidence.
        words = re.split(rb"[\s,;]", _SIGNS.sub(b"", sample))
        sample = b" ".join(dict.fromkeys(word for word in words if not word.isascii()))
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    scores = {guess["encoding"] or "utf-8": guess["confidence"] for guess in guesses}
    best = max(scores.values())
    likely = [name for name, score in scores.items() if score >= 0.85 * best]
    # Western text is the commonest, and names in it often resemble another language's words.
    if not sample or 3 * scores.get(_WESTERN, -1) >= best:
        if not sample or best < _WEAK_EVIDENCE:
            return _WESTERN
        likely = list(dict.fromkeys([_WESTERN, *likely]))
    if len({sample.decode(name, "replace") for name in likely}) > 1:
        raise InputError(
            f"{path} could be in {listed(likely)}. Say which with {option('encoding')}."
        )
    return likely[0]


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


def _sheet_rows(sheet: Any, path: Path) -> Iterator[list[str]]:
    for number, row in enumerate(sheet.values, 1):
        # A small file can place a cell billions of rows down.
        limits.refuse_past(limits.SHEET_ROWS, number, f"Rows in {path}", "Save it as CSV.")
        yield ["" if cell is None else str(cell) for cell in row]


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
            if sheet.sheet_state == "visible" and any(map(any, _sheet_rows(sheet, path)))
        ]
    if len(chosen) != 1:
        raise InputError(
            f"{path} has the sheets {listed(sheets, 20)}. Name one with {option('sheet')}."
        )
    return Grid(_sheet_rows(sheets[chosen[0]], path))
