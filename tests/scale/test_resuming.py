import itertools
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import draw_photos, fruit_frame

import polytome
from polytome.gp import eigenbasis
from polytome.inputs import photo_training
from polytome.nn import training
from polytome.runtime import pacing


class StoppedError(Exception):
    pass


def counted(monkeypatch, module, name, stop_after=None):
    original, calls = getattr(module, name), []

    def wrapper(*arguments):
        if len(calls) == stop_after:
            calls.append(None)
            raise StoppedError
        calls.append(None)
        return original(*arguments)

    monkeypatch.setattr(module, name, wrapper)
    return calls


@pytest.mark.parametrize(
    ("model", "module", "step"),
    [
        (polytome.MLPClassifier(folds=2, random_state=0), training, "_run"),
        (polytome.GPClassifier(folds=2, n_inducing=20, random_state=0), eigenbasis, "_solve"),
    ],
)
def test_a_stopped_fit_resumes_inside_a_member(monkeypatch, tmp_path, model, module, step):
    monkeypatch.setattr(pacing, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(eigenbasis, "CHUNK_CELLS", 1)
    monkeypatch.setattr("polytome.runtime.threads._MOST_WORKERS", 1)
    X = fruit_frame(3000, 0, spread=4)
    y = X.pop("label")
    calls = counted(monkeypatch, module, step)
    expected, total = model.fit(X, y).predict_proba(X), len(calls)
    with monkeypatch.context() as patch, pytest.raises(StoppedError):
        counted(patch, module, step, stop_after=total - 1)
        model.fit(X, y, checkpoints=tmp_path)
    calls.clear()
    assert (model.fit(X, y, checkpoints=tmp_path).predict_proba(X) == expected).all()
    assert len(calls) == 1

    calls.clear()
    model.fit(X, y.replace("lime", "zest"), checkpoints=tmp_path)
    assert len(calls) == total


def test_a_backbones_features_are_not_computed_twice(monkeypatch, tmp_path, hub):
    monkeypatch.setattr(pacing, "SECONDS_BETWEEN_SAVES", 0)
    model = polytome.ImageClassifier("backbone", "mlp", image_size=28, folds=2, random_state=0)
    images, labels = draw_photos(200, 0)
    monkeypatch.setenv("POLYTOME_FEATURE_CACHE_MB", "0")
    monkeypatch.setattr(photo_training, "_SCALING_IMAGES", 64)
    expected = model.fit(images, labels, checkpoints=tmp_path).predict_proba(images)
    calls = counted(monkeypatch, photo_training, "_extract")
    assert (model.fit(images, labels, checkpoints=tmp_path).predict_proba(images) == expected).all()
    # The first of the four parts fits the encoder, and is kept only by the feature cache.
    assert len(calls) == 1
    images[np.random.default_rng(0).permutation(200)[-1]] = 0
    model.fit(images, labels, checkpoints=tmp_path)
    assert len(calls) == 3


def test_the_same_command_resumes_after_a_kill(cli, tmp_path):
    fruit_frame(2000, 0, spread=4).to_csv("train.csv", index=False)
    arguments = ["fit", "train.csv", "--model", "mlp", "--epochs", "60", "-o"]
    cli(*arguments, "whole")
    (tmp_path / "m").write_text("earlier")
    code = "from polytome.runtime import pacing; "
    code += "pacing.SECONDS_BETWEEN_SAVES = 0; import polytome.__main__"
    with subprocess.Popen([sys.executable, "-c", code, *arguments, "m"]) as process:
        while process.poll() is None and not any(tmp_path.glob(".m.checkpoints/*.member")):
            time.sleep(0.01)
        process.kill()
    assert (tmp_path / "m").read_text() == "earlier"
    assert "Resuming" in cli(*arguments, "m").err
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()
    assert not (tmp_path / ".m.checkpoints").exists()


def test_a_time_limit_returns_the_members_that_finished(monkeypatch, fruit):
    # Each look at this clock takes a second, so nothing depends on the machine's speed.
    ticks = itertools.count(time.time())
    monkeypatch.setattr(pacing, "time", SimpleNamespace(time=lambda: next(ticks)))
    calls = counted(monkeypatch, training, "_run")
    model = polytome.Classifier(epochs=10**6, random_state=0).fit(*fruit, time_limit=100)
    assert 10 < len(calls) < 150
    assert {len(ensemble.members()) for ensemble in model.fitted_.predictor.ensembles} == {1}
    assert len(model.out_of_fold_.rows) == 60
    assert any("time limit left" in note for note in model.fitted_.training.notes)
    assert model.score(*fruit) > 0.97


def test_a_generous_time_limit_changes_nothing(fruit, fruit_model):
    model = polytome.Classifier(random_state=0).fit(*fruit, time_limit=1e9)
    assert (model.predict_proba(fruit[0]) == fruit_model.predict_proba(fruit[0])).all()
    with pytest.raises(polytome.InputError, match="time_limit"):
        model.fit(*fruit, time_limit=-1)
