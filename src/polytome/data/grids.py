"""From the rows of a text file or a sheet to batches of named columns."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from polytome.data import cells, totals
from polytome.data.header import ROWS_SEARCHED, Header, find_header
from polytome.data.options import ReadOptions
from polytome.data.table import Table
from polytome.errors import InputError, counted, option

Row = list[Any]


@dataclass(frozen=True)
class Grid:
    rows: Iterator[Row]
    """A blank cell is empty text."""
    typed: bool = False
    """Whether cells can be numbers and dates, as well as text."""
    merged_across: Mapping[int, Sequence[range]] = field(default_factory=dict)
    """By a row's index, the columns that share the value of the first of them."""
    likely_decimal_comma: bool = False
    ends_mid_line: Callable[[], bool] = lambda: False
    """Known once the rows have run out."""
    notes: tuple[str, ...] = ()

    def text(self, row: Row) -> list[str]:
        return list(map(str, row)) if self.typed else row

    def series(self, column: Sequence[Any]) -> pl.Series:
        if self.typed:
            return typed_series([None if cell == "" else cell for cell in column])
        return pl.Series(column, dtype=pl.String)


def typed_series(values: Sequence[Any]) -> pl.Series:
    """Blanks alone have no type, so that they join another batch's numbers as numbers."""
    if all(value is None for value in values):
        return pl.Series(values, dtype=pl.Null)
    return cells.series_of(values)


class _Body:
    """The rows of data, numbered, and each as wide as the header."""

    def __init__(self, grid: Grid, header: Header, title: str):
        self._grid, self._header, self._title = grid, header, title
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        grid, header, width = self._grid, self._header, len(self._header.names)
        short_rows, last, writes_empty_ends = 0, (0, width), False
        for number, found in enumerate(grid.rows, 1):
            row, text = found, grid.text(found)
            # Files that were joined end to end repeat their header.
            if not any(map(str.strip, text)) or text in header.lines:
                continue
            last = number, len(row)
            if len(row) < width:
                short_rows, row = short_rows + 1, row + [""] * (width - len(row))
            else:
                writes_empty_ends = writes_empty_ends or not text[width - 1]
                if len(row) > width:
                    self._check_surplus(number, text)
                    row = row[:width]
            # Not above the data, where a title that spans the table would pass for its header.
            for span in grid.merged_across.get(header.above + number - 1, ()):
                for place in range(span.start + 1, min(span.stop, width)):
                    row[place] = row[span.start]
            yield number, row
        if last[1] < width:
            self._judge_short_end(*last, short_rows > 1, writes_empty_ends)

    def _check_surplus(self, number: int, row: list[str]) -> None:
        width = len(self._header.names)
        if not "".join(row[width:]).strip():
            return
        remedy = (
            f"Name every column, clear the cells beside the table, or set {option('header_row')}."
            if self._grid.typed
            else "Name every column, quote any cell that holds the separator, or set "
            f"{option('separator')}."
        )
        raise InputError(
            f"{self._title}, row {number} has {len(row)} cells, but the header has {width}. "
            + remedy
        )

    def _judge_short_end(
        self, number: int, count: int, others_are_short: bool, writes_empty_ends: bool
    ) -> None:
        """Some writers omit a row's last cells if they are empty, and the other rows show that."""
        mid_line = self._grid.ends_mid_line()
        fact = (
            f"{self._title} ends with row {number}, which has {counted(count, 'cell')} where the "
            f"header has {len(self._header.names)}"
        )
        if not others_are_short and (mid_line or writes_empty_ends):
            raise InputError(
                f"{fact}, so the file seems to be cut short. Copy or export it again. If the file "
                "is whole, complete that row or delete it."
            )
        if mid_line or not others_are_short:
            self.notes.append(f"{fact}. The rest are read as blank. Check that the file is whole.")


def _batches(grid: Grid, title: str, options: ReadOptions, batch_cells: int) -> Iterator[Table]:
    top = list(itertools.islice(grid.rows, ROWS_SEARCHED + (options.header_row or 0)))
    header = find_header([grid.text(row) for row in top], options, title)
    below = dataclasses.replace(grid, rows=itertools.chain(top[header.above :], grid.rows))
    body = _Body(below, header, title)
    rows, size = iter(body), max(1, batch_cells // len(header.names))
    notes, ahead = (*grid.notes, *header.notes), list[tuple[int, Row]]()
    while True:
        # Rows are read ahead, so that the last batch holds all that could be totals.
        batch = [*ahead, *itertools.islice(rows, size)]
        ahead = list(itertools.islice(rows, totals.ROWS_SEARCHED))
        if is_last := len(ahead) < totals.ROWS_SEARCHED:
            batch += ahead
        columns = (
            zip(*(row for _, row in batch), strict=True) if batch else [()] * len(header.names)
        )
        yield Table(
            dict(zip(header.names, map(grid.series, columns), strict=True)),
            np.array([number for number, _ in batch], np.int64),
            title,
            options,
            named=header.above > 0,
            likely_decimal_comma=grid.likely_decimal_comma,
            notes=(*notes, *body.notes) if is_last else notes,
        )
        if is_last:
            return


def grid_batches(grid: Grid, title: str, options: ReadOptions, batch_cells: int) -> Iterator[Table]:
    return totals.without_totals(_batches(grid, title, options, batch_cells))
