"""Scoring two models on the same labelled items."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polytome.data.cells import as_written
from polytome.data.labels import distinct_labels, match_labels
from polytome.data.table import Table
from polytome.decisions.costs import cost_matrix
from polytome.decisions.differences import Difference, Verdict, paired, verdict
from polytome.decisions.intervals import share_interval
from polytome.decisions.policy import percent
from polytome.decisions.thresholds import ACCEPT
from polytome.errors import InputError, listed, note
from polytome.explain.item import shortened
from polytome.inputs.photo import photo_levels
from polytome.model.fitted import Model, as_model
from polytome.model.prices import price_list
from polytome.report.comparison import Change, Comparison
from polytome.runtime.context import Progress
from polytome.training.fresh import ScoredExamples
from polytome.training.overlap import Overlap
from polytome.training.splits import linked_groups

_LEAST_PROBABILITY = 1e-4
"""Otherwise a class that one model lacks would have an endless log loss."""
_SLIGHT_SHARE, _SLIGHT_ERROR, _SLIGHT_ACCEPTED = 0.05, 0.002, 0.05
_CLOSE_ERROR, _CLOSE_ACCEPTED = 0.02, 0.15
"""Models are about the same only if the new one cannot well be worse by more than these."""
_CELLS_SHOWN = 8


class _Answers(NamedTuple):
    """One model's, for the items that it could read."""

    places: np.ndarray
    items: np.ndarray
    photos: np.ndarray
    labels: np.ndarray
    said: np.ndarray
    right: np.ndarray
    losses: np.ndarray
    accepted: np.ndarray
    units: np.ndarray
    cells: np.ndarray
    """As one line of text, for the rows that it got wrong."""
    is_old: np.ndarray

    def take(self, rows: np.ndarray) -> _Answers:
        return _Answers(*(array[rows] for array in self))


def _in_a_line(table: Table, wanted: np.ndarray) -> np.ndarray:
    lines, some = np.full(len(table), "", object), table.take(wanted)
    names = [
        n
        for n, cells in some.columns.items()
        if not cells.dtype.is_nested() and cells.dtype != pl.Binary
    ][:_CELLS_SHOWN]
    columns = [
        [f"{n}: {shortened(c or '', 100)}" for c in as_written(some.columns[n])] for n in names
    ]
    if columns:
        lines[wanted] = ["; ".join(row) for row in zip(*columns, strict=True)]
    return lines


def _answers(model: Model, scored: ScoredExamples, which: str) -> tuple[_Answers, list[str]]:
    overlap, parts, names = Overlap(model), [], model.classes.astype(str).astype(object)
    for part in scored.fair():
        table, labels = part.examples.table, part.examples.labels
        answers = model.promise.thresholds.decide(part.scores)
        codes = match_labels(labels, model.classes)
        truth = answers.probabilities[np.arange(len(codes)), codes] * (codes >= 0)
        about = part.examples.places, table.item_names[1], table.first_photos, labels
        said = names[answers.prediction], answers.prediction == codes
        losses = -np.log(np.maximum(truth, _LEAST_PROBABILITY))
        rest = (
            answers.decision == ACCEPT,
            part.units,
            _in_a_line(table, ~said[1]),
            overlap.add(part),
        )
        parts.append((*about, *said, losses, *rest, part.identities.fingerprints))
    if not parts:
        cause = " ".join(scored.chosen_notes) or "None of the items can be read."
        raise InputError(f"{cause} Nothing is left to compare on. Label some fresh items.")
    *arrays, kinds, fingerprints = map(np.concatenate, zip(*parts, strict=True))
    if cause := overlap.inseparable:
        raise InputError(f"For the {which} model: {cause} Compare on fresh items alone.")
    found = _Answers(*arrays, overlap.old(kinds, fingerprints))  # type: ignore[call-arg]
    notes = overlap.sentences("and so are left out.") + scored.scoring.remarks.notes
    if len(lacked := np.unique(found.labels[match_labels(found.labels, model.classes) < 0])):
        notes.append(f"It lacks {listed(lacked)}, so those items count as its errors.")
    return found, [f"The {which} model: {each}" for each in notes]


def _costs(models: tuple[Model, Model], both: list[_Answers], prices: Any) -> list[np.ndarray]:
    """By one list of prices. A class that it lacks costs the most that any class does."""
    if prices is not None:
        named = [*(model.classes for model in models), both[0].labels]
        classes = distinct_labels(np.concatenate([own.astype(str) for own in named]))[0]
        matrix = cost_matrix(price_list(prices), classes.tolist())
    elif priced := [model for model in models if model.policy.costs is not None]:
        classes, matrix = priced[-1].classes, priced[-1].policy.costs  # type: ignore[assignment]
    else:
        return []
    n, matrix = len(classes), np.vstack([matrix, matrix.max(axis=0)])
    wrong, look = np.column_stack([matrix[:, :n], matrix[:, :n].max(axis=1)]), matrix[:, -1]

    def costs(own: _Answers) -> np.ndarray:
        labels, said = (match_labels(each, classes) for each in (own.labels, own.said))
        paid = np.where(own.right & (labels < 0), 0, wrong[labels, said])
        return np.where(own.accepted | (matrix.shape[1] == n), paid, look[labels])

    return list(map(costs, both))


def _differences(old: _Answers, new: _Answers, costs: list[np.ndarray]) -> dict[str, Difference]:
    def slight(values: np.ndarray) -> float:
        return _SLIGHT_SHARE * float(np.abs(values).mean())

    measures = {
        "error": (~old.right, ~new.right, max(slight(~old.right), _SLIGHT_ERROR), 1.0),
        "log_loss": (old.losses, new.losses, slight(old.losses + 0.02), 1.0),
        "accepted": (old.accepted, new.accepted, _SLIGHT_ACCEPTED, 1.0),
    }
    if costs:
        measures["cost"] = costs[0], costs[1], slight(costs[0]), float(np.ptp(costs))
    units = linked_groups(old.units, new.units)
    return {
        name: paired(before, after, units, margin, scale, len(measures))
        for name, (before, after, margin, scale) in measures.items()
    }


def _judged(
    models: tuple[Model, Model], both: list[_Answers], differences: dict[str, Difference]
) -> tuple[Verdict, list[str]]:
    gains = {name: -each.direction for name, each in differences.items()}
    gains["accepted"] *= -1
    # Sorting more is no gain if it comes of a looser limit.
    bolder, limit = both[gains["accepted"] > 0], min(m.promise.max_error for m in models)
    mistakes = (bolder.accepted & ~bolder.right).sum()
    is_reckless = share_interval(mistakes, bolder.accepted.sum())[0] > limit
    remarks = []
    if gains["accepted"] and is_reckless:
        which, gains["accepted"] = "new" if bolder is both[1] else "old", -gains["accepted"]
        remarks.append(
            f"The {which} model sorts more alone, but over {percent(limit)} of those are wrong, "
            "which counts against it."
        )
    words = {
        "error": ("It makes fewer mistakes.", "It makes more mistakes."),
        "log_loss": ("Its probabilities are better.", "Its probabilities are worse."),
        "accepted": ("It sorts more alone.", "It sorts less alone."),
        "cost": ("It costs less.", "It costs more."),
    }
    said = [
        words[name][gain < 0]
        for name, gain in gains.items()
        if gain and not (remarks and name == "accepted")
    ]
    is_close = (
        differences["error"].interval[1] < _CLOSE_ERROR
        and differences["accepted"].interval[0] > -_CLOSE_ACCEPTED
    )
    found = verdict(list(gains.values()), is_close)
    if found is Verdict.TOO_FEW:
        widths = (np.ptp(differences[name].interval) / 2 for name in ("error", "accepted"))
        times = max(np.divide(list(widths), (_CLOSE_ERROR, _CLOSE_ACCEPTED)).max() ** 2, 1.5)
        enough = 50 * np.ceil(times * len(bolder.said) / 50)
        said.append(f"Label more at random, to make {enough:,.0f} or more, and compare again.")
    return found, said + remarks


def _changes(old: _Answers, new: _Answers, wrong: _Answers, right: _Answers) -> list[Change]:
    """Those that were sorted wrongly come first, and then the surest mistakes."""
    rows = np.flatnonzero(right.right & ~wrong.right)
    rows = rows[np.lexsort((-wrong.losses[rows], ~wrong.accepted[rows]))]
    fields = (
        old.items,
        old.labels.astype(str),
        old.said,
        new.said,
        wrong.accepted,
        wrong.cells,
        old.photos,
    )
    return [Change(*each) for each in zip(*(f[rows].tolist() for f in fields), strict=True)]


def compare_batches(
    old: Any,
    new: Any,
    batches: Callable[[Model], Iterable[tuple[Any, ...]]],
    progress: Progress | None = None,
    costs: Any = None,
) -> Comparison:
    """`batches` gives the same items for each model, as `evaluate_batches` takes them."""
    models, both, notes = (as_model(old), as_model(new)), [], []
    for model, which in zip(models, ("old", "new"), strict=True):
        scored = ScoredExamples(model, batches(model), progress)
        answers, said = _answers(model, scored, which)
        both.append(answers.take(~answers.is_old))
        notes += said + scored.chosen_notes
    shared = np.intersect1d(both[0].places, both[1].places, return_indices=True)[1:]
    before, after = both = [own.take(rows) for own, rows in zip(both, shared, strict=True)]
    if not len(before.places):
        raise InputError(
            "Each of these items trained one of the models, so none can judge them. Compare on "
            "fresh items."
        )
    differences = _differences(before, after, _costs(models, both, costs))
    found, reasons = _judged(models, both, differences)
    changes = _changes(before, after, before, after), _changes(before, after, after, before)
    note(*(notes := list(dict.fromkeys(notes))))
    rest = tuple(notes), photo_levels(models[1].schema.columns)
    return Comparison(found, tuple(reasons), len(before.places), differences, *changes, *rest)


def compare(
    old: Any, new: Any, X: Any, y: Any, groups: Any = None, costs: Any = None
) -> Comparison:
    """Score two fitted classifiers on the labelled items that neither trained on.

    Each decides by its own policy. `costs` prices both; by default, the new model's prices do.
    """
    return compare_batches(old, new, lambda _: [(X, y, None, groups)], costs=costs)
