"""The generative model: latent functions from the prior or posterior, and labels from them."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from polytome.errors import InputError
from polytome.gp.checks import checked_inputs, checked_result
from polytome.gp.kernels import Kernel, PerClass
from polytome.gp.likelihoods import Likelihood
from polytome.gp.linalg import by_class, jittered_cholesky, matmul
from polytome.gp.means import MeanFunction, prior_mean
from polytome.gp.svgp import SVGP


@dataclass(frozen=True)
class PriorSample:
    X: np.ndarray
    latents: np.ndarray
    labels: np.ndarray
    one_hot: np.ndarray


def sample_prior(
    kernel: Kernel,
    X: Any,
    n_classes: int | None = None,
    *,
    likelihood: Likelihood | None = None,
    mean_function: MeanFunction | None = None,
    jitter: float = 1e-6,
    seed: int = 0,
) -> PriorSample:
    """Draw latent functions at `X`. Labels come through `likelihood`, or else by hard argmax."""
    X = checked_inputs(X)
    if likelihood is not None and n_classes in (None, likelihood.n_classes):
        n_classes, n_latents = likelihood.n_classes, likelihood.n_latents
    elif likelihood is None and n_classes is not None and n_classes >= 2:
        n_latents = n_classes
    else:
        raise InputError("Give n_classes of 2 or more, or a likelihood; if both, they must agree.")
    if isinstance(kernel, PerClass):
        kernel.check_count(n_latents)
    random = np.random.default_rng(seed)
    noise = random.standard_normal((len(X), n_latents))
    latents = np.asarray(checked_result(_prior_draw(kernel, X, noise, jitter)))
    latents = latents + np.asarray(prior_mean(mean_function, X, n_latents))
    if likelihood is None:
        labels = latents.argmax(axis=1)
    else:
        scores = np.asarray(likelihood.log_link(jnp.asarray(latents)))
        labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return PriorSample(X, latents, labels, np.eye(n_classes, dtype=int)[labels])


@jax.jit
def _prior_draw(kernel: Kernel, X: Array, noise: Array, jitter: Array) -> Array:
    return by_class(jittered_cholesky(kernel(X), jitter), noise)


def sample_posterior(model: SVGP, X: Any, n_draws: int = 1, *, seed: int = 0) -> Array:
    """Joint draws of the latent functions at `X`, as (n_draws, rows, n_latents)."""
    X = model.checked(X)
    random, (M, C) = np.random.default_rng(seed), model.q_mu.shape
    noise = random.standard_normal((n_draws, M, C)), random.standard_normal((n_draws, len(X), C))
    draws = _posterior_draws(model, X, *noise)
    if model.shared_level:
        levels = _prior_draw(
            model.kernel, X, random.standard_normal((len(X), n_draws)), model.jitter
        )
        draws += levels.T[:, :, None] / C**0.5 - draws.mean(axis=2, keepdims=True)
    return checked_result(draws)


@jax.jit
def _posterior_draws(model: SVGP, X: Array, inducing_noise: Array, row_noise: Array) -> Array:
    factor, root = model.prior_factor(), model.q_sqrt.value
    if model.q_diag:
        spread = root[None] * inducing_noise
    else:
        spread = jnp.einsum("cmk,dkc->dmc", root, inducing_noise, precision="highest")
    A = model.projection(factor, X)[0]
    cross = solve_triangular(factor, model.kernel(X, model.inducing_points.value).mT, lower=True)
    # The subtraction can leave tiny negative eigenvalues, which a Cholesky factor would fail on.
    values, vectors = jnp.linalg.eigh(model.kernel(X) - matmul(cross.mT, cross))
    conditional_root = vectors * jnp.sqrt(jnp.maximum(values, 0))[..., None, :]

    def draw(spread: Array, noise: Array) -> Array:
        mean = model.prior_mean(X) + by_class(A.mT, model.q_mu.value + spread)
        return mean + by_class(conditional_root, noise)

    return jax.vmap(draw)(spread, row_noise)
