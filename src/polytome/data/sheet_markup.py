"""What calamine does not report, from a workbook's own XML: uncalculated formulas, ODS merges."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

Place = tuple[int, int]
"""A row and a column, from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_XLSX_BOOK, _ODS_BOOK = "xl/workbook.xml", "content.xml"


@dataclass(frozen=True)
class Markup:
    uncalculated: list[Place] = field(default_factory=list)
    """Formulas that a program wrote, and no spreadsheet has yet given a value."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and the last cell of each range. For ODS only."""


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _mentions(archive: zipfile.ZipFile, member: str, pattern: bytes) -> bool:
    """Parsing takes longer than reading the cells did, and most sheets give no cause for it."""
    return re.search(pattern, archive.read(member)) is not None


def _xlsx_member(archive: zipfile.ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read(_XLSX_BOOK))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {
        entry.get("name"): value
        for entry in book.iterfind(".//{*}sheet")
        for key, value in entry.items()
        if _local(key) == "id"
    }
    target = {link.get("Id"): link.get("Target", "") for link in links}[ids[sheet]]
    return posixpath.normpath(posixpath.join("xl", target)).lstrip("/")


def _xlsx_formulas(archive: zipfile.ZipFile, member: str) -> Iterator[tuple[Place, str | None]]:
    """Each formula's place, and its stored value."""
    row = -1
    with archive.open(member) as file:
        for _, element in ElementTree.iterparse(file):
            if _local(element.tag) != "row":
                continue
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")[::-1]
                stated = sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters))
                column = stated - 1 if stated else column + 1
                if cell.find("{*}f") is not None:
                    value = cell.findtext("{*}v")
                    yield (row, column), value if cell.get("t") == "str" else value or None
            element.clear()


def _xlsx_markup(archive: zipfile.ZipFile, sheet: str) -> Markup:
    member = _xlsx_member(archive, sheet)
    if not _mentions(archive, member, rb"[<:]f[ >/]"):
        return Markup()
    formulas = dict(_xlsx_formulas(archive, member))
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate them on opening.
    asks = _mentions(archive, _XLSX_BOOK, rb'fullCalcOnLoad="(1|true)"')
    if asks and set(formulas.values()) == {"0"}:
        return Markup(list(formulas))
    return Markup([place for place, value in formulas.items() if value is None])


def _ods_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[Place, ElementTree.Element]]:
    name, row = None, 0
    with archive.open(_ODS_BOOK) as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                name, row = element.get(f"{_TABLE}name"), 0
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                column = 0
                for cell in element if name == sheet else ():
                    yield (row, column), cell
                    column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
                element.clear()


def _ods_markup(archive: zipfile.ZipFile, sheet: str) -> Markup:
    markup = Markup()
    if not _mentions(archive, _ODS_BOOK, rb"-spanned=|:formula="):
        return markup
    for (row, column), cell in _ods_cells(archive, sheet):
        down = int(cell.get(f"{_TABLE}number-rows-spanned", 1)) - 1
        across = int(cell.get(f"{_TABLE}number-columns-spanned", 1)) - 1
        if down or across:
            markup.merged.append(((row, column), (row + down, column + across)))
        if cell.get(f"{_TABLE}formula") and cell.get(_VALUE_TYPE) is None and not len(cell):
            markup.uncalculated.append((row, column))
    return markup


def is_ods(archive: zipfile.ZipFile) -> bool:
    return _ODS_BOOK in archive.namelist()


def read_markup(archive: zipfile.ZipFile, sheet: str) -> Markup:
    if is_ods(archive):
        return _ods_markup(archive, sheet)
    return _xlsx_markup(archive, sheet) if _XLSX_BOOK in archive.namelist() else Markup()
