"""A fitted model's one pure function, and the code that runs it on any number of rows."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.decisions.calibration import Blend
from polytome.decisions.policy import Thresholds
from polytome.inputs.base import Encoder
from polytome.model.novelty import Novelty
from polytome.runtime.cache import compilation_cache
from polytome.runtime.shapes import padded
from polytome.runtime.sources import Features
from polytome.runtime.threads import two_at_a_time


class Outputs(NamedTuple):
    probabilities: Any
    novelty: Any
    decision: Any
    """Positions in `DECISIONS`."""
    candidates: Any

    @classmethod
    def decided(cls, probabilities: Any, novelty: Any, thresholds: Thresholds) -> "Outputs":
        top = probabilities.argmax(axis=1), probabilities.max(axis=1)
        decision = thresholds.decide(*top, novelty)
        return cls(probabilities, novelty, decision, thresholds.candidates(probabilities))

    @classmethod
    def joined(cls, parts: Sequence["Outputs"]) -> "Outputs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Ensemble(eqx.Module):
    """Members of one family. Those of equal shape are stacked, and so compiled once."""

    stacks: tuple[Any, ...]

    @classmethod
    def of(cls, members: Sequence[Any]) -> "Ensemble":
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

    def __call__(self, features: Features, n_classes: int) -> Array:
        """The mean of the members' logits, which stays as sharp as one member's."""
        each = [jax.vmap(lambda member: member(features)[:, :n_classes])(s) for s in self.stacks]
        return jnp.concatenate(each).astype(jnp.float64).mean(axis=0)


class Predictor(eqx.Module):
    """From the inputs' values to probabilities, novelty and decisions."""

    encoders: tuple[Encoder, ...]
    ensembles: tuple[Ensemble, ...]
    blend: Blend
    log_class_weight: np.ndarray
    novelty: Novelty

    def features(self, values: Sequence[Any]) -> Features:
        pairs = zip(self.encoders, values, strict=True)
        return Features.side_by_side([encoder(block) for encoder, block in pairs])

    def __call__(self, thresholds: Thresholds, *values: Array) -> Outputs:
        features = self.features(values)
        logits = (self.blend.bias + self.log_class_weight)[None]
        for index, ensemble in enumerate(self.ensembles):
            logits += self.blend.weights[index] * ensemble(features, len(self.blend.bias))
        novelty = self.novelty(features.vectors.astype(jnp.float64))
        return Outputs.decided(jax.nn.softmax(logits), novelty, thresholds)


@jax.jit
def _run(predictor: Predictor, thresholds: Thresholds, *values: Array) -> Outputs:
    return predictor(thresholds, *values)


class Runner:
    """Runs a predictor in float64, padding rows to a few batch sizes."""

    def __init__(self, predictor: Predictor, thresholds: Thresholds):
        self.batch_sizes = min((each.batch_sizes for each in predictor.encoders), key=max)
        self._compiled_sizes: set[int] = set()
        with jax.enable_x64(True):
            self._predictor, self._thresholds = jax.device_put((predictor, thresholds))

    def output_shapes(self, values: Sequence[np.ndarray]) -> Outputs:
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            outputs = _run.eval_shape(self._predictor, self._thresholds, *values)
        return Outputs(*(each.shape for each in outputs))

    def __call__(
        self, values: Sequence[np.ndarray], thresholds: Thresholds | None = None
    ) -> Outputs:
        n, fixed = len(values[0]), (self._predictor, thresholds or self._thresholds)
        size = next((size for size in self.batch_sizes if size >= n), self.batch_sizes[-1])

        def block(start: int) -> Outputs:
            rows = [padded(array[start : start + size], [size]) for array in values]
            with jax.enable_x64(True), jax.default_matmul_precision("highest"):
                return Outputs(*(np.asarray(a)[: n - start] for a in _run(*fixed, *rows)))

        # Only when it may compile: switching the cache on and off is a sixth of one row's time.
        with contextlib.nullcontext() if size in self._compiled_sizes else compilation_cache():
            first = block(0)
        self._compiled_sizes.add(size)
        if n <= size:
            return first
        return Outputs.joined([first, *two_at_a_time(block, range(size, n, size))])
