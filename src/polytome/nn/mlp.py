"""The network for tables."""

import itertools
import math
from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.layers import Dense, Fixed, Network, Noise, Weights, output_layer
from polytome.nn.training import Schedule
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Features

ACTIVATIONS = {
    "silu": jax.nn.silu,
    "relu": jax.nn.relu,
    "gelu": jax.nn.gelu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
}


@dataclass(frozen=True)
class MLPRecipe:
    hidden_layer_sizes: tuple[int, ...] | None = None
    """None follows the number of rows."""
    activation: str = "silu"
    epochs: float | None = None
    bins: int = 8
    """Ramps between a column's quantiles let the network cut it sharply, as a tree would."""
    ramp_height: float = 0.25
    """Low, so that smooth fits come first."""
    most_levels: int = 17
    """A column with so few values gets a ramp between each two."""
    level_height: float = 0.25
    """Those ramps grow past `level_rows`, as each value then has rows enough to stand alone."""
    level_rows: int = 16_000
    most_ramps: int = 512
    """Wide tables get fewer bins, as their first layer is most of the cost."""
    embedding_size: int = 8
    dropout: float = 0.1
    learning_rate: float = 0.02
    scale_rate: float = 8.0
    """Column scales move this much faster than weights, which makes them select columns."""
    weight_decay: float = 1.0
    steps_per_root_row: float = 9.0
    easing_rows: int = 3000
    fewest_steps: int = 190
    many_rows: int = 300_000
    """From here the layers are twice as wide, the batches larger, and the steps follow `passes`."""
    passes: float = 7.0
    vast_rows: int = 1_000_000
    """From here the passes become fewer, down to one."""

    def thorough(self) -> MLPRecipe:
        return replace(self, steps_per_root_row=18.0, learning_rate=0.015)

    def for_rows(self, n_rows: int) -> MLPRecipe:
        """More rows need less regularisation, and support wider layers."""
        easing = min(1.0, math.sqrt(self.easing_rows / n_rows))
        usual = (128 if n_rows < self.many_rows else 256,) * 2
        return replace(
            self,
            hidden_layer_sizes=usual
            if self.hidden_layer_sizes is None
            else self.hidden_layer_sizes,
            level_height=self.level_height * float(np.clip(n_rows / self.level_rows, 1, 3)),
            dropout=self.dropout * easing**2,
            weight_decay=self.weight_decay * easing,
        )

    def schedule(self, n_rows: int) -> Schedule:
        batch_size = 128 if n_rows < 5000 else 256 if n_rows < self.many_rows else 1024
        steps = max(self.fewest_steps, round(self.steps_per_root_row * math.sqrt(n_rows)))
        if n_rows >= self.many_rows:
            passes = max(1.0, self.passes * min(1.0, self.vast_rows / n_rows) ** 0.75)
            steps = math.ceil(passes * n_rows / batch_size)
        if self.epochs is not None:
            steps = math.ceil(self.epochs * math.ceil(n_rows / batch_size))
        return Schedule(steps, batch_size, self.learning_rate, self.weight_decay, self.scale_rate)


class Ramps(Fixed):
    """Each output is one input, shifted, stretched and clipped."""

    source: Weights
    group: Weights
    slope: Weights
    offset: Weights
    low: Weights
    high: Weights

    def __call__(self, vectors: Array) -> Array:
        x = jnp.take(vectors, self.source, axis=1, mode="clip")
        x = jnp.clip(x * self.slope[None] + self.offset[None], self.low[None], self.high[None])
        # The soft clip keeps an outlier from dominating a step.
        return x * jax.lax.rsqrt(1 + (x / 4) ** 2)


class Settings(Fixed):
    """Arrays and not constants, so that a change compiles nothing."""

    dropout: Weights
    code_offsets: Weights


def _ramps(
    sample: np.ndarray, used: np.ndarray, binned: np.ndarray, origins: np.ndarray, recipe: MLPRecipe
) -> tuple[Ramps, int]:
    # A category's indicators share a learned scale, and each ramp has its own.
    shared = np.unique(origins[used], return_inverse=True)[1]
    rows = [(i, g, 1.0, 0.0, -1e4, 1e4) for i, g in zip(np.flatnonzero(used), shared, strict=True)]
    room = recipe.most_ramps // max(1, binned.sum())
    for index in np.flatnonzero(binned) if room > 1 else ():
        edges, top = np.unique(sample[:, index]), recipe.level_height
        if len(edges) > min(recipe.most_levels, room + 1):
            shares, top = np.linspace(0, 1, min(recipe.bins, room) + 1), recipe.ramp_height
            edges = np.unique(np.quantile(sample[:, index], shares))
        for start, width in zip(edges, np.maximum(np.diff(edges), 1e-6), strict=False):
            slope = top / width
            mean = np.clip((sample[:, index] - start) * slope, 0, top).mean()
            rows.append((index, len(rows), slope, -start * slope - mean, -mean, top - mean))
    table = padded(np.array(rows).reshape(-1, 6), [bucket(max(len(rows), sample.shape[1]), 128)])
    return Ramps(*table.T[:2].astype(np.int32), *table.T[2:].astype(np.float32)), len(rows)


class MLP(Network):
    """Its sizes are padded, so tables of many shapes share one compiled training step."""

    ramps: Ramps
    settings: Settings
    scales: Weights
    embeddings: Weights | None
    layers: tuple[Dense, ...]
    activation: str = eqx.field(static=True)

    def __init__(
        self,
        sample: np.ndarray,
        used: np.ndarray,
        binned: np.ndarray,
        origins: np.ndarray,
        category_sizes: tuple[int, ...],
        class_weights: np.ndarray,
        recipe: MLPRecipe,
        seed: int,
    ):
        """`sample` holds input vectors, whose entries the next three describe."""
        random = np.random.default_rng(seed)
        self.ramps, n_ramps = _ramps(sample, used, binned, origins, recipe)
        self.activation = recipe.activation
        offsets = np.cumsum([0, *category_sizes], dtype=np.int32)
        self.settings = Settings(np.array(recipe.dropout, np.float32), offsets[:-1])
        width = len(self.ramps.source)
        self.scales = np.ones(width, np.float32)
        shape = (bucket(int(offsets[-1]), 256), recipe.embedding_size)
        self.embeddings = np.zeros(shape, np.float32) if category_sizes else None
        n_embedded = recipe.embedding_size * len(category_sizes)
        sizes = (width + n_embedded, *(recipe.hidden_layer_sizes or ()))
        layers = [Dense.random(a, b, random) for a, b in itertools.pairwise(sizes)]
        if layers:
            gain = math.sqrt(sizes[0] / (n_ramps + n_embedded))
            layers[0] = Dense(layers[0].weight * gain, layers[0].bias, hidden=True)
        self.layers = (*layers, output_layer(sizes[-1], class_weights))

    def with_outputs(self, count: int, random: np.random.Generator) -> MLP:
        """With features in place of its logits."""
        last = Dense.random(len(self.layers[-1].weight), count, random)
        return eqx.tree_at(lambda network: network.layers[-1], self, last)

    def prepared(self, features: Features) -> Features:
        shape = (len(features.vectors), len(self.ramps.source))
        return Features.of(padded(features.vectors, shape), features.codes)

    def __call__(self, features: Features, noise: Noise | None = None) -> Array:
        x = self.ramps(features.vectors)
        scales = jnp.take(self.scales, self.ramps.group, mode="clip")
        if self.embeddings is not None:
            codes = features.codes + self.settings.code_offsets[None]
            embedded = jnp.take(self.embeddings, codes, axis=0, mode="clip")
            x = jnp.concatenate([x, embedded.reshape(x.shape[0], -1)], axis=1)
            scales = jnp.pad(scales, (0, x.shape[1] - len(scales)), constant_values=1)
        # Scaling the weights and not the rows saves a product in the gradient.
        x = Dense(scales[:, None] * self.layers[0].weight, self.layers[0].bias)(x)
        for depth, layer in enumerate(self.layers[1:]):
            x = ACTIVATIONS[self.activation](x)
            x = layer(x if noise is None else noise.dropout(depth, x, self.settings.dropout))
        return x
