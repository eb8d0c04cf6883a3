"""Where a GP member's inducing points go."""

import numpy as np
from scipy.special import softmax

from polytome import gp
from polytome.families.gp_member import latent_means
from polytome.runtime.sources import Source, sample

INDUCING_METHODS = ("sample", "kmeans", "greedy")
_ROWS_A_POINT, _FEWEST_ROWS = 16, 8192


def sampled_points(
    source: Source, count: int, seed: int, pilot: gp.PosteriorMean | None = None
) -> np.ndarray:
    """Different training rows, favouring rare classes and those that a pilot model gets wrong."""
    batch, random = sample(source, _ROWS_A_POINT * count, seed), np.random.default_rng(seed)
    X, labels = batch.features.vectors, batch.labels
    appeal = np.bincount(labels)[labels] ** -0.5
    if pilot is not None:
        chances = softmax(latent_means(pilot, X)[:, : labels.max() + 1], axis=1)
        errors = 1 - chances[np.arange(len(X)), labels]
        appeal *= errors + 0.2 * errors.mean() + 1e-9
    distinct = np.unique(X @ np.random.default_rng(0).random(X.shape[1]), return_index=True)[1]
    keys = random.exponential(size=len(X)) / appeal
    return X[distinct[np.argsort(keys[distinct])[:count]]]


def inducing_points(
    method: str,
    kernel: gp.Kernel,
    source: Source,
    count: int,
    seed: int,
    pilot: gp.PosteriorMean | None = None,
) -> np.ndarray:
    if method == "sample":
        return sampled_points(source, count, seed, pilot)
    X = sample(source, max(_ROWS_A_POINT * count, _FEWEST_ROWS), seed).features.vectors
    if method == "kmeans":
        return gp.kmeans_points(X, count, seed=seed)
    return gp.greedy_points(kernel, X, count, seed=seed)
