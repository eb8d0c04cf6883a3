"""Numbers as people write them: with thousands marks, signs, currencies, units and limits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polytome.data.cells import respelled
from polytome.inputs.styles import TwoReadings

_MARKS = {"point": (".", ","), "comma": (",", ".")}
_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}"
TWO_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""The numbers whose one mark could be a decimal mark or a thousands mark."""
_CELL = (
    r"^(?<opened>\()?\s*(?<limit>[<>≤≥~]=?)?\s*(?<sign>[-+])?\s*"
    r"(?<before>\p{L}{0,3}\p{Sc}|[A-Z]{3}|Rs\.?|kr\.?|Rp|Fr\.)?\s*(?<inner>[-+(])?\s*"
    rf"(?<digits>(?:\d[\d.,{_SPACERS}]*?|[.,]\d+?)(?:[eE][-+]?\d+)?|(?i:inf|infinity)|∞)?\s*"
    r"(?:±\s*[\d.,]+\s*)?"
    r"(?<after>(?:[\p{L}°%‰\"\p{Sc}]|/\s*\p{L})[^|()]{0,19}?)??\s*"
    r"(?<trailing>-)?\s*(?<closed>\))?$"
)
_TIDIED = {
    # Normalising would turn 10² into 102.
    r"^(\D*[\d.,]+)[⁰¹²³⁴-⁹]": "^",
    # A dash in place of the cents is no minus sign, and nor is the one in a code such as PHP-800.
    r"(\d)[.,/][-\u2013]+(\s*\D*)$": "$1$2",
    r"^([A-Z]{3})-(\d+)$": "^",
    r"^([-+]?)INF$": "${1}inf",
}


def _pattern(style: str) -> str:
    decimal, thousands = map(re.escape, _MARKS[style])
    group = f"[{thousands}{_SPACERS}]"
    return rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})?(?:{decimal}\d*)?"


def _cast(digits: pl.Series, style: str) -> pl.Series:
    dropped = [_MARKS[style][1], *_SPACERS]
    plain = digits.str.replace_many([*dropped, _MARKS[style][0]], [""] * len(dropped) + ["."])
    return plain.cast(pl.Float64, strict=False)


def _in_style(digits: pl.Series, style: str) -> np.ndarray:
    valid = digits.str.contains(rf"(?i)^({_pattern(style)}(e[-+]?\d+)?|inf|infinity)$")
    return _cast(digits, style).set(~valid.fill_null(False), None).to_numpy()


def in_one_style(digits: pl.Series, style: str) -> np.ndarray | None:
    """The values, if every cell is null or is just a number in that style."""
    if not digits.str.contains(f"^-?{_pattern(style)}$").all():
        return None
    values = _cast(digits, style)
    return values.to_numpy() if values.null_count() == digits.null_count() else None


@dataclass(frozen=True)
class NumberText:
    readings: TwoReadings
    """With their signs, and still in the cells' own units."""
    digits: pl.Series
    affixes: pl.Series
    """What stands before and after the digits, joined by a bar."""
    has_limit: np.ndarray

    @classmethod
    def of(cls, text: pl.Series) -> NumberText:
        text = respelled(text, _TIDIED)
        text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-", literal=True)
        parts = text.str.extract_groups(_CELL).struct.unnest().fill_null("")
        before, after, sign, inner = (pl.col(n) for n in ("before", "after", "sign", "inner"))
        bracket = (pl.col("opened") == "(") | (inner == "(")
        minus = (sign == "-").cast(int) + (inner == "-") + (pl.col("trailing") == "-") + bracket
        # Accountants write zero as a currency and a dash.
        dash = (pl.col("digits") == "") & (minus == 1) & ((before != "") ^ (after != ""))
        dash &= (before + after).str.contains(r"\p{Sc}")
        sound = (minus <= 1) & (bracket == (pl.col("closed") == ")"))
        digits = pl.when(dash).then(pl.lit("0")).when(sound).then(pl.col("digits"))
        # Laboratories take half of a detection limit for what lies under it.
        under = pl.col("limit").is_in(["<", "<=", "≤"]) & (minus == 0)
        found = parts.select(
            digits=digits.str.replace("∞", "inf").fill_null(""),
            factor=(1 - 2 * minus) * pl.when(under).then(0.5).otherwise(1),
            affixes=before + "|" + after,
            has_limit=pl.col("limit") != "",
        )
        factor = found["factor"].to_numpy()
        values = {style: factor * _in_style(found["digits"], style) + 0.0 for style in _MARKS}
        readings = TwoReadings("decimal", values)
        return cls(readings, found["digits"], found["affixes"], found["has_limit"].to_numpy())

    def contains(self, mark: str) -> np.ndarray:
        return self.digits.str.contains(mark, literal=True).to_numpy()

    def is_grouped(self, style: str) -> bool:
        """Whether some number has that style's thousands mark."""
        return bool(
            (self.contains(_MARKS[style][1]) & ~np.isnan(self.readings.values[style])).any()
        )


def some_readings(columns: Iterable[pl.Series], rows: int) -> TwoReadings | None:
    """Of the cells with a point or a comma, among the first `rows` of these columns."""
    if not (text := [column.head(rows) for column in columns if column.dtype == pl.String]):
        return None
    cells = pl.concat(text)
    marked = [cells.filter(cells.str.contains(rf"\d[{mark}]\d")) for mark in ",."]
    some = pl.concat([part.gather_every(1 + len(part) // 5000) for part in marked])
    return NumberText.of(some.str.strip_chars()).readings if len(some) else None
