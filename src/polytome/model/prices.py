"""Costs as a user gives them: a file, a frame or a dict."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from polytome.data import cells
from polytome.data.files import read_table
from polytome.data.frames import as_table
from polytome.errors import InputError, listed
from polytome.inputs.column import Column, Reading
from polytome.inputs.number import numbers_in


def price_list(costs: Any) -> Any:
    """As a dict. A table has the true classes in its first column, or in pandas, its index."""
    if isinstance(costs, str | os.PathLike):
        table = read_table(os.fspath(costs))
    elif hasattr(costs, "iloc"):
        numbered = costs.index.tolist() == list(range(len(costs)))
        own_column = numbered and costs.columns[0] not in (0, "0")
        table = as_table(costs if own_column else costs.rename_axis("\0").reset_index(), "costs")
    elif hasattr(costs, "columns") and not isinstance(costs, Mapping):
        table = as_table(costs, "costs")
    else:
        return costs
    true, reading = cells.as_text(table.cells(0)), Reading(table)
    if true.is_duplicated().any():
        twice = true.filter(true.is_duplicated()).unique()
        raise InputError(
            f"{table.title} has several rows for {listed(twice)}. Give each class one."
        )
    prices: dict[str, dict[str, float]] = {name: {} for name in true}
    for chosen in table.names[1:]:
        try:
            values = numbers_in(Column(reading, chosen))
        except InputError as error:
            cause = re.split(r", as the column|\. Say which", str(error))[0]
            raise InputError(
                f"{cause}. Write prices plainly, as 4000 or 0.5, with a row for each true class "
                "and a column for each chosen one."
            ) from None
        for row in np.flatnonzero(~np.isnan(values)).tolist():
            prices[true[row]][chosen] = values[row]
    return prices
