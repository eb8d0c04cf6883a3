"""The errors that a user can mend."""

from collections.abc import Iterable
from itertools import islice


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
