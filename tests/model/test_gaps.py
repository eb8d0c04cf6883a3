"""A blank or unseen value widens the probabilities by as much as its column matters."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from polytome import Classifier


def draw(n, seed, rare=0.5):
    """`deciding` and `helping` are independent given the class, and `twin` repeats `helping`."""
    random = np.random.default_rng(seed)
    y, noise = random.random(n) < rare, random.normal(size=(4, n))
    helping = y + noise[1]
    columns = {"deciding": 7 * y + noise[0], "helping": helping, "twin": helping + 0.05 * noise[2]}
    return pd.DataFrame(columns | {"idle": noise[3], "site": random.choice(list("abc"), n)}), y


@pytest.fixture(scope="module")
def model():
    return Classifier(folds=3, random_state=0).fit(*draw(1500, 0))


def test_blanking_the_deciding_column_gives_what_the_others_know(model):
    X = draw(500, 1)[0].assign(deciding=np.nan)
    frame = model.predict_frame(X)
    assert np.abs(frame["p_True"] - expit(X["helping"] - 0.5)).mean() < 0.08
    assert (frame["reason"] == "deciding is blank").mean() > 0.85
    assert (frame["decision"] == "unknown").mean() < 0.02


@pytest.mark.parametrize("change", [{"idle": np.nan}, {"twin": np.nan}, {"site": "new"}])
def test_a_column_that_adds_nothing_changes_nothing(model, change):
    X = draw(500, 1)[0]
    assert np.abs(model.predict_proba(X.assign(**change)) - model.predict_proba(X)).mean() < 0.002
    assert (model.decide(X.assign(**change)) == "accept").mean() > 0.95


def test_a_common_class_is_not_accepted_for_want_of_evidence():
    X, y = draw(1500, 0, rare=0.02)
    frame = Classifier(folds=2, random_state=0).fit(X, y).predict_frame(X.assign(deciding=np.nan))
    assert frame["p_True"].mean() == pytest.approx(0.02, abs=0.015)
    assert (frame["decision"] == "accept").mean() < 0.1


def test_a_common_blank_keeps_its_meaning_but_a_wholly_blank_row_is_unsure(random):
    y = np.arange(400) % 2
    X = pd.DataFrame({"test": np.where(y, np.nan, random.random(400)), "x": random.random(400)})
    X.loc[X.index % 10 == 0, "x"] = np.nan
    later = pd.DataFrame({"test": [np.nan] * 2, "x": [0.5, np.nan]})
    frame = Classifier(folds=2, random_state=0).fit(X, y).predict_frame(later)
    assert frame["reason"].tolist() == ["sure enough", "every value is blank or unseen"]
    assert frame["prediction"][0] == 1


def test_a_few_blanks_in_training_are_learned_only_if_they_mark_a_class():
    X, y = draw(1500, 0)
    X.loc[:14, "deciding"], X.loc[np.flatnonzero(y)[-15:], "idle"] = np.nan, np.nan
    model = Classifier(folds=2, random_state=0).fit(X, y)
    assert model.fitted_.predictor.gaps.learned[0, :4].tolist() == [False, False, False, True]
    assert (model.decide(draw(300, 1)[0].assign(deciding=np.nan)) == "accept").mean() < 0.15
