"""A classifier's uncertainty over one or two of its columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from polytome.data.labels import match_labels
from polytome.errors import InputError, listed
from polytome.gp.entropy import Uncertainty
from polytome.gp.plots import draw_uncertainty
from polytome.inputs.column import Column, Reading
from polytome.inputs.number import Number
from polytome.model.fitted import as_model
from polytome.model.predictions import joined_uncertainty
from polytome.model.scoring import Scoring
from polytome.training.examples import Labelled

_ROWS_DRAWN = 1500


def plot_uncertainty(
    model: Any, X: Any, y: Any = None, columns: Sequence[str | int] | str | None = None
) -> Figure:
    """Over one or two `columns` of numbers, with the rows of `X` on top.

    Any other columns are held at the values of the most central row.
    """
    model = as_model(model)
    table, labels, classes = model.schema.table(X), None, model.classes.tolist()
    if y is not None:
        examples = Labelled([(X, y)], model.schema.table, model.classes).whole()
        table, labels = examples.table, match_labels(examples.labels, model.classes)
    names = model.schema.locate(table)
    numbers = {names[each.name]: each for each in model.schema.columns if isinstance(each, Number)}
    asked = [columns] if isinstance(columns, str | int) else columns
    chosen = list(dict.fromkeys(numbers if asked is None else map(table.find, asked)))
    if model.schema.reads_files or not (0 < len(chosen) <= 2 and set(chosen) <= numbers.keys()):
        raise InputError(
            "This plot needs a table's model, and one or two of its columns of numbers as "
            f"columns=[...]. It has {listed(numbers, 20) or 'none'}."
        )
    rows = np.random.default_rng(0).permutation(len(table))[:_ROWS_DRAWN]
    reading = Reading(table := table.take(rows))
    points = np.column_stack([numbers[name].read(Column(reading, name)) for name in chosen])
    if not (drawn := np.isfinite(points).all(axis=1)).any():
        raise InputError(f"No row has a number in {listed(chosen)}, so there is nothing to plot.")
    vectors = model.runner.embedded(model.schema.read(table)[0])
    central = np.abs(vectors - np.median(vectors, axis=0)).sum(axis=1).argmin()

    def uncertainty(grid: np.ndarray) -> Uncertainty:
        copies = table.take(np.full(len(grid), central))
        cells = copies.columns | dict(zip(chosen, map(pl.Series, grid.T), strict=True))
        return joined_uncertainty(
            Scoring(model, uncertainty=True)([replace(copies, columns=cells)])
        )

    labels, classes = (0 * rows, [""]) if labels is None else (labels[rows], classes)
    return draw_uncertainty(uncertainty, points[drawn], labels[drawn], classes, chosen)
