import json

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

from polytome.errors import InputError
from polytome.inputs.pretrained import PINNED_REVISIONS, backbone_revision, load_backbone

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)


def resnet(groups=1, channels=3):
    """One bottleneck block and a classifier, in timm's layout."""
    random, weights = np.random.default_rng(0), {"fc.weight": np.ones((5, 8), "f4")}
    for at, number, shape in [
        ("", 1, (8, channels, 7, 7)),
        ("layer1.0.", 1, (4, 8, 1, 1)),
        ("layer1.0.", 2, (4, 4 // groups, 3, 3)),
        ("layer1.0.", 3, (8, 4, 1, 1)),
    ]:
        weights[f"{at}conv{number}.weight"] = random.normal(0, 0.1, shape).astype("f4")
        for part in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
            weights[f"{at}bn{number}.{part}"] = np.ones(shape[0], "f4")
    return weights


def saved(folder, weights, **files):
    folder.mkdir(exist_ok=True, parents=True)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)


@pytest.mark.parametrize(
    ("weights", "config", "cause"),
    [
        (resnet() | {"layer1.0.se.fc1.weight": np.ones(2)}, {}, "leave out.*layer1.0.se.fc1"),
        (resnet(groups=2), {}, "ResNeXt"),
        (resnet(channels=1), {}, "RGB"),
        ({k: v for k, v in resnet().items() if k != "bn1.running_var"}, {}, "bn1.running_var"),
        ({"blocks.0.weight": np.ones(2)}, {}, "neither"),
        (resnet(), {"architecture": "resnetblur50"}, "resnetblur50"),
        (resnet(), {"pretrained_cfg": {"std": [0, 1, 1]}}, "deviation"),
    ],
)
def test_a_network_that_would_be_run_wrongly_is_refused(weights, config, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load_backbone(saved(tmp_path, weights, config=config), 32)


@pytest.mark.parametrize(
    ("files", "mean", "deviation"),
    [
        ({}, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ({"config": {"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}}, 0.5, 0.25),
        ({"preprocessor_config": {"image_mean": [0, 0.1, 1], "image_std": 2}}, [0, 0.1, 1], 2),
        ({"preprocessor_config": {"do_normalize": False}}, 0, 1),
        ({"preprocessor_config": {"do_normalize": False, "do_rescale": False}}, 0, 1 / 255),
    ],
)
def test_a_backbone_gets_its_own_preprocessing(files, mean, deviation, tmp_path):
    backbone = load_backbone(saved(tmp_path, resnet(), **files), 32)
    scaled = ((PIXELS / 255 - mean) / deviation).astype("f4")
    assert_allclose(backbone(PIXELS)[0], backbone.network(scaled)[0][0], 1e-4)


def test_a_dinov2_may_have_a_classifier_but_no_registers_or_other_heads(hub, tmp_path):
    name = "facebook/dinov2-small"
    file = huggingface_hub.hf_hub_download(
        name, "model.safetensors", revision=PINNED_REVISIONS[name]
    )
    weights = safetensors.numpy.load_file(file)
    weights = {f"dinov2.{k}": v for k, v in weights.items() if "layer." not in k or ".0." in k}
    load_backbone(saved(tmp_path, weights | {"classifier.weight": np.ones(2)}), 28)
    with pytest.raises(InputError, match="register_tokens"):
        load_backbone(saved(tmp_path, weights | {"embeddings.register_tokens": np.ones(2)}), 28)
    config = {"hidden_size": 384, "num_attention_heads": 12}
    with pytest.raises(InputError, match="num_attention_heads is 12"):
        load_backbone(saved(tmp_path, weights, config=config), 28)


@pytest.mark.parametrize("name", PINNED_REVISIONS)
def test_the_hub_serves_each_pinned_revision_with_imagenets_preprocessing(name, hub, tmp_path):
    file = "config.json" if name.startswith("timm/") else "preprocessor_config.json"
    with open(huggingface_hub.hf_hub_download(name, file, revision=backbone_revision(name))) as f:  # noqa: PTH123
        stated = load_backbone(saved(tmp_path, resnet(), config=json.load(f)), 32)
    assert (stated.mean, stated.deviation) == ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@pytest.fixture
def downloads(monkeypatch):
    def answer_with(function):
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", function)

    return answer_with


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "someone/else"])
def test_all_files_come_from_the_revision_that_is_recorded(name, downloads, tmp_path):
    asked = []

    def download(_name, file, revision):
        folder = tmp_path / (revision or "latest-commit")
        saved(folder, resnet(), config={"pretrained_cfg": {}})
        asked.append(folder.name)
        return str(folder / file)

    downloads(download)
    load_backbone(name, 32)
    assert set(asked) == {backbone_revision(name)} == {PINNED_REVISIONS.get(name, "latest-commit")}


def test_local_weights_are_known_by_their_checksum(tmp_path):
    one, same, other = (
        backbone_revision(saved(tmp_path / name, resnet(groups)))
        for name, groups in (("one", 1), ("same", 1), ("other", 2))
    )
    assert one == same != other


def test_a_hub_error_keeps_its_whole_reason(downloads):
    def download(*_, **__):
        raise OSError("401 Client Error.\n\nThis model is gated.") from OSError("No token.")

    downloads(download)
    with pytest.raises(InputError, match=r"401 Client Error.\nThis model is gated.\nNo token."):
        load_backbone("someone/gated", 32)
