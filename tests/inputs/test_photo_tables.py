"""Photos that a table names, with other columns beside them."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import COLOURS, draw_photos, save_photos
from numpy.testing import assert_allclose
from starlette.testclient import TestClient

import polytome
from polytome.export import export_onnx
from polytome.serve import create_app

QUICK = ("--folds", 2)


def items(folder, n, seed):
    """The colour shows in the photo, and the size only in the weight."""
    (images, colours), random = draw_photos(n, seed), np.random.default_rng(seed)
    paths, large = save_photos(Path(folder, "shots"), images, colours), random.random(n) < 0.5
    frame = pd.DataFrame({"photo": [path.relative_to(folder).as_posix() for path in paths]})
    frame["colour"] = random.choice(["net", "box"], n)
    frame["grams"] = np.round(random.normal(100 + 60 * large, 8), 1)
    frame["label"] = np.char.add(colours, np.where(large, " large", " small"))
    frame.to_csv(Path(folder, "items.csv"), index=False)
    return frame, images


@pytest.fixture(scope="module")
def weighed(tmp_path_factory):
    items(folder := tmp_path_factory.mktemp("weighed"), 180, 0)
    model = polytome.Classifier(folds=2, random_state=0)
    model.fit(polytome.read(folder / "items.csv"), "label").save(folder / "m")
    return folder / "m"


def test_a_table_of_paths_and_a_folder_stand_in_for_each_other(cli):
    frame = items("a", 60, 0)[0]
    frame = frame[["photo"]].assign(label=frame["label"].str.split().str[0])
    frame.assign(photo=frame["photo"].str.replace("/", "\\")).to_csv("a/items.csv", index=False)
    for name, data in (("table", "a/items.csv"), ("folder", "a/shots")):
        cli("fit", data, "-o", name, *QUICK)
    for model in ("table", "folder"):
        by_row, by_file = (cli("predict", model, data).frame for data in ("a/items.csv", "a/shots"))
        assert by_row["prediction"].tolist() == frame["label"].tolist()
        assert by_row["photo"].str.endswith(".png").all()
        assert by_file["prediction"].tolist() == [name.split("/")[0] for name in by_file["file"]]
        assert "were trained on" in cli("evaluate", model, "a/items.csv", "--target", "label").err


def test_a_weight_counts_beside_the_photo_in_commands_and_frames(cli, weighed):
    frame, images = items("new", 30, 1)
    written = cli("predict", weighed, "new/items.csv", "--sort-into", "sorted").frame
    assert written["prediction"].tolist() == frame["label"].tolist()
    assert len(list(Path("sorted").glob("*/*.png"))) == 30
    model = polytome.load(weighed)
    for photos in ("new/" + frame["photo"], list(images)):
        found = model.predict_proba(frame.assign(photo=photos))
        assert_allclose(found, written.filter(regex="^p_"), atol=1e-5)
    assert set(model.decide(frame.assign(photo=list(images), grams=np.nan))) == {"unsure"}
    cli("evaluate", weighed, "new/items.csv", "--report", "r.html")
    assert "give a table of them" in cli("predict", weighed, "new/shots", status=2).err
    assert b"shots" not in weighed.read_bytes()


def test_a_blank_or_missing_photo_fails_alone(cli, weighed):
    frame = items("new", 6, 1)[0]
    frame.loc[[1, 4], "photo"] = None, "shots/gone.png"
    frame.to_csv("new/items.csv", index=False)
    result = cli("predict", weighed, "new/items.csv")
    assert result.frame.index[result.frame["decision"] == "unreadable"].tolist() == [1, 4]
    assert "row 2, column 'photo'" in result.err and "gone.png" in result.err


def test_each_table_finds_its_own_photos(cli, weighed):
    frames = [items(name, 9, 1)[0] for name in "ab"]
    for name in frames[1]["photo"]:
        shutil.copy(next(Path("a/shots/lemon").iterdir()), Path("b", name))
    found = polytome.load(weighed).predict(polytome.read(["a/items.csv", "b/items.csv"]))
    assert found[:9].tolist() == frames[0]["label"].tolist()
    assert all(name.startswith("lemon") for name in found[9:])


def test_the_service_takes_a_form_and_keeps_a_table_that_trains(weighed, tmp_path):
    frame, model = items(tmp_path, 2, 1)[0], polytome.load(weighed)
    files = [("photo", (name, (tmp_path / name).read_bytes())) for name in frame["photo"]]
    fields = {"grams": [str(frame["grams"][0]), ""], "colour": ["net", "box"]}
    with TestClient(create_app(model, doubtful=tmp_path / "kept"), "http://127.0.0.1") as client:
        first, second = client.post("/predict", files=files, data=fields).json()["predictions"]
        assert (first["prediction"], second["decision"]) == (frame["label"][0], "unsure")
        assert "'grams'" in client.post("/predict", files=files).json()["detail"]
        assert client.post("/predict", files=files[:1], data=fields).status_code == 422
        # It never opens a path that a caller names.
        row = {"photo": str(tmp_path / frame["photo"][0]), "grams": 1, "colour": "net"}
        assert client.post("/predict", json={"rows": [row]}).status_code == 415
        assert client.post("/predict", files={"x": b""}, data=row).status_code == 422
    kept = polytome.read(next((tmp_path / "kept").glob("rows-*.csv")))
    assert_allclose(model.predict_proba(kept)[-1].max(), second["confidence"], atol=1e-6)


def test_onnx_takes_pixels_beside_numbers_even_with_a_backbone_and_a_blank(hub, tmp_path):
    frame, images = items(tmp_path, 60, 0)
    frame = frame.assign(photo=list(images))
    model = polytome.ImageClassifier(
        backbone="timm/resnet18.a1_in1k", image_size=32, folds=2, random_state=0
    )
    export_onnx(model.fit(frame, "label"), tmp_path / "m.onnx")
    assert model.score(frame, "label") > 0.95
    frame.loc[1, "grams"] = np.nan
    feed = {"photo": images, "grams": frame["grams"].to_numpy()}
    feed["colour"] = frame["colour"].to_numpy(object)
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], feed)
    assert_allclose(found, model.predict_proba(frame), atol=1e-3)


def test_two_views_show_what_neither_does_alone(cli):
    def views(folder, n, seed):
        order = np.random.default_rng(seed).permutation(n)
        (tops, above), (sides, beside) = (draw_photos(n, seed + i) for i in (0, 100))
        shots = {"top": (tops, above), "side": (sides[order], beside[order])}
        frame = pd.DataFrame({k: save_photos(Path(folder, k), *v) for k, v in shots.items()})
        frame["label"] = np.char.add(above, beside[order])
        frame.to_csv(f"{folder}.csv", index=False)
        return frame

    views("train", 180, 0)
    cli("fit", "train.csv", "-o", "m", *QUICK, "--features", "colour")
    new = views("new", 18, 1)
    assert len(set(new["label"])) > len(COLOURS)
    assert cli("predict", "m", "new.csv").frame["prediction"].tolist() == new["label"].tolist()
    cli("export", "m", "-o", "m.onnx")
    assert "one photo" in cli("fit", "train.csv", "-o", "m", "--model", "cnn", status=2).err


def test_paths_are_photos_only_if_they_exist_or_are_named(cli):
    frame = items("a", 60, 0)[0]
    assert "photo" not in cli("fit", "a/items.csv", "-o", "m", *QUICK, "--ignore", "photo").out
    for name in frame["photo"]:
        Path("a", name).rename(Path("a", name).with_suffix(""))
    assert "do not exist" in cli("fit", "a/items.csv", "-o", "m", *QUICK).err
    frame.assign(photo=frame["photo"].str[:-4]).to_csv("a/items.csv", index=False)
    assert "1 photo" in cli("fit", "a/items.csv", "-o", "m", *QUICK, "--image", "photo").out
