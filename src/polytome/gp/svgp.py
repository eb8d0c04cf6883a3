"""The sparse variational GP of Hensman, Matthews and Ghahramani (2015)."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from polytome.errors import InputError
from polytome.gp.checks import checked_inputs, checked_labels, checked_result
from polytome.gp.kernels import Kernel
from polytome.gp.likelihoods import Likelihood
from polytome.gp.linalg import jittered_cholesky, matmul
from polytome.gp.parameters import Parameter, as_parameter
from polytome.gp.transforms import Identity, LowerTriangular, Softplus

# Rows are taken a block at a time, so no rows x M matrix is ever held.
_BLOCK_ROWS = 1024


class SVGP(eqx.Module):
    """One latent function per class, summarised by a Gaussian q over its inducing values.

    `q_mu` is (M, C). `q_sqrt` is (M, C) standard deviations if `q_diag`, else (C, M, M) lower
    factors. With `whiten`, q is over v, where u = chol(Kuu) v. An orthogonal `basis` makes that
    u = chol(Kuu) basis v, which lets a diagonal q hold the posterior's main correlations.
    """

    kernel: Kernel
    likelihood: Likelihood
    inducing_points: Parameter
    q_mu: Parameter
    q_sqrt: Parameter
    basis: np.ndarray | Array | None
    whiten: bool = eqx.field(static=True)
    q_diag: bool = eqx.field(static=True)
    jitter: np.ndarray | Array

    def __init__(
        self,
        kernel: Kernel,
        likelihood: Likelihood,
        inducing_points: Any,
        *,
        whiten: bool = True,
        q_diag: bool = False,
        q_mu: Any = None,
        q_sqrt: Any = None,
        basis: np.ndarray | Array | None = None,
        jitter: float = 1e-6,
    ):
        self.kernel, self.likelihood = kernel, likelihood
        self.whiten, self.q_diag, self.basis = whiten, q_diag, basis
        self.jitter = np.array(jitter, np.float64)
        self.inducing_points = as_parameter(inducing_points, Identity(), "inducing_points")
        points = checked_inputs(self.inducing_points.unconstrained, name="inducing_points")
        M, C = len(points), likelihood.n_latents
        if not M:
            raise InputError("An SVGP needs at least one inducing point.")
        if q_sqrt is None:
            q_sqrt = np.ones((M, C)) if q_diag else np.broadcast_to(np.eye(M), (C, M, M))
        _expect_shape("q_sqrt", q_sqrt, (M, C) if q_diag else (C, M, M))
        self.q_sqrt = as_parameter(q_sqrt, Softplus() if q_diag else LowerTriangular(), "q_sqrt")
        self.q_mu = as_parameter(np.zeros((M, C)) if q_mu is None else q_mu, Identity(), "q_mu")
        _expect_shape("q_mu", self.q_mu, (M, C))
        if basis is not None:
            _expect_shape("basis", basis, (M, M))
            if not whiten:
                raise InputError("A basis rotates whitened values, so it needs whiten=True.")

    def checked(self, X: Any) -> Any:
        return checked_inputs(X, self.inducing_points.shape[1])

    def checked_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        X = self.checked(X)
        if not len(X):
            raise InputError("X has no rows.")
        return X, checked_labels(y, len(X), self.likelihood.n_classes)

    def elbo(self, X: Any, y: Any, *, n_data: Any = None, weights: Any = None) -> Array:
        """The evidence lower bound. For a minibatch, `n_data` is the size of the whole set."""
        X, y = self.checked_data(X, y)
        weights = np.ones(len(X)) if weights is None else weights
        _expect_shape("weights", weights, (len(X),))
        return checked_result(_elbo(self, X, y, weights, len(X) if n_data is None else n_data))

    def kl(self) -> Array:
        """KL(q || prior) over the inducing values."""
        return checked_result(_kl(self))

    def predict_latent(self, X: Any) -> tuple[Array, Array]:
        """The marginal mean and variance of each latent function, each (rows, n_latents)."""
        return checked_result(_predict_latent(self, self.checked(X)))

    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, (rows, n_classes)."""
        return checked_result(_predict_proba(self, self.checked(X)))

    def prior_factor(self) -> Array:
        return jittered_cholesky(self.kernel(self.inducing_points.value), self.jitter)

    def projection(self, factor: Array, X: Array) -> tuple[Array, Array]:
        """(A, r) such that f(X) given q's variables v has mean A'v and variance r."""
        A = solve_triangular(factor, self.kernel(X, self.inducing_points.value).T, lower=True)
        residual = jnp.maximum(self.kernel.diagonal(X) - (A**2).sum(axis=0), 0)
        if not self.whiten:
            A = solve_triangular(factor, A, lower=True, trans="T")
        return (A if self.basis is None else matmul(self.basis.T, A)), residual

    def marginals(self, factor: Array, X: Array) -> tuple[Array, Array]:
        A, residual = self.projection(factor, X)
        root = self.q_sqrt.value
        if self.q_diag:
            spread = matmul((A**2).T, root**2)
        else:
            spread = (matmul(root.mT, A[None]) ** 2).sum(axis=1).T
        return matmul(A.T, self.q_mu.value), residual[:, None] + spread

    def _repr_html_(self) -> str:
        from polytome.gp.summary import summary

        return summary(self)._repr_html_()


def _expect_shape(name: str, value: Any, expected: tuple[int, ...]) -> None:
    shape = value.shape if hasattr(value, "shape") else np.shape(value)
    if shape != expected:
        raise InputError(f"{name} must have shape {expected}, not {shape}.")


def in_blocks(function: Callable[..., Any], *arrays: Array) -> Any:
    """Apply a row-wise function to a block of rows at a time."""
    n = arrays[0].shape[0]
    if not isinstance(n, int) or n <= _BLOCK_ROWS:
        return function(*arrays)
    count = -(-n // _BLOCK_ROWS)
    rows = jnp.minimum(jnp.arange(count * _BLOCK_ROWS), n - 1).reshape(count, _BLOCK_ROWS)
    # Recomputed for the gradient, which would otherwise keep every block's matrices.
    blocks = jax.lax.map(jax.checkpoint(lambda block: function(*(a[block] for a in arrays))), rows)
    return jax.tree.map(lambda block: block.reshape(-1, *block.shape[2:])[:n], blocks)


@jax.jit
def _predict_latent(model: SVGP, X: Array) -> tuple[Array, Array]:
    return in_blocks(functools.partial(model.marginals, model.prior_factor()), X)


@jax.jit
def _predict_proba(model: SVGP, X: Array) -> Array:
    factor = model.prior_factor()
    return in_blocks(lambda rows: model.likelihood.predict(*model.marginals(factor, rows)), X)


@jax.jit
def _elbo(model: SVGP, X: Array, y: Array, weights: Array, n_data: Array) -> Array:
    factor = model.prior_factor()

    def expected(rows: Array, labels: Array) -> Array:
        return model.likelihood.expected_log_prob(*model.marginals(factor, rows), labels)

    return (weights * in_blocks(expected, X, y)).sum() * n_data / len(X) - _kl(model)


@jax.jit
def _kl(model: SVGP) -> Array:
    mean, root = model.q_mu.value, model.q_sqrt.value
    diagonal = root if model.q_diag else jnp.diagonal(root, axis1=1, axis2=2)
    log_determinant = jnp.log(diagonal**2).sum()
    if not model.whiten:
        factor = model.prior_factor()
        whitened = functools.partial(solve_triangular, factor, lower=True)
        mean = whitened(mean)
        root = jax.vmap(whitened)(jax.vmap(jnp.diag)(root.T) if model.q_diag else root)
        log_determinant -= 2 * mean.shape[1] * jnp.log(jnp.diag(factor)).sum()
    return 0.5 * ((mean**2).sum() + (root**2).sum() - mean.size - log_determinant)
