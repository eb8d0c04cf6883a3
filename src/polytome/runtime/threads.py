"""The threads and the device that compiled code runs on."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import jax
from threadpoolctl import ThreadpoolController

from polytome.runtime.cache import compilation_cache
from polytome.runtime.cores import core_count
from polytome.runtime.overlap import Overlapping

_MOST_WORKERS = 10
_worker = threading.local()


def device_name() -> str:
    device = jax.devices()[0]
    return (
        "CPU" if device.platform == "cpu" else f"{device.platform.upper()} ({device.device_kind})"
    )


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # JAX's LAPACK, which must be loaded to be limited.

    return ThreadpoolController().select(user_api="blas")


def _in_a_passing_thread[Result](function: Callable[[], Result]) -> Result:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@contextlib.contextmanager
def _process_wide_limit() -> Iterator[None]:
    """Set from passing threads, as a limit that binds one thread could not be lifted by another."""
    pools = _thread_pools()
    limit = _in_a_passing_thread(lambda: pools.limit(limits=1))
    try:
        yield
    finally:
        _in_a_passing_thread(limit.restore_original_limits)


_PROCESS_WIDE_LIMIT = Overlapping(_process_wide_limit)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads spin between calls, which beside XLA's own made fits up to four times slower."""
    # OpenBLAS has one limit for the process, and MKL has one for each thread.
    with _PROCESS_WIDE_LIMIT, _thread_pools().limit(limits=1):
        yield


def two_at_a_time[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map`, in order. A second batch fills the gaps in which XLA leaves cores idle."""
    with ThreadPoolExecutor(2) as pool:
        running: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def stop_if_abandoned() -> None:
    """Long loops call this, so that Ctrl-C or another member's failure ends them."""
    if (abandoned := getattr(_worker, "abandoned", None)) is not None and abandoned.is_set():
        raise CancelledError


class Workers:
    """Threads for members. JAX releases the interpreter lock, and a fork after it starts hangs."""

    def __init__(self, count: int | None):
        self._pool = ThreadPoolExecutor(count or min(core_count(), _MOST_WORKERS))
        self._abandoned = threading.Event()

    def submit[Result](self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        def in_float32() -> Result:
            _worker.abandoned = self._abandoned
            with jax.enable_x64(False):
                return job(*arguments)

        return self._pool.submit(in_float32)

    def close(self) -> None:
        self._abandoned.set()
        self._pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def workers(count: int | None = None) -> Iterator[Workers]:
    with compilation_cache(), one_blas_thread(), contextlib.closing(Workers(count)) as pool:
        yield pool
