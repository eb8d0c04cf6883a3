import copy
import threading

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import fruit_frame
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss

import polytome
from polytome import Classifier, GPClassifier, InputError, MLPClassifier, gp
from polytome.model import predictor
from polytome.nn import training
from polytome.training import recipes
from polytome.training.splits import Relations, default_split, linked_groups


def test_shuffled_labels_score_chance_out_of_fold(random):
    models = [
        Classifier(random_state=seed).fit(random.normal(size=(150, 100)), np.arange(150) % 3)
        for seed in range(3)
    ]
    assert np.mean([model.fitted_.training.accuracy for model in models]) < 1 / 3 + 0.07
    assert np.mean([model.fitted_.training.log_loss for model in models]) > np.log(3) - 0.03
    assert all((model.fitted_.promise.thresholds.accept > 1).all() for model in models)


@pytest.mark.parametrize("how", ["repeats", "groups"])
def test_related_rows_cannot_vouch_for_each_other(how, random):
    X, y = np.repeat(random.normal(size=(60, 5)), 4, axis=0), np.repeat(np.arange(60) % 2, 4)
    groups = None
    if how == "groups":
        X, groups = X + 0.01 * random.normal(size=X.shape), np.repeat(np.arange(60), 4)
    assert Classifier(random_state=0).fit(X, y, groups=groups).fitted_.training.accuracy < 0.7


def test_folds_are_stratified_and_keep_groups_whole(random):
    labels = np.repeat([0, 1, 2], [300, 100, 20])
    groups = linked_groups(np.arange(420) // 2, np.where(labels == 2, -1, np.arange(420)))
    split = default_split(labels, Relations(groups, groups, groups, True), 5, False, 0)
    fold = np.full(420, -1)
    for number, (train, held_out, _) in enumerate(split.folds):
        assert sorted([*train, *held_out]) == list(range(420))
        fold[held_out] = number
    assert (fold[:400:2] == fold[1:400:2]).all()
    assert np.bincount(fold[labels == 1]).tolist() == [20] * 5
    assert split.blocked_classes == (2,)
    assert fold[labels == 2].tolist() == np.repeat(range(5), 4).tolist()


def test_probabilities_approach_the_true_ones(random):
    X = random.normal(size=(2500, 3))
    logits = np.column_stack([2 * X[:, 0], X[:, 1] ** 2 - 1, 0 * X[:, 2]])
    truth = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    model = Classifier(random_state=0).fit(X[:1500], y[:1500])
    assert np.abs(model.predict_proba(X[1500:]) - truth[1500:]).mean() < 0.04


def test_labels_in_any_form_give_the_same_model(fruit):
    X, codes = fruit[0], np.arange(300) % 3
    forms = [
        np.eye(3)[codes],
        codes + 1,
        np.array([-1, 0, 7])[codes],
        list(fruit[1]),
        pl.Series(codes),
    ]
    expected = MLPClassifier(epochs=3, folds=2, random_state=0).fit(X, codes).predict_proba(X)
    for y in forms:
        model = MLPClassifier(epochs=3, folds=2, random_state=0).fit(X, y)
        assert (model.predict_proba(X) == expected).all()
        assert model.score(X, y) == (expected.argmax(axis=1) == codes).mean()


def test_a_row_gets_the_same_answer_alone_or_in_any_batch(fruit_model):
    X = fruit_frame(700, seed=5, spread=4)
    whole = fruit_model.predict_proba(X)
    assert_allclose(whole.sum(axis=1), 1)
    for rows in ([3], range(20), range(699, -1, -1)):
        assert_allclose(fruit_model.predict_proba(X.iloc[list(rows), ::-1]), whole[rows], atol=1e-9)
    assert fruit_model.predict_proba(X[:0]).shape == fruit_model.predict_set(X[:0]).shape == (0, 3)


def test_many_sizes_share_a_few_compilations(fruit_model, fruit):
    before = predictor._run._cache_size()
    for n in range(1, 300, 13):
        fruit_model.predict(fruit[0][:n])
    assert predictor._run._cache_size() - before <= 3
    before = training._run._cache_size()
    for n, columns, classes in ((50, 2, 2), (90, 7, 5), (400, 11, 3)):
        MLPClassifier(epochs=1, folds=2).fit(
            np.random.default_rng(0).random((n, columns)), np.arange(n) % classes
        )
    assert training._run._cache_size() - before <= 1


def test_the_hosts_precision_changes_nothing_and_is_left_alone(fruit, fruit_model):
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        model = Classifier(random_state=0).fit(*fruit)
    assert (model.predict_proba(fruit[0]) == fruit_model.predict_proba(fruit[0])).all()


def test_as_many_rows_as_classes():
    model = Classifier(random_state=0).fit([[0.0], [1.0], [2.0]], ["a", "b", "c"])
    assert model.predict([[0.0], [2.0]]).tolist() == ["a", "c"]
    with pytest.warns(UserWarning, match="takes at least 22"):
        assert model.decide([[0.0]]).tolist() == ["unsure"]


def test_a_hundred_classes(random):
    y = np.arange(1500) % 120
    X = 4 * random.normal(size=(120, 8))[y] + random.normal(size=(1500, 8))
    assert (
        Classifier(folds=2, random_state=0).fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.9
    )


def test_a_large_category_is_learned_without_a_wide_matrix(random):
    level = random.integers(600, size=6000)
    X = pd.DataFrame({"shop": [f"s{n}" for n in level], "noise": random.random(6000)})
    y = random.integers(3, size=600)[level]
    model = MLPClassifier(folds=3, random_state=0).fit(X[:5000], y[:5000])
    assert len(model.fitted_.layout.roles) < 20
    assert model.score(X[5000:], y[5000:]) > 0.95


def test_ten_times_the_training_is_no_worse(random):
    X = random.normal(size=(3000, 6))
    y = (X[:, 0] + random.logistic(size=3000) > 0).astype(int)
    models = (
        MLPClassifier(epochs=n, folds=3, random_state=0).fit(X[:500], y[:500]) for n in (100, 1000)
    )
    usual, long = (log_loss(y[500:], model.predict_proba(X[500:])) for model in models)
    assert long < usual + 0.02


def test_class_weight_scales_the_calibrated_probabilities_once(fruit, fruit_model):
    X = fruit_frame(200, seed=3, spread=5)
    X = X[fruit_model.decide(X) != "unknown"]  # Theirs fade afterwards.
    weighted = Classifier(class_weight={"lime": 5}, random_state=0).fit(*fruit).predict_proba(X)
    expected = fruit_model.predict_proba(X) * [1, 5, 1]
    assert_allclose(weighted, expected / expected.sum(axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize("kind", [MLPClassifier, GPClassifier])
def test_sample_weight_moves_the_odds(kind, random):
    X, y = random.normal(size=(600, 2)), np.arange(600) % 2
    model = kind(random_state=0).fit(X, y, sample_weight=np.where(y, 3, 1))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.75, abs=0.04)


def test_large_data_gets_one_holdout(monkeypatch, fruit):
    monkeypatch.setattr(recipes, "LARGE_ROWS", 100)
    model = Classifier(random_state=0).fit(*fruit)
    assert (model.fitted_.training.folds, len(model.out_of_fold_.rows)) == (1, 25)
    assert model.fitted_.training.accuracy == 1


def test_decisions_tell_clear_doubtful_and_foreign_rows_apart(fruit_model):
    X = pd.DataFrame(
        {"weight_g": [190, 90, 900], "hue": [30, 75, 30], "grower": "Côte", "ripe": True}
    )
    assert fruit_model.decide(X, unknown_rate=0)[1] == "unsure"
    assert fruit_model.decide(X)[[0, 2]].tolist() == ["accept", "unknown"]
    with pytest.warns(UserWarning, match="About 2,100 more"):
        assert "accept" not in fruit_model.decide(X, max_error=0.001)


def test_a_giveaway_column_is_pointed_out(random):
    y = np.arange(200) % 4
    X = pd.DataFrame({"size": y + random.normal(size=200), "bin": np.array(list("wxyz"))[y]})
    (note,) = MLPClassifier(epochs=1, folds=2).fit(X, y).fitted_.training.notes
    assert "gives the label away: 'bin'." in note


def test_calibrating_on_shifted_data_certifies_and_keeps_its_promise(fruit_model):
    fresh, later = fruit_frame(4000, seed=7, spread=4), fruit_frame(8000, seed=8, spread=4)
    with pytest.warns(UserWarning, match="Accuracy has fallen"):
        model = copy.copy(fruit_model).calibrate(fresh, fresh["label"], max_error=0.03)
    result, decisions = model.certification_, model.decide(later)
    assert (result.tempering_items, result.certifying_items) == (1000, 3000)
    assert (model.fitted_.evidence.basis, fruit_model.fitted_.evidence.basis) == (
        "certified",
        "estimated",
    )
    assert (model.predict(later) != later["label"])[decisions == "accept"].mean() < 0.033
    assert (decisions == "accept").mean() == pytest.approx(result.accepted_after, abs=0.03)
    assert (decisions == "unknown").mean() < 0.02
    before, after = (
        log_loss(later["label"], each.predict_proba(later)) for each in (fruit_model, model)
    )
    assert after < before


def test_calibration_refuses_training_rows_and_names_new_classes(fruit_model, fruit):
    with pytest.raises(InputError, match="No item is new"):
        copy.copy(fruit_model).calibrate(*fruit)
    fresh = fruit_frame(90, seed=9).replace({"lime": "kiwi"})
    with pytest.warns(UserWarning) as notes:
        model = copy.copy(fruit_model).calibrate(fresh, fresh["label"])
    assert "lacks 'kiwi'" in str(notes[0].message)
    assert model.certification_.accuracy == pytest.approx(2 / 3)


def test_a_single_uncalibrated_gp_is_exactly_its_model():
    X, y = load_wine(return_X_y=True, as_frame=True)
    settings = {"folds": 1, "calibration": False, "n_inducing": 10**6, "random_state": 0}
    model = GPClassifier(**settings).fit(X, y)
    assert model.model_.inducing_points.shape == (178, 13)
    assert_allclose(model.model_inputs(X), (X - X.mean()) / X.std(ddof=0))
    with jax.enable_x64(True):
        assert_allclose(
            model.model_.predict_proba(model.model_inputs(X)), model.predict_proba(X), atol=1e-9
        )
    assert (model.predict_latent(X)[0].argmax(axis=1) == y).all()
    lengths = np.asarray(model.model_.kernel.lengthscales) * X.std(ddof=0)
    assert model.lengthscales_ == pytest.approx(lengths.to_dict(), rel=1e-4)
    rescaled = GPClassifier(**settings).fit(X.assign(hue=1000 * X["hue"]), y)
    assert rescaled.lengthscales_["hue"] == pytest.approx(
        1000 * model.lengthscales_["hue"], rel=0.01
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "matern12", "folds": 1},
        {"kernel": gp.Matern32() + gp.Linear(), "likelihood": "robustmax", "folds": 2},
        {"kernel": gp.SquaredExponential(9.0, 2.0), "inference": "eigenbasis", "folds": 2},
        {"likelihood": "bernoulli", "inference": "natural", "folds": 1, "calibration": False},
        {"inference": "adam", "folds": 1, "calibration": False},
        {"likelihood": "bernoulli", "inference": "mcmc", "folds": 1, "calibration": False},
    ],
    ids=range(6),
)
def test_each_gp_choice_learns_saves_and_loads(settings, fruit, tmp_path):
    X, y = fruit[0][:60][["weight_g", "hue"]], fruit[1][:60] == "lime"
    model = GPClassifier(n_inducing=8, max_steps=60, random_state=0, **settings).fit(X, y)
    assert model.score(X, y) > 0.95
    assert set(model.lengthscales_) == set(X)
    model.save(tmp_path / "gp.polytome")
    assert (
        polytome.load(tmp_path / "gp.polytome").predict_proba(X) == model.predict_proba(X)
    ).all()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (MLPClassifier(activation="swoosh"), "activation must be one of"),
        (MLPClassifier((0,)), "layer's size"),
        (MLPClassifier(epochs=-1), "epochs"),
        (GPClassifier(likelihood="bernoulli"), "for 2 classes"),
        (GPClassifier(likelihood="robustmax", inference="eigenbasis"), "needs a Softmax"),
        (Classifier(max_error=5), "between 0 and 1"),
        (Classifier(max_error={"kiwi": 0.1}), "'kiwi'"),
        (Classifier(class_weight={"kiwi": 2}), "'kiwi'"),
        (Classifier(ignore=["colour"]), "no column 'colour'"),
    ],
)
def test_bad_settings_name_their_cause(model, cause, fruit):
    with pytest.raises(InputError, match=cause):
        model.fit(*fruit)


def test_a_table_of_few_combinations_is_learned_and_can_be_certified(random):
    def draw(n):
        level = random.integers(12, size=n)
        X = pd.DataFrame({"shop": [f"s{each}" for each in level], "open": random.random(n) < 0.5})
        return X, np.where(random.random(n) < 0.01, 0, level % 3)

    train, fresh = draw(600), draw(400)
    model = Classifier(random_state=0).fit(*train)
    assert model.fitted_.training.accuracy > 0.97
    with pytest.raises(InputError, match="repeat the training rows"):
        model.calibrate(*train)
    assert model.calibrate(*fresh).certification_.certifying_items == 400
    assert set(model.decide(fresh[0])) == set(model.decide(fresh[0][:1])) == {"accept"}


def test_an_interrupted_fit_stops_its_members(fruit):
    def interrupt(_task, done, _total):
        if done:
            raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        Classifier(epochs=1e9, families=["gp", "network"]).fit(*fruit, progress=interrupt)
    assert threading.active_count() == before
