"""A trained Gaussian process as a member of an ensemble."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome import gp
from polytome.gp.linalg import matmul
from polytome.sources import Inputs


class GPMember(eqx.Module):
    """A GP on some entries of the feature vector, linearly mapped if `projection` is set."""

    entries: np.ndarray | Array
    projection: np.ndarray | Array | None
    model: gp.PosteriorMean | gp.SVGP | gp.Draws

    def __call__(self, inputs: Inputs) -> Array:
        X = project(inputs.vectors, self.entries, self.projection)
        if isinstance(self.model, gp.PosteriorMean):
            return self.model(X)
        return jnp.log(jnp.maximum(self.model.predict_proba(X), 1e-30))

    def relevance(self, n_entries: int) -> np.ndarray:
        """For each entry of the feature vector, one over its lengthscale."""
        if self.projection is not None:
            each = np.linalg.norm(np.reshape(self.projection, (len(self.entries), -1)), axis=1)
            return np.bincount(self.entries, each, n_entries)
        model = self.model.mean_model() if isinstance(self.model, gp.Draws) else self.model
        nodes = jax.tree.leaves(model.kernel, is_leaf=lambda node: isinstance(node, gp.Stationary))
        kernels = [node for node in nodes if isinstance(node, gp.Stationary)]
        if len(kernels) != 1:
            raise AttributeError("The kernel has no single set of lengthscales. See gp.summary.")
        relevance, entries = np.zeros(n_entries), np.asarray(self.entries)
        active = list(kernels[0].active_columns or range(len(entries)))
        relevance[entries[active]] = 1 / np.asarray(kernels[0].lengthscales)
        return relevance


def project(vectors: Any, entries: Any, projection: Any) -> Any:
    X = vectors[:, entries]
    if projection is None:
        return X
    if projection.ndim == 1:
        return X * projection[None]
    return X @ projection if isinstance(X, np.ndarray) else matmul(X, projection)
