"""Near copies, such as a photo that was saved again or cropped, or a row with fewer decimals."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from polytome.model.fitted import Model

_FILE_RADIUS, _ROW_RADIUS = 0.5, 0.1
"""On novelty's scale. JPEG at quality 60 moves a photo by 0.15 to 0.5, and a crop by about 0.3."""
_BY_CHANCE = 0.002
_PAIRS_AT_ONCE = 2**22


def copy_radius(novelty: np.ndarray, are_files: bool) -> float:
    """Closer than almost any unrelated item came. `novelty` is that of held-out items."""
    most = _FILE_RADIUS if are_files else _ROW_RADIUS
    radius = min(most, float(np.quantile(novelty, _BY_CHANCE))) if len(novelty) else 0
    # Equal items are for fingerprints to find.
    return radius if radius > 2e-3 else 0


def copy_chance(model: Model) -> float:
    """At most this share of fresh items lie within that radius of a training item."""
    return _BY_CHANCE + 2 / max(len(model.evidence), 4)


def close_pairs(places: np.ndarray, others: np.ndarray, radius: float) -> np.ndarray:
    """(2, pairs) positions."""
    places, others = places.astype(np.float32), others.astype(np.float32)
    size, norms = 1 + _PAIRS_AT_ONCE // max(len(others), 1), (others**2).sum(axis=1)
    pairs = [np.zeros((0, 2), int)]
    for start in range(0, len(places), size):
        some = places[start : start + size]
        squared = (some**2).sum(axis=1)[:, None] + norms[None] - 2 * some @ others.T
        pairs.append(np.argwhere(squared < radius**2) + np.array([start, 0]))
    return np.concatenate(pairs).T


def near_copies(places: np.ndarray, labels: np.ndarray, radius: float) -> np.ndarray:
    """A number for each item, which its near copies share."""
    numbers = np.arange(len(labels))
    for label in np.unique(labels) if radius else ():
        rows = np.flatnonzero(labels == label)
        pairs = close_pairs(places[rows], places[rows], radius)
        graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(rows),) * 2)
        numbers[rows] = rows[connected_components(graph, directed=False)[1]]
    return numbers
