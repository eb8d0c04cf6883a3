"""The rows of a wide sparse matrix, which stay sparse."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polytome.data.fingerprints import fingerprints
from polytome.data.sparse_rows import as_sparse_table
from polytome.data.table import Table
from polytome.errors import InputError
from polytome.inputs.bag import Bag, Entries
from polytome.inputs.base import LeftOut, Pieces, in_runs
from polytome.inputs.column import Column
from polytome.runtime.shapes import bucket

_MOST_COLUMNS = 2**18
_KEPT_RATIO = 4.0
"""Columns keep their sizes relative to each other up to this, as those of TF-IDF mean something."""


def _from_text(column: Column, n_columns: int) -> pl.Series:
    """From cells such as `12:0.5 40:1`, as a service or a file gives them."""
    pairs = column.text.fill_null("").str.extract_all(r"\S+")
    at, amount = (pl.element().str.splitn(":", 2).struct[side] for side in (0, 1))
    fields = (
        at.cast(pl.Int64, strict=False).alias("at"),
        amount.cast(float, strict=False).alias("is"),
    )
    cells = pairs.list.eval(pl.struct(*fields))
    at, amount = (pl.element().struct.field(name) for name in ("at", "is"))
    sound = (at.is_between(0, n_columns - 1) & amount.is_finite() & at.is_unique()).fill_null(False)
    if (wrong := ~cells.list.eval(sound).list.all().to_numpy()).any():
        raise InputError(
            f"{column.quote(int(wrong.argmax()))} is not a sparse row. Write each column's number "
            f"(0 to {n_columns - 1}) once, with its value, as in '12:0.5 40:1'."
        )
    return cells.list.eval(pl.element().filter(amount != 0))


def _entries(column: Column, n_columns: int) -> Entries:
    cells = column.cells if column.table.sparse_width else _from_text(column, n_columns)
    counts, flat = cells.list.len().to_numpy().astype(int), cells.to_arrow().flatten()
    keys, amounts = (np.asarray(flat.field(name)) for name in ("at", "is"))
    sums = np.append(np.uint64(0), fingerprints([keys[:, None], amounts[:, None]]).cumsum())
    digests = np.diff(sums[np.append(0, counts.cumsum())]) >> np.uint64(12)
    return Entries(counts, keys, amounts, digests)


@dataclass(frozen=True, eq=False)
class Sparse(Bag):
    n_columns: int

    kind = "sparse row"
    has_amounts = True
    fewest_uses = 1

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut | None:
        if not column.table.sparse_width:
            return None
        entries = _entries(column, column.table.sparse_width)
        keys, uses = np.unique(entries.keys, return_counts=True)
        if not len(keys):
            return LeftOut("it is empty")
        keys = keys[np.argsort(-uses, kind="stable")[:_MOST_COLUMNS]]
        # Room for later rows that are fuller, but one very full row must not widen them all.
        room = min(1.5 * entries.counts.max(), 3 * np.quantile(entries.counts, 0.99))
        places = min(bucket(int(room), 32), len(keys))
        return cls(column.name, keys, places, column.table.sparse_width)

    def entries(self, column: Column) -> Entries:
        return _entries(column, self.n_columns)

    def pieces(self, column: Column) -> Pieces:
        """Its columns that are not zero, by number."""
        _, keys, amounts, _ = self.entries(column)
        owners = in_runs(len(keys))

        def read(kept: np.ndarray) -> np.ndarray:
            counts, places = kept[:, owners].sum(axis=1), kept[:, owners].nonzero()[1]
            return self.values_of(
                Entries(counts, keys[places], np.asarray(amounts)[places], 0 * counts)
            )

        return Pieces([" ".join(map(str, keys[owners == n])) for n in np.unique(owners)], read)

    def term_weights(self, rows: csr_array, uses: np.ndarray) -> np.ndarray:
        """Such that an ordinary row has a length of about 1."""
        logs = np.bincount(rows.indices, np.log(np.abs(rows.data)), len(uses))
        sizes, usual = np.exp(logs / np.maximum(uses, 1)), np.exp(logs.sum() / uses.sum())
        weights = np.clip(sizes / usual, 1 / _KEPT_RATIO, _KEPT_RATIO) / sizes
        lengths = np.sqrt(rows.power(2) @ weights**2)
        return weights / np.median(lengths[lengths > 0])

    def table_of(self, X: Any) -> Table:
        table = X if isinstance(X, Table) else as_sparse_table(X)
        if table.sparse_width not in (0, self.n_columns):
            raise InputError(
                f"X has {table.sparse_width} features, but the model is expecting "
                f"{self.n_columns} features as input."
            )
        return table

    def form_field(self) -> dict[str, Any]:
        return {"type": "textarea"}

    def in_words(self) -> str:
        return f"{self.n_columns:,} columns, as in '12:0.5 40:1'"
