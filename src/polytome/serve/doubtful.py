"""Keeping unsure and unknown inputs for a person to label."""

import hashlib
import io
import logging
import threading
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from polytome.data.cells import as_written
from polytome.data.csv_writer import CsvWriter
from polytome.data.folders import DOUBTFUL_FOLDERS
from polytome.data.images import Upload
from polytome.data.table import Table
from polytome.decisions.policy import ACCEPT, DECISIONS
from polytome.errors import InputError
from polytome.model.predictions import Predictions
from polytome.runtime import atomic

_LOG = logging.getLogger("polytome")


class DoubtfulStore:
    """Files are named by a digest, so a caller chooses no path and a repeat is kept once."""

    def __init__(self, folder: Path, most_bytes: int, label_column: str):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {folder}: {error.strerror}.") from error
        atomic.check_outputs([folder / "rows.csv"], [])
        self._folder, self._most, self._label = folder, most_bytes, label_column
        self._used = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        self._lock, self._warned = threading.Lock(), False

    def _warn(self, reason: object) -> None:
        if not self._warned:
            _LOG.warning("Doubtful inputs are not being kept in %s: %s", self._folder, reason)
        self._warned = True

    def _has_room(self, size: int) -> bool:
        if not (fits := self._used + size <= self._most):
            self._warn("it has reached its size cap")
        self._used += size * fits
        return fits

    def _keep_image(self, upload: Upload, decision: str) -> None:
        kind = Image.open(io.BytesIO(upload.content)).format or ""
        suffix = {"JPEG": "jpg", "MPO": "jpg"}.get(kind, kind.lower())
        name = f"{hashlib.sha256(upload.content).hexdigest()[:20]}.{suffix}"
        path = self._folder / DOUBTFUL_FOLDERS[decision] / name
        if not path.exists() and self._has_room(len(upload.content)):
            path.parent.mkdir(exist_ok=True)
            with atomic.replacing(path) as file:
                file.write(upload.content)

    def _keep_rows(self, table: Table) -> None:
        # Named after the columns, so that another model's rows never land under this header.
        digest = hashlib.sha256(repr([*table.columns, self._label]).encode()).hexdigest()[:8]
        path, text = self._folder / f"rows-{digest}.csv", io.BytesIO()
        frame = pl.DataFrame({name: as_written(cells) for name, cells in table.columns.items()})
        frame = frame.with_columns(pl.lit(None, pl.String).alias(self._label))
        CsvWriter(text, verbatim=False, started=path.exists()).write(frame)
        if self._has_room(text.tell()):
            with path.open("ab", buffering=0) as file:
                size = file.tell()
                if file.write(text.getvalue()) < text.tell():
                    file.truncate(size)

    def keep(self, predictions: Predictions) -> None:
        items, decisions = predictions.items, predictions.outputs.decision
        rows = np.flatnonzero((decisions != ACCEPT) & predictions.readable)
        try:
            with self._lock:
                for images in items.photos.values():
                    for row in rows.tolist():
                        self._keep_image(images.items[row], DECISIONS[decisions[row]])  # type: ignore[arg-type]
                if items.columns and len(rows):
                    self._keep_rows(items.take(rows))
        except OSError as error:  # A full disk must not stop the line.
            self._warn(error)
