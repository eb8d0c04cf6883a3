"""The terminal: results on standard output, and everything else on standard error."""

import contextlib
import io
import json
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

from polytome.errors import for_command_line

_state = {"aside": False}


def tolerate_any_text() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def plain(text: object) -> str:
    """Control characters spelled out, so that a name cannot move the cursor or fake a line."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))


def _lines(text: str) -> str:
    return "\n".join(map(plain, text.split("\n")))


def leave_standard_output(to_a_file: bool) -> None:
    """While a model or a report is written there, the words about it go to standard error."""
    _state["aside"] = to_a_file


def _results() -> TextIO:
    return sys.stderr if _state["aside"] else sys.stdout


def say(text: str = "") -> None:
    print(_lines(text), file=_results(), flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), file=_results(), flush=True)


def say_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def note(*texts: str) -> None:
    for text in texts:
        print(f"Note: {plain(for_command_line(text))}", file=sys.stderr)


def error(text: str) -> None:
    print(f"Error: {_lines(for_command_line(text))}", file=sys.stderr)


def command(*arguments: object) -> str:
    return plain(shlex.join(["polytome", *map(str, arguments)]))


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal. In a log, a line for each quarter of a task."""
    if not sys.stderr.isatty():
        shown: dict[str, int] = {}

        def log(task: str, done: int, total: int) -> None:
            # A task of unknown length gets a line each time that it doubles.
            if shown.get(task) != (stage := 4 * done // total if total else done.bit_length()):
                shown[task] = stage
                whole = f" of {total:,}" if total else ""
                print(f"{task}: {done:,}{whole}", file=sys.stderr, flush=True)

        yield log
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        tasks: dict[str, Any] = {}

        def draw(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task)
            bars.update(tasks[task], completed=done, total=total or None)

        yield draw
