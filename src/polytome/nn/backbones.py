"""Pretrained networks that turn an image into a vector."""

from collections.abc import Mapping

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.errors import InputError
from polytome.nn.resnet import ResNet
from polytome.nn.vit import VisionTransformer

# A new backbone is a class with `from_weights`, `__call__`, `OUTPUTS` to name what that gives, and
# `MARK`, a weight that only it has.
ARCHITECTURES = (VisionTransformer, ResNet)
_IMAGENET_MEAN = np.array([[[[0.485, 0.456, 0.406]]]], np.float32)
_IMAGENET_DEVIATION = np.array([[[[0.229, 0.224, 0.225]]]], np.float32)


class Backbone(eqx.Module):
    network: VisionTransformer | ResNet

    def __call__(self, pixels: Array) -> tuple[Array, ...]:
        """Groups of features, from (n, size, size, 3) uint8 RGB."""
        return self.network(
            (pixels.astype(jnp.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        )


def build_backbone(weights: Mapping[str, np.ndarray], image_size: int) -> Backbone:
    weights = {name: array.astype(np.float32, copy=False) for name, array in weights.items()}
    # Register tokens would be silently missing from the features.
    if "embeddings.register_tokens" not in weights:
        for architecture in ARCHITECTURES:
            if architecture.MARK in weights:
                try:
                    return Backbone(architecture.from_weights(weights, image_size))
                except KeyError:
                    break
    raise InputError(
        "These weights are neither a DINOv2 like facebook/dinov2-small "
        "nor a ResNet like timm/resnet18.a1_in1k."
    )
