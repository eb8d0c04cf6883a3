import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.gaussian_process import kernels as sk

from polytome import InputError, gp

SCALES = [0.5, 1.0, 2.0, 3.0, 4.0]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (gp.SquaredExponential(2.0, SCALES), 2.0 * sk.RBF(SCALES)),
        (gp.Matern12(lengthscales=SCALES), sk.Matern(SCALES, nu=0.5)),
        (gp.Matern32() + gp.White(0.3), sk.Matern(nu=1.5) + sk.WhiteKernel(0.3)),
        (
            gp.Matern52(lengthscales=2.0) * gp.Linear(3.0),
            3.0 * sk.Matern(2.0, nu=2.5) * sk.DotProduct(0),
        ),
    ],
)
def test_kernels_agree_with_scikit_learn(ours, theirs, random):
    X, X2 = random.normal(size=(7, 5)), random.normal(size=(4, 5))
    assert_allclose(ours(X), theirs(X), atol=1e-9)
    assert_allclose(ours(X, X2), theirs(X, X2), atol=1e-9)
    assert_allclose(ours.diagonal(X), theirs.diag(X), atol=1e-9)


def test_active_columns_hide_the_others(random):
    X = random.normal(size=(6, 4))
    assert_allclose(
        gp.Matern32(1.0, [1.0, 2.0], [3, 1])(X), sk.Matern([1, 2], nu=1.5)(X[:, [3, 1]])
    )


@pytest.mark.parametrize("n_classes", [2, 5, 26])
def test_softmax_expectations_agree_with_many_draws(n_classes, random):
    mean, variance = random.normal(0, 2, (20, n_classes)), random.uniform(0.1, 4, (20, n_classes))
    draws = mean + np.sqrt(variance) * random.normal(size=(30_000, *mean.shape))
    ours = gp.Softmax(n_classes).predict(jnp.array(mean), jnp.array(variance))
    assert_allclose(ours, special.softmax(draws, axis=2).mean(axis=0), atol=0.025)


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        (gp.Gamma(2, 3), stats.gamma(2, scale=1 / 3)),
        (gp.Beta(0.2, 5), stats.beta(0.2, 5)),
        (gp.Normal(1, 2), stats.norm(1, 2)),
        (gp.LogNormal(1, 2), stats.lognorm(2, scale=np.e)),
    ],
)
def test_priors_agree_with_scipy(prior, truth):
    assert float(prior.log_prob(jnp.array(0.3))) == pytest.approx(truth.logpdf(0.3))


def test_only_trainable_parameters_add_their_prior():
    likelihood = gp.RobustMax(3)
    assert gp.log_prior(likelihood) == 0
    assert float(gp.log_prior(gp.unfreeze(likelihood))) == pytest.approx(
        stats.beta(0.2, 5).logpdf(1e-3)
    )


def test_summary_describes_every_parameter(example):
    summary = gp.summary(gp.assign(example[0], "kernel.kernels[0].lengthscales", 0.25))
    rows = {row.path: row for row in summary.rows}
    assert [row.owner for row in summary.rows[:4]] == ["Matern32", "Matern32", "White", "RobustMax"]
    assert rows["kernel.kernels[0].lengthscales"].value == "0.25"
    assert not rows["kernel.kernels[1].variance"].trainable
    assert (rows["q_mu"].shape, rows["q_mu"].dtype) == ((20, 3), "float64")
    line = next(line for line in str(summary).splitlines() if "epsilon" in line)
    assert " ".join(line.split()[1:]) == "RobustMax Sigmoid Beta(0.2, 5) False () float64 0.001"
    assert "<td>kernel.kernels[1].variance</td>" in example[0]._repr_html_()


def test_models_work_under_jit_and_grad(example):
    model, X, y = example
    model = gp.assign(model, "q_mu", np.random.default_rng(0).normal(size=(20, 3)))
    gradient = jax.jit(jax.grad(lambda m, X, y: m.elbo(X, y)))(model, X, y)
    path = "kernel.kernels[0].lengthscales"
    up, down = (gp.assign(model, path, 1 + step).elbo(X, y) for step in (1e-5, -1e-5))
    slope = (up - down) / 2e-5 * (1 - np.exp(-1))
    assert_allclose(gp.parameters(gradient)[path].unconstrained, slope, rtol=1e-4)


def test_precision_follows_jax(example):
    model, X, y = example
    with jax.enable_x64(False):
        assert model.predict_proba(X).dtype == np.float32
        assert gp.fit_lbfgs(model, X, y).history[-1] > -65


def test_prior_draws_have_the_kernels_covariance_and_argmax_labels():
    X, kernel = np.array([[0.0], [0.05], [0.3]]), gp.SquaredExponential(2.0, 0.1)
    sample = gp.sample_prior(kernel, X, 3000)
    assert_allclose(np.cov(sample.latents), kernel(X), atol=0.15)
    assert (sample.labels == sample.latents.argmax(axis=1)).all()
    assert (sample.one_hot.argmax(axis=1) == sample.labels).all()


def test_labels_through_a_likelihood_follow_its_probabilities():
    likelihood = gp.RobustMax(3, epsilon=0.3)
    sample = gp.sample_prior(gp.White(), np.zeros((1500, 1)), likelihood=likelihood)
    assert (sample.labels == sample.latents.argmax(axis=1)).mean() == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize("whiten", [True, False])
def test_posterior_draws_are_joint_and_match_the_marginals(whiten, random):
    q = {"q_mu": random.normal(size=(3, 2)), "q_sqrt": np.tril(random.uniform(0.2, 1, (2, 3, 3)))}
    model = gp.SVGP(gp.Matern52(), gp.Softmax(2), [[0.0], [1.0], [2.0]], whiten=whiten, **q)
    X = np.array([[0.5], [0.5], [3.0]])
    draws, (mean, variance) = (
        np.asarray(gp.sample_posterior(model, X, 20_000)),
        model.predict_latent(X),
    )
    assert_allclose(draws.mean(axis=0), mean, atol=0.04)
    assert_allclose(draws.var(axis=0), variance, rtol=0.05)
    assert_allclose(draws[:, 0], draws[:, 1], atol=1e-5)


def test_blocks_of_rows_give_the_same_numbers(example):
    model = gp.assign(example[0], "q_mu", np.random.default_rng(0).normal(size=(20, 3)))
    X = np.linspace(0, 1, 2500)[:, None]
    assert_allclose(model.predict_proba(X)[-3:], model.predict_proba(X[-3:]), atol=1e-10)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda m, X, y: m.elbo(X, y + 1), "from 0 to 2"),
        (lambda m, X, y: m.elbo(X, y - 0.5), "whole numbers"),
        (lambda m, X, y: m.elbo(X, y[:5]), "y has shape"),
        (lambda m, X, y: m.predict_proba(X[:, 0]), "rows x columns"),
        (lambda m, X, y: m.predict_proba(np.hstack([X, X])), "2 columns"),
        (lambda m, X, y: m.predict_latent(X * np.nan), "NaN"),
        (lambda m, X, y: gp.SVGP(m.kernel, m.likelihood, X, q_mu=np.ones((3, 3))), "q_mu must"),
        (lambda m, X, y: gp.Matern12(lengthscales=[1, 2])(X), "per-column"),
        (lambda m, X, y: gp.Matern12(variance=-1), "positive"),
        (lambda m, X, y: gp.freeze(m, "kernal"), "No parameter"),
        (lambda m, X, y: gp.fit_lbfgs(gp.freeze(m), X, y), "frozen"),
        (gp.fit_mcmc, "needs a prior"),
    ],
)
def test_mistakes_name_their_cause(example, mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake(*example)


def test_a_failed_cholesky_factor_is_named(example):
    class NotAKernel(gp.Stationary):
        @staticmethod
        def profile(squared_distance):
            return 1 + squared_distance

    _, X, y = example
    model = gp.SVGP(NotAKernel(), gp.Softmax(3), X[:10])
    for use in (model.predict_proba, lambda X: gp.fit_lbfgs(model, X, y)):
        with pytest.raises(InputError, match="Cholesky"):
            use(X)


@pytest.mark.parametrize("double", [True, False])
@pytest.mark.parametrize("kind", [gp.Matern12, gp.SquaredExponential])
def test_repeated_rows_and_constant_columns_still_fit(kind, double, random):
    X = np.repeat(random.normal(size=(15, 1)), 4, axis=0)
    X, y = np.hstack([X, np.full((60, 4), 1e4)]), (X[:, 0] > 0).astype(int)
    with jax.enable_x64(double):
        model = gp.SVGP(kind(lengthscales=np.ones(5)), gp.Bernoulli(), X[::2])
        fit = gp.fit_lbfgs(model, X, y, max_steps=30)
        # In float32, some CPUs' rounding stalls the search on so singular a kernel.
        assert (fit.model.predict_proba(X).argmax(axis=1) == y).mean() > (0.9 if double else 0.8)


def test_importing_the_blocks_leaves_scikit_learn_alone():
    code = "import sys, polytome.gp; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
