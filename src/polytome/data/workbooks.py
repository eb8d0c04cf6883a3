"""A sheet of an Excel or OpenDocument workbook, read by calamine."""

import collections
import contextlib
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import python_calamine as calamine

from polytome import limits
from polytome.data.grids import Grid, Row
from polytome.data.options import ReadOptions
from polytome.data.sheet_markup import Markup, Place, is_ods, read_markup
from polytome.data.table_file import TableFile
from polytome.errors import InputError, counted, listed, option

WORKBOOK_SUFFIXES = frozenset((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))
_AS_CSV = "Save it as CSV."


def _sheet(
    book: calamine.CalamineWorkbook, wanted: str | None, title: str, merges: bool
) -> calamine.CalamineSheet:
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    names = visible if wanted is None else [s.name for s in sheets if s.name == wanted]
    loaded = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
    used = (sheet for sheet in loaded if sheet.start is not None)
    if (sheet := next(used, None)) is None and names and (wanted or len(sheets) == 1):
        raise InputError(f"{title}: the sheet {names[0]!r} is empty.")
    if sheet is None or next(used, None) is not None:
        raise InputError(
            f"{title} has the sheets {listed((s.name for s in sheets), 20)}. Name one with "
            f"{option('sheet')}."
        )
    return sheet


def _whole(cell: Any) -> Any:
    # A workbook holds every number as a float, but the label or the code 7 is not spelled 7.0.
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 2**53 else cell


def _rows(
    sheet: calamine.CalamineSheet, merged: Sequence[tuple[Place, Place]], blank: Sequence[Place]
) -> Iterator[Row]:
    """From the sheet's first row and its first used column, with merged cells filled downwards."""
    left = sheet.start[1] if sheet.start else 0
    starts, cleared = collections.defaultdict(list), collections.defaultdict(list)
    for (top, column), (bottom, _) in merged:
        starts[top].append((column - left, bottom))
    for top, column in blank:
        cleared[top].append(column - left)
    carried: dict[int, tuple[Any, int]] = {}
    for index, cells in enumerate(sheet.iter_rows()):
        row, inside = list(map(_whole, cells)), range(len(cells))
        for place in cleared.get(index, ()):
            if place in inside:
                row[place] = ""
        carried = {place: each for place, each in carried.items() if each[1] >= index}
        carried |= {p: (row[p], bottom) for p, bottom in starts.get(index, ()) if p in inside}
        for place, (value, _) in carried.items():
            row[place] = value
        yield row


def _across(
    sheet: calamine.CalamineSheet, merged: Sequence[tuple[Place, Place]]
) -> dict[int, list[range]]:
    (_, left), (last_row, _) = sheet.start or (0, 0), sheet.end or (0, 0)
    spans = collections.defaultdict(list)
    for (top, first), (bottom, last) in merged:
        for index in range(top, min(bottom, last_row) + 1) if left <= first < last else ():
            spans[index].append(range(first - left, last + 1 - left))
    return spans


def _formula_notes(places: Sequence[Place], title: str) -> tuple[str, ...]:
    if not places:
        return ()
    row, column = places[0]
    return (
        f"{title} has {counted(len(places), 'formula')} with no stored value, read as blank (first "
        f"on line {row + 1}, in column {column + 1}). To have them calculated, open the workbook "
        "in a spreadsheet program and save it.",
    )


def workbook_grid(source: TableFile, options: ReadOptions) -> Grid:
    title = source.title
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(source.path.open("rb"))
        # Only the old xls is not a zip archive.
        archive = stack.enter_context(zipfile.ZipFile(file)) if file.read(2) == b"PK" else None
        unpacked = sum(member.file_size for member in archive.infolist()) if archive else 0
        size = max(unpacked, source.path.stat().st_size)
        limits.refuse_past(limits.WORKBOOK_BYTES, size, f"Bytes inside {title}", _AS_CSV)
        merges = not (archive and is_ods(archive))
        try:
            # By its content and not its name, as exports often call an xlsx file xls.
            file.seek(0)
            with calamine.CalamineWorkbook.from_filelike(file) as book:
                sheet = _sheet(book, options.sheet, title, merges)
        except calamine.PasswordError as error:
            raise InputError(f"{title} has a password. Save a copy without one.") from error
        except calamine.CalamineError as error:
            raise InputError(
                f"Cannot read {title} as a workbook: {error}. Open it in a spreadsheet program, "
                "and save the table as xlsx or CSV."
            ) from error
        last_row = sheet.end[0] + 1 if sheet.end else 0
        limits.refuse_past(limits.SHEET_ROWS, last_row, f"Rows in {title}", _AS_CSV)
        markup = read_markup(archive, sheet.name) if archive else Markup()
    merged = sheet.merged_cell_ranges if merges else markup.merged
    return Grid(
        _rows(sheet, merged, markup.uncalculated),
        typed=True,
        merged_across=_across(sheet, merged),
        notes=_formula_notes(markup.uncalculated, title),
    )
