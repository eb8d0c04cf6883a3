"""Settings of the whole process, which a command may change and a library must not."""

import atexit
import gc
import os
import signal
import sys
import threading
import warnings
from typing import Any

from polytome.cli import console
from polytome.errors import Note
from polytome.runtime.cores import core_count

_TERMINATED = 128 + signal.SIGTERM


def _repeat_lost_signal(lost: Any) -> None:
    """JAX runs Python during garbage collection, where a signal's exception is only printed."""
    if lost.exc_type not in (KeyboardInterrupt, SystemExit):
        sys.__unraisablehook__(lost)
        return
    number = signal.SIGINT if lost.exc_type is KeyboardInterrupt else signal.SIGTERM
    threading.Timer(0.01, signal.raise_signal, [number]).start()


def _keep_within_quota() -> None:
    """XLA starts a thread for each of the machine's cores, however few a container may use."""
    if hasattr(os, "sched_getaffinity") and (cores := core_count()) < len(os.sched_getaffinity(0)):
        os.environ.setdefault("PJRT_NPROC", os.environ.get("NPROC", str(cores)))


def prepare() -> None:
    # Scanning the libraries' many objects for garbage, as they load and again at exit, takes a
    # fifth of a small command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # JAX would claim most of a GPU at once, and leave none for a local cluster's workers.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    console.tolerate_any_text()
    console.leave_standard_output(False)
    warnings.simplefilter("always", Note)
    warnings.showwarning = lambda message, *_, **__: console.note(str(message))
    # Pillow's remarks on a mistyped EXIF tag name no file, and the picture is read all the same.
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
    # An ordinary exit, which removes half-written files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
    sys.unraisablehook = _repeat_lost_signal
    # Counting cores loads NumPy, which help must not wait for.
    if sys.argv[1:] and not {"--help", "--version"} & {*sys.argv}:
        _keep_within_quota()
