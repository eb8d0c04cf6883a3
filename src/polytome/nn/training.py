"""The one training loop: Muon for hidden layers and Adam for the rest, on a cosine schedule."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax
from jax import Array

from polytome.errors import NumericalError
from polytome.nn.layers import Convolution, Dense, Fixed, Network, Noise
from polytome.runtime.pacing import Pacer
from polytome.runtime.shapes import padded
from polytome.runtime.sources import Batch, Features, Source

_PREDICTION_ROWS = 256
_CALL_CELLS = 2**20
"""The input of one compiled call, which runs as many steps as fit."""
_UNDECAYED = ("scales", "unconstrained")

_ADAM = optax.scale_by_adam(b2=0.95)
_MUON = optax.contrib.scale_by_muon(
    # Two iterations with this preconditioning train as well as four without.
    ns_steps=2,
    preconditioning="aol",
    beta=0.95,
    weight_dimension_numbers=lambda tree: jax.tree.map(
        lambda weight: optax.contrib.MuonDimensionNumbers(tuple(range(weight.ndim - 1)), -1), tree
    ),
)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    scale_rate: float = 1.0
    """How much faster than the rest a network's `scales`, and a GP's parameters, learn."""
    fuse_steps: bool = True
    """False for convolutions, which on a CPU run about 20 times slower inside a compiled loop."""
    milestones: tuple[float, ...] = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)
    """As shares of the steps."""

    def rates(self, steps: np.ndarray) -> np.ndarray:
        done = (steps + 0.5) / self.steps
        return self.learning_rate * np.minimum(done / 0.05, 1) * (1 + np.cos(np.pi * done)) / 2


@dataclass(frozen=True)
class Milestone:
    network: Network
    step: int
    loss: float
    """The mean training loss since the last milestone."""


class _State(NamedTuple):
    hidden: Any
    rest: Any
    muon: Any
    adam: Any
    loss: Any


class _Step(NamedTuple):
    features: Features
    labels: Any
    weights: Any
    rate: Any
    seed: Any


def _split(network: Network) -> tuple[Network, Network, Network]:
    """Into hidden layers' weights, other trainable arrays, and fixed parts."""

    def role(node: Any) -> Any:
        if isinstance(node, Dense | Convolution):
            # The leaves are the weight and then the bias.
            return jax.tree.unflatten(jax.tree.structure(node), [0 if node.hidden else 1, 1])
        return jax.tree.map(lambda _: 2 if isinstance(node, Fixed) else 1, node)

    roles = jax.tree.map(
        role, network, is_leaf=lambda node: isinstance(node, Dense | Convolution | Fixed)
    )
    hidden, rest, fixed = (
        jax.tree.map(lambda leaf, its, n=n: leaf if its == n else None, network, roles)
        for n in range(3)
    )
    return hidden, rest, fixed


def _step(state: _State, fixed: Network, step: _Step, decay: Array, scale_rate: Array) -> _State:
    def loss(hidden: Network, rest: Network) -> Array:
        network = eqx.combine(hidden, rest, fixed)
        return (network.losses(step.features, step.labels, Noise(step.seed)) * step.weights).mean()

    value, gradients = jax.value_and_grad(loss, (0, 1))(state.hidden, state.rest)
    orthogonal, muon = _MUON.update(gradients[0], state.muon)
    scaled, adam = _ADAM.update(gradients[1], state.adam)

    def move_hidden(weight: Array, direction: Array) -> Array:
        # Sized like an Adam step, so that one learning rate serves both.
        size = 0.2 * math.sqrt(max(math.prod(weight.shape[:-1]), weight.shape[-1]))
        return weight - step.rate * (size * direction + decay * weight)

    def move_rest(path: tuple[Any, ...], array: Array, direction: Array) -> Array:
        if getattr(path[-1], "name", "") in _UNDECAYED:
            return array - step.rate * scale_rate * direction
        return array - step.rate * (direction + (decay * array if array.ndim > 1 else 0))

    hidden = jax.tree.map(move_hidden, state.hidden, orthogonal)
    rest = jax.tree_util.tree_map_with_path(move_rest, state.rest, scaled)
    return _State(hidden, rest, muon, adam, state.loss + value)


@functools.partial(jax.jit, donate_argnums=0)
def _run(state: _State, fixed: Network, steps: _Step, count: Array, *settings: Array) -> _State:
    def body(index: Array | int, state: _State) -> _State:
        return _step(state, fixed, jax.tree.map(lambda array: array[index], steps), *settings)

    return body(0, state) if len(steps.rate) == 1 else jax.lax.fori_loop(0, count, body, state)


@jax.jit
def _optimiser_states(hidden: Network, rest: Network) -> tuple[Any, Any]:
    return _MUON.init(hidden), _ADAM.init(rest)


def _start(network: Network) -> tuple[_State, Network]:
    hidden, rest, fixed = _split(network)
    # Shapes first and NumPy zeros after, as each JAX operation here would compile by itself.
    muon, adam = jax.tree.map(
        lambda shape: np.zeros(shape.shape, shape.dtype),
        _optimiser_states.eval_shape(hidden, rest),
    )
    muon = muon._replace(ns_coeffs=_muon_coefficients())
    return jax.device_put((_State(hidden, rest, muon, adam, np.float32(0)), fixed), may_alias=False)


@functools.cache
def _muon_coefficients() -> np.ndarray:
    return np.asarray(_MUON.init(None).ns_coeffs, np.float32)


class _Position(NamedTuple):
    calls: int = 0
    step: int = 0
    """In the schedule, which a time limit can skip through."""
    unreported: int = 0
    """Steps taken since the last milestone."""


class _Report(NamedTuple):
    hidden: Any
    rest: Any
    step: Any
    loss: Any


def _resumed(state: _State, pacer: Pacer) -> tuple[_State, _Position, list[_Report]]:
    if not (arrays := pacer.resumed()):
        return state, _Position(), []
    count, report = int(arrays.pop(0)), _Report(state.hidden, state.rest, 0, 0)
    structure = jax.tree.structure((state, _Position(), [report] * count))
    state, position, reports = jax.tree.unflatten(structure, arrays)
    return jax.device_put(state, may_alias=False), _Position(*map(int, position)), reports


def _steps(network: Network, batch: Batch, schedule: Schedule, at: _Position, seed: int) -> _Step:
    rows = (network.prepared(batch.features), batch.labels, batch.weights.astype(np.float32))
    features, labels, weights = jax.tree.map(
        lambda a: a.reshape(len(a) // schedule.batch_size, schedule.batch_size, *a.shape[1:]), rows
    )
    numbers = at.step + np.arange(len(labels))
    seeds = (seed + numbers).astype(np.uint32)
    return _Step(features, labels, weights, schedule.rates(numbers).astype(np.float32), seeds)


def train(
    network: Network, source: Source, schedule: Schedule, seed: int, pacer: Pacer | None = None
) -> Iterator[Milestone]:
    """Train, yielding milestones along the way. The last is the finished network."""
    (state, fixed), pacer, fused = _start(network), pacer or Pacer(), 1
    state, at, reports = _resumed(state, pacer)
    if schedule.fuse_steps:
        row = network.prepared(next(source.in_order(1)).features)
        fused = int(np.clip(_CALL_CELLS // (schedule.batch_size * row.vectors.size), 1, 32))
    settings = np.float32(schedule.weight_decay), np.float32(schedule.scale_rate)

    def milestone(report: _Report) -> Milestone:
        trained = eqx.combine(report.hidden, report.rest, jax.device_get(fixed))
        return Milestone(trained, int(report.step), float(report.loss))

    yield from map(milestone, reports)
    batches = itertools.islice(source.shuffled(fused * schedule.batch_size, seed), at.calls, None)
    while at.step < schedule.steps:
        count = min(fused, schedule.steps - at.step)
        steps = _steps(network, next(batches), schedule, at, seed)
        # Waiting keeps batches from piling up in memory ahead of the device.
        state = jax.block_until_ready(_run(state, fixed, steps, np.int32(count), *settings))
        # Skipping ahead in the schedule still ends on a low rate, which stopping would not.
        step = max(at.step + count, int(min(pacer.share_due(), 1) * schedule.steps))
        due = any(at.step < round(share * schedule.steps) <= step for share in schedule.milestones)
        at = _Position(at.calls + 1, step, at.unreported + count)
        if due:
            hidden, rest, loss = jax.tree.map(np.array, (state.hidden, state.rest, state.loss))
            if not np.isfinite(loss):
                raise NumericalError("The network's loss overflowed. Lower the learning rate.")
            reports.append(_Report(hidden, rest, step, loss / at.unreported))
            state, at = (
                state._replace(loss=jax.device_put(np.float32(0))),
                at._replace(unreported=0),
            )
            yield milestone(reports[-1])
        pacer.keep(functools.partial(jax.tree.leaves, (len(reports), state, at, reports)))


@jax.jit
def _forward(network: Network, features: Features) -> Array:
    return network(features)


def predict_logits(network: Network, source: Source) -> np.ndarray:
    """The network's output for every row of `source`, in order."""
    on_device, parts = jax.device_put(network), []
    for batch in source.in_order(_PREDICTION_ROWS):
        features = Features(*(padded(part, [_PREDICTION_ROWS]) for part in batch.features))
        logits = _forward(on_device, network.prepared(features))
        parts.append(np.asarray(logits)[: len(batch.labels)])
    return np.concatenate(parts)
