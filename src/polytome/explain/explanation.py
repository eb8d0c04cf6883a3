"""Explained items: as arrays, as a table and as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.explain.item import Item, in_words, points
from polytome.explain.page import helpers
from polytome.explain.players import COLOUR
from polytome.model.fitted import Model
from polytome.model.pages import rendered, write_page

_ITEMS_PRINTED = 10


@dataclass(frozen=True)
class Explanation:
    """Indexing it gives an `Item`."""

    model: Model = field(repr=False)
    items: Sequence[Item]
    key: str
    """What the items' names are: rows or files."""

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __getitem__(self, position: int) -> Item:
        return self.items[position]

    @property
    def columns(self) -> list[str]:
        """Those of the training table, in its order. One that the model left out contributes 0."""
        return list(self.model.schema.all_names)

    @property
    def contributions(self) -> np.ndarray:
        """(items, columns) changes in probability."""
        columns = self.columns
        rows = [[item.contributions.get(name, 0.0) for name in columns] for item in self]
        return np.array(rows).reshape(len(self), len(columns))

    @property
    def base(self) -> np.ndarray:
        return np.array([item.base for item in self])

    @property
    def probabilities(self) -> np.ndarray:
        """Of the classes that are explained: `base`, plus the sum of the contributions."""
        return np.array([item.probability for item in self])

    def _record(self, item: Item) -> dict[str, Any]:
        record = {self.key: item.name, "class": item.toward, "probability": item.probability}
        record |= {"decision": item.decision, "base": item.base}
        for each in self.model.schema.columns:
            record[f"from_{each.name}"] = item.contributions[each.name]
            if each.is_file:
                record[f"peak_x_{each.name}"], record[f"peak_y_{each.name}"] = item.peak(each.name)
            elif each.name in item.parts:
                words = (f"{word} {points(size)}" for word, size in item.words(each.name))
                record[f"words_{each.name}"] = "; ".join(words)
        if item.photos:
            record["colour_share"] = item.shares.get(COLOUR, 0.0)
        for rank, other in enumerate(item.similar, 1):
            record |= {f"similar_{rank}": other.name, f"similar_{rank}_label": other.label}
        return record

    def frame(self) -> pl.DataFrame:
        """The table that `polytome explain` writes."""
        records = list(map(self._record, self))

        def series(name: str) -> pl.Series:
            values = [record[name] for record in records]
            return (
                cells.text_series(values)
                if not values or isinstance(values[0], str)
                else pl.Series(values)
            )

        names = (
            list(records[0]) if records else [self.key, "class", "probability", "decision", "base"]
        )
        return pl.DataFrame(dict(zip(cells.text_series(names), map(series, names), strict=True)))

    def write_page(self, path: str | Path, has_more: bool = False, unreadable: int = 0) -> None:
        """One HTML file that stands alone. The keywords say which items it lacks."""
        write_page(
            "explain/page.html",
            path,
            explanation=self,
            has_more=has_more,
            unreadable=unreadable,
            **helpers(self.model),
        )

    def __repr__(self) -> str:
        return "\n\n".join(in_words(item, self.key) for item in self.items[:_ITEMS_PRINTED])

    def _repr_html_(self) -> str:
        return rendered(
            "explain/notebook.html",
            items=self.items[:_ITEMS_PRINTED],
            key=self.key,
            **helpers(self.model),
        )
