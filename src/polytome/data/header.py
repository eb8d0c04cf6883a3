"""Finding the row that names the columns."""

import re
import statistics
import unicodedata
from collections.abc import Sequence

from polytome.data.table import checked_names
from polytome.errors import InputError, option

ROWS_SEARCHED = 100
INDEX_NAME = "Unnamed: 0"
"""What an exported index column is called, as in pandas."""

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def _span(row: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _looks_like_data(row: Sequence[str], below: Sequence[str]) -> bool:
    numeric = [
        bool(_NUMBER.fullmatch(cell.strip()))
        for cell, under in zip(row, below, strict=False)
        if _NUMBER.fullmatch(under.strip())
    ]
    if sum(numeric) * 2 <= len(numeric):
        return False
    # Numbers that name columns, such as pixels, years or wavelengths, come in order.
    names = [float(cell.replace(",", ".")) for cell in row if _NUMBER.fullmatch(cell.strip())]
    counting = names == list(range(len(names))) and len(names) > 1
    ordered = sorted(set(names)) in (names, names[::-1]) and len(names) >= 8
    return not (counting or ordered)


def _search(rows: Sequence[Sequence[str]], title: str) -> int:
    filled = [index for index, row in enumerate(rows) if _span(row)]
    body = [rows[index] for index in filled[len(filled) // 2 :]]
    span = statistics.median_low(map(_span, body))
    count = statistics.median_low(map(_filled, body))
    for index, below in zip(filled, [*filled[1:], None], strict=True):
        row = rows[index]
        unnamed_index = not row[0].strip() and _filled(row) == _span(row) - 1
        if _span(row) >= span and _filled(row) + unnamed_index >= count:
            if _looks_like_data(row, row if below is None else rows[below]):
                break
            return index + 1
    raise InputError(
        f"{title}: no row names every column. Add a header, give its line with "
        f"{option('header_row')}, or say that there is none with {option('header_row', 0)}."
    )


def find_header(
    rows: Sequence[Sequence[str]], header_row: int | None, title: str
) -> tuple[list[str], int]:
    """The column names, and how many of the first rows lie above the data."""
    if not any(map(_span, rows)):
        raise InputError(f"{title} is empty.")
    above = _search(rows, title) if header_row is None else header_row
    if above > len(rows):
        raise InputError(f"{title} has no line {above} to take as its header.")
    cells = list(rows[above - 1]) if above else [f"x{i}" for i in range(max(map(_span, rows)))]
    names = [
        unicodedata.normalize("NFC", cell.strip()) or f"Unnamed: {place}"
        for place, cell in enumerate(cells[: _span(cells)])
    ]
    return checked_names(names, title), above
