import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import draw_photos, fruit_frame, notes_frame, shifts_frame, sparse_rows, tickets_frame
from numpy.testing import assert_allclose
from PIL import Image

from polytome import Classifier, GPClassifier, ImageClassifier, InputError, MLPClassifier
from polytome.export import checking, export_onnx
from polytome.inputs.terms import terms

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_example_agrees(path, arguments, model, X, script="onnx_only.py"):
    done = subprocess.run(
        [sys.executable, EXAMPLES / script, path, *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "initializer" not in done.stderr
    lines = np.array([line.split() for line in done.stdout.splitlines()])
    assert_allclose(lines[:, 2:].astype(float), model.predict_proba(X), atol=1e-4)
    assert lines[:, 0].tolist() == model.predict(X).tolist()
    assert lines[:, 1].tolist() == model.decide(X).tolist()


def test_the_blend_agrees_with_blanks_and_unseen_categories(cli, fruit_file, fruit_model):
    assert "same decisions" in cli("export", fruit_file, "-o", "m.onnx").out
    X = fruit_frame(300, seed=2, spread=3)
    X.loc[::7, "hue"], X.loc[::5, "grower"], X.loc[::11, "grower"] = np.nan, "new", None
    X.loc[1, "weight_g"] = 900
    X.to_csv("new.csv", index=False)
    assert set(fruit_model.decide(X)) == {"accept", "unsure", "unknown"}
    assert_example_agrees("m.onnx", ["new.csv"], fruit_model, X)
    session = onnxruntime.InferenceSession("m.onnx")
    assert [each.name for each in session.get_inputs()] == ["weight_g", "hue", "grower", "ripe"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["policy"])["max_error"] == 0.05


@pytest.mark.parametrize("kind", [MLPClassifier, GPClassifier])
@pytest.mark.parametrize("columns", [["decision"], ["shop", "colour"]])
def test_one_family_and_one_kind_of_column(kind, columns, random, tmp_path):
    y = np.arange(300) % 2
    shops, colours = [f"s{n % 50}" for n in range(300)], random.choice(["red", "green"], 300)
    X = pd.DataFrame({"decision": y + random.normal(size=300), "shop": shops, "colour": colours})[
        columns
    ]
    model = kind(folds=2, random_state=0).fit(X, y)
    export_onnx(model, tmp_path / "m.onnx")
    feed = {name.replace("decision", "input_decision"): X[name].to_numpy() for name in X}
    (probabilities,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        ["probabilities"], feed
    )
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"classifier": "cnn", "epochs": 20, "image_size": 16},
        {"features": ["backbone", "colour"], "image_size": 56},
        {"backbone": "timm/resnet18.a1_in1k", "image_size": 64},
    ],
    ids=["cnn", "dinov2", "resnet"],
)
def test_image_models_agree_on_a_jpeg_that_is_not_square(settings, request, tmp_path):
    if "classifier" not in settings:
        request.getfixturevalue("hub")
    model = ImageClassifier(folds=2, random_state=0, **settings).fit(*draw_photos(60, seed=0))
    export_onnx(model, tmp_path / "m.onnx")
    paths = [tmp_path / f"{index}.jpg" for index in range(3)]
    for path, image in zip(paths, draw_photos(3, seed=1)[0], strict=True):
        Image.fromarray(image).resize((640, 480)).save(path)
    assert_example_agrees(tmp_path / "m.onnx", paths, model, paths)


def test_a_file_that_disagrees_is_not_written(fruit_model, fruit, tmp_path, monkeypatch):
    other = checking.build_graph(MLPClassifier(epochs=1, folds=2).fit(*fruit).fitted_)
    monkeypatch.setattr(checking, "build_graph", lambda _: other)
    with pytest.raises(InputError, match="Nothing was written"):
        export_onnx(fruit_model, tmp_path / "m.onnx")
    with pytest.raises(InputError, match="Cholesky"):
        export_onnx(GPClassifier(folds=1, calibration=False).fit(*fruit), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_dates_notes_and_codes_agree(tmp_path):
    model = Classifier(folds=2, random_state=0).fit(tickets_frame(900, 0), "label")
    export_onnx(model, tmp_path / "m.onnx")
    X = tickets_frame(60, 1).assign(logged=lambda own: own["logged"] + pd.Timedelta(days=500))
    X.loc[0, "note"], X.loc[1, "note"], X.loc[2, "logged"] = "", "spores " + X["note"].sum(), None
    X.loc[3, "shop_id"], X.loc[4, "due_month"], X.loc[5, "due_month"] = 7, "DEC", ""
    rows = [list(terms(note)) for note in X["note"]]
    feed = {
        "logged": ((X["logged"] - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(),
        "noise": X["noise"].to_numpy(),
        "note": np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows]),
        "shop_id": X["shop_id"].astype(str).to_numpy(),
        "due_month": X["due_month"].to_numpy(),
    }
    probabilities, novelty, *_ = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)
    assert_allclose(novelty, model.novelty(X), atol=1e-6)


@pytest.mark.parametrize("encoded", [False, True])
def test_the_example_for_text_agrees(encoded, request, tmp_path):
    encoder = request.getfixturevalue("text_encoder") if encoded else None
    model = Classifier(text_encoder=encoder, folds=2, random_state=0)
    export_onnx(model.fit(notes_frame(150, 0), "label"), tmp_path / "m.onnx")
    texts = [*notes_frame(5, 1)["note"], "Schädlinge, 发霉!", ""]
    X = pd.DataFrame({"note": texts})
    assert_example_agrees(tmp_path / "m.onnx", texts, model, X, "onnx_text.py")


def test_sparse_rows_agree(tmp_path):
    model = Classifier(folds=2, random_state=0).fit(*sparse_rows(300, 0))
    export_onnx(model, tmp_path / "m.onnx")
    X, feed = sparse_rows(20, 1)[0], np.zeros((20, 23, 2))
    for row, own in zip(feed, X, strict=True):
        row[: own.nnz] = np.column_stack([own.tocoo().col, own.data])
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_allclose(session.run(None, {"entries": feed})[0], model.predict_proba(X), atol=1e-6)


def test_a_model_of_dates_alone_agrees_and_is_certified(tmp_path):
    train, fresh = (shifts_frame(400, seed).drop(columns="noise") for seed in (0, 1))
    model = Classifier(folds=2, random_state=0).fit(train, "label").calibrate(fresh, "label")
    assert model.certification_.accepted_after > 0.8
    assert export_onnx(model, tmp_path / "m.onnx").largest_difference < 1e-6


@pytest.mark.parametrize("kernel", ["matern52", "deep"])
def test_a_lone_gp_is_exported(kernel, fruit, tmp_path):
    model = GPClassifier(kernel, folds=1, random_state=0).fit(*fruit)
    assert export_onnx(model, tmp_path / "m.onnx").largest_difference < 1e-5
    assert hasattr(model, "lengthscales_") == (kernel != "deep")
