"""64-bit digests, by which a model recognises repeats and the items that it was trained on."""

import hashlib
from collections.abc import Sequence

import numpy as np

MOST_REMEMBERED = 2_000_000


def _mixed(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def fingerprints(identities: Sequence[np.ndarray]) -> np.ndarray:
    """From (items, columns) arrays of numbers, codes or digests. Model files hold the result."""
    digests = np.zeros(len(identities[0]), np.uint64)
    for column in (column for block in identities for column in block.T):
        if column.dtype == np.uint64:
            digests = _mixed(digests) + column
            continue
        if column.dtype.kind == "f":
            bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
            # The last bits differ between programs that parse the same text.
            bits = (bits + np.uint64(8)) >> np.uint64(4)
        else:
            bits = column.astype(np.uint64)
        digests = _mixed(digests + bits + np.uint64(1))
    return digests


def must_repeat(blocks: Sequence[np.ndarray]) -> bool:
    """Whether the columns allow so few combinations that equal rows are a coincidence."""
    combinations, n_rows = 1, len(blocks[0])
    for column in (column for block in blocks for column in block.T):
        combinations *= len(np.unique(column))
        if combinations > 4 * n_rows:
            return False
    return combinations < n_rows / 2 or sum(block.shape[1] for block in blocks) > 1


def byte_digests(items: np.ndarray) -> np.ndarray:
    digests = (hashlib.sha256(item.tobytes()).digest()[:8] for item in items)
    return np.frombuffer(b"".join(digests), "<u8")[:, None]


class Census:
    """What a model remembers of all its training items, gathered a batch at a time."""

    def __init__(self, n_classes: int):
        self.class_counts, self.total = np.zeros(n_classes, np.int64), 0
        self._parts: list[np.ndarray] = []

    @property
    def n_items(self) -> int:
        return int(self.class_counts.sum())

    def add(self, labels: np.ndarray, fingerprints: np.ndarray) -> "Census":
        self.class_counts += np.bincount(labels, minlength=len(self.class_counts))
        self.total = (self.total + int(fingerprints.sum())) % 2**64
        self._parts.append(fingerprints)
        if sum(map(len, self._parts)) > 2 * MOST_REMEMBERED:
            self._parts = [self.fingerprints()]
        return self

    def fingerprints(self) -> np.ndarray:
        """The smallest, which are a random sample of the items."""
        ordered = np.sort(np.concatenate(self._parts))
        return ordered[np.append(True, ordered[1:] != ordered[:-1])][:MOST_REMEMBERED]
