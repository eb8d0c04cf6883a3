"""How unlike the training items an item is: its distance to the nearest reference."""

from typing import Any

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

    def squared_distances(self, vectors: Any) -> Any:
        xp = vectors.__array_namespace__()
        X, references = (
            vectors[:, self.entries] * self.weights[None],
            self.references.astype(vectors.dtype),
        )
        norms = (X**2).sum(axis=1)[:, None] + (references**2).sum(axis=1)[None]
        return xp.maximum(norms - 2 * X @ references.T, 0)

    def places(self, vectors: Any) -> Any:
        """Vectors whose distances are on the scale of novelty."""
        return vectors[:, self.entries] * self.weights[None] / self.typical

    def __call__(self, vectors: Any) -> Any:
        return self.squared_distances(vectors).min(axis=1) ** 0.5 / self.typical


def fit_novelty(
    source: ArraySource, scored: np.ndarray, layout: Layout, seed: int
) -> tuple[Novelty, np.ndarray]:
    """Also the novelty of the `scored` rows, each measured against other groups only."""
    chosen = sample(source, _REFERENCES, seed)
    entries = np.flatnonzero(layout.distance_weights).astype(np.int32)
    weights = layout.distance_weights[entries]
    references = chosen.features.vectors[:, entries] * weights
    novelty = Novelty(entries, weights, references, np.array(1.0))
    parts = [np.zeros(0)]
    for batch in source.subset(scored).in_order(_BLOCK_ROWS):
        squared = novelty.squared_distances(batch.features.vectors.astype(np.float64))
        related = batch.groups[:, None] == chosen.groups[None]
        # With only one group there is nothing else to measure against.
        squared[related & ~related.all(axis=1, keepdims=True)] = np.inf
        parts.append(np.sqrt(squared.min(axis=1)))
    distances = np.concatenate(parts)
    typical = np.median(distances[distances > 1e-3]) if (distances > 1e-3).any() else 1.0
    return Novelty(entries, weights, references, np.array(typical)), distances / typical
