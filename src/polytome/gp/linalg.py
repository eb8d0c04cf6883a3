"""Linear algebra with the care that kernel matrices need."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

# Up to this many columns, differences cost no more than a product, and cancel nothing.
_DIRECT_COLUMNS = 3


def matmul(left: ArrayLike, right: ArrayLike) -> Array:
    """A product at full precision: a GPU's default, TF32, is too coarse for kernel matrices."""
    # Cast by hand, as the ONNX export does not always promote a product's operands.
    kind = jnp.result_type(left, right)
    left, right = (jnp.asarray(each).astype(kind) for each in (left, right))
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def squared_distances(X: Array, X2: Array | None = None) -> Array:
    """For rows that are centred near zero."""
    other = X if X2 is None else X2
    if X.shape[1] <= _DIRECT_COLUMNS:
        return ((X[:, None, :] - other[None, :, :]) ** 2).sum(axis=-1)
    norms = (X**2).sum(axis=1)[:, None] + (other**2).sum(axis=1)[None, :]
    distances = jnp.maximum(norms - 2 * matmul(X, other.T), 0)
    return jnp.where(jnp.eye(len(X), dtype=bool), 0, distances) if X2 is None else distances


def jittered_cholesky(covariance: Array, jitter: ArrayLike) -> Array:
    """The lower factor, with the jitter raised to the matrix's rounding error if that is larger."""
    if covariance.ndim > 2:
        return jax.vmap(lambda each: jittered_cholesky(each, jitter))(covariance)
    size = len(covariance)
    rounding = 2 * jnp.finfo(covariance.dtype).eps * jnp.trace(covariance)
    added = jnp.maximum(jitter, rounding)
    return jnp.linalg.cholesky(covariance + added * jnp.eye(size, dtype=covariance.dtype))


def by_class(matrices: Array, columns: Array) -> Array:
    """Each class's column, times one shared matrix or its own of (classes, rows, inner)."""
    if matrices.ndim == 2:
        return matmul(matrices, columns)
    return matmul(matrices, columns.T[:, :, None])[:, :, 0].T


def each_class(array: Array, n_classes: int, ndim: int = 2) -> Array:
    """With a first axis of classes, if it has only the `ndim` axes of one that they share."""
    return jnp.broadcast_to(array, (n_classes, *array.shape[-ndim:]))


def lower_inverse(factor: Array) -> Array:
    return solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)
