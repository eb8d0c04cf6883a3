"""Training rows on disk, for data that is too large for memory."""

import copy
import functools
import itertools
import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polytome import limits
from polytome.runtime.sources import Batch, Features, without_details
from polytome.runtime.threads import stop_if_abandoned

SHARD_BYTES = 2**25


class DiskArray:
    """Rows in a file that has no name, so that not even a kill leaves them behind.

    Not a memory map, whose pages count as the program's memory and which crashes on a full disk.
    """

    def __init__(self, shape: Sequence[int], dtype: Any, folder: Path | None):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._folder = folder or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self._chosen: np.ndarray | None = None
        # Views share the lock, so the file lives as long as any of them.
        weakref.finalize(self._lock, self._file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: np.ndarray, axis: int = 0) -> DiskArray:
        """A view, which reads nothing yet."""
        view = copy.copy(self)
        view.shape, view._chosen = (len(rows), *self.shape[1:]), self._places(rows)
        return view

    def _places(self, rows: np.ndarray | slice) -> np.ndarray:
        places = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return places if self._chosen is None else self._chosen[places]

    def _transfer(self, places: np.ndarray, values: np.ndarray, move: Callable[..., Any]) -> None:
        """Each run of neighbouring rows is moved at once."""
        size = self.dtype.itemsize * math.prod(self.shape[1:])
        memory = values.reshape(-1).view(np.uint8).data
        edges = [0, *(np.flatnonzero(np.diff(places) != 1) + 1), len(places)]
        with self._lock:
            for start, stop in itertools.pairwise(edges if len(places) else ()):
                self._file.seek(int(places[start]) * size)
                rest = memory[start * size : stop * size]
                while rest and (moved := move(rest)):
                    rest = rest[moved:]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        places = self._places(rows)
        values = np.zeros((len(places), *self.shape[1:]), self.dtype)
        self._transfer(places, values, self._file.readinto)
        return values

    def __setitem__(self, rows: np.ndarray | slice, values: np.ndarray) -> None:
        try:
            block = np.ascontiguousarray(values, self.dtype)
            self._transfer(self._places(rows), block, self._file.write)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._folder)) from error


def _packed(batch: Batch) -> np.ndarray:
    parts = (*batch.features, *batch[1:])
    fields = [(f"f{index}", part.dtype, part.shape[1:]) for index, part in enumerate(parts)]
    records = np.empty(len(batch.labels), fields)
    for (name, *_), part in zip(fields, parts, strict=True):
        records[name] = part
    return records


def _unpacked(records: np.ndarray) -> Batch:
    *features, labels, weights, groups = (
        np.ascontiguousarray(records[name]) for name in records.dtype.names or ()
    )
    return Batch(Features(*features), labels, weights, groups)


def _slimmed(load: Callable[[], np.ndarray]) -> np.ndarray:
    return _packed(without_details(_unpacked(load())))


def _cut(shards: Iterable[np.ndarray], size: int) -> Iterator[Batch]:
    waiting, count = list[np.ndarray](), 0
    for shard in shards:
        what, remedy = "Bytes of rows needed at once", "Use the default inference, or 'adam'."
        limits.refuse_past(limits.BYTES_AT_ONCE, size * shard.itemsize, what, remedy)
        rest = shard
        while count + len(rest) >= size:
            stop_if_abandoned()
            last, rest = np.split(rest, [size - count])
            yield _unpacked(np.concatenate([*waiting, last]) if waiting else last)
            waiting, count = [], 0
        waiting, count = [*waiting, rest.copy()], count + len(rest)
    if count:
        yield _unpacked(np.concatenate(waiting))


@dataclass(frozen=True)
class ShardSource:
    """Each shard is a random sample of the rows, so one at a time is as good as a full shuffle."""

    shards: Sequence[Callable[[], np.ndarray]]
    n_rows: int
    totals: np.ndarray

    def __len__(self) -> int:
        return self.n_rows

    def shuffled(self, size: int, seed: int) -> Iterator[Batch]:
        random = np.random.default_rng(seed)
        passes = (random.permutation(len(self.shards)) for _ in itertools.count())
        shards = (self.shards[index]() for order in passes for index in order.tolist())
        return _cut((shard.take(random.permutation(len(shard))) for shard in shards), size)

    def in_order(self, size: int) -> Iterator[Batch]:
        return _cut((load() for load in self.shards), size)

    def class_weights(self, n_classes: int) -> np.ndarray:
        return self.totals

    def without_details(self) -> ShardSource:
        """They are dropped from each shard, before many rows of them can be gathered."""
        shards = [functools.partial(_slimmed, load) for load in self.shards]
        return ShardSource(shards, self.n_rows, self.totals)


def spill(
    batches: Iterable[Batch], most_rows: int, n_classes: int, folder: Path | None, seed: int
) -> ShardSource:
    """Deal the rows round the shards in a random order, which undoes any order in the data."""
    random, store, dealt, totals = np.random.default_rng(seed), None, 0, np.zeros(n_classes)
    for batch in batches:
        records = _packed(batch)
        if store is None:
            count = min(-(-most_rows * records.itemsize // SHARD_BYTES), most_rows)
            room = -(-most_rows // count)
            store = DiskArray([count * room], records.dtype, folder)
        order = random.permutation(len(records))
        for offset in range(min(count, len(records))):
            filled, shard = divmod(dealt + offset, count)
            hand, start = records.take(order[offset::count]), shard * room + filled
            store[start : start + len(hand)] = hand
        dealt += len(records)
        totals += np.bincount(batch.labels, batch.weights, n_classes)
    assert store is not None

    def loader(shard: int) -> Callable[[], np.ndarray]:
        return lambda: store[shard * room : shard * room + len(range(shard, dealt, count))]

    return ShardSource([loader(shard) for shard in range(count)], dealt, totals)
