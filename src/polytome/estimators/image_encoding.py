"""One pass over the training images: each is decoded once, and its features computed once."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from polytome import nn
from polytome.data.fingerprints import pixel_fingerprints
from polytome.data.images import Decoded, ImageFormat, Images, readable_mask
from polytome.errors import InputError
from polytome.estimators import model_file
from polytome.estimators.assembly import Encoded
from polytome.estimators.context import FitContext, Progress
from polytome.features.images import (
    Code,
    Extractor,
    batch_sizes,
    extract,
    fit_image_encoder,
    shrunk,
)
from polytome.nn.autoencoder import Autoencoder, autoencoder_schedule
from polytome.nn.backbones import Backbone
from polytome.runtime import compilation_cache, two_at_a_time
from polytome.shapes import padded
from polytome.sources import ArraySource, Batch, Inputs
from polytome.spill import DiskArray

MEMORY_BYTES = 2**29
"""Features and pixels past this are kept on disk."""
_SCALING_IMAGES = 4096
_AUTOENCODER_IMAGES = 60_000
_PROBLEMS_NAMED = 50
_BATCHES_IN_A_PART = 16


class _Extracted(NamedTuple):
    """For every image of a part, readable or not."""

    features: list[np.ndarray]
    raw: np.ndarray
    fingerprints: np.ndarray
    problems: dict[int, str]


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
        Inputs(np.zeros((n, 0), np.float32), pixels),
        np.zeros(n, np.int32),
        np.ones(n),
        np.arange(n),
    )
    schedule = autoencoder_schedule(n)
    with compilation_cache(), jax.enable_x64(False):
        for checkpoint in nn.train(
            Autoencoder(pixels, seed), ArraySource(data, np.arange(n)), schedule, seed
        ):
            progress("Autoencoder", checkpoint.step, schedule.steps)
    assert isinstance(checkpoint.network, Autoencoder)
    return Code(checkpoint.network.encoder)


def _extract(
    form: ImageFormat, extractors: tuple[Extractor, ...], keeps_pixels: bool, images: Images
) -> _Extracted:
    size, on_device = batch_sizes(extractors)[-1], jax.device_put(extractors)

    def one(batch: Decoded) -> _Extracted:
        count = len(batch.pixels)
        with jax.enable_x64(False):
            features = jax.device_get(extract(on_device, padded(batch.pixels, [size])))
        raw = batch.pixels if keeps_pixels else np.zeros((count, 0), np.int32)
        fingerprints = pixel_fingerprints(batch.pixels)
        return _Extracted([f[:count] for f in features], raw, fingerprints, batch.problems)

    with compilation_cache():
        batches = two_at_a_time(one, images.decoded(form, size))
        features, raw, fingerprints, problems = zip(*batches, strict=True)
    return _Extracted(
        [np.concatenate(group) for group in zip(*features, strict=True)],
        np.concatenate(raw),
        np.concatenate(fingerprints),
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
        part = model_file.read(file, {"_Extracted": _Extracted}) if file and saved else next(fresh)
        if file and not saved and context.is_long:
            model_file.write(part, file)
        yield rows, part
        context.progress("Reading images", index * size + len(rows), len(images))


def _stores(n: int, width: int, raw: np.ndarray, context: FitContext) -> Inputs:
    """Room for every image's vector and raw input."""
    kinds = (((n, width), np.float32), ((n, *raw.shape[1:]), raw.dtype))
    if n * (4 * width + raw[0].nbytes) <= MEMORY_BYTES:
        return Inputs(*(np.zeros(*kind) for kind in kinds))
    return Inputs(*(DiskArray(shape, dtype, context.checkpoints) for shape, dtype in kinds))


def encode_images(
    images: Images,
    form: ImageFormat,
    extractors: Mapping[str, Extractor],
    keeps_pixels: bool,
    context: FitContext,
) -> Encoded:
    n, problems, seen = len(images), dict[int, str](), 0
    fingerprints, waiting, inputs = np.zeros(n, np.uint64), list[Any](), None
    for rows, part in _extracted(images, form, tuple(extractors.values()), keeps_pixels, context):
        ok = readable_mask(len(rows), part.problems)
        problems.update({rows[place]: reason for place, reason in part.problems.items()})
        fingerprints[rows], seen = part.fingerprints, seen + int(ok.sum())
        waiting.append((rows[ok], [group[ok] for group in part.features], part.raw[ok]))
        # Raw pixels are too many to keep, so the scalings are fitted on the first images.
        if inputs is None and seen and seen >= min(_SCALING_IMAGES, n - len(problems)):
            groups = zip(*(features for _, features, _ in waiting), strict=True)
            sample = [np.concatenate(group) for group in groups]
            encoder, layout = fit_image_encoder(extractors, sample, keeps_pixels)
            inputs = _stores(n, len(layout.roles), part.raw, context)
        while inputs is not None and waiting:
            places, features, raw = waiting.pop()
            scaled = [scale(f) for scale, f in zip(encoder.scalings, features, strict=True)]
            inputs.vectors[places], inputs.raw[places] = np.hstack(scaled), raw
    if inputs is None:
        raise InputError(f"None of the images can be read. {problems[0]}")
    notes = [f"{problems[row]} It is skipped." for row in sorted(problems)[:_PROBLEMS_NAMED]]
    if len(problems) > _PROBLEMS_NAMED:
        notes.append(
            f"{len(problems) - _PROBLEMS_NAMED:,} more images are skipped; predict names them all."
        )
    readable = np.flatnonzero(readable_mask(n, problems)) if problems else None
    if readable is not None:
        inputs = Inputs(*(part.take(readable, axis=0) for part in inputs))
        fingerprints = fingerprints[readable]
    return Encoded(
        form,
        encoder,
        layout,
        inputs,
        fingerprints,
        private_notes=tuple(notes),
        readable=readable,
    )
