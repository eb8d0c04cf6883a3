"""Covariance functions. A new stationary kernel is one method, `profile`."""

import abc
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from polytome.errors import InputError
from polytome.gp.linalg import matmul, squared_distances
from polytome.gp.parameters import Parameter, as_parameter
from polytome.gp.transforms import Softplus


class Kernel(eqx.Module):
    """Call with one array of rows for their Gram matrix, or with two for the cross-covariance."""

    @abc.abstractmethod
    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array: ...

    @abc.abstractmethod
    def diagonal(self, X: ArrayLike) -> Array:
        """The Gram matrix's diagonal."""

    def __add__(self, other: Kernel) -> Sum:
        return Sum((self, other))

    def __mul__(self, other: Kernel) -> Product:
        return Product((self, other))


def _column_numbers(columns: Sequence[int] | None) -> tuple[int, ...] | None:
    if columns is None:
        return None
    numbers = tuple(operator.index(column) for column in columns)
    if not numbers or min(numbers) < 0:
        raise InputError("active_columns must list at least one column, counting from 0.")
    return numbers


def _active(X: ArrayLike, columns: tuple[int, ...] | None, per_column: Parameter) -> Array:
    X = jnp.asarray(X, float)
    if X.ndim != 2:
        raise InputError(f"A kernel takes rows x columns, but the input has shape {X.shape}.")
    if columns is not None:
        if max(columns) >= X.shape[1]:
            raise InputError(f"Active column {max(columns)} is past the {X.shape[1]} given.")
        X = X[:, jnp.array(columns)]
    if per_column.shape not in ((), (1,), (X.shape[1],)):
        raise InputError(
            f"The kernel has per-column values of shape {per_column.shape} for {X.shape[1]} "
            "columns. Give one value, or one for each active column."
        )
    return X


def _single_variance(variance: Any) -> Parameter:
    parameter = as_parameter(variance, Softplus(), "variance")
    if parameter.shape != ():
        raise InputError(f"variance must be one number, not an array of shape {parameter.shape}.")
    return parameter


class Stationary(Kernel):
    """A function of the Euclidean distance between rows that are divided by the lengthscales."""

    variance: Parameter
    lengthscales: Parameter
    active_columns: tuple[int, ...] | None = eqx.field(static=True)

    def __init__(
        self,
        variance: Any = 1.0,
        lengthscales: Any = 1.0,
        active_columns: Sequence[int] | None = None,
    ):
        self.variance = _single_variance(variance)
        self.lengthscales = as_parameter(lengthscales, Softplus(), "lengthscales")
        self.active_columns = _column_numbers(active_columns)

    @staticmethod
    @abc.abstractmethod
    def profile(squared_distance: Array) -> Array:
        """The correlation at a squared distance: 1 at zero."""

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        left = _active(X, self.active_columns, self.lengthscales)
        right = left if X2 is None else _active(X2, self.active_columns, self.lengthscales)
        if left.shape[1] != right.shape[1]:
            raise InputError(
                f"Cannot compare rows of {left.shape[1]} and {right.shape[1]} columns."
            )
        # Centred first, or a column far from zero would cancel the others' digits.
        origin = jax.lax.stop_gradient(right.mean(axis=0, keepdims=True))
        left, right = ((a - origin) / self.lengthscales.value.reshape(1, -1) for a in (left, right))
        distances = squared_distances(left, None if X2 is None else right)
        return self.variance.value * self.profile(distances)

    def diagonal(self, X: ArrayLike) -> Array:
        return jnp.full(jnp.shape(X)[:1], self.variance.value)


def _root(squared_distance: Array) -> Array:
    # The floor keeps the gradient finite at distance zero.
    return jnp.sqrt(jnp.maximum(squared_distance, 1e-20))


class SquaredExponential(Stationary):
    @staticmethod
    def profile(squared_distance: Array) -> Array:
        return jnp.exp(-0.5 * squared_distance)


class Matern12(Stationary):
    @staticmethod
    def profile(squared_distance: Array) -> Array:
        return jnp.exp(-_root(squared_distance))


class Matern32(Stationary):
    @staticmethod
    def profile(squared_distance: Array) -> Array:
        r = math.sqrt(3) * _root(squared_distance)
        return (1 + r) * jnp.exp(-r)


class Matern52(Stationary):
    @staticmethod
    def profile(squared_distance: Array) -> Array:
        r = math.sqrt(5) * _root(squared_distance)
        return (1 + r + r**2 / 3) * jnp.exp(-r)


class White(Kernel):
    """Independent noise: it adds to a Gram matrix's diagonal, and never to a cross-covariance."""

    variance: Parameter

    def __init__(self, variance: Any = 1.0):
        self.variance = _single_variance(variance)

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        if X2 is None:
            return jnp.diag(self.diagonal(X))
        return jnp.zeros((jnp.shape(X)[0], jnp.shape(X2)[0]))

    def diagonal(self, X: ArrayLike) -> Array:
        return jnp.full(jnp.shape(X)[:1], self.variance.value)


class Linear(Kernel):
    """The dot product, with one variance or one for each column."""

    variance: Parameter
    active_columns: tuple[int, ...] | None = eqx.field(static=True)

    def __init__(self, variance: Any = 1.0, active_columns: Sequence[int] | None = None):
        self.variance = as_parameter(variance, Softplus(), "variance")
        self.active_columns = _column_numbers(active_columns)

    def _scaled(self, X: ArrayLike) -> Array:
        return _active(X, self.active_columns, self.variance) * jnp.sqrt(
            self.variance.value
        ).reshape(1, -1)

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        return matmul(self._scaled(X), self._scaled(X if X2 is None else X2).T)

    def diagonal(self, X: ArrayLike) -> Array:
        return (self._scaled(X) ** 2).sum(axis=1)


class Combination(Kernel):
    kernels: tuple[Kernel, ...]

    def __init__(self, kernels: Sequence[Kernel]):
        if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
            raise InputError("Only kernels can be combined. To scale one, set its variance.")
        # Flat, so that a + b + c has the paths kernels[0], kernels[1] and kernels[2].
        self.kernels = tuple(
            part
            for kernel in kernels
            for part in (kernel.kernels if isinstance(kernel, type(self)) else [kernel])
        )

    @staticmethod
    @abc.abstractmethod
    def join(left: Array, right: Array) -> Array: ...

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        return functools.reduce(self.join, (kernel(X, X2) for kernel in self.kernels))

    def diagonal(self, X: ArrayLike) -> Array:
        return functools.reduce(self.join, (kernel.diagonal(X) for kernel in self.kernels))


class Sum(Combination):
    @staticmethod
    def join(left: Array, right: Array) -> Array:
        return left + right


class Product(Combination):
    @staticmethod
    def join(left: Array, right: Array) -> Array:
        return left * right
