"""With real backbones, on small frames."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import draw_photos, save_photos
from numpy.testing import assert_allclose

import polytome
from polytome import ImageClassifier, InputError, Note
from polytome.export import export_onnx
from polytome.families.tuned import TunedFamily, summaries
from polytome.inputs.pretrained import COMPANION, DEFAULT_BACKBONE, load_backbone
from polytome.nn.tuning import Start, TuningRecipe
from polytome.training import recipes, tuning

RESNET = "timm/resnet18.a1_in1k"
SMALL = {"backbone": RESNET, "image_size": 32, "folds": 2, "random_state": 0}
NAME = "fine-tuned backbone"


def noise(n, seed):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, (n, 32, 32, 3), np.uint8), np.resize(["a", "b"], n)


@pytest.fixture
def trained_steps(monkeypatch):
    """Of each fine-tuned member."""
    steps, fit = [], TunedFamily.fit
    monkeypatch.setattr(TunedFamily, "fit", lambda f, job: steps.append(f.steps) or fit(f, job))
    monkeypatch.setattr(tuning, "_has_gpu", lambda: False)
    monkeypatch.setattr(tuning, "TuningRecipe", lambda: TuningRecipe(passes=(2, 4)))
    return steps


@pytest.mark.parametrize("name", [DEFAULT_BACKBONE, COMPANION, RESNET])
def test_changes_reach_the_last_blocks_alone(hub, name):
    backbone, pixels = load_backbone(name, 56), draw_photos(4, 0, side=56)[0]
    before = summaries(backbone, pixels[:, None])
    start = Start.of(backbone, before, TuningRecipe())
    assert_allclose(
        summaries(start.changed(start.no_changes()), pixels[:, None]), before, atol=1e-3
    )
    moved = start.changed([each + 0.01 for each in start.no_changes()])
    old, new = (jax.jit(type(each).layers)(each, pixels)[1] for each in (backbone, moved))
    assert_allclose(new[0], old[0], atol=1e-3)
    assert np.abs(new[-1] - old[-1]).max() > 0.1


def test_a_tuned_backbone_reads_two_views_through_every_outlet(hub, tmp_path, monkeypatch):
    def views(n, seed):
        order = np.random.default_rng(seed).permutation(n)
        (tops, above), (sides, beside) = (draw_photos(n, seed + i) for i in (0, 100))
        frame = pd.DataFrame({"top": list(tops), "side": list(sides[order])})
        return frame, np.char.add(above, beside[order])

    # The frozen families are left out of the blend, so that the answers are the tuned one's.
    monkeypatch.setattr(recipes, "GAIN_WORTH_A_BACKBONE", -np.inf)
    monkeypatch.setattr(tuning.Blended, "joined", lambda _frozen, tuned, _material: tuned)
    monkeypatch.setattr(tuning, "TuningRecipe", lambda: TuningRecipe(passes=(3, 5)))
    model = ImageClassifier(fine_tune=True, **SMALL).fit(*views(180, 0))
    frame, labels = views(60, 1)
    assert model.fitted_.training.families == (NAME,)
    assert model.score(frame, labels) > 0.7
    model.save(tmp_path / "m")
    loaded = polytome.load(tmp_path / "m")
    assert_allclose(loaded.predict_proba(frame[:1]), model.predict_proba(frame)[:1], atol=1e-4)
    assert export_onnx(loaded, tmp_path / "m.onnx").items == 6


def test_it_is_tried_only_where_it_is_needed_and_allowed(hub, trained_steps):
    ImageClassifier(**SMALL).fit(*noise(64, 0))
    ImageClassifier(fine_tune=False, **SMALL).fit(*noise(64, 0), time_limit=3600)
    ImageClassifier(**SMALL).fit(*draw_photos(150, 0), time_limit=3600)
    assert not trained_steps
    with pytest.warns(Note, match="did not help"):
        model = ImageClassifier(**SMALL).fit(*noise(64, 0), time_limit=3600)
    assert len(trained_steps) == 2
    assert NAME not in model.fitted_.training.families
    assert len(model.fitted_.predictor.encoders[0].extractors) == 2


def test_the_steps_follow_the_time_limit(hub, trained_steps, monkeypatch):
    monkeypatch.setattr(TunedFamily, "seconds_a_step", lambda *_: 1000)
    with pytest.warns(Note, match=r"too short to fine-tune.*time_limit=1\d{4}\b"):
        ImageClassifier(**SMALL).fit(*noise(64, 0), time_limit=3600)
    assert not trained_steps
    ImageClassifier(**SMALL).fit(*noise(64, 0), time_limit=17_500)
    assert trained_steps == [6, 6]


def test_the_command_line_asks_for_it_and_refuses_it(hub, cli, trained_steps, tmp_path):
    save_photos(tmp_path / "photos", *draw_photos(60, 0))
    fit = "fit", "photos", "-o", "m", "--backbone", RESNET, "--image-size", 32, "--folds", 2
    cli(*fit, "--no-fine-tune", "--time-limit", 3600)
    assert not trained_steps
    assert "Fine-tuning" in cli(*fit, "--fine-tune").err
    assert len(trained_steps) == 2
    assert "Leave out --model" in cli(*fit, "--fine-tune", "--model", "gp", status=2).err
    with pytest.raises(InputError, match="True, False or None"):
        ImageClassifier(fine_tune="yes", **SMALL).fit(*noise(10, 0))
