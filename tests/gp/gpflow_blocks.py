"""Writes gpflow-blocks.json. Run it with GPflow, which the tests themselves do not need."""

import json
from pathlib import Path

import gpflow
import numpy as np
from gpflow import kernels as k

random = np.random.default_rng(0)
X, Z, y = random.normal(size=(7, 2)), random.normal(size=(4, 2)), random.integers(3, size=7)
KERNELS = {
    "constant": k.Constant(1.7),
    "rational quadratic": k.RationalQuadratic(1.3, [0.7, 2.0], alpha=0.6),
    "periodic": k.Periodic(k.SquaredExponential(1.3, [0.7, 2.0]), [1.5, 0.8]),
    "periodic matern": k.Periodic(k.Matern32(0.9, 0.6, active_dims=[1]), 2.5),
    "polynomial": k.Polynomial(3, [0.5, 1.2], 0.7),
}
found = {"X": X, "Z": Z, "y": y, "models": [], "kernels": {}}
for name, kernel in KERNELS.items():
    found["kernels"][name] = [kernel(X), kernel(X, Z), kernel(X, full_cov=False)]
weights, bias = random.normal(size=(2, 3)), random.normal(size=3)
for per_class, whiten, q_diag, linear in np.array(
    [[0, 1, 1, 0], [0, 0, 0, 1], [1, 1, 0, 1], [1, 0, 1, 0], [1, 0, 0, 1]], bool
).tolist():
    root = random.uniform(0.3, 1, (4, 3)) if q_diag else np.tril(random.normal(size=(3, 4, 4)))
    q = {"q_mu": random.normal(size=(4, 3)), "q_sqrt": root, "whiten": whiten, "q_diag": q_diag}
    points, kernel = gpflow.inducing_variables.InducingPoints(Z), KERNELS["rational quadratic"]
    if per_class:
        points = gpflow.inducing_variables.SharedIndependentInducingVariables(points)
        kernel = k.SeparateIndependent([kernel, KERNELS["periodic"], KERNELS["polynomial"]])
    mean = gpflow.functions.Linear(weights, bias) if linear else gpflow.functions.Constant(bias)
    likelihood = gpflow.likelihoods.MultiClass(3)
    model = gpflow.models.SVGP(
        kernel, likelihood, points, mean_function=mean, num_latent_gps=3, **q
    )
    expected = [model.prior_kl(), model.elbo((X, y[:, None].astype(float))), *model.predict_f(X)]
    prior = {"per_class": per_class, "weights": weights if linear else None, "bias": bias}
    found["models"].append(prior | {"q": q, "expected": expected})
text = json.dumps(found, default=lambda array: np.asarray(array).tolist())
Path(__file__).with_name("gpflow-blocks.json").write_text(text + "\n")
