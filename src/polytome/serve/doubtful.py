"""Keeping unsure and unknown inputs for a person to label."""

import dataclasses
import hashlib
import io
import logging
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl

from polytome.data.cells import text_series
from polytome.data.chosen import CHOSEN, MARK, PICKED, RECORD_COLUMNS
from polytome.data.csv_writer import CsvWriter
from polytome.data.folders import DOUBTFUL_FOLDERS
from polytome.data.image_files import Upload, open_image
from polytome.data.table import Table
from polytome.decisions.thresholds import ACCEPT, DECISIONS
from polytome.errors import InputError
from polytome.inputs.column import Column, Reading
from polytome.model.fitted import Model
from polytome.model.predictions import Predictions
from polytome.runtime import atomic

SECONDS_BETWEEN_LOOKS = 1.0
_LOG = logging.getLogger("polytome")


class DoubtfulStore:
    """Files are named by a digest, so a caller chooses no path and a repeat is kept once."""

    def __init__(self, folder: Path, most_bytes: int, model: Model):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {folder}: {error.strerror}.") from error
        atomic.check_outputs([folder / "rows.csv"], [])
        self._folder, self._most, self._label = folder, most_bytes, model.target or "label"
        self._schema = model.schema
        self._measure()
        self._lock, self._warned = threading.Lock(), False

    def _warn(self, reason: object) -> None:
        if not self._warned:
            _LOG.warning("Doubtful inputs are not being kept in %s: %s", self._folder, reason)
        self._warned = True

    def _measure(self) -> None:
        self._used = sum(path.stat().st_size for path in self._folder.rglob("*") if path.is_file())
        self._measured = time.monotonic()

    def _has_room(self, size: int) -> bool:
        # Someone may have taken files away since.
        if (
            self._used + size > self._most
            and time.monotonic() - self._measured >= SECONDS_BETWEEN_LOOKS
        ):
            self._measure()
        if fits := self._used + size <= self._most:
            self._used, self._warned = self._used + size, False
            self._folder.mkdir(parents=True, exist_ok=True)
        else:
            self._warn("it has reached its size cap")
        return fits

    def _keep_image(self, upload: Upload, decision: str) -> str | None:
        """Returns its path within the folder, unless there is no room for it."""
        kind = open_image(upload).format or ""
        suffix = {"JPEG": "jpg", "MPO": "jpg"}.get(kind, kind.lower())
        name = f"{hashlib.sha256(upload.content).hexdigest()[:20]}{MARK}.{suffix}"
        path = self._folder / DOUBTFUL_FOLDERS[decision] / name
        if not path.exists() and self._has_room(len(upload.content)):
            path.parent.mkdir(exist_ok=True)
            with atomic.replacing(path) as file:
                file.write(upload.content)
        return path.relative_to(self._folder).as_posix() if path.exists() else None

    def _keep_rows(self, table: Table) -> None:
        reading, columns = Reading(table.with_missing(self._schema.missing)), {}
        inputs = {each.name: each for each in self._schema.columns if not each.is_file}
        for name, series in table.columns.items():
            cells = inputs[name].as_text(Column(reading, name)) if name in inputs else series
            columns[f"input_{name}" if name == self._label else name] = cells
        added = {self._label: pl.lit(None, pl.String), PICKED: pl.lit(CHOSEN)}
        frame = pl.DataFrame(columns).drop(RECORD_COLUMNS, strict=False).with_columns(**added)
        # Named after the columns, so that no row ever lands under another header.
        digest = hashlib.sha256(repr(frame.columns).encode()).hexdigest()[:8]
        path, text = self._folder / f"rows-{digest}.csv", io.BytesIO()
        CsvWriter(text, verbatim=False, started=path.exists() and path.stat().st_size > 0).write(
            frame
        )
        if self._has_room(text.tell()):
            with path.open("ab", buffering=0) as file:
                size = file.tell()
                if file.write(text.getvalue()) < text.tell():
                    file.truncate(size)

    def keep(self, predictions: Predictions) -> None:
        items, decisions = predictions.items, predictions.answers.decision
        rows = np.flatnonzero((decisions != ACCEPT) & predictions.readable)
        try:
            with self._lock:
                doubtful, words = items.take(rows), [DECISIONS[each] for each in decisions[rows]]
                paths = {
                    name: text_series(map(self._keep_image, images.items, words, strict=True))  # type: ignore[arg-type]
                    for name, images in doubtful.photos.items()
                }
                if len(rows) and (len(self._schema.columns) > 1 or not paths):
                    self._keep_rows(dataclasses.replace(doubtful, columns=paths | doubtful.columns))
        except OSError as error:  # A full disk must not stop the line.
            self._warn(error)
