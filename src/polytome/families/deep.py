"""Deep-kernel GPs: one of our networks in front of a kernel, trained jointly through the ELBO.

The inducing points lie among the network's outputs, so a step runs the network on the batch alone.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from polytome import gp, nn
from polytome.families.base import Family, Job, Trained
from polytome.families.network import ConvFamily, MLPFamily, fit_network
from polytome.nn.layers import Fixed
from polytome.runtime.sources import Features


@dataclass(frozen=True)
class DeepRecipe:
    n_inducing: int | None = None
    features: int = 16
    fewest_points: int = 64
    points_a_class: int = 4
    variance: float = 20.0
    lengthscale: float = 3.0
    """To start with. The network starts near the origin, and the points lie about 4 from it."""
    integration_points: int = 16
    jitter: float = 1e-2
    """Above float32's rounding error, so the model is the same one in float64."""


class _Constants(Fixed):
    n_rows: np.ndarray
    jitter: np.ndarray


class _Joint(nn.Network):
    body: nn.Network
    model: gp.SVGP
    constants: _Constants

    @property
    def posterior(self) -> gp.SVGP:
        return eqx.tree_at(lambda model: model.jitter, self.model, self.constants.jitter)

    def prepared(self, features: Features) -> Features:
        return self.body.prepared(features)

    def __call__(self, features: Features, noise: nn.Noise | None = None) -> Array:
        return _mean(self.posterior)(self.body(features, noise))

    def losses(self, features: Features, labels: Array, noise: nn.Noise) -> Array:
        model = self.posterior
        moments = model.marginals(model.prior_factor(), self.body(features, noise))
        fit = model.likelihood.expected_log_prob(*moments, labels)
        return model.kl() / self.constants.n_rows - fit


@jax.jit
def _mean(model: gp.SVGP) -> gp.PosteriorMean:
    weights = solve_triangular(model.prior_factor(), model.q_mu.value, lower=True, trans="T")
    return gp.PosteriorMean(model.kernel, model.inducing_points.value, weights)


class DeepMember(eqx.Module):
    body: nn.Network
    mean: gp.PosteriorMean
    model: gp.SVGP
    """For the variances."""

    def inputs(self, features: Features) -> Any:
        return self.body(features)

    def __call__(self, features: Features) -> Array:
        return self.mean(self.inputs(features))


@dataclass(frozen=True)
class DeepFamily(Family):
    body: MLPFamily | ConvFamily = field(default_factory=MLPFamily)
    recipe: DeepRecipe = field(default_factory=DeepRecipe)
    name: str = "deep-kernel Gaussian process"

    def fit(self, job: Job) -> Trained:
        recipe, random = self.recipe, np.random.default_rng(job.seed)
        network, schedule = self.body.untrained(job)
        count = max(recipe.fewest_points, recipe.points_a_class * job.n_classes)
        points = random.standard_normal((recipe.n_inducing or count, recipe.features))
        model = gp.SVGP(
            gp.Matern52(recipe.variance, recipe.lengthscale),  # type: ignore[call-arg, arg-type]
            gp.Softmax(job.n_classes, n_points=recipe.integration_points),
            points,
            q_diag=True,
            q_sqrt=np.full((len(points), job.n_classes), 0.3),
        )
        constants = _Constants(np.array(len(job.train)), np.array(recipe.jitter))
        joint = _Joint(network.with_outputs(recipe.features, random), model, constants)
        joint = jax.tree.map(lambda a: a.astype("f4") if a.dtype == float else a, joint)
        trained = fit_network(joint, schedule, job)
        model = trained.member.posterior
        member = DeepMember(trained.member.body, jax.device_get(_mean(model)), model)
        return dataclasses.replace(trained, member=member)
