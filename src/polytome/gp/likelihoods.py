"""Links from latent functions to class probabilities.

A likelihood sees only marginal means and variances, so each serves both variational inference
and MCMC. Expectations use fixed points, never random draws.
"""

import abc
import functools
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from polytome.errors import InputError
from polytome.gp.entropy import Outlook, entropy
from polytome.gp.parameters import Parameter, as_parameter
from polytome.gp.priors import Beta
from polytome.gp.transforms import Sigmoid

_HERMITE_NODES, _weights = np.polynomial.hermite_e.hermegauss(20)
_HERMITE_WEIGHTS = _weights / _weights.sum()


@functools.cache
def normal_points(n_points: int, n_dimensions: int) -> np.ndarray:
    """An antithetic Latin hypercube of standard normal points, ordered by a Kronecker lattice."""
    primes = [
        n for n in range(2, 16 * n_dimensions) if all(n % d for d in range(2, math.isqrt(n) + 1))
    ]
    half = (n_points + 1) // 2
    lattice = np.outer(np.arange(1, half + 1), np.sqrt(primes[:n_dimensions])) % 1
    points = ndtri((lattice.argsort(axis=0).argsort(axis=0) + 0.5) / half)
    points /= np.sqrt((points**2).mean(axis=0))
    return np.concatenate([points, -points])


def _deviation(variance: Array) -> Array:
    return jnp.sqrt(jnp.maximum(variance, 1e-10))


def _normal_cdf(z: Array, squeeze: float) -> Array:
    return 0.5 * (1 + jax.lax.erf(z / math.sqrt(2))) * (1 - 2 * squeeze) + squeeze


def _of_class(values: Array, y: Array) -> Array:
    """Pick each row's entry from (..., rows, classes)."""
    chosen = jnp.broadcast_to(jax.nn.one_hot(y, values.shape[-1], dtype=bool), values.shape)
    return jnp.where(chosen, values, 0).sum(axis=-1)


class Likelihood(eqx.Module):
    """Subclass this and write `link`; the expectations follow from it."""

    n_classes: int = eqx.field(static=True)
    n_points: int = eqx.field(static=True, default=256, kw_only=True)

    def __check_init__(self) -> None:
        if self.n_classes < 2 or self.n_points < 4:
            raise InputError("A likelihood needs at least 2 classes and 4 integration points.")

    @property
    def n_latents(self) -> int:
        return self.n_classes

    @abc.abstractmethod
    def link(self, latents: Array) -> Array:
        """Map (..., n_latents) values to (..., n_classes) probabilities."""

    def log_link(self, latents: Array) -> Array:
        return jnp.log(jnp.maximum(self.link(latents), 1e-30))

    def expected_log_prob(self, mean: Array, variance: Array, y: Array) -> Array:
        """E[log p(y | f)] for each row."""
        latents, weights = self._points(mean, variance)
        return weights @ _of_class(self.log_link(latents), y)

    def predict(self, mean: Array, variance: Array) -> Array:
        """E[p(class | f)], as (rows, n_classes)."""
        latents, weights = self._points(mean, variance)
        return jnp.tensordot(weights, self.link(latents), 1)

    def outlook(self, mean: Array, variance: Array) -> Outlook:
        latents, weights = self._points(mean, variance)
        return Outlook(self.predict(mean, variance), weights @ entropy(self.link(latents)))

    def _points(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        if self.n_latents == 1:
            points, weights = _HERMITE_NODES[:, None], _HERMITE_WEIGHTS
        else:
            points = normal_points(self.n_points, self.n_latents)
            weights = np.full(len(points), 1 / len(points))
        latents = mean[None] + _deviation(variance)[None] * points[:, None, :]
        return latents, jnp.asarray(weights, latents.dtype)


class Softmax(Likelihood):
    def link(self, latents: Array) -> Array:
        return jax.nn.softmax(latents)

    def log_link(self, latents: Array) -> Array:
        return jax.nn.log_softmax(latents)


class Bernoulli(Likelihood):
    """Two classes from one latent function, through a probit squeezed into [0.001, 0.999]."""

    n_classes: int = eqx.field(static=True, default=2, init=False)

    @property
    def n_latents(self) -> int:
        return 1

    def link(self, latents: Array) -> Array:
        return _normal_cdf(jnp.concatenate([-latents, latents], axis=-1), 1e-3)

    def predict(self, mean: Array, variance: Array) -> Array:
        return self.link(mean / jnp.sqrt(1 + variance))


class RobustMax(Likelihood):
    """The class with the largest latent gets 1 - epsilon, and the rest share epsilon."""

    epsilon: Parameter

    def __init__(self, n_classes: int, epsilon: Any = 1e-3):
        self.n_classes = n_classes
        self.n_points = len(_HERMITE_NODES)
        self.epsilon = as_parameter(
            epsilon, Sigmoid(), "epsilon", prior=Beta(0.2, 5.0), trainable=False
        )

    def _levels(self) -> tuple[Array, Array]:
        epsilon = self.epsilon.value
        return 1 - epsilon, epsilon / (self.n_classes - 1)

    def link(self, latents: Array) -> Array:
        largest = jax.nn.one_hot(latents.argmax(axis=-1), self.n_classes, dtype=bool)
        return jnp.where(largest, *self._levels())

    def _chance_largest(self, mean: Array, variance: Array, y: Array) -> Array:
        deviation = _deviation(variance)
        # Rows are the last axis, which is the one that a CPU vectorises.
        own = _of_class(mean, y)[None] + _of_class(deviation, y)[None] * _HERMITE_NODES[:, None]
        rivals = (y[None, :] + jnp.arange(1, self.n_classes)[:, None]) % self.n_classes
        rival_mean = jnp.take_along_axis(mean.T, rivals, axis=0)[:, None, :]
        rival_deviation = jnp.take_along_axis(deviation.T, rivals, axis=0)[:, None, :]
        below = _normal_cdf((own[None] - rival_mean) / rival_deviation, 1e-6)
        return jnp.matmul(_HERMITE_WEIGHTS, below.prod(axis=0))

    def expected_log_prob(self, mean: Array, variance: Array, y: Array) -> Array:
        chance = self._chance_largest(mean, variance, y)
        top, rest = self._levels()
        return chance * jnp.log(top) + (1 - chance) * jnp.log(rest)

    def predict(self, mean: Array, variance: Array) -> Array:
        chances = jax.lax.map(
            lambda label: self._chance_largest(mean, variance, jnp.full(len(mean), label)),
            jnp.arange(self.n_classes),
        ).T
        chances /= chances.sum(axis=1, keepdims=True)
        top, rest = self._levels()
        return chances * top + (1 - chances) * rest
