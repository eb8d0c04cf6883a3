"""A colour histogram. Backbones are nearly blind to colour, which tells a lemon from a lime."""

import jax.numpy as jnp
import numpy as np
from jax import Array

_HUES, _SATURATIONS, _GREYS = 24, 4, 5
_SIDE = 56
_CENTRE_WIDTH = 0.2


def _shares(position: Array, n_bins: int, circular: bool = False) -> Array:
    """Split each position in [0, 1] between its two nearest bins, so that features are smooth."""
    centres = np.arange(n_bins, dtype=np.float32)[None, :, None]
    gap = jnp.abs(position[:, None, :] * (n_bins if circular else n_bins - 1) - centres)
    return jnp.maximum(1 - (jnp.minimum(gap, n_bins - gap) if circular else gap), 0)


def central_weights(side: int) -> np.ndarray:
    """For the places of a square, row by row: a Gaussian, as the item is often near the middle."""
    bell = np.exp(-0.5 * (np.linspace(-0.5, 0.5, side, dtype=np.float32) / _CENTRE_WIDTH) ** 2)
    return np.outer(bell, bell).ravel() / bell.sum() ** 2


def colour_histogram(pixels: Array) -> Array:
    """Square roots of the shares of each hue and saturation, which dimming does not change.

    Pixels with little colour are counted by their lightness instead.
    """
    n, step = pixels.shape[0], -(-pixels.shape[1] // _SIDE)
    side = pixels.shape[1] // step
    tiles = pixels[:, : side * step, : side * step].astype(jnp.float32) / 255
    pooled = (
        tiles.reshape(n, side, step, side, step, 3).mean(axis=(2, 4)).reshape(n, side * side, 3)
    )
    red, green, blue = (pooled[:, :, channel] for channel in range(3))
    value = pooled.max(axis=2)
    chroma = value - pooled.min(axis=2)
    span = jnp.maximum(chroma, 1e-6)
    sixths = jnp.where(value == green, 2 + (blue - red) / span, 4 + (red - green) / span)
    sixths = jnp.where(value == red, (green - blue) / span, sixths)
    hue = jnp.where(sixths < 0, sixths + 6, sixths) / 6
    # The offset keeps the noise of dark pixels from looking saturated.
    saturation = chroma / (value + 0.05)
    coloured = jnp.clip((saturation - 0.05) / 0.25, 0, 1)
    weights = central_weights(side)[None]
    tints = _shares(saturation, _SATURATIONS) * (weights * coloured)[:, None, :]
    colours = (tints @ _shares(hue, _HUES, circular=True).mT).reshape(n, _HUES * _SATURATIONS)
    greys = (_shares(value, _GREYS) * (weights * (1 - coloured))[:, None, :]).sum(axis=2)
    return jnp.sqrt(jnp.concatenate([colours, greys], axis=1))
