"""The labels so far, and the changes that a page can make to them."""

import secrets
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polytome import limits
from polytome.data.chosen import CHOSEN, GIVEN, NO_CLASS, RANDOM
from polytome.data.fingerprints import text_digests
from polytome.errors import InputError
from polytome.labelling.label_file import Record, read_records, write_records
from polytome.labelling.pile import Pile

SKIPPED, CHECKED = "skipped", "checked"
_LONGEST_NAME, _MOST_UNDONE = 200, 200


@dataclass(frozen=True)
class Answer:
    key: str
    label: str = ""
    instead: str = ""
    """With no label: `SKIPPED` or `NO_CLASS`."""
    guess: str = ""
    was: str = ""
    """The answer that the item had when the page showed it."""


class _Step(NamedTuple):
    before: dict[int, Record | None]
    after: dict[int, Record]
    renamed: tuple[str, str] | None


def class_name(text: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(text.split()))
    is_text = not any(unicodedata.category(each) in ("Cc", "Cs") for each in name)
    if not (0 < len(name) <= _LONGEST_NAME and is_text):
        raise InputError(f"A class's name must be plain text of 1 to {_LONGEST_NAME} characters.")
    return name


def shown_answer(record: Record | None) -> str:
    return "" if record is None else record.label or f"({record.answer})"


class Labels:
    """Memory changes only after the disk has, and `records` is replaced rather than changed."""

    def __init__(self, path: Path, pile: Pile, classes: Sequence[str] = ()):
        self.path, self.pile, self.classes = path, pile, list(classes)
        self.unreadable: frozenset[int] = frozenset()
        self.new_names: dict[str, str] = {}
        self._steps: dict[str, _Step] = {}
        self.order = np.argsort(text_digests(pile.keys), kind="stable")
        """Random, and the same in every run."""
        self._lottery = self.order[~pile.chosen[self.order]].tolist()
        self._load()
        given = {
            row: Record(label, CHOSEN if pile.chosen[row] else GIVEN, "", GIVEN)
            for row, label in enumerate(pile.given)
            if label and row not in self.records
        }
        if given or not path.exists():
            self._save(self.records | given)

    def _stamp(self) -> tuple[int, int] | None:
        return (
            (self.path.stat().st_mtime_ns, self.path.stat().st_size) if self.path.exists() else None
        )

    def _keep(self, records: dict[int, Record]) -> None:
        self.records, self._seen = records, self._stamp()
        names = (each.label for each in records.values() if each.label)
        self.classes = list(dict.fromkeys([*self.classes, *names]))

    def _load(self) -> None:
        self.pile, records = read_records(self.path, self.pile)
        self.rows = {key: row for row, key in enumerate(self.pile.keys)}
        self._keep(records)

    def refresh(self) -> None:
        """Someone may have edited the file. If it is gone, the next change writes it again."""
        if self._stamp() not in (self._seen, None):
            self._load()

    def _save(self, records: dict[int, Record]) -> None:
        limits.refuse_classes(len({each.label for each in records.values()}) - 1)
        write_records(self.path, self.pile, records)
        self._keep(records)

    @property
    def counts(self) -> Counter[str]:
        return Counter(each.label for each in self.records.values())

    def drawn(self) -> Iterator[int]:
        """The unanswered items, in the order in which the random sample takes them."""
        records, unreadable = self.records, self.unreadable
        return (row for row in self._lottery if row not in records and row not in unreadable)

    def _with_sample(self, records: dict[int, Record]) -> dict[int, Record]:
        """The random sample is the start of the lottery, for as far as every item has an answer.

        It takes in those that a model had chosen first. Without them it would be too easy.
        """
        for row in self._lottery:
            if row in records and records[row].picked == CHOSEN:
                records[row] = records[row]._replace(picked=RANDOM)
            elif row not in records and row not in self.unreadable:
                break
        return records

    def _change(self, changes: dict[int, Record], renamed: tuple[str, str] | None = None) -> str:
        """Returns the name by which it can be undone."""
        old, new = self.records, self._with_sample(self.records | changes)
        self._save(new)
        after = {row: record for row, record in new.items() if old.get(row) != record}
        self._steps[name := secrets.token_hex(8)] = _Step(
            {r: old.get(r) for r in after}, after, renamed
        )
        self._steps = dict(list(self._steps.items())[-_MOST_UNDONE:])
        return name

    def present_name(self, name: str) -> str:
        """A page that was open during a renaming still uses the old name."""
        return name if name in self.classes else self.new_names.get(name, name)

    def _record(self, answer: Answer, old: Record | None, is_check: bool) -> Record:
        if not answer.label and answer.instead not in (SKIPPED, NO_CLASS):
            raise InputError(f"An answer needs a label, or else {SKIPPED!r} or {NO_CLASS!r}.")
        label, guess = map(self.present_name, (answer.label, answer.guess[:_LONGEST_NAME]))
        label = label if not label or label in self.classes else class_name(label)
        if old is not None and old.label and not is_check:
            guess = old.guess
        how = "named" if not guess else "confirmed" if guess == label else "changed"
        if old is not None and is_check:
            guess, how = old.guess, CHECKED
        return Record(
            label, CHOSEN if old is None else old.picked, guess, how if label else answer.instead
        )

    def answer(self, answers: Sequence[Answer], is_check: bool = False) -> tuple[str, int]:
        """Also returns how many were not taken, because another page had answered otherwise."""
        self.refresh()
        changes, clashes = {}, 0
        for each in answers:
            if (row := self.rows.get(each.key)) is None:
                raise InputError("This page is from another pile of items. Reload it.")
            new = self._record(each, old := self.records.get(row), is_check)
            is_stale = old is not None and shown_answer(old) != self.present_name(each.was)
            if is_stale and old is not None and old.answer != SKIPPED:
                clashes += shown_answer(old) != shown_answer(new)
            elif not (new.answer == SKIPPED and old is not None):
                changes[row] = new
        return self._change(changes), clashes

    def add_class(self, text: str) -> str:
        limits.refuse_classes(len(self.classes) + 1)
        self.classes = list(dict.fromkeys([*self.classes, name := class_name(text)]))
        return name

    def _rename_class(self, old: str, new: str) -> None:
        self.classes = list(dict.fromkeys(new if name == old else name for name in self.classes))
        self.new_names = {a: new if b == old else b for a, b in self.new_names.items()} | {old: new}

    def rename(self, old: str, text: str) -> str:
        """A name that is taken merges the two classes."""
        self.refresh()
        if old not in self.classes:
            raise InputError(f"There is no class {old[:60]!r}. It may have been renamed.")
        new = class_name(text)
        changes = {
            row: each._replace(**{f: new for f in ("label", "guess") if getattr(each, f) == old})
            for row, each in self.records.items()
            if old in (each.label, each.guess)
        }
        step = self._change(changes, None if new in self.classes else (old, new))
        self._rename_class(old, new)
        return step

    def undo(self, name: str) -> None:
        """Leaves any item that has had another answer since."""
        self.refresh()
        if (step := self._steps.get(name)) is None:
            raise InputError("That step is too old to undo. Correct its items under Labelled.")
        records: dict[int, Record | None] = dict(self.records)
        for row, made in step.after.items():
            if (now := records.get(row)) and now._replace(picked="") == made._replace(picked=""):
                records[row] = step.before[row]
        self._save({row: each for row, each in records.items() if each is not None})
        del self._steps[name]
        if step.renamed is not None:
            self._rename_class(*step.renamed[::-1])
