import time

import jax

from benchmarks.workers.shared import three_classes
from polytome import gp

jax.config.update("jax_enable_x64", True)


def _model(X, matern):
    kernel = matern + gp.freeze(gp.White(0.01))
    return gp.freeze(gp.SVGP(kernel, gp.RobustMax(3), X[::5], q_diag=True), "inducing_points")


def example(fits):
    X, y = three_classes()
    for _ in range(fits):
        start = time.perf_counter()
        fit = gp.fit_lbfgs(_model(X, gp.Matern32()), X, y)
    return {"seconds": time.perf_counter() - start, "elbo": fit.history[-1]}


def mcmc():
    X, y = three_classes()
    matern = gp.Matern32(
        gp.Parameter(1.0, prior=gp.Gamma(1, 1)), gp.Parameter(0.1, prior=gp.Gamma(2, 2))
    )
    start = time.perf_counter()
    run = gp.fit_mcmc(_model(X, matern), X, y)
    return {"seconds": time.perf_counter() - start, "draws": run.model.values}
