"""How unlike the training items an item is: its distance to the nearest reference."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from polytome.inputs.layout import Layout
from polytome.runtime.sources import ArraySource, sample

_REFERENCES = 1024
_BLOCK_ROWS = 2048


class Novelty(eqx.Module):
    """1 is an ordinary item's distance. Runs on NumPy arrays and under JAX alike."""

    entries: np.ndarray
    weights: np.ndarray
    references: np.ndarray
    typical: np.ndarray

    def weighted(self, vectors: Any) -> Any:
        """As the references are."""
        return vectors[:, self.entries] * self.weights[None]

    def squared_distances(self, vectors: Any) -> Any:
        xp = vectors.__array_namespace__()
        X, references = self.weighted(vectors), self.references.astype(vectors.dtype)
        norms = (X**2).sum(axis=1)[:, None] + (references**2).sum(axis=1)[None]
        return xp.maximum(norms - 2 * X @ references.T, 0)

    def places(self, vectors: Any) -> Any:
        """Vectors whose distances are on the scale of novelty."""
        return self.weighted(vectors) / self.typical

    def __call__(self, vectors: Any) -> Any:
        return self.squared_distances(vectors).min(axis=1) ** 0.5 / self.typical


class Neighbours(NamedTuple):
    distances: np.ndarray
    """To other groups only."""
    nearest: np.ndarray
    """Among all the references."""


def _neighbours(novelty: Novelty, groups: np.ndarray, source: ArraySource) -> Neighbours:
    parts = [Neighbours(np.zeros(0), np.zeros(0, int))]
    for batch in source.in_order(_BLOCK_ROWS):
        squared = novelty.squared_distances(batch.features.vectors.astype(np.float64))
        nearest, related = squared.argmin(axis=1), batch.groups[:, None] == groups[None]
        # With only one group there is nothing else to measure against.
        squared[related & ~related.all(axis=1, keepdims=True)] = np.inf
        parts.append(Neighbours(np.sqrt(squared.min(axis=1)), nearest))
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def fit_novelty(
    source: ArraySource, scored: np.ndarray, layout: Layout, seed: int
) -> tuple[Novelty, Neighbours]:
    """Also the `scored` rows' novelty. If there are none, other rows set the scale."""
    chosen = sample(source, _REFERENCES, seed)
    entries = np.flatnonzero(layout.distance_weights).astype(np.int32)
    weights = layout.distance_weights[entries]
    references = chosen.features.vectors[:, entries] * weights
    novelty = Novelty(entries, weights, references, np.array(1.0))
    found = usual = _neighbours(novelty, chosen.groups, source.subset(scored))
    if not len(scored):
        rows = np.random.default_rng(seed + 1).permutation(len(source))[:_BLOCK_ROWS]
        usual = _neighbours(novelty, chosen.groups, source.subset(rows))
    apart = usual.distances[usual.distances > 1e-3]
    typical = np.array(np.median(apart) if len(apart) else 1.0)
    scaled = found._replace(distances=found.distances / typical)
    return Novelty(entries, weights, references, typical), scaled
