"""What networks are made of."""

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.losses import one_hot, softmax_cross_entropy
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Features

Weights = np.ndarray | Array
Layers = tuple[tuple[Array, ...], tuple[Array, ...]]
"""What a backbone gives: its vectors, and (n, height, width, channels) maps, shallowest first."""


def _hashed(x: Array) -> Array:
    """An integer hash with good avalanche (Wellons' constants)."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * jnp.uint32(0x846CA68B)
    return x ^ (x >> 16)


class Noise(eqx.Module):
    """One training step's randomness, by hashing: JAX's generator costs more than a small step."""

    seed: Array

    def uniform(self, stream: int, shape: tuple[int, ...]) -> Array:
        start = _hashed(_hashed(self.seed) + jnp.uint32(stream))
        bits = _hashed(jnp.arange(math.prod(shape), dtype=jnp.uint32) + start)
        return (bits >> 8).astype(jnp.float32).reshape(shape) / 2**24

    def dropout(self, stream: int, x: Array, rate: Any) -> Array:
        return jnp.where(self.uniform(stream, x.shape) >= rate, x / (1 - rate), 0)


class Fixed(eqx.Module):
    """A part of a network that training leaves alone."""


class Dense(eqx.Module):
    """x @ weight + bias. A `hidden` layer's updates are orthogonalised in training."""

    weight: Weights
    bias: Weights
    hidden: bool = eqx.field(static=True, default=False)

    @classmethod
    def random(cls, n_inputs: int, n_outputs: int, random: np.random.Generator) -> Self:
        weight = random.standard_normal((n_inputs, n_outputs), np.float32) / math.sqrt(n_inputs)
        return cls(weight, np.zeros(n_outputs, np.float32), hidden=True)

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + jnp.expand_dims(self.bias, range(x.ndim - 1))


def output_layer(n_inputs: int, class_weights: np.ndarray) -> Dense:
    """Starts at the base rates. Classes are padded, so that tasks share compiled code."""
    shares = np.log(np.maximum(class_weights / class_weights.sum(), 1e-6)).astype(np.float32)
    bias = padded(shares, [bucket(len(shares), 32)], -30)
    return Dense(np.zeros((n_inputs, len(bias)), np.float32), bias)


class Convolution(eqx.Module):
    """On (n, height, width, channels), padded so that only the stride shrinks the image."""

    weight: Weights
    bias: Weights
    stride: int = eqx.field(static=True)
    hidden: ClassVar[bool] = True

    @classmethod
    def random(
        cls, side: int, n_inputs: int, n_outputs: int, stride: int, random: np.random.Generator
    ) -> Self:
        flat = Dense.random(side * side * n_inputs, n_outputs, random)
        return cls(math.sqrt(2) * flat.weight.reshape(side, side, n_inputs, -1), flat.bias, stride)

    def __call__(self, x: Array) -> Array:
        margins = [(len(self.weight) // 2,) * 2] * 2
        layout = ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(
            x, jnp.asarray(self.weight), (self.stride,) * 2, margins, dimension_numbers=layout
        )
        return y + self.bias[None, None, None]

    def by_patches(self, x: Array) -> Array:
        """The same, as one product. With few channels, a CPU finds its gradients a third sooner."""
        side, (_, height, width, _), step = len(self.weight), x.shape, self.stride
        x = jnp.pad(x, ((0, 0), *[(side // 2,) * 2] * 2, (0, 0)))
        moved = (
            x[:, i : i + height : step, j : j + width : step] for i, j in np.ndindex(side, side)
        )
        *places, size = (patches := jnp.concatenate(list(moved), axis=3)).shape
        y = patches.reshape(-1, size) @ self.weight.reshape(size, -1) + self.bias[None]
        return y.reshape(*places, -1)


def with_batch_norm(
    weights: Mapping[str, np.ndarray], convolution: str, norm: str
) -> tuple[np.ndarray, np.ndarray]:
    """PyTorch's kernel in our layout, and a bias. A fixed normalisation folds into them."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return np.ascontiguousarray(weights[f"{convolution}.weight"].transpose(2, 3, 1, 0) * gain), bias


class Network(eqx.Module):
    """A function from a batch's inputs to logits. `noise` is given only in training."""

    @abc.abstractmethod
    def __call__(self, features: Features, noise: Noise | None = None) -> Array: ...

    def losses(self, features: Features, labels: Array, noise: Noise) -> Array:
        logits = self(features, noise)
        return softmax_cross_entropy(logits, one_hot(labels, logits.shape[-1]))

    def prepared(self, features: Features) -> Features:
        """A chance to pad NumPy inputs to a shape that is already compiled."""
        return features
