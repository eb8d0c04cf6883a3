"""The whole frame, and a region of it."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import draw_photos, save_photos
from numpy.testing import assert_allclose
from PIL import Image
from starlette.testclient import TestClient

import polytome
from polytome import ImageClassifier, InputError
from polytome.serve import create_app


def belt(n, seed, clutter_seed):
    """The item is at the left end of a wide frame, and other fruit lie beside the belt."""
    items, labels = draw_photos(n, seed, side=48)
    clutter = draw_photos(n, clutter_seed, side=48)[0]
    order = np.random.default_rng(clutter_seed).permutation(n)
    return np.concatenate([items, clutter[order], clutter[order[::-1]]], axis=2), labels


def test_an_item_at_the_end_of_a_wide_frame_is_seen(shared, hub, cli):
    folder = shared / "awkward/field/right/off-centre"
    cli("fit", folder / "train", "-o", "m", "--image-size", 112)
    frame = cli("predict", "m", folder / "new").frame
    assert frame["prediction"].tolist() == [name.split("/")[0] for name in frame["file"]]
    assert "unknown" not in set(frame["decision"])


@pytest.mark.parametrize("region", ["0,0,48,48", "0,0,0.3333,1"])
def test_every_outlet_looks_only_at_the_region(cli, region):
    save_photos(Path("train"), *belt(60, 0, 1))
    cli("fit", "train", "-o", "m", "--features", "colour", "--model", "gp", "--region", region)
    (frames, labels), others = belt(6, 2, 3), belt(6, 2, 4)[0]
    model, paths = polytome.load("m"), save_photos(Path("new"), frames, labels)
    expected = model.predict_proba(frames)
    assert (model.classes_[expected.argmax(axis=1)] == labels).all()
    assert (model.predict_proba(others) == expected).all()
    written = cli("predict", "m", paths[0]).frame.filter(regex="^p_")
    assert_allclose(written, expected[:1], atol=1e-5)
    with TestClient(create_app(model), "http://127.0.0.1") as client:
        answer = client.post("/predict", files={"files": paths[0].read_bytes()}).json()
    assert_allclose(answer["predictions"][0]["confidence"], expected[0].max(), atol=1e-5)
    assert json.loads(cli("inspect", "m", "--json").out)["image"]["region"][2] == pytest.approx(
        1 / 3, 1e-3
    )
    cli("export", "m", "-o", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    for size in ((144, 48), (500, 170), (90, 30)):
        resized = np.stack([Image.fromarray(each).resize(size) for each in frames])
        found = session.run(["probabilities", "novelty"], {"image": resized})
        assert_allclose(found[0], model.predict_proba(resized), atol=1e-3)
        assert_allclose(found[1], model.novelty(resized), 0.02)


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ("1,2,3", "left, top, right and bottom"),
        ((0.5, 0, 0.2, 1), "left, top, right and bottom"),
        ((0, 0, np.nan, 1), "left, top, right and bottom"),
        ((20, 0, 10, 10), "not a width and a height"),
        ((0.75, 0, 32, 32), "mixes shares"),
        ((0, 0, 40, 20), "32 x 32"),
        ((0, 0, 0.01, 1), "Widen"),
    ],
)
def test_a_region_that_cannot_be_meant_is_refused(region, cause):
    with pytest.raises(InputError, match=cause):
        ImageClassifier("colour", region=region).fit(*draw_photos(9, 0))


def test_a_region_in_pixels_needs_frames_of_one_size():
    images = [*draw_photos(3, 0)[0], *draw_photos(3, 0, side=40)[0]]
    with pytest.raises(InputError, match="different sizes"):
        ImageClassifier("colour", region=(0, 0, 20, 20)).fit(images, list("abcabc"))
