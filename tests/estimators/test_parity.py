"""Python and the command line do the same things, with the same checks and notes."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import draw_photos, fruit_frame, save_photos
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit, cross_val_score

import polytome
from polytome import GPClassifier, ImageClassifier, InputError, MLPClassifier, Note, report
from polytome.errors import for_command_line

QUICK = {"folds": 2, "random_state": 0}


def notes_of(function, *arguments):
    with pytest.warns(Note) as caught:
        result = function(*arguments)
    assert {each.filename for each in caught if each.category is Note} == {__file__}
    return result, [str(each.message) for each in caught if each.category is Note]


def test_an_awkward_export_gives_the_same_model_notes_and_predictions(cli):
    frame = fruit_frame(120, 0, spread=3).sort_values("label", ignore_index=True)
    frame = frame.assign(id=range(120), farm="A", crate=np.arange(120) % 40, w=[0.5, 1.5] * 60)
    frame.loc[7, "label"] = None
    frame.to_csv("t.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    columns = ["--target", "label", "--weight", "w", "--group", "crate"]
    fitted = cli("fit", "t.csv", "-o", "m", "--model", "mlp", "--folds", 2, *columns)

    table, on_reading = notes_of(polytome.read, "t.csv")
    model, on_fitting = notes_of(MLPClassifier(**QUICK).fit, table, "label", "w", "crate")
    said = [f"Note: {for_command_line(note)}" for note in (*on_reading, *on_fitting)]
    assert said == [line for line in fitted.err.splitlines() if line.startswith("Note")][1:]
    assert "To keep it: `use=['id']`" in "".join(on_fitting)
    assert [each.name for each in model.schema_.columns] == ["weight_g", "hue", "grower", "ripe"]

    written = pl.read_csv(io.StringIO(cli("predict", "m", "t.csv", "--keep", "farm").out))
    ours = model.predict_frame(table, keep="farm")
    pd.testing.assert_frame_equal(ours.to_pandas(), written.to_pandas(), atol=1e-6)
    by_hand = MLPClassifier(ignore=["w", "crate"], **QUICK)
    by_hand.fit(frame.drop(columns="label"), frame["label"], frame["w"], frame["crate"])
    assert_allclose(by_hand.predict_proba(frame), model.predict_proba(table))


def test_the_weight_column_moves_the_odds_and_must_hold_weights(cli, random):
    y = np.arange(600) % 2
    frame = pd.DataFrame({"x": random.normal(size=600), "w": np.where(y, 3, 1), "label": y})
    frame.to_csv("t.csv", index=False)
    cli("fit", "t.csv", "-o", "m", "--model", "mlp", "--weight", "w")
    assert cli("predict", "m", "t.csv").frame["p_1"].mean() == pytest.approx(0.75, abs=0.04)
    frame.assign(w=frame["w"].mask(frame.index == 4)).to_csv("t.csv", index=False)
    assert "row 5, column 'w'" in cli("fit", "t.csv", "-o", "m", "--weight", "w", status=2).err


def test_python_has_the_guards_and_notes(fruit, fruit_model):
    X, y = fruit
    with pytest.raises(InputError, match="looks like a measurement"):
        MLPClassifier().fit(X, (100 * X["hue"]).round())
    assert (
        "300 of these 300 items were trained on"
        in notes_of(report.evaluate, fruit_model, X, y)[1][-1]
    )
    assert "2 values of 'grower'" in notes_of(fruit_model.predict, X[:2].assign(grower="new"))[1][0]
    kept = MLPClassifier(use="id", epochs=1, **QUICK).fit(X.assign(id=range(300)), y)
    assert kept.schema_.left_out == ()


def test_predict_frame_follows_the_frame_and_the_labels(fruit):
    X, y = fruit[0].set_axis(range(1000, 1300)), np.arange(300) % 3 + 5
    model = MLPClassifier(**QUICK).fit(X, y)
    frame = model.predict_frame(X.assign(row=1, decision=2), ["row", "decision"], coverage=0.999)
    assert list(frame)[:4] == ["row", "input_row", "input_decision", "prediction"]
    assert (frame.index == X.index).all()
    assert (frame["prediction"] == y).all()
    assert frame["candidates"].str.len().eq(5).all()
    assert model.predict_frame(X[:0]).shape == (0, 10)


def test_what_read_gives_can_be_cut_up_typed_and_cross_validated(tmp_path):
    frame = fruit_frame(60, 0).assign(day=pd.date_range("2024-01-01", periods=60, unit="us"))
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    table = polytome.read(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(table.to_pandas(), frame)
    assert table.drop("label").shape == table.drop(columns=["label"]).shape == (60, 5)
    assert list(table[["hue", "label"]][:3]) == ["hue", "label"]
    y = table.pop("label")
    assert "label" not in table
    assert cross_val_score(MLPClassifier(ignore="day", **QUICK), table, y, cv=2).min() > 0.9
    with pytest.raises(InputError, match="decimal must be"):
        polytome.read(tmp_path / "t.csv", decimal=",")


def test_class_folders_give_the_same_model_and_findings(cli, tmp_path):
    save_photos(tmp_path / "photos", *draw_photos(45, 0))
    Path("photos/lime/broken.png").touch()
    options = ["--features", "colour", "--model", "gp", "--folds", 2, "--json"]
    printed = cli("fit", "photos", "-o", "m", *options).out
    table = polytome.read("photos")
    model = ImageClassifier("colour", "gp", **QUICK).fit(table, table["label"])
    assert f'"log_loss": {report.out_of_fold(model, table).metrics.log_loss}' in printed
    ours, written = model.predict_frame(table), cli("predict", "m", "photos").frame
    assert ours["file"].to_list() == written["file"].tolist()
    assert ours["decision"].to_list() == written["decision"].tolist()
    assert "unreadable" in ours["decision"]


def test_the_settings_of_a_classifier_on_photos_are_used():
    images, labels = draw_photos(60, 0, side=8)
    settings = {"class_weight": {"lime": 9}, "max_error": 0.2, "coverage": 0.8, **QUICK}
    inner = ImageClassifier("colour", GPClassifier(**settings)).fit(images, labels)
    outer = ImageClassifier("colour", GPClassifier(), **settings).fit(images, labels)
    assert inner.fitted_.policy == outer.fitted_.policy
    assert inner.fitted_.policy.max_error == 0.2
    assert (inner.predict_proba(images) == outer.predict_proba(images)).all()
    _, notes = notes_of(inner.set_params(max_error=0.3).fit, images, labels)
    assert "Both classifiers set 'max_error'" in notes[0]


@pytest.mark.parametrize(
    ("cv", "held", "members"),
    [
        (TimeSeriesSplit(2), range(100, 300), 1),
        (GroupKFold(3), [n for n in range(300) if n != 3], 3),
        (PredefinedSplit([-1] * 250 + [0] * 50), range(250, 300), 1),
        ([(range(200), range(200, 260))], range(200, 260), 1),
    ],
)
def test_any_splitter_decides_what_is_held_out(cv, held, members, fruit, tmp_path):
    y, groups = fruit[1].mask(fruit[1].index == 3), np.arange(300) // 10
    model = MLPClassifier(cv=cv, random_state=0).fit(fruit[0], y, groups=groups)
    assert model.out_of_fold_.rows.tolist() == list(held)
    assert model.fitted_.training.accuracy > 0.95
    model.save(tmp_path / "m")
    assert len(polytome.load(tmp_path / "m").fitted_.predictor.ensembles[0].members()) == members


def test_a_splitter_cannot_put_copies_of_a_row_on_both_sides(random):
    X, y = np.tile(random.normal(size=(100, 5)), (2, 1)), np.tile(random.integers(2, size=100), 2)
    pairs = [(np.delete(np.arange(200), test), test) for test in np.split(np.arange(200), 4)]
    assert GPClassifier(cv=pairs, random_state=0).fit(X, y).fitted_.training.accuracy < 0.7


def test_a_notebook_shows_a_model_its_findings_and_a_table_as_text(browser):
    frame = fruit_frame(90, 0).replace({"lime": "<img src=x>"}).rename(columns={"hue": "<b>hue"})
    model = MLPClassifier(**QUICK)
    assert "MLPClassifier" in model._repr_mimebundle_()["text/html"]
    shown = model.fit(frame, "label")._repr_mimebundle_()["text/html"]
    others = (report.evaluate(model, frame, "label"), polytome.read(frame))
    with browser.new_page() as page:
        page.set_content(shown + "".join(each._repr_html_() for each in others))
        text = page.inner_text("body")
        assert page.locator("img").count() == 0
    assert all(part in text for part in ("90 rows of 3 classes", "Sorts", "<img src=x>", "<b>hue"))


def test_only_fitting_needs_scikit_learn(fruit_file, tmp_path):
    fruit_frame(60, 1).to_csv(tmp_path / "t.csv", index=False)
    code = f"""
import sys
from polytome.cli.main import app
for command in (["predict"], ["evaluate"], ["calibrate", "-o", "m"]):
    app([*command, {str(fruit_file)!r}, "t.csv"], standalone_mode=False)
sys.exit("sklearn" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)


def test_what_read_gives_holds_values_for_other_libraries(tmp_path):
    rows = [f"{2**60 + n};{n},5;{n % 2},25;{n % 3}" for n in range(60)]
    (tmp_path / "t.csv").write_text("\n".join(["id;x;w;label", *rows]))
    table = polytome.read(tmp_path / "t.csv")
    assert np.asarray(table[["x", "w"]])[1].tolist() == [1.5, 1.25]
    assert table.to_pandas()["id"][1] == 2**60 + 1
    by_name = MLPClassifier(epochs=1, **QUICK).fit(table, "label", "w")
    by_cells = MLPClassifier(epochs=1, **QUICK).fit(table[["x"]], table["label"], table["w"])
    assert_allclose(by_cells.predict_proba(table), by_name.predict_proba(table))


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([(range(200), range(200, 400))], "outside 0 to 299"),
        ((range(200), range(200, 300)), "a list of"),
        (GroupKFold(3), "needs groups"),
        (TimeSeriesSplit(400), "cannot split"),
    ],
)
def test_a_wrong_splitter_is_named(cv, message, fruit):
    with pytest.raises(InputError, match=message):
        MLPClassifier(cv=cv).fit(*fruit)


def test_a_mask_holds_out_its_rows_and_other_data_is_not_called_out_of_fold(fruit):
    late = np.arange(300) >= 240
    model = MLPClassifier(cv=[(~late, late)], epochs=1).fit(*fruit)
    assert model.out_of_fold_.rows.tolist() == list(range(240, 300))
    with pytest.raises(InputError, match="not the data that was fitted"):
        report.out_of_fold(model, fruit_frame(300, 7))
