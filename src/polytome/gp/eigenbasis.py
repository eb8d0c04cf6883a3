"""Fast variational inference for a softmax SVGP whose kernel and inducing points are fixed.

The whitened features are computed once, and rotated into the eigenbasis of their Gram matrix.
There a diagonal q is a good posterior, and its precisions are a good preconditioner, so a
natural-gradient step costs two to four (rows x M x classes) products. Each step's length and
momentum come from a Newton step in the plane of the new direction and the last one.

Rows come in chunks of bounded size, and each chunk's posterior is the next one's prior. The rows'
precisions are gathered at the inducing points too, which gives better variances (`sites`).
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.errors import InputError
from polytome.gp.checks import checked_result
from polytome.gp.fitting import Fit, checked_weights, has_levelled
from polytome.gp.kernels import Kernel, PerClass
from polytome.gp.likelihoods import Softmax
from polytome.gp.linalg import jittered_cholesky, lower_inverse, matmul
from polytome.gp.sites import gathered, row_precisions
from polytome.gp.svgp import SVGP
from polytome.runtime.pacing import Pacer
from polytome.runtime.shapes import bucket, padded

CHUNK_CELLS = 2**25
"""The most features (rows x M) that are held at once."""
_FULL_CELLS = 2**20
"""The most numbers (classes x M x M) in a full q."""
_BLOCK_ROWS = 512
_NOISE_OFFSETS = 65_521
_EARLY_STEPS = 4
_LARGEST_MOVE = 8.0
"""In any latent value, in one step: beyond it the softmax is nothing like quadratic."""


class PosteriorMean(eqx.Module):
    """The latent means, as k(x, Z) @ weights: no M x M matrix to store or multiply by."""

    kernel: Kernel
    inducing_points: np.ndarray | Array
    weights: np.ndarray | Array
    precisions: np.ndarray | None = None
    """Like `weights`. `sites.SiteVariances` makes the variances from them."""

    def __call__(self, X: Array) -> Array:
        return matmul(self.kernel(X, self.inducing_points), self.weights)


@jax.jit
def _whitening(kernel: Kernel, Z: Array, real: Array, jitter: Array) -> Array:
    covariance = jnp.where(real[:, None] & real[None, :], kernel(Z), 0)
    factor = jittered_cholesky(covariance, jitter)
    return jnp.where(real[:, None], lower_inverse(factor).T, 0)


@jax.jit
def _features(kernel: Kernel, Z: Array, transform: Array, X: Array) -> tuple[Array, ...]:
    """Also the variance that they leave, and each row's nearest inducing point."""
    features = matmul(across := kernel(X, Z), transform)
    residuals = jnp.maximum(kernel.diagonal(X) - (features**2).sum(axis=1), 0)
    return features, residuals, across.argmax(axis=1)


@jax.jit
def _add_gram(gram: Array, features: Array, weights: Array) -> Array:
    return gram + matmul((features * weights[:, None]).T, features)


@jax.jit
def _eigenbasis(gram: Array, whitening: Array, real: Array) -> tuple[Array, Array]:
    # Padding gets the eigenvalue -1, which sorts it last and keeps it out of the real directions.
    basis = jnp.linalg.eigh(gram / jnp.trace(gram) - jnp.diag(~real))[1][:, ::-1]
    return basis, matmul(whitening, basis)


class _Gaussian(NamedTuple):
    """Diagonal, and laid out (classes, M): a CPU vectorises the last axis."""

    mean: Any
    precision: Any


class _Chunk(NamedTuple):
    features: Array
    residuals: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    nearest: np.ndarray


@jax.jit
@jax.default_matmul_precision("highest")
def _solve(
    chunk: _Chunk, prior: _Gaussian, offsets: Array, noise: Array, history: Array, steps: Array
) -> tuple[_Gaussian, Array, Array, Array]:
    """Gives q, the ELBO's history, and the rows' latent means and deviations.

    `offsets` is 0 for a real class, and very negative for padding.
    """
    features, squares, weights = chunk.features, chunk.features**2, chunk.weights[None, :]
    shape = (len(offsets), len(features))
    one_hot = jnp.arange(shape[0])[:, None] == chunk.labels[None, :]

    def spreads(curvature: Array) -> tuple[Array, Array]:
        precision = prior.precision + curvature @ squares
        return precision, jnp.sqrt((1 / precision) @ squares.T + chunk.residuals[None, :])

    def step(index: Array, carry: Any) -> Any:
        q, deviation, latents, curvature, last_move, last_change, history = carry
        # Fresh draws are a slice of one stored pool, since generating them cost more than a step.
        start = index * 7919 % _NOISE_OFFSETS
        spread = deviation * jax.lax.dynamic_slice(noise, [start], [latents.size]).reshape(shape)
        log_pair = jax.nn.log_softmax(jnp.stack([latents + spread, latents - spread]), axis=1)
        pair = jnp.exp(log_pair)
        expected = pair.mean(axis=0)
        fit = (jnp.where(one_hot, log_pair.mean(axis=0), 0) * weights).sum()
        ratio, pull = prior.precision / q.precision, prior.precision * (q.mean - prior.mean)
        kl = 0.5 * (ratio - 1 - jnp.log(ratio) + pull * (q.mean - prior.mean)).sum()

        curvature = 0.6 * curvature + 0.4 * weights * (pair * (1 - pair)).mean(axis=0)
        # The variances cost half of a step, and soon change only slowly.
        due = (index < _EARLY_STEPS) | (index % 3 == 2)
        precision, deviation = jax.lax.cond(
            due, spreads, lambda _: (q.precision, deviation), curvature
        )
        gradient = (weights * (one_hot - expected)) @ features - pull
        direction = gradient / precision
        moves, changes = (direction, last_move), (direction @ features.T, last_change)
        averages = [(pair * change[None]).sum(axis=1) for change in changes]

        def hessian(a: int, b: int) -> Array:
            rows = (expected * changes[a] * changes[b]).sum(0) - (averages[a] * averages[b]).mean(0)
            return (chunk.weights * rows).sum() + (prior.precision * moves[a] * moves[b]).sum()

        aa, ab, bb = 1.001 * hessian(0, 0) + 1e-6, hessian(0, 1), 1.001 * hessian(1, 1) + 1e-6
        ga, gb = ((gradient * move).sum() for move in moves)
        # Shorter steps at the end average out the draws' noise.
        scale = jnp.minimum(1, 3 * (1 - index / steps)) / (aa * bb - ab**2)
        a, b = scale * (bb * ga - ab * gb), scale * (aa * gb - ab * ga)
        change = a * changes[0] + b * changes[1]
        trust = _LARGEST_MOVE / jnp.maximum(jnp.abs(change).max(), _LARGEST_MOVE)
        move, change = trust * (a * moves[0] + b * moves[1]), trust * change
        q = _Gaussian(q.mean + move, precision)
        return (
            q,
            deviation,
            latents + change,
            curvature,
            move,
            change,
            history.at[index].set(fit - kl),
        )

    latents = prior.mean @ features.T + offsets[:, None]
    chances = jax.nn.softmax(latents, axis=0)
    curvature = weights * chances * (1 - chances)
    precision, deviation = spreads(curvature)
    q = _Gaussian(prior.mean, precision)
    first = (
        q,
        deviation,
        latents,
        curvature,
        jnp.zeros_like(q.mean),
        jnp.zeros_like(latents),
        history,
    )
    q, deviation, latents, *_, history = jax.lax.fori_loop(0, steps, step, first)
    return q, history, latents, deviation


class EigenbasisFit(NamedTuple):
    fit: Fit
    mean: PosteriorMean


class _Basis:
    """The map from inputs to rotated features, on padded shapes."""

    def __init__(self, model: SVGP, X: np.ndarray, weights: np.ndarray):
        points = np.asarray(model.inducing_points.unconstrained)
        size = bucket(len(points), 256)
        real = np.arange(size) < len(points)
        # Padded by repeats, as zeros would move the centre that distances are taken from.
        self.kernel, self.Z = jax.device_put((model.kernel, np.resize(points, (size, X.shape[1]))))
        self.transform = _whitening(self.kernel, self.Z, real, model.jitter)
        gram: Any = np.zeros((size, size), self.transform.dtype)
        rows = min(len(X), 2 * size)
        for start, (features, *_) in zip(
            range(0, rows, _BLOCK_ROWS), self._blocks(X), strict=False
        ):
            block_weights = padded(weights[start : start + _BLOCK_ROWS], [len(features)])
            gram = _add_gram(gram, features, block_weights)
        self.rotation, self.transform = _eigenbasis(gram, self.transform, real)

    def _blocks(self, X: np.ndarray) -> Iterable[tuple[Array, ...]]:
        for start in range(0, len(X), _BLOCK_ROWS):
            block = np.resize(X[start : start + _BLOCK_ROWS], (_BLOCK_ROWS, X.shape[1]))
            yield _features(self.kernel, self.Z, self.transform, block)

    def chunk(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> _Chunk:
        # Past a few thousand rows, padding to a shared shape would cost more than compiling.
        rows = bucket(len(X), _BLOCK_ROWS) if len(X) <= 4096 else len(X)
        rows = -(-rows // _BLOCK_ROWS) * _BLOCK_ROWS
        blocks = list(self._blocks(X))
        blocks += blocks[:1] * (rows // _BLOCK_ROWS - len(blocks))
        features, *rest = zip(*blocks, strict=True)
        residuals, nearest = map(np.concatenate, rest)
        truth = padded(y, [rows]), padded(weights, [rows])
        return _Chunk(jnp.concatenate(features), residuals, *truth, nearest)

    def full_roots(self, precisions: np.ndarray) -> np.ndarray:
        """q's (classes, M, M) factors, from the (M, classes) precisions at the inducing points."""
        M = len(precisions)
        blocks = [features for features, *_ in self._blocks(np.asarray(self.Z))]
        own = np.concatenate(blocks)[:M, :M].astype(np.float64)
        return np.linalg.cholesky(np.linalg.inv(own.T * precisions.T[:, None] @ own + np.eye(M)))


def has_room_for_full_q(n_inducing: int, n_classes: int) -> bool:
    return n_classes * n_inducing**2 <= _FULL_CELLS


def solve_in_eigenbasis(
    model: SVGP,
    chunks: Iterable[tuple[Any, Any, Any]],
    steps: int,
    seed: int,
    pacer: Pacer | None = None,
    for_means: bool = False,
) -> EigenbasisFit:
    """`fit_eigenbasis` on (X, y, weights) chunks of shuffled rows, with the posterior mean too.

    `for_means` takes the variance that the inducing points leave as zero at the training rows. As
    noise it blurs the means, and a model that is calibrated afterwards has no need of it.
    """
    if not isinstance(model.likelihood, Softmax):
        raise InputError("The eigenbasis method needs a Softmax. Use fit_natural_gradients.")
    if isinstance(model.kernel, PerClass) or model.mean_function is not None:
        raise InputError(
            "The eigenbasis method needs one kernel for all classes, and no mean function. Use "
            "fit_natural_gradients, or another inference."
        )
    M, C = model.q_mu.shape
    classes, pacer = bucket(C, 8), pacer or Pacer()
    offsets, shape = np.where(np.arange(classes) < C, 0.0, -1e3), (classes, bucket(M, 256))
    basis, fresh = None, (0, np.zeros(steps), np.zeros((M, C)), np.zeros(shape), np.ones(shape))
    done, history, sites, *moments = pacer.resumed() or fresh
    q = _Gaussian(*moments)
    for index, (inputs, labels, row_weights) in enumerate(chunks):
        X, y = model.checked_data(inputs, labels)
        weights = checked_weights(row_weights, len(X))
        basis = basis or _Basis(model, X, weights)
        if index < done:
            continue
        chunk, random = basis.chunk(X, y, weights), np.random.default_rng([seed, index])
        noise = random.standard_normal(_NOISE_OFFSETS + classes * len(chunk.labels), np.float32)
        blank = np.zeros(bucket(steps, 64))
        chunk = chunk._replace(residuals=chunk.residuals * (not for_means))
        result = checked_result(jax.device_get(_solve(chunk, q, offsets, noise, blank, steps)))
        q, history = result[0], history + result[1][:steps]
        means, deviations = (each[:C, : len(X)].T for each in result[2:])
        precisions = weights[:, None] * row_precisions(means, deviations**2)
        sites = sites + gathered(precisions, chunk.nearest[: len(X)] % M, M)
        del chunk
        pacer.keep(functools.partial(list, (index + 1, history, sites, *q)))
        if pacer.is_late():
            break
    if basis is None:
        raise InputError("There are no rows to fit.")
    q_diag = model.q_diag or not has_room_for_full_q(M, C)
    fitted = model.with_q(
        q_diag=q_diag,
        q_mu=q.mean[:C, :M].T,
        q_sqrt=q.precision[:C, :M].T ** -0.5 if q_diag else basis.full_roots(sites),
        basis=np.asarray(basis.rotation)[:M, :M],
        shared_level=True,
    )
    weights = np.asarray(basis.transform)[:M, :M].astype(np.float64) @ q.mean[:C, :M].T
    mean = PosteriorMean(model.kernel, model.inducing_points.unconstrained, weights, sites)
    return EigenbasisFit(Fit.judged(fitted, history, has_levelled(history)), mean)


def chunk_rows(n_rows: int, model: SVGP) -> int:
    """The size of equal chunks that each stay within the memory budget."""
    n_inducing, n_classes = model.q_mu.shape
    # A step holds about eight times as many arrays of rows x classes as of rows x M.
    most = max(CHUNK_CELLS // bucket(max(n_inducing, 8 * n_classes), 256), _BLOCK_ROWS)
    return -(-n_rows // -(-n_rows // most))


def fit_eigenbasis(
    model: SVGP, X: Any, y: Any, *, max_steps: int = 60, weights: Any = None, seed: int = 0
) -> Fit:
    """Fit q from scratch for a `Softmax` model, leaving the kernel and inducing points alone.

    A full q stays full if it is small, and its variances are then the better ones.
    """
    X, y = model.checked_data(X, y)
    weights = checked_weights(weights, len(X))
    order, size = (
        np.random.default_rng(seed).permutation(len(X)),
        chunk_rows(len(X), model),
    )
    parts = (order[start : start + size] for start in range(0, len(X), size))
    chunks = ((X[rows], y[rows], weights[rows]) for rows in parts)
    return solve_in_eigenbasis(model, chunks, max_steps, seed).fit
