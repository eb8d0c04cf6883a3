"""Findings from fresh labelled items, or from the training items that were held out."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from polytome.data.table import Table
from polytome.decisions.mix import chances_to_keep
from polytome.errors import InputError, listed, note
from polytome.model.fitted import Model, as_model
from polytome.report.findings import Findings
from polytome.runtime.context import Progress
from polytome.training.fresh import Scored, ScoredExamples
from polytome.training.overlap import Overlap
from polytome.training.record import OutOfFold

_NAMED = 10


def evaluate_batches(
    model: Any, batches: Iterable[tuple[Any, ...]], progress: Progress | None = None, **policy: Any
) -> Findings:
    """`evaluate`, on (X, y) or (X, y, None, groups) batches of any total size."""
    model = as_model(model)
    if (promise := model.promise_for(**policy)) is not model.promise:
        model = dataclasses.replace(model, promise=promise)
    findings, of_chosen = Findings(model), Findings(model)
    scored = ScoredExamples(model, batches, progress)

    def add(own: Findings, part: Scored) -> np.ndarray:
        return own.add(part.examples.table, part.scores, part.examples.labels, part.units)

    overlap, new_labels, n_new = Overlap(model), set[Any](), 0
    for part in scored.fair(functools.partial(add, of_chosen)):
        new = add(findings, part)
        new_labels, n_new = set(sorted({*new_labels, *new})[: _NAMED + 1]), n_new + len(new)
        overlap.add(part)
    if n_items := len(findings.tally):
        findings.notes += scored.chosen_notes
    elif scored.n_chosen:
        findings, findings.are_chosen = of_chosen, True
        findings.notes.append(
            "These items were all chosen by a model, as for being doubtful, so ordinary items will "
            "score otherwise. To check the promise, evaluate on items that were picked at random."
        )
    else:
        raise InputError("None of the labelled items can be read, so there is nothing to evaluate.")
    findings.notes[:0] = scored.scoring.remarks.notes
    if new_labels:
        findings.notes.append(
            f"Training never saw {listed(sorted(new_labels), _NAMED)}, so "
            + (
                "that item counts as an error."
                if n_new == 1
                else f"those {n_new:,} items count as errors."
            )
        )
    flattery = "which flatters the figures. Evaluate on other items."
    findings.notes += overlap.sentences(flattery)
    if cause := overlap.inseparable:
        findings.notes.append(f"{cause[:-1]}, {flattery}")
    if count := overlap.certified_the_model:
        findings.notes.append(
            f"{count:,} of these {n_items:,} items certified the model, so they are no check of "
            "its promise. Evaluate on other items."
        )
    note(*findings.notes)
    return findings


def evaluate(model: Any, X: Any, y: Any, groups: Any = None, **policy: Any) -> Findings:
    """Score a fitted classifier on labelled items. Keywords override its policy."""
    return evaluate_batches(model, [(X, y, None, groups)], **policy)


def held_out_findings(
    model: Model, held: OutOfFold, items: Callable[[np.ndarray], Table]
) -> Findings:
    """`items` gives the training items at some positions."""
    findings, rows = Findings(model, out_of_fold=True), np.arange(len(held.rows))
    if (mix := model.policy.class_mix) is not None:
        rows = rows[np.random.default_rng(0).random(len(rows)) < chances_to_keep(held.labels, mix)]
    labels = model.classes[held.labels[rows]]
    findings.add(items(held.rows[rows]), held.scores.take(rows), labels, held.units[rows])
    if (own := held.chosen) is not None:
        findings.add_chosen(items(own.rows), own.scores, model.classes[own.labels], own.units)
    return findings


def _was_fitted(model: Model, items: Table) -> bool:
    fingerprints, known = (
        model.fingerprints(model.schema.read(items)[0]),
        model.training.fingerprints,
    )
    return bool(np.isin(fingerprints[fingerprints <= known[-1]], known).all())


def out_of_fold(estimator: Any, X: Any) -> Findings:
    """What `polytome fit` reports: each item of the training `X`, by members that never saw it."""
    model, held = as_model(estimator), getattr(estimator, "out_of_fold_", None)
    table = model.schema.table(X)
    if held is None or not len(held.rows) or model.evidence.certified:
        raise InputError(
            "There are no out-of-fold predictions: they need folds and items that no model chose, "
            "and do not outlast saving or calibrating. Use evaluate, on other items."
        )
    if held.rows.max() >= len(table) or not _was_fitted(model, table.take(held.rows[:_NAMED])):
        raise InputError("X is not the data that was fitted. Pass that, or use evaluate.")
    return held_out_findings(model, held, table.take)
