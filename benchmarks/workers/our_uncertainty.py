from pathlib import Path

import jax
import numpy as np
from sklearn.datasets import load_wine, make_circles

import polytome
from benchmarks.workers import shared
from polytome import gp

_ROWS = 100


def _problem(name, tables):
    """Training rows, their classes, and rows to predict."""
    random = np.random.default_rng(0)
    if name == "three classes":
        return *shared.three_classes(), np.linspace(-0.3, 1.3, 200)[:, None]
    if name == "rings":
        return *make_circles(_ROWS, noise=0.15, factor=0.5, random_state=0), random.uniform(
            -2, 2, (200, 2)
        )
    X, y = (
        load_wine(return_X_y=True) if name == "wine" else shared.load_table(Path(tables, name))[:2]
    )
    X, order = np.asarray(X, float), random.permutation(len(y))
    return X[order[:_ROWS]], y[order[:_ROWS]], X[order[_ROWS : 3 * _ROWS]]


def beside_nuts(name, tables):
    """NUTS samples the latents at every training row, under the kernel that the fit learned."""
    X, y, X_new = _problem(name, tables)
    fast = polytome.GPClassifier(folds=1, calibration=False, random_state=0).fit(X, y)
    own, labels = fast.model_, np.searchsorted(fast.classes_, y)
    likelihood = gp.Softmax(len(fast.classes_), n_points=8)
    with jax.enable_x64(True):
        model = gp.SVGP(gp.freeze(own.kernel), likelihood, own.inducing_points, jitter=own.jitter)
        run = gp.fit_mcmc(model, fast.model_inputs(X), labels, chains=2, warmup=200, draws=600)
        new = fast.model_inputs(X_new)
        exact = run.model.predict_latent(new)[1], run.model.uncertainty(new).epistemic
    return {
        "deviations": np.sqrt([fast.predict_latent(X_new)[1], exact[0]]),
        "epistemic": [fast.uncertainty(X_new).epistemic, exact[1]],
        "variance": float(own.kernel.variance),
        "r_hat": run.largest_r_hat,
    }


def left_out(data, label, model):
    X, y, X_test, is_new = shared.without_class(data, label)
    fitted = getattr(polytome, model)(random_state=0).fit(X, y)
    return {"epistemic": fitted.uncertainty(X_test).epistemic, "is_new": is_new}
