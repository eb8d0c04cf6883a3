"""Pretrained networks that turn an image into a vector."""

import re
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.errors import InputError, listed, option
from polytome.nn.layers import Layers
from polytome.nn.mobilenet import MobileNet
from polytome.nn.resnet import ResNet
from polytome.nn.vit import VisionTransformer

# A new backbone is a class with `from_weights`, `__call__`, which gives `Layers`, and:
# - `last_blocks` and `with_last_blocks`, which give and replace what fine-tuning trains;
# - `OUTPUTS`, which names its vectors;
# - `MARK`, a weight that only it has;
# - `SPARE`, a pattern for the weights that features do not need, such as a classifier's;
# - `differences`, which says what a model's settings ask for that the class does not do.
ARCHITECTURES = (VisionTransformer, ResNet, MobileNet)
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class Backbone(eqx.Module):
    network: Any
    mean: tuple[float, ...] = eqx.field(static=True, default=_IMAGENET_MEAN)
    deviation: tuple[float, ...] = eqx.field(static=True, default=_IMAGENET_DEVIATION)
    """Of red, green and blue from 0 to 1, as the network was trained."""

    def __call__(self, pixels: Array) -> tuple[Array, ...]:
        return self.layers(pixels)[0]

    def layers(self, pixels: Array) -> Layers:
        """From (n, size, size, 3) RGB, of 0 to 255."""
        mean, deviation = (np.array([[[each]]], np.float32) for each in (self.mean, self.deviation))
        return self.network((pixels.astype(jnp.float32) / 255 - mean) / deviation)


class _Weights(dict[str, np.ndarray]):
    """Remembers which weights were read, as one that is not belongs to a layer that we lack."""

    def __init__(self, weights: Mapping[str, np.ndarray]):
        # A DINOv2 that was saved with a classifier has its own weights under this prefix.
        super().__init__({name.removeprefix("dinov2."): each for name, each in weights.items()})
        self.unused = set(self)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise ValueError(f"it lacks the weight {name!r}")
        self.unused.discard(name)
        return super().__getitem__(name).astype(np.float32, copy=False)


def _network(weights: _Weights, size: int, config: Mapping[str, Any]) -> Any:
    kind = next((kind for kind in ARCHITECTURES if kind.MARK in weights), None)
    if kind is None:
        raise ValueError("its weights are named like neither a DINOv2's, ResNet's nor MobileNet's")
    network = kind.from_weights(weights, size)
    if unused := sorted(name for name in weights.unused if not re.fullmatch(kind.SPARE, name)):
        raise ValueError(f"it has layers that Polytome would leave out ({listed(unused, 3)})")
    if differences := kind.differences(config):
        raise ValueError("; ".join(differences))
    try:
        jax.eval_shape(kind.__call__, network, jax.ShapeDtypeStruct((1, size, size, 3), np.float32))
    except (TypeError, ValueError) as error:
        raise ValueError("its layers do not fit together on RGB images") from error
    return network


def _preprocessing(config: Mapping[str, Any]) -> list[tuple[float, ...]]:
    """The mean and deviation, as timm or Transformers states them, or else ImageNet's."""
    timm = config.get("pretrained_cfg", config)
    mean = config.get("image_mean", timm.get("mean", _IMAGENET_MEAN))
    deviation = config.get("image_std", timm.get("std", _IMAGENET_DEVIATION))
    if not config.get("do_normalize", True):
        mean, deviation = 0, 1
    white = 255 * config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 255
    stated = [np.asarray(each, float).ravel() / white for each in (mean, deviation)]
    if not all(len(s) in (1, 3) and np.isfinite(s).all() for s in stated) or min(stated[1]) <= 0:
        raise ValueError(f"its mean of {mean} and deviation of {deviation} do not suit RGB images")
    return [tuple(np.broadcast_to(each, 3).tolist()) for each in stated]


def build_backbone(
    weights: Mapping[str, np.ndarray], image_size: int, config: Mapping[str, Any]
) -> Backbone:
    """`config` is what its makers published with the weights, if anything."""
    try:
        return Backbone(_network(_Weights(weights), image_size, config), *_preprocessing(config))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"This backbone cannot be run as its makers trained it, because {error}. With "
            f"{option('backbone')}, name a DINOv2 like facebook/dinov2-small, a plain ResNet "
            "like timm/resnet18.a1_in1k, or timm/mobilenetv3_large_100.ra_in1k."
        ) from error
