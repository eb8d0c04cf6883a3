import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import onnx
from helpers import draw_photos
from PIL import Image
from pillow_heif import from_pillow

import polytome
from polytome.inputs.pretrained import PINNED_REVISIONS


def save_thermal(folder, count, seed, swap=False):
    """Only the temperature tells the classes apart."""
    random = np.random.default_rng(seed)
    for name, level in zip(("cool", "hot")[:: -1 if swap else 1], (51_150, 51_220), strict=True):
        Path(folder, name).mkdir(parents=True)
        for index in range(count):
            frame = (level + random.integers(0, 31, (12, 12))).astype(np.uint16)
            Image.fromarray(frame).save(Path(folder, name, f"{index}.png"))


def test_a_thermal_range_is_learned_stored_stated_and_shown(cli):
    save_thermal("train", 30, seed=0)
    save_thermal("new", 3, seed=1)
    cli("fit", "train", "--model", "mlp", "--folds", 2, "-o", "m")
    # Alone, a frame has no range but the stored one to go by.
    for name in ("cool", "hot"):
        assert polytome.load("m").predict([f"new/{name}/0.png"]).tolist() == [name]
    assert "51150 becomes 0" in " ".join(cli("inspect", "m").out.split())

    cli("export", "m", "-o", "m.onnx")
    facts = {each.key: json.loads(each.value) for each in onnx.load("m.onnx").metadata_props}
    assert facts["image"]["levels"] == [51_150, 51_250]
    assert "51250 becomes 255" in facts["image"]["rule"]

    save_thermal("mislabelled", 1, seed=2, swap=True)
    cli("evaluate", "m", "mislabelled", "--report", "r.html")
    found = re.findall(r'image/jpeg;base64,([^"]+)', Path("r.html").read_text())
    greys = [np.mean(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]
    assert min(greys) < 60 and max(greys) > 195


def test_float_uint16_and_heic_copies_of_photos_are_sorted_alike(photo_model, tmp_path):
    images, labels = draw_photos(6, seed=1)
    expected = photo_model.predict_proba(images)
    for copies in (images / 255, images.astype("f4"), images.astype("u2") * 257):
        assert (photo_model.predict_proba(copies) == expected).all()
    paths = [tmp_path / f"{index}.heic" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        from_pillow(Image.fromarray(image)).save(path, quality=95)
    assert (photo_model.predict(paths) == labels).all()


def test_a_model_of_floats_records_its_backbones_revision(hub, cli):
    name, (images, labels) = "timm/resnet18.a1_in1k", draw_photos(30, seed=0)
    model = polytome.ImageClassifier(classifier="mlp", backbone=name, image_size=32, folds=2)
    model.fit(images / 255, labels).save("m")
    facts = json.loads(cli("inspect", "m", "--json").out)["image"]
    assert (facts["backbone_revision"], facts["levels"]) == (PINNED_REVISIONS[name], [0, 1])
    assert (polytome.load("m").predict_proba(images) == model.predict_proba(images / 255)).all()
