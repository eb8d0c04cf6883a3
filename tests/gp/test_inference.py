import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import polytome
from polytome import gp
from polytome.gp import eigenbasis
from polytome.runtime.sources import ArraySource, Batch, Features


def fixed(likelihood, X, variance=4.0, **settings):
    model = gp.SVGP(gp.Matern32(variance, 0.2), likelihood, X[::10], **settings)
    return gp.freeze(model, "kernel", "inducing_points")


def test_whitened_and_unwhitened_models_agree(example, random):
    _, X, y = example
    mean, root = random.normal(size=(10, 3)), np.tril(random.uniform(0.1, 1, (3, 10, 10)))
    white = fixed(gp.Softmax(3), X, q_mu=mean, q_sqrt=root)
    factor = np.asarray(white.prior_factor())
    plain = fixed(gp.Softmax(3), X, q_mu=factor @ mean, q_sqrt=factor @ root, whiten=False)
    assert_allclose(plain.elbo(X, y), white.elbo(X, y))
    assert_allclose(plain.predict_proba(X), white.predict_proba(X), atol=1e-8)


def test_minibatches_average_to_the_full_elbo(example, random):
    model, X, y = example
    model = gp.assign(model, "q_mu", random.normal(size=(20, 3)))
    parts = [model.elbo(X[rows], y[rows], n_data=100) for rows in np.split(np.arange(100), 5)]
    assert_allclose(np.mean(parts), model.elbo(X, np.eye(3)[y]))


@pytest.mark.parametrize(
    ("likelihood", "settings"),
    [
        (gp.Softmax(3), {}),
        (gp.Softmax(3), {"q_diag": True}),
        (gp.Softmax(3), {"whiten": False}),
    ],
)
def test_natural_gradients_and_lbfgs_agree_at_convergence(example, likelihood, settings):
    _, X, y = example
    model = fixed(likelihood, X, **settings)
    # A step size far too large, so that it must back off.
    natural, lbfgs = gp.fit_natural_gradients(model, X, y, step_size=8.0), gp.fit_lbfgs(model, X, y)
    assert natural.converged
    assert lbfgs.converged
    assert lbfgs.model.whiten == model.whiten
    assert_allclose(lbfgs.history[[0, -1]], [model.elbo(X, y), lbfgs.model.elbo(X, y)])
    assert (np.diff(natural.history) >= 0).all()
    assert natural.history[-1] == pytest.approx(lbfgs.history[-1], abs=0.02)
    assert_allclose(natural.model.predict_proba(X), lbfgs.model.predict_proba(X), atol=0.02)


def test_natural_gradients_back_off_where_the_likelihood_is_not_concave(example):
    _, X, y = example
    history = gp.fit_natural_gradients(
        fixed(gp.RobustMax(3), X), X, y, step_size=8.0, max_steps=60
    ).history
    assert (np.diff(history) >= 0).all()
    assert history[-1] > -90


@pytest.mark.parametrize("method", [gp.fit_natural_gradients, gp.fit_adam])
def test_the_kernel_and_inducing_points_can_be_learned(example, method):
    _, X, y = example
    model = gp.SVGP(gp.freeze(gp.Matern32(9.0), "variance"), gp.Softmax(3, n_points=32), X[::10])
    fit = method(model, X, y)
    assert fit.model.elbo(X, y) > gp.fit_lbfgs(model, X, y).history[-1] - 0.1
    assert float(fit.model.kernel.lengthscales) < 0.5
    assert not np.allclose(fit.model.inducing_points, X[::10])


def test_adam_reads_a_source_of_batches(example):
    _, X, y = example
    model = fixed(gp.Softmax(3), X)
    fit = gp.fit_adam(model, [(X[i::4], y[i::4]) for i in range(4)], n_data=100, max_steps=1000)
    assert fit.converged
    assert fit.model.elbo(X, y) == pytest.approx(gp.fit_lbfgs(model, X, y).history[-1], abs=0.5)
    assert not gp.fit_adam(model, X, y, max_steps=40, learning_rate=0.01).converged


@pytest.mark.parametrize(("q_diag", "nats"), [(True, 0.5), (False, 1)])
def test_the_eigenbasis_method_reaches_the_optimum_of_its_own_elbo(example, q_diag, nats):
    """A full q's covariance comes from the sites, and is not itself optimised."""
    _, X, y = example
    model = fixed(gp.Softmax(3), X).with_q(q_diag=q_diag)
    fit, mean = eigenbasis.solve_in_eigenbasis(model, [(X, y, None)], 60, 0)
    best = gp.fit_lbfgs(fit.model, X, y)
    assert fit.model.elbo(X, y) == pytest.approx(best.history[-1], abs=nats)
    if q_diag:
        assert fit.history[-10:].mean() == pytest.approx(best.history[-1], abs=2)
    assert_allclose(mean(X), fit.model.predict_latent(X)[0], atol=1e-6)


def test_chunks_of_rows_give_nearly_the_whole_posterior(monkeypatch):
    sample = gp.sample_prior(
        gp.Matern32(4.0, 0.2), np.linspace(0, 1, 1500)[:, None], likelihood=gp.Softmax(3)
    )
    model = fixed(gp.Softmax(3), sample.X[::10])
    whole = gp.fit_eigenbasis(model, sample.X, sample.labels).model
    monkeypatch.setattr(eigenbasis, "CHUNK_CELLS", 1)
    chunked = gp.fit_eigenbasis(model, sample.X, sample.labels).model
    assert np.abs(chunked.predict_proba(sample.X) - whole.predict_proba(sample.X)).mean() < 0.02


def test_the_learned_metric_ignores_a_useless_column(random):
    X = random.normal(size=(400, 2))
    y = (np.sin(3 * X[:, 0]) > 0).astype(int)
    source = ArraySource(Batch(Features.of(X), y, np.ones(400), np.arange(400)), np.arange(400))
    useful, useless = gp.learn_metric(source, 2).lengthscales
    assert useless > 3 * useful


class Squares(gp.Likelihood):
    def link(self, latents):
        weights = jnp.logaddexp(latents, 0) ** 2
        return weights / weights.sum(axis=-1, keepdims=True)


def test_a_users_link_trains_saves_and_loads(example, tmp_path):
    _, X, y = example
    model = gp.fit_lbfgs(fixed(Squares(3), X), X, y).model
    assert (model.predict_proba(X).argmax(axis=1) == y).mean() > 0.85
    polytome.save(model, tmp_path / "own.polytome")
    with pytest.raises(polytome.InputError, match="Squares"):
        polytome.load(tmp_path / "own.polytome")
    loaded = polytome.load(tmp_path / "own.polytome", classes=[Squares])
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()


def test_mcmc_agrees_with_the_exact_posterior(tmp_path):
    X, y = np.array([[0.0], [0.6], [1.5]]), np.array([1, 1, 0])
    kernel = gp.SquaredExponential(3.0, 0.8)
    run = gp.fit_mcmc(gp.SVGP(gp.freeze(kernel), gp.Bernoulli(), X), X, y, draws=2500)

    grid = np.stack(np.meshgrid(*[np.linspace(-9, 9, 61)] * 3), axis=-1).reshape(-1, 3)
    chance = 0.001 + 0.998 * stats.norm.cdf(grid)
    prior = stats.multivariate_normal(cov=3 * np.exp(-0.5 * ((X - X.T) / 0.8) ** 2)).pdf(grid)
    weights = prior * np.where(y, chance, 1 - chance).prod(axis=1)
    weights /= weights.sum()
    mean, variance = run.model.predict_latent(X)
    assert_allclose(mean[:, 0], weights @ grid, atol=0.06)
    assert_allclose(variance[:, 0], weights @ grid**2 - (weights @ grid) ** 2, rtol=0.08)
    assert_allclose(run.model.predict_proba(X)[:, 1], weights @ chance, atol=0.012)
    assert run.converged
    assert run.fewest_effective_samples > 1000

    polytome.save(run.model, tmp_path / "draws.polytome")
    loaded = polytome.load(tmp_path / "draws.polytome")
    assert (loaded.predict_proba(X) == run.model.predict_proba(X)).all()


def test_mcmc_with_no_evidence_returns_the_prior():
    kernel = gp.with_prior(gp.freeze(gp.Matern32(), "variance"), "lengthscales", gp.Gamma(3, 2))
    model = gp.SVGP(kernel, gp.Bernoulli(), [[0.0]])
    run = gp.fit_mcmc(model, [[0.0]], [1], draws=2000, weights=[0.0])
    lengthscales = run.model.samples()["kernel.lengthscales"]
    assert lengthscales.shape == (4, 2000)
    assert_allclose([lengthscales.mean(), lengthscales.var()], [1.5, 0.75], rtol=0.1)


def test_plots_show_the_models_own_numbers(example, random):
    model, X, y = example
    model = gp.assign(model, "q_mu", random.normal(size=(20, 3)))
    x, shown = gp.plot_posterior(model, X, y).axes[1].lines[2].get_data()
    assert_allclose(shown, model.predict_proba(x[:, None])[:, 2])
    assert len(gp.plot_prior_sample(gp.sample_prior(gp.Matern32(), X, 3)).axes[0].lines) == 6
    plane = random.normal(size=(100, 2))
    figure = gp.plot_probability_map(
        gp.SVGP(gp.Matern32(), gp.Softmax(3), plane[:5]), plane, y, "abc"
    )
    assert [axes.get_title() for axes in figure.axes[:3]] == ["a", "b", "c"]
