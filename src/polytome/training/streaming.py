"""Tables too large for memory, which are read twice.

The first pass keeps a random sample, which gives the column types, the scalings and the holdout.
The second encodes every other row for training.
"""

import hashlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polytome import limits
from polytome.data.fingerprints import Census, fingerprints
from polytome.data.labels import distinct_labels, match_labels
from polytome.data.table import Table
from polytome.errors import InputError
from polytome.inputs.remarks import Remarks
from polytome.runtime.context import Progress
from polytome.runtime.sources import Batch, Features
from polytome.training import recipes
from polytome.training.encoding import EncodedTable
from polytome.training.examples import Examples, Labelled
from polytome.training.slips import Slips
from polytome.training.timeline import Timeline


def _weighted(batches: Labelled) -> Iterator[Examples]:
    return (part.where(part.weights > 0) for part in batches if part.weights.any())


@dataclass(frozen=True)
class Survey:
    batches: Labelled
    sample: Examples
    n_rows: int

    @classmethod
    def in_memory(cls, batches: Labelled) -> Survey:
        return cls(batches, whole := batches.whole(), len(whole))

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == self.n_rows


def _cells_a_row(table: Table) -> int:
    """Text and sparse rows count by their terms. Short cells are most likely categories."""
    total = 0.0
    for each in table.columns.values():
        size = each.estimated_size() / len(table)
        is_text = each.dtype == pl.String and size > recipes.SHORT_CELL
        total += (
            recipes.CELLS_A_BYTE * size if is_text else max(1, size / 2 * bool(table.sparse_width))
        )
    return max(1, int(total))


def survey(batches: Labelled, progress: Progress) -> Survey:
    """Keep every row if they fit, or else a random sample and the first row of each class."""
    random, seen, n_rows, cutoff = np.random.default_rng(0), set[Any](), 0, 1.0
    kept, draws, width = list[Examples](), np.zeros(0), 0
    for part in _weighted(batches):
        width = width or _cells_a_row(part.table)
        room = int(
            np.clip(recipes.MEMORY_CELLS // width, recipes.FEWEST_SAMPLED, recipes.MOST_SAMPLED)
        )
        # Photos' features are kept on disk as need be, and their paths are small.
        room = sys.maxsize if part.table.photos else room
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
            kept, draws = [Examples.joined(kept)], draws[draws < cutoff]
        if cutoff < 1:
            progress("Sampling rows", n_rows, 0)
    if not kept:
        raise InputError("sample_weight is zero for every row. At least one must be non-zero.")
    return Survey(batches, Examples.joined(kept), n_rows)


@dataclass
class WholeTable:
    """Every row of a surveyed table. `census` and `digest` fill as `batches` are read."""

    survey: Survey
    data: EncodedTable
    """The sample."""
    classes: np.ndarray
    timeline: Timeline | None
    slips: Slips

    def __post_init__(self) -> None:
        self.census, self.digest = (
            Census(len(self.classes), self.data.must_repeat),
            hashlib.sha256(),
        )

    def __len__(self) -> int:
        return self.survey.n_rows

    def batches(self, held: np.ndarray, progress: Progress) -> Iterator[Batch]:
        """All but the sample's `held` rows, their repeats, their groups and their times."""
        sample = self.survey.sample
        mean_weight, remarks = sample.weights.mean(), Remarks()

        def barred(keys: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            # A class that is one group has rows on both sides, and must keep the rest.
            only_held = np.setdiff1d(
                keys[held], np.append(np.delete(keys, held), keys.dtype.type(0))
            )
            among = pl.Series(only_held).implode()
            return lambda others: pl.Series(others).is_in(among).to_numpy()

        in_holdout, in_group = barred(sample.places + 1), barred(sample.groups)
        repeats = barred(self.data.fingerprints)
        in_period = self.timeline and self.timeline.within_holdout(held)
        for part in _weighted(self.survey.batches):
            values, own = self.data.schema.read(part.table)
            remarks.add(own)
            blocks = list(zip(self.data.encoders, values, strict=True))
            digests = fingerprints([encoder.identities(block) for encoder, block in blocks])
            labels, weights = match_labels(part.labels, self.classes), part.weights / mean_weight
            if (labels < 0).any() or self.census.n_items + len(part) > len(self):
                break
            self.census.add(labels, digests, part.groups)
            for array in (digests, labels, weights, part.groups):
                self.digest.update(array.tobytes())
            left_out = in_holdout(part.places + 1) | in_group(part.groups)
            left_out = left_out | in_period(part.table) if in_period else left_out
            identities = part.places.astype(np.uint64) if self.data.must_repeat else digests
            kept = np.flatnonzero(
                ~left_out if self.data.must_repeat else ~(left_out | repeats(identities))
            )
            groups = np.where(part.groups > 0, part.groups, identities).view(np.int64)
            features = Features.side_by_side([e.encode(block[kept]) for e, block in blocks])
            yield Batch(
                features, labels[kept], self.slips.lightened(weights, values)[kept], groups[kept]
            )
            progress("Encoding rows", self.census.n_items, len(self))
        else:
            if self.census.n_items == len(self):
                return
        raise InputError(
            "The data changed between its two readings. Leave files alone while fitting, and give "
            "batches as a list, or another source that can be read twice."
        )
