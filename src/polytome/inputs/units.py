"""Currencies, by Babel, and units of measure, by Pint. Both load only when a cell needs them."""

import functools
import re
import unicodedata
from typing import Any

PERCENT = "%"
MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
"""These may mean thousands or millions, so a bare number beside them is not in the same unit."""
_SIMPLE = re.compile(r"°?[^\W\d]{1,12}[23]?(/[^\W\d]{1,12}[23]?)?")
_FARTHEST = 1.1e6
_UNCLEAR = ("mt", "am", "pm")
"""Pint has meanings for these that nobody intends, such as a thousandth of a tonne."""


@functools.lru_cache(1024)
def currency_of(text: str) -> str | None:
    """One spelling for `USD`, `US$` and `$`; or None, if `text` is no currency."""
    if re.fullmatch(r"[A-Z]{3}", text):
        from babel import numbers

        return numbers.get_currency_symbol(text, "en") if numbers.is_currency(text) else None
    if text.rstrip(".") in ("Rs", "kr", "Rp", "Fr"):
        return text.rstrip(".")
    signs = [sign for sign in text if unicodedata.category(sign) == "Sc"]
    return (
        ("$" if text == "US$" else text) if signs and len(text) <= 4 and "/" not in text else None
    )


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _plain(unit: str) -> str:
    """Without a final stop or a plural's s. Nobody who writes `gr` means grains."""
    unit = re.sub(r"(?i)(?<=[a-z]{2})s$", "", unit.rstrip("."))
    return "g" if unit.lower() in ("gr", "gm") else unit


def _are_alike(unit: str, wanted: str) -> bool:
    """`ML` for `ml` is a slip, but `MW` for `mW` may be a thousand million times as much."""
    one, other = _plain(unit), _plain(wanted)
    return one == other or (one.lower() == other.lower() and one.lower() in (one, other))


def _converted(unit: str, wanted: str) -> tuple[float, float] | None:
    # Pint evaluates a unit as an expression, so it is given only plain ones.
    if not all(_SIMPLE.fullmatch(name) and name.lower() not in _UNCLEAR for name in (unit, wanted)):
        return None
    import pint

    given, target = (re.sub(r"([23])\b", r"**\1", name) for name in (unit, wanted))
    try:
        zero, one = (_registry().Quantity(x, given).to(target).magnitude for x in (0.0, 1.0))
    except pint.PintError, ValueError, TypeError, AssertionError, SyntaxError, AttributeError:
        return None
    # Further apart, they are likelier to be words that only happen to spell a unit.
    return (one - zero, zero) if 1 / _FARTHEST <= one - zero <= _FARTHEST else None


@functools.lru_cache(1024)
def conversion(unit: str, wanted: str) -> tuple[float, float] | None:
    """The scale and the offset that take a value from `unit` to `wanted`, if there are any."""
    if _are_alike(unit, wanted):
        return 1.0, 0.0
    if unit in MULTIPLIERS and wanted in MULTIPLIERS:
        return MULTIPLIERS[unit] / MULTIPLIERS[wanted], 0.0
    if unit.lower() == wanted.lower():
        return None
    given, target = _plain(unit), _plain(wanted)
    tries = (
        (given, target),
        (unit, wanted),
        (given.lower(), target),
        (given.lower(), target.lower()),
    )
    return next(filter(None, (_converted(*names) for names in dict.fromkeys(tries))), None)
