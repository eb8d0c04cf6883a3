"""One pass over the training images: each is decoded once, and its features computed once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import jax
import numpy as np

from polytome import nn
from polytome.data.fingerprints import pixel_fingerprints
from polytome.data.images import Decoded, ImageFormat, Images
from polytome.errors import InputError
from polytome.estimators.assembly import Encoded
from polytome.estimators.ensemble import Progress
from polytome.features.images import (
    Code,
    Extractor,
    batch_sizes,
    extract,
    fit_image_encoder,
    shrunk,
)
from polytome.nn.autoencoder import Autoencoder, autoencoder_schedule
from polytome.runtime import compilation_cache, two_at_a_time
from polytome.shapes import padded
from polytome.sources import ArraySource, Batch, Inputs

_SCALING_IMAGES = 4096
_AUTOENCODER_IMAGES = 60_000
_PROBLEMS_NAMED = 50


@dataclass(frozen=True)
class _Extracted:
    rows: np.ndarray
    features: list[np.ndarray]
    pixels: np.ndarray


def train_autoencoder(
    collections: list[Images], form: ImageFormat, seed: int, progress: Progress
) -> Code:
    parts = []
    for images in collections:
        rows = np.random.default_rng(seed).permutation(len(images))[:_AUTOENCODER_IMAGES]
        parts += [shrunk(b.pixels[b.readable]) for b in images.take(rows).decoded(form, 64)]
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


def _extracted(
    images: Images,
    form: ImageFormat,
    extractors: tuple[Extractor, ...],
    problems: dict[int, str],
    progress: Progress,
) -> Iterator[_Extracted]:
    """In a random order, so that the first images are a fair sample. Fills `problems`."""
    order, size = np.random.default_rng(0).permutation(len(images)), batch_sizes(extractors)[-1]
    on_device = jax.device_put(extractors)

    def features_of(batch: Decoded) -> tuple[Decoded, list[np.ndarray]]:
        with jax.enable_x64(False):
            return batch, jax.device_get(extract(on_device, padded(batch.pixels, [size])))

    batches = two_at_a_time(features_of, images.take(order).decoded(form, size))
    for index, (batch, features) in enumerate(batches):
        rows, ok = order[index * size : (index + 1) * size], batch.readable
        problems.update({rows[place]: reason for place, reason in batch.problems.items()})
        yield _Extracted(rows[ok], [f[: len(rows)][ok] for f in features], batch.pixels[ok])
        progress("Reading images", index * size + len(rows), len(images))


def encode_images(
    images: Images,
    form: ImageFormat,
    extractors: Mapping[str, Extractor],
    keeps_pixels: bool,
    progress: Progress,
) -> Encoded:
    n, problems = len(images), dict[int, str]()
    raw = (
        np.zeros((n, form.size, form.size, 3), np.uint8)
        if keeps_pixels
        else np.zeros((n, 0), np.int32)
    )
    fingerprints, waiting, vectors = np.zeros(n, np.uint64), [], None
    with compilation_cache():
        batches = _extracted(images, form, tuple(extractors.values()), problems, progress)
        seen = 0
        for batch in batches:
            fingerprints[batch.rows] = pixel_fingerprints(batch.pixels)
            if keeps_pixels:
                raw[batch.rows] = batch.pixels
            waiting.append((batch.rows, batch.features))
            seen += len(batch.rows)
            # Raw pixels are too many to keep, so the scalings are fitted on the first images.
            if vectors is None and seen and seen >= min(_SCALING_IMAGES, n - len(problems)):
                sample = [
                    np.concatenate(group) for group in zip(*(f for _, f in waiting), strict=True)
                ]
                encoder, layout = fit_image_encoder(extractors, sample, keeps_pixels)
                vectors = np.zeros((n, len(layout.roles)), np.float32)
            while vectors is not None and waiting:
                rows, features = waiting.pop()
                vectors[rows] = np.hstack(
                    [s(f) for s, f in zip(encoder.scalings, features, strict=True)]
                )
    if vectors is None:
        raise InputError(f"None of the images can be read. {problems[0]}")
    notes = [f"{problems[row]} It is skipped." for row in sorted(problems)[:_PROBLEMS_NAMED]]
    if len(problems) > _PROBLEMS_NAMED:
        notes.append(
            f"{len(problems) - _PROBLEMS_NAMED:,} more images are skipped; predict names them all."
        )
    readable = np.setdiff1d(np.arange(n), list(problems)) if problems else None
    kept = slice(None) if readable is None else readable
    inputs = Inputs(vectors[kept], raw[kept])
    return Encoded(
        form,
        encoder,
        layout,
        inputs,
        fingerprints[kept],
        private_notes=tuple(notes),
        readable=readable,
    )
