import dataclasses
import importlib

import jax
import lightgbm
import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame, notes_frame
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from polytome import Classifier
from polytome.decisions.signals import evidence_of_signal, one_hot_rows
from polytome.families.forest import Forest, nodes_of
from polytome.families.linear import LinearFamily, LinearRecipe
from polytome.families.trees import TreeFamily
from polytome.inputs import Features


def mixed(n, random):
    shop = random.integers(60, size=n)
    frame = notes_frame(n, 0).assign(shop=[f"s{each}" for each in shop], size=random.normal(size=n))
    y = np.where(shop % 3 == 0, "chain", np.where(frame["size"] > 1, "large", frame.pop("label")))
    return frame, y


def test_a_forest_gives_lightgbms_own_scores(random):
    X = np.column_stack([random.normal(size=500), random.integers(-1, 2, (500, 2))])
    y = (X[:, 0] > 0) + (X[:, 1] * X[:, 2] > 0) * 1
    # The fourth class has no rows, so its trees are single leaves.
    settings = {"objective": "multiclass", "num_class": 4, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y), 12)
    nodes = nodes_of(booster.model_to_string(), 4, np.arange(3))
    forest = Forest(
        np.zeros((0, 0)), np.zeros(0), code_offsets=(), n_entries=3, n_places=0, **nodes
    )
    with jax.enable_x64(True):
        assert_allclose(forest(Features.of(X)), booster.predict(X, raw_score=True), atol=1e-5)


@pytest.mark.parametrize("kind", [TreeFamily, LinearFamily])
def test_the_merged_member_is_the_mean_of_the_folds(kind, random):
    @dataclasses.dataclass(frozen=True)
    class Apart(kind):
        def merged(self, members):
            return members

    X, y = mixed(900, random)
    one, several = (
        Classifier(families=[f()], folds=3, random_state=0).fit(X, y) for f in (kind, Apart)
    )
    assert len(one.fitted_.predictor.ensembles[0].members()) == 1
    assert {each.kind for each in one.schema_.columns} == {"text", "category", "number"}
    assert_allclose(one.predict_proba(X), several.predict_proba(X), atol=1e-5)
    assert one.score(X, y) >= one.fitted_.training.accuracy > 0.85


def test_the_linear_member_is_a_logistic_regression(random):
    X = random.integers(2, size=(400, 4))
    y = (X @ [1, -2, 0.5, 0] + random.normal(size=400) > 0).astype(int)
    family = LinearFamily(LinearRecipe(variance=100, most_total_variance=1e4))
    model = Classifier(families=[family], folds=1, random_state=0).fit(X, y).fitted_
    features = model.predictor.features(model.schema.read(model.schema.table(X))[0])
    logits = model.predictor.ensembles[0].members()[0](features)
    expected = LogisticRegression(alpha=1 / (400 * len(y))).fit(X, y).decision_function(X)
    assert_allclose(logits[:, 1] - logits[:, 0], expected, atol=0.02)


@pytest.mark.parametrize("family", ["trees", "linear"])
def test_no_label_leaks_through_words_or_codes(family, random):
    X, y = mixed(1500, random)
    X["shop"] = random.integers(400, size=1500)
    model = Classifier(families=family, text="note", categorical="shop", random_state=0)
    y = random.permutation(y)
    entropy = -np.log(pd.Series(y).map(pd.Series(y).value_counts(normalize=True))).mean()
    assert model.fit(X, y).fitted_.training.log_loss == pytest.approx(entropy, abs=0.015)


def test_trees_find_a_sharp_rule_for_the_default_blend(random):
    def tests(n):
        X = random.lognormal(0, 1.5, (n, 12))
        return X, np.where(X[:, 0] > 6, 1 + (X[:, 1] > 0.8), 0)

    model = Classifier(random_state=0).fit(*tests(2500))
    assert "boosted forest" in model.fitted_.training.families
    assert model.score(*tests(2000)) > 0.995


def test_without_openmp_the_other_families_still_fit(monkeypatch):
    def without(name, package=None, real=importlib.import_module):
        if name == "lightgbm":
            raise OSError("libomp.dylib not found")
        return real(name, package)

    monkeypatch.setattr(importlib, "import_module", without)
    with pytest.warns(UserWarning, match="brew install libomp"):
        model = Classifier(families=["trees", "linear"]).fit(fruit_frame(60, 0), "label")
    assert model.fitted_.training.families == ("linear model",)


def test_the_evidence_of_signal_is_a_standard_score_on_noise(random):
    rows = one_hot_rows(random.integers(100, size=500))
    scores = [
        evidence_of_signal(rows, random.choice(3, 500, p=[0.7, 0.2, 0.1])) for _ in range(400)
    ]
    assert abs(np.mean(scores)) < 0.2
    assert np.std(scores) == pytest.approx(1, abs=0.15)
