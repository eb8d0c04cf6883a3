"""What a model says about some items, with the same fields in every outlet."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polytome.data import cells
from polytome.data.images import readable_mask
from polytome.data.table import Table
from polytome.decisions.promise import Promise
from polytome.decisions.thresholds import DECISIONS, Answers, Scores
from polytome.gp.entropy import Uncertainty
from polytome.inputs.remarks import Remarks
from polytome.model.fitted import Model
from polytome.model.uncertainty import uncertainty

_UNREADABLE = {"decision": "unreadable", "reason": "the file cannot be read"}


class _Names(NamedTuple):
    """A field of names, held as their positions. With `rows`, each item has a list of them."""

    names: Sequence[Any]
    codes: np.ndarray
    rows: np.ndarray | None = None

    def series(self, as_text: bool) -> pl.Series:
        typed = not (as_text or self.rows is not None or isinstance(self.names[0], str))
        names = pl.Series(self.names) if typed else cells.text_series(self.names)
        if self.rows is None:
            return names.gather(self.codes)
        escaped = names.str.replace_all(r"([\\|])", r"\$1").gather(self.codes)
        frame = pl.DataFrame({"row": self.rows, "name": escaped})
        return frame.group_by("row", maintain_order=True).agg(pl.col("name").str.join("|"))["name"]

    def tolist(self) -> list[Any]:
        names = [self.names[code] for code in self.codes.tolist()]
        if self.rows is None:
            return names
        ends = np.cumsum(np.bincount(self.rows)).tolist()
        return [names[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def item_column(table: Table) -> dict[str, pl.Series]:
    key, names = table.item_names
    return {key: cells.text_series(names) if names.dtype == object else pl.Series(names)}


def _carried(series: pl.Series, as_text: bool) -> pl.Series:
    if not (as_text or series.dtype == cells.MIXED):
        return series
    text = cells.as_written(series)
    return text.set((text == "").fill_null(False), None)


class Identities(NamedTuple):
    fingerprints: np.ndarray
    places: np.ndarray
    """Where near copies lie close."""


@dataclass(frozen=True)
class Predictions:
    model: Model
    items: Table
    scores: Scores
    remarks: Remarks
    promise: Promise | None = None
    """In place of the model's own."""
    identities: Identities | None = None
    epistemic_shares: np.ndarray | None = None

    @property
    def uncertainty(self) -> Uncertainty | None:
        if self.epistemic_shares is None:
            return None
        thresholds = (self.promise or self.model.promise).thresholds
        return uncertainty(self.scores, thresholds, self.epistemic_shares)

    @functools.cached_property
    def answers(self) -> Answers:
        return (self.promise or self.model.promise).thresholds.decide(self.scores)

    @property
    def readable(self) -> np.ndarray:
        """The answers for the other items mean nothing."""
        return readable_mask(len(self.items), self.remarks.unreadable)

    def _fields(self) -> dict[str, Any]:
        answers, names = self.answers, self.model.classes.tolist()
        rows, codes = np.nonzero(answers.candidates)
        likeliest_first = np.lexsort((-answers.probabilities[rows, codes], rows))
        return {
            "prediction": _Names(names, answers.prediction),
            "confidence": answers.confidence,
            "decision": _Names(DECISIONS, answers.decision),
            "candidates": _Names(names, codes[likeliest_first], rows),
            "novelty": answers.novelty,
            "reason": _Names(self.model.reasons, answers.reason),
            **({} if (split := self.uncertainty) is None else split._asdict()),
            **dict(zip((f"p_{name}" for name in names), answers.probabilities.T, strict=True)),
        }

    def frame(self, keep: Sequence[str] = (), as_text: bool = True) -> pl.DataFrame:
        """`keep` names columns to carry along. `as_text` is for a CSV, whose numbers are short."""
        numbers, fields = np.float32 if as_text else np.float64, self._fields()
        frame = pl.DataFrame(
            own.series(as_text).alias(name)
            if isinstance(own, _Names)
            else pl.Series(name, own.astype(numbers))
            for name, own in zip(cells.text_series(fields), fields.values(), strict=True)
        )
        if self.remarks.unreadable:
            frame = frame.select(pl.when(pl.Series(self.readable)).then(pl.all()))
            frame = frame.with_columns(pl.col(k).fill_null(v) for k, v in _UNREADABLE.items())
        leading = item_column(self.items)
        paths = [name for name in self.items.photos if name in self.items.columns]
        kept = list(dict.fromkeys([*paths, *map(self.items.find, keep)]))
        for name in kept:
            renamed = name
            while renamed in leading or renamed in fields or (renamed != name and renamed in kept):
                renamed = f"input_{renamed}"
            leading[renamed] = _carried(self.items.cells(name), as_text)
        return pl.DataFrame(leading).hstack(frame)

    def records(self) -> list[dict[str, Any]]:
        """For JSON, with typed labels and a list of candidates."""
        (key, names), fields = self.items.item_names, self._fields()
        rows = zip(names.tolist(), *(each.tolist() for each in fields.values()), strict=True)
        records = [dict(zip((key, *fields), row, strict=True)) for row in rows]
        for position in self.remarks.unreadable:
            records[position] |= dict.fromkeys(fields) | _UNREADABLE
        return records


def joined_uncertainty(predictions: Iterable[Predictions]) -> Uncertainty:
    parts: Any = [each.uncertainty for each in predictions]
    return Uncertainty(*map(np.concatenate, zip(*parts, strict=True)))
