"""A three-class GP with a RobustMax likelihood, fitted by L-BFGS.

The example and its data follow the "Multiclass classification" notebook in GPflow's
documentation. The labels are the argmax of three draws from a GP prior.
"""

from pathlib import Path

import jax
import numpy as np

from polytome import gp

jax.config.update("jax_enable_x64", True)

table = np.loadtxt(Path(__file__).with_suffix(".csv"), delimiter=",", skiprows=1)
X, y = table[:, :1], table[:, 1].astype(int)

# The stored draw is the one that GPflow's results are for. A new one would be
# gp.sample_prior(gp.SquaredExponential(lengthscales=0.1), X, n_classes=3).
sample = gp.PriorSample(X, table[:, 2:], y, np.eye(3)[y])
gp.plot_prior_sample(sample).savefig("three-classes-prior.png")

kernel = gp.Matern32() + gp.freeze(gp.White(variance=0.01))
model = gp.SVGP(kernel, gp.RobustMax(3), inducing_points=X[::5], whiten=True, q_diag=True)
model = gp.freeze(model, "inducing_points")
print(gp.summary(model))

fit = gp.fit_lbfgs(model, X, y, max_steps=1000)
print(f"\nELBO from {fit.history[0]:.4f} to {fit.history[-1]:.4f}; converged: {fit.converged}\n")
print(gp.summary(fit.model))
gp.plot_posterior(fit.model, X, y).savefig("three-classes-posterior.png")
