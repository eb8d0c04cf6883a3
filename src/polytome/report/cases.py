"""The wrong answers that are worth a person's look, kept within a bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from polytome.data.table import Table
from polytome.decisions.suspects import disputed
from polytome.decisions.tally import Outcomes, Tally

CASES_SHOWN = 24
MOST_SUSPECTS = 100_000


@dataclass(frozen=True)
class Case:
    item: int | str
    """The row number or the file name."""
    label: str
    prediction: str
    confidence: float
    label_probability: float
    photo: Any
    """What to show of it, if it is one."""
    cells: Callable[[], Table] | None
    """Gives the item itself, if it was among the worst of its batch."""


class WrongAnswers:
    def __init__(self, classes: np.ndarray):
        self._classes = classes
        self._outcomes: Outcomes | None = None
        self._details = np.zeros((0, 4), object)

    def add(self, outcomes: Outcomes, items: Table, labels: np.ndarray) -> None:
        wrong = outcomes.labels != outcomes.predictions
        cells = np.full(wrong.sum(), None, object)
        worst = self._surest(outcomes.take(wrong))
        some = items.take(np.flatnonzero(wrong)[worst])
        cells[worst] = [partial(some.take, slice(n, n + 1)) for n in range(len(worst))]
        details = [
            *(array[wrong].astype(object) for array in (items.item_names[1], labels)),
            items.first_photos[wrong],
            cells,
        ]
        self._details = np.concatenate([self._details, np.column_stack(details)])
        parts = [] if self._outcomes is None else [self._outcomes]
        self._outcomes = kept = Outcomes.joined([*parts, outcomes.take(wrong)])
        if len(self._details) > 2 * MOST_SUSPECTS:
            odds = np.where(kept.labels >= 0, kept.true_probability / kept.confidence, 1)
            rows = np.union1d(np.argsort(odds)[:MOST_SUSPECTS], self._surest(kept))
            self._outcomes, self._details = kept.take(rows), self._details[rows]

    @staticmethod
    def _surest(outcomes: Outcomes) -> np.ndarray:
        return np.argsort(-outcomes.confidence, kind="stable")[:CASES_SHOWN]

    def _cases(self, outcomes: Outcomes, rows: np.ndarray) -> list[Case]:
        some = outcomes.take(rows)
        numbers = (array.tolist() for array in some[:4])
        return [
            Case(
                name,
                str(text if label < 0 else self._classes[label]),
                str(self._classes[said]),
                confidence,
                chance,
                photo,
                cells,
            )
            for (name, text, photo, cells), label, said, confidence, chance in zip(
                self._details[rows], *numbers, strict=True
            )
        ]

    def surest(self) -> list[Case]:
        kept = self._outcomes
        return [] if kept is None else self._cases(kept, self._surest(kept))

    def suspects(self, tally: Tally) -> list[Case]:
        if (kept := self._outcomes) is None:
            return []
        return self._cases(kept, disputed(kept, tally)[:MOST_SUSPECTS])
