import contextlib
import time

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from sklearn.cluster import KMeans

from benchmarks.workers.shared import best_within, load_table, standardised, three_classes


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


def table(folder, budget, natural):
    """Adam on a diagonal q, or with `natural`, natural gradients on a full one."""
    (n_inducing, seconds), (X, y, X_test, y_test) = budget, load_table(folder)
    (X, X_test), n_classes, start = standardised(X, X_test), int(y.max()) + 1, time.perf_counter()
    likelihood = gpflow.likelihoods.Softmax(n_classes)
    likelihood.num_monte_carlo_points = 10
    model = gpflow.models.SVGP(
        gpflow.kernels.Matern52(5.0, np.full(X.shape[1], X.shape[1] ** 0.5)),
        likelihood,
        KMeans(n_inducing, n_init=1, random_state=0).fit(X).cluster_centers_,
        num_latent_gps=n_classes,
        q_diag=not natural,
        num_data=len(X),
    )
    q, random = (model.q_mu, model.q_sqrt), np.random.default_rng(0)
    gpflow.set_trainable(q, not natural)
    adam, natural_gradient = tf_keras.optimizers.Adam(0.03), gpflow.optimizers.NaturalGradient(0.05)

    @tf.function
    def update(*batch):
        loss = model.training_loss_closure(batch, compile=False)
        if natural:
            natural_gradient.minimize(loss, [q])
        adam.minimize(loss, model.trainable_variables)

    def step():
        rows = random.permutation(len(X))[:512]
        # A noisy natural gradient can break positive definiteness, and that batch is skipped.
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            update(X[rows], y[rows, None])

    def predict():
        mean, variance = (part.numpy() for part in model.predict_f(X_test))
        draws = mean + variance**0.5 * random.normal(size=(200, *mean.shape))
        return tf.nn.softmax(draws).numpy().mean(axis=0)

    return best_within(seconds, start, step, predict, y_test)
