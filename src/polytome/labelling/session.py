"""One run of the page: the labels, and the background work that follows them."""

import itertools
import logging
import threading
from collections.abc import Callable, Sequence

import numpy as np

from polytome.errors import InputError
from polytome.labelling.features import Described, Describer
from polytome.labelling.labels import CHECKED, Labels
from polytome.labelling.proposals import Proposals, groups, propose
from polytome.labelling.trainer import Trainer
from polytome.model.fitted import Model

PAGE_ITEMS, RANDOM_ON_A_PAGE = 20, 5
_PAGES_AHEAD = 4
_MOST_DESCRIBED, _MOST_CELLS = 100_000, 2**26
"""A random sample of a larger pile has enough of everything that is worth labelling."""
_PHOTOS_TO_GROUP = 64
_GROWTH_TO_PROPOSE = 1.25
_SECONDS_IDLE, _SECONDS_TO_STOP = 1.0, 10.0
_LOG = logging.getLogger("polytome")


class Session:
    """Background steps read whole values and replace whole values, so no page waits for one."""

    def __init__(
        self, labels: Labels, trainer: Trainer, model: Model | None, text: Sequence[str] = ()
    ):
        self.labels, self.trainer, self._model, self._text = labels, trainer, model, text
        self.lock = threading.Lock()
        """For changing the labels."""
        self.describer: Describer | None = None
        self.unreadable: dict[int, str] = {}
        self.problem, self.is_reading, self.n_read = "", True, 0
        self.proposals, self.groups = Proposals([], {}), list[list[int]]()
        self.parts, self._read = list[Described](), set[int]()
        self._waiting = iter(labels.order.tolist())
        self._proposed: tuple[object, int] = None, 0
        self._wake, self._closed = list[threading.Event](), False
        self._threads = list[threading.Thread]()

    def read_more(self) -> bool:
        """Each of these steps returns whether it found anything to do."""
        labels = self.labels
        if self.describer is None:
            self.describer = Describer(labels.pile, labels.order, self._model, self._text)
        width = self.parts[0].places.vectors.shape[1] if self.parts else 1
        has_room = self.n_read < min(_MOST_DESCRIBED, _MOST_CELLS // width)
        # The labelled come first, but a few of the rest keep coming, to have something to propose.
        size = self.describer.batch_size
        rows = [row for row in labels.records if row not in self._read][: 3 * size // 4]
        others = (row for row in self._waiting if row not in self._read and row not in rows)
        rows = rows + list(itertools.islice(others, (size - len(rows)) * has_room))
        if rows:
            parts, problems = self.describer(labels.pile.table(np.array(rows)))
            self.parts += parts
            self._read.update(rows)
            self.unreadable = self.unreadable | problems
            labels.unreadable, self.n_read = frozenset(self.unreadable), len(self._read)
        self.is_reading = bool(rows)
        return bool(rows)

    def propose(self) -> bool:
        records, is_reading, parts = self.labels.records, self.is_reading, self.parts[:]
        size, (old_records, old_size) = sum(len(part.rows) for part in parts), self._proposed
        has_grown = size > old_size * (_GROWTH_TO_PROPOSE if is_reading else 1)
        is_early = is_reading and size < _PHOTOS_TO_GROUP and self._model is None and not records
        if not size or is_early or not (has_grown or records is not old_records):
            return False
        self._proposed, pool = (records, size), Described.joined(parts)
        self.parts[: len(parts)] = [pool]
        names = [] if self._model is None else self._model.classes.astype(str).tolist()
        drawn = list(itertools.islice(self.labels.drawn(), _PAGES_AHEAD * PAGE_ITEMS))
        self.proposals = propose(pool, records, names, _PAGES_AHEAD * PAGE_ITEMS, drawn)
        if has_grown or len(self.open_groups()) <= len(self.groups) // 2:
            self.groups = groups(pool, records)
        return True

    def open_groups(self) -> list[list[int]]:
        """Those that nobody has begun to name."""
        return [own for own in self.groups if self.labels.records.keys().isdisjoint(own)]

    def train(self) -> bool:
        saves, records = self.trainer.is_asked_to_save, self.labels.records
        if is_due := saves or self.trainer.is_behind(records):
            self.trainer.catch_up(self.labels.pile, records, saves)
        return is_due

    def _repeat(self, step: Callable[[], bool], wake: threading.Event) -> None:
        while not self._closed:
            wake.clear()
            try:
                if not step():
                    wake.wait(_SECONDS_IDLE)
            except Exception as error:
                if not isinstance(error, InputError):
                    _LOG.exception("Suggesting failed.")
                self.problem = f"{error} You can still label the items, but they come at random."
                self.is_reading = False
                return

    def start(self) -> None:
        for step in (self.read_more, self.propose, self.train):
            self._wake.append(wake := threading.Event())
            self._threads.append(
                threading.Thread(target=self._repeat, args=(step, wake), daemon=True)
            )
            self._threads[-1].start()

    def wake(self) -> None:
        for each in self._wake:
            each.set()

    def close(self) -> None:
        self._closed = True
        self.wake()
        self.trainer.close()
        for thread in self._threads:
            thread.join(_SECONDS_TO_STOP)

    def next_rows(self, n_random: int = RANDOM_ON_A_PAGE) -> list[int]:
        """Random items also fill the page, for as long as there are no suggestions."""
        records = self.labels.records
        drawn = list(itertools.islice(self.labels.drawn(), PAGE_ITEMS))
        rest = (row for row in map(int, self.labels.order) if row not in self.unreadable)
        rows: dict[int, None] = {}
        for row in itertools.chain(drawn[:n_random], self.proposals.rows, drawn, rest):
            if row not in records:
                rows[row] = None
            if len(rows) == PAGE_ITEMS:
                break
        return list(rows)

    def check_renaming(self, name: str) -> None:
        if self._model is not None and name in self._model.classes.astype(str):
            raise InputError(
                f"{name[:60]!r} is a class of the model that this page started from. To rename it, "
                "change the training data, and start without --model."
            )

    def suspects(self) -> dict[int, tuple[str, float]]:
        records = self.labels.records
        return {
            row: (said, chance)
            for row, (label, said, chance) in self.trainer.suspects.items()
            if row in records and records[row].label == label and records[row].answer != CHECKED
        }
