"""Files of every released format open whole, and the format survives changes to the code."""

import dataclasses
import json
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors
from formats import cases
from numpy.testing import assert_allclose

import polytome
from polytome import gp, report
from polytome.export import export_onnx
from polytome.model import migrations
from polytome.model.description import describe
from polytome.model.tags import TAGS
from polytome.runtime import archive

FORMATS = Path(__file__).parents[1] / "formats"


def stored(name, tmp_path=None):
    """The model and its answers. With a folder, it is first saved again in today's format."""
    path, own = FORMATS / f"1-{name}.polytome", cases.OWN_CLASSES.get(name, ())
    model = polytome.load(path, own)
    if tmp_path is not None:
        polytome.save(model, tmp_path / "again")
        model = polytome.load(tmp_path / "again", own)
    return model, json.loads(path.with_suffix(".json").read_text())


@pytest.mark.parametrize("name", cases.FIRST_INPUTS)
def test_the_first_stored_files_predict_the_same(name):
    expected = pd.read_csv(FORMATS / f"1-{name}.csv")
    outputs = polytome.load(FORMATS / f"1-{name}.polytome").outputs(cases.FIRST_INPUTS[name])
    assert_allclose(outputs.probabilities, expected.filter(like="p_"), atol=1e-5)
    assert_allclose(outputs.novelty, expected["novelty"], atol=1e-3)
    assert outputs.decision.tolist() == expected["decision"].tolist()


@pytest.mark.parametrize("name", cases.CLASSIFIERS)
def test_a_released_classifier_answers_and_describes_itself_the_same(name, tmp_path):
    (model, expected), X = stored(name, tmp_path), cases.CLASSIFIERS[name]
    outputs = model.outputs(X)
    assert_allclose(outputs.probabilities, expected["probabilities"], atol=1e-5)
    assert_allclose(outputs.novelty, expected["novelty"], atol=1e-3)
    assert outputs.decision.tolist() == expected["decision"]
    assert outputs.candidates.tolist() == expected["candidates"]
    assert model.decide(X, max_error=0.3).tolist() == expected["loose_decision"]
    facts, released = json.loads(json.dumps(describe(model.fitted_))), expected.get("facts", {})
    for key in released.keys() - {
        "format_version",
        "columns",
        "image",
        "lengthscales",
        "notes",
        "policy",
    }:
        assert facts[key] == released[key]
    assert facts["policy"].items() >= released.get("policy", {}).items()
    assert facts.get("image", {}).items() >= released.get("image", {}).items()
    for column, before in zip(facts.get("columns", ()), released.get("columns", ()), strict=False):
        assert before.pop("convention") == column.get("unit", column.get("order", ""))
        assert column.items() >= before.items()
    if "lengthscales" in released:
        assert model.lengthscales_ == pytest.approx(released["lengthscales"])


@pytest.mark.parametrize("name", ["every-column", "array", "resnet"])
def test_a_released_classifier_still_knows_its_training_items_and_exports(name, tmp_path):
    model, X = stored(name)[0], cases.CLASSIFIERS[name]
    notes = report.evaluate(model, X, model.predict(X)).notes
    assert any(note.startswith("4 of these") for note in notes)
    assert export_onnx(model, tmp_path / "m.onnx").largest_difference < 1e-4


def test_a_released_classifier_gets_the_limit_on_misses_by_calibrating():
    model, X = stored("certified")[0], cases.CLASSIFIERS["certified"]
    with pytest.raises(polytome.InputError, match="Calibrate it on fresh items, or refit it"):
        model.decide(X, max_miss=0.1)
    model.calibrate(X, model.predict(X))
    assert describe(model.fitted_)["policy"]["max_miss"] == 0.1


def test_a_released_estimator_keeps_its_class_and_parameters():
    tuned, photos, own = (stored(name)[0] for name in ("own-estimator", "resnet", "own-kernel"))
    assert (type(tuned), tuned.hidden_layer_sizes) == (cases.Tuned, (4,))
    assert (photos.backbone, photos.classifier.n_inducing, photos.cv) == ("tiny", 9, None)
    assert [type(each) for each in own.kernel.kernels] == [cases.Cauchy, gp.Linear]
    assert stored("every-column")[0].class_weight == {"lime": 2}
    for name in cases.OWN_CLASSES:
        with pytest.raises(polytome.InputError, match=r"classes=\["):
            polytome.load(FORMATS / f"1-{name}.polytome")


@pytest.mark.parametrize("name", cases.GP_MODELS)
def test_a_released_gp_model_predicts_the_same(name, tmp_path):
    model, expected = stored(name, tmp_path)
    model = model.model if isinstance(model, gp.Fit | gp.Sampled) else model
    with jax.enable_x64(True):
        assert_allclose(model.predict_proba(cases.GP_MODELS[name]), expected["probabilities"])


def test_the_stored_files_hold_every_type_of_format_1():
    headers = (safetensors.safe_open(p, "np").metadata() for p in FORMATS.glob("1-*.polytome"))
    types = {name for each in headers for name in re.findall(r'"type":"(\w+)"', each["polytome"])}
    assert len(types - {"Cauchy", "SquaredSoftplus", "Tuned"}) == 64
    assert types >= migrations._TAGS_OF_FORMAT_1.keys()


def test_no_stored_field_is_lost_and_a_new_one_has_a_default():
    """tests/formats/2-fields.json lists what files of format 2 are known to hold."""
    known = json.loads((FORMATS / f"{migrations.FORMAT_VERSION}-fields.json").read_text())
    for tag, stored_names in known.items():
        kind, fields = TAGS.classes[tag], TAGS.fields_of(TAGS.classes[tag])
        assert fields.keys() >= set(stored_names.split()), tag
        optional = set(getattr(kind, "_field_defaults", ())) | {
            field.name
            for field in getattr(kind, "__dataclass_fields__", {}).values()
            if {field.default, field.default_factory} != {dataclasses.MISSING}
        }
        assert {fields[name] for name in fields.keys() - stored_names.split()} <= optional, tag


@dataclasses.dataclass
class Crate:
    weight: np.ndarray


@dataclasses.dataclass
class Box:
    mass: np.ndarray
    lid: bool = True


def test_a_class_can_be_renamed_gain_a_field_and_pass_through_migrations(tmp_path):
    def scaled(by):
        def migrate(root, arrays, _tags):
            arrays["0"] = by(arrays["0"])
            return root

        return migrate

    older = archive.Tags({"crate": Crate})
    newer = archive.Tags({"crate": Box}, {Box: {"mass": "weight"}})
    chain = [scaled(lambda a: a + 1), scaled(lambda a: a * 10)]
    for version, expected in ((1, 30), (2, 20), (3, 2)):
        archive.write(Crate(np.array([2])), tmp_path / "m", older, version)
        box = archive.read(tmp_path / "m", newer, chain)
        assert (type(box), box.mass.item(), box.lid) == (Box, expected, True)
    archive.write(box, tmp_path / "m", newer)
    with pytest.raises(polytome.InputError, match=r"'lid' in 'crate'.*Upgrade Polytome"):
        archive.read(tmp_path / "m", older)
