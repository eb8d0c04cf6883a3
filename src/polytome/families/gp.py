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

from polytome import gp
from polytome.errors import InputError
from polytome.families.base import Family, Job, Trained
from polytome.families.gp_member import GPMember, Space, latent_means
from polytome.families.gp_points import inducing_points, sampled_points
from polytome.gp.eigenbasis import (
    EigenbasisFit,
    chunk_rows,
    has_room_for_full_q,
    solve_in_eigenbasis,
)
from polytome.gp.metric import MetricRecipe, learn_metric
from polytome.gp.sites import for_storing
from polytome.inputs.layout import RANK_RANGE, Layout, Role
from polytome.runtime.pacing import Pacer
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Batch, Source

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
    inducing_method: str = "sample"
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
    softmax_noise: float = 7.0
    """The kernel's variance is this over the metric's noise, which keeps the signal-to-noise ratio
    that was learned. A label's noise about a latent is 1 / (p (1 - p)), and so at least 4."""
    most_variance: float = 300.0
    variance_a_row: float = 0.5
    """A metric overfits few rows and finds too little noise, so they bound the variance too."""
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


def _columns(batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return batch.features.vectors, batch.labels, batch.weights


def _one_pass(source: Source, rows: int, size: int, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    left = rows
    for batch in itertools.islice(source.shuffled(size, seed), -(-left // size)):
        yield tuple(array[:left] for array in _columns(batch))
        left -= size


@jax.jit
def _mean_variance(kernel: gp.Kernel, X: Array) -> Array:
    return kernel.diagonal(X).mean()


def _bucketed(mean: gp.PosteriorMean) -> gp.PosteriorMean:
    """Padded with repeated points of zero weight, so that members share their compiled code."""
    (M, D), C = mean.inducing_points.shape, mean.weights.shape[1]
    points = np.resize(mean.inducing_points, (bucket(M, 256), D)).astype(np.float32)
    weights = padded(np.asarray(mean.weights), (len(points), bucket(C, 8)))
    precisions = padded(for_storing(mean.precisions), weights.shape)
    return gp.PosteriorMean(mean.kernel, points, weights, precisions)


def _with_default_priors(model: gp.SVGP) -> gp.SVGP:
    for path, parameter in gp.parameters(model).items():
        if path.startswith("kernel") and parameter.trainable and parameter.prior is None:
            prior: gp.Prior = gp.Normal(0.0, 1.0)
            if isinstance(parameter.transform, gp.Softplus):
                prior = gp.LogNormal(float(np.log(np.asarray(parameter)).mean()), 1.0)
            model = gp.with_prior(model, path, prior)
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
            profile=kind.profile,  # type: ignore[arg-type]
            seed=job.seed,
            recipe=recipe.metric,
        )
        most = min(recipe.most_variance, recipe.variance_a_row * len(job.train))
        variance = min(recipe.softmax_noise / metric.noise, max(most, recipe.softmax_noise))
        if plain:
            return kind(
                variance if recipe.inference == "eigenbasis" else 4.0, metric.lengthscales
            ), space
        width, scales, bounds = bucket(len(entries), 32), 1 / metric.lengthscales, space.bounds
        if metric.mixing is not None:
            projection = padded(scales[:, None] * metric.mixing, [len(entries), width])
            return kind(variance), Space(entries, None, projection.astype(np.float32))
        if space.projection is not None:
            scales, bounds = scales * space.projection, padded(np.asarray(bounds), [2, width])
        projection = padded(scales, [width]).astype(np.float32)
        return kind(variance), Space(padded(entries, [width]), bounds, projection)

    def _solve(
        self, kernel: gp.Kernel, points: np.ndarray, source: Source, rows: int, job: Job
    ) -> EigenbasisFit:
        recipe = self.recipe
        variance = float(_mean_variance(kernel, np.resize(points, (_BLOCK_ROWS, points.shape[1]))))
        jitter = recipe.relative_jitter * variance * max(1, len(points) / 1024)
        likelihood = recipe.likelihood or gp.Softmax(job.n_classes)
        q_diag = not (recipe.plain and has_room_for_full_q(len(points), job.n_classes))
        model = gp.SVGP(kernel, likelihood, points, q_diag=q_diag, jitter=jitter)
        size = chunk_rows(rows, model)
        if recipe.rows_per_point and job.alone:
            # Other families are training beside it, on data that may already fill the memory.
            size = min(size, _ROWS_BESIDE_OTHERS)
        # Later chunks start from a good posterior, so each needs fewer steps.
        steps = max(round(recipe.steps * (size / rows) ** 0.5), recipe.steps // 2)
        chunks: Any = _one_pass(source, rows, size, job.seed)
        steps = recipe.max_steps or steps
        return solve_in_eigenbasis(model, chunks, steps, job.seed, job.pacer, not recipe.plain)

    def _fast(self, kernel: gp.Kernel, source: Source, job: Job) -> _Inferred:
        recipe, n, pilot = self.recipe, len(source), None
        usual = recipe.inducing_points * (recipe.lone_factor if job.alone else 1)
        count = recipe.n_inducing or usual
        samples = recipe.inducing_method == "sample"
        if samples and job.alone and n > 4 * count and not job.pacer.is_late():
            points = sampled_points(source, recipe.pilot_points, job.seed)
            brief = dataclasses.replace(job, pacer=Pacer())
            first = self._solve(kernel, points, source, min(n, recipe.pilot_rows), brief)
            pilot = _bucketed(first.mean)
        points = inducing_points(recipe.inducing_method, kernel, source, count, job.seed, pilot)
        rows = (recipe.rows_per_point or n) * count * (_LONE_ROWS_FACTOR if job.alone else 1)
        fit, mean = self._solve(kernel, points, source, min(n, rows), job)
        return _Inferred(fit.model if recipe.plain else _bucketed(mean), fit.history)

    def _general(self, kernel: gp.Kernel, source: Source, job: Job) -> _Inferred:
        recipe, seed = self.recipe, job.seed
        points = inducing_points(
            recipe.inducing_method,
            kernel,
            source,
            recipe.n_inducing or recipe.slow_inducing_points,
            seed,
        )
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
            logits = job.held_out_logits(lambda rows: latent_means(model, space(rows.vectors)))
        else:
            with jax.enable_x64(True):
                logits = job.held_out_logits(member)
        steps = np.arange(len(history))
        curve = np.column_stack([steps, -history / len(job.train), np.full(len(steps), np.nan)])
        return Trained(member, logits, curve, note)
