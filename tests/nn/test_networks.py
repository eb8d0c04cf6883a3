import colorsys
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from benchmarks.workers.shared import test_card as card
from polytome import InputError, nn
from polytome.inputs.colour import colour_histogram
from polytome.inputs.pretrained import load_backbone
from polytome.nn.convnet import shifted
from polytome.nn.layers import Convolution


def test_cross_entropy_uses_the_probabilities_as_given():
    guesses = [[0.7, 0.2, 0.1], [0.33, 0.33, 0.33], [0.1, 0.2, 0.7], [1.0, 0.0, 0.0]]
    losses = nn.cross_entropy(guesses, nn.one_hot(np.zeros(4, int), 3))
    assert_allclose(losses, [0.3567, 1.1087, 2.3026, 0], atol=1e-4)


def test_two_classes_give_the_sigmoids_log_loss(random):
    logits, y = random.normal(size=(50, 2)), random.integers(2, size=50)
    sigmoid = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
    assert_allclose(
        nn.softmax_cross_entropy(logits, nn.one_hot(y, 2)).mean(), log_loss(y, sigmoid), 1e-5
    )


def test_noise_is_uniform_and_independent_between_steps_and_streams():
    draws = np.array(
        [nn.Noise(jnp.uint32(s)).uniform(k, (20_000,)) for s in (1, 2) for k in (0, 1)]
    )
    assert_allclose(np.quantile(draws, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.01)
    assert_allclose(np.corrcoef(draws), np.eye(4), atol=0.03)


def test_augmentation_only_shifts():
    images = np.zeros((50, 28, 28, 3), np.float32)
    images[:, 10, 12], images[:, 11, 15] = (1, 0, 0), (0, 0, 1)
    moved = np.asarray(shifted(jnp.asarray(images), nn.Noise(jnp.uint32(0))))
    red, blue = (np.argwhere(moved[..., channel])[:, 1:] for channel in (0, 2))
    assert (blue - red == (1, 3)).all()
    assert np.abs(red - (10, 12)).max() == 2


@pytest.mark.parametrize("sixths", [0, 1, 2, 3, 4, 5])
def test_the_colour_histogram_peaks_at_the_hue(sixths):
    pixels = np.full((1, 8, 8, 3), np.array(colorsys.hsv_to_rgb(sixths / 6, 1, 255)), np.uint8)
    shares = np.asarray(colour_histogram(jnp.asarray(pixels)))[0] ** 2
    assert shares[:96].reshape(4, 24).sum(axis=0)[4 * sixths] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "timm/resnet18.a1_in1k"])
def test_backbones_agree_with_their_makers(name, hub):
    """The reference is from Transformers and timm, by benchmarks/workers/torch_images.py."""
    expected = json.loads((Path(__file__).parent / "backbones.json").read_text())[name]
    assert_allclose(load_backbone(name, 224)(card()[None])[0][0], expected, atol=1e-3)


def test_mobilenet_agrees_with_timm(hub):
    y, x = np.mgrid[:64, :64]
    pixels = np.stack([(3 * x + y * y) % 256, (x * y) % 256, 4 * x], axis=-1).astype(np.uint8)
    (found,) = load_backbone("timm/mobilenetv3_large_100.ra_in1k", 64)(pixels[None])[0]
    expected = [-0.3679, -0.0734, 0, -0.2294, 0.2509, 1.5045, 17.4751]
    assert_allclose([*found[:6], np.linalg.norm(found)], expected, atol=1e-3)


def test_missing_weights_name_what_needs_none(tmp_path):
    with pytest.raises(InputError, match=r"features='colour'.*classifier='cnn'"):
        load_backbone(str(tmp_path), 224)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 2)])
def test_both_forms_of_a_convolution_agree(side, stride, random):
    layer, x = Convolution.random(side, 3, 4, stride, random), random.normal(size=(2, 7, 8, 3))
    x = jnp.asarray(x, jnp.float32)
    assert_allclose(layer.by_patches(x), layer(x), atol=1e-5)
