"""Training Gaussian-process members, from the public `polytome.gp` blocks."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import softmax

from polytome import gp
from polytome.errors import InputError
from polytome.families.base import Family, Job, Trained
from polytome.families.gp_member import GPMember, Space
from polytome.gp.eigenbasis import EigenbasisFit, chunk_rows, solve_in_eigenbasis
from polytome.gp.metric import MetricRecipe, learn_metric
from polytome.inputs.layout import RANK_RANGE, Layout, Role
from polytome.runtime.pacing import Pacer
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Batch, Source, sample

KERNELS: dict[str, type[gp.Stationary]] = {
    "matern12": gp.Matern12,
    "matern32": gp.Matern32,
    "matern52": gp.Matern52,
    "squared_exponential": gp.SquaredExponential,
}
INFERENCES = ("eigenbasis", "natural", "lbfgs", "adam", "mcmc")
_BLOCK_ROWS = 512
_LONE_ROWS_FACTOR = 8
_ROWS_BESIDE_OTHERS = 8192
_MOST_RANK_STEPS = 256


@dataclass(frozen=True)
class GPRecipe:
    kernel: str | gp.Kernel = "matern52"
    likelihood: gp.Likelihood | None = None
    """None is the softmax."""
    n_inducing: int | None = None
    inference: str = "eigenbasis"
    max_steps: int | None = None
    rows_per_point: int | None = None
    """If set, the most rows to train on, at random. A GP that has no other folds takes more."""
    rank_steps: int = 0
    """If set, each number is read as this many steps of its rank. The squared distance between
    such codes is the city-block distance between ranks, which makes the GP cut like a forest."""
    plain: bool = False
    """One lengthscale per standardised column and the full predictive, as a paper would state."""
    inducing_points: int = 1024
    lone_factor: int = 2
    """A GP that has no other folds to be averaged with gets more, and places them by a pilot."""
    pilot_points: int = 512
    pilot_rows: int = 8192
    slow_inducing_points: int = 64
    """For the methods that factorise Kuu at every step."""
    variance: float = 150.0
    """Large enough for near-certain predictions; calibration then sets the sharpness."""
    relative_jitter: float = 3e-4
    """Above float32's rounding error, so the model is the same one in float64."""
    steps: int = 24
    mcmc_draws_kept: int = 200
    metric: MetricRecipe = dataclasses.field(default_factory=MetricRecipe)


@dataclass(frozen=True)
class _Projected:
    """A source as the GP sees it."""

    source: Source
    space: Space

    def _mapped(self, batch: Batch) -> Batch:
        return batch._replace(
            features=batch.features._replace(vectors=self.space(batch.features.vectors))
        )

    def __len__(self) -> int:
        return len(self.source)

    def shuffled(self, size: int, seed: int) -> Iterator[Batch]:
        return map(self._mapped, self.source.shuffled(size, seed))

    def in_order(self, size: int) -> Iterator[Batch]:
        return map(self._mapped, self.source.in_order(size))

    def class_weights(self, n_classes: int) -> np.ndarray:
        return self.source.class_weights(n_classes)


def _stepped_ranks(layout: Layout, most_steps: int) -> Space:
    ranks = np.flatnonzero(layout.having(Role.RANK))
    others = np.flatnonzero(~layout.having(Role.VALUE, Role.RANK))
    steps = int(np.clip(_MOST_RANK_STEPS // len(ranks), 2, most_steps))
    edges = np.linspace(-RANK_RANGE / 2, RANK_RANGE / 2, steps + 1)
    cuts = np.tile([edges[:-1], edges[1:]], len(ranks))
    bounds = np.hstack([cuts, np.tile([[-1e6], [1e6]], len(others))])
    # Each number's steps then have a total variance of about 1, as the other entries do.
    scales = padded(np.full(cuts.shape[1], (6 * steps) ** 0.5 / RANK_RANGE), [bounds.shape[1]], 1)
    entries = np.concatenate([ranks.repeat(steps), others]).astype(np.int32)
    return Space(entries, bounds.astype(np.float32), scales.astype(np.float32))


def _inducing_points(
    source: Source, count: int, seed: int, pilot: gp.PosteriorMean | None = None
) -> np.ndarray:
    """Different training rows, favouring rare classes and those that a pilot model gets wrong."""
    batch, random = sample(source, 16 * count, seed), np.random.default_rng(seed)
    X, labels = batch.features.vectors, batch.labels
    appeal = np.bincount(labels)[labels] ** -0.5
    if pilot is not None:
        chances = softmax(_latents(pilot, X)[:, : labels.max() + 1], axis=1)
        errors = 1 - chances[np.arange(len(X)), labels]
        appeal *= errors + 0.2 * errors.mean() + 1e-9
    distinct = np.unique(X @ np.random.default_rng(0).random(X.shape[1]), return_index=True)[1]
    keys = random.exponential(size=len(X)) / appeal
    return X[distinct[np.argsort(keys[distinct])[:count]]]


def _columns(batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return batch.features.vectors, batch.labels, batch.weights


def _one_pass(source: Source, rows: int, size: int, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    left = rows
    for batch in itertools.islice(source.shuffled(size, seed), -(-left // size)):
        yield tuple(array[:left] for array in _columns(batch))
        left -= size


@jax.jit
def _apply(model: gp.PosteriorMean, X: Array) -> Array:
    return model(X)


def _latents(model: gp.PosteriorMean, X: np.ndarray) -> np.ndarray:
    on_device, starts = jax.device_put(model), range(0, len(X), _BLOCK_ROWS)
    blocks = (padded(X[start : start + _BLOCK_ROWS], [_BLOCK_ROWS]) for start in starts)
    return np.concatenate([_apply(on_device, block) for block in blocks])[: len(X)]


def _bucketed(mean: gp.PosteriorMean) -> gp.PosteriorMean:
    """Padded with repeated points of zero weight, so that members share their compiled code."""
    (M, D), C = mean.inducing_points.shape, mean.weights.shape[1]
    points = np.resize(mean.inducing_points, (bucket(M, 256), D)).astype(np.float32)
    weights = padded(np.asarray(mean.weights), (len(points), bucket(C, 8)))
    return gp.PosteriorMean(mean.kernel, points, weights)


def _with_default_priors(model: gp.SVGP) -> gp.SVGP:
    for path, parameter in gp.parameters(model).items():
        if path.startswith("kernel") and parameter.trainable and parameter.prior is None:
            centre = float(np.log(np.asarray(parameter)).mean())
            model = gp.with_prior(model, path, gp.LogNormal(centre, 1.0))
    return model


class _Inferred(NamedTuple):
    model: gp.PosteriorMean | gp.SVGP | gp.Draws
    history: np.ndarray
    note: str = ""


@dataclass(frozen=True)
class GPFamily(Family):
    recipe: GPRecipe = dataclasses.field(default_factory=GPRecipe)
    name: str = "Gaussian process"
    copies: int = 1

    def suits(self, layout: Layout) -> bool:
        return not self.recipe.rank_steps or bool(layout.having(Role.RANK).any())

    def _space(self, job: Job) -> tuple[gp.Kernel, Space]:
        recipe, layout = self.recipe, job.layout
        plain = recipe.plain or not isinstance(recipe.kernel, str)
        space = Space(np.flatnonzero(~(layout.having(Role.RANK) & plain)).astype(np.int32))
        if not isinstance(recipe.kernel, str):
            return recipe.kernel, space
        # A fold's choice of the most telling features may hold no rank.
        if recipe.rank_steps and self.suits(layout):
            space = _stepped_ranks(layout, recipe.rank_steps)
        kind, entries = KERNELS[recipe.kernel], np.asarray(space.entries)
        metric = learn_metric(
            _Projected(job.train, space),
            job.n_classes,
            ties=(2 * layout.ties + layout.having(Role.RANK))[entries],
            mix=not (plain or recipe.rank_steps),
            grouped=job.grouped,
            profile=kind.profile,
            seed=job.seed,
            recipe=recipe.metric,
        )
        if plain:
            variance = recipe.variance if recipe.inference == "eigenbasis" else 4.0
            return kind(variance, metric.lengthscales), space
        width, scales, bounds = bucket(len(entries), 32), 1 / metric.lengthscales, space.bounds
        if metric.mixing is not None:
            projection = padded(scales[:, None] * metric.mixing, [len(entries), width])
            return kind(recipe.variance), Space(entries, None, projection.astype(np.float32))
        if space.projection is not None:
            scales, bounds = scales * space.projection, padded(np.asarray(bounds), [2, width])
        projection = padded(scales, [width]).astype(np.float32)
        return kind(recipe.variance), Space(padded(entries, [width]), bounds, projection)

    def _solve(
        self, kernel: gp.Kernel, points: np.ndarray, source: Source, rows: int, job: Job
    ) -> EigenbasisFit:
        recipe = self.recipe
        named = isinstance(recipe.kernel, str)
        variance = recipe.variance if named else float(kernel.diagonal(points).mean())
        jitter = recipe.relative_jitter * variance * max(1, len(points) / 1024)
        likelihood = recipe.likelihood or gp.Softmax(job.n_classes)
        model = gp.SVGP(kernel, likelihood, points, q_diag=True, jitter=jitter)
        size = chunk_rows(rows, model)
        if recipe.rows_per_point and job.alone:
            # Other families are training beside it, on data that may already fill the memory.
            size = min(size, _ROWS_BESIDE_OTHERS)
        # Later chunks start from a good posterior, so each needs fewer steps.
        steps = max(round(recipe.steps * (size / rows) ** 0.5), recipe.steps // 2)
        chunks: Any = _one_pass(source, rows, size, job.seed)
        return solve_in_eigenbasis(model, chunks, recipe.max_steps or steps, job.seed, job.pacer)

    def _fast(self, kernel: gp.Kernel, source: Source, job: Job) -> _Inferred:
        recipe, n, pilot = self.recipe, len(source), None
        usual = recipe.inducing_points * (recipe.lone_factor if job.alone else 1)
        count = recipe.n_inducing or usual
        if job.alone and n > 4 * count and not job.pacer.is_late():
            points = _inducing_points(source, recipe.pilot_points, job.seed)
            brief = dataclasses.replace(job, pacer=Pacer())
            first = self._solve(kernel, points, source, min(n, recipe.pilot_rows), brief)
            pilot = _bucketed(first.mean)
        points = _inducing_points(source, count, job.seed, pilot)
        rows = (recipe.rows_per_point or n) * count * (_LONE_ROWS_FACTOR if job.alone else 1)
        fit, mean = self._solve(kernel, points, source, min(n, rows), job)
        return _Inferred(fit.model if recipe.plain else _bucketed(mean), fit.history)

    def _general(self, kernel: gp.Kernel, source: Source, job: Job) -> _Inferred:
        recipe, seed = self.recipe, job.seed
        points = _inducing_points(source, recipe.n_inducing or recipe.slow_inducing_points, seed)
        likelihood = recipe.likelihood or gp.Softmax(job.n_classes)
        model = gp.SVGP(kernel, likelihood, points, q_diag=recipe.inference != "natural")
        model = gp.freeze(model, "inducing_points")
        limit: dict[str, Any] = {"max_steps": recipe.max_steps} if recipe.max_steps else {}
        if recipe.inference == "adam":
            batches = map(_columns, source.shuffled(min(256, len(source)), seed))
            fit = gp.fit_adam(model, batches, n_data=len(source), seed=seed, **limit)
        else:
            X, y, weights = _columns(next(source.in_order(len(source))))
            if recipe.inference == "mcmc":
                limit = dict.fromkeys(("warmup", "draws"), max(recipe.max_steps or 300, 20))
                run = gp.fit_mcmc(
                    _with_default_priors(model), X, y, weights=weights, seed=seed, **limit
                )
                note = f"MCMC{'' if run.converged else ' did not converge'}: {run.message}"
                return _Inferred(run.model.thinned(recipe.mcmc_draws_kept), np.zeros(0), note)
            method = gp.fit_lbfgs if recipe.inference == "lbfgs" else gp.fit_natural_gradients
            fit = method(model, X, y, weights=weights, **limit)
        note = "" if fit.converged else "The GP had not converged. Raise max_steps for more."
        return _Inferred(fit.model, fit.history, note)

    def fit(self, job: Job) -> Trained:
        fast = self.recipe.inference == "eigenbasis"
        if not fast and math.isfinite(job.pacer.deadline):
            raise InputError(
                f"Inference by {self.recipe.inference!r} cannot keep to a time limit. Use the "
                "softmax likelihood with the default inference, or bound the work with max_steps."
            )
        kernel, space = self._space(job)
        source = _Projected(job.train, space)
        with jax.enable_x64(not fast):
            model, history, note = (self._fast if fast else self._general)(kernel, source, job)
        member = GPMember(space, jax.tree.map(np.asarray, model))
        if isinstance(model, gp.PosteriorMean):
            logits = job.held_out_logits(lambda rows: _latents(model, space(rows.vectors)))
        else:
            with jax.enable_x64(True):
                logits = job.held_out_logits(member)
        steps = np.arange(len(history))
        curve = np.column_stack([steps, -history / len(job.train), np.full(len(steps), np.nan)])
        return Trained(member, logits, curve, note)
