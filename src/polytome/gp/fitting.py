"""General optimisers of the ELBO plus the trainable parameters' log prior."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Concatenate

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from polytome.errors import InputError
from polytome.gp.checks import checked_result
from polytome.gp.linalg import each_class, matmul
from polytome.gp.parameters import log_prior, partition
from polytome.gp.svgp import SVGP
from polytome.runtime.sources import shuffled_rows
from polytome.runtime.threads import one_blas_thread

_CURVATURE_PAIRS = 50
"""Five times SciPy's default, which takes a third of the steps; memory caps it for large models."""
_CURVATURE_CELLS = 2_000_000


@dataclass(frozen=True)
class Fit:
    """A fitted model. `history` is the objective at each step, where higher is better."""

    model: SVGP
    history: np.ndarray
    converged: bool
    message: str

    @classmethod
    def judged(cls, model: SVGP, history: np.ndarray, converged: bool) -> Fit:
        message = "The ELBO has levelled off." if converged else "The ELBO was still rising."
        return cls(model, history, converged, message)


def loss(trainable: SVGP, frozen: SVGP, X: Any, y: Any, weights: Any, n_data: Any = None) -> Array:
    model = eqx.combine(trainable, frozen)
    return -model.elbo(X, y, weights=weights, n_data=n_data) - log_prior(model)


def split_for_fitting(model: SVGP) -> tuple[SVGP, SVGP]:
    trainable, frozen = partition(model)
    if not jax.tree.leaves(trainable):
        raise InputError("Every parameter is frozen, so there is nothing to fit.")
    return trainable, frozen


def with_q_mapped(model: SVGP, whiten: bool) -> SVGP:
    """The same posterior, from the unwhitened form to the whitened, or back."""
    mean, root = model.q_by_class()
    apply = functools.partial(solve_triangular, lower=True) if whiten else matmul
    factors = each_class(model.prior_factor(), len(mean))
    q_mu = checked_result(apply(factors, mean))[:, :, 0].T
    return model.with_q(whiten=whiten, q_mu=q_mu, q_sqrt=apply(factors, root))


def in_whitened_form[**P](method: Callable[Concatenate[SVGP, P], Fit]) -> Callable[..., Fit]:
    """Fit an unwhitened model as the equal whitened one, where q allows it.

    Close inducing points make the unwhitened problem so ill-conditioned that optimisers stall.
    """

    @functools.wraps(method)
    def fit(model: SVGP, *arguments: P.args, **settings: P.kwargs) -> Fit:
        free = all(q.trainable and q.prior is None for q in (model.q_mu, model.q_sqrt))
        if model.whiten or model.q_diag or not free:
            return method(model, *arguments, **settings)
        result = method(with_q_mapped(model, True), *arguments, **settings)
        return dataclasses.replace(result, model=with_q_mapped(result.model, False))

    return fit


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    weights = np.ones(n_rows) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"weights must be {n_rows} finite numbers, none negative.")
    return weights


@functools.partial(jax.jit, static_argnums=2)
def _flat_loss(vector: Array, leaves: list[Array], structure: Any) -> Array:
    """The loss, then its gradient. Flat in and out, as walking a model costs more than a step."""
    trainable, *rest = jax.tree.unflatten(structure, leaves)
    unflatten = ravel_pytree(trainable)[1]
    value, gradient = jax.value_and_grad(lambda v: loss(unflatten(v), *rest))(vector)
    return jnp.append(value, gradient)


@in_whitened_form
def fit_lbfgs(model: SVGP, X: Any, y: Any, *, max_steps: int = 1000, weights: Any = None) -> Fit:
    """Fit every trainable parameter on all rows at once. Best for small data, in float64."""
    from scipy.optimize import minimize

    X, y = model.checked_data(X, y)
    trainable, frozen = split_for_fitting(model)
    leaves, structure = jax.tree.flatten(trainable)
    start = np.concatenate([np.ravel(leaf) for leaf in leaves]).astype(np.float64)
    arrays, layout = jax.tree.flatten((trainable, frozen, X, y, checked_weights(weights, len(X))))
    arrays = jax.device_put(arrays)
    first = float(checked_result(np.asarray(_flat_loss(start, arrays, layout)))[0])
    history = [-first]

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        result = np.asarray(_flat_loss(vector, arrays, layout), np.float64)
        if np.isfinite(result).all():
            return result[0], result[1:]
        # A failed factor counts as a very bad step, so the line search backs off.
        return first + 10 * abs(first) + 1, np.zeros_like(vector)

    pairs = int(np.clip(_CURVATURE_CELLS // len(start), 10, _CURVATURE_PAIRS))
    with one_blas_thread():
        result = minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": max_steps, "maxfun": 20 * max_steps, "maxcor": pairs},
            callback=lambda intermediate_result: history.append(-intermediate_result.fun),
        )
    pieces = np.split(result.x, np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    shaped = [piece.reshape(np.shape(leaf)) for piece, leaf in zip(pieces, leaves, strict=True)]
    fitted = eqx.combine(jax.tree.unflatten(structure, shaped), frozen)
    return Fit(fitted, np.array(history), bool(result.success), str(result.message))


def adam_start(trainable: SVGP) -> Any:
    import optax

    return optax.scale_by_adam().init(trainable)


@jax.jit
def adam_step(
    trainable: SVGP, frozen: SVGP, state: Any, rate: Array, *data: Array
) -> tuple[SVGP, Any, Array]:
    import optax

    value, gradient = jax.value_and_grad(loss)(trainable, frozen, *data)
    # A short memory, as the first gradients are far larger than the later ones.
    direction, state = optax.scale_by_adam(b2=0.95).update(gradient, state)
    return jax.tree.map(lambda old, step: old - rate * step, trainable, direction), state, value


def _repeated(model: SVGP, batches: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    while True:
        count = 0
        for count, (X, y, *weights) in enumerate(batches, 1):  # noqa: B007
            yield *model.checked_data(X, y), checked_weights(next(iter(weights), None), len(X))
        if not count:
            raise InputError("The batches ran out. Pass a list, or another re-iterable source.")


@in_whitened_form
def fit_adam(
    model: SVGP,
    X: Any,
    y: Any = None,
    *,
    max_steps: int = 2000,
    batch_size: int = 256,
    learning_rate: float = 0.03,
    n_data: int | None = None,
    weights: Any = None,
    seed: int = 0,
) -> Fit:
    """Fit on minibatches, with a rate that falls to zero over the last half of the steps.

    For data that is not in memory, pass a re-iterable of (X, y) or (X, y, weights) batches as
    `X`, and the total number of rows as `n_data`.
    """
    if y is not None:
        X, y = model.checked_data(X, y)
        n_data, weights = len(X), checked_weights(weights, len(X))
        order = shuffled_rows(n_data, min(batch_size, n_data), seed)
        batches: Iterator[Any] = ((X[rows], y[rows], weights[rows]) for rows in order)
    elif n_data is None:
        raise InputError("Pass labels as y, or with a source of batches, its rows as n_data.")
    else:
        batches = _repeated(model, X)
    trainable, frozen = split_for_fitting(model)
    state, values, on_device = adam_start(trainable), [], jax.device_put(frozen)
    for index, batch in zip(range(max_steps), batches, strict=False):
        rate = learning_rate * min(1.0, 2 * (1 - index / max_steps))
        trainable, state, value = adam_step(trainable, on_device, state, rate, *batch, n_data)
        values.append(-float(checked_result(value)))
    history = np.array(values)
    fitted = eqx.combine(jax.device_get(trainable), frozen)
    return Fit.judged(fitted, history, has_levelled(history))


def has_levelled(history: np.ndarray) -> bool:
    """Whether the last quarter beats the one before by no more than noise, or 1%."""
    if len(history) < 20:
        return False
    before, last = np.array_split(history, 4)[2:]
    noise = np.diff(last).std() / np.sqrt(len(last))
    return bool(last.mean() - before.mean() <= 2 * noise + 0.01 * abs(last.mean()))
