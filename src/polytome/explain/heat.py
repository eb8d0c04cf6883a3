"""Heat maps: which parts of a photo speak for a class."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from polytome.data.images import ImageFormat
from polytome.decisions.thresholds import TINY
from polytome.inputs.photo_details import Seen
from polytome.inputs.photo_extractors import is_pretrained, seen_by
from polytome.inputs.photo_features import condensed_rows, photo_block
from polytome.model.fitted import Model
from polytome.model.predictor import Predictor
from polytome.nn.backbones import Backbone
from polytome.nn.mobilenet import MobileNet

_GRID, _BLUR = 112, 2.5
FRAME_SIDE = 224
_WINDOWS = 7
"""Across a photo, when parts of it are covered."""
_GAIN = 256.0
"""The maps pass through float16, where small slopes would vanish."""


def _has_places(extractor: Any) -> bool:
    """MobileNet's own vector is not a mean of its places."""
    is_bare = isinstance(extractor, Backbone)
    return is_pretrained(extractor) and not (is_bare and isinstance(extractor.network, MobileNet))


@jax.jit
def _by_slopes(predictor: Predictor, target: Any, *values: Any) -> list[Any]:
    """For one item: what each place of each map adds to the log odds, beyond an average place."""
    index, encoder = photo_block(predictor.encoders)
    pixels = values[index][0]
    layers = {n: e.layers(pixels) for n, e in enumerate(encoder.extractors) if _has_places(e)}  # type: ignore[union-attr]

    def seen(extractor: Any, own: Any) -> Seen:
        if own is None:
            return seen_by(extractor, pixels)
        return Seen(own[0], {}) if isinstance(extractor, Backbone) else extractor(pixels, own)

    def log_odds(layers: Any) -> Any:
        each = [seen(extractor, layers.get(n)) for n, extractor in enumerate(encoder.extractors)]
        rows = condensed_rows(encoder.scalings, encoder.motifs, each)[None]
        logits = predictor.logits(predictor.features([*values[:index], rows, *values[index + 1 :]]))
        rivals = jnp.where(jnp.arange(logits.shape[1]) == target[0], -jnp.inf, logits[0])
        return _GAIN * (logits[0, target[0]] - jax.nn.logsumexp(rivals))

    heats = []
    for n, (by_vector, by_map) in jax.grad(log_odds)(layers).items():
        *_, last = maps = layers[n][1]
        # A vector as wide as the last map is its mean, or a token that gathers from it.
        shared = sum(s[:, None, None] for s in by_vector if s.shape[1] == last.shape[3])
        slopes = *by_map[:-1], by_map[-1] + shared / (last.shape[1] * last.shape[2])
        for own, slope in zip(maps, slopes, strict=True):
            heats.append((slope * (own - own.mean(axis=(1, 2), keepdims=True))).sum(axis=3)[None])
    return [heat / _GAIN for heat in heats]


def _resized(heat: np.ndarray, width: int, height: int) -> np.ndarray:
    image = Image.fromarray(heat.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def _by_covering(model: Model, target: int, values: Sequence[np.ndarray], view: int) -> np.ndarray:
    """How far the log odds fall when a window is filled with the photo's median colour."""
    index, encoder = photo_block(model.predictor.encoders)
    photo = values[index][0, view]
    count = _WINDOWS if encoder.condenser() else 2 * _WINDOWS - 1
    size = -(-len(photo) // _WINDOWS)
    starts = np.linspace(0, len(photo) - size, count).round()[:, None]
    bands = (np.arange(len(photo)) >= starts) & (np.arange(len(photo)) < starts + size)
    covers = (bands[:, None, :, None] & bands[None, :, None]).reshape(-1, *photo.shape[:2])
    versions = [np.repeat(block, len(covers) + 1, axis=0) for block in values]
    versions[index][1:, view][covers] = np.median(photo, axis=(0, 1))
    chances = model.runner(versions).probabilities + TINY
    odds = np.log(chances[:, target] / np.delete(chances, target, axis=1).sum(axis=1))
    return np.tensordot(odds[0] - odds[1:], covers, 1) / covers.sum(axis=0).clip(1)


def heat_maps(model: Model, target: int, values: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each of one item's photos, over the pixels that the model reads."""
    from scipy.ndimage import gaussian_filter

    index, encoder = photo_block(model.predictor.encoders)
    views = range(values[index].shape[1])
    if not any(map(_has_places, encoder.extractors)):
        return [_resized(_by_covering(model, target, values, n), _GRID, _GRID) for n in views]
    maps = model.runner.batched(_by_slopes, [np.array([target]), *values], 1)
    # Each map counts by its total, however many places share that.
    totals = (
        sum(_resized(own[0, n] * own[0, n].size, _GRID, _GRID) for own in maps) for n in views
    )
    return [gaussian_filter(total, _BLUR) for total in totals]


def _frame_size(width: int, height: int) -> tuple[int, int]:
    scale = FRAME_SIDE / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def over_frame(heat: np.ndarray, form: ImageFormat, size: tuple[int, int]) -> np.ndarray:
    """In the shape of the original frame, and 0 where the model does not look."""
    width, height = size = _frame_size(*size)
    region = np.array(form.region or (0, 0, 1, 1), float)
    if form.resize == "crop":
        margins = (1 - min(size) / np.array(size)) / 2
        region = np.append(margins, 1 - margins)
    left, top = np.minimum(region[:2] * size, np.subtract(size, 1)).astype(int)
    right, bottom = np.maximum(np.round(region[2:] * size).astype(int), [left + 1, top + 1])
    whole = np.zeros((height, width), np.float32)
    whole[top:bottom, left:right] = _resized(heat, right - left, bottom - top)
    return whole
