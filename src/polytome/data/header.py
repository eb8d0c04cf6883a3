"""Finding the row that names the columns, and any row of units below it."""

import re
import statistics
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from polytome.data.cells import MISSING_MARKS
from polytome.data.options import ReadOptions
from polytome.data.table import checked_names
from polytome.errors import InputError, listed, option

ROWS_SEARCHED = 100
INDEX_NAME = "Unnamed: 0"
"""What an exported index column is called, as in pandas."""

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_MEASURED = re.compile(r"[-+$€£]?\d[-+\d.,:/ eETZ]*%?")
"""Numbers in any style, dates and times: what can have a unit."""
_UNIT = re.compile(r"(?![-+]?inf(inity)?$)(1/|[(\[]|[^\W\d]|[^\d]+$)(?!.*\d\d).{0,24}", re.I)
_BRACKETED = re.compile(r"\[.*\]|\(.*\)")

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: list[str]
    above: int
    """How many of the first rows lie above the data, down to the one with the names."""
    lines: Sequence[Row] = ()
    """The rows of names and of units, which are not data wherever they stand."""
    notes: tuple[str, ...] = ()


def _span(row: Row) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _column(rows: Sequence[Row], place: int) -> list[str]:
    return [cell for row in rows if place < len(row) and (cell := row[place].strip())]


def _has_numbers_like(row: Row, below: Row) -> bool:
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


def _recurring(row: Row, below: Sequence[Row]) -> int:
    """How many of a row's words come again in their column, as values do and names do not."""
    # Files that were joined end to end repeat their header.
    others = [other for other in below if other[: _span(other)] != row[: _span(row)]]
    words = ((place, cell.strip()) for place, cell in enumerate(row))
    return sum(not _NUMBER.fullmatch(w) and w in _column(others, place) for place, w in words)


def _names_numbers(row: Row, below: Row) -> bool:
    pairs = zip(row, below, strict=False)
    return any(
        _MEASURED.fullmatch(b.strip()) and not _MEASURED.fullmatch(a.strip()) for a, b in pairs
    )


def _has_categories(rows: Sequence[Row]) -> bool:
    columns = (_column(rows, place) for place in range(len(rows[0])))
    return any(column and 2 * len(set(column)) <= len(column) for column in columns)


def _has_row_names(header: Row, body: Sequence[Row]) -> bool:
    """R writes a name before each row, and nothing above them in the header."""
    body = [row for row in body if row != header]
    if {len(row) for row in body} != {len(header) + 1} or not _column(body, len(header)):
        return False
    names = _column(body, 0)
    if len(header) == 1:
        return names == [str(number) for number in range(1, len(body) + 1)]
    fractions = any(_NUMBER.fullmatch(name) and not name.isdigit() for name in names)
    return len(set(names)) == len(body) and not fractions


def _search(rows: Sequence[Row]) -> int | None:
    """The header's index: the first row as full as the data, or a row with gaps just above it."""
    filled = [index for index, row in enumerate(rows) if _span(row)]
    body = [rows[index] for index in filled[len(filled) // 2 :]]
    span = statistics.median_low(map(_span, body))
    count = statistics.median_low(map(_filled, body))

    def is_full(row: Row) -> bool:
        unnamed_index = not row[0].strip() and _filled(row) == _span(row) - 1
        return _span(row) >= span and _filled(row) + unnamed_index >= count

    if (index := next((index for index in filled if is_full(rows[index])), None)) is None:
        return None
    row, below = rows[index], [rows[later] for later in filled if later > index]
    numeric, recurring = _has_numbers_like(row, below[0] if below else row), _recurring(row, below)
    over = rows[index - 1] if index else ()
    nearly_full = _filled(over) >= max(2, min(count - 1, 0.75 * count))
    if numeric or (recurring and not _names_numbers(row, below[0])):
        # One name alone is a title, unless its line is the first and has a cell for each column.
        narrow = index == 1 and _filled(over) == 1 and len(over) == span == 2
        fits = nearly_full or narrow or (over and _has_row_names(over, [row, *below]))
        if fits and not _has_numbers_like(over, row):
            return index - 1
        return None if numeric or recurring > max(1, count / 2) else index
    if nearly_full and below and not (_names_numbers(row, below[0]) or _has_categories(below)):
        # Nothing tells names from values, so only a first line can be trusted to be the names.
        return 0 if index == 1 and len(over) >= span else None
    return index


def _is_units(row: Row, below: Sequence[Row], missing: Sequence[str]) -> bool:
    """Words over columns that hold only numbers, beside nothing that could be data."""
    blanks = {*MISSING_MARKS, *(word.lower() for word in missing)}
    units, others = [], []
    for place, cell in enumerate(map(str.strip, row)):
        if cell.lower() in blanks:
            continue
        values = [value for value in _column(below, place) if value.lower() not in blanks]
        if not _UNIT.fullmatch(cell) or cell in values:
            return False
        if values and all(map(_MEASURED.fullmatch, values)):
            units.append(cell)
        elif not _BRACKETED.fullmatch(cell):
            others.append(cell)
    # Beside an id or a label, one word among numbers is likelier to be a stray one.
    return len(row) > 1 and len(set(units)) >= (2 if others else 1)


def find_header(rows: Sequence[Row], options: ReadOptions, title: str) -> Header:
    if not any(map(_span, rows)):
        raise InputError(f"{title} is empty.")
    if (above := options.header_row) == 0:
        return Header(checked_names([f"x{i}" for i in range(max(map(_span, rows)))], title), 0)
    if above is None:
        if (index := _search(rows)) is None:
            raise InputError(
                f"{title}: no row names every column. Add a header, give its line with "
                f"{option('header_row')}, or say that there is none with {option('header_row', 0)}."
            )
        above = index + 1
    if above > len(rows) or not _span(rows[above - 1]):
        raise InputError(
            f"{title} has no names on line {above}. Give another with {option('header_row')}."
        )
    line, body = rows[above - 1], [row for row in rows[above:] if _span(row)]
    cells, lines, notes = list(line), [line], []
    if _has_row_names(line, body):
        cells.insert(0, "")
        notes.append(
            f"{title} has one name fewer than it has columns, so its first column is read as row "
            "names, as R writes them. If that is wrong, name every column."
        )
    data = [row for row in body[1:] if row not in (line, body[0])]
    if data and _is_units(body[0], data, options.missing):
        lines.append(body[0])
        units = listed(cell for cell in body[0] if cell.strip())
        notes.append(f"{title}: the row below the header holds units ({units}), so is left out.")
    # Empty names at the end are padding, unless most rows have something below them.
    width = max(_span(cells), statistics.median_low(map(_span, body or [cells])))
    names = [
        unicodedata.normalize("NFC", cell.strip()) or f"Unnamed: {place}"
        for place, cell in enumerate(cells[:width])
    ]
    return Header(checked_names(names, title), above, lines, tuple(notes))
