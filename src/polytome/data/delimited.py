"""CSV and its relatives."""

import csv
import re
from collections.abc import Iterator

import clevercsv

from polytome import limits
from polytome.data.decoding import Text
from polytome.data.grids import Grid
from polytome.data.options import ReadOptions
from polytome.data.table_file import TableFile
from polytome.errors import InputError

_DIALECT_SAMPLE = 2**14
_R_HEADER = re.compile(r'"[^"]*"( "[^"]*")+')
"""R's write.table separates by spaces. Elsewhere a space is far likelier to be part of a cell."""


def _separator(text: Text) -> str:
    sample: list[str] = []
    for line in text:
        sample.append(line.rstrip("\r\n").replace("\0", "")[:_DIALECT_SAMPLE])
        if (len(sample) > 3 and sum(map(len, sample)) > _DIALECT_SAMPLE) or len(sample) >= 60:
            break
    if sample and _R_HEADER.fullmatch(sample[0]):
        return " "
    dialect = clevercsv.Sniffer().sniff("\n".join(sample), delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def delimited_grid(source: TableFile, options: ReadOptions) -> Grid:
    text, last_line = Text(source, options.encoding), ""
    separator = options.separator or _separator(text)

    def lines() -> Iterator[str]:
        nonlocal last_line
        for line in text:
            yield (last_line := line)

    def rows() -> Iterator[list[str]]:
        # Strict, or one stray quote would swallow the rows after it.
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield from reader
        except csv.Error as error:
            raise InputError(
                f"{source.title}, line {reader.line_num}: {error}. Look for a stray quote at or "
                "above that line, or check whether the file was cut short. A cell may hold "
                f"{limits.CELL_CHARACTERS:,} characters."
            ) from error

    return Grid(
        rows(),
        likely_decimal_comma=separator == ";",
        ends_mid_line=lambda: not last_line.endswith(("\n", "\r")),
        notes=text.notes,
    )
