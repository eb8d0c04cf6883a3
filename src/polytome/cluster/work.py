"""Members as Ray tasks, and streams of items through Ray Data."""

import contextlib
import functools
import importlib.util
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import ray
from ray import cloudpickle

from polytome.errors import InputError
from polytome.runtime.threads import stop_if_abandoned, two_at_a_time, workers

_WINDOW_BYTES = 2**26
_MOST_ITEMS_PER_WORKER = 16


def _outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's mistake travels as a value, as Ray would wrap it in a traceback."""
    try:
        return function(*arguments)
    except InputError as error:
        return error


def _unwrapped(outcome: Any) -> Any:
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


# By default Ray would restart a GPU's worker, and so compile again, after every task.
@ray.remote(max_calls=0)
def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    # In the same surroundings as on one machine, so that the result is the same.
    with workers() as pool:
        return pool.submit(_outcome, function, *arguments).result()


@functools.lru_cache(1)
def _fetched(reference: Any) -> Any:
    """A worker loads and compiles a model once."""
    return ray.get(reference)


def _apply(batch: dict[str, Any], function: Any) -> dict[str, Any]:
    outcomes = (_outcome(_fetched(function), cloudpickle.loads(item)) for item in batch["item"])
    return batch | {"item": np.array([cloudpickle.dumps(each) for each in outcomes], object)}


def _fetch(reference: Any) -> np.ndarray:
    return ray.get(reference)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        raise InputError(f"The cluster kept losing a worker: {error}") from error


class RayCluster:
    """The caller reads the data and Ray carries it, so the machines need share no disk."""

    def __init__(self) -> None:
        # A GPU is of use only where JAX's plugin for it is installed.
        resources, plugin = ray.cluster_resources(), importlib.util.find_spec("jax_plugins")
        gpus = resources.get("GPU", 0) if plugin else 0
        self._needs: Any = {"num_gpus" if gpus else "num_cpus": 1}
        self._workers = max(2, int(gpus or resources.get("CPU", 0)))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run one task, and wait for its result."""
        reference = _task.options(**self._needs).remote(function, *arguments)
        try:
            while not ray.wait([reference], timeout=0.2)[0]:
                stop_if_abandoned()
        except BaseException:
            ray.cancel(reference, force=True)
            raise
        with _explained():
            return _unwrapped(ray.get(reference))

    def share(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        """Put an array in Ray's store, which spills to disk. The result fetches it anywhere."""
        return functools.partial(_fetch, ray.put(array))

    def _windows(self, items: Iterable[Any]) -> Iterator[list[bytes]]:
        window: list[bytes] = []
        for item in items:
            window.append(cloudpickle.dumps(item))
            large = sum(map(len, window)) > _WINDOW_BYTES and len(window) >= self._workers
            if large or len(window) >= _MOST_ITEMS_PER_WORKER * self._workers:
                yield window
                window = []
        if window:
            yield window

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """`function` of each item, in order. Only a few windows of items are held at once."""
        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        shared = ray.put(function)

        def run(window: list[bytes]) -> list[bytes]:
            # Numbered, as Ray's own `preserve_order` lets a retried block arrive late.
            rows = [{"place": place, "item": item} for place, item in enumerate(window)]
            with ray.data.DataContext.current(context):
                dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
            applied = dataset.map_batches(
                functools.partial(_apply, function=shared), batch_size=None, **self._needs
            )
            with _explained():
                done = {row["place"]: row["item"] for row in applied.iter_rows()}
            return [done[place] for place in range(len(window))]

        for outcomes in two_at_a_time(run, self._windows(items)):
            yield from (_unwrapped(cloudpickle.loads(outcome)) for outcome in outcomes)
