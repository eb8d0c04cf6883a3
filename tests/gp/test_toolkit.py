"""Further kernels, mean functions, inducing points, deep kernels and conditioning."""

import json
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg.lapack import dpstrf
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import polytome
from polytome import InputError, gp

GPFLOW = json.loads((Path(__file__).parent / "gpflow-blocks.json").read_text())
KERNELS = {
    "constant": gp.Constant(1.7),
    "rational quadratic": gp.RationalQuadratic(1.3, [0.7, 2.0], alpha=0.6),
    "periodic": gp.Periodic(gp.SquaredExponential(1.3, [0.7, 2.0]), [1.5, 0.8]),
    "periodic matern": gp.Periodic(gp.Matern32(0.9, 0.6, active_columns=[1]), 2.5),
    "polynomial": gp.Polynomial(3, [0.5, 1.2], 0.7),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_agree_with_gpflow(name):
    kernel, X, Z = KERNELS[name], np.array(GPFLOW["X"]), np.array(GPFLOW["Z"])
    ours = kernel(X), kernel(X, Z), kernel.diagonal(X)
    for own, theirs in zip(ours, GPFLOW["kernels"][name], strict=True):
        assert_allclose(own, theirs, atol=1e-9)


def gpflow_model(case):
    kernel = KERNELS["rational quadratic"]
    if case["per_class"]:
        kernel = gp.PerClass([kernel, KERNELS["periodic"], KERNELS["polynomial"]])
    weights, bias = case["weights"], case["bias"]
    mean = gp.ConstantMean(bias) if weights is None else gp.LinearMean(weights, bias)
    return gp.SVGP(kernel, gp.RobustMax(3), GPFLOW["Z"], mean_function=mean, **case["q"])


@pytest.mark.parametrize("case", GPFLOW["models"])
def test_mean_functions_and_a_kernel_for_each_class_agree_with_gpflow(case, tmp_path):
    polytome.save(gpflow_model(case), tmp_path / "m")
    model, X = polytome.load(tmp_path / "m"), GPFLOW["X"]
    ours = model.kl(), model.elbo(X, GPFLOW["y"]), *model.predict_latent(X)
    for own, theirs in zip(ours, case["expected"], strict=True):
        assert_allclose(own, theirs, rtol=1e-6, atol=1e-6)
    draws = np.asarray(gp.sample_posterior(model, X, 20_000))
    assert_allclose((draws.mean(axis=0) - ours[2]) / ours[3] ** 0.5, 0, atol=0.03)
    assert_allclose(draws.var(axis=0), ours[3], rtol=0.05)


@pytest.mark.parametrize("whiten", [True, False])
def test_each_class_learns_its_own_lengthscale(whiten):
    X = np.linspace(0, 1, 240)[:, None]
    y = np.where(np.sin(30 * X[:, 0]) > 0.6, 0, np.where(X[:, 0] < 0.5, 1, 2))
    kernel = gp.PerClass([gp.Matern32(4.0, 0.1) for _ in range(3)])
    model = gp.SVGP(kernel, gp.Softmax(3, n_points=16), X[::10], whiten=whiten)
    fitted = gp.fit_lbfgs(gp.freeze(model, "inducing_points"), X, y, max_steps=120).model
    wiggly, *smooth = (float(each.lengthscales) for each in fitted.kernel.kernels)
    assert 2 * wiggly < min(smooth)


def test_far_from_the_data_a_fitted_constant_mean_gives_the_base_rates(random):
    X, y = random.normal(size=(600, 1)), random.choice(3, 600, p=[0.7, 0.2, 0.1])
    kernel, mean = gp.freeze(gp.Matern52(0.01)), gp.ConstantMean([0, 0, 0])
    model = gp.SVGP(kernel, gp.Softmax(3, n_points=8), X[:5], mean_function=mean)
    fitted = gp.fit_lbfgs(model, X, y).model
    assert_allclose(fitted.predict_proba([[100.0]])[0], np.bincount(y) / 600, atol=0.02)


def test_greedy_points_are_the_pivots_of_lapacks_cholesky(random):
    X, kernel = random.normal(size=(300, 3)), gp.Matern32() + gp.Linear(0.1)
    pivots = dpstrf(np.asarray(kernel(X)))[1] - 1
    assert_allclose(gp.greedy_points(kernel, X, 25), X[pivots[:25]])
    assert len(gp.greedy_points(kernel + gp.White(0.1), np.repeat(X[:4], 5, axis=0), 10)) == 4


def test_kmeans_points_are_as_tight_as_scikit_learns(random):
    X = random.normal(size=(2000, 3)) + 5 * random.integers(3, size=(2000, 3))
    ours = cdist(X, gp.kmeans_points(X, 40), "sqeuclidean").min(axis=1).sum()
    assert ours < 1.1 * KMeans(40, n_init=1, random_state=0).fit(X).inertia_
    assert len(gp.kmeans_points(np.repeat(X[:4], 5, axis=0), 10)) == 4


def test_a_deep_kernel_learns_what_its_kernel_alone_cannot_and_is_saved(random, tmp_path):
    X = random.normal(size=(1000, 10))
    y = (np.sin(X.sum(axis=1) * 0.7) > 0).astype(int)

    def network(seed, **settings):
        return eqx.nn.MLP(10, 2, 16, 1, key=jax.random.key(seed), **settings)

    def fitted(kernel):
        model = gp.SVGP(kernel, gp.Bernoulli(), X[:16], q_diag=True)
        return gp.fit_adam(
            gp.freeze(model, "inducing_points"), X[:700], y[:700], max_steps=400
        ).model

    deep, plain = fitted(gp.Deep(network(0), gp.Matern52())), fitted(gp.Matern52(1.0, 3.0))
    right = [(m.predict_proba(X[700:]).argmax(axis=1) == y[700:]).mean() for m in (deep, plain)]
    assert right[0] > 0.9 > 0.8 > right[1]
    assert_allclose(deep.kernel.features(X), jax.vmap(deep.kernel.network)(jnp.asarray(X)))
    polytome.save(deep, tmp_path / "m")
    loaded = polytome.load(tmp_path / "m", classes=[network(5)])
    assert_allclose(loaded.predict_proba(X), deep.predict_proba(X))
    with pytest.raises(InputError, match="same sizes and activations"):
        polytome.load(tmp_path / "m", classes=[network(5, activation=jnp.tanh)])


@pytest.mark.parametrize("method", ["natural", "eigenbasis", "diagonal", "unwhitened"])
def test_conditioning_gives_what_a_fit_to_all_the_rows_does(method, random):
    X = np.append(random.uniform(0, 3, 90), random.uniform(5, 6, 10))[:, None]
    y = np.append((X[:90, 0] + random.normal(0, 0.4, 90) > 1.5), [2] * 10).astype(int)
    new, grid = [*range(84, 100)], np.linspace(0, 7, 50)[:, None]

    def fitted(rows, points):
        q = {"q_diag": method == "diagonal", "whiten": method != "unwhitened"}
        model = gp.SVGP(gp.freeze(gp.Matern52(6.0, 1.0)), gp.Softmax(3), points[:, None], **q)
        fit = (
            gp.fit_eigenbasis if method in ("eigenbasis", "diagonal") else gp.fit_natural_gradients
        )
        return fit(gp.freeze(model, "inducing_points"), X[rows], y[rows]).model

    before, whole = (
        fitted(slice(84), np.linspace(0, 3, 12)),
        fitted(slice(100), np.linspace(0, 6, 23)),
    )
    after = gp.condition(before, X[new], y[new]).model
    assert np.abs(before.predict_proba(grid) - whole.predict_proba(grid)).max() > 0.5
    assert_allclose(after.predict_proba(grid), whole.predict_proba(grid), atol=0.07)
    assert after.uncertainty([[5.5]]).epistemic < 0.3 * before.uncertainty([[5.5]]).epistemic


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gp.SVGP(gp.PerClass([gp.Linear()] * 2), gp.Softmax(3), [[0]]), "2 kernels for 3"),
        (lambda: gp.PerClass([gp.Linear()] * 2) + gp.White(), "outermost"),
        (lambda: gp.Periodic(gp.Linear()), "stationary"),
        (lambda: gp.Polynomial(2.5), "whole number"),
        (lambda: gp.Deep(gp.Linear(), gp.Linear()), "a network and then"),
        (
            lambda: gp.fit_eigenbasis(
                gp.SVGP(gp.Linear(), gp.Softmax(2), [[1]], mean_function=gp.ConstantMean(1)),
                [[0]],
                [0],
            ),
            "no mean function",
        ),
        (
            lambda: gp.SVGP(
                gp.Linear(), gp.Softmax(3), [[1]], mean_function=gp.ConstantMean([1, 2])
            ).predict_proba([[0]]),
            "each of 3",
        ),
        (
            lambda: gp.condition(
                gp.SVGP(gp.Linear(), gp.Softmax(2), [[1]]), np.ones((600, 1)), [0] * 600
            ),
            "limit",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
