"""A pretrained backbone whose last blocks are trained, under a new output layer."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.nn.backbones import Backbone
from polytome.nn.convnet import shifted
from polytome.nn.layers import Dense, Fixed, Layers, Network, Noise
from polytome.nn.training import Schedule
from polytome.runtime.sources import Features


@dataclass(frozen=True)
class TuningRecipe:
    share: float = 0.5
    """Of the blocks, counted from the last."""
    batch_size: int = 16
    learning_rate: float = 3e-3
    """As a share of each unit's own weights."""
    output_gain: float = 0.3
    passes: tuple[int, int] = 3, 10
    """The fewest that are worth the time, and the most."""
    steps: tuple[int, int] = 300, 3000
    """With many photos, these take their place."""

    def step_range(self, n_items: int) -> tuple[int, int]:
        pairs = zip(self.passes, self.steps, strict=True)
        fewest, most = (min(math.ceil(p * n_items / self.batch_size), cap) for p, cap in pairs)
        return fewest, most

    def schedule(self, steps: int, milestones: tuple[float, ...] = (1.0,)) -> Schedule:
        rate = self.learning_rate
        return Schedule(steps, self.batch_size, rate, fuse_steps=False, milestones=milestones)


def summary(layers: Layers) -> Array:
    """The vectors, and each channel's peak, through which a small defect reaches the loss."""
    vectors, maps = layers
    return jnp.concatenate([*vectors, maps[-1].max(axis=(1, 2))], axis=1)


def _unit_sizes(array: np.ndarray) -> np.ndarray:
    """Folded normalisations leave units of very different sizes, which one rate would not suit."""
    own = (array**2).mean(axis=-min(array.ndim, 2), keepdims=True)
    return np.sqrt(own + 0.01 * np.median(own))


class Start(Fixed):
    """What every member of a fit starts from, so that their changes can be averaged."""

    backbone: Backbone
    last_blocks: Any
    sizes: list[np.ndarray]
    centre: np.ndarray
    scale: np.ndarray
    """For the summaries of all of an item's views."""

    @classmethod
    def of(cls, backbone: Backbone, summaries: np.ndarray, recipe: TuningRecipe) -> Start:
        blocks, spread = backbone.network.last_blocks(recipe.share), summaries.std(axis=0)
        scale = recipe.output_gain / (spread + 0.3 * np.median(spread) + 1e-3)
        sizes = list(map(_unit_sizes, jax.tree.leaves(blocks)))
        return cls(backbone, blocks, sizes, summaries.mean(axis=0), scale)

    def no_changes(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.zeros_like, jax.tree.leaves(self.last_blocks)))

    def changed(self, changes: Sequence[Any]) -> Backbone:
        weights, structure = jax.tree.flatten(self.last_blocks)
        moved = (w + size * c for w, size, c in zip(weights, self.sizes, changes, strict=True))
        network = self.backbone.network.with_last_blocks(jax.tree.unflatten(structure, moved))
        return dataclasses.replace(self.backbone, network=network)

    def on_summaries(self, output: Dense) -> Dense:
        """An output layer, with the scaling folded in."""
        weight = self.scale[:, None] * output.weight
        return Dense(weight, output.bias - self.centre @ weight)


class Tuning(Network):
    """Reads (items, views, side, side, 3) pixels."""

    start: Start
    changes: tuple[Any, ...]
    output: Dense

    def __call__(self, features: Features, noise: Noise | None = None) -> Array:
        images = features.pixels.reshape(-1, *features.pixels.shape[2:])
        images = images if noise is None else shifted(images, noise)
        each = summary(self.start.changed(self.changes).layers(images))
        return self.start.on_summaries(self.output)(each.reshape(len(features.pixels), -1))
