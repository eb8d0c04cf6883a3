"""Maps from the unconstrained numbers that optimisers move to a parameter's allowed values."""

import abc
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from polytome.errors import InputError


@dataclass(frozen=True)
class Transform(abc.ABC):
    @abc.abstractmethod
    def forward(self, unconstrained: ArrayLike) -> Array: ...

    @abc.abstractmethod
    def inverse(self, value: np.ndarray | Array) -> np.ndarray | Array:
        """Written for NumPy and JAX alike, so that building a model compiles nothing."""

    def check(self, value: np.ndarray, name: str) -> None:
        if not np.isfinite(value).all():
            raise InputError(f"{name} must be finite.")

    def log_jacobian(self, unconstrained: ArrayLike) -> Array:
        """The correction that makes a prior on the value a density on the unconstrained scale."""
        return jnp.zeros(())


class Identity(Transform):
    def forward(self, unconstrained: ArrayLike) -> Array:
        return jnp.asarray(unconstrained)

    def inverse(self, value: np.ndarray | Array) -> np.ndarray | Array:
        return value


class Softplus(Transform):
    """Positive values."""

    def forward(self, unconstrained: ArrayLike) -> Array:
        return jnp.logaddexp(
            jnp.asarray(unconstrained), 0
        )  # ONNX Runtime has no Softplus in float64.

    def inverse(self, value: np.ndarray | Array) -> np.ndarray | Array:
        xp = value.__array_namespace__()
        return value + xp.log(-xp.expm1(-value))

    def check(self, value: np.ndarray, name: str) -> None:
        if not (np.isfinite(value) & (value > 0)).all():
            raise InputError(f"{name} must be positive and finite.")

    def log_jacobian(self, unconstrained: ArrayLike) -> Array:
        return jax.nn.log_sigmoid(unconstrained).sum()


class Sigmoid(Transform):
    """Values between 0 and 1."""

    def forward(self, unconstrained: ArrayLike) -> Array:
        return jax.nn.sigmoid(jnp.asarray(unconstrained))

    def inverse(self, value: np.ndarray | Array) -> np.ndarray | Array:
        xp = value.__array_namespace__()
        return xp.log(value) - xp.log1p(-value)

    def check(self, value: np.ndarray, name: str) -> None:
        if not ((value > 0) & (value < 1)).all():
            raise InputError(f"{name} must lie strictly between 0 and 1.")

    def log_jacobian(self, unconstrained: ArrayLike) -> Array:
        logit = jnp.asarray(unconstrained)
        return (jax.nn.log_sigmoid(logit) + jax.nn.log_sigmoid(-logit)).sum()


class LowerTriangular(Transform):
    """Cholesky factors, in the last two axes."""

    def forward(self, unconstrained: ArrayLike) -> Array:
        return jnp.tril(jnp.asarray(unconstrained))

    def inverse(self, value: np.ndarray | Array) -> np.ndarray | Array:
        return value.__array_namespace__().tril(value)

    def check(self, value: np.ndarray, name: str) -> None:
        if not (np.isfinite(value).all() and np.diagonal(value, axis1=-2, axis2=-1).all()):
            raise InputError(f"{name} must be finite, with no zero on a diagonal.")
