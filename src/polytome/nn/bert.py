"""A BERT sentence encoder (Reimers and Gurevych, 2019), from weights in the Transformers layout."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Weights
from polytome.nn.transformer import LayerNorm, TransformerBlock, dense_of, norm_of, stacked

_FOLLOWED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


class Bert(eqx.Module):
    """Gives the mean of the tokens' vectors, or the first one's, scaled to length 1."""

    words: Weights
    positions: Weights
    norm: LayerNorm
    blocks: TransformerBlock
    head_size: int = eqx.field(static=True)
    epsilon: float = eqx.field(static=True)
    first_token: bool = eqx.field(static=True)

    @classmethod
    def from_weights(cls, stored: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> Self:
        for name, value in _FOLLOWED.items():
            if config.get(name, value) != value:
                raise ValueError(f"Its {name} is {config[name]!r}, and not {value!r}.")
        weights = {
            n.removeprefix("bert."): w.astype(np.float32, copy=False) for n, w in stored.items()
        }
        norm, dense = functools.partial(norm_of, weights), functools.partial(dense_of, weights)

        def block(at: str) -> TransformerBlock:
            return TransformerBlock(
                norm(f"{at}.attention.output.LayerNorm"),
                dense(*(f"{at}.attention.self.{name}" for name in ("query", "key", "value"))),
                dense(f"{at}.attention.output.dense"),
                norm(f"{at}.output.LayerNorm"),
                dense(f"{at}.intermediate.dense"),
                dense(f"{at}.output.dense"),
            )

        words, positions, kinds = (
            weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        return cls(
            words,
            positions + kinds[:1],
            norm("embeddings.LayerNorm"),
            stacked(block(f"encoder.layer.{n}") for n in range(config["num_hidden_layers"])),
            words.shape[1] // config["num_attention_heads"],
            config.get("layer_norm_eps", 1e-12),
            bool(config.get("pooling_mode_cls_token")),
        )

    def __call__(self, tokens: Array) -> Array:
        """From (items, places) token numbers, padded with -1."""
        (n, places), present = tokens.shape, (tokens >= 0).astype(jnp.float32)
        x = (
            jnp.take(self.words, jnp.maximum(tokens, 0), axis=0, mode="clip")
            + self.positions[None, :places]
        )
        x = self.norm(x.reshape(n * places, x.shape[2]), self.epsilon)

        def through(x: Array, block: TransformerBlock) -> tuple[Array, None]:
            attended = block.attend(x, places, self.head_size, 1e9 * (present - 1))
            x = block.attention_norm(x + attended, self.epsilon)
            return block.feed_norm(x + block.feed(x), self.epsilon), None

        x = jax.lax.scan(through, x, self.blocks)[0].reshape(n, places, x.shape[1])
        pooled = x[:, 0] if self.first_token else (x * present[:, :, None]).sum(axis=1)
        return pooled * jax.lax.rsqrt((pooled**2).sum(axis=1, keepdims=True) + 1e-12)
