"""Ways to choose inducing points."""

from typing import Any

import jax
import numpy as np
from jax import Array

from polytome.gp.checks import checked_inputs
from polytome.gp.kernels import Kernel
from polytome.gp.sites import gathered
from polytome.runtime.settings import whole_number

_ROWS_A_POINT = 32
_FEWEST_CANDIDATES = 8192
_KMEANS_STEPS = 15
_EXPLAINED = 1e-6
"""Of the prior variance: a row with less left adds nothing."""


def _candidates(X: Any, count: int, seed: int, rows_a_point: int) -> tuple[np.ndarray, int]:
    X, count = checked_inputs(X), whole_number("count", count, 1, 2**62)
    if len(X) > (most := max(rows_a_point * count, _FEWEST_CANDIDATES)):
        X = X[np.random.default_rng(seed).choice(len(X), most, replace=False)]
    return X, count


def kmeans_points(X: Any, count: int, *, seed: int = 0) -> np.ndarray:
    """The centres of `count` clusters; or the different rows, if there are no more than that."""
    from scipy.cluster.vq import vq

    X, count = _candidates(X, count, seed, _ROWS_A_POINT)
    if len(distinct := np.unique(X, axis=0)) <= count:
        return distinct
    # Seeded as in k-means++ (Arthur and Vassilvitskii, 2007), at one pass over the rows a centre.
    random, nearest = np.random.default_rng(seed), np.full(len(X), np.inf)
    centres = [X[random.integers(len(X))]]
    while len(centres) < count:
        nearest = np.minimum(nearest, np.einsum("ij,ij->i", gaps := X - centres[-1], gaps))
        centres.append(X[random.choice(len(X), p=nearest / nearest.sum())])
    points = np.array(centres)
    for _ in range(_KMEANS_STEPS):
        owners = vq(X, points)[0]
        sizes = np.bincount(owners, minlength=count)[:, None]
        np.divide(gathered(X, owners, count), sizes, out=points, where=sizes > 0)
    return points


@jax.jit
def _column(kernel: Kernel, X: Array, row: Array) -> Array:
    return kernel(X, row[None]).reshape(-1, len(X)).mean(axis=0)


def greedy_points(kernel: Kernel, X: Any, count: int, *, seed: int = 0) -> np.ndarray:
    """Rows of `X`, each the one that those before it explain least (Burt et al., 2020).

    There are fewer than `count` if those explain every row.
    """
    X, count = _candidates(X, count, seed, 4)
    chosen, factor = list[int](), np.zeros((min(count, len(X)), len(X)))
    with jax.enable_x64(True):
        on_device = jax.device_put((kernel, X))
        left = np.asarray(kernel.diagonal(X)).reshape(-1, len(X)).mean(axis=0)
        floor = _EXPLAINED * left.max()
        while (done := len(chosen)) < len(factor) and left.max() > floor:
            chosen.append(row := int(left.argmax()))
            column = np.asarray(_column(*on_device, X[row])) - factor[:done, row] @ factor[:done]
            factor[done] = column / np.sqrt(left[row])
            left -= factor[done] ** 2
            # A White kernel's share is in the diagonal alone.
            left[(X[row] == X).all(axis=1)] = 0
    return X[chosen]
