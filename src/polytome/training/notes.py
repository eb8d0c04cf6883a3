"""What a fit has to say about its data. The model keeps these sentences."""

import numpy as np

from polytome.data import cells
from polytome.data.labels import look_alikes
from polytome.decisions.leaks import giveaway_columns
from polytome.errors import listed, option
from polytome.inputs.number import Number
from polytome.inputs.schema import Schema
from polytome.training.recipes import RARE_CLASS_ITEMS
from polytome.training.splits import Split
from polytome.training.timeline import Timeline


def leak_notes(values: dict[str, np.ndarray], labels: np.ndarray) -> list[str]:
    if not values:
        return []
    names = [name for name, block in values.items() for _ in range(block.shape[1])]
    leaks = dict.fromkeys(names[place] for place in giveaway_columns(list(values.values()), labels))
    note = (
        f"By itself, each of these columns gives the label away: {listed(leaks)}. Ignore any that "
        f"is only known once the label is, and give one that names a batch as {option('groups')}."
    )
    return [note] * bool(leaks)


def rare_value_notes(names: list[str]) -> list[str]:
    note = (
        f"Most values of {listed(names, 10)} occur only once, and are read as categories, so "
        "little is learned from them. If they are measurements or times, write them more plainly. "
        f"If they are language, say so with {option('text')}."
    )
    return [note] * bool(names)


def time_notes(timeline: Timeline | None) -> list[str]:
    if timeline is None:
        return []
    names = listed(each.name for each in timeline.inputs)
    return [
        f"The rows have an order in time ({names}), so the estimates and thresholds come from "
        "blocks of time that the models did not see. A later period can still differ from all of "
        "these, so calibrate on recent items now and then."
    ]


def blank_code_notes(schema: Schema) -> list[str]:
    numbers = (each for each in schema.columns if isinstance(each, Number))
    found = [f"{code:.15g} in {each.name!r}" for each in numbers for code in each.blank_codes]
    some = ", ".join(found[:10]) + ", ..." * (len(found) > 10)
    return [f"Read as blanks, as they lie far from all other values: {some}."] * bool(found)


def scene_notes(lone_classes: np.ndarray, are_sittings: bool) -> list[str]:
    note = (
        f"Accuracy on new items cannot be estimated for {listed(lone_classes, 10)}: the photos of "
        "each look like one scene. Add photos of other items, on other days."
    )
    few = (
        "Many of the photos are close look-alikes, as if taken at a few sittings, so the accuracy "
        "on new items can be far from the estimate. Evaluate on photos from other days or places."
    )
    return [note] if len(lone_classes) else [few] * are_sittings


def class_notes(classes: np.ndarray, counts: np.ndarray, split: Split) -> list[str]:
    notes, rare = list[str](), counts < RARE_CLASS_ITEMS
    if blocked := [classes[c] for c in split.blocked_classes if not rare[c]]:
        notes.append(
            f"Accuracy on new items cannot be estimated for {listed(blocked, 10)}: each is one "
            "group of related items, or one period, which was cut into blocks. Add separate items."
        )
    if marks := [name for name in classes if str(name).lower() in cells.MISSING_MARKS]:
        remedy = f"If one means no label, name it with {option('missing')}."
        notes.append(f"Kept as classes: {listed(marks)}. {remedy}")
    return notes + [
        f"These classes look alike, and are kept apart: {listed(names)}."
        for names in look_alikes(classes.tolist())[:5]
    ]


def chosen_notes(fair: np.ndarray) -> list[str]:
    if fair.all():
        return []
    if not fair.any():
        return [
            "Every item was chosen by a model, as for being doubtful, so none can show how it does "
            "on ordinary items, and it accepts nothing. Add the first training data, or calibrate "
            "it on items that were picked at random."
        ]
    return [
        f"{(~fair).sum():,} of the items were chosen by a model, as for being doubtful. They teach "
        f"this one, but its thresholds and estimates come from the other {fair.sum():,}."
    ]
