"""Pixels to vectors, in sets that each get a weight of their own. Nothing here reads a label."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.data.fingerprints import byte_digests
from polytome.inputs.base import Encoder, Input
from polytome.inputs.colour import colour_histogram
from polytome.inputs.layout import Layout, Role
from polytome.nn.autoencoder import CodeNetwork
from polytome.nn.backbones import Backbone
from polytome.nn.convnet import unit_pixels
from polytome.runtime.sources import Features

FEATURES = ("backbone", "colour", "pixels", "autoencoder")
SMALL_SIDE = 32
"""Raw pixels and the autoencoder see images averaged down to at most this size."""
_PIXEL_COMPONENTS = 48
_SET_VARIANCE = 64.0
"""Every set starts with this total variance, and so with an equal say."""


def shrunk(pixels: Any) -> Any:
    """uint8 images of at most `SMALL_SIDE`, by averaging square tiles."""
    n, step = pixels.shape[0], -(-pixels.shape[1] // SMALL_SIDE)
    side = pixels.shape[1] // step
    if step == 1:
        return pixels
    tiles = pixels[:, : side * step, : side * step].reshape(n, side, step, side, step, 3)
    return tiles.astype("float32").mean(axis=(2, 4)).round().astype("uint8")


class Colour(eqx.Module):
    def __call__(self, pixels: Array) -> Array:
        return colour_histogram(pixels)


class Pixels(eqx.Module):
    def __call__(self, pixels: Array) -> Array:
        x = unit_pixels(shrunk(pixels), 3)
        return x.reshape(x.shape[0], x.shape[1] * x.shape[2] * 3)


class Code(eqx.Module):
    network: CodeNetwork

    def __call__(self, pixels: Array) -> Array:
        return self.network(shrunk(pixels))


Extractor = Backbone | Colour | Pixels | Code


class Scaling(eqx.Module):
    """Centres a set's features, and scales them or projects them on principal components."""

    mean: np.ndarray
    projection: np.ndarray

    def __call__(self, features: Any) -> Any:
        centred = features - self.mean[None]
        return centred @ self.projection if self.projection.ndim else centred * self.projection


def _fit_scaling(features: np.ndarray, name: str) -> Scaling:
    mean, projection = features.mean(axis=0), np.ones((), np.float32)
    if name == "pixels":
        from sklearn.utils.extmath import randomized_svd

        count = min(_PIXEL_COMPONENTS, *features.shape)
        projection = randomized_svd(features - mean, count, n_iter=2, random_state=0)[2].T
    spread = Scaling(mean, projection)(features).var(axis=0).sum()
    # Relative to the features' size, or rounding error in a constant set would be blown up.
    spread = max(spread, 1e-4 * (mean**2).sum(), 1e-12)
    return Scaling(mean, np.asarray(projection * np.sqrt(_SET_VARIANCE / spread), np.float32))


def _feature_sets(extractors: Sequence[Extractor], pixels: Array) -> list[Array]:
    return jax.tree.leaves([each(pixels) for each in extractors])


class PhotoEncoder(Encoder):
    """For (items, 1, size, size, 3) uint8 RGB."""

    extractors: tuple[Extractor, ...]
    scalings: tuple[Scaling, ...]
    keeps_pixels: bool = eqx.field(static=True)
    """For a convolutional network, which reads them itself."""

    def __call__(self, values: Array) -> Features:
        pixels = values[:, 0]
        sets = _feature_sets(self.extractors, pixels)
        scaled = [scale(each) for scale, each in zip(self.scalings, sets, strict=True)]
        kept = pixels if self.keeps_pixels else None
        return Features.of(jnp.concatenate(scaled, axis=1), pixels=kept)

    def identities(self, values: np.ndarray) -> np.ndarray:
        return byte_digests(values)

    def probes(self, inputs: Sequence[Input], random: np.random.Generator) -> np.ndarray:
        size = inputs[0].blank(0).shape[1]
        blocks, places = (
            random.integers(0, 256, (6, 4, 4, 3), np.uint8),
            np.arange(size) * 4 // size,
        )
        return blocks[:, places][:, :, places][:, None]

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return batch_sizes(self.extractors)

    def unscaled(self, vectors: np.ndarray, index: int) -> np.ndarray:
        """An unprojected set of features, as its extractor gave them."""
        sizes = [
            len(s.mean) if not s.projection.ndim else s.projection.shape[1] for s in self.scalings
        ]
        scaling, start = self.scalings[index], sum(sizes[:index])
        return vectors[:, start : start + sizes[index]] / scaling.projection + scaling.mean


def batch_sizes(extractors: Sequence[Extractor]) -> tuple[int, ...]:
    """On a CPU, a backbone is fastest on a few images, whose activations stay in the cache."""
    if not any(isinstance(each, Backbone) for each in extractors):
        return 1, 16, 128
    return (1, 4) if jax.default_backend() == "cpu" else (1, 32)


@jax.jit
def extract(extractors: tuple[Extractor, ...], pixels: Array) -> list[Array]:
    with jax.default_matmul_precision("highest"):
        return _feature_sets(extractors, pixels)


def fit_photo_encoder(
    extractors: Mapping[str, Extractor], sample: Sequence[np.ndarray], keeps_pixels: bool
) -> tuple[PhotoEncoder, Layout]:
    """`sample` holds each set's features for some images."""
    names = tuple(
        name
        for key, each in extractors.items()
        for name in (each.network.OUTPUTS if isinstance(each, Backbone) else [key])
    )
    scalings = tuple(map(_fit_scaling, sample, names))
    sizes = [scale(features[:1]).shape[1] for scale, features in zip(scalings, sample, strict=True)]
    origins = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    # By each set's own size and not its spread, so that a set of one colour notices another.
    weights = [
        np.sqrt(features.var(axis=0).sum() / max((features**2).sum(axis=1).mean(), 1e-12)) + 0.01
        for features in sample
    ]
    # A backbone's further outputs help to classify, but its first is the measure of novelty.
    weights = [weight * (name in extractors) for weight, name in zip(weights, names, strict=True)]
    roles = np.full(len(origins), Role.PLAIN, np.int8)
    layout = Layout(roles, origins, names, np.array(weights, np.float32)[origins])
    return PhotoEncoder(tuple(extractors.values()), scalings, keeps_pixels), layout
