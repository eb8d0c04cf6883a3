"""What a user can say about a file, to settle what cannot be detected."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from polytome.errors import InputError, option

_CHOICES = {"decimal": ("point", "comma"), "date_order": ("dmy", "mdy")}


def missing_words(missing: Any) -> tuple[str, ...]:
    """From None, one word or number, or several."""
    several = isinstance(missing, Iterable) and not isinstance(missing, str)
    return () if missing is None else tuple(map(str, missing if several else [missing]))


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    """Counted from 1. Zero says that there is no header."""
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    missing: tuple[str, ...] = ()
    """Further words that stand for a blank."""

    @classmethod
    def checked(cls, missing: Any = None, separator: Any = None, **others: Any) -> ReadOptions:
        separator = "\t" if separator in ("tab", "\\t") else separator
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InputError(
                f"{option('separator')} takes one character, such as ';', or the word tab."
            )
        for name, (first, second) in _CHOICES.items():
            if others.get(name) not in (None, first, second):
                raise InputError(f"{name} must be {first!r} or {second!r}, not {others[name]!r}.")
        if others.get("header_row") is not None and others["header_row"] not in range(10_001):
            raise InputError("header_row must be a whole number from 0 to 10,000.")
        return cls(separator=separator, missing=missing_words(missing), **others)
