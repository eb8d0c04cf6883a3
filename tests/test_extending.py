"""A new kind of input, and a new family, each written outside the package."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

import equinox as eqx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import COLOURS, draw_photos, fruit_frame
from numpy.testing import assert_allclose
from starlette.testclient import TestClient

import polytome
import polytome.report
from polytome.data.frames import as_photo_table
from polytome.export import export_onnx
from polytome.families import Family, Trained
from polytome.inputs import Input, NumberEncoder
from polytome.serve import create_app


def saved_loaded_and_served(model, classes, rows, folder):
    model.save(folder / "m")
    with pytest.raises(polytome.InputError, match="If that class is yours"):
        polytome.load(folder / "m")
    loaded = polytome.load(folder / "m", classes)
    assert loaded.get_params() == model.get_params()
    client = TestClient(create_app(loaded), "http://localhost")
    answers = pd.DataFrame(client.post("/predict", json={"rows": rows}).json()["predictions"])
    assert_allclose(answers.filter(regex="^p_"), model.predict_proba(pd.DataFrame(rows)))
    assert export_onnx(loaded, folder / "m.onnx").largest_difference < 1e-4
    return answers["prediction"].tolist(), client.get("/model").json()


@dataclass(frozen=True)
class HexColour(Input):
    kind, encoder, width = "colour", NumberEncoder, 3

    @classmethod
    def recognise(cls, column):
        return cls(column.name) if column.text.str.contains("^#[0-9a-f]{6}$").all() else None

    def read(self, column):
        channels = (column.text.str.slice(at, 2).str.to_integer(base=16) for at in (1, 3, 5))
        return np.column_stack([each.cast(float) for each in channels])

    def form_field(self):
        return {"type": "color"}


def test_a_new_kind_of_input(random, tmp_path):
    y = np.resize(list(COLOURS), 150)
    skins = [COLOURS[label] + random.integers(-15, 15, 3) for label in y]
    X = pd.DataFrame(
        {"skin": ["#" + bytes(s.tolist()).hex() for s in skins], "n": random.random(150)}
    )
    model = polytome.Classifier(inputs=[HexColour], folds=2, random_state=0).fit(X, y)
    rows = [{"skin": "#ebdc32", "n": 0.5}, {"skin": "#46aa32", "n": 0.5}]
    labels, facts = saved_loaded_and_served(model, [HexColour], rows, tmp_path)
    assert labels == ["lemon", "lime"]
    assert facts["columns"][0]["field"] == {"type": "color"}
    assert next(iter(polytome.report.evaluate(model, X, y).importance)) == "skin"


class Centres(eqx.Module):
    points: np.ndarray

    def __call__(self, features):
        return -((features.vectors[:, None] - self.points[None]) ** 2).sum(axis=2)


@dataclass(frozen=True)
class NearestCentre(Family):
    name = "nearest centre"

    def fit(self, job):
        features, labels, weights, _ = job.all_rows()
        shares = np.eye(job.n_classes)[labels] * weights[:, None]
        member = Centres(shares.T @ features.vectors / shares.sum(axis=0)[:, None])
        return Trained(member, job.held_out_logits(member))


def test_a_new_family(fruit, tmp_path):
    families = [NearestCentre(), "network"]
    model = polytome.Classifier(families=families, epochs=0.1, folds=2, random_state=0).fit(*fruit)
    rows = fruit_frame(3, seed=1).drop(columns="label").to_dict("records")
    labels, facts = saved_loaded_and_served(model, [NearestCentre, Centres], rows, tmp_path)
    assert labels == ["lemon", "lime", "orange"]
    assert facts["blend"]["nearest centre"] > 0


@dataclass(frozen=True)
class Guess(Family):
    name: str
    fitted: ClassVar[list[str]] = []

    def fit(self, job):
        self.fitted.append(self.name)
        member = Centres(np.zeros((job.n_classes, len(job.layout.roles))))
        return Trained(member, job.held_out_logits(member))


def test_any_number_of_useless_families_are_dropped_after_a_first_fold():
    families = [NearestCentre(), Guess("coin"), "network", Guess("die")]
    model = polytome.Classifier(families=families, folds=2, random_state=0)
    training = model.fit(fruit_frame(3200, 0, spread=4), "label").fitted_.training
    assert sorted(Guess.fitted) == ["coin", "die"]
    assert "network" in training.families


def test_a_photo_beside_a_number_is_one_model(random, tmp_path):
    """Either input alone could get at most half right."""
    images, colours = draw_photos(180, seed=0, side=8)
    heavy = random.random(180) < 0.5
    table = dataclasses.replace(
        as_photo_table(images), columns={"grams": pl.Series(100 + 50 * heavy + random.random(180))}
    )
    y = np.char.add(colours, np.where(heavy, " large", " small"))
    polytome.ImageClassifier("pixels", "mlp", random_state=0).fit(
        table.take(slice(120)), y[:120]
    ).save(tmp_path / "m")
    model = polytome.load(tmp_path / "m")
    assert model.score(table.take(slice(120, None)), y[120:]) > 0.85
    assert export_onnx(model, tmp_path / "m.onnx").largest_difference < 1e-4
