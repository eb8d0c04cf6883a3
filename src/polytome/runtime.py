"""How compiled code is cached and run, without changing the host program's settings for good."""

import collections
import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import platformdirs
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_CACHE_VARIABLE = "POLYTOME_CACHE_DIR"
_CACHE_FOLDER = "jax_compilation_cache_dir"
_CACHE_THRESHOLD = "jax_persistent_cache_min_compile_time_secs"
_MOST_WORKERS = 10
_lock = threading.Lock()
_worker = threading.local()
_users = 0
_host_settings: dict[str, Any] = {}


def _private_cache() -> Path | None:
    """The cache holds machine code, so a folder that anyone else can write to is not used."""
    root = os.environ.get(_CACHE_VARIABLE, platformdirs.user_cache_dir("polytome"))
    if not root:
        return None
    folder = Path(root) / f"jax-{jax.__version__}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    return None if shared or not os.access(folder, os.W_OK) else folder


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Keep compiled code between runs, in the host's cache if it has one, or else in ours."""
    global _users  # noqa: PLW0603
    with _lock:
        if not _users:
            if getattr(jax.config, _CACHE_FOLDER) is None and (folder := _private_cache()):
                jax.config.update(_CACHE_FOLDER, str(folder))
                # JAX writes entries in place, so a kill or a full disk can cut one short. It then
                # compiles afresh, and nothing is wrong that a user could mend.
                warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation")
            _host_settings[_CACHE_THRESHOLD] = getattr(jax.config, _CACHE_THRESHOLD)
            jax.config.update(_CACHE_THRESHOLD, 0.0)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                jax.config.update(_CACHE_THRESHOLD, _host_settings[_CACHE_THRESHOLD])


def device_name() -> str:
    device = jax.devices()[0]
    return (
        "CPU" if device.platform == "cpu" else f"{device.platform.upper()} ({device.device_kind})"
    )


def core_count() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # JAX's LAPACK, which must be loaded to be limited.

    return ThreadpoolController()


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """BLAS threads spin between calls, which beside XLA's own made fits up to four times slower."""
    return _thread_pools().limit(limits=1, user_api="blas")


def two_at_a_time(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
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

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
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
