"""Building blocks for multiclass Gaussian processes."""

from typing import TYPE_CHECKING

from polytome.gp.conditioning import condition
from polytome.gp.deep import Deep
from polytome.gp.eigenbasis import PosteriorMean, fit_eigenbasis
from polytome.gp.fitting import Fit, fit_adam, fit_lbfgs
from polytome.gp.inducing import greedy_points, kmeans_points
from polytome.gp.kernels import (
    Constant,
    Kernel,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    PerClass,
    Periodic,
    Polynomial,
    Product,
    RationalQuadratic,
    SquaredExponential,
    Stationary,
    Sum,
    White,
)
from polytome.gp.likelihoods import Bernoulli, Likelihood, RobustMax, Softmax
from polytome.gp.mcmc import Draws, Sampled, fit_mcmc
from polytome.gp.means import ConstantMean, LinearMean, MeanFunction
from polytome.gp.natural import fit_natural_gradients
from polytome.gp.parameters import (
    Parameter,
    assign,
    freeze,
    log_prior,
    parameters,
    partition,
    unfreeze,
    with_prior,
)
from polytome.gp.priors import Beta, Gamma, LogNormal, Normal, Prior
from polytome.gp.sampling import PriorSample, sample_posterior, sample_prior
from polytome.gp.summary import Summary, summary
from polytome.gp.svgp import SVGP
from polytome.gp.transforms import Identity, LowerTriangular, Sigmoid, Softplus, Transform
from polytome.lazy import lazy_names

if TYPE_CHECKING:
    from polytome.gp.metric import learn_metric
    from polytome.gp.plots import (
        plot_posterior,
        plot_prior_sample,
        plot_probability_map,
        plot_uncertainty,
    )

__getattr__ = lazy_names(
    __name__,
    {
        "metric": ("learn_metric",),
        "plots": (
            "plot_posterior",
            "plot_prior_sample",
            "plot_probability_map",
            "plot_uncertainty",
        ),
    },
)

__all__ = [
    "SVGP", "Bernoulli", "Beta", "Constant", "ConstantMean", "Deep", "Draws", "Fit", "Gamma",
    "Identity", "Kernel", "Likelihood", "Linear", "LinearMean", "LogNormal", "LowerTriangular",
    "Matern12", "Matern32", "Matern52", "MeanFunction", "Normal", "Parameter", "PerClass",
    "Periodic", "Polynomial", "PosteriorMean", "Prior", "PriorSample", "Product",
    "RationalQuadratic", "RobustMax", "Sampled", "Sigmoid", "Softmax", "Softplus",
    "SquaredExponential", "Stationary", "Sum", "Summary", "Transform", "White", "assign",
    "condition", "fit_adam", "fit_eigenbasis", "fit_lbfgs", "fit_mcmc", "fit_natural_gradients",
    "freeze", "greedy_points", "kmeans_points", "learn_metric", "log_prior", "parameters",
    "partition", "plot_posterior", "plot_prior_sample", "plot_probability_map", "plot_uncertainty",
    "sample_posterior", "sample_prior", "summary", "unfreeze", "with_prior",
]  # fmt: skip
