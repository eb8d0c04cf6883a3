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
from polytome.runtime.settings import whole_number


class Kernel(eqx.Module):
    """Call with one array of rows for their Gram matrix, or with two for the cross-covariance."""

    @abc.abstractmethod
    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array: ...

    def diagonal(self, X: ArrayLike) -> Array:
        """The Gram matrix's diagonal."""
        return jax.vmap(lambda row: self(row[None])[0, 0])(jnp.asarray(X, float))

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


def _single(value: Any, name: str = "variance") -> Parameter:
    parameter = as_parameter(value, Softplus(), name)
    if parameter.shape != ():
        raise InputError(f"{name} must be one number, not an array of shape {parameter.shape}.")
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
        self.variance = _single(variance)
        self.lengthscales = as_parameter(lengthscales, Softplus(), "lengthscales")
        self.active_columns = _column_numbers(active_columns)

    @abc.abstractmethod
    def profile(self, squared_distance: Array) -> Array:
        """The correlation at a squared distance: 1 at zero."""

    def columns(self, X: ArrayLike, X2: ArrayLike | None) -> tuple[Array, Array]:
        left = _active(X, self.active_columns, self.lengthscales)
        right = left if X2 is None else _active(X2, self.active_columns, self.lengthscales)
        if left.shape[1] != right.shape[1]:
            raise InputError(
                f"Cannot compare rows of {left.shape[1]} and {right.shape[1]} columns."
            )
        return left, right

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        left, right = self.columns(X, X2)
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


class RationalQuadratic(Stationary):
    """A mixture of lengthscales, which narrows to the squared exponential as `alpha` grows."""

    alpha: Parameter

    def __init__(
        self,
        variance: Any = 1.0,
        lengthscales: Any = 1.0,
        alpha: Any = 1.0,
        active_columns: Sequence[int] | None = None,
    ):
        super().__init__(variance, lengthscales, active_columns)
        self.alpha = _single(alpha, "alpha")

    def profile(self, squared_distance: Array) -> Array:
        return (1 + squared_distance / (2 * self.alpha.value)) ** -self.alpha.value


class Periodic(Kernel):
    """A stationary kernel on sin(pi (x - x') / period), with one period or one for each column."""

    base: Stationary
    period: Parameter

    def __init__(self, base: Stationary | None = None, period: Any = 1.0):
        if not isinstance(base, Stationary | None):
            raise InputError("Periodic wraps a stationary kernel: Periodic(Matern32(), period=24).")
        self.base = base or SquaredExponential()  # type: ignore[call-arg]
        self.period = as_parameter(period, Softplus(), "period")

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        def on_circles(rows: Array) -> Array:
            # A chord of a circle whose diameter is 1 is the sine of half its angle.
            angles = 2 * math.pi * _active(rows, None, self.period) / period
            return jnp.hstack([jnp.cos(angles) / scales, jnp.sin(angles) / scales]) / 2

        base = self.base
        period, scales = (each.value.reshape(1, -1) for each in (self.period, base.lengthscales))
        left, right = map(on_circles, base.columns(X, X2))
        distances = squared_distances(left, None if X2 is None else right)
        return base.variance.value * base.profile(distances)

    def diagonal(self, X: ArrayLike) -> Array:
        return self.base.diagonal(X)


class Constant(Kernel):
    """One unknown level, which all rows share."""

    variance: Parameter

    def __init__(self, variance: Any = 1.0):
        self.variance = _single(variance)

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        shape = jnp.shape(X)[0], jnp.shape(X if X2 is None else X2)[0]
        return jnp.full(shape, self.variance.value)


class White(Kernel):
    """Independent noise: it adds to a Gram matrix's diagonal, and never to a cross-covariance."""

    variance: Parameter

    def __init__(self, variance: Any = 1.0):
        self.variance = _single(variance)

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


class Polynomial(Linear):
    """(variance x . x' + offset) to a whole power."""

    offset: Parameter
    degree: int = eqx.field(static=True)

    def __init__(
        self,
        degree: int = 3,
        variance: Any = 1.0,
        offset: Any = 1.0,
        active_columns: Sequence[int] | None = None,
    ):
        super().__init__(variance, active_columns)
        self.degree, self.offset = whole_number("degree", degree, 1, 20), _single(offset, "offset")

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        return (super().__call__(X, X2) + self.offset.value) ** self.degree

    def diagonal(self, X: ArrayLike) -> Array:
        return (super().diagonal(X) + self.offset.value) ** self.degree


def checked_parts(kernels: Sequence[Kernel]) -> tuple[Kernel, ...]:
    if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
        raise InputError("Only kernels can be combined. To scale one, set its variance.")
    if any(isinstance(kernel, PerClass) for kernel in kernels):
        raise InputError("PerClass goes outermost: PerClass([a + c, b + c]).")
    return tuple(kernels)


class PerClass(Kernel):
    """A kernel for each latent function. Its matrices have a first axis of classes."""

    kernels: tuple[Kernel, ...]

    def __init__(self, kernels: Sequence[Kernel]):
        self.kernels = checked_parts(kernels)

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        return jnp.stack([kernel(X, X2) for kernel in self.kernels])

    def diagonal(self, X: ArrayLike) -> Array:
        return jnp.stack([kernel.diagonal(X) for kernel in self.kernels])

    def check_count(self, n_latents: int) -> None:
        if len(self.kernels) != n_latents:
            raise InputError(
                f"PerClass has {len(self.kernels)} kernels for {n_latents} latent functions. "
                "Give one for each."
            )


class Combination(Kernel):
    kernels: tuple[Kernel, ...]

    def __init__(self, kernels: Sequence[Kernel]):
        # Flat, so that a + b + c has the paths kernels[0], kernels[1] and kernels[2].
        self.kernels = tuple(
            part
            for kernel in checked_parts(kernels)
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
