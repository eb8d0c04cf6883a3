"""Learning from a few more labels, with the present posterior as their prior."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.linalg import block_diag

from polytome import limits
from polytome.errors import InputError
from polytome.gp.checks import checked_result
from polytome.gp.fitting import Fit, with_q_mapped
from polytome.gp.kernels import Kernel
from polytome.gp.linalg import each_class
from polytome.gp.means import MeanFunction
from polytome.gp.natural import fit_natural_gradients
from polytome.gp.parameters import Parameter, freeze
from polytome.gp.svgp import SVGP

_EXPLAINED = 1e-3
"""Of a row's prior variance. With more left, the row becomes an inducing point."""


def _rows(X: ArrayLike) -> Array:
    return jnp.asarray(X)[:, 0].astype(int)


class _Covariances(Kernel):
    """Of the new rows' latents, by class. Its inputs are those rows' numbers."""

    matrices: np.ndarray
    residuals: np.ndarray

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        return jnp.asarray(self.matrices)[:, _rows(X)][:, :, _rows(X if X2 is None else X2)]

    def diagonal(self, X: ArrayLike) -> Array:
        return (jnp.diagonal(self.matrices, axis1=1, axis2=2) + self.residuals)[:, _rows(X)]


class _Means(MeanFunction):
    values: np.ndarray

    def __call__(self, X: Array) -> Array:
        return jnp.asarray(self.values)[_rows(X)]


def _extended(model: SVGP, X: np.ndarray) -> SVGP:
    """The same posterior, with inducing points at those rows that the present ones miss."""
    residuals = model.projection(model.prior_factor(), jnp.asarray(X))[1]
    missed = np.asarray(residuals > _EXPLAINED * model.kernel.diagonal(X)).reshape(-1, len(X))
    if not (count := len(new := np.unique(X[missed.any(axis=0)], axis=0))):
        return model
    old, root = model.inducing_points, np.asarray(model.q_sqrt)
    # In whitened form the new variables are independent of the old, and keep their prior.
    if model.q_diag:
        root = np.pad(root, ((0, count), (0, 0)), constant_values=1)
    else:
        root = np.stack([block_diag(each, np.eye(count)) for each in root])
    return model.with_q(
        Parameter(np.vstack([old.unconstrained, new]), trainable=old.trainable),
        q_diag=model.q_diag,
        q_mu=np.pad(model.q_mu.unconstrained, ((0, count), (0, 0))),
        q_sqrt=root,
        basis=None if model.basis is None else block_diag(model.basis, np.eye(count)),
        shared_level=model.shared_level,
    )


def condition(model: SVGP, X: Any, y: Any, *, weights: Any = None) -> Fit:
    """Add a few labelled rows to a fitted model, which needs none of its earlier ones.

    Only q changes, and rows far from the inducing points are added to them. The result is whitened.
    """
    if not isinstance(model, SVGP):
        raise InputError("condition takes an SVGP: a Fit's model, or a GPClassifier's model_.")
    X, y = model.checked_data(X, y)
    limits.refuse_past(limits.CONDITIONING_ROWS, len(X), "New rows", "Add them in parts, or refit.")
    model = _extended(model if model.whiten else with_q_mapped(model, True), X)
    C, rows = model.likelihood.n_latents, jnp.asarray(X)
    projection = checked_result(model.projection(model.prior_factor(), rows))
    means, residuals = map(np.asarray, model.given_q_mu(rows, *projection))
    A, root = np.asarray(each_class(projection[0], C)), np.asarray(model.q_sqrt)
    cross = root.T[:, :, None] ** 2 * A if model.q_diag else root @ (root.mT @ A)

    # The labels touch only these rows' latents, so a GP over just those holds the whole update.
    numbers = np.arange(len(X))[:, None]
    kernel = _Covariances(A.mT @ cross, residuals.T)
    small = SVGP(kernel, freeze(model.likelihood), numbers, mean_function=_Means(means))
    fit = fit_natural_gradients(freeze(small, "inducing_points"), numbers, y, weights=weights)
    whitening = np.linalg.inv(np.asarray(small.prior_factor(), np.float64)).mT
    gain, shift, narrowed = cross @ whitening, *map(np.asarray, (fit.model.q_mu, fit.model.q_sqrt))
    q_mu = np.asarray(model.q_mu) + np.einsum("cmk,kc->mc", gain, shift)
    covariance = narrowed @ narrowed.mT
    if model.q_diag:
        A = A @ whitening
        added = (A @ (np.linalg.inv(covariance) - np.eye(len(X))) * A).sum(axis=2).T
        root = (root**-2 + added.clip(0)) ** -0.5
    else:
        change = gain @ (covariance - np.eye(len(X))) @ gain.mT
        root = checked_result(jnp.linalg.cholesky(root @ root.mT + change))
    same = {"q_diag": model.q_diag, "basis": model.basis, "shared_level": model.shared_level}
    return dataclasses.replace(fit, model=model.with_q(q_mu=q_mu, q_sqrt=root, **same))
