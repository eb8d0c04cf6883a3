"""Summaries of a backbone's maps that keep what is small or fine. Nothing here reads a label.

No one summary suits every task, so all are given, and `families.details` learns their weights.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.decisions.signals import one_hot_rows
from polytome.inputs.colour import central_weights
from polytome.nn.backbones import Backbone
from polytome.nn.layers import Layers
from polytome.nn.tuning import summary

_SHALLOW_MAPS = 2
_COMPONENTS, _PAIRED_COMPONENTS, _PATTERNS = 128, 48, 512
_WHITENING = 0.35
"""Of the variances. At 0.5, the faintest directions would count as much as the strongest."""
_ODDNESS = 8
"""Places are weighted by this power of their squared distance from the usual."""
_PLACES_STUDIED, _PATTERN_STEPS, _ROOT_STEPS = 16_384, 3, 8


class Seen(NamedTuple):
    """What an extractor makes of some images."""

    vectors: tuple[Any, ...]
    details: dict[str, Any]
    maps: tuple[Any, ...] = ()
    """(images, places, channels), in float16 as the feature cache holds them."""
    tuned: tuple[Any, ...] = ()


def _places(each: Array) -> Array:
    return each.reshape(each.shape[0], each.shape[1] * each.shape[2], each.shape[3])


def _moments(places: Array, weights: Any = None) -> tuple[Array, Array]:
    """The mean and the deviation of each channel."""

    def mean(x: Array) -> Array:
        return x.mean(axis=1) if weights is None else (x * weights[None, :, None]).sum(axis=1)

    centre = mean(places)
    return centre, jnp.sqrt(mean((places - centre[:, None]) ** 2) + 1e-8)


def _joined(sets: dict[str, Sequence[Array]]) -> dict[str, Array]:
    return {name: jnp.concatenate(list(parts), axis=1) for name, parts in sets.items()}


def averaged_down(pixels: Any, step: int) -> Any:
    n, side = pixels.shape[0], pixels.shape[1] // step
    tiles = pixels.astype(jnp.float32).reshape(n, side, step, side, step, 3)
    return tiles.mean(axis=(2, 4)) if step > 1 else pixels


class Look(eqx.Module):
    """A backbone's vectors, its maps, and their statistics."""

    backbone: Backbone
    step: int = eqx.field(static=True)
    """It sees the pixels averaged in squares of this side."""

    def layers(self, pixels: Array) -> Layers:
        return self.backbone.layers(averaged_down(pixels, self.step))

    def __call__(self, pixels: Array, layers: Layers | None = None) -> Seen:
        vectors, maps = layers or self.layers(pixels)
        places = [_places(each) for each in maps]
        bells = (central_weights(each.shape[1]) for each in maps)
        means, spreads = zip(*map(_moments, places), strict=True)
        centres, centre_spreads = zip(*map(_moments, places, bells, strict=True), strict=True)
        extremes = [each for own in places for each in (own.max(axis=1), own.min(axis=1))]
        sets = {"means": means, "spreads": spreads, "extremes": extremes}
        sets |= {"centre": centres, "centre's spreads": centre_spreads}
        return Seen(vectors, _joined(sets), tuple(own.astype(jnp.float16) for own in places[-4:]))


class FineLook(eqx.Module):
    """A quick convolutional backbone's statistics, at full size.

    A second copy is averaged with those of the frame turned upside down. That is steadier where
    the turn keeps the label, and gets no weight where it does not.
    """

    backbone: Backbone
    step: int = eqx.field(static=True)
    """For the turned frame."""

    # Compiled apart, so that the turned frame does not take as long again to trace.
    @jax.jit
    def layers(self, pixels: Array) -> Layers:
        return self.backbone.layers(pixels)

    @staticmethod
    def _statistics(layers: Layers) -> dict[str, Array]:
        places = [_places(each) for each in layers[1]]
        moments = [jnp.concatenate(_moments(each), axis=1) for each in places]
        peaks, cut = [each.max(axis=1) for each in places], _SHALLOW_MAPS
        textures = moments[:cut] + peaks[:cut]
        return _joined({"textures": textures, "parts": moments[cut:], "spots": peaks[cut:]})

    def __call__(self, pixels: Array, layers: Layers | None = None) -> Seen:
        sets = self._statistics(layers or self.layers(pixels))
        turned = self._statistics(self.layers(jnp.flip(averaged_down(pixels, self.step), (1, 2))))
        sets |= {f"turned {name}": (sets[name] + own) / 2 for name, own in turned.items()}
        # Nearly a square root, as these are skewed.
        return Seen((), {name: x / jnp.sqrt(jnp.abs(x) + 0.01) for name, x in sets.items()})


class TunedLook(eqx.Module):
    """A fine-tuned backbone's summary. It has seen the labels, so no other family may read it."""

    backbone: Backbone
    step: int = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def layers(self, pixels: Array) -> Layers:
        return self.backbone.layers(averaged_down(pixels, self.step))

    def __call__(self, pixels: Array, layers: Layers | None = None) -> Seen:
        return Seen((), {}, tuned=(summary(layers or self.layers(pixels)),))


def _unit(x: Any) -> Any:
    return x / ((x**2).sum(axis=-1, keepdims=True) + 1e-12) ** 0.5


def _square_roots(matrices: Array) -> Array:
    """By Newton and Schulz's iteration, which needs only products (Li et al., 2018)."""
    identity = np.eye(matrices.shape[1], dtype=np.float32)[None]
    trace = (matrices * identity).sum(axis=(1, 2), keepdims=True) + 1e-6
    root, inverse = matrices / trace, identity + 0 * matrices
    for _ in range(_ROOT_STEPS):
        step = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    return root * jnp.sqrt(trace)


class Motifs(eqx.Module):
    """One map's places, against those that are usual in the training photos."""

    centre: np.ndarray
    projection: np.ndarray
    """On the principal components, strongest first."""
    patterns: np.ndarray
    """The directions of some kinds of place, from spherical k-means."""

    @classmethod
    def learn(cls, maps: np.ndarray) -> Self:
        places = maps.reshape(-1, maps.shape[2])
        chosen = np.random.default_rng(0).permutation(len(places))[:_PLACES_STUDIED]
        places = places[chosen].astype(np.float32)
        places -= (centre := places.mean(axis=0))
        variances, axes = np.linalg.eigh((places.T @ places).astype(np.float64) / len(places))
        scales = (variances.clip(0) + 1e-4 * variances[-1] + 1e-8) ** -_WHITENING
        projection = (axes * scales)[:, ::-1][:, :_COMPONENTS].astype(np.float32)
        directions = _unit(places @ projection)
        patterns = directions[:_PATTERNS]
        for _ in range(_PATTERN_STEPS):
            nearest = (directions @ patterns.T).argmax(axis=1)
            totals = 1e-3 * patterns
            totals[: nearest.max() + 1] += one_hot_rows(nearest).T @ directions
            patterns = _unit(totals)
        return cls(centre, projection, np.ascontiguousarray(patterns.T))

    def __call__(self, places: Array) -> tuple[Array, Array, Array]:
        """What the oddest places hold; how nearly each pattern occurs; and what occurs together."""
        x = (places.astype(jnp.float32) - self.centre[None, None]) @ self.projection
        distances = (x**2).sum(axis=2, keepdims=True) + 1e-6
        weights = (distances / distances.max(axis=1, keepdims=True)) ** _ODDNESS
        oddities = (weights * x).sum(axis=1) / weights.sum(axis=1)
        strong = x[:, :, :_PAIRED_COMPONENTS]
        roots, side = _square_roots(strong.mT @ strong / x.shape[1]), strong.shape[2]
        upper = np.flatnonzero(np.triu(np.ones((side, side)))).astype(np.int32)
        pairs = jnp.take(roots.reshape(x.shape[0], side * side), upper, axis=1, mode="clip")
        return oddities, (_unit(x) @ self.patterns).max(axis=1), pairs


def detail_sets(seen: Sequence[Seen], motifs: Sequence[Motifs]) -> dict[str, Array]:
    """In order of name, which is the order that JAX keeps."""
    sets = {name: own for each in seen for name, own in each.details.items()}
    if motifs:
        maps = (own for each in seen for own in each.maps)
        oddities, patterns, pairs = zip(
            *(m(own) for m, own in zip(motifs, maps, strict=True)), strict=True
        )
        middle = len(patterns) // 2
        found = {"oddities": oddities, "pairs": pairs, "deep patterns": patterns[middle:]}
        sets |= _joined(found | ({"shallow patterns": patterns[:middle]} if middle else {}))
    return dict(sorted(sets.items()))
