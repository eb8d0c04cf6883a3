"""NUTS over the inducing values and kernel parameters (Hensman et al., 2015)."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from polytome.errors import InputError, listed
from polytome.gp.checks import checked_result
from polytome.gp.entropy import Outlook, Uncertainty
from polytome.gp.fitting import checked_weights
from polytome.gp.likelihoods import Likelihood
from polytome.gp.parameters import freeze, log_prior, parameters, partition
from polytome.gp.svgp import SVGP, in_blocks
from polytome.runtime.threads import core_count, one_blas_thread


class Draws(eqx.Module):
    """Posterior draws, which predict as an SVGP does, by averaging.

    `model` holds the frozen parameters. `values` is (chains, draws, size): its trainable ones,
    unconstrained and flattened, in which `q_mu` stands for the whitened inducing values.
    """

    model: SVGP
    values: np.ndarray | Array

    def samples(self) -> dict[str, np.ndarray]:
        """Each sampled parameter's values by path, as (chains, draws, ...)."""
        unflatten = ravel_pytree(partition(self.model)[0])[1]
        stacked = parameters(jax.vmap(jax.vmap(unflatten))(jnp.asarray(self.values)))
        return {path: np.asarray(each) for path, each in stacked.items() if each.trainable}

    def mean_model(self) -> SVGP:
        """The model at the mean of the unconstrained draws: for summaries, not predictions."""
        return _at(self.model, jnp.asarray(self.values.mean(axis=(0, 1))))

    def thinned(self, n_draws: int) -> Draws:
        """At most about `n_draws` in all, evenly spaced, for faster predictions."""
        chains, draws, _ = self.values.shape
        return Draws(self.model, self.values[:, :: -(-chains * draws // n_draws)])

    def predict_latent(self, X: Any) -> tuple[Array, Array]:
        mean, square = checked_result(_averaged(self, self.model.checked(X), _moments))
        return mean, jnp.maximum(square - mean**2, 0)

    def predict_proba(self, X: Any) -> Array:
        return checked_result(_averaged(self, self.model.checked(X), _probabilities))

    def uncertainty(self, X: Any) -> Uncertainty:
        return Uncertainty.of(*checked_result(_averaged(self, self.model.checked(X), _outlook)))


@dataclass(frozen=True)
class Sampled:
    """Draws and their diagnostics, by path: rank-normalised split R-hat, and bulk sample size."""

    model: Draws
    r_hat: dict[str, np.ndarray]
    effective_samples: dict[str, np.ndarray]
    divergences: int

    @property
    def largest_r_hat(self) -> float:
        return max(float(values.max()) for values in self.r_hat.values())

    @property
    def fewest_effective_samples(self) -> float:
        return min(float(values.min()) for values in self.effective_samples.values())

    @property
    def converged(self) -> bool:
        return self.largest_r_hat < 1.05

    @property
    def message(self) -> str:
        return (
            f"R-hat is at most {self.largest_r_hat:.3f}, with at least "
            f"{self.fewest_effective_samples:.0f} effective samples and "
            f"{self.divergences} divergences."
        )


def _at(model: SVGP, vector: Array) -> SVGP:
    trainable, frozen = partition(model)
    return eqx.combine(ravel_pytree(trainable)[1](vector), frozen)


def _conditional(model: SVGP, factor: Array, X: Array) -> tuple[Array, Array]:
    return model.given_q_mu(X, *model.projection(factor, X))


def _moments(_: Likelihood, mean: Array, variance: Array) -> tuple[Array, Array]:
    return mean, variance + mean**2


def _probabilities(likelihood: Likelihood, mean: Array, variance: Array) -> Array:
    return likelihood.predict(mean, variance)


def _outlook(likelihood: Likelihood, mean: Array, variance: Array) -> Outlook:
    return likelihood.outlook(mean, variance)


@functools.partial(jax.jit, static_argnames="quantity")
def _averaged(draws: Draws, X: Array, quantity: Callable[..., Any]) -> Any:
    vectors = jnp.asarray(draws.values).reshape(-1, draws.values.shape[-1])

    def summand(vector: Array) -> Any:
        model = _at(draws.model, vector)
        factor = model.prior_factor()
        return in_blocks(lambda x: quantity(model.likelihood, *_conditional(model, factor, x)), X)

    def add(total: Any, vector: Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, summand(vector)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(summand, vectors[0]))
    return jax.tree.map(lambda total: total / len(vectors), jax.lax.scan(add, zeros, vectors)[0])


def _log_density(vector: Array, start: SVGP, X: Array, y: Array, weights: Array) -> Array:
    model = _at(start, vector)
    moments = _conditional(model, model.prior_factor(), X)
    fit = (weights * model.likelihood.expected_log_prob(*moments, y)).sum()
    return fit - 0.5 * (model.q_mu.value**2).sum() + log_prior(model, unconstrained=True)


@functools.partial(jax.jit, static_argnames=("warmup", "draws", "dense"))
def _chain(
    key: Array, vector: Array, data: Any, acceptance: Array, warmup: int, draws: int, dense: bool
) -> tuple[Array, Array]:
    import blackjax

    def density(position: Array) -> Array:
        return _log_density(position, *data)

    warmup_key, draw_key = jax.random.split(key)
    adaptation = blackjax.window_adaptation(
        blackjax.nuts, density, not dense, target_acceptance_rate=acceptance
    )
    state, tuning = adaptation.run(warmup_key, vector, warmup)[0]
    nuts = blackjax.nuts(density, **tuning)

    def step(state: Any, step_key: Array) -> tuple[Any, tuple[Array, Array]]:
        state, info = nuts.step(step_key, state)
        return state, (state.position, info.is_divergent)

    positions, divergent = jax.lax.scan(step, state, jax.random.split(draw_key, draws))[1]
    return positions, divergent.sum()


def fit_mcmc(
    model: SVGP,
    X: Any,
    y: Any,
    *,
    chains: int = 4,
    warmup: int = 300,
    draws: int = 500,
    target_acceptance: float = 0.8,
    dense_mass: bool = False,
    weights: Any = None,
    seed: int = 0,
) -> Sampled:
    """Sample the whitened inducing values and every trainable parameter, which needs a prior.

    The inducing points stay fixed. Chains start near the model's values, and run in threads.
    """
    X, y = model.checked_data(X, y)
    if chains < 1 or warmup < 20 or draws < 8:
        raise InputError("MCMC needs at least 1 chain, 20 warm-up steps and 8 draws.")
    q_mu = model.q_mu.unconstrained if model.whiten else None
    start = model.with_q(q_diag=True, q_mu=q_mu, basis=model.basis)
    start = freeze(start, "inducing_points", "q_sqrt")
    sampled = {path: each for path, each in parameters(start).items() if each.trainable}
    if improper := [path for path, each in sampled.items() if not each.prior and path != "q_mu"]:
        raise InputError(
            f"MCMC needs a prior on {listed(improper)}. Use gp.with_prior, or gp.freeze."
        )
    data = jax.device_put((start, X, y, checked_weights(weights, len(X))))
    centre = np.concatenate([np.ravel(each.unconstrained) for each in sampled.values()])
    vectors = centre + 0.3 * np.random.default_rng(seed).standard_normal((chains, len(centre)))
    keys = jax.random.split(jax.random.key(seed), chains)
    run = _chain.lower(keys[0], vectors[0], data, target_acceptance, warmup, draws, dense_mass)
    compiled, double = run.compile(), jnp.result_type(float) == np.float64

    def chain(key: Array, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with jax.enable_x64(double):  # The setting belongs to a thread.
            return jax.device_get(compiled(key, vector, data, target_acceptance))

    with one_blas_thread(), ThreadPoolExecutor(core_count()) as pool:
        positions, divergences = zip(*pool.map(chain, keys, vectors), strict=True)
    if sum(divergences) == chains * draws:
        checked_result(np.nan)
    result = Draws(start, checked_result(np.stack(positions)))
    r_hat, effective = (
        _by_path(np.asarray(figures), {path: each.shape for path, each in sampled.items()})
        for figures in diagnose(result.values)
    )
    return Sampled(result, r_hat, effective, int(sum(divergences)))


def _by_path(figures: np.ndarray, shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    pieces = np.split(figures, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()]))
    return {path: piece.reshape(shapes[path]) for path, piece in zip(shapes, pieces, strict=False)}


@jax.jit
def diagnose(values: Array) -> tuple[Array, Array]:
    """R-hat and bulk effective sample size of (chains, draws, size) (Vehtari et al., 2021)."""
    from blackjax import diagnostics

    with jax.numpy_rank_promotion("allow"):
        return diagnostics.rhat(values), diagnostics.ess_bulk(values)
