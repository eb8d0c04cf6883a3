"""A convolutional network for small images, trained from scratch."""

import math
from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Convolution, Dense, Network, Noise, output_layer
from polytome.nn.losses import one_hot, softmax_cross_entropy
from polytome.nn.training import Schedule
from polytome.runtime.sources import Features

_SMALLEST_MAP = 4
_SMOOTHING = 0.1
"""The share of each label that is spread over all classes. The blend restores the confidence."""
_NUDGES = ((1, 0), (1, -1), (1, 1), (2, -1), (2, 1))


@dataclass(frozen=True)
class ConvRecipe:
    epochs: float | None = None
    channels: tuple[int, ...] = (16, 32, 48, 64, 64, 64)
    """Three layers, and more while the image is still being halved."""
    dense_size: int = 128
    batch_size: int = 128
    learning_rate: float = 0.006
    weight_decay: float = 0.3
    passes: float = 5.0
    fewest_steps: int = 600
    growths: tuple[tuple[int, int], ...] = ((2, 2), (2, 6))
    """The widths and lengths, as multiples, to try in turn for images harder than digits."""
    easy_loss: float = 0.1
    least_gain: float = 0.1
    """It grows while the held-out loss is above the first, and last fell by this share."""

    def grown(self, width: int, length: int) -> ConvRecipe:
        return replace(
            self,
            channels=tuple(width * each for each in self.channels),
            dense_size=width * self.dense_size,
            passes=length * self.passes,
            fewest_steps=length * self.fewest_steps,
        )

    def schedule(self, n_images: int) -> Schedule:
        size = self.batch_size if n_images > 5000 else self.batch_size // 4
        steps = math.ceil((self.epochs or self.passes) * n_images / size)
        steps = steps if self.epochs else max(steps, self.fewest_steps)
        return Schedule(steps, size, self.learning_rate, self.weight_decay)


def unit_pixels(pixels: Array, n_channels: int) -> Array:
    """From uint8 RGB to [0, 1], averaged to one channel for a network that saw only grey."""
    x = pixels.astype(jnp.float32) / 255
    # Written out, as XLA is slow to reduce so short an axis.
    return (x[..., :1] + x[..., 1:2] + x[..., 2:]) / 3 if n_channels == 1 else x


def channels_in(pixels: np.ndarray) -> int:
    return 1 if (pixels == pixels[..., :1]).all() else 3


def shifted(x: Array, noise: Noise) -> Array:
    """Move each image by up to a fourteenth of its side, repeating its edge.

    This is the only augmentation: a flip or a change of hue could change the label.
    """
    n, side = x.shape[:2]
    reach = -(-side // 14)
    moves = (noise.uniform(0, (n, 2)) - noise.uniform(1, (n, 2))) * side / 14
    wider = jnp.pad(x, ((0, 0), (reach, reach), (reach, reach), (0, 0)), mode="edge")
    corners = jnp.pad(jnp.round(moves).astype(jnp.int32) + reach, ((0, 0), (0, 1)))
    return jax.vmap(lambda image, at: jax.lax.dynamic_slice(image, at, x.shape[1:]))(wider, corners)


def _nudged(x: Array, axis: int, step: int) -> Array:
    """Repeats the edge. By indexing, as such padding is exported to ONNX wrongly."""
    places = np.arange(step, step + x.shape[axis], dtype=np.int32).clip(0, x.shape[axis] - 1)
    return jnp.take(x, places, axis=axis, mode="clip")


class ConvNet(Network):
    convolutions: tuple[Convolution, ...]
    hidden: Dense
    output: Dense
    n_classes: int = eqx.field(static=True, default=0)
    """Unless this is 0, as in files of format 1, it averages over five nudges of the image."""

    def __init__(
        self, sample: np.ndarray, class_weights: np.ndarray, recipe: ConvRecipe, seed: int
    ):
        """`sample` holds some training images, as uint8 RGB."""
        random, side = np.random.default_rng(seed), sample.shape[1]
        layers, width = list[Convolution](), channels_in(sample)
        for depth, wider in enumerate(recipe.channels):
            if depth < 3 or side > _SMALLEST_MAP:
                stride = 2 if side > _SMALLEST_MAP else 1
                layers.append(Convolution.random(3 if depth else 5, width, wider, stride, random))
                side, width = -(-side // stride), wider
        self.convolutions = tuple(layers)
        self.hidden = Dense.random(side * side * width, recipe.dense_size, random)
        self.output = output_layer(recipe.dense_size, class_weights)
        self.n_classes = len(class_weights)

    def with_outputs(self, count: int, random: np.random.Generator) -> ConvNet:
        """With features in place of its logits."""
        last = Dense.random(len(self.output.weight), count, random)
        return eqx.tree_at(lambda network: network.output, self, last)

    def _logits(self, x: Array, is_training: bool) -> Array:
        x = 2 * x - 0.5
        for convolution in self.convolutions:
            x = jax.nn.relu(convolution.by_patches(x) if is_training else convolution(x))
        return self.output(jax.nn.relu(self.hidden(x.reshape(x.shape[0], -1))))

    def __call__(self, features: Features, noise: Noise | None = None) -> Array:
        x = unit_pixels(features.pixels, self.convolutions[0].weight.shape[2])
        if noise is not None:
            return self._logits(shifted(x, noise), True)
        if not self.n_classes:
            return self._logits(x, False)
        # Its strides make the answer depend on a pixel's shift, which the mean evens out.
        each = [self._logits(_nudged(x, *move), False) for move in _NUDGES]
        return jnp.stack(each).mean(axis=0)

    def losses(self, features: Features, labels: Array, noise: Noise) -> Array:
        targets = (1 - _SMOOTHING) * one_hot(labels, self.n_classes) + _SMOOTHING / self.n_classes
        return softmax_cross_entropy(self(features, noise)[:, : self.n_classes], targets)
