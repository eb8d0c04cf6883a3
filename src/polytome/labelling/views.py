"""What the page is told, as JSON."""

import dataclasses
from typing import Any

from polytome.data.chosen import CHOSEN, NO_CLASS
from polytome.errors import for_command_line
from polytome.explain.item import shortened
from polytome.labelling.labels import SKIPPED, shown_answer
from polytome.labelling.session import PAGE_ITEMS, Session

_CELLS_SHOWN, _CHARACTERS_SHOWN, _PROBLEMS_NAMED = 60, 2000, 5


def _items(session: Session, rows: list[int], guesses: dict[int, Any]) -> list[dict[str, Any]]:
    labels, pile = session.labels, session.labels.pile

    def item(row: int) -> dict[str, Any]:
        cells, record = pile.cells.row(row, named=True), labels.records.get(row)
        photos = [cells.pop(name) for name in pile.photo_columns]
        guess, confidence = guesses.get(row, ("", None))
        return {
            "key": pile.keys[row],
            "photos": photos,
            "cells": [
                (name, shortened(cell or "", _CHARACTERS_SHOWN))
                for name, cell in list(cells.items())[:_CELLS_SHOWN]
            ],
            "guess": labels.present_name(guess),
            "confidence": confidence,
            "label": record.label if record else "",
            "was": shown_answer(record),
        }

    return list(map(item, rows))


def page(session: Session, view: str, only: str, start: int) -> dict[str, Any]:
    """`only` is the answer that the view of labelled items keeps to, if any."""
    records, guesses = session.labels.records, session.proposals.guesses
    if view == "groups":
        return {"groups": [_items(session, own, {}) for own in session.open_groups()]}
    if view == "suspects":
        rows = list(guesses := session.suspects())
    elif view == "labelled":
        rows = [row for row in reversed(records) if only in ("", shown_answer(records[row]))]
        guesses = {}
    else:
        rows = session.next_rows(PAGE_ITEMS) if view == "random" else session.next_rows()
        # The random ones must not stand out, or they would be labelled with other care.
        rows.sort(key=lambda row: guesses.get(row, ("",))[0])
    return {"items": _items(session, rows[start : start + PAGE_ITEMS], guesses), "total": len(rows)}


def state(session: Session) -> dict[str, Any]:
    labels, trainer = session.labels, session.trainer
    records, counts, figures = labels.records, labels.counts, None
    fair = [each for each in records.values() if each.picked != CHOSEN]
    if trainer.figures is not None and trainer.figures.items and trainer.can_fit(records):
        figures = dataclasses.asdict(dataclasses.replace(trainer.figures, suspects=()))
        figures["advice"] = [
            for_command_line(each).replace("labelled item", "random label")
            for each in figures["advice"]
        ]
    return {
        "file": str(labels.path),
        "items": len(labels.pile),
        "read": session.n_read,
        "reading": session.is_reading,
        "classes": [{"name": name, "count": counts[name]} for name in labels.classes],
        "labelled": len(records) - counts[""],
        "random": sum(bool(each.label) for each in fair),
        "random_skipped": sum(each.answer == SKIPPED for each in fair),
        "random_foreign": sum(each.answer == NO_CLASS for each in fair),
        "can_draw": next(labels.drawn(), None) is not None,
        "guessing": bool(session.proposals.guesses),
        "grouped": bool(session.open_groups()),
        "suspects": len(session.suspects()),
        "figures": figures,
        "fitting": trainer.is_fitting or trainer.is_behind(records),
        "saving": trainer.is_asked_to_save,
        "saved": trainer.saved,
        "problems": [for_command_line(each) for each in (session.problem, trainer.problem) if each],
        "unreadable": len(session.unreadable),
        "unreadable_examples": list(session.unreadable.values())[:_PROBLEMS_NAMED],
    }
