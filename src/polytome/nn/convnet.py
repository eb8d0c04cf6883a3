"""A convolutional network for small images, trained from scratch."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Convolution, Dense, Network, Noise, output_layer
from polytome.nn.training import Schedule
from polytome.sources import Inputs

_SMALLEST_MAP = 8


@dataclass(frozen=True)
class ConvRecipe:
    epochs: float | None = None
    channels: tuple[int, int] = (16, 32)
    """Of the first layer, and of those after it."""
    dense_size: int = 128
    batch_size: int = 128
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    passes: float = 4.0
    fewest_steps: int = 400

    def schedule(self, n_images: int) -> Schedule:
        size = self.batch_size if n_images > 5000 else self.batch_size // 4
        steps = math.ceil((self.epochs or self.passes) * n_images / size)
        steps = steps if self.epochs else max(steps, self.fewest_steps)
        return Schedule(steps, size, self.learning_rate, self.weight_decay, fuse_steps=False)


def unit_pixels(pixels: Array, n_channels: int) -> Array:
    """From uint8 RGB to [0, 1], averaged to one channel for a network that saw only grey."""
    x = pixels.astype(jnp.float32) / 255
    return x.mean(axis=3, keepdims=True) if n_channels == 1 else x


def channels_in(pixels: np.ndarray) -> int:
    return 1 if (pixels == pixels[..., :1]).all() else 3


def shifted(x: Array, noise: Noise) -> Array:
    """Move each image by up to a fourteenth of its side, repeating its edge.

    This is the only augmentation: a flip or a change of hue could change the label.
    """
    n, side = x.shape[:2]
    moves = (noise.uniform(0, (2, n, 1, 1)) - noise.uniform(1, (2, n, 1, 1))) * side / 14
    places = jnp.clip(jnp.arange(side)[None, None, :, None] + jnp.round(moves), 0, side - 1)
    rows, columns = places.astype(jnp.int32)[..., 0]
    return x[jnp.arange(n)[:, None, None], rows[:, :, None], columns[:, None, :]]


class ConvNet(Network):
    convolutions: tuple[Convolution, ...]
    hidden: Dense
    output: Dense

    def __init__(
        self, sample: np.ndarray, class_weights: np.ndarray, recipe: ConvRecipe, seed: int
    ):
        """`sample` holds some training images, as uint8 RGB."""
        random, side = np.random.default_rng(seed), -(-sample.shape[1] // 2)
        width, later = recipe.channels
        layers = [Convolution.random(5, channels_in(sample), width, 2, random)]
        while side > _SMALLEST_MAP:
            layers.append(Convolution.random(3, width, later, 2, random))
            side, width = -(-side // 2), later
        self.convolutions = (*layers, Convolution.random(3, width, later, 1, random))
        self.hidden = Dense.random(side * side * later, recipe.dense_size, random)
        self.output = output_layer(recipe.dense_size, class_weights)

    def __call__(self, inputs: Inputs, noise: Noise | None = None) -> Array:
        x = unit_pixels(inputs.raw, self.convolutions[0].weight.shape[2])
        x = 2 * (x if noise is None else shifted(x, noise)) - 0.5
        for convolution in self.convolutions:
            x = jax.nn.relu(convolution(x))
        return self.output(jax.nn.relu(self.hidden(x.reshape(x.shape[0], -1))))
