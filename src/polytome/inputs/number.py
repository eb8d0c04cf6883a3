"""Numbers, with the decimal mark, unit and currency that training settled."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.inputs import units
from polytome.inputs.base import Input, LeftOut, Port, if_it_varies
from polytome.inputs.blanks import are_blank_numbers, blanks_replaced, without_blanks
from polytome.inputs.boolean import truth_values
from polytome.inputs.column import Column, Reading
from polytome.inputs.number_encoder import NumberEncoder
from polytome.inputs.number_lookalikes import are_codes, are_levels
from polytome.inputs.number_text import TWO_WAY, NumberText, in_one_style, some_readings
from polytome.inputs.remarks import Style
from polytome.inputs.strays import blank_codes

_LARGEST = 1e100
"""Far beyond any measurement, and still safe to square."""
_HUNDREDTH = 0.01
_LARGEST_SHARE = 5
"""Plain numbers up to this may be shares, for which a percentage can stand."""
_MOST_AFFIXES = 20


def _style_of_table(reading: Reading) -> str:
    columns = reading.table.columns
    found = some_readings(columns.values(), max(200, 2**20 // len(columns)))
    return "" if found is None else found.overruling(())


def _style_of_file(reading: Reading) -> str:
    """If a file's numbers show a style that training did not."""
    numbers = {name: each for name, each in reading.inputs.items() if isinstance(each, Number)}
    glimpse = [column for name, column in reading.table.glimpse.items() if name in numbers]
    found = some_readings(glimpse, 2**17 // max(len(glimpse), 1))
    learned = {each.decimal for each in numbers.values()} - {""}
    style = "" if found is None else found.overruling(learned)
    if style and learned:
        reading.remarks.restyled.add(Style("decimal", style))
    return style


def _split(affixes: str) -> tuple[str, str] | None:
    """A cell's currency and unit, or None if a word that is no currency stands before it."""
    before, after = affixes.split("|")
    if before:
        return None if (currency := units.currency_of(before)) is None else (currency, after)
    return ("", after) if (currency := units.currency_of(after)) is None else (currency, "")


@dataclass(frozen=True)
class Number(Input):
    decimal: Literal["point", "comma", ""] = ""
    """Empty if training showed neither."""
    grouped: bool = False
    """Whether training had thousands marks."""
    unit: str = ""
    needs_unit: bool = False
    """Whether training had several units, so that a bare number could be in any."""
    currency: str = ""
    largest: float | None = None
    """The largest size in training, which tells 12 meant as 12% from 0.12."""
    is_flag: bool = False
    """Whether training had only 0 and 1, for which `no` and `yes` may stand."""
    infinities: tuple[float, float] | None = None
    """If training had any, the numbers just past its range that stand for them."""
    blank_codes: tuple[float, ...] = ()
    """Such as -999999, where training had it far from every other value."""

    kind = "number"
    encoder = NumberEncoder

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut | None:
        dtype = column.cells.dtype
        if not (dtype.is_numeric() or dtype in (pl.String, pl.Null, cells.MIXED)):
            return None
        if are_codes(column):
            return None
        number = cls(column.name, column.table.options.decimal or "")
        values = column.plain_numbers
        if values is not None and dtype == pl.String:
            pointed = column.cells.filter(column.cells.str.contains(".", literal=True))
            if not len(pointed):
                number = cls(column.name, number.decimal or column.reading.once(_style_of_table))
            elif number.decimal == "comma" or pointed.str.contains(TWO_WAY).all():
                values = None
            else:
                number = cls(column.name, "point")
        if values is None:
            typed = cells.typed_numbers(column.cells).is_not_null()
            text = NumberText.of(column.text.set(typed, None))
            if (settled := number._settled(column, text, int(typed.sum()))) is None:
                return None
            written = text.readings.preferring(settled.decimal or "point")
            number, values = settled, settled._converted(column, text, written)
            if are_levels(column, text, values):
                return None
        values = without_blanks(column, values)
        if codes := blank_codes(values):
            number = dataclasses.replace(number, blank_codes=codes)
            values = np.where(np.isin(values, codes), np.nan, values)
        return if_it_varies(number._sized(values), values)

    def _settled(self, column: Column, text: NumberText, n_typed: int) -> Self | None:
        """With the conventions that the cells show; or None if they are not numbers."""
        readings = text.readings
        numeric = readings.valid
        counts = text.affixes.filter(pl.Series(numeric)).value_counts().sort(text.affixes.name)
        if len(counts) > _MOST_AFFIXES or 2 * (numeric.sum() + n_typed) < column.text.count():
            return None
        currencies, names = Counter[str](), Counter[str]()
        for affixes, count in counts.iter_rows():
            if (parts := _split(affixes)) is not None:
                currencies[parts[0]] += count
                names[parts[1]] += count
        del currencies[""], names[""]
        # One `1.2 kg` among bare numbers does not show that they are kilograms.
        unit = names.most_common(1)[0][0] if 3 * names.total() > numeric.sum() else ""
        others = [n for n in names if units.conversion(n, unit) not in (None, (1, 0))]
        priced = currencies.total() > (names.total() / 2 if unit else 0)
        bare = numeric.sum() - names.total()
        style: Any = self.decimal or next(iter(readings.shown), "")
        style = style or column.reading.once(_style_of_table)
        # With nothing to say otherwise, 1.234 is read as programs write it.
        doubt = column.table.likely_decimal_comma or text.contains(",").any()
        style = style or ("point" if readings.two_way.any() and not doubt else "")
        return dataclasses.replace(
            self,
            decimal=style,
            grouped=text.is_grouped(style or "point"),
            unit=unit,
            needs_unit=bool(others or (unit in units.MULTIPLIERS and 20 * bare > names.total())),
            currency=currencies.most_common(1)[0][0] if priced else "",
        )

    def _sized(self, values: np.ndarray) -> Self:
        if not len(finite := values[np.isfinite(values)]):
            finite = np.zeros(1)
        low, high = float(finite.min()), float(finite.max())
        margin = min(high - low, _LARGEST) or 1.0
        return dataclasses.replace(
            self,
            largest=max(-low, high) or 1.0,
            is_flag=bool(low >= 0 and high <= 1 and np.isin(finite, (0, 1)).all()),
            infinities=(low - margin, high + margin) if np.isinf(values).any() else None,
        )

    def _style(self, column: Column) -> str:
        return column.table.options.decimal or column.reading.once(_style_of_file) or self.decimal

    def _bare_digits(self, column: Column) -> pl.Series | None:
        """The text without its currency and unit, if every cell has them as training did."""
        text = column.text
        if self.unit and not text.str.ends_with(self.unit).all():
            return None
        if self.unit or self.currency:
            text = text.str.strip_suffix(self.unit).str.strip_prefix(self.currency)
            return text.str.strip_chars()
        return text

    def _as_usual(self, column: Column) -> np.ndarray | None:
        """The values, if no cell needs a closer look, which takes several times as long."""
        if column.cells.dtype != pl.String:
            values = column.plain_numbers
            return None if values is None else without_blanks(column, values)
        style, values = self._style(column), None
        digits: pl.Series | None = column.cells
        if style != "comma" and not self.unit:
            values = column.plain_numbers
        if values is None and (digits := self._bare_digits(column)) is not None:
            values = in_one_style(digits, style or "point")
        if values is None or digits is None:
            return None
        assumed, key = column.remarks.assumed, Style("decimal", style or "point")
        doubts = column.table.likely_decimal_comma and style != "comma"
        if not column.table.options.decimal and (key not in assumed or doubts or not style):
            two_way = digits.str.contains(TWO_WAY)
            if two_way.any():
                if doubts or not style:
                    return None
                assumed[key] = column.quote(two_way.arg_true()[0])
        values = without_blanks(column, values)
        return values / 100 if self.unit == units.PERCENT else values

    def _conversion(self, affixes: str) -> tuple[float, float] | None:
        """The scale and the offset for cells with these affixes, or None if they do not belong."""
        # Before currencies, as `KGS` beside `kg` is not the Kyrgyz som.
        after = affixes[1:] if affixes[0] == "|" else ""
        if self.unit not in ("", units.PERCENT) and after and units.conversion(after, self.unit):
            return units.conversion(after, self.unit)
        if (parts := _split(affixes)) is None:
            return None
        currency, unit = parts
        # A spreadsheet may put a sign on plain amounts, and there is none to compare it with.
        any_currency = not (self.currency or self.unit or currency == "¢")
        if currency not in ("", self.currency) and not any_currency:
            return None
        if unit == units.PERCENT:
            fractions = not (self.unit or self.currency) and (self.largest or 0) <= _LARGEST_SHARE
            return (_HUNDREDTH, 0.0) if self.unit == unit or fractions else None
        if not unit:
            return None if self.needs_unit else (1.0, 0.0)
        return units.conversion(unit, self.unit)

    def _in_style(self, column: Column, text: NumberText) -> np.ndarray:
        readings, table, style = text.readings, column.table, self._style(column)
        if table.options.decimal:
            return readings.values[style]
        if (doubtful := readings.two_way).any():
            if not style:
                doubtful = doubtful & (text.contains(",") | table.likely_decimal_comma)
            else:
                # Semicolons hint at decimal commas, against a model that never saw a comma.
                surprise = self.decimal == style == "point" and table.likely_decimal_comma
                doubtful = doubtful & text.contains(",") & (surprise and not self.grouped)
            one, other = (values[doubtful.argmax()] for values in readings.values.values())
            readings.refuse(column, doubtful, f"could be {one:g} or {other:g}")
        return readings.in_style(column, style or "point")

    def _converted(self, column: Column, text: NumberText, written: np.ndarray) -> np.ndarray:
        """The `written` numbers in the column's own unit, and NaN where a cell does not belong."""
        written = without_blanks(column, written)
        names, places = np.unique(text.affixes.cast(pl.Categorical).to_physical(), True, True)[1:]
        found = [self._conversion(affixes) for affixes in text.affixes.gather(names)]
        scale, offset = np.reshape([each or (np.nan, 0) for each in found], (-1, 2))[places].T
        values = np.where(scale == _HUNDREDTH, written / 100, written * scale + offset)
        if self.unit == units.PERCENT:
            bare = (text.affixes == "|").to_numpy()
            # Only in training is it not yet known.
            largest = self.largest or np.abs(np.nan_to_num(values[~bare])).max(initial=0)
            values = np.where(bare & (np.abs(values) / 2 > largest), values / 100, values)
        if self.is_flag:
            values = np.where(np.isnan(values), truth_values(column), values)
        typed = without_blanks(column, cells.typed_numbers(column.cells).to_numpy())
        return np.where(np.isnan(typed), values, typed)

    def read(self, column: Column) -> np.ndarray:
        if (values := self._as_usual(column)) is None:
            values = self._read_closely(column)
        if self.blank_codes:
            values = np.where(np.isin(values, self.blank_codes), np.nan, values)
        if (np.abs(values) > _LARGEST).any():
            if (vast := np.isfinite(values) & (np.abs(values) > _LARGEST)).any():
                column.refuse(vast, "a number of ordinary size")
            low, high = self.infinities or (-np.inf, np.inf)
            values = np.where(np.isinf(values), np.where(values > 0, high, low), values)
        return values

    def _read_closely(self, column: Column) -> np.ndarray:
        if column.cells.dtype == pl.Duration:
            return (column.cells.dt.total_microseconds() / 1e6).to_numpy()
        typed = cells.typed_numbers(column.cells).is_not_null()
        # A typed number is in no style, and must not be taken as a sign of one.
        text = NumberText.of(column.text.set(typed, None))
        values = self._converted(column, text, self._in_style(column, text))
        named = typed.to_numpy() | are_blank_numbers(column, text.readings.either)
        column.checked(np.where(named, 0, values), self._expected)
        return values

    @property
    def _expected(self) -> str:
        measure = " ".join(filter(None, (self.currency, self.unit)))
        return f"a number in {measure}" if measure else "a plain number"

    def as_series(self, column: Column) -> pl.Series:
        return Input.as_series(dataclasses.replace(self, infinities=None, blank_codes=()), column)

    def as_text(self, column: Column) -> pl.Series:
        values = self.as_series(column) * (100 if self.unit == units.PERCENT else 1)
        text = values.round_sig_figs(15).cast(pl.String).str.strip_suffix(".0")
        text = text.str.replace(".", ",", literal=True) if self.decimal == "comma" else text
        return text + f" {self.unit}" if self.unit else text

    def form_field(self) -> dict[str, Any]:
        return {"type": "number"}

    def port(self, missing: Sequence[str]) -> Port:
        replaced = blanks_replaced(missing) | dict.fromkeys(self.blank_codes, np.nan)
        return Port(dict(zip((-np.inf, np.inf), self.infinities or (), strict=False)) | replaced)

    def in_words(self) -> str:
        decimal = self.decimal and f"decimal {self.decimal}"
        codes = (f"{code:.15g} is a blank" for code in self.blank_codes)
        return ", ".join(filter(None, (self.currency, self.unit, decimal, *codes)))


def numbers_in(column: Column) -> np.ndarray:
    """For a column that must hold numbers, such as weights or prices."""
    found = Number.recognise(column)
    return (
        (found if isinstance(found, Number) else Number(column.name)).as_series(column).to_numpy()
    )
