"""The block that vision and text transformers share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from polytome.nn.layers import Dense, Weights


class LayerNorm(eqx.Module):
    gain: Weights
    bias: Weights

    def __call__(self, x: Array, epsilon: float) -> Array:
        centred = x - x.mean(axis=-1, keepdims=True)
        scale = jax.lax.rsqrt((centred**2).mean(axis=-1, keepdims=True) + epsilon)
        return centred * scale * self.gain[None] + self.bias[None]


class TransformerBlock(eqx.Module):
    attention_norm: LayerNorm
    query_key_value: Dense
    attention_output: Dense
    feed_norm: LayerNorm
    expand: Dense
    contract: Dense

    def attend(self, x: Array, n_tokens: int, head_size: int, mask: Array | None = None) -> Array:
        """`x` is (items x tokens, width), as flat products are the fastest."""
        width = x.shape[1]
        parts = self.query_key_value(x).reshape(-1, n_tokens, 3, width // head_size, head_size)
        query, key, value = parts.transpose(2, 0, 3, 1, 4)
        scores = query @ key.mT / math.sqrt(head_size)
        attention = jax.nn.softmax(scores if mask is None else scores + mask[:, None, None])
        return self.attention_output((attention @ value).transpose(0, 2, 1, 3).reshape(-1, width))

    def feed(self, x: Array) -> Array:
        hidden = self.expand(x)
        return self.contract(0.5 * hidden * (1 + jax.lax.erf(hidden / math.sqrt(2))))


def norm_of(weights: Mapping[str, np.ndarray], name: str) -> LayerNorm:
    return LayerNorm(weights[f"{name}.weight"], weights[f"{name}.bias"])


def dense_of(weights: Mapping[str, np.ndarray], *names: str, scale: Any = 1.0) -> Dense:
    """PyTorch's layers of these names, side by side."""
    weight, bias = (
        np.concatenate([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")
    )
    return Dense(weight.T * scale, bias * scale)


def stacked(blocks: Iterable[TransformerBlock]) -> TransformerBlock:
    """Along a first axis, so that one block is compiled."""
    return jax.tree.map(lambda *layers: np.ascontiguousarray(np.stack(layers)), *blocks)
