"""A fitted model's one pure function, and the code that runs it on any number of rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.decisions.calibration import Blend
from polytome.decisions.policy import Thresholds
from polytome.estimators.novelty import Novelty
from polytome.runtime import compilation_cache, two_at_a_time
from polytome.shapes import padded
from polytome.sources import Inputs


class Outputs(NamedTuple):
    probabilities: Any
    novelty: Any
    decision: Any
    """Positions in `DECISIONS`."""
    candidates: Any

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

    def __call__(self, inputs: Inputs, n_classes: int) -> Array:
        """The mean of the members' logits, which stays as sharp as one member's."""
        each = [jax.vmap(lambda member: member(inputs)[:, :n_classes])(s) for s in self.stacks]
        return jnp.concatenate(each).astype(jnp.float64).mean(axis=0)


class Predictor(eqx.Module):
    """From an encoder's arrays to probabilities, novelty and decisions."""

    encoder: Any
    ensembles: tuple[Ensemble, ...]
    blend: Blend
    log_class_weight: np.ndarray
    novelty: Novelty
    thresholds: Thresholds

    def __call__(self, *arrays: Array) -> Outputs:
        inputs = self.encoder(*arrays)
        logits = (self.blend.bias + self.log_class_weight)[None]
        for index, ensemble in enumerate(self.ensembles):
            logits += self.blend.weights[index] * ensemble(inputs, len(self.blend.bias))
        probabilities = jax.nn.softmax(logits)
        novelty = self.novelty(inputs.vectors.astype(jnp.float64))
        top = probabilities.argmax(axis=1), probabilities.max(axis=1)
        decision = self.thresholds.decide(*top, novelty)
        return Outputs(probabilities, novelty, decision, self.thresholds.candidates(probabilities))


@jax.jit
def _run(predictor: Predictor, *arrays: Array) -> Outputs:
    return predictor(*arrays)


class Runner:
    """Runs a predictor in float64, padding rows to a few batch sizes."""

    def __init__(self, predictor: Predictor, batch_sizes: Sequence[int]):
        self.batch_sizes = batch_sizes
        with jax.enable_x64(True):
            self._predictor = jax.device_put(predictor)

    def output_shapes(self, arrays: Sequence[np.ndarray]) -> Outputs:
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            return Outputs(*(each.shape for each in _run.eval_shape(self._predictor, *arrays)))

    def __call__(
        self, arrays: Sequence[np.ndarray], thresholds: Thresholds | None = None
    ) -> Outputs:
        n, predictor = len(arrays[0]), self._predictor
        if thresholds is not None:
            predictor = eqx.tree_at(lambda p: p.thresholds, predictor, thresholds)
        size = next((size for size in self.batch_sizes if size >= n), self.batch_sizes[-1])

        def block(start: int) -> Outputs:
            rows = [padded(array[start : start + size], [size]) for array in arrays]
            with jax.enable_x64(True), jax.default_matmul_precision("highest"):
                return Outputs(*(np.asarray(a)[: n - start] for a in _run(predictor, *rows)))

        with compilation_cache():
            if n <= size:
                return block(0)
            return Outputs.joined([block(0), *two_at_a_time(block, range(size, n, size))])
