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
from polytome.gp.entropy import Outlook, Uncertainty
from polytome.gp.kernels import Kernel, PerClass
from polytome.gp.likelihoods import Likelihood
from polytome.gp.linalg import by_class, each_class, jittered_cholesky, matmul
from polytome.gp.means import MeanFunction, prior_mean
from polytome.gp.parameters import Parameter, as_parameter
from polytome.gp.sites import with_level
from polytome.gp.transforms import Identity, LowerTriangular, Softplus

# Rows are taken a block at a time, so no rows x M matrix is ever held.
_BLOCK_ROWS = 1024


class SVGP(eqx.Module):
    """One latent function per class, summarised by a Gaussian q over its inducing values.

    `q_mu` is (M, C). `q_sqrt` is (M, C) standard deviations if `q_diag`, else (C, M, M) lower
    factors. With `whiten`, q is over v, where u = chol(Kuu) v. An orthogonal `basis` makes that
    u = chol(Kuu) basis v, which lets a diagonal q hold the posterior's main correlations.

    q treats the classes as independent, which understates the variance of their common level. For
    a softmax with one kernel that level is never learned, and `shared_level` reports it so.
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
    mean_function: MeanFunction | None = None
    shared_level: bool = eqx.field(static=True, default=False)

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
        mean_function: MeanFunction | None = None,
        shared_level: bool = False,
    ):
        if not isinstance(mean_function, MeanFunction | None):
            raise InputError("mean_function must be a gp.MeanFunction, such as gp.ConstantMean.")
        if isinstance(kernel, PerClass):
            kernel.check_count(likelihood.n_latents)
        self.kernel, self.likelihood, self.mean_function = kernel, likelihood, mean_function
        self.whiten, self.q_diag, self.basis = whiten, q_diag, basis
        self.jitter, self.shared_level = np.array(jitter, np.float64), shared_level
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

    def with_q(self, inducing_points: Any = None, **q: Any) -> SVGP:
        """The same prior and likelihood. The keywords are the constructor's."""
        points = self.inducing_points if inducing_points is None else inducing_points
        rest: Any = {"jitter": float(self.jitter), "mean_function": self.mean_function}
        return SVGP(self.kernel, self.likelihood, points, **rest, **q)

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

    def uncertainty(self, X: Any) -> Uncertainty:
        """The entropy of `predict_proba`, in two parts."""
        return Uncertainty.of(*checked_result(_outlook(self, self.checked(X))))

    def prior_factor(self) -> Array:
        return jittered_cholesky(self.kernel(self.inducing_points.value), self.jitter)

    def q_by_class(self) -> tuple[Array, Array]:
        """Its (C, M, 1) means and (C, M, M) factors, even if it is diagonal."""
        root = self.q_sqrt.value
        return self.q_mu.value.T[:, :, None], jax.vmap(jnp.diag)(root.T) if self.q_diag else root

    def prior_mean(self, X: Array) -> Array:
        return prior_mean(self.mean_function, X, self.likelihood.n_latents)

    def projection(self, factor: Array, X: Array) -> tuple[Array, Array]:
        """(A, r) such that f(X), given q's variables v, varies by r about its prior mean + A'v.

        With a kernel for each class, both have a first axis of classes.
        """
        A = solve_triangular(factor, self.kernel(X, self.inducing_points.value).mT, lower=True)
        residual = jnp.maximum(self.kernel.diagonal(X) - (A**2).sum(axis=-2), 0)
        if not self.whiten:
            A = solve_triangular(factor, A, lower=True, trans="T")
        return (A if self.basis is None else matmul(self.basis.T, A)), residual

    def given_q_mu(self, X: Array, A: Array, residual: Array) -> tuple[Array, Array]:
        """The latents' means and variances if q's variables were known to be `q_mu`."""
        mean = by_class(A.mT, self.q_mu.value)
        if self.mean_function is not None:
            mean += self.prior_mean(X)
        return mean, each_class(residual, mean.shape[1], 1).T

    def marginals(self, factor: Array, X: Array) -> tuple[Array, Array]:
        A, residual = self.projection(factor, X)
        root, (mean, variance) = self.q_sqrt.value, self.given_q_mu(X, A, residual)
        if self.q_diag:
            return mean, variance + by_class((A**2).mT, root**2)
        return mean, variance + (matmul(root.mT, A.reshape(-1, *A.shape[-2:])) ** 2).sum(axis=1).T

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
    mean, variance = in_blocks(functools.partial(model.marginals, model.prior_factor()), X)
    return mean, with_level(variance, model.kernel.diagonal(X)) if model.shared_level else variance


@jax.jit
def _outlook(model: SVGP, X: Array) -> Outlook:
    factor = model.prior_factor()
    return in_blocks(lambda rows: model.likelihood.outlook(*model.marginals(factor, rows)), X)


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
        factors = each_class(model.prior_factor(), mean.shape[1])
        mean, root = (solve_triangular(factors, each, lower=True) for each in model.q_by_class())
        log_determinant -= 2 * jnp.log(jnp.diagonal(factors, axis1=1, axis2=2)).sum()
    return 0.5 * ((mean**2).sum() + (root**2).sum() - mean.size - log_determinant)
