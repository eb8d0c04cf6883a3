"""Predictions as a table, with the same fields in every outlet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polytome.decisions.policy import DECISIONS
from polytome.estimators.predictor import Outputs

FIELDS = ("prediction", "confidence", "decision", "candidates", "novelty")


def text_series(values: Any) -> pl.Series:
    """File names can hold bytes that are not text, which are then spelled out."""
    return pl.Series(
        [str(v).encode(errors="backslashreplace").decode() for v in values], dtype=pl.String
    )


def name_columns(names: np.ndarray) -> dict[str, pl.Series]:
    return {"file": text_series(names)} if names.dtype == object else {"row": pl.Series(names)}


def _candidates(sets: np.ndarray, probabilities: np.ndarray, names: pl.Series) -> pl.Series:
    """The likeliest first, joined by a bar."""
    rows, classes = np.nonzero(sets)
    order = np.lexsort((-probabilities[rows, classes], rows))
    escaped = names.str.replace_all(r"([\\|])", r"\$1")
    frame = pl.DataFrame({"row": rows[order], "name": escaped.gather(classes[order])})
    return frame.group_by("row", maintain_order=True).agg(pl.col("name").str.join("|"))["name"]


def prediction_frame(
    leading: Mapping[str, pl.Series],
    outputs: Outputs,
    classes: np.ndarray,
    readable: np.ndarray | None = None,
) -> pl.DataFrame:
    names, probabilities = text_series(classes), outputs.probabilities
    values = (
        names.gather(probabilities.argmax(axis=1)),
        probabilities.max(axis=1).astype(np.float32),
        pl.Series(DECISIONS).gather(outputs.decision),
        _candidates(outputs.candidates, probabilities, names),
        outputs.novelty.astype(np.float32),
        *probabilities.T.astype(np.float32),
    )
    columns = dict(zip((*FIELDS, *(f"p_{name}" for name in names)), values, strict=True))
    frame = pl.DataFrame(columns)
    if readable is not None and not readable.all():
        frame = frame.select(pl.when(pl.Series(readable)).then(pl.all()))
        frame = frame.with_columns(pl.col("decision").fill_null("unreadable"))
    taken, carried = set(columns) | set(leading), {}
    for name, series in leading.items():
        renamed = name
        while name in columns and renamed in taken:
            renamed = f"input_{renamed}"
        carried[renamed] = series
    return pl.DataFrame(carried).hstack(frame)


def prediction_records(
    leading: Sequence[Mapping[str, Any]],
    outputs: Outputs,
    classes: np.ndarray,
    readable: np.ndarray,
) -> list[dict[str, Any]]:
    """`prediction_frame`'s fields for JSON, with typed labels and a list of candidates."""
    labels, records = classes.tolist(), []
    keys = [*FIELDS, *(f"p_{label}" for label in labels)]
    for start, ok, *row in zip(leading, readable, *(a.tolist() for a in outputs), strict=True):
        p, novelty, decision, in_set = row
        ranked = sorted((c for c, inside in enumerate(in_set) if inside), key=lambda c: -p[c])
        names = [labels[c] for c in ranked]
        values = dict(
            zip(
                keys, (names[0], p[ranked[0]], DECISIONS[decision], names, novelty, *p), strict=True
            )
        )
        records.append(
            {**start, **(values if ok else dict.fromkeys(keys) | {"decision": "unreadable"})}
        )
    return records
