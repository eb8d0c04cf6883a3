"""Categories: text, and numbers that are only names."""

import functools
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.errors import listed
from polytome.inputs.base import Encoder, Input, LeftOut, Port
from polytome.inputs.column import Column
from polytome.inputs.layout import INDICATOR_HEIGHT, Layout, Role
from polytome.runtime.sources import Features

OTHER, BLANK = 0, 1
"""The first codes. A column's vocabulary follows them."""
_RESERVED_CODES = 2
_MOST_VALUES = 16_384
"""A column's commonest values are kept, and the rest share one slot."""
FEW_VALUES = 30
_LARGEST_ONE_HOT = 34
_SKETCH_SIZE = 12
_MOST_LOST_ZEROS = 3
_LONGEST_CODE = 16
NO_REPEATS = "no value repeats, as with names or ids"
_UNREAD = (
    "no value repeats, and it is in no form of number or time that Polytome reads. If it is a "
    "measurement, write it as plain numbers"
)
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
"""All that ONNX can fold on every system. Other scripts' cases are listed by `_spellings`."""


def _category_table(codes: np.ndarray, n_codes: int, random: np.random.Generator) -> np.ndarray:
    """(codes, entries), centred. A code that training never saw gets the average, zero."""
    shares = np.bincount(codes, minlength=n_codes) / len(codes)
    if n_codes <= _LARGEST_ONE_HOT:
        table = np.eye(n_codes)[:, shares > 0]
    else:
        # Random signs are nearly orthogonal, so their distances are nearly a one-hot code's.
        table = random.choice([-1, 1], (n_codes, _SKETCH_SIZE)) / np.sqrt(_SKETCH_SIZE)
    return INDICATOR_HEIGHT * (table - shares @ table) * (shares > 0)[:, None]


class CategoryEncoder(Encoder):
    """For (items, columns) codes. Each feature is looked up in `entry_values`."""

    entry_column: np.ndarray
    entry_start: np.ndarray
    entry_values: np.ndarray
    embedded: np.ndarray
    """The columns with so many values that a network learns a vector for each."""

    @classmethod
    def learn(cls, inputs: Sequence[Any], values: np.ndarray) -> tuple[Self, Layout]:
        random, sizes = np.random.default_rng(0), np.array([each.n_codes for each in inputs])
        tables = [_category_table(c, n, random) for c, n in zip(values.T, sizes, strict=True)]
        entries = [entry for table in tables for entry in table.T]
        origins = np.repeat(np.arange(len(inputs), dtype=np.int32), [t.shape[1] for t in tables])
        large = sizes > _LARGEST_ONE_HOT
        starts = np.cumsum([0, *map(len, entries)], dtype=np.int32)[:-1]
        encoder = cls(origins, starts, np.concatenate(entries), np.flatnonzero(large).astype("i4"))
        roles = np.where(large[origins], Role.SKETCH, Role.PLAIN).astype(np.int8)
        names, weights = tuple(each.name for each in inputs), np.ones(len(origins), np.float32)
        return encoder, Layout(roles, origins, names, weights, tuple(sizes[large].tolist()))

    def __call__(self, values: Any) -> Features:
        vectors = self.entry_values[values[:, self.entry_column] + self.entry_start[None]]
        return Features.of(vectors, codes=values[:, self.embedded])

    def encode(self, values: np.ndarray) -> Features:
        vectors = np.empty((len(values), len(self.entry_column)), np.float32)
        size = max(1, 2**18 // vectors.shape[1])
        for start in range(0, len(values), size):
            vectors[start : start + size] = self(values[start : start + size]).vectors
        return Features.of(vectors, codes=values[:, self.embedded])

    @staticmethod
    def absences(values: Any) -> Any:
        xp = values.__array_namespace__()
        return xp.where(values == BLANK, 1, xp.where(values == OTHER, 2, 0))

    def units(self, inputs: Sequence[Input]) -> np.ndarray:
        return np.full(len(inputs), 1 / INDICATOR_HEIGHT)

    def probes(self, inputs: Sequence[Any], random: np.random.Generator) -> np.ndarray:
        shape = super().probes(inputs, random).shape
        return random.integers([each.n_codes for each in inputs], size=shape, dtype=np.int32)


def _spellings(value: str, longest: int) -> Iterator[str]:
    """A value in other letter cases, or after a program has taken it for a number."""
    if re.fullmatch(r"-?[0-9]+", value):
        bare = re.sub(r"^(-?)0+(?=.)", r"\1", value)
        yield from (bare.zfill(n) for n in range(len(bare), longest + _MOST_LOST_ZEROS + 1))
        yield from (bare, f"{bare}.0")
    else:
        unguarded = value.removeprefix("'")
        if re.match(cells.FORMULA_START, unguarded):
            yield from (each.translate(_LOWER_CASE) for each in (unguarded, f"'{unguarded}"))
        cases = (value, value.lower(), value.upper(), value.title(), value.capitalize())
        yield from (each.translate(_LOWER_CASE) for each in cases)


def _text(column: Column) -> pl.Series:
    text, missing = cells.as_category(column.cells), column.table.options.missing
    return text.set(pl.Series(cells.is_named_blank(text, missing)), "") if missing else text


@dataclass(frozen=True)
class Category(Input):
    vocabulary: tuple[str, ...]

    kind = "category"
    encoder = CategoryEncoder
    dtype = np.int32

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut:
        text = _text(column)
        marks = text.str.to_lowercase().is_in(list(cells.MISSING_MARKS))
        # A lone mark is this file's blank. Beside blanks or other marks, `None` or `NA` is a value.
        present = text.filter(~marks if text.filter(marks).n_unique() < 2 else text != "")
        counts = present.alias("value").value_counts()
        counts = counts.sort("count", "value", descending=[True, False])
        if len(counts) + (len(present) < len(text)) < 2:
            return LeftOut("it never varies")
        # A value seen once teaches nothing and may be a name, so it stays out of the model.
        if len(counts) > min(FEW_VALUES, max(2, len(text) // 2)):
            counts = counts.filter(pl.col("count") > 1)
        if counts.is_empty():
            measured = present.str.contains(r"\d[.,: /'±]\s*\d|\d\s+\p{L}").sum() > len(present) / 2
            return LeftOut(_UNREAD if measured else NO_REPEATS)
        return cls(column.name, tuple(sorted(counts["value"].head(_MOST_VALUES))))

    @property
    def n_codes(self) -> int:
        return _RESERVED_CODES + len(self.vocabulary)

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.vocabulary, _RESERVED_CODES)}

    @functools.cached_property
    def _lower_case_codes(self) -> dict[str, int]:
        """A spelling that could be either of two values, which training kept apart, is neither."""
        longest = max((len(value) for value in self.vocabulary if value.isdigit()), default=0)
        codes: dict[str, int] = {}
        for value, code in self._codes.items():
            for spelling in _spellings(value, min(longest, _LONGEST_CODE)):
                codes[spelling] = code if codes.get(spelling, code) == code else OTHER
        exact = {f"{value}.0": code for value, code in self._codes.items() if value.isdigit()}
        return dict.fromkeys(cells.MISSING_MARKS, BLANK) | codes | exact

    def _code(self, value: str) -> int:
        return self._codes.get(value) or self._lower_case_codes.get(
            value.translate(_LOWER_CASE), OTHER
        )

    def read(self, column: Column) -> np.ndarray:
        series = column.cells
        # Most short inputs are already spelled as in training, and tidying costs a millisecond.
        if series.dtype == pl.String and len(series) <= 64:
            known = [self._codes.get(value) for value in series.to_list()]
            if None not in known:
                return np.array(known, np.int32)
        text = _text(column)
        found = {value: self._code(value) for value in text.unique().to_list()}
        codes = text.replace_strict(found, default=OTHER, return_dtype=pl.Int32).to_numpy()
        column.remarks.unseen[self.name] += int((codes == OTHER).sum())
        return codes

    def as_series(self, column: Column) -> pl.Series:
        return cells.as_text(column.cells).set(pl.Series(self.read(column) == BLANK), None)

    def form_field(self) -> dict[str, Any]:
        return {"type": "select", "options": self.vocabulary}

    def port(self, missing: Sequence[str]) -> Port:
        words = cells.as_category(pl.Series(missing, dtype=pl.String)).to_list()
        blanks = {spelling: BLANK for word in words for spelling in _spellings(word, 0)}
        return Port(
            codes=self._codes | {"": BLANK}, lower_case_codes=self._lower_case_codes | blanks
        )

    def in_words(self) -> str:
        return listed(self.vocabulary)
