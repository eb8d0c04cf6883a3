import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.kernel_ridge import KernelRidge

from polytome.gp.mixing import Mixture, learn_mixture, left_out_error, left_out_residuals

GROUPS = np.array([0, 0, 0, 1, 2, 2, 3, 4, 5, 5, 6, 0])


def test_left_out_residuals_are_those_of_refitting(random):
    X, targets, weights = random.normal(size=(12, 5)), random.normal(size=(12, 3)), 1 + GROUPS / 3
    kernel = X @ X.T
    found = left_out_residuals(Mixture(np.ones(1), 0.4).precision(kernel, weights), targets, GROUPS)
    for held in (group == GROUPS for group in np.unique(GROUPS)):
        ridge = KernelRidge(alpha=0.4, kernel="precomputed")
        ridge.fit(kernel[~held][:, ~held] + 1, targets[~held], weights[~held])
        assert_allclose(found[held], targets[held] - ridge.predict(kernel[held][:, ~held] + 1))


def test_the_slope_agrees_with_finite_differences(random):
    X, Z, targets = (random.normal(size=(12, width)) for width in (20, 4, 3))

    def error(amount):
        precision = np.linalg.inv(X @ X.T + amount[0] * Z @ Z.T)
        return left_out_error(precision, targets, 1 + GROUPS / 3, GROUPS)

    expected = approx_fprime([0.5], lambda amount: error(amount)[0])
    assert_allclose((error([0.5])[1] * (Z @ Z.T)).sum(), expected, 1e-4)


def test_the_telling_kernel_wins_and_one_that_only_knows_the_groups_does_not(random):
    groups = np.arange(150) // 5
    targets = np.eye(3)[groups % 3] - 1 / 3
    telling = targets @ random.normal(size=(3, 40)) + 2 * random.normal(size=(150, 40))
    sets = telling, random.normal(size=(30, 40))[groups], random.normal(size=(150, 40))
    kernels = np.stack([X @ X.T / (X**2).sum(axis=1).mean() for X in sets])
    assert learn_mixture(kernels, targets, np.ones(150), groups).shares[0] > 0.6
    assert learn_mixture(kernels, targets, np.ones(150), np.arange(150)).shares[1] > 0.5
