"""Keeping a model fitted to the latest labels, and saving it when asked."""

import itertools
import logging
import multiprocessing
import shutil
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from polytome.data.chosen import CHOSEN
from polytome.errors import InputError
from polytome.labelling.label_file import Records, write_records
from polytome.labelling.pile import FILE, Pile
from polytome.labelling.refitting import Figures, Refit, refit, start_worker
from polytome.runtime import atomic

_FEWEST_FOR_FIGURES = 10
_LOG = logging.getLogger("polytome")


def _labelled(records: Records) -> dict[int, tuple[str, str]]:
    return {row: (each.label, each.picked) for row, each in records.items() if each.label}


class Trainer:
    def __init__(self, how: Refit, beside: Path):
        self._how, self._beside, self._pool = how, beside, self._new_pool()
        self._folder = tempfile.TemporaryDirectory(prefix="polytome-", ignore_cleanup_errors=True)
        self._fitted: dict[int, tuple[str, str]] = {}
        self.figures: Figures | None = None
        self.suspects: dict[int, tuple[str, str, float]] = {}
        """By item: its label at the time, and the class that it seems to be, with its chance."""
        self.is_fitting = self.is_asked_to_save = False
        self.problem = self.saved = ""

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        # A fork after JAX has started hangs.
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_worker)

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
        write_records(labels := Path(self._folder.name, "labels.csv"), pile, records, True)
        job = self._how, labels, labels.with_suffix(".polytome"), bool(pile.photo_columns)
        figures = self._pool.submit(refit, *job).result()
        rows: dict[int | str, int] = dict(enumerate(records, 1))
        if pile.only_photos:
            rows |= {str(pile.path(pile.cells[FILE][row])): row for row in records}
        found = ((rows.get(item), rest) for item, *rest in figures.suspects)
        self.suspects = {r: (records[r].label, *rest) for r, rest in found if r is not None}  # type: ignore[misc]
        self.figures, self.problem = figures, ""

    def _save(self) -> None:
        """Never over an earlier model, which may be in use."""
        stem = self._beside.stem
        names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        path = next(p for n in names if not (p := self._beside.with_name(f"{n}.polytome")).exists())
        with (
            Path(self._folder.name, "labels.polytome").open("rb") as model,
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
        except BrokenExecutor:
            self._pool, self.problem = (
                self._new_pool(),
                "Training stopped, perhaps for lack of memory.",
            )
        except (InputError, OSError) as error:
            self.problem = str(error).replace(
                str(Path(self._folder.name, "labels.csv")), "The labels"
            )
        except Exception as error:
            _LOG.exception("Training failed.")
            self.problem = f"Training failed ({error}). The labels are safe."
        finally:
            self.is_fitting = False
            self.is_asked_to_save &= not saves

    def ask_to_save(self, records: Records) -> None:
        if not self.can_fit(records):
            raise InputError("A model needs two classes. Label some items of another class first.")
        if self.problem:
            self._fitted = {}
        self.is_asked_to_save, self.saved, self.problem = True, "", ""

    def close(self) -> None:
        self._pool.kill_workers()
        self._folder.cleanup()
