"""Notes, titles and dirty categories, read by their words and word pieces."""

import itertools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polytome.inputs.bag import Bag, Entries
from polytome.inputs.base import MOST_PIECES, LeftOut, Pieces, in_runs
from polytome.inputs.column import Column
from polytome.inputs.terms import terms, word_spans
from polytome.runtime.shapes import bucket

_MOST_TERMS = 2**16
_MOST_PLACES = 2048
_STUDIED_CHARACTERS = 2**22
_WHOLE_SHARE = 0.99
"""Of the training items, which have a place for every term. Longer ones lose some pieces."""


def text_entries(texts: Sequence[str]) -> Entries:
    distinct = {text: tuple(terms(text)) for text in set(texts)}
    counts = np.array([len(distinct[text]) for text in texts], np.int64)
    keys = itertools.chain.from_iterable(distinct[text] for text in texts)
    digests = np.array([zlib.crc32(text.encode()) >> 1 for text in texts], np.int32)
    return Entries(counts, np.fromiter(keys, np.int64, counts.sum()), None, digests)


def some_of(text: pl.Series, characters: int) -> np.ndarray:
    """Random positions, whose cells are about this long together."""
    order = np.random.default_rng(0).permutation(len(text))
    lengths = text.str.len_chars().fill_null(0).to_numpy()[order] + 1
    return order[: 1 + np.searchsorted(lengths.cumsum(), characters)]


def text_pieces(column: Column, read: Callable[[list[str]], np.ndarray]) -> Pieces:
    """A word's repeats are one piece. In a long text, the pieces are runs of words."""
    text = column.text[0] or ""
    spans, first = word_spans(text), dict[str, str]()
    for start, end in spans:
        first.setdefault(text[start:end].casefold(), text[start:end])
    numbers = {word: number for number, word in enumerate(first)}
    owners, names = [numbers[text[a:b].casefold()] for a, b in spans], list(first.values())
    if len(names) > MOST_PIECES:
        runs = np.split(np.array(spans), np.flatnonzero(np.diff(in_runs(len(spans)))) + 1)
        spans = [(run[0, 0], run[-1, 1]) for run in runs]
        owners, names = list(range(len(spans))), [text[start:end] for start, end in spans]
    parts = [text[a:b] for a, b in itertools.pairwise([0, *np.ravel(spans), len(text)])]

    def version(kept: np.ndarray) -> str:
        shown = parts.copy()
        shown[1::2] = (
            word if kept[n] else " " for word, n in zip(parts[1::2], owners, strict=True)
        )
        return "".join(shown)

    return Pieces(names, lambda kept: read(list(map(version, kept))))


@dataclass(frozen=True, eq=False)
class Text(Bag):
    kind = "text"
    dtype = np.int32
    fewest_uses = 3

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut:
        """Any column can be read as text. `training/screening.py` decides which should be."""
        text = column.text.fill_null("")
        if text.n_unique() < 2:
            return LeftOut("it never varies")
        entries = text_entries(text.gather(some_of(text, _STUDIED_CHARACTERS)).to_list())
        keys, inverse, uses = np.unique(entries.keys, return_inverse=True, return_counts=True)
        known = np.argsort(-uses, kind="stable")[
            : min(_MOST_TERMS, (uses >= cls.fewest_uses).sum())
        ]
        if not len(known):
            return LeftOut("no word or piece of one is in several rows")
        starts = np.cumsum(entries.counts) - entries.counts
        counts = np.add.reduceat(np.isin(np.arange(len(keys)), known)[inverse], starts, dtype=int)
        places = min(bucket(int(np.quantile(counts, _WHOLE_SHARE)), 32), _MOST_PLACES)
        # Whole words last, so that they are the last to lose their places.
        return cls(column.name, keys[known][np.argsort(keys[known] % 2, kind="stable")], places)

    def entries(self, column: Column) -> Entries:
        return text_entries(column.text.fill_null("").to_list())

    def pieces(self, column: Column) -> Pieces:
        return text_pieces(column, lambda texts: self.values_of(text_entries(texts)))

    def term_weights(self, rows: csr_array, uses: np.ndarray) -> np.ndarray:
        """The inverse document frequency, scaled so that an ordinary term's is 1."""
        weights = 1 + np.log((rows.shape[0] + 1) / (uses + 1))
        return weights / np.sqrt(np.average(weights**2, weights=uses + 1e-9))

    def as_series(self, column: Column) -> pl.Series:
        return column.text

    def form_field(self) -> dict[str, Any]:
        return {"type": "textarea"}

    def in_words(self) -> str:
        return f"{len(self.keys):,} words, pairs and pieces"
