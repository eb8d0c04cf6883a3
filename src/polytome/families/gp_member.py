"""A trained Gaussian process as a member of an ensemble."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome import gp
from polytome.gp.linalg import matmul
from polytome.runtime.shapes import padded
from polytome.runtime.sources import Features

_BLOCK_ROWS = 512


class Space(eqx.Module):
    """What a GP reads: some entries of the feature vector, perhaps clipped and linearly mapped."""

    entries: np.ndarray | Array
    bounds: np.ndarray | Array | None = None
    projection: np.ndarray | Array | None = None

    def __call__(self, vectors: Any) -> Any:
        X = vectors[:, self.entries]
        if self.bounds is not None:
            X = X.clip(self.bounds[:1], self.bounds[1:])
        if self.projection is None:
            return X
        if self.projection.ndim == 1:
            return X * self.projection[None]
        return X @ self.projection if isinstance(X, np.ndarray) else matmul(X, self.projection)


@jax.jit
def _apply(model: gp.PosteriorMean, X: Array) -> Array:
    return model(X)


def latent_means(model: gp.PosteriorMean, X: np.ndarray) -> np.ndarray:
    on_device, starts = jax.device_put(model), range(0, len(X), _BLOCK_ROWS)
    blocks = (padded(X[start : start + _BLOCK_ROWS], [_BLOCK_ROWS]) for start in starts)
    return np.concatenate([_apply(on_device, block) for block in blocks])[: len(X)]


class GPMember(eqx.Module):
    space: Space
    model: gp.PosteriorMean | gp.SVGP | gp.Draws

    def inputs(self, features: Features) -> Any:
        return self.space(features.vectors)

    def __call__(self, features: Features) -> Array:
        X = self.inputs(features)
        if isinstance(self.model, gp.PosteriorMean):
            return self.model(X)
        return jnp.log(jnp.maximum(self.model.predict_proba(X), 1e-30))

    def relevance(self, n_entries: int) -> np.ndarray:
        """For each entry of the feature vector, one over its lengthscale."""
        entries, projection = np.asarray(self.space.entries), self.space.projection
        if projection is not None:
            each = np.linalg.norm(np.reshape(projection, (len(entries), -1)), axis=1)
            return np.bincount(entries, each, n_entries)
        model = self.model.mean_model() if isinstance(self.model, gp.Draws) else self.model
        kinds = gp.Stationary | gp.Deep
        nodes = jax.tree.leaves(model.kernel, is_leaf=lambda node: isinstance(node, kinds))
        kernels = [node for node in nodes if isinstance(node, kinds)]
        if len(kernels) != 1 or isinstance(kernels[0], gp.Deep):
            raise AttributeError("The kernel has no single set of lengthscales. See gp.summary.")
        relevance = np.zeros(n_entries)
        active = list(kernels[0].active_columns or range(len(entries)))
        relevance[entries[active]] = 1 / np.asarray(kernels[0].lengthscales)
        return relevance
