"""The three-class example of three_classes.py, with the kernel integrated out by NUTS."""

from pathlib import Path

import jax
import numpy as np

from polytome import gp

jax.config.update("jax_enable_x64", True)

table = np.loadtxt(Path(__file__).with_name("three_classes.csv"), delimiter=",", skiprows=1)
X, y = table[:, :1], table[:, 1].astype(int)

matern = gp.Matern32(
    variance=gp.Parameter(1.0, prior=gp.Gamma(1, rate=1)),
    lengthscales=gp.Parameter(0.1, prior=gp.Gamma(2, rate=2)),
)
model = gp.SVGP(matern + gp.freeze(gp.White(0.01)), gp.RobustMax(3), inducing_points=X[::5])

run = gp.fit_mcmc(model, X, y, warmup=200, draws=250)
print(run.message, "Converged:", run.converged)
lengthscales = run.model.samples()["kernel.kernels[0].lengthscales"]
print("90% of the lengthscale's posterior:", np.quantile(lengthscales, [0.05, 0.95]).round(3))
gp.plot_posterior(run.model, X, y).savefig("three-classes-mcmc.png")
