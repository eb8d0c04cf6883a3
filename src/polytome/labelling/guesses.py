"""A model that learns in a moment: Gaussian-process regression on one-hot labels.

It needs no compiling, and its leave-one-out errors, which set its confidence, have a closed form.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import inv

from polytome.decisions.calibration import fit_blend
from polytome.decisions.places import Places


@dataclass(frozen=True)
class GuessRecipe:
    lengthscale: float = 1.0
    """Over the usual distance between two items. Learning it and the noise gained nothing."""
    noise: float = 0.01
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
    usual = float(np.median(np.vstack([apart, distances[:64]]))) or 1.0
    kernel = _matern32(apart, recipe.lengthscale * usual) + recipe.noise * np.eye(len(apart))
    precision = inv(kernel, assume_a="pos")
    weights = precision @ targets
    left_out = one_hot - weights / precision.diagonal()[:, None]
    scores = prior + _matern32(distances, recipe.lengthscale * usual) @ weights.astype(np.float32)
    blend = fit_blend(left_out[None], labels, np.ones(len(labels)))
    sharpened = blend._replace(weights=np.maximum(blend.weights, 2))
    return Guesses(np.exp(sharpened.log_probabilities(scores[None])), distances.min(axis=1))
