"""What is said to a user: errors that they can mend, and notes."""

import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

_READING = ("sheet", "encoding", "separator", "header_row", "decimal", "date_order")
_FLAGS = {
    name: name.replace("_", "-")
    for name in (
        *(*_READING, "missing", "ignore", "categorical", "use", "keep", "folds", "epochs"),
        *("features", "backbone", "image_size", "time_limit", "max_error", "coverage"),
        *("unknown_rate", "max_miss", "costs", "class_mix", "text", "time", "text_encoder"),
        *("image", "region", "training"),
    )
} | {
    "y": "target",
    "sample_weight": "weight",
    "groups": "group",
    "classifier": "model",
    "n_inducing": "inducing",
    "random_state": "seed",
}
_NAMES = "|".join(_FLAGS)
_OPTION = re.compile(
    rf"`(?:polytome\.read\(\.\.\., )?({_NAMES})=([^`]*?)\)?`|^({_NAMES})(?= must | names )"
)


class InputError(ValueError):
    """A mistake in the data, the options or a file. The message names the cause and a remedy."""


class LimitError(InputError):
    """Input that is past a stated limit."""


class NumericalError(InputError):
    """A model whose numbers cannot be computed at the current precision."""


def listed(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values for a message."""
    first = [repr(str(value)[:60]) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


class Note(UserWarning):
    """Something that the user should know, which the command line prints as a note."""


def note(*texts: str) -> None:
    package, frame, level = str(Path(__file__).parent), sys._getframe(), 1
    # The warning points at the user's own line.
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    for text in texts:
        warnings.warn(text, Note, stacklevel=level)


def option(name: str, value: object = None) -> str:
    """An option as Python takes it, for a message. `for_command_line` turns it into a flag."""
    setting = f"{name}={'...' if value is None else repr(value)}"
    return f"`polytome.read(..., {setting})`" if name in _READING else f"`{setting}`"


def for_command_line(message: str) -> str:
    def flag(found: re.Match[str]) -> str:
        value = found[2] or "..."
        value = value[1:-1] if value[0] in "['" else value
        if named := re.fullmatch(r"\{['\"](.*)['\"]: ([\d.]+)\}", value):
            value = shlex.quote(f"{named[1]}={named[2]}")
        return f"--{_FLAGS[found[1] or found[3]]}" + ("" if value == "..." else f" {value}")

    return _OPTION.sub(flag, message)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 'es' if thing.endswith('s') else 's'}"
