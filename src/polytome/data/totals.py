"""Leaving out the rows of sums and averages that end a report."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.table import Table

ROWS_SEARCHED = 4
_COLUMNS_SUMMED = 12
"""At each side of a wide table. More would cost time, and add no certainty."""
_WORD = re.compile(
    r"(grand |overall )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|average|mean|avg"
    r"|итого|合计|合計|总计|합계)\b.{0,20}"
)
_FURTHER = re.compile(r"(?i)(sd|std|st\.? ?dev|min|max|minimum|maximum|median|count|n)\.?:?")
"""Beneath a row of sums or averages, these are summaries too."""
_NUMBER = r"^[^\d]{0,5}\d[\d.,' \u00a0\u202f]*[^\d]{0,5}$"
_ROUNDING, _EXACT = 2e-3, 1e-4
"""A sheet adds up more digits than it shows. With no word to go by, a sum must be closer."""


def _numbers(table: Table) -> np.ndarray:
    """(2, rows, columns) values, with a decimal point and with a decimal comma; NaN for text."""
    columns = list(table.columns.values())
    if len(columns) > 2 * _COLUMNS_SUMMED:
        columns = columns[:_COLUMNS_SUMMED] + columns[-_COLUMNS_SUMMED:]
    return np.stack([_both_readings(column) for column in columns], axis=-1)


def _has_styled_numbers(text: pl.Series, plain: pl.Series) -> bool:
    """Cleaning is slow, so a few of the cells that are no plain number decide on it."""
    if not plain.null_count():
        return False
    return bool(text.filter(plain.is_null() & (text != "")).head(50).str.contains(_NUMBER).any())


def _both_readings(column: pl.Series) -> np.ndarray:
    text = cells.as_written(column) if column.dtype == cells.MIXED else column
    point = comma = text.cast(pl.Float64, strict=False)
    if text.dtype == pl.String and _has_styled_numbers(text, point):
        text = text.set(~text.str.contains(_NUMBER).fill_null(False), None)
        point = point.fill_null(text.str.replace_all(r"[^\d.-]", "").cast(float, strict=False))
        digits = text.str.replace_all(r"[^\d,-]", "").str.replace(",", ".", literal=True)
        comma = cells.typed_numbers(column).fill_null(digits.cast(float, strict=False))
    values = np.stack([point.to_numpy(), comma.to_numpy()])
    return np.where(np.abs(values) < 1e100, values, np.nan)


@dataclasses.dataclass(frozen=True)
class _Sums:
    total: np.ndarray | float = 0.0
    count: np.ndarray | int = 0
    nonzero: np.ndarray | int = 0

    def plus(self, values: np.ndarray) -> _Sums:
        return _Sums(
            self.total + np.nansum(values, axis=1),
            self.count + np.isfinite(values).sum(axis=1),
            self.nonzero + (np.abs(values) > 0).sum(axis=1),
        )

    def columns_summed(self, row: np.ndarray, tolerance: float, terms: int) -> np.ndarray:
        close = np.isclose(row, self.total, rtol=tolerance, atol=0)
        return (close & (row != 0) & (self.nonzero >= terms)).any(axis=0)

    def columns_averaged(self, row: np.ndarray) -> np.ndarray:
        mean = self.total / np.maximum(self.count, 1)
        return (np.isclose(row, mean, rtol=_ROUNDING, atol=0.005) & (self.count >= 3)).any(axis=0)


def _is_summary(row: np.ndarray, above: _Sums, word: str | None, n_filled: int) -> bool:
    """A word is not enough, as `Total` can be a class, so the numbers must bear it out."""
    numeric = np.isfinite(row).any(axis=0)
    if word is None:
        summed = above.columns_summed(row, _EXACT, terms=5)
        return bool(summed.sum() >= min(2, n_filled) and summed[numeric].all())
    if not numeric.any():
        # Formulas that were never calculated leave the word alone in its row.
        return n_filled == 1 and bool(np.any(above.nonzero))
    explained = above.columns_summed(row, _ROUNDING, terms=1) | above.columns_averaged(row)
    return bool(above.columns_summed(row, _ROUNDING, terms=3).any() or explained[numeric].all())


def _is_footnote(above: _Sums, first: str, n_filled: int, width: int) -> bool:
    """Words alone in their row, under a first column of numbers."""
    if not (first and n_filled == 1 and width > 2 and np.any(above.count)):
        return False
    worded = re.search(r"[^\W\d]{3}", first) and first.lower() not in cells.MISSING_MARKS
    return bool(worded and np.asarray(above.count)[:, 0].max() >= 3)


def _word(
    table: Table, position: int, row: dict[str, str], words: re.Pattern[str] = _WORD
) -> str | None:
    """A cell that announces a summary, and is no value of the rows above."""
    for name, cell in row.items():
        if words.fullmatch(cell.lower()) and cell not in cells.as_text(
            table.columns[name][:position]
        ):
            return cell
    return None


def _trimmed(table: Table, sums: _Sums) -> Table:
    values, start = _numbers(table), max(0, len(table) - ROWS_SEARCHED)
    sums, kept, notes = sums.plus(values[:, :start]), np.ones(len(table), bool), list(table.notes)
    ends = {
        name: cells.as_written(column[start:]).to_list() for name, column in table.columns.items()
    }
    for position in range(start, len(table)):
        row = {name: (end[position - start] or "").strip() for name, end in ends.items()}
        word, place = _word(table, position, row), f"{table.title}, row {table.rows[position]}"
        first, n_filled = next(iter(row.values())), sum(map(bool, row.values()))
        if _is_footnote(sums, first, n_filled, len(row)) and not word:
            kept[position] = False
            notes.append(f"{place} is a remark below the table, so is left out.")
            continue
        further = not kept.all() and _word(table, position, row, _FURTHER)
        if further or _is_summary(values[:, position], sums, word, n_filled):
            kept[position] = False
            notes.append(f"{place} sums up the rows above it, so is left out.")
            continue
        sums = sums.plus(values[:, position : position + 1])
        if word and position == len(table) - 1 and position >= ROWS_SEARCHED:
            notes.append(
                f"{place} says {word!r}, but its numbers are not the sums of the rows above, so it "
                "is read as data. If it is a row of totals, delete it."
            )
    return dataclasses.replace(table if kept.all() else table.take(kept), notes=tuple(notes))


def without_totals(batches: Iterator[Table]) -> Iterator[Table]:
    table, sums = next(batches), _Sums()
    for following in batches:
        yield table
        table, sums = following, sums.plus(_numbers(table))
    yield _trimmed(table, sums)
