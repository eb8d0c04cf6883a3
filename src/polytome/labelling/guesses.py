"""A model that learns in a moment: Gaussian-process regression on one-hot labels.

It needs no compiling, and its leave-one-out errors, which choose its settings, have a closed form.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from polytome.decisions.calibration import fit_blend
from polytome.decisions.places import Places


@dataclass(frozen=True)
class GuessRecipe:
    lengthscales: tuple[float, ...] = (0.7, 2.0)
    """Over the usual distance between two items."""
    noises: tuple[float, ...] = (0.003, 0.05)
    most_labels: int = 2000
    """Time grows with the cube of this."""
    most_candidates: int = 8000


class Guesses(NamedTuple):
    probabilities: np.ndarray
    gaps: np.ndarray
    """The distances to the nearest labelled items."""


def _matern32(distances: np.ndarray, lengthscale: float) -> np.ndarray:
    scaled = distances * distances.dtype.type(3**0.5 / lengthscale)
    return (1 + scaled) * np.exp(-scaled)


def guess(
    known: Places,
    labels: np.ndarray,
    known_prior: np.ndarray,
    others: Places,
    prior: np.ndarray,
    recipe: GuessRecipe = GuessRecipe(),
) -> Guesses:
    """The priors are an earlier model's probabilities, or zeros. Only its errors are learned."""
    one_hot = np.eye(prior.shape[1])[labels]
    targets, apart = one_hot - known_prior, np.sqrt(known.squared_distances(known), dtype=float)
    np.fill_diagonal(apart, 0)
    distances = np.sqrt(others.squared_distances(known))
    usual, trials = float(np.median(np.vstack([apart, distances[:64]]))) or 1.0, []
    for length, noise in itertools.product(recipe.lengthscales, recipe.noises):
        kernel = _matern32(apart, length * usual) + noise * np.eye(len(apart))
        half = np.tril(lapack.dpotri(lapack.dpotrf(kernel, lower=1)[0], lower=1)[0])
        weights = half @ targets + half.T @ targets - half.diagonal()[:, None] * targets
        errors = weights / half.diagonal()[:, None]
        trials.append(((errors**2).sum(), length, weights, one_hot - errors))
    _, length, weights, left_out = min(trials, key=lambda trial: trial[0])
    scores = prior + _matern32(distances, length * usual) @ weights.astype(np.float32)
    blend = fit_blend(left_out[None], labels, np.ones(len(labels)))
    sharpened = blend._replace(weights=np.maximum(blend.weights, 2))
    return Guesses(np.exp(sharpened.log_probabilities(scores[None])), distances.min(axis=1))
