"""One pass over the training images: each is decoded once, and its features computed once."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from polytome import nn
from polytome.data.fingerprints import byte_digests
from polytome.data.images import ImageFormat, Images, readable_mask
from polytome.errors import InputError
from polytome.inputs.base import Encoded
from polytome.inputs.layout import Layout
from polytome.inputs.photo_details import Look
from polytome.inputs.photo_extractors import (
    Code,
    Extraction,
    Extractor,
    batch_sizes,
    is_pretrained,
    shrunk,
)
from polytome.inputs.photo_features import Condenser, PhotoEncoder, fit_photo_encoder
from polytome.nn.autoencoder import Autoencoder, autoencoder_schedule
from polytome.runtime import archive
from polytome.runtime.cache import compilation_cache
from polytome.runtime.context import FitContext, Progress
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.sources import ArraySource, Batch, Features
from polytome.runtime.spill import DiskArray
from polytome.runtime.threads import one_blas_thread

MEMORY_BYTES = 2**29
"""Features and pixels past this are kept on disk."""
_SCALING_IMAGES, _SCALING_MAPS = 4096, 192
"""The encoder is fitted on the first images, as all their pixels or maps are too much to keep."""
_AUTOENCODER_IMAGES = 60_000
_BATCHES_IN_A_PART = 16

Views = Sequence[Images]


class _Extracted(NamedTuple):
    """For the items of a part that can be read."""

    features: Any
    pixels: np.ndarray
    digests: np.ndarray
    problems: dict[int, str]
    """For the others."""


_TAGS = archive.Tags({"extracted": _Extracted})


def train_autoencoder(
    collections: list[Images], form: ImageFormat, seed: int, progress: Progress
) -> Code:
    parts = []
    for images in collections:
        rows = np.random.default_rng(seed).permutation(len(images))[:_AUTOENCODER_IMAGES]
        for batch in images.take(rows).decoded(form, 64):
            parts.append(shrunk(np.delete(batch.pixels, list(batch.problems), axis=0)))
    pixels = np.concatenate(parts)
    if not (n := len(pixels)):
        raise InputError("None of the images can be read.")
    data = Batch(
        Features.of(np.zeros((n, 0), np.float32), pixels=pixels),
        np.zeros(n, np.int32),
        np.ones(n),
        np.arange(n),
    )
    schedule = autoencoder_schedule(n)
    with compilation_cache(), jax.enable_x64(False):
        for milestone in nn.train(
            Autoencoder(pixels, seed), ArraySource(data, np.arange(n)), schedule, seed
        ):
            progress("Autoencoder", milestone.step, schedule.steps)
    assert isinstance(milestone.network, Autoencoder)
    return Code(milestone.network.encoder)


def _seen(extraction: Extraction, size: int, values: np.ndarray, cache: FeatureCache | None) -> Any:
    return extraction(values.reshape(-1, *values.shape[2:]), size, cache)


def _extract(
    step: Callable[..., Any], form: ImageFormat, keeps: bool, since: float | None, views: Views
) -> _Extracted:
    """`since` is for the feature cache, if that is of use."""
    decoded = [next(images.decoded(form, len(images))) for images in views]
    problems = {place: why for each in decoded for place, why in each.problems.items()}
    values = np.stack([each.pixels for each in decoded], axis=1)
    values = values[readable_mask(len(values), problems)]
    with compilation_cache():
        features = step(values, None if since is None else FeatureCache(since))
    pixels = values[:, 0] if keeps else np.zeros((len(values), 0), np.int32)
    return _Extracted(features, pixels, byte_digests(values), problems)


class _Pass:
    """In a random order, so that the first images are a fair sample."""

    def __init__(
        self,
        views: Views,
        form: ImageFormat,
        extractors: Mapping[str, Extractor],
        keeps_pixels: bool,
        context: FitContext,
    ):
        self._views, self._extractors, self._context = views, extractors, context
        self._form, self._keeps_pixels = form, keeps_pixels
        self._is_slow = any(map(is_pretrained, own := tuple(extractors.values())))
        self._extraction, self._batch_size = Extraction(own), batch_sizes(own)[-1]
        order = np.random.default_rng(0).permutation(len(views[0]))
        size = max(_BATCHES_IN_A_PART * self._batch_size // len(views), 1)
        self._left, self._done = np.split(order, range(size, len(order), size)), 0

    def _run(self, step: Callable[..., Any], parts: Iterable[np.ndarray]) -> Iterator[_Extracted]:
        since, cluster = self._context.started if self._is_slow else None, self._context.cluster
        work = functools.partial(_extract, step, self._form, self._keeps_pixels, since)
        each = ([images.take(rows) for images in self._views] for rows in parts)
        if cluster is None:
            return map(work, each)
        return cluster.map(work, ([images.in_memory() for images in own] for own in each))

    def _counted(self, rows: np.ndarray) -> np.ndarray:
        self._done += len(rows)
        self._context.progress("Reading images", self._done, len(self._views[0]))
        return rows

    def _sample(self) -> list[tuple[np.ndarray, _Extracted]]:
        has_maps = any(isinstance(each, Look) for each in self._extractors.values())
        wanted = (_SCALING_MAPS if has_maps else _SCALING_IMAGES) // len(self._views)
        step, sample = functools.partial(_seen, self._extraction, self._batch_size), list[Any]()
        while self._left and not any(len(part.digests) for _, part in sample):
            count = -(-max(wanted, 1) // len(self._left[0]))
            first, self._left = self._left[:count], self._left[count:]
            pairs = zip(self._run(step, first), first, strict=True)
            sample += [(self._counted(rows), part) for part, rows in pairs]
        if not any(len(part.digests) for _, part in sample):
            raise InputError(f"None of the images can be read. {sample[0][1].problems[0]}")
        return sample

    def _rest(self, encoder: PhotoEncoder, step: Condenser) -> Iterator[tuple[Any, _Extracted]]:
        # Only a backbone's features are slow enough, and small enough, to be worth a checkpoint.
        context = self._context
        stem = context.checkpoint(self._form, encoder) if self._is_slow and self._left else None
        files = [
            stem and context.checkpoint(stem.name, [v.take(rows).stamps() for v in self._views])
            for rows in self._left
        ]
        known = [file is not None and file.is_file() for file in files]
        fresh = self._run(step, itertools.compress(self._left, (not each for each in known)))
        for rows, file, saved in zip(self._left, files, known, strict=True):
            part = archive.read(file, _TAGS) if file and saved else next(fresh)
            if file and not saved and context.is_long:
                archive.write(part, file, _TAGS)
            yield self._counted(rows), part

    def start(self) -> tuple[PhotoEncoder, Layout, Iterator[tuple[np.ndarray, _Extracted]]]:
        """The encoder; and every part, with the features that the encoder condenses it to."""
        sample = self._sample()
        seen = jax.tree.map(lambda *parts: np.concatenate(parts), *(p.features for _, p in sample))
        with one_blas_thread():
            encoder, layout = fit_photo_encoder(self._extractors, seen, self._keeps_pixels)
        step, n_views = Condenser(encoder, self._extraction), len(self._views)
        with compilation_cache():
            first = [
                (r, p._replace(features=step.finished(p.features, n_views))) for r, p in sample
            ]
        if layout.detail_sets:
            usual = np.concatenate([part.features for _, part in first]).mean(axis=(0, 1))
            encoder = dataclasses.replace(encoder, usual=usual)
        # A cluster is sent one that has not yet put anything on this machine's device.
        step = step if self._context.cluster is None else Condenser(encoder)
        return encoder, layout, itertools.chain(first, self._rest(encoder, step))


def stores(n: int, like: Features, context: FitContext) -> Features:
    if n * sum(part.itemsize * np.prod(part.shape[1:]) for part in like) <= MEMORY_BYTES:
        return Features(*(np.zeros((n, *part.shape[1:]), part.dtype) for part in like))
    return Features(*(DiskArray((n, *p.shape[1:]), p.dtype, context.checkpoints) for p in like))


def encode_photos(
    views: Views,
    form: ImageFormat,
    extractors: Mapping[str, Extractor],
    keeps_pixels: bool,
    context: FitContext,
) -> tuple[Encoded, dict[int, str]]:
    """With the layout of one view. Also, by position, why an item cannot be read."""
    encoder, layout, parts = _Pass(views, form, extractors, keeps_pixels, context).start()
    n, problems, stored = len(views[0]), dict[int, str](), None
    digests = np.zeros((n, 1), np.uint64)
    for rows, part in parts:
        problems.update({int(rows[place]): reason for place, reason in part.problems.items()})
        places, features = rows[readable_mask(len(rows), part.problems)], encoder(part.features)
        details = features.details.astype(np.float16)
        features = features._replace(pixels=part.pixels, details=details)
        stored = stores(n, features, context) if stored is None else stored
        for whole, own in zip((*stored, digests), (*features, part.digests), strict=True):
            whole[places] = own
    assert stored is not None
    return Encoded(encoder, layout, stored, digests), problems
