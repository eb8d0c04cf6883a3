"""Deep frames, of floats or of more than 8 bits, and the range of levels that scales them to 8."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Levels = tuple[float, float]
"""The values that become black and white."""

EIGHT_BITS: Levels = (0.0, 255.0)
SIXTEEN_BITS: Levels = (0.0, 65535.0)
_USUAL = {1.0: 8.0, 255.0: 512.0, 4095.0: 4095.0, 65535.0: math.inf}
"""The white of each usual scale, and the highest value that is still taken to be on that scale."""
_STRAY_PIXEL_SPANS = 2
_STRAY_FRAME_SPANS = 16
"""Wide, as the frames of a rare class may be much brighter than all others."""
_SAMPLED_PIXELS = 64


class Survey(NamedTuple):
    """What learning the range needs to know of one frame."""

    low: float
    high: float
    sample: np.ndarray


def _extremes(frame: np.ndarray) -> Levels:
    """Without NaN, infinities, or stuck pixels and lines. NaN if nothing else is there."""
    if frame.dtype.kind == "f" and not (finite := np.isfinite(frame)).all():
        if not finite.any():
            return math.nan, math.nan
        frame = np.where(finite, frame, np.median(frame[finite]))
    lowest, highest = float(frame.min()), float(frame.max())
    if min(frame.shape[:2]) < 2:
        return lowest, highest
    # The extremes that a whole 2 x 2 block of pixels reaches.
    upper, lower = np.maximum(frame[1:], frame[:-1]), np.minimum(frame[1:], frame[:-1])
    low = float(np.maximum(upper[:, 1:], upper[:, :-1]).min())
    high = float(np.minimum(lower[:, 1:], lower[:, :-1]).max())
    margin = _STRAY_PIXEL_SPANS * (high - low)
    if margin <= 0 or (low - margin <= lowest and highest <= high + margin):
        return lowest, highest
    kept = frame[(low - margin <= frame) & (frame <= high + margin)]
    return float(kept.min()), float(kept.max())


def survey(frame: np.ndarray) -> Survey:
    return Survey(*_extremes(frame), frame.flat[:: frame.size // _SAMPLED_PIXELS | 1])


def _without_strays(lows: np.ndarray, highs: np.ndarray) -> Levels:
    """One frame of a closed shutter must not flatten all the others."""
    low, high = np.quantile(lows, 0.02, method="higher"), np.quantile(highs, 0.98, method="lower")
    margin = _STRAY_FRAME_SPANS * (high - low) if high > low and len(lows) > 9 else math.inf
    return float(lows[lows >= low - margin].min()), float(highs[highs <= high + margin].max())


def learn_levels(surveys: Sequence[Survey]) -> Levels:
    """One range for all frames, as how bright or hot a frame is may be what tells its class."""
    if not (surveys := [each for each in surveys if not math.isnan(each.low)]):
        return EIGHT_BITS
    low, high = _without_strays(*np.array([each[:2] for each in surveys]).T)
    values = np.concatenate([each.sample for each in surveys[:: len(surveys) // 1024 + 1]])
    values = np.append(values[np.isfinite(values)], [low, high])
    # A usual scale wherever it loses little, so that a picture and its 8-bit copy read alike.
    whites = [white for white in _USUAL if low >= -0.1 * white and high <= 1.1 * white]
    for white in whites:
        steps = values * (255 / white)
        if steps.max() > 0.5 and np.abs(steps - steps.round()).max() < 1e-3:
            return 0.0, white
    if whites and (high - low >= whites[0] / 2 or low == high):
        return 0.0, whites[0]
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0))


def _own_scale(frame: np.ndarray, levels: Levels) -> Levels:
    """`levels`, unless the frame is plainly on another scale, where it would be one flat colour."""
    (black, white), span = levels, levels[1] - levels[0]
    most = _USUAL.get(white) if black == 0 else None
    could_be_unit = frame.dtype.kind == "f" and black >= 0 and white >= 255
    highest = float(frame.max())
    if black <= highest <= (most or white) and not (could_be_unit and highest <= _USUAL[1]):
        return levels
    low, high = _extremes(frame)
    if could_be_unit and low >= -0.5 and 0 < high <= 1.5:
        return 0.0, 1.0
    if most is not None and high > most:
        return 0.0, next(usual for usual, limit in _USUAL.items() if high <= limit)
    if math.isnan(low):
        raise ValueError("none of its pixels is a finite number")
    if high < black - span or low > white + span:
        raise ValueError(
            f"its levels, from {low:.7g} to {high:.7g}, are far outside those of the training "
            f"images, from {black:.7g} to {white:.7g}. Give it in their units, or refit with "
            "images like it"
        )
    return levels


def to_eight_bits(frame: np.ndarray, levels: Levels | None) -> np.ndarray:
    """NaN becomes black. `None` is the fixed rule of models that store no range."""
    with np.errstate(over="ignore", invalid="ignore"):
        if levels is None:
            is_unit = frame.dtype.kind == "f" and frame.max() <= 1
            scaled = frame * np.float32(255 if is_unit else 1 / 257)
        else:
            black, white = _own_scale(frame, levels)
            scaled = np.subtract(frame, black, dtype=np.result_type(frame, np.float32))
            scaled *= 255 / (white - black)
        return np.fmin(np.fmax(scaled, 0), 255).round().astype(np.uint8)
