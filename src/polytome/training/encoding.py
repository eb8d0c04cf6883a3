"""All the work on the training items that reads no label: reading, scaling and image features."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytome.data.fingerprints import fingerprints, must_repeat
from polytome.data.images import readable_mask
from polytome.data.table import Table
from polytome.errors import note
from polytome.inputs.base import Encoded, Encoder
from polytome.inputs.column import Reading
from polytome.inputs.layout import Layout
from polytome.inputs.recognition import ColumnChoices
from polytome.inputs.schema import Schema
from polytome.runtime.context import FitContext
from polytome.runtime.sources import Features

_PROBLEMS_NAMED = 50


@dataclass(frozen=True)
class EncodedTable:
    """The items that could be read."""

    schema: Schema
    encoders: tuple[Encoder, ...]
    layout: Layout
    readable: np.ndarray
    """Which of the table's items those are."""
    features: Features
    fingerprints: np.ndarray
    blocks: tuple[np.ndarray | None, ...]
    values: dict[str, np.ndarray]
    """By block and by input, where they are small enough to keep."""
    must_repeat: bool
    """If so, equal items are separate evidence, and new ones will equal them too."""
    likeness: Callable[[np.ndarray], np.ndarray] | None
    mostly_rare: list[str]
    """Inputs most of whose values are too rare to learn from."""


def _note_unreadable(problems: dict[int, str]) -> None:
    """These name files, so they are said now and kept out of the model."""
    note(*(f"{problems[row]} It is skipped." for row in sorted(problems)[:_PROBLEMS_NAMED]))
    if (others := len(problems) - _PROBLEMS_NAMED) > 0:
        note(f"{others:,} more images are skipped; predict names them all.")


def _only(part: Encoded, rows: np.ndarray) -> Encoded:
    likeness = part.likeness
    return dataclasses.replace(
        part,
        features=Features(*(array.take(rows, axis=0) for array in part.features)),
        identities=part.identities[rows],
        values=None if part.values is None else part.values[rows],
        likeness=likeness and (lambda some: likeness(rows[some])),
    )


def encode_table(
    table: Table, schema: Schema, choices: ColumnChoices, context: FitContext
) -> EncodedTable:
    reading, kinds = Reading(table), {kind.encoder: kind for kind in choices.all_kinds}
    blocks = schema.blocks_in({name: name for name in table.names})
    parts = [kinds[own.inputs[0].encoder].fit_encoder(own, reading, context) for own in blocks]
    reading.remarks.check_styles()
    _note_unreadable(reading.remarks.unreadable)
    readable = readable_mask(len(table), reading.remarks.unreadable)
    if not readable.all():
        parts = [_only(part, np.flatnonzero(readable)) for part in parts]
    kept, values = [part.values for part in parts if part.values is not None], dict[str, Any]()
    for block, part in zip(blocks, parts, strict=True):
        if part.values is not None:
            ends = np.cumsum([each.width for each in block.inputs])[:-1]
            values |= dict(zip(block.names, np.split(part.values, ends, axis=1), strict=True))
    return EncodedTable(
        schema,
        tuple(part.encoder for part in parts),
        Layout.joined([part.layout for part in parts]),
        readable,
        Features.side_by_side([part.features for part in parts]),
        fingerprints([part.identities for part in parts]),
        tuple(part.values for part in parts),
        values,
        len(kept) == len(parts) and must_repeat(kept),
        next((part.likeness for part in parts if part.likeness), None),
        [name for name, count in reading.remarks.unseen.items() if count > len(table) / 2],
    )
