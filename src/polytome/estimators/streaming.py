"""Tables too large for memory, which are read twice.

The first pass keeps a random sample, which gives the column types, the scalings and the holdout.
The second encodes every other row for training.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polytome import limits
from polytome.data import cells
from polytome.data.fingerprints import Census, row_fingerprints
from polytome.data.labels import distinct_labels, label_values, match_labels
from polytome.data.schema import Schema
from polytome.data.table import Table, as_table, joined
from polytome.errors import InputError
from polytome.estimators.context import Progress
from polytome.estimators.weights import raw_weights
from polytome.features.columns import ColumnEncoder
from polytome.sources import Batch

MEMORY_CELLS = 25_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED = 5_000, 1_000_000


class Part(NamedTuple):
    """Some labelled rows."""

    table: Table
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    """A hash of each row's group, or 0 for none."""
    places: np.ndarray
    """Positions in the whole stream."""

    def take(self, rows: np.ndarray) -> "Part":
        return Part(self.table.take(rows), *(array[rows] for array in self[1:]))

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        tables, *rest = zip(*parts, strict=True)
        return cls(joined(tables), *map(np.concatenate, rest))


def _parts(batches: Iterable[tuple[Any, ...]]) -> Iterator[Part]:
    """The rows that have a weight."""
    done = 0
    for batch in batches:
        X, y, weights, groups = (*batch, None, None)[:4]
        table, labels = as_table(X), label_values(y)
        if len(table) != len(labels) or (groups is not None and len(groups) != len(table)):
            raise InputError(f"A batch has {len(table)} rows, but not as many labels and groups.")
        keys = np.zeros(len(table), np.uint64)
        if groups is not None:
            text = cells.as_category(as_table(np.asarray(groups)[:, None]).columns["x0"])
            keys = np.where((text == "").to_numpy(), keys, text.hash().to_numpy())
        places = np.arange(done, done + len(table))
        part = Part(table, labels, raw_weights(weights, len(table)), keys, places)
        done += len(table)
        if part.weights.any():
            yield part if part.weights.all() else part.take(np.flatnonzero(part.weights))


@dataclass(frozen=True)
class Survey:
    batches: Iterable[tuple[Any, ...]]
    sample: Part
    n_rows: int

    @property
    def is_whole(self) -> bool:
        return len(self.sample.labels) == self.n_rows


def survey(batches: Iterable[tuple[Any, ...]], progress: Progress) -> Survey:
    """Keep every row if they fit, or else a random sample and the first row of each class."""
    random, seen, n_rows, cutoff = np.random.default_rng(0), set[Any](), 0, 1.0
    kept, draws = list[Part](), np.zeros(0)
    for part in _parts(batches):
        width = max(len(part.table.columns), 1)
        room = int(np.clip(MEMORY_CELLS // width, _FEWEST_SAMPLED, _MOST_SAMPLED))
        own, (names, codes) = random.random(len(part.labels)), distinct_labels(part.labels)
        new = [name not in seen for name in names.tolist()]
        own[np.unique(codes, return_index=True)[1][new]] = 0
        seen.update(names.tolist())
        n_rows += len(own)
        kept.append(part if cutoff == 1 else part.take(np.flatnonzero(own < cutoff)))
        draws = np.concatenate([draws, own[own < cutoff]])
        if len(draws) > room:
            limits.refuse_classes(len(seen))
            cutoff = float(np.quantile(draws, 0.75 * room / len(draws)))
            ends = np.cumsum([len(each.labels) for each in kept])[:-1]
            for index, theirs in enumerate(np.split(draws, ends)):
                kept[index] = kept[index].take(np.flatnonzero(theirs < cutoff))
            kept, draws = [Part.joined(kept)], draws[draws < cutoff]
        if cutoff < 1:
            progress("Sampling rows", n_rows, 0)
    if not kept:
        raise InputError("There are no labelled rows to learn from.")
    return Survey(batches, Part.joined(kept), n_rows)


@dataclass
class WholeTable:
    """Every row of a surveyed table. `census` and `digest` fill as `batches` are read."""

    survey: Survey
    schema: Schema
    encoder: ColumnEncoder
    classes: np.ndarray
    fingerprints: np.ndarray
    """The sample's."""
    must_repeat: bool

    def __post_init__(self) -> None:
        self.census, self.digest = Census(len(self.classes)), hashlib.sha256()

    def __len__(self) -> int:
        return self.survey.n_rows

    def batches(self, held: np.ndarray, progress: Progress) -> Iterator[Batch]:
        """All but the sample's `held` rows, their repeats and the rest of their groups."""
        sample = self.survey.sample
        mean_weight = sample.weights.mean()

        def barred(keys: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            # A class that is one group has rows on both sides, and must keep the rest.
            only_held = np.setdiff1d(
                keys[held], np.append(np.delete(keys, held), keys.dtype.type(0))
            )
            among = pl.Series(only_held).implode()
            return lambda others: pl.Series(others).is_in(among).to_numpy()

        in_holdout, in_group = barred(sample.places + 1), barred(sample.groups)
        repeats = barred(self.fingerprints)
        for part in _parts(self.survey.batches):
            rows, labels = self.schema.read(part.table), match_labels(part.labels, self.classes)
            fingerprints, weights = row_fingerprints(rows), part.weights / mean_weight
            if (labels < 0).any() or self.census.n_items + len(rows) > len(self):
                break
            self.census.add(labels, fingerprints)
            for array in (fingerprints, labels, weights, part.groups):
                self.digest.update(array.tobytes())
            left_out = in_holdout(part.places + 1) | in_group(part.groups)
            identities = part.places.astype(np.uint64) if self.must_repeat else fingerprints
            kept = np.flatnonzero(
                ~left_out if self.must_repeat else ~(left_out | repeats(identities))
            )
            groups = np.where(part.groups > 0, part.groups, identities).view(np.int64)
            yield Batch(self.encoder.encode(rows[kept]), labels[kept], weights[kept], groups[kept])
            progress("Encoding rows", self.census.n_items, len(self))
        else:
            if self.census.n_items == len(self):
                return
        raise InputError(
            "The data changed between its two readings. Leave files alone while fitting, and give "
            "batches as a list, or another source that can be read twice."
        )
