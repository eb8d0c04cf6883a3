"""Each case of the shared awkward inputs, through the command line and the estimators."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polytome


@pytest.fixture
def case(shared, cli):
    def run(name, *options, status=0):
        folder = shared / "awkward" / name
        fitted = cli("fit", folder / "train.csv", "--target", "label", "-o", "m", *options)
        return fitted, cli("predict", "m", folder / "new.csv", "--keep", "label", status=status)

    return run


PREDICTABLE = [
    *("clean", "columns-reordered", "blank-only-later", "unseen-category", "labels-like-missing"),
    *("labels-like-numbers", "degenerate-columns"),
]


@pytest.mark.parametrize("name", [*PREDICTABLE, "european-export", "row-id"])
def test_every_prediction_is_the_label_as_it_was_spelled(case, name):
    frame = case(name)[1].frame
    assert frame["prediction"].tolist() == frame["label"].tolist()
    assert_allclose(frame.filter(regex="^p_").sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", PREDICTABLE)
def test_the_estimators_do_the_same_from_frames(shared, name):
    train, new = (
        pd.read_csv(
            shared / "awkward" / name / part,
            dtype={"label": str},
            keep_default_na=False,
            na_values="",
        )
        for part in ("train.csv", "new.csv")
    )
    model = polytome.Classifier(random_state=0).fit(train.drop(columns="label"), train["label"])
    assert model.predict(new).tolist() == new["label"].tolist()


def test_other_spellings_of_one_table_give_the_same_probabilities(case):
    clean = case("clean")[1].out
    assert case("columns-reordered")[1].out == case("european-export")[1].out == clean


def test_notes_and_refusals_name_their_subject(case, cli, shared):
    assert "lacks 'hue'" in case("column-missing", status=2)[1].err
    assert "values of 'grower' were unseen" in case("unseen-category")[1].err
    assert "--use 'id'" in case("row-id")[0].err
    assert "Left out" not in case("row-id", "--use", "id")[0].out
    one_class = cli("fit", shared / "awkward/one-class/train.csv", "-o", "m", status=2)
    assert "Two classes are needed" in one_class.err


def test_rare_classes_are_kept_and_named(cli, shared):
    notes = cli("fit", shared / "awkward/rare-classes/train.csv", "-o", "m").err
    facts = json.loads(cli("inspect", "m", "--json").out)
    assert sorted(facts["class_counts"]) == [1, 2, 50, 50]
    rare = [name for name, n in zip(facts["classes"], facts["class_counts"], strict=True) if n < 3]
    assert f"are missed: '{rare[0]}', '{rare[1]}'" in notes


def test_awkward_photos(cli, shared, hub):
    folder = shared / "awkward/photos"
    fitted = cli("fit", folder, "-o", "m", "--backbone", "timm/resnet18.a1_in1k")
    assert "cut-short.jpg" in fitted.err
    assert "24 images of 3 classes" in fitted.out
    frame = cli("predict", "m", folder).frame.set_index("file")
    assert frame.loc["2/cut-short.jpg", ["decision", "prediction"]].tolist() == ["unreadable", ""]
    frame = frame.drop("2/cut-short.jpg")
    assert frame["prediction"].tolist() == [name.split("/")[0] for name in frame.index]
    assert "RGB" in cli("inspect", "m").out
