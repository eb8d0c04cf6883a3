import numpy as np
import pytest
from numpy.testing import assert_allclose

from polytome import gp

KERNELS = {
    "matern12": gp.Matern12,
    "matern32": gp.Matern32,
    "matern52": gp.Matern52,
    "squared_exponential": gp.SquaredExponential,
}
LIKELIHOODS = {
    "softmax": gp.Softmax,
    "robustmax": gp.RobustMax,
    "bernoulli": lambda _: gp.Bernoulli(),
}


@pytest.mark.parametrize("index", range(7))
def test_numbers_agree_with_gpflow(reference, index):
    case = reference["cases"][index]
    kernel = KERNELS[case["kernel"]](case["variance"], case["lengthscales"])
    model = gp.SVGP(
        kernel + gp.White(case["white_variance"]),
        LIKELIHOODS[case["likelihood"]](case["n_classes"]),
        case["Z"],
        **{name: case[name] for name in ("whiten", "q_diag", "q_mu", "q_sqrt")},
    )
    expected, sampled = case["expected"], case["likelihood"] == "softmax"
    mean, variance = model.predict_latent(case["X_new"])
    probabilities = np.asarray(model.predict_proba(case["X_new"]))
    assert_allclose(model.kl(), expected["kl"], rtol=0, atol=1e-6)
    assert_allclose(mean, expected["latent_mean"], rtol=0, atol=1e-6)
    assert_allclose(variance, expected["latent_variance"], rtol=0, atol=1e-6)
    assert_allclose(model.elbo(case["X"], case["y"]), expected["elbo"], 0.02 if sampled else 1e-6)
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-12)
    shown = probabilities[:, 1:] if case["likelihood"] == "bernoulli" else probabilities
    assert_allclose(shown, expected["probabilities"], rtol=0, atol=0.01 if sampled else 2e-3)


def test_three_class_example_starts_and_ends_where_gpflow_does(example):
    model, X, y = example
    assert float(model.elbo(X, y)) == pytest.approx(-506.7604, abs=1e-4)
    fit = gp.fit_lbfgs(model, X, y)
    assert fit.model.elbo(X, y) >= -62.45
    assert float(fit.model.kernel.kernels[0].lengthscales) == pytest.approx(0.174, abs=0.005)
    assert float(fit.model.kernel.kernels[1].variance) == pytest.approx(0.01)
    assert_allclose(fit.model.inducing_points, X[::5])
    assert_allclose(fit.history[[0, -1]], [-506.7604, fit.model.elbo(X, y)], atol=1e-3)
    assert fit.converged
