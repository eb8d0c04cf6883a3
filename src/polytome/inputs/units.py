"""Currencies, by Babel, and units of measure, by Pint. Both load only when a cell needs them."""

import functools
import math
import re
import unicodedata
from typing import Any

PERCENT = "%"
MULTIPLIERS = ("k", "K", "M", "B", "bn")
"""These may mean thousands or millions, so a bare number beside them is not in the same unit."""


@functools.lru_cache(1024)
def currency_of(text: str) -> str | None:
    """One spelling for `USD`, `US$` and `$`; or None, if `text` is no currency."""
    if re.fullmatch(r"[A-Z]{3}", text):
        from babel import numbers

        return numbers.get_currency_symbol(text, "en") if numbers.is_currency(text) else None
    if text.rstrip(".") in ("Rs", "kr", "Rp", "Fr"):
        return text.rstrip(".")
    signs = [sign for sign in text if unicodedata.category(sign) == "Sc"]
    return ("$" if text == "US$" else text) if signs and "/" not in text else None


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _converted(unit: str, wanted: str) -> tuple[float, float] | None:
    import pint

    given, target = (re.sub(r"([23])\b", r"**\1", name.rstrip(".")) for name in (unit, wanted))
    try:
        zero, one = (_registry().Quantity(x, given).to(target).magnitude for x in (0.0, 1.0))
    # Pint parses a unit as an expression, and passes on whatever that raises.
    except (pint.PintError, ValueError, TypeError, AssertionError, SyntaxError, AttributeError):
        return None
    return one - zero, zero


@functools.lru_cache(1024)
def conversion(unit: str, wanted: str) -> tuple[float, float] | None:
    """The scale and the offset that take a value from `unit` to `wanted`, if there are any."""
    if unit == wanted:
        return 1.0, 0.0
    if PERCENT in (unit, wanted) or not (unit and wanted):
        return None
    found = _converted(unit, wanted)
    if unit.rstrip(".").casefold() == wanted.rstrip(".").casefold():
        # `G` for `g` is a slip, but `MW` for `mW` may be a thousand million times as much.
        return (1.0, 0.0) if found is None or math.isclose(found[0], 1) else None
    return found or _converted(unit.lower(), wanted) or _converted(unit.lower(), wanted.lower())
