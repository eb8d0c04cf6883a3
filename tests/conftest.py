import io
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_photos, fruit_frame

os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("POLYTOME_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))


def lacking(reason):
    """CI must run every test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("POLYTOME_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        lacking("The public data is absent. Name its folder in POLYTOME_SHARED.")
    return folder


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def frame(self):
        import pandas as pd

        assert self.status == 0, self.err
        text = dict.fromkeys(("prediction", "candidates", "label"), str)
        return pd.read_csv(io.StringIO(self.out), dtype=text, keep_default_na=False)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    from polytome.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["polytome", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped, warnings.catch_warnings():
            main()
        result = Result(stopped.value.code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture(scope="session")
def fruit():
    frame = fruit_frame(300, seed=0)
    return frame.drop(columns="label"), frame["label"]


@pytest.fixture(scope="session")
def fruit_model(fruit):
    import polytome

    return polytome.Classifier(random_state=0).fit(*fruit)


@pytest.fixture(scope="session")
def fruit_file(fruit_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "fruit.polytome"
    fruit_model.save(path)
    return path


@pytest.fixture(scope="session")
def photo_model():
    import polytome

    return polytome.ImageClassifier("colour", "gp", random_state=0).fit(*draw_photos(150, seed=0))


@pytest.fixture(scope="session")
def photo_file(photo_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "photos.polytome"
    photo_model.save(path)
    return path


@pytest.fixture(scope="session")
def hub():
    """Skips where the pretrained weights can be neither found nor fetched."""
    from polytome.errors import InputError
    from polytome.inputs.pretrained import COMPANION, load_backbone

    try:
        for name in ("facebook/dinov2-small", COMPANION, "timm/resnet18.a1_in1k"):
            load_backbone(name, 28)
    except InputError as error:
        lacking(str(error))


@pytest.fixture(scope="session")
def text_encoder():
    from polytome.errors import InputError
    from polytome.inputs.pretrained import load_text_encoder

    try:
        load_text_encoder(name := "sentence-transformers/all-MiniLM-L6-v2")
    except InputError as error:
        lacking(str(error))
    return name


@pytest.fixture(scope="session")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        lacking("Chromium is not on the PATH.")
    camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=camera)


@pytest.fixture
def random():
    return np.random.default_rng(0)
