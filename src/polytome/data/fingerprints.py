"""64-bit digests, by which a model recognises repeats and the items that it was trained on."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

MOST_REMEMBERED = 2_000_000
_FEW_LEVELS = 10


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


def _is_coarse(distinct: np.ndarray, n_rows: int) -> bool:
    """Twelve readings to four decimals are not the only twelve that a scale can give."""
    steps = np.diff(distinct := distinct[np.isfinite(distinct)])
    if len(distinct) < _FEW_LEVELS:
        return True
    steps = steps / steps.min()
    return bool(steps.sum() <= 4 * n_rows and np.abs(steps - steps.round()).max() < 0.01)


def must_repeat(blocks: Sequence[np.ndarray]) -> bool:
    """Whether the columns allow so few combinations that equal rows are a coincidence."""
    combinations, coincidence, n_rows = 1, 1.0, len(blocks[0])
    for column in (column for block in blocks for column in block.T):
        distinct, counts = np.unique(column, return_counts=True)
        combinations *= len(distinct)
        coincidence *= float(counts @ (counts - 1)) / max(n_rows * (n_rows - 1), 1)
        if combinations > 4 * n_rows or not _is_coarse(distinct, n_rows):
            return False
    # Many rows must be expected to have a twin, and must have one.
    return coincidence * n_rows > 0.2 and len(np.unique(fingerprints(blocks))) < 0.95 * n_rows


def text_digests(texts: Sequence[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def byte_digests(items: np.ndarray) -> np.ndarray:
    digests = (hashlib.sha256(item.tobytes()).digest()[:8] for item in items)
    return np.frombuffer(b"".join(digests), "<u8")[:, None]


class Census:
    """What a model remembers of all its training items, gathered a batch at a time."""

    def __init__(self, n_classes: int, must_repeat: bool):
        self.class_counts, self.total = np.zeros(n_classes, np.int64), 0
        self.repeats = Counter[int]() if must_repeat else None
        self.fingerprints, self.groups = _Digests(), _Digests()

    @property
    def n_items(self) -> int:
        return int(self.class_counts.sum())

    def add(self, labels: np.ndarray, fingerprints: np.ndarray, groups: np.ndarray) -> Census:
        self.class_counts += np.bincount(labels, minlength=len(self.class_counts))
        self.total = (self.total + int(fingerprints.sum())) % 2**64
        self.fingerprints.add(fingerprints)
        self.groups.add(groups[groups > 0])
        if self.repeats is not None:
            self.repeats.update(fingerprints.tolist())
        return self


class _Digests:
    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []

    def add(self, digests: np.ndarray) -> None:
        self._parts.append(digests)
        if sum(map(len, self._parts)) > 2 * MOST_REMEMBERED:
            self._parts = [self.smallest()]

    def smallest(self) -> np.ndarray:
        """In order. They are a random sample."""
        ordered = np.sort(np.concatenate(self._parts))
        return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))[:MOST_REMEMBERED]
