"""Natural gradients for q (Salimbeni, Eleftheriadis and Hensman, 2018)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.errors import InputError
from polytome.gp.checks import checked_result
from polytome.gp.fitting import Fit, adam_start, adam_step, checked_weights, in_whitened_form
from polytome.gp.linalg import lower_inverse, matmul
from polytome.gp.parameters import assign, freeze, log_prior, partition
from polytome.gp.svgp import SVGP

_SMALLEST_STEP = 1e-8


def _with_q(model: SVGP, mean: Array, covariance: Array) -> SVGP:
    root = jnp.sqrt(covariance) if model.q_diag else jnp.linalg.cholesky(covariance)
    return assign(assign(model, "q_mu", mean), "q_sqrt", root)


def _objective(model: SVGP, X: Array, y: Array, weights: Array) -> Array:
    return model.elbo(X, y, weights=weights) + log_prior(model)


@jax.jit
def _gradients(model: SVGP, *data: Array) -> tuple[Array, tuple[Array, Array]]:
    root = model.q_sqrt.value
    moments = (model.q_mu.value, root**2 if model.q_diag else matmul(root, root.mT))
    return jax.value_and_grad(lambda q: _objective(_with_q(model, *q), *data))(moments)


@jax.jit
def _stepped(
    model: SVGP, gradients: tuple[Array, Array], size: Array, *data: Array
) -> tuple[SVGP, Array]:
    """The objective is NaN where the new precision is not positive definite."""
    by_mean, by_covariance = gradients
    root = model.q_sqrt.value
    if model.q_diag:
        covariance = 1 / (root**-2 - 2 * size * by_covariance)
        change = covariance * by_mean
    else:
        inverse = jax.vmap(lower_inverse)(root)
        precision = matmul(inverse.mT, inverse) - size * (by_covariance + by_covariance.mT)
        inverse = jax.vmap(lower_inverse)(jnp.linalg.cholesky(precision))
        covariance = matmul(inverse.mT, inverse)
        change = matmul(covariance, by_mean.T[:, :, None])[:, :, 0].T
    moved = _with_q(model, model.q_mu.value + size * change, covariance)
    return moved, _objective(moved, *data)


@in_whitened_form
def fit_natural_gradients(
    model: SVGP,
    X: Any,
    y: Any,
    *,
    max_steps: int = 500,
    step_size: float = 1.0,
    learning_rate: float = 0.05,
    tolerance: float = 1e-7,
    weights: Any = None,
) -> Fit:
    """Move q by natural gradients, and any other trainable parameter by Adam between them.

    A step that would break positive definiteness or lower the ELBO is halved until it does not.
    Adam's rate is halved whenever its step lowers the ELBO, and then recovers slowly.
    """
    if not (model.q_mu.trainable and model.q_sqrt.trainable):
        raise InputError("Natural gradients move q_mu and q_sqrt, so neither may be frozen.")
    X, y = model.checked_data(X, y)
    data = jax.device_put((X, y, checked_weights(weights, len(X))))
    others = partition(freeze(model, "q_mu", "q_sqrt"))[0]
    state = adam_start(others) if jax.tree.leaves(others) else None
    history, size, converged = list[float](), step_size, False
    rate = learning_rate
    for _ in range(max_steps):
        before, gradients = checked_result(_gradients(model, *data))
        history = history or [float(before)]
        rate = rate / 2 if before < history[-1] else min(1.1 * rate, learning_rate)
        while size >= _SMALLEST_STEP:
            moved, after = _stepped(model, gradients, size, *data)
            if after >= before:
                model, size = moved, min(1.5 * size, step_size)
                break
            size /= 2
        else:
            after, size = before, step_size
        history.append(float(after))
        # Over several steps, as one that was halved gains little even far from the optimum.
        recent = history[-6:]
        if converged := len(recent) == 6 and float(np.ptp(recent)) <= 5 * tolerance * abs(
            recent[-1]
        ):
            break
        if state is not None:
            others, rest = partition(freeze(model, "q_mu", "q_sqrt"))
            others, state, _ = adam_step(others, rest, state, rate, *data)
            leaves = jax.tree.leaves(eqx.combine(others, rest))
            model = jax.tree.unflatten(jax.tree.structure(model), leaves)
    return Fit.judged(jax.device_get(model), np.array(history), bool(converged))
