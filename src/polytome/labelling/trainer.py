"""Keeping a model fitted to the latest labels, and saving it when asked."""

import itertools
import shutil
import tempfile
from pathlib import Path

from polytome.data.chosen import CHOSEN
from polytome.data.frames import PHOTO_COLUMN
from polytome.errors import InputError
from polytome.labelling.label_file import Records, write_records
from polytome.labelling.pile import Pile
from polytome.labelling.refitting import Figures, Refit, refit
from polytome.labelling.worker import Worker
from polytome.runtime import atomic

_FEWEST_FOR_FIGURES = 10


def _labelled(records: Records) -> dict[int, tuple[str, str]]:
    return {row: (each.label, each.picked) for row, each in records.items() if each.label}


class Trainer:
    def __init__(self, how: Refit, beside: Path):
        self._how, self._beside = how, beside
        self._folder = tempfile.TemporaryDirectory(prefix="polytome-", ignore_cleanup_errors=True)
        self._labels, self._model = (Path(self._folder.name, n) for n in ("labels.csv", "model"))
        self._worker = Worker(Path(self._folder.name))
        self._fitted: dict[int, tuple[str, str]] = {}
        self.figures: Figures | None = None
        self.suspects: dict[int, tuple[str, str, float]] = {}
        """By item: its label at the time, and the class that it seems to be, with its chance."""
        self.is_fitting = self.is_asked_to_save = False
        self.problem = self.saved = ""

    def can_fit(self, records: Records) -> bool:
        names = {each.label for each in records.values()} - {""}
        return len(names) >= (1 if self._how.training else 2)

    def is_behind(self, records: Records) -> bool:
        labelled = _labelled(records)
        fair = sum(picked != CHOSEN for _, picked in labelled.values())
        is_wanted = self.is_asked_to_save or self._how.training or fair >= _FEWEST_FOR_FIGURES
        return bool(is_wanted and self.can_fit(records) and labelled != self._fitted)

    def _fit(self, pile: Pile, records: Records) -> None:
        records = {row: each for row, each in records.items() if each.label}
        write_records(self._labels, pile, records, absolute=True)
        has_photos = bool(pile.photo_columns)
        figures = self._worker(refit, self._how, self._labels, self._model, has_photos)
        rows: dict[int | str, int] = dict(enumerate(records, 1))
        if pile.only_photos:
            rows |= {str(pile.path(pile.cells[PHOTO_COLUMN][row])): row for row in records}
        found = ((rows.get(item), rest) for item, *rest in figures.suspects)
        self.suspects = {r: (records[r].label, *rest) for r, rest in found if r is not None}  # type: ignore[misc]
        self.figures, self.problem = figures, ""

    def _save(self) -> None:
        """Never over an earlier model, which may be in use."""
        stem = self._beside.stem
        names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        path = next(p for n in names if not (p := self._beside.with_name(f"{n}.polytome")).exists())
        with (
            self._model.open("rb") as model,
            atomic.replacing(path) as file,
        ):
            shutil.copyfileobj(model, file)
        self.saved = str(path)

    def catch_up(self, pile: Pile, records: Records, saves: bool) -> None:
        """`saves` says that saving was asked for before these records were taken."""
        try:
            if self.is_behind(records):
                self.is_fitting, self._fitted = True, _labelled(records)
                self._fit(pile, records)
            if saves and not self.problem and self.can_fit(records):
                self._save()
        except (InputError, OSError) as error:
            self.problem = str(error).replace(str(self._labels), str(self._beside))
        finally:
            self.is_fitting = False
            self.is_asked_to_save &= not saves

    def ask_to_save(self, records: Records) -> None:
        if not _labelled(records):
            raise InputError("There is nothing to learn from yet. Label some items first.")
        if not self.can_fit(records):
            raise InputError("A model needs two classes. Label some items of another class first.")
        if self.problem:
            self._fitted = {}
        self.is_asked_to_save, self.saved, self.problem = True, "", ""

    def close(self) -> None:
        self._worker.close()
        self._folder.cleanup()
