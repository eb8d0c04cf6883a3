"""Only fresh, unrelated items count as evidence; and what fresh ones teach a model."""

import copy
import io

import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame
from PIL import Image

import polytome
from benchmarks import promises
from benchmarks.simulation import DEFECTS, EVEN, Line
from polytome import InputError, MLPClassifier, report

QUICK = {"folds": 3, "random_state": 0}


def test_rare_defects_do_not_pass_as_good():
    defects, good = promises.passing_as_good(5000, 0)
    assert defects <= 0.15
    assert good >= 0.65


def test_calibrating_learns_the_lines_mix_and_costs_come_near_the_least():
    before, after, cost = promises.over_the_best_possible(0)
    assert before > 1.5
    assert max(after, cost) < 1.1


def test_a_stated_mix_applies_bayes_rule(fruit_model):
    X = fruit_frame(30, 5, spread=5)
    expected = fruit_model.predict_proba(X) * [0.1, 0.1, 0.8]
    frame = fruit_model.predict_frame(X, class_mix={"orange": 0.8})
    np.testing.assert_allclose(frame.filter(regex="^p_"), expected / expected.sum(axis=1)[:, None])


@pytest.mark.parametrize("how", ["groups", "repeats", "repeats of a number and a flag"])
def test_few_patients_or_repeated_rows_earn_no_promise(how, random):
    X, y, groups = Line(EVEN, 8, 25).items(400, random)
    if how != "groups":
        X, y, groups = np.tile(X[::25], (10, 1)), np.tile(y[::25], 10), None
        X[:, 1] = X[:, 1] > 4 if "flag" in how else X[:, 1]
    model = MLPClassifier(**QUICK).fit(X, y, groups=groups)
    assert "accept" not in model.decide(X)
    assert f"The {len(y)} labelled items count as 16" in model.fitted_.promise.notes[0]


def test_calibrate_counts_a_group_once_and_leaves_out_those_of_training(random):
    def patients(n, first):
        X, y, groups = Line(EVEN, 8, 5).items(5 * n, random)
        return pd.DataFrame(X).add_prefix("x").assign(patient=groups + first, label=y)

    model = MLPClassifier(**QUICK).fit(patients(60, 0), "label", groups="patient")
    certified = copy.copy(model).calibrate(fresh := patients(110, 50), "label")
    assert "50 of these 550 items belong to groups" in certified.certification_.notes[0]
    assert (len(certified.fitted_.evidence), certified.fitted_.evidence.independent()) == (500, 100)
    said = " ".join(report.evaluate(certified, fresh, "label").notes)
    assert "550 of these 550 items certified the model" in said
    assert "50 of these 550 items belong to groups" in said
    nameless = model.calibrate(patients(60, 500).drop(columns="patient"), "label")
    assert "Training had groups" in nameless.certification_.notes[0]


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_training_rows_of_one_number_and_one_flag_do_not_certify(decimals, random):
    def draw():
        X = np.column_stack([random.normal(size=400).round(decimals), random.random(400) < 0.5])
        return X, X[:, 0] > 0

    model = MLPClassifier(**QUICK).fit(*(train := draw()))
    with pytest.raises(InputError, match=r"No item is new|repeat the training rows"):
        model.calibrate(train[0][:-1], train[1][:-1])
    assert model.calibrate(*draw()).certification_.certifying_items >= 390


@pytest.mark.parametrize("n_rows", [300, 4000])
def test_training_rows_with_fewer_decimals_do_not_certify(n_rows, random):
    X, y, _ = Line((0.2,) * 5, 3).items(n_rows, random)
    model = MLPClassifier(epochs=1, **QUICK).fit(X, y)
    with pytest.raises(InputError, match="near copies"):
        model.calibrate(X.round(2), y)


def test_photos_saved_again_are_not_fresh_and_crops_count_once(shared):
    def some(part, step):
        paths = sorted((shared / "data/images/trashnet" / part).glob("*/*"))[::step]
        return [Image.open(p).convert("RGB") for p in paths], [p.parent.name for p in paths]

    def saved_again(photo):
        photo.save(content := io.BytesIO(), "JPEG", quality=80)
        return Image.open(content)

    (train, labels), (fresh, fresh_labels) = some("train", 16), some("test", 30)
    model = polytome.ImageClassifier(random_state=0).fit(train, labels)
    crops = [
        fresh[0].crop((x, y, x + 270, y + 200)) for x in (0, 9, 18, 27) for y in (0, 8, 16, 24)
    ]
    photos = [*map(saved_again, train[:8]), *crops, *fresh]
    model.calibrate(photos, labels[:8] + fresh_labels[:1] * 16 + fresh_labels)
    assert f"8 of these {len(photos)} items are near copies" in model.certification_.notes[0]
    assert model.fitted_.evidence.independent() == len(fresh)


@pytest.fixture(scope="module")
def defects_model():
    X, y, _ = Line(DEFECTS, 3).items(5000, np.random.default_rng(0))
    return MLPClassifier(**QUICK).fit(X, y)


def test_calibrating_on_good_items_alone_keeps_the_defects_protected(defects_model, random):
    X, y, _ = Line(DEFECTS, 3).items(20_000, random)
    model = copy.copy(defects_model).calibrate(X[y == 0][:500], [0] * 500)
    passed = (model.decide(X) == "accept") & (model.predict(X) == 0)
    assert passed[y > 0].mean() < 0.12
    assert passed[y == 0].mean() > 0.7


def test_a_balanced_sample_of_a_stated_mix_raises_no_alarm(defects_model, random):
    (X, y, _), later = (Line(EVEN, 3).items(1500, random) for _ in range(2))
    model = copy.copy(defects_model).calibrate(X, y, class_mix={0: 0.96})
    assert not any("fallen" in note for note in model.certification_.notes)
    findings = report.evaluate(model, *later[:2])
    assert findings.metrics.in_stated_mix[1] < 0.01 < findings.metrics.accepted_error
    assert not any("broken" in each for each in findings.broken_promises)


def test_parts_that_were_measured_many_times_count_once(defects_model, random):
    X, y, _ = Line(DEFECTS, 3).items(30, random)
    again = np.tile(X, (30, 1)) + 1e-3 * random.normal(size=(900, 2))
    model = copy.copy(defects_model).calibrate(again, np.tile(y, 30))
    assert model.fitted_.evidence.independent() == 30
