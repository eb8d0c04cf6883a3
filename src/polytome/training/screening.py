"""A second look at some columns, with the labels: text or names, codes or amounts, or mere order.

Each answer is one bit for a column, and needs far more than chance gives, so held-out figures are
not flattered by it.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polytome.data import cells
from polytome.decisions.signals import evidence_of_signal, one_hot_rows, residuals
from polytome.inputs.base import Input, Kind, LeftOut
from polytome.inputs.category import FEW_VALUES, Category
from polytome.inputs.column import Column
from polytome.inputs.date import Date
from polytome.inputs.date_number import DateNumber
from polytome.inputs.number import Number
from polytome.inputs.number_lookalikes import CODE_NAME, are_whole
from polytome.inputs.recognition import ID_NAME, NO_SIGNAL, ONLY_ORDER, ColumnChoices, infer_schema
from polytome.inputs.schema import Schema
from polytome.inputs.text import some_of, text_entries
from polytome.training import recipes
from polytome.training.examples import Examples
from polytome.training.timeline import follows_rows, is_sorted_by_class, times_of

_STUDIED_CHARACTERS = 2**18
_STUDIED_ROWS = 50_000
_FILE_NAME = r"^\S+\.[A-Za-z]\w{1,4}$"
_WORDS_OF_PROSE = 4


def _word_rows(texts: list[str]) -> csr_array:
    entries = text_entries(texts)
    _, terms, uses = np.unique(entries.keys, return_inverse=True, return_counts=True)
    weights = np.log(len(texts) / uses).astype(np.float32)[terms]
    rows = csr_array((weights, terms, np.append(0, entries.counts.cumsum())))
    return csr_array(rows.multiply(1 / np.sqrt(rows.multiply(rows).sum(axis=1) + 1e-9)[:, None]))


@dataclass(frozen=True)
class Screen:
    examples: Examples
    labels: np.ndarray
    text_kind: Kind
    n_columns: int
    """That the user has not set aside."""

    @functools.cached_property
    def _unrepeated(self) -> np.ndarray:
        """Some rows, of which no two are repeats, as those agree whatever a column is."""
        table = self.examples.table
        rows = np.sort(np.random.default_rng(0).permutation(len(table))[:_STUDIED_ROWS])
        if self.n_columns < recipes.COLUMNS_THAT_SELDOM_REPEAT:
            return rows
        frame = pl.DataFrame({n: c[rows] for n, c in table.columns.items() if c.dtype != pl.Object})
        return rows[frame.hash_rows().is_first_distinct().to_numpy()]

    @functools.cached_property
    def _unrelated(self) -> np.ndarray:
        """Nor in one group, or a patient's age would look like a code."""
        groups = pl.Series(self.examples.groups[self._unrepeated])
        return self._unrepeated[(groups.is_first_distinct() | (groups == 0)).to_numpy()]

    def __call__(self, column: Column, found: Input | LeftOut) -> Input | LeftOut:
        if type(found) in (Number, Date, DateNumber):
            return self._number(column, found)  # type: ignore[arg-type]
        has_words = column.cells.dtype in (pl.String, pl.Categorical, cells.MIXED)
        if type(found) is Category or (isinstance(found, LeftOut) and has_words):
            return self._words(column, found)
        return found

    @functools.cached_property
    def _file_is_sorted(self) -> bool:
        return is_sorted_by_class(self.labels)

    def _number(self, column: Column, found: Input) -> Input | LeftOut:
        if type(found) is not Number:
            return LeftOut(ONLY_ORDER) if self._dates_the_classes(column, found) else found
        values = column.plain_numbers
        may_be_order = self.n_columns > 1 and self._file_is_sorted
        if may_be_order and follows_rows(found.read(column), self.labels):
            return LeftOut(ONLY_ORDER)
        if values is None or len(values) < recipes.ROWS_TO_TELL_CODES or not are_whole(values):
            return found
        if self._are_codes(column.name, values):
            return self._category(column, Category.recognise(column))
        return found

    def _dates_the_classes(self, column: Column, found: Any) -> bool:
        inputs = found.whole_date(column.reading) if isinstance(found, DateNumber) else [found]
        times = times_of(inputs, column.table)
        # Ties are shuffled, or a file that is sorted by class would lend them its order.
        order = np.lexsort((np.random.default_rng(0).random(len(times)), times))
        if not is_sorted_by_class(self.labels[order]):
            return False
        # In a shuffled file, classes that span many years are more likely ages.
        days = (np.nanmax(times) - np.nanmin(times)) * found.days_per_unit
        is_dated = len(inputs) > 1 or found.part in ("moment", "packed")
        return self._file_is_sorted or (is_dated and days < recipes.DAYS_OF_A_COLLECTION)

    def _are_codes(self, name: str, values: np.ndarray) -> bool:
        """Equal codes agree about the class, but neighbouring ones do not, as amounts would."""
        if (n_values := len(np.unique(values))) > len(values) / 2:
            return False
        is_named = bool(CODE_NAME.search(name))
        if n_values <= (recipes.FEWEST_NAMED_CODES if is_named else FEW_VALUES):
            return False
        rows = self._unrelated[~np.isnan(values[self._unrelated])]
        # A few rows of each value, so that one common value, such as 0, does not decide.
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[np.argsort(values[rows], kind="stable")]
        places = np.arange(len(rows)) - np.searchsorted(values[rows], values[rows])
        rows = rows[places < recipes.ROWS_STUDIED_A_CODE]
        _, codes, counts = np.unique(values[rows], return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return False
        members, own = one_hot_rows(codes), residuals(self.labels[rows])
        if (signal := evidence_of_signal(members, self.labels[rows])) < recipes.SIGNAL:
            return is_named
        sums = members.T @ own
        equal = ((sums**2).sum() - (own**2).sum()) / (counts @ (counts - 1))
        near = (sums[1:] * sums[:-1]).sum() / (counts[1:] @ counts[:-1])
        if is_named:
            return bool(near < recipes.NAMED_CODE_LIKENESS * equal)
        return bool(near < recipes.CODE_LIKENESS * equal and signal > recipes.CLEAR_SIGNAL)

    def _category(self, column: Column, found: Input | LeftOut) -> Input | LeftOut:
        """Values with a few rows each can show no more than their own effect, so need one."""
        if not isinstance(found, Category) or (text := column.text).n_unique() <= FEW_VALUES + 1:
            return found
        if text.count() >= recipes.ROWS_OF_A_COMMON_VALUE * text.n_unique() or self.n_columns < 2:
            return found
        codes = text.gather(self._unrepeated).rank("dense").fill_null(0).to_numpy()
        signal = evidence_of_signal(one_hot_rows(codes), self.labels[self._unrepeated])
        return found if signal > recipes.SIGNAL else LeftOut(NO_SIGNAL)

    def _words(self, column: Column, found: Input | LeftOut) -> Input | LeftOut:
        text = column.text
        uses = text.drop_nulls().unique_counts()
        in_rare = uses.filter(uses < recipes.ROWS_OF_A_RARE_VALUE).sum()
        is_category = isinstance(found, Category) and len(uses) <= FEW_VALUES
        if is_category or in_rare <= recipes.RARE_SHARE_OF_TEXT * text.count():
            return self._category(column, found)
        if self._is_language(column):
            return self.text_kind.recognise(column) or found
        return self._category(column, found)

    def _is_language(self, column: Column) -> bool:
        """Whether different cells that share words or pieces share classes."""
        present = column.text.drop_nulls()
        # A file's name, or a key, is often made from the label.
        are_files = 2 * present.str.contains(_FILE_NAME).sum() > len(present)
        if are_files or (ID_NAME.search(column.name) and present.is_unique().all()):
            return False
        words = present.str.count_matches(r"\p{Han}|\p{L}+").sum()
        if self.n_columns == 1 and words >= _WORDS_OF_PROSE * len(present):
            return True
        # Digits are masked, as serial numbers would give away the order in which items came.
        text = column.text.gather(self._unrepeated)
        rows = (text.is_first_distinct() & text.is_not_null()).arg_true()
        masked = text.gather(rows).str.replace_all(r"\d", "0")
        if masked.n_unique() < 2:
            return False
        some = some_of(masked, _STUDIED_CHARACTERS)
        labels = self.labels[self._unrepeated[rows.to_numpy()[some]]]
        return (
            evidence_of_signal(_word_rows(masked.gather(some).to_list()), labels) > recipes.SIGNAL
        )


def screened(examples: Examples, labels: np.ndarray, choices: ColumnChoices) -> Schema:
    table = examples.table
    unused = {table.find(name) for name in (*choices.ignore, *choices.set_aside)}
    screen = Screen(examples, labels, choices.text_kind, len(table.names) - len(unused))
    return infer_schema(table, choices, screen)
