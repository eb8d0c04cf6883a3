"""One item's explanation."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from polytome.data import cells
from polytome.data.table import Table
from polytome.decisions.policy import percent
from polytome.explain.players import COLOUR, PICTURE
from polytome.model.fitted import Model

_WORDS_LISTED = 5
_NEARLY_SURE = 0.95


def shown_cells(model: Model, item: Table) -> tuple[dict[str, str], dict[str, Any]]:
    """One item's cells as they were written, and its photos, by the model's names for them."""
    names, values, photos = model.schema.locate(item), {}, {}
    for each in model.schema.columns:
        name = names[each.name]
        if each.is_file:
            photos[each.name] = item.images(name).items[0]
        has_text = name in item.columns and not item.sparse_width
        values[each.name] = (cells.as_written(item.columns[name])[0] or "") if has_text else ""
    return values, photos


class Similar(NamedTuple):
    """A training item."""

    position: int
    """In the training data, from 0."""
    name: int | str
    """Its row's number, from 1, or its file."""
    label: Any
    distance: float
    """1 is ordinary between an item and its nearest neighbour."""
    values: dict[str, str]
    photos: dict[str, Any]


@dataclass(frozen=True)
class Item:
    """`base` and the `contributions` add up to `probability`."""

    name: int | str
    prediction: Any
    decision: str
    reason: str
    toward: Any
    """The class that is explained."""
    probability: float
    base: float
    """That class's probability for ordinary rows, with no words and an average photo."""
    contributions: dict[str, float]
    """By column, the largest in size first."""
    values: dict[str, str]
    parts: dict[str, list[tuple[str, float]]]
    """A text's words, or a photo's colour and the rest. They add up to the column's."""
    photos: dict[str, Any] = field(repr=False)
    heat_maps: dict[str, np.ndarray] = field(repr=False)
    """By column, in the shape of the original frame. High values speak for the class."""
    similar: list[Similar]
    epistemic_share: float | None
    """Only for an unsure item whose doubt is not from a blank."""

    @property
    def shares(self) -> dict[str, float]:
        """For an item with photos: how much of all the effects came from each source."""
        sizes = dict.fromkeys((PICTURE, COLOUR, "other columns"), 0.0)
        for column, whole in self.contributions.items():
            for source, size in (
                self.parts[column] if column in self.photos else [("other columns", whole)]
            ):
                sizes[source] += abs(size)
        total = sum(sizes.values())
        return {source: size / total for source, size in sizes.items() if size}

    def words(self, column: str, count: int = _WORDS_LISTED) -> list[tuple[str, float]]:
        """Those that mattered most."""
        return [] if column in self.photos else self.parts.get(column, [])[:count]

    def peak(self, column: str) -> tuple[float, float]:
        """The hottest place, as shares of the frame's width and height from its top left."""
        heat = self.heat_maps[column]
        down, across = np.unravel_index(heat.argmax(), heat.shape)
        return float((across + 0.5) / heat.shape[1]), float((down + 0.5) / heat.shape[0])


def points(contribution: float) -> str:
    """In percentage points."""
    return f"{round(100 * contribution, 1) + 0.0:+.1f}"


def shortened(text: object, most: int = 60) -> str:
    text = " ".join(str(text).split())
    return text if len(text) <= most else text[: most - 1] + "…"


def cause_in_words(item: Item) -> str:
    """Why a doubtful item is doubtful."""
    if item.epistemic_share is None or item.probability > _NEARLY_SURE:
        return ""
    if item.epistemic_share > 0.5:
        return (
            "Most of the doubt is from too few training items like it, so more labels would help."
        )
    return (
        "Most of the doubt is from classes that look alike here, so more labels would help little."
    )


def in_words(item: Item, key: str) -> str:
    name, toward = (repr(shortened(each, 200)) for each in (item.name, item.toward))
    lines = [
        f"{key.capitalize()} {name if key == 'file' else item.name}: {toward} at "
        f"{percent(item.probability)}, {item.decision} ({shortened(item.reason, 200)}). "
        f"An ordinary item gets {percent(item.base)}."
    ]
    for column, size in list(item.contributions.items())[:_WORDS_LISTED]:
        value = shortened(item.values[column]) or "blank"
        if column in item.photos:
            across, down = item.peak(column)
            value = f"most of all {across:.0%} across and {down:.0%} down"
        elif words := item.words(column):
            value = ", ".join(f"{shortened(word)} {points(own)}" for word, own in words)
        lines.append(f"  {points(size):>6}  {shortened(column)}: {value}")
    if empty := [shortened(column) for column, parts in item.parts.items() if not parts]:
        lines.append(f"  With nothing to go by: {', '.join(empty)}.")
    if item.photos:
        lines.append("  From " + ", ".join(f"{s} {n:.0%}" for s, n in item.shares.items()) + ".")
    if item.similar:
        others = (f"{shortened(o.name, 200)} ({shortened(o.label)})" for o in item.similar)
        lines.append(f"  Most like these training items: {', '.join(others)}.")
    if cause := cause_in_words(item):
        lines.append(f"  {cause}")
    return "\n".join(lines)
