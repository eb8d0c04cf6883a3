"""Truth values, which are read as 0 and 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from polytome.inputs.base import Input, LeftOut, Port, if_it_varies
from polytome.inputs.blanks import are_blank_numbers, blanks_replaced
from polytome.inputs.column import Column
from polytome.inputs.number_encoder import NumberEncoder

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def truth_values(column: Column) -> np.ndarray:
    words = column.text.str.to_lowercase()
    return words.replace_strict(_TRUTH, default=None, return_dtype=pl.Float64).to_numpy()


@dataclass(frozen=True)
class Boolean(Input):
    kind = "boolean"
    encoder = NumberEncoder

    @classmethod
    def recognise(cls, column: Column) -> Self | LeftOut | None:
        if column.cells.dtype not in (pl.Boolean, pl.String) or column.plain_numbers is not None:
            return None
        words = column.text.drop_nulls().unique().str.to_lowercase()
        if not (words.is_in([*_TRUTH, "0", "1"]).all() and words.is_in(list(_TRUTH)).any()):
            return None
        return if_it_varies(found := cls(column.name), found.read(column))

    def read(self, column: Column) -> np.ndarray:
        if column.cells.dtype == pl.Boolean:
            return column.cells.cast(pl.Float64).to_numpy()
        numbers = column.text.cast(pl.Float64, strict=False).to_numpy()
        values = np.where(np.isin(numbers, (0, 1)), numbers, truth_values(column))
        named = are_blank_numbers(column, numbers)
        column.checked(np.where(named, 0, values), "true or false")
        return np.where(named, np.nan, values)

    def as_series(self, column: Column) -> pl.Series:
        return super().as_series(column).cast(pl.Boolean)

    def form_field(self) -> dict[str, Any]:
        return {"type": "select", "options": ("true", "false")}

    def port(self, missing: Sequence[str]) -> Port:
        return Port(blanks_replaced(missing))
