"""A convolutional autoencoder, whose code describes an image without any labels."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.convnet import channels_in, unit_pixels
from polytome.nn.layers import Convolution, Dense, Network, Noise
from polytome.nn.training import Schedule
from polytome.runtime.sources import Features

_CODE_SIZE = 32
_CHANNELS = 32
_SHRINK = 4


def autoencoder_schedule(n_images: int) -> Schedule:
    return Schedule(max(300, 2 * n_images // 64), 64, 0.005, fuse_steps=False)


class CodeNetwork(eqx.Module):
    convolutions: tuple[Convolution, ...]
    code: Dense

    def __call__(self, pixels: Array) -> Array:
        x = unit_pixels(pixels, self.convolutions[0].weight.shape[2])
        for convolution in self.convolutions:
            x = jax.nn.relu(convolution(x))
        return self.code(x.reshape(x.shape[0], -1))


class Autoencoder(Network):
    encoder: CodeNetwork
    expand: Dense
    paint: Convolution
    """Each position paints a 4 x 4 tile, which costs less than upsampling in stages."""

    def __init__(self, sample: np.ndarray, seed: int):
        random, channels = np.random.default_rng(seed), channels_in(sample)
        cells = (-(-sample.shape[1] // _SHRINK)) ** 2 * _CHANNELS
        first = Convolution.random(5, channels, _CHANNELS // 2, 2, random)
        second = Convolution.random(3, _CHANNELS // 2, _CHANNELS, 2, random)
        self.encoder = CodeNetwork((first, second), Dense.random(cells, _CODE_SIZE, random))
        self.expand = Dense.random(_CODE_SIZE, cells, random)
        self.paint = Convolution.random(3, _CHANNELS, _SHRINK**2 * channels, 1, random)

    def __call__(self, features: Features, noise: Noise | None = None) -> Array:
        """The logit of each reconstructed pixel."""
        n, side = features.pixels.shape[:2]
        cells = -(-side // _SHRINK)
        x = jax.nn.relu(self.expand(self.encoder(features.pixels))).reshape(n, cells, cells, -1)
        tiles = self.paint(x).reshape(n, cells, cells, _SHRINK, -1).transpose(0, 1, 3, 2, 4)
        return tiles.reshape(n, cells * _SHRINK, cells * _SHRINK, -1)[:, :side, :side]

    def losses(self, features: Features, labels: Array, noise: Noise) -> Array:
        logits = self(features)
        target = unit_pixels(features.pixels, logits.shape[3])
        return (jnp.logaddexp(logits, 0) - target * logits).mean(axis=(1, 2, 3))
