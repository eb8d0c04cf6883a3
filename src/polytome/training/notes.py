"""What a fit has to say about its data. The model keeps these sentences."""

import numpy as np

from polytome.data import cells
from polytome.data.labels import look_alikes
from polytome.decisions.leaks import giveaway_columns
from polytome.errors import listed, option
from polytome.training.recipes import RARE_CLASS_ITEMS
from polytome.training.splits import Split


def leak_notes(values: dict[str, np.ndarray], labels: np.ndarray) -> list[str]:
    if not values:
        return []
    names = [name for name, block in values.items() for _ in range(block.shape[1])]
    leaks = dict.fromkeys(names[place] for place in giveaway_columns(list(values.values()), labels))
    note = (
        f"By itself, each of these columns gives the label away: {listed(leaks)}. Ignore any that "
        "is only known once the label is."
    )
    return [note] * bool(leaks)


def rare_value_notes(names: list[str]) -> list[str]:
    note = (
        f"Most values of {listed(names, 10)} occur only once, and are read as categories, so "
        "little is learned from them. If they are measurements or times, write them more plainly."
    )
    return [note] * bool(names)


def scene_notes(lone_classes: np.ndarray) -> list[str]:
    note = (
        f"Accuracy on new items cannot be estimated for {listed(lone_classes, 10)}: the photos of "
        "each look like one scene. Add photos of other items, on other days."
    )
    return [note] * bool(len(lone_classes))


def class_notes(classes: np.ndarray, counts: np.ndarray, split: Split) -> list[str]:
    notes, rare = list[str](), counts < RARE_CLASS_ITEMS
    if blocked := [classes[c] for c in split.blocked_classes if not rare[c]]:
        notes.append(
            f"Accuracy on new items cannot be estimated for {listed(blocked, 10)}: each is one "
            "group of related items, which was cut into blocks. Add separate items or scenes."
        )
    if marks := [name for name in classes if str(name).lower() in cells.MISSING_MARKS]:
        remedy = f"If one means no label, name it with {option('missing')}."
        notes.append(f"Kept as classes: {listed(marks)}. {remedy}")
    return notes + [
        f"These classes look alike, and are kept apart: {listed(names)}."
        for names in look_alikes(classes.tolist())[:5]
    ]
