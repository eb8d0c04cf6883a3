"""How much of each of several kernels to use, by regression's closed-form leave-out error.

As in `metric`, the labels are one-hot targets (Rasmussen and Williams, 2006, section 5.4.2). The
gradient is short enough to write out, so nothing is compiled.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax


@dataclass(frozen=True)
class MixingRecipe:
    steps: int = 12
    learning_rate: float = 0.5
    noise: float = 0.03
    """To start with, beside kernels whose variance is 1."""
    least_noise: float = 1e-3
    penalty: float = 0.3
    """Pulls the log shares together, and fades as rows are added."""


class Mixture(NamedTuple):
    shares: np.ndarray
    noise: float

    def precision(self, kernel: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the targets, given the mixed kernel. A constant is added, for the intercept."""
        covariance = kernel.astype(np.float64) + 1 + np.diag(self.noise / weights)
        return linalg.inv(covariance, overwrite_a=True, check_finite=False)


def _within_groups(matrix: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    """The inverse of `matrix` without its entries between groups."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order, inverse = np.argsort(codes, kind="stable"), np.zeros_like(matrix)
    for size in np.unique(sizes):
        rows = order[sizes[codes[order]] == size].reshape(-1, size)
        blocks = rows[:, :, None], rows[:, None]
        inverse[blocks] = np.linalg.inv(matrix[blocks])
    return sparse.csr_array(inverse)


def left_out_residuals(
    precision: np.ndarray, targets: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    return _within_groups(precision, groups) @ (precision @ targets)


def left_out_error(
    precision: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean squared error when each group is left out, and its slope by the covariance."""
    inverse, dual = _within_groups(precision, groups), precision @ targets
    residuals = inverse @ dual
    pulls = inverse @ (2 * residuals * weights[:, None] / weights.sum())
    paired = sparse.csr_array((pulls @ residuals.T) * (groups[:, None] == groups[None]))
    slope = precision @ (paired @ precision) - (precision @ pulls) @ dual.T
    return float(np.average((residuals**2).sum(axis=1), weights=weights)), slope


def learn_mixture(
    kernels: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    recipe: MixingRecipe = MixingRecipe(),
) -> Mixture:
    """`kernels` is (kernels, rows, rows). A few of Adam's steps overfit less than the optimum."""
    flat = kernels.reshape(len(kernels), -1)
    logs = np.append(np.zeros(len(kernels)), np.log(recipe.noise))
    mean, square = np.zeros_like(logs), np.zeros_like(logs)

    def mixture() -> Mixture:
        return Mixture(softmax(logs[:-1]).astype(flat.dtype), np.exp(logs[-1]) + recipe.least_noise)

    for step in range(1, 1 + recipe.steps * (len(np.unique(groups)) > 1)):
        now = mixture()
        precision = now.precision((now.shares @ flat).reshape(kernels.shape[1:]), weights)
        error, slope = left_out_error(precision, targets, weights, groups)
        by_share = flat @ slope.astype(flat.dtype).ravel()
        by_noise = np.exp(logs[-1]) * (slope.diagonal() / weights).sum()
        gradient = np.append(now.shares * (by_share - now.shares @ by_share), by_noise)
        gradient /= error + 1e-4
        gradient[:-1] += 2 * recipe.penalty * logs[:-1] / len(targets)
        mean, square = 0.6 * mean + 0.4 * gradient, 0.95 * square + 0.05 * gradient**2
        direction = mean / (1 - 0.6**step) / (np.sqrt(square / (1 - 0.95**step)) + 1e-8)
        logs -= recipe.learning_rate * (1 - 0.75 * (step - 1) / recipe.steps) * direction
    return mixture()
