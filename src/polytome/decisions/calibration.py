"""Blend weights and temperatures: one convex fit on held-out logits."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

_MOST_CELLS = 500_000
"""A handful of weights needs no more than this many logits."""
_EVENING_ROWS = 5


class Blend(NamedTuple):
    """The blended logits are weights . (each model's logits) + bias."""

    weights: Any
    bias: Any

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_softmax(np.tensordot(self.weights, logits, 1) + self.bias, axis=1)

    def losses(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return -self.log_probabilities(logits)[np.arange(len(labels)), labels]


def even_blend(n_models: int, n_classes: int) -> Blend:
    return Blend(np.full(n_models, 1 / n_models), np.zeros(n_classes))


def fit_blend(
    logits: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    log_shares: np.ndarray | None = None,
    n_groups: int | None = None,
) -> Blend:
    """Non-negative weights for (models, rows, classes) logits; their sum is the sharpness.

    The classes' `log_shares` get a weight too, so that useless models give way to the base rates.
    Related rows are less evidence than they seem, so `n_groups` counts the independent ones.
    """
    n_models, n_rows, n_classes = logits.shape
    if not n_rows:
        return even_blend(n_models, n_classes)
    keep = np.random.default_rng(0).permutation(n_rows)[: max(_MOST_CELLS // n_classes, 2000)]
    base = np.zeros(n_classes) if log_shares is None else log_shares
    scores, truth = logits[:, keep].astype(np.float64), (np.arange(len(keep)), labels[keep])
    shares = (weights[keep] / weights[keep].sum())[:, None]
    # Part of an imagined mistake, or flawless rows would ask for infinite sharpness.
    n = min(len(keep), n_groups or n_rows)
    doubt, rivals = 0.25 / (n + 1), scores.sum(axis=0)
    rivals[truth] = -np.inf
    targets = doubt * (np.arange(n_classes) == rivals.argmax(axis=1)[:, None])
    targets[truth] = 1 - doubt

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        blend = vector[:-1]
        log_p = Blend(blend, vector[-1] * base).log_probabilities(scores)
        slope = (np.exp(log_p) - targets) * shares
        # It evens the weights where the data cannot tell the models apart.
        uneven = _EVENING_ROWS * (blend - blend.mean()) / n
        # And a handful of unlucky rows must not silence every model.
        lack = max(0.3 - blend.sum(), 0)
        by_weight = np.tensordot(scores, slope, 2) + 2 * uneven - 20 * lack / n
        value = -(log_p * targets * shares).sum() + uneven @ blend + 10 * lack**2 / n
        return value, np.append(by_weight, slope.sum(axis=0) @ base)

    start, bounds = [*[0.7 / n_models] * n_models, 0], [*[(0, 20)] * n_models, (0, 1)]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Blend(best[:-1], best[-1] * base)


def tempered_losses(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's log loss at the best temperature."""
    return fit_blend(logits[None], labels, weights).losses(logits[None], labels)
