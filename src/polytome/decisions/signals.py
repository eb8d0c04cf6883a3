"""Whether items that are alike in some input tend to share a class."""

import numpy as np
from scipy.sparse import csr_array

_PROBES = 16


def residuals(labels: np.ndarray) -> np.ndarray:
    """(items, classes): each item's class, less the classes' shares."""
    one_hot = np.eye(labels.max(initial=0) + 1, dtype=np.float32)[labels]
    return one_hot - one_hot.mean(axis=0)


def _votes(rows: csr_array, values: np.ndarray) -> np.ndarray:
    """For each item, the sum of the others' values, each times its likeness to the item."""
    return rows @ (rows.T @ values) - rows.multiply(rows).sum(axis=1)[:, None] * values


def agreement(rows: csr_array, labels: np.ndarray) -> float:
    """The correlation between an item's class and the vote of the others that are like it."""
    own = residuals(labels)
    votes = _votes(rows, own)
    return float((votes * own).sum() / (np.linalg.norm(votes) * np.linalg.norm(own) + 1e-12))


def evidence_of_signal(rows: csr_array, labels: np.ndarray) -> float:
    """By how many standard deviations items that are alike agree more than chance would have it.

    Likeness is the product of two rows. This is Mantel's test, whose variance is probed.
    """
    own, n = residuals(labels), len(labels)
    probes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (n, _PROBES))
    echoes = _votes(rows, probes - probes.mean(axis=0))
    spread = 2 * echoes.var(axis=0).mean() * n * ((own.T @ own / n) ** 2).sum()
    by_chance = -_votes(rows, np.ones((n, 1))).sum() * (own**2).sum() / max(n * (n - 1), 1)
    return float(((_votes(rows, own) * own).sum() - by_chance) / np.sqrt(spread + 1e-9))


def one_hot_rows(codes: np.ndarray) -> csr_array:
    return csr_array((np.ones(len(codes), np.float32), (np.arange(len(codes)), codes)))
