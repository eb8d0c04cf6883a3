"""DINOv2's vision transformer (Oquab et al., 2023), from weights in the Transformers layout."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Dense, Layers, Weights
from polytome.nn.transformer import LayerNorm, TransformerBlock, dense_of, norm_of, stacked

_HEAD_SIZE = 64
_NORM_EPSILON = 1e-6
_MAP_DEPTHS = (3 / 6, 4 / 6, 5 / 6, 1)


def _bicubic(new: int, old: int) -> np.ndarray:
    """PyTorch's interpolation (a = -0.75), which the weights were trained with; JAX's differs."""
    positions = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(positions[:, None] - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    return (weights[:, :, None] * np.eye(old)[taps.clip(0, old - 1)]).sum(axis=1)


class VisionTransformer(eqx.Module):
    """Gives the class token, and the mean of the patches' tokens, after the last normalisation."""

    patches: Dense
    class_token: Weights
    positions: Weights
    blocks: TransformerBlock
    norm: LayerNorm
    later_blocks: TransformerBlock | None = None
    """Fine-tuned ones are stacked apart, so that gradients stop short of the others."""

    MARK = "embeddings.cls_token"
    OUTPUTS = ("backbone", "backbone's patches")
    SPARE = r"classifier\..*|embeddings\.mask_token"

    @staticmethod
    def differences(config: Mapping[str, Any]) -> list[str]:
        ours: dict[str, Any] = {"hidden_act": "gelu", "layer_norm_eps": _NORM_EPSILON}
        if "hidden_size" in config:
            ours["num_attention_heads"] = config["hidden_size"] // _HEAD_SIZE
        return [
            f"its {name} is {config[name]!r}, and not {value!r}"
            for name, value in ours.items()
            if config.get(name, value) != value
        ]

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray], image_size: int) -> Self:
        norm, dense = functools.partial(norm_of, weights), functools.partial(dense_of, weights)

        def block(at: str) -> TransformerBlock:
            return TransformerBlock(
                norm(f"{at}.norm1"),
                dense(*(f"{at}.attention.attention.{name}" for name in ("query", "key", "value"))),
                dense(f"{at}.attention.output.dense", scale=weights[f"{at}.layer_scale1.lambda1"]),
                norm(f"{at}.norm2"),
                dense(f"{at}.mlp.fc1"),
                dense(f"{at}.mlp.fc2", scale=weights[f"{at}.layer_scale2.lambda1"]),
            )

        kernel = weights["embeddings.patch_embeddings.projection.weight"]
        width, _, patch, _ = kernel.shape
        learned = weights["embeddings.position_embeddings"][0]
        old = math.isqrt(len(learned) - 1)
        stretch = _bicubic(image_size // patch, old)
        grid = np.einsum(
            "ia,jb,abw->ijw", stretch, stretch, learned[1:].reshape(old, old, width), optimize=True
        )
        depth = sum(name.endswith(".norm1.weight") for name in weights)
        blocks = [block(f"encoder.layer.{index}") for index in range(depth)]
        return cls(
            Dense(
                np.ascontiguousarray(kernel.transpose(2, 3, 1, 0).reshape(-1, width)),
                weights["embeddings.patch_embeddings.projection.bias"],
            ),
            weights[cls.MARK][0] + learned[:1],
            grid.reshape(-1, width).astype(np.float32),
            stacked(blocks),
            norm("layernorm"),
        )

    def last_blocks(self, share: float) -> TransformerBlock:
        return jax.tree.map(lambda stack: stack[int((1 - share) * len(stack)) :], self.blocks)

    def with_last_blocks(self, last: TransformerBlock) -> Self:
        first = jax.tree.map(lambda stack, own: stack[: -len(own)], self.blocks, last)
        return dataclasses.replace(self, blocks=first, later_blocks=last)

    def __call__(self, images: Array) -> Layers:
        n, (n_patches, width) = images.shape[0], self.positions.shape
        side, patch = math.isqrt(n_patches), math.isqrt(len(self.patches.weight) // 3)
        tiles = images[:, : side * patch, : side * patch].reshape(n, side, patch, side, patch * 3)
        x = self.patches(tiles.transpose(0, 1, 3, 2, 4).reshape(n, n_patches, -1))
        first = jnp.broadcast_to(self.class_token[None], (n, 1, width))
        x = jnp.concatenate([first, x + self.positions[None]], axis=1).reshape(-1, width)

        def through(x: Array, block: TransformerBlock) -> tuple[Array, Array]:
            x += block.attend(block.attention_norm(x, _NORM_EPSILON), n_patches + 1, _HEAD_SIZE)
            x += block.feed(block.feed_norm(x, _NORM_EPSILON))
            return x, x

        outputs = list[Array]()
        for stack in filter(None, (self.blocks, self.later_blocks)):
            x, each = jax.lax.scan(through, x, stack)
            outputs += (each[depth] for depth in range(len(each)))
        depths = sorted({math.ceil(share * len(outputs) - 1e-9) for share in _MAP_DEPTHS})
        shape = n, n_patches + 1, width
        tokens = [self.norm(outputs[d - 1], _NORM_EPSILON).reshape(shape) for d in depths]
        maps = tuple(each[:, 1:].reshape(n, side, side, width) for each in tokens)
        return (tokens[-1][:, 0], tokens[-1][:, 1:].mean(axis=1)), maps
