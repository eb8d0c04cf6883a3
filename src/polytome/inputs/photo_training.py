"""One pass over the training images: each is decoded once, and its features computed once."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from polytome import nn
from polytome.data.fingerprints import byte_digests
from polytome.data.images import Decoded, ImageFormat, Images, readable_mask
from polytome.errors import InputError
from polytome.inputs.base import Encoded
from polytome.inputs.photo_features import (
    Code,
    Extractor,
    batch_sizes,
    extract,
    fit_photo_encoder,
    shrunk,
)
from polytome.nn.autoencoder import Autoencoder, autoencoder_schedule
from polytome.nn.backbones import Backbone
from polytome.runtime import archive
from polytome.runtime.cache import compilation_cache
from polytome.runtime.context import FitContext, Progress
from polytome.runtime.shapes import padded
from polytome.runtime.sources import ArraySource, Batch, Features
from polytome.runtime.spill import DiskArray
from polytome.runtime.threads import two_at_a_time

MEMORY_BYTES = 2**29
"""Features and pixels past this are kept on disk."""
_SCALING_IMAGES = 4096
_AUTOENCODER_IMAGES = 60_000
_BATCHES_IN_A_PART = 16


class _Extracted(NamedTuple):
    """For every image of a part, readable or not."""

    features: list[np.ndarray]
    pixels: np.ndarray
    digests: np.ndarray
    problems: dict[int, str]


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


def _extract(
    form: ImageFormat, extractors: tuple[Extractor, ...], keeps_pixels: bool, images: Images
) -> _Extracted:
    size, on_device = batch_sizes(extractors)[-1], jax.device_put(extractors)

    def one(batch: Decoded) -> _Extracted:
        count = len(batch.pixels)
        with jax.enable_x64(False):
            features = jax.device_get(extract(on_device, padded(batch.pixels, [size])))
        pixels = batch.pixels if keeps_pixels else np.zeros((count, 0), np.int32)
        digests = byte_digests(batch.pixels)
        return _Extracted([f[:count] for f in features], pixels, digests, batch.problems)

    with compilation_cache():
        batches = two_at_a_time(one, images.decoded(form, size))
        features, pixels, digests, problems = zip(*batches, strict=True)
    return _Extracted(
        [np.concatenate(each) for each in zip(*features, strict=True)],
        np.concatenate(pixels),
        np.concatenate(digests),
        {size * i + place: why for i, own in enumerate(problems) for place, why in own.items()},
    )


def _extracted(
    images: Images,
    form: ImageFormat,
    extractors: tuple[Extractor, ...],
    keeps_pixels: bool,
    context: FitContext,
) -> Iterator[tuple[np.ndarray, _Extracted]]:
    """Rows and their features, in a random order, so that the first images are a fair sample."""
    order = np.random.default_rng(0).permutation(len(images))
    size = _BATCHES_IN_A_PART * batch_sizes(extractors)[-1]
    parts = np.split(order, range(size, len(order), size))
    # Only a backbone's features are slow enough, and small enough, to be worth a checkpoint.
    slow = any(isinstance(each, Backbone) for each in extractors)
    stem = context.checkpoint(form, extractors) if slow else None
    files = [stem and context.checkpoint(stem.name, images.take(r).stamps()) for r in parts]
    known = [file is not None and file.is_file() for file in files]
    missing = (images.take(rows) for rows, saved in zip(parts, known, strict=True) if not saved)
    work = functools.partial(_extract, form, extractors, keeps_pixels)
    fresh: Iterator[_Extracted] = map(work, missing)
    if context.cluster is not None:
        fresh = context.cluster.map(work, map(Images.in_memory, missing))
    for index, (rows, file, saved) in enumerate(zip(parts, files, known, strict=True)):
        part = archive.read(file, _TAGS) if file and saved else next(fresh)
        if file and not saved and context.is_long:
            archive.write(part, file, _TAGS)
        yield rows, part
        context.progress("Reading images", index * size + len(rows), len(images))


def _stores(n: int, width: int, pixels: np.ndarray, context: FitContext) -> Features:
    """Room for every image's vector and, if they are kept, its pixels."""
    kinds = (((n, width), np.float32), ((n, *pixels.shape[1:]), pixels.dtype))
    if n * (4 * width + pixels[0].nbytes) <= MEMORY_BYTES:
        vectors, kept = (np.zeros(*kind) for kind in kinds)
        return Features.of(vectors, pixels=kept)
    on_disk, kept_on_disk = (DiskArray(shape, dtype, context.checkpoints) for shape, dtype in kinds)
    return Features.of(on_disk, pixels=kept_on_disk)


def encode_photos(
    images: Images,
    form: ImageFormat,
    extractors: Mapping[str, Extractor],
    keeps_pixels: bool,
    context: FitContext,
) -> tuple[Encoded, dict[int, str]]:
    """Also, by position, why an image cannot be read."""
    n, problems, seen = len(images), dict[int, str](), 0
    digests, waiting, stored = np.zeros((n, 1), np.uint64), list[Any](), None
    for rows, part in _extracted(images, form, tuple(extractors.values()), keeps_pixels, context):
        ok = readable_mask(len(rows), part.problems)
        problems.update({int(rows[place]): reason for place, reason in part.problems.items()})
        digests[rows], seen = part.digests, seen + int(ok.sum())
        waiting.append((rows[ok], [each[ok] for each in part.features], part.pixels[ok]))
        # Raw pixels are too many to keep, so the scalings are fitted on the first images.
        if stored is None and seen and seen >= min(_SCALING_IMAGES, n - len(problems)):
            sets = zip(*(features for _, features, _ in waiting), strict=True)
            sample = [np.concatenate(each) for each in sets]
            encoder, layout = fit_photo_encoder(extractors, sample, keeps_pixels)
            stored = _stores(n, len(layout.roles), part.pixels, context)
        while stored is not None and waiting:
            places, features, pixels = waiting.pop()
            scaled = [scale(f) for scale, f in zip(encoder.scalings, features, strict=True)]
            stored.vectors[places], stored.pixels[places] = np.hstack(scaled), pixels
    if stored is None:
        raise InputError(f"None of the images can be read. {problems[0]}")
    return Encoded(encoder, layout, stored, digests), problems
