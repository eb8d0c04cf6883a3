import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import draw_photos, fruit_frame
from numpy.testing import assert_allclose
from PIL import Image

from polytome import GPClassifier, ImageClassifier, InputError, MLPClassifier
from polytome.export import checking, export_onnx

EXAMPLE = Path(__file__).parents[2] / "examples" / "onnx_only.py"


def assert_example_agrees(path, arguments, model, X):
    done = subprocess.run(
        [sys.executable, EXAMPLE, path, *arguments], capture_output=True, text=True, check=True
    )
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
