"""A softmax GP's variances, from what the rows near each inducing point say of each class.

A row tells about a class's latent only where that class is a real rival, so each class has its own
variances. Given those precisions they are a regression's (Opper and Archambeau, 2009).
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import linalg, sparse
from scipy.special import logsumexp

from polytome.gp.kernels import Kernel
from polytome.runtime.shapes import bucket, padded

CELLS = 2**23
"""The most numbers that the classes' factors hold together."""
_NEGLIGIBLE = 0.02
"""A site's precision, times the prior variance."""
_BLOCK_ROWS = 256


def row_precisions(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """E[p (1 - p)] for (rows, classes) latents, each against the rest."""
    rows, order = np.arange(len(means)), np.argpartition(-means, 1, axis=1)
    best, others = order[:, 0], means.copy()
    others[rows, best] = -np.inf
    total = logsumexp(means, axis=1, keepdims=True)
    margins = means - total - np.log1p(-np.minimum(np.exp(means - total), 0.5))
    margins[rows, best] = means[rows, best] - logsumexp(others, axis=1)
    rivals = np.repeat(variances[rows, best][:, None], means.shape[1], axis=1)
    rivals[rows, best] = variances[rows, order[:, 1]]
    # The logistic density is taken as the normal one of its variance.
    spread = variances + rivals + math.pi**2 / 3
    return np.exp(-(margins**2) / (2 * spread)) / np.sqrt(2 * math.pi * spread)


def gathered(values: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows of `values` that each of `count` points owns."""
    places = owners, np.arange(len(owners))
    return sparse.csr_array((np.ones(len(owners)), places), (count, len(owners))) @ values


def for_storing(precisions: Any) -> np.ndarray:
    """In float16, and within its range."""
    return np.minimum(precisions, 6e4).astype(np.float16)


def with_level(variances: Any, prior: Any) -> Any:
    """The marginal variances of latents that were fitted as if independent.

    A softmax sees only their differences, so their common level keeps its `prior` variance.
    """
    C = variances.shape[1]
    return variances * (1 - 2 / C) + (variances.mean(axis=1, keepdims=True) + prior[:, None]) / C


@jax.jit
def _covariances(kernel: Kernel, X: Array, points: Array) -> tuple[Array, Array]:
    return kernel(X, points), kernel.diagonal(X)


class SiteVariances:
    """Each class keeps its strongest sites, which take over the precision of the others."""

    def __init__(self, kernel: Kernel, points: np.ndarray, precisions: np.ndarray, cells: int):
        """`precisions` is (points, classes). Its factors hold at most `cells` numbers."""
        self._kernel, self._points = (
            kernel,
            np.resize(points, (bucket(len(points), 256), points.shape[1])),
        )
        gram, prior = self._across(points)
        most = max(math.isqrt(cells // precisions.shape[1]), 16)
        self._factors: list[tuple[np.ndarray, np.ndarray]] = []
        for own in precisions.T.astype(np.float64):
            count = np.clip((own * prior > _NEGLIGIBLE).sum(), 1, most)
            kept = np.sort(np.argsort(-own, kind="stable")[:count])
            roots = np.sqrt(np.bincount(gram[:, kept].argmax(axis=1), own, len(kept)))
            scaled = roots[:, None] * gram[np.ix_(kept, kept)] * roots + np.eye(len(kept))
            factor = linalg.solve_triangular(np.linalg.cholesky(scaled), np.diag(roots), lower=True)
            self._factors.append((kept, factor.T))

    @property
    def cells(self) -> int:
        return sum(factor.size for _, factor in self._factors)

    def _across(self, X: np.ndarray) -> list[np.ndarray]:
        size = 8 if len(X) <= 8 else _BLOCK_ROWS
        blocks = (X[start : start + size] for start in range(0, max(len(X), 1), size))
        with jax.enable_x64(True):
            parts = [
                _covariances(self._kernel, padded(block.astype(float), [size]), self._points)
                for block in blocks
            ]
        return [np.concatenate(own)[: len(X)] for own in zip(*parts, strict=True)]

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, classes) variances, as if the classes were independent; and the prior's."""
        across, prior = self._across(X)
        explained = [((across[:, kept] @ own) ** 2).sum(axis=1) for kept, own in self._factors]
        return np.maximum(prior[:, None] - np.column_stack(explained), 0), prior
