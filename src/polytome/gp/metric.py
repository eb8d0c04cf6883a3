"""Lengthscales from a closed-form leave-one-out loss, far cheaper than from the ELBO.

On small random subsets, kernel ridge regression on one-hot labels has exact leave-one-out
predictions (Rasmussen and Williams, 2006, section 5.4.2). Their cross-entropy and squared error
are minimised together: the first finds the columns that matter, and the second is the steadier.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from polytome.gp.kernels import Matern52
from polytome.gp.linalg import lower_inverse, matmul, squared_distances
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Batch, Source, sample

_LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class MetricRecipe:
    steps: int = 30
    subset_rows: int = 512
    """A step costs the cube of this."""
    small_subset_rows: int = 256
    small_data_rows: int = 1500
    """Below this, smaller subsets differ more from each other, and so overfit less."""
    learning_rate: float = 0.15
    scale_penalty: float = 2.0
    """Pulls the log lengthscales together. Like the next, it fades as rows are added."""
    mixing_penalty: float = 50.0
    mixing_rate: float = 0.5
    most_mixed_columns: int = 96
    """Mixing has columns squared parameters, which small subsets cannot support past this."""


@dataclass(frozen=True)
class Metric:
    """Distances are Euclidean in (x / lengthscales) @ mixing."""

    lengthscales: np.ndarray
    mixing: np.ndarray | None
    noise: float
    """The labels' variance about the regression, beside a kernel whose variance is 1."""


class _Parameters(NamedTuple):
    log_scales: Any
    mixing: Any
    log_common_scale: Any
    log_noise: Any
    log_sharpness: Any


class _Subset(NamedTuple):
    X: Any
    one_hot: Any
    weights: Any
    groups: Any


@jax.custom_vjp
def _inverse(matrix: Array) -> Array:
    half = lower_inverse(jnp.linalg.cholesky(matrix))
    return matmul(half.T, half)


def _inverse_forward(matrix: Array) -> tuple[Array, Array]:
    inverse = _inverse(matrix)
    return inverse, inverse


# Two products, in place of differentiating through the factorisation.
_inverse.defvjp(_inverse_forward, lambda inverse, g: (-matmul(matmul(inverse, g), inverse),))
_ADAM = optax.scale_by_adam(b1=0.8, b2=0.95)


def _loss(p: _Parameters, subset: _Subset, ties: Array, profile: Callable[[Array], Array]) -> Array:
    X = subset.X * jnp.exp(p.log_scales + p.log_common_scale)[ties][None, :]
    if p.mixing is not None:
        X += matmul(X, p.mixing)
    real = subset.weights > 0
    covariance = jnp.where(real[:, None] & real[None, :], profile(squared_distances(X)), 0)
    precision = _inverse(covariance + (jnp.exp(p.log_noise) + _LEAST_NOISE) * jnp.eye(len(X)))
    shares = subset.one_hot.sum(axis=0, keepdims=True) / real.sum()
    dual = matmul(precision, subset.one_hot - shares)
    if subset.groups is None:
        residuals = dual / jnp.diag(precision)[:, None]
    else:
        together = subset.groups[:, None] == subset.groups[None, :]
        residuals = matmul(_inverse(jnp.where(together, precision, 0)), dual)
    logits = jnp.where(shares > 0, (subset.one_hot - residuals) * jnp.exp(p.log_sharpness), -30)
    losses = -(jax.nn.log_softmax(logits) * subset.one_hot).sum(axis=1)
    # Logarithms keep nearly solved problems learning, as a Gaussian likelihood's would.
    entropy = jnp.log(jnp.average(losses, weights=subset.weights) + 0.02)
    squared = jnp.log(jnp.average((residuals**2).sum(axis=1), weights=subset.weights) + 1e-4)
    return 0.25 * (entropy + squared)


@functools.partial(jax.jit, static_argnames="profile")
def _step(
    p: _Parameters,
    state: Any,
    subset: _Subset,
    ties: Array,
    rates: _Parameters,
    penalties: _Parameters,
    profile: Callable[[Array], Array],
) -> tuple[_Parameters, Any]:
    gradient = jax.grad(_loss)(p, subset, ties, profile)
    gradient = jax.tree.map(lambda g, v, c: jnp.nan_to_num(g) + 2 * c * v, gradient, p, penalties)
    direction, state = _ADAM.update(gradient, state)
    return jax.tree.map(lambda v, d, rate: v - rate * d, p, direction, rates), state


def _subset(
    batch: Batch, centre: np.ndarray, shape: tuple[int, int], n_classes: int, grouped: bool
) -> _Subset:
    rows = shape[0]
    weights = batch.weights.astype(np.float32)
    groups = None
    if grouped:
        groups = padded(batch.groups.astype(np.int32), [rows], -1)
    else:
        # A repeat would predict its twin, and so reward ever shorter lengthscales.
        first = np.unique(batch.groups, return_index=True)[1]
        weights = np.where(np.isin(np.arange(len(weights)), first), weights, 0)
    one_hot = (batch.labels[:, None] == np.arange(bucket(n_classes, 32))) & (weights > 0)[:, None]
    X = padded((batch.features.vectors - centre).astype(np.float32), shape)
    return _Subset(X, padded(one_hot.astype(np.float32), [rows]), padded(weights, [rows]), groups)


def learn_metric(
    source: Source,
    n_classes: int,
    *,
    ties: np.ndarray | None = None,
    mix: bool = False,
    grouped: bool = False,
    profile: Callable[[Array], Array] = Matern52.profile,
    seed: int = 0,
    recipe: MetricRecipe = MetricRecipe(),
) -> Metric:
    """Learn a stationary kernel's metric for inputs of comparable scale.

    Columns with one number in `ties` share a lengthscale. `mix` also learns a linear map of the
    columns. With `grouped`, whole groups are left out; otherwise a group is one repeated row.
    """
    some = sample(source, 2048, seed)
    vectors = some.features.vectors.astype(np.float64)
    centre, spread = vectors.mean(axis=0), vectors.var(axis=0)
    n_columns, small = len(spread), len(source) < recipe.small_data_rows
    # Few widths, as columns cost little beside the inverse, and each width compiles again.
    width = bucket(n_columns, 96 if n_columns <= 96 else 256)
    shape = (recipe.small_subset_rows if small else recipe.subset_rows, width)
    ties = np.unique(np.arange(n_columns) if ties is None else ties, return_inverse=True)[1]
    mix = mix and n_columns <= recipe.most_mixed_columns

    def each(*values: Any) -> _Parameters:
        fields = _Parameters(*(np.asarray(value, np.float32) for value in values))
        return fields if mix else fields._replace(mixing=None)

    start = -0.5 * np.log(max(spread.sum(), 1e-6))
    p = each(np.zeros(shape[1]), np.zeros((shape[1],) * 2 if mix else ()), start, -3.0, 1.8)
    n = len(source)
    evidence = n * len(np.unique(some.groups)) / len(some.groups)
    penalties = each(recipe.scale_penalty / evidence, recipe.mixing_penalty / evidence, 0, 0, 0)
    zeros = jax.tree.map(np.zeros_like, p)
    state = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    padded_ties = padded(ties.astype(np.int32), shape[1:])
    batches = source.shuffled(min(shape[0], n), seed)
    for index in range(recipe.steps):
        # A batch that straddles two passes can repeat a row, which `_subset` then handles.
        subset = _subset(next(batches), centre, shape, n_classes, grouped)
        rate = recipe.learning_rate * min(1, 2 * (1 - index / recipe.steps))
        rates = each(rate, rate * recipe.mixing_rate / np.sqrt(n_columns), rate, rate, rate)
        p, state = jax.block_until_ready(
            _step(p, state, subset, padded_ties, rates, penalties, profile)
        )
    p = jax.device_get(p)
    mixing = np.eye(n_columns) + p.mixing[:n_columns, :n_columns] if mix else None
    lengthscales = np.exp(-(p.log_scales + p.log_common_scale).astype(np.float64))[ties]
    return Metric(lengthscales, mixing, float(np.exp(p.log_noise)) + _LEAST_NOISE)
