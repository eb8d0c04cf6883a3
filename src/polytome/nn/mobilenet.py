"""MobileNetV3-large (Howard et al., 2019), from weights in the timm layout."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Convolution, Dense, Layers, Weights, with_batch_norm

_STRIDES = (1, 2, 2, 2, 1, 2)
"""Of each stage's first block."""
_FIRST_SMOOTH_STAGE = 3
_MAP_STAGES = (1, 2, 4, 5)


def _gate(x: Array) -> Array:
    return jnp.clip(x + 3, 0, 6) / 6


def _hard_swish(x: Array) -> Array:
    return x * _gate(x)


class InvertedBlock(eqx.Module):
    expand: Dense | None
    filters: Weights
    """(side, side, channels): one for each channel."""
    bias: Weights
    excitation: tuple[Dense, Dense] | None
    contract: Dense
    stride: int = eqx.field(static=True)
    smooth: bool = eqx.field(static=True)

    def _filtered(self, x: Array) -> Array:
        """As a sum of shifted copies, since XLA's own depthwise convolution is slow on a CPU."""
        side, (_, height, width, _) = len(self.filters), x.shape
        x = jnp.pad(x, ((0, 0), *[(side // 2,) * 2] * 2, (0, 0)))
        total: Any = self.bias[None, None, None]
        taps = jnp.split(self.filters.reshape(-1, 1, 1, len(self.bias)), side * side)
        for (i, j), tap in zip(np.ndindex(side, side), taps, strict=True):
            rows = jax.lax.slice_in_dim(x, i, i + height, self.stride, 1)
            total = total + jax.lax.slice_in_dim(rows, j, j + width, self.stride, 2) * tap
        return total

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Also the wide layer inside, whose channels each detect something."""
        activation = _hard_swish if self.smooth else jax.nn.relu
        wide = x if self.expand is None else activation(self.expand(x))
        y = wide = activation(self._filtered(wide))
        if self.excitation is not None:
            squeeze, excite = self.excitation
            y = y * _gate(excite(jax.nn.relu(squeeze(y.mean(axis=(1, 2))))))[:, None, None]
        y = self.contract(y)
        return (x + y if x.shape[1:] == y.shape[1:] else y), wide


class MobileNet(eqx.Module):
    """Gives the layer that its classifier reads."""

    stem: Convolution
    stages: tuple[tuple[InvertedBlock, ...], ...]
    last: Dense
    head: Dense

    MARK = "blocks.6.0.conv.weight"
    OUTPUTS = ("backbone",)
    SPARE = r"classifier\..*|.*\.num_batches_tracked"

    @staticmethod
    def differences(config: Mapping[str, Any]) -> list[str]:
        # Others have weights of the same names, but pad, gate or activate in their own ways.
        name = str(config.get("architecture", "mobilenetv3_large"))
        return [] if name.startswith("mobilenetv3_large") else [f"it is a {name}"]

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray], _image_size: int) -> Self:
        folded = functools.partial(with_batch_norm, weights)

        def pointwise(name: str, norm: str | None = None) -> Dense:
            if norm is None:
                kernel = weights[f"{name}.weight"][:, :, 0, 0]
                return Dense(kernel.T.copy(), weights[f"{name}.bias"])
            kernel, bias = folded(name, norm)
            return Dense(kernel[0, 0], bias)

        def block(stage: int, index: int) -> InvertedBlock:
            at, excitation = f"blocks.{stage}.{index}", None
            filters, bias = folded(f"{at}.conv_dw", f"{at}.bn{2 if stage else 1}")
            if f"{at}.se.conv_reduce.weight" in weights:
                excitation = pointwise(f"{at}.se.conv_reduce"), pointwise(f"{at}.se.conv_expand")
            first = pointwise(f"{at}.conv_pw", f"{at}.bn{1 if stage else 2}")
            last = pointwise(f"{at}.conv_pwl", f"{at}.bn3") if stage else first
            style = 1 if index else _STRIDES[stage], stage >= _FIRST_SMOOTH_STAGE
            return InvertedBlock(
                first if stage else None, filters[:, :, 0], bias, excitation, last, *style
            )

        stages = tuple(
            tuple(block(s, i) for i in range(16) if f"blocks.{s}.{i}.conv_dw.weight" in weights)
            for s in range(len(_STRIDES))
        )
        stem, last = folded("conv_stem", "bn1"), pointwise("blocks.6.0.conv", "blocks.6.0.bn1")
        return cls(Convolution(*stem, 2), stages, last, pointwise("conv_head"))

    def last_blocks(self, share: float) -> tuple[Any, ...]:
        return *self.stages[int((1 - share) * len(self.stages)) :], self.last

    def with_last_blocks(self, blocks: tuple[Any, ...]) -> Self:
        *stages, last = blocks
        return dataclasses.replace(self, stages=(*self.stages[: -len(stages)], *stages), last=last)

    def __call__(self, images: Array) -> Layers:
        x, wide = _hard_swish(self.stem(images)), {}
        for stage, blocks in enumerate(self.stages):
            for block in blocks:
                x, wide[stage] = block(x)
        x = _hard_swish(self.last(x))
        maps = *(wide[stage] for stage in _MAP_STAGES), x
        return (_hard_swish(self.head(x.mean(axis=(1, 2)))),), maps
