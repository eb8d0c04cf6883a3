"""A residual network (He et al., 2016), from weights in the timm and torchvision layout."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Convolution, Layers, with_batch_norm


def _max_pool(x: Array) -> Array:
    """3 x 3 with stride 2, for values that are not negative. Slices beat XLA's own pooling."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    for axis in (1, 2):
        stop = x.shape[axis] - 2
        first, second, third = (jax.lax.slice_in_dim(x, i, stop + i, 2, axis) for i in range(3))
        x = jnp.maximum(jnp.maximum(first, second), third)
    return x


class ResidualBlock(eqx.Module):
    convolutions: tuple[Convolution, ...]
    shortcut: Convolution | None

    def __call__(self, x: Array) -> Array:
        skipped = x if self.shortcut is None else self.shortcut(x)
        for convolution in self.convolutions[:-1]:
            x = jax.nn.relu(convolution(x))
        return jax.nn.relu(self.convolutions[-1](x) + skipped)


class ResNet(eqx.Module):
    """Gives the last stage's channels, averaged over the image."""

    stem: Convolution
    blocks: tuple[ResidualBlock, ...]

    MARK = "layer1.0.conv1.weight"
    OUTPUTS = ("backbone",)
    SPARE = r"fc\..*|.*\.num_batches_tracked"

    @staticmethod
    def differences(config: Mapping[str, Any]) -> list[str]:
        # These blur before each stride, with a filter that is not among the weights.
        name = str(config.get("architecture"))
        return [f"it is a {name}"] if re.search("resnet(blur|aa)", name) else []

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray], _image_size: int) -> Self:
        def folded(convolution: str, norm: str, stride: int) -> Convolution:
            return Convolution(*with_batch_norm(weights, convolution, norm), stride)

        def block(stage: int, index: int) -> ResidualBlock:
            at, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
            # The stride falls on the first 3 x 3 convolution, in basic and bottleneck blocks alike.
            strides = (1, stride, 1) if f"{at}.conv3.weight" in weights else (stride, 1)
            steps = (folded(f"{at}.conv{i}", f"{at}.bn{i}", s) for i, s in enumerate(strides, 1))
            shortcut = None
            if f"{at}.downsample.0.weight" in weights:
                shortcut = folded(f"{at}.downsample.0", f"{at}.downsample.1", stride)
            convolutions = tuple(steps)
            for one, next_one in itertools.pairwise(convolutions):
                if one.weight.shape[3] != next_one.weight.shape[2]:
                    raise ValueError("its convolutions are grouped, as in a ResNeXt")
            return ResidualBlock(convolutions, shortcut)

        places = ((stage, index) for stage in range(1, 5) for index in range(64))
        blocks = (block(*at) for at in places if "layer{}.{}.conv1.weight".format(*at) in weights)
        return cls(folded("conv1", "bn1", 2), tuple(blocks))

    def last_blocks(self, share: float) -> tuple[ResidualBlock, ...]:
        return self.blocks[int((1 - share) * len(self.blocks)) :]

    def with_last_blocks(self, last: tuple[ResidualBlock, ...]) -> Self:
        return dataclasses.replace(self, blocks=self.blocks[: -len(last)] + last)

    def __call__(self, images: Array) -> Layers:
        x, by_side = _max_pool(jax.nn.relu(self.stem(images))), {}
        for block in self.blocks:
            x = block(x)
            by_side[x.shape[1]] = x
        return (x.mean(axis=(1, 2)),), tuple(by_side.values())[-3:]
