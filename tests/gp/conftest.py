import json
from pathlib import Path

import jax
import numpy as np
import pytest

from polytome import gp


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def reference():
    """Computed with GPflow 2.11.2 in float64."""
    return json.loads((Path(__file__).parent / "gpflow.json").read_text())


@pytest.fixture
def example(reference):
    X, y = (np.array(reference["three_class_example"][name]) for name in "Xy")
    kernel = gp.Matern32() + gp.freeze(gp.White(variance=0.01))
    model = gp.SVGP(kernel, gp.RobustMax(3), inducing_points=X[::5], whiten=True, q_diag=True)
    return gp.freeze(model, "inducing_points"), X, y
