"""64-bit digests, by which a model recognises repeats and the items that it was trained on."""

import hashlib

import numpy as np

from polytome.data.schema import Rows

MOST_REMEMBERED = 2_000_000


def _mixed(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def row_fingerprints(rows: Rows) -> np.ndarray:
    digests = np.zeros(len(rows), np.uint64)
    for column in rows.numbers.T:
        bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        # The last bits differ between programs that parse the same text.
        digests = _mixed(digests + ((bits + np.uint64(8)) >> np.uint64(4)) + np.uint64(1))
    for column in rows.codes.T:
        digests = _mixed(digests + column.astype(np.uint64) + np.uint64(1))
    return digests


def must_repeat(rows: Rows) -> bool:
    """Whether the columns allow so few combinations that equal rows are a coincidence."""
    combinations = 1
    for column in (*rows.codes.T, *rows.numbers.T):
        combinations *= len(np.unique(column))
        if combinations > 4 * len(rows):
            return False
    return combinations < len(rows) / 2 or rows.numbers.shape[1] + rows.codes.shape[1] > 1


def pixel_fingerprints(pixels: np.ndarray) -> np.ndarray:
    digests = (hashlib.sha256(image.tobytes()).digest()[:8] for image in pixels)
    return np.frombuffer(b"".join(digests), "<u8")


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
