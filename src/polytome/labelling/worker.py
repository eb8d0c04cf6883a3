"""A second process for fits, so that they never hold up the page, and can be stopped at once."""

import contextlib
import logging
import multiprocessing
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from polytome.errors import InputError


def _work(connection: Any, scratch: Path) -> None:
    def end_with_the_page() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    (watcher := threading.Thread(target=end_with_the_page)).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, arguments = connection.recv()
            try:
                answer: tuple[Any, str | None] = function(*arguments), None
            except (InputError, OSError) as error:
                answer = None, str(error)
            except Exception as error:
                logging.getLogger("polytome").exception("Training failed.")
                answer = None, f"Training failed ({error}). The labels are safe."
            connection.send(answer)
    watcher.join()


class Worker:
    """It starts when first called, and lasts, as later fits reuse the code that it compiled.

    If this process is killed, it removes `scratch` and ends too.
    """

    def __init__(self, scratch: Path):
        self._scratch, self._closed, self._lock = scratch, False, threading.Lock()
        self._process: Any = None

    def _start(self) -> None:
        # A fork after JAX has started hangs.
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, self._scratch), daemon=True)
        with theirs:
            self._process.start()

    def __call__[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._lock:
            if self._closed:
                raise InputError("The page has stopped.")
            if self._process is None or not self._process.is_alive():
                self._start()
        try:
            self._connection.send((function, arguments))
            result, problem = self._connection.recv()
        except EOFError, ConnectionError:
            problem = "Training stopped, perhaps for lack of memory. The labels are safe."
        if problem is not None:
            raise InputError(problem)
        return result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process is not None:
                self._process.kill()
                self._process.join()
