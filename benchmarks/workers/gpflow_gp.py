import time

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from benchmarks.workers.shared import three_classes


def _parts(X, **matern):
    white = gpflow.kernels.White(0.01)
    points = gpflow.inducing_variables.InducingPoints(X[::5].copy())
    for frozen in (white, points):
        gpflow.set_trainable(frozen, False)
    return {
        "kernel": gpflow.kernels.Matern32(**matern) + white,
        "likelihood": gpflow.likelihoods.MultiClass(3),
        "inducing_variable": points,
        "num_latent_gps": 3,
    }


def example(fits):
    X, y = three_classes()
    data = (X, y[:, None].astype(float))
    for _ in range(fits):
        start = time.perf_counter()
        model = gpflow.models.SVGP(**_parts(X), whiten=True, q_diag=True)
        result = gpflow.optimizers.Scipy().minimize(
            model.training_loss_closure(data), model.trainable_variables, options={"maxiter": 1000}
        )
    return {"seconds": time.perf_counter() - start, "elbo": -result.fun}


def mcmc(warmup=500, draws=5000):
    """From the mode, by one adapted HMC chain of 10 leapfrog steps, as GPflow's manual advises."""
    X, y = three_classes()
    start = time.perf_counter()
    model = gpflow.models.SGPMC((X, y[:, None].astype(float)), **_parts(X, lengthscales=0.1))
    matern, number = model.kernel.kernels[0], np.float64
    matern.variance.prior = tfp.distributions.Gamma(number(1), number(1))
    matern.lengthscales.prior = tfp.distributions.Gamma(number(2), number(2))
    gpflow.optimizers.Scipy().minimize(
        model.training_loss, model.trainable_variables, options={"maxiter": 20}
    )
    helper = gpflow.optimizers.SamplingHelper(
        model.log_posterior_density, model.trainable_parameters
    )
    sampler = tfp.mcmc.SimpleStepSizeAdaptation(
        tfp.mcmc.HamiltonianMonteCarlo(helper.target_log_prob_fn, 0.01, 10),
        num_adaptation_steps=int(0.8 * warmup),
        target_accept_prob=number(0.75),
        adaptation_rate=0.1,
    )
    chain = tf.function(
        lambda: tfp.mcmc.sample_chain(
            draws,
            helper.current_state,
            kernel=sampler,
            num_burnin_steps=warmup,
            trace_fn=None,
            seed=0,
        )
    )()
    values = np.hstack([part.numpy().reshape(draws, -1) for part in chain])
    return {"seconds": time.perf_counter() - start, "draws": values[None]}
