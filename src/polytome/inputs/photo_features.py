"""Photos to features, in sets that each get a weight of their own. Nothing here reads a label."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.data.fingerprints import byte_digests
from polytome.inputs.base import Encoder, Input
from polytome.inputs.layout import Layout, Role
from polytome.inputs.photo_details import FineLook, Look, Motifs, Seen, TunedLook, detail_sets
from polytome.inputs.photo_extractors import (
    Colour,
    Extraction,
    Extractor,
    batch_sizes,
    in_batches,
    is_pretrained,
    seen_by,
)
from polytome.nn.backbones import Backbone
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.sources import Features

_PIXEL_COMPONENTS = 48
_SET_VARIANCE = 64.0
"""Every set starts with this total variance, and so with an equal say."""


class Scaling(eqx.Module):
    """Centres a set's features, and scales them or projects them on principal components."""

    mean: np.ndarray
    projection: np.ndarray

    def __call__(self, features: Any) -> Any:
        centred = features - self.mean[None]
        return centred @ self.projection if self.projection.ndim else centred * self.projection

    @property
    def size(self) -> int:
        return self.projection.shape[1] if self.projection.ndim else len(self.mean)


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


def condensed_rows(
    scalings: Sequence[Scaling], motifs: Sequence[Motifs], seen: Sequence[Seen]
) -> Array:
    """Each image's vectors, its details, and what a fine-tuned backbone makes of it."""
    sets = (own for each in seen for own in each.vectors)
    scaled = [scale(own) for scale, own in zip(scalings, sets, strict=True)]
    tuned = (own for each in seen for own in each.tuned)
    return jnp.concatenate([*scaled, *detail_sets(seen, motifs).values(), *tuned], axis=1)


_compiled_rows = jax.jit(condensed_rows)


def _each_image(values: Any) -> Any:
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def _vector_names(extractor: Extractor, key: str = "") -> Sequence[str]:
    """One for each vector that it gives. `key` names a lone one."""
    backbone = extractor.backbone if isinstance(extractor, Look) else extractor
    if isinstance(backbone, Backbone):
        return backbone.network.OUTPUTS
    return [] if isinstance(extractor, FineLook | TunedLook) else [key]


class PhotoEncoder(Encoder):
    """For (items, views, size, size, 3) uint8 RGB, or what `condensed` makes of that."""

    extractors: tuple[Extractor, ...]
    scalings: tuple[Scaling, ...]
    keeps_pixels: bool = eqx.field(static=True)
    """For a convolutional network, which reads them itself."""
    motifs: tuple[Motifs, ...] = ()
    usual: np.ndarray | None = None
    """The training photos' mean after `condensed`, unless that is zero."""

    def colour_entries(self) -> np.ndarray:
        """Of a condensed row: those of the colour histogram, which knows nothing of places."""
        are_colour = [isinstance(e, Colour) for e in self.extractors for _ in _vector_names(e)]
        return np.flatnonzero(np.repeat(are_colour, [each.size for each in self.scalings]))

    def condensed(self, values: Any) -> Any:
        if values.ndim == 3:
            return values
        seen = [seen_by(each, _each_image(values)) for each in self.extractors]
        rows = condensed_rows(self.scalings, self.motifs, seen)
        return rows.reshape(*values.shape[:2], rows.shape[1])

    def __call__(self, values: Any) -> Features:
        rows, end = self.condensed(values), sum(each.size for each in self.scalings)
        last = rows.shape[2] - sum(e.size for e in self.extractors if isinstance(e, TunedLook))
        vectors, details, tuned = (
            part.reshape(part.shape[0], part.shape[1] * part.shape[2]) if part.shape[2] else None
            for part in (rows[:, :, :end], rows[:, :, end:last], rows[:, :, last:])
        )
        pixels = values[:, 0] if self.keeps_pixels and values.ndim > 3 else None
        return Features.of(vectors, pixels=pixels, details=details, tuned=tuned)

    def condenser(self) -> Condenser | None:
        return Condenser(self) if any(map(is_pretrained, self.extractors)) else None

    def identities(self, values: np.ndarray) -> np.ndarray:
        return byte_digests(values)

    def units(self, inputs: Sequence[Input]) -> np.ndarray:
        return np.ones(len(inputs) * len(self.scalings))

    def probes(self, inputs: Sequence[Input], random: np.random.Generator) -> np.ndarray:
        size = inputs[0].blank(0).shape[1]
        blocks = random.integers(0, 256, (6, len(inputs), 4, 4, 3), np.uint8)
        places = np.arange(size) * 4 // size
        return blocks[:, :, places][:, :, :, places]

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return batch_sizes(self.extractors)


def photo_block(encoders: Sequence[Encoder]) -> tuple[int, PhotoEncoder]:
    """The encoder of a model's photos, and its place among the others."""
    return next((i, e) for i, e in enumerate(encoders) if isinstance(e, PhotoEncoder))


class Condenser:
    """`PhotoEncoder.condensed` on NumPy arrays, in steps between which a cache can stand."""

    def __init__(self, encoder: PhotoEncoder, extraction: Extraction | None = None):
        self._encoder, self._extraction = encoder, extraction or Extraction(encoder.extractors)

    @functools.cached_property
    def _finish(self) -> Any:
        parts = jax.device_put((self._encoder.scalings, self._encoder.motifs))
        return functools.partial(_compiled_rows, *parts)

    def finished(self, seen: Sequence[Seen], n_views: int, size: int = 0) -> np.ndarray:
        rows = in_batches(self._finish, seen, size or self._encoder.batch_sizes[-1])
        return rows.reshape(-1, n_views, rows.shape[1])

    def __call__(self, values: np.ndarray, cache: FeatureCache | None) -> np.ndarray:
        if values.ndim == 3:
            return values
        # What is cached is always computed in batches of one size, so that it is always the same.
        images, sizes = _each_image(values), self._encoder.batch_sizes
        size = sizes[0] if len(images) == 1 and cache is None else sizes[-1]
        return self.finished(self._extraction(images, size, cache), values.shape[1], size)


def fit_photo_encoder(
    extractors: Mapping[str, Extractor], seen: Sequence[Seen], keeps_pixels: bool
) -> tuple[PhotoEncoder, Layout]:
    """From what the extractors saw in some images. The layout is that of one view."""
    names = [name for key, each in extractors.items() for name in _vector_names(each, key)]
    sample = [vectors for each in seen for vectors in each.vectors]
    scalings = tuple(map(_fit_scaling, sample, names, strict=True))
    motifs = tuple(Motifs.learn(own) for each in seen for own in each.maps)
    origins = np.repeat(np.arange(len(scalings), dtype=np.int32), [s.size for s in scalings])
    # By each set's own size and not its spread, so that a set of one colour notices another.
    weights = [
        np.sqrt(features.var(axis=0).sum() / max((features**2).sum(axis=1).mean(), 1e-12)) + 0.01
        for features in sample
    ]
    # A backbone's further outputs help to classify, but its first is the measure of novelty.
    weights = [weight * (name in extractors) for weight, name in zip(weights, names, strict=True)]
    roles = np.full(len(origins), Role.PLAIN, np.int8)
    layout = Layout(roles, origins, tuple(names), np.array(weights, np.float32)[origins])
    details = jax.eval_shape(detail_sets, seen, motifs)
    sets = tuple((name, own.shape[1]) for name, own in details.items())
    encoder = PhotoEncoder(tuple(extractors.values()), scalings, keeps_pixels, motifs)
    return encoder, dataclasses.replace(layout, detail_sets=sets)
