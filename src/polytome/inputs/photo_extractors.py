"""The first step from pixels to features, which does not depend on the training photos."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from polytome.inputs.colour import colour_histogram
from polytome.inputs.photo_details import FineLook, Look, Seen, TunedLook
from polytome.nn.autoencoder import CodeNetwork
from polytome.nn.backbones import Backbone
from polytome.nn.convnet import unit_pixels
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.shapes import padded
from polytome.runtime.threads import two_at_a_time

FEATURES = ("backbone", "colour", "pixels", "autoencoder")
SMALL_SIDE = 32
"""Raw pixels and the autoencoder see images averaged down to at most this size."""
_CACHE_VERSION = 1
"""Raise this when a backbone's code comes to give other features."""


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


Extractor = Backbone | Look | FineLook | TunedLook | Colour | Pixels | Code


def is_pretrained(extractor: Extractor) -> bool:
    return isinstance(extractor, Backbone | Look | FineLook | TunedLook)


def seen_by(extractor: Extractor, pixels: Array) -> Seen:
    found = extractor(pixels)
    return found if isinstance(found, Seen) else Seen(tuple(jax.tree.leaves(found)), {})


def batch_sizes(extractors: Sequence[Extractor]) -> tuple[int, ...]:
    """On a CPU, a backbone is fastest on a few images, whose activations stay in the cache."""
    if not any(map(is_pretrained, extractors)):
        return 1, 16, 128
    return (1, 4) if jax.default_backend() == "cpu" else (1, 32)


def in_batches(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """A compiled function of a tree of arrays, on `size` rows at a time."""
    n = len(jax.tree.leaves(rows)[0])

    def one(start: int) -> Any:
        batch = jax.tree.map(lambda array: padded(array[start : start + size], [size]), rows)
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            return jax.device_get(function(batch))

    parts = two_at_a_time(one, range(0, n, size)) if n > size else [one(0)]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:n], *parts)


_see = jax.jit(seen_by)


class Extraction:
    """Runs extractors. With a cache, a backbone runs only on the photos that it has not seen."""

    def __init__(self, extractors: Sequence[Extractor]):
        self._extractors = tuple(extractors)

    @functools.cached_property
    def _on_device(self) -> tuple[Extractor, ...]:
        return jax.device_put(self._extractors)

    @functools.cached_property
    def _digests(self) -> list[bytes]:
        """Of the weights themselves, as a model file could give any name."""
        digests = []
        for each in self._extractors:
            leaves, structure = jax.tree.flatten(each)
            digest = hashlib.sha256(f"{_CACHE_VERSION}{jax.default_backend()}{structure}".encode())
            for leaf in leaves:
                digest.update(np.ascontiguousarray(leaf).data)
            digests.append(digest.digest())
        return digests

    def _remembered(self, index: int, pixels: np.ndarray, size: int, cache: FeatureCache) -> Seen:
        extractor, start = self._on_device[index], self._digests[index]
        keys = [hashlib.sha256(start + image.tobytes()).hexdigest()[:40] for image in pixels]
        with jax.enable_x64(False):
            shapes = _see.eval_shape(extractor, padded(pixels[:0], [size]))
        wanted, structure = jax.tree.flatten(shapes)
        found: dict[str, Any] = {key: cache.get(key) for key in keys}
        if missing := [key for key, own in found.items() if len(own or ()) != len(wanted)]:
            fresh = pixels[[keys.index(key) for key in missing]]
            leaves = jax.tree.leaves(in_batches(functools.partial(_see, extractor), fresh, size))
            for key, *own in zip(missing, *leaves, strict=True):
                found[key] = own
                cache.put(key, own)
        return jax.tree.unflatten(structure, map(np.stack, zip(*map(found.get, keys), strict=True)))

    def __call__(self, pixels: np.ndarray, size: int, cache: FeatureCache | None) -> list[Seen]:
        return [
            self._remembered(index, pixels, size, cache)
            if cache is not None and len(pixels) and is_pretrained(each)
            else in_batches(functools.partial(_see, each), pixels, size)
            for index, each in enumerate(self._on_device)
        ]
