import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame
from scipy import stats

import polytome
from polytome.decisions.differences import paired
from polytome.report import compare


def fitted(frame, **settings):
    return polytome.Classifier(families=["linear"], random_state=0, **settings).fit(frame, "label")


@pytest.fixture(scope="module")
def train():
    return fruit_frame(600, 0, spread=2)


@pytest.fixture(scope="module")
def models(train):
    """One that knows no limes, and one that knows all three."""
    return fitted(train[train["label"] != "lime"]), fitted(train)


def test_the_interval_is_the_paired_t_interval_and_related_items_count_once(random):
    old, new = random.normal(size=(2, 500))
    found = paired(old, new, np.arange(500), 0, 0, 1)
    np.testing.assert_allclose(found.interval, stats.ttest_rel(new, old).confidence_interval())
    repeated = paired(old.repeat(7), new.repeat(7), np.arange(500).repeat(7), 0, 0, 1)
    np.testing.assert_allclose(repeated.interval, found.interval)


@pytest.mark.parametrize(("n", "error"), [(10, 0.3), (60, 0.02), (400, 0.1)])
def test_equally_good_models_are_seldom_called_different(n, error, random):
    draws = random.random((2000, 2, n)) < error
    called = [paired(*pair, np.arange(n), 0, 1, 1).direction != 0 for pair in draws]
    assert np.mean(called) <= 0.055


def test_models_with_other_classes_are_scored_as_by_hand(models, train):
    fresh, costs = fruit_frame(300, 1, spread=2), {"*": {"*": 10}, "look": 1}
    found = compare(*models, pd.concat([fresh, train[:50]]), "label", costs=costs)
    right = [model.predict(fresh) == fresh["label"].to_numpy() for model in models]
    accepted = [model.decide(fresh) == "accept" for model in models]
    assert (found.verdict, found.items) == ("better", 300)
    assert {each.item for each in found.mended} == {*np.flatnonzero(right[1] & ~right[0]) + 1}
    assert len(found.broken) == (right[0] & ~right[1]).sum()
    expected = {
        "error": [1 - own.mean() for own in right],
        "accepted": [own.mean() for own in accepted],
        "cost": [np.where(a, 10 * ~r, 1).mean() for a, r in zip(accepted, right, strict=True)],
    }
    for name, values in expected.items():
        assert [found.differences[name].old, found.differences[name].new] == pytest.approx(values)


def test_a_model_that_accepts_nothing_is_worse_and_a_reckless_one_is_no_better(models, train):
    fresh = fruit_frame(600, 1, spread=2)
    found = compare(models[1], fitted(train, max_error=0.0001), fresh, "label")
    assert (found.verdict, found.reasons) == ("worse", ("It sorts less alone.",))
    hard, fresh = fruit_frame(600, 0, spread=6), fruit_frame(600, 1, spread=6)
    reckless = fitted(hard, max_error=0.5, max_miss=1)
    assert compare(fitted(hard), reckless, fresh, "label").verdict == "worse"


def test_the_exit_status_gates_a_deployment(models, train, cli):
    for name, model in zip(("old", "new"), models, strict=True):
        model.save(name)
    fresh = fruit_frame(600, 1, spread=2)
    fresh.loc[0, "label"] = "<b>lime"
    for name, frame in {"fresh": fresh, "few": fresh[1:3], "train": train}.items():
        frame.to_csv(f"{name}.csv", index=False)
    assert "The new model is better." in cli("compare", "old", "new", "fresh.csv").out
    worse = cli("compare", "new", "old", "fresh.csv", "--json", "--report", "r.html", status=1)
    assert json.loads(worse.out)["error"]["interval"][0] > 0.2
    page = Path("r.html").read_text()
    assert "The new model is worse." in page
    assert "&lt;b&gt;lime" in page
    assert "about the same" in cli("compare", "new", "new", "fresh.csv").out
    assert "too few items" in cli("compare", "old", "new", "few.csv", status=3).out
    assert "none can judge" in cli("compare", "old", "new", "train.csv", status=2).err
