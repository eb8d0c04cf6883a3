"""A fitted model's one pure function, and the code that runs it on any number of rows."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.decisions.calibration import Blend, even_blend
from polytome.decisions.thresholds import TINY, Scores
from polytome.inputs.base import Encoder
from polytome.model.gaps import DRAWS, Gaps
from polytome.model.novelty import Novelty
from polytome.model.stand_in import StandIn
from polytome.runtime.cache import compilation_cache
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.shapes import padded
from polytome.runtime.sources import Features
from polytome.runtime.threads import two_at_a_time

_FILLED_TOGETHER = 256


class Ensemble(eqx.Module):
    """Members of one family. Those of equal shape are stacked, and so compiled once."""

    stacks: tuple[Any, ...]

    @classmethod
    def of(cls, members: Sequence[Any]) -> Ensemble:
        alike: dict[Any, list[Any]] = {}
        for member in members:
            leaves, structure = jax.tree.flatten(member)
            alike.setdefault((structure, *map(np.shape, leaves)), []).append(member)
        return cls(tuple(jax.tree.map(lambda *a: np.stack(a), *same) for same in alike.values()))

    def members(self) -> list[Any]:
        return [
            jax.tree.map(lambda array, index=index: array[index, ...], stack)
            for stack in self.stacks
            for index in range(len(jax.tree.leaves(stack)[0]))
        ]

    def each(self, features: Features, n_classes: int) -> Array:
        """(members, rows, classes) logits."""

        def logits(stack: Any) -> Array:
            # A lone member needs no mapping, which not every operation can be exported through.
            if len(jax.tree.leaves(stack)[0]) == 1:
                return jax.tree.map(lambda a: a.reshape(a.shape[1:]), stack)(features)[
                    None, :, :n_classes
                ]
            return jax.vmap(lambda member: member(features)[:, :n_classes])(stack)

        return jnp.concatenate([logits(stack) for stack in self.stacks]).astype(jnp.float64)

    def __call__(self, features: Features, n_classes: int) -> Array:
        """The mean of the members' logits, which stays as sharp as one member's."""
        return self.each(features, n_classes).mean(axis=0)


class Predictor(eqx.Module):
    """From the inputs' values to probabilities and novelty."""

    encoders: tuple[Encoder, ...]
    ensembles: tuple[Ensemble, ...]
    blend: Blend
    log_class_weight: np.ndarray
    novelty: Novelty
    gaps: Gaps | None = None
    retuning: Blend | None = None
    """What `calibrate` learned: one weight for the log probabilities, and the line's own mix."""
    stand_in: StandIn | None = None

    def features(self, values: Sequence[Any]) -> Features:
        pairs = zip(self.encoders, values, strict=True)
        return Features.side_by_side([encoder(block) for encoder, block in pairs])

    def logits(self, features: Features) -> Array:
        logits = self.blend.bias[None]
        for index, ensemble in enumerate(self.ensembles):
            logits += self.blend.weights[index] * ensemble(features, len(self.blend.bias))
        return logits

    def _blended(self, parts: Sequence[Features]) -> Array:
        return jax.nn.softmax(self.logits(Features.side_by_side(parts)))

    def __call__(self, *values: Array) -> tuple[Array, Array, Array]:
        """The members' probabilities, the novelty, and the places that it was measured from."""
        pairs = list(zip(self.encoders, values, strict=True))
        parts = [encoder(block) for encoder, block in pairs]
        probabilities = self._blended(parts)
        for index, (encoder, block) in enumerate(pairs):
            if (second := encoder.second_reading(block)) is not None:
                others = self._blended([*parts[:index], second[0], *parts[index + 1 :]])
                probabilities += second[1][:, None] * (others - probabilities)
        vectors = Features.side_by_side(parts).vectors.astype(jnp.float64)
        return probabilities, self.novelty(vectors), self.novelty.places(vectors)

    def finished(self, probabilities: Any) -> Any:
        """Retuned, and weighted by class."""
        if self.retuning is None and not self.log_class_weight.any():
            return probabilities
        xp = probabilities.__array_namespace__()
        weight, bias = self.retuning or even_blend(1, len(self.log_class_weight))
        logits = weight[0] * xp.log(probabilities + TINY) + (bias + self.log_class_weight)[None]
        odds = xp.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


@jax.jit
def _run(predictor: Predictor, *values: Array) -> tuple[Array, ...]:
    return predictor(*values)[:2]


@jax.jit
def _run_with_places(predictor: Predictor, *values: Array) -> tuple[Array, ...]:
    probabilities, novelty, places = predictor(*values)
    return probabilities, novelty, places.astype(jnp.float32)


@jax.jit
def _embed(predictor: Predictor, *values: Array) -> tuple[Array]:
    return (predictor.features(values).vectors,)


class Runner:
    """Runs a predictor in float64, padding rows to a few batch sizes."""

    def __init__(self, predictor: Predictor):
        self.batch_sizes = min((each.batch_sizes for each in predictor.encoders), key=max)
        self._predictor, self._compiled = predictor, set[Any]()
        members = dataclasses.replace(predictor, gaps=None, retuning=None, stand_in=None)
        with jax.enable_x64(True):
            self._members = jax.device_put(members)
        self._condensers = [encoder.condenser() for encoder in self._members.encoders]

    def shape(self, values: Sequence[np.ndarray]) -> tuple[int, ...]:
        """Of the probabilities, without computing them."""
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            return _run.eval_shape(self._members, *values)[0].shape

    def batched(
        self, function: Any, values: Sequence[np.ndarray], size: int | None = None
    ) -> list[np.ndarray]:
        """A compiled `function(predictor, *values)`, whose arrays have a row for each item."""
        n = len(values[0])
        size = size or next((each for each in self.batch_sizes if each >= n), self.batch_sizes[-1])

        def block(start: int) -> list[np.ndarray]:
            rows = [padded(array[start : start + size], [size]) for array in values]
            with jax.enable_x64(True), jax.default_matmul_precision("highest"):
                return [np.array(a)[: n - start] for a in function(self._members, *rows)]

        # Only when it may compile: switching the cache on and off is a sixth of one row's time.
        known = (size, function) in self._compiled
        with contextlib.nullcontext() if known else compilation_cache():
            first = block(0)
        self._compiled.add((size, function))
        if n <= size:
            return first
        blocks = [first, *two_at_a_time(block, range(size, n, size))]
        return list(map(np.concatenate, zip(*blocks, strict=True)))

    def condensed(self, values: Sequence[np.ndarray], cache: FeatureCache | None = None) -> Any:
        """Done first, so that running an item again, as for its gaps, runs no backbone."""
        if not any(self._condensers):
            return values
        with compilation_cache():
            pairs = zip(self._condensers, values, strict=True)
            return [block if step is None else step(block, cache) for step, block in pairs]

    def embedded(self, values: Sequence[np.ndarray]) -> np.ndarray:
        return self.batched(_embed, self.condensed(values))[0]

    def filled(self, values: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, list[Any], Any]]:
        """For the items with gaps, some at a time: their positions, and what `Gaps.fill` gives."""
        gaps, encoders = self._predictor.gaps, self._predictor.encoders
        if gaps is not None:
            # Through the class: Equinox takes a tenth of one row's time to bind a method.
            lacking = np.flatnonzero(Gaps.find(gaps, encoders, values).any(axis=1))
            for start in range(0, len(lacking), _FILLED_TOGETHER):
                rows = lacking[start : start + _FILLED_TOGETHER]
                yield rows, *gaps.fill(encoders, [block[rows] for block in values])

    def placed(self, values: Sequence[np.ndarray], with_places: bool) -> tuple[Scores, Any]:
        """Also the items' places, if they are asked for."""
        values, function = self.condensed(values), _run_with_places if with_places else _run
        probabilities, novelty, *places = self.batched(function, values)
        scores, predictor = Scores.complete(probabilities, novelty), self._predictor
        for rows, draws, rest in self.filled(values):
            each = (a.reshape(len(rows), DRAWS, *a.shape[1:]) for a in self.batched(_run, draws))
            for whole, part in zip(scores, predictor.gaps.combine(*each, *rest), strict=True):  # type: ignore[union-attr]
                whole[rows] = part
        finished = scores._replace(probabilities=Predictor.finished(predictor, probabilities))
        return finished, next(iter(places), None)

    def __call__(self, values: Sequence[np.ndarray]) -> Scores:
        return self.placed(values, False)[0]
