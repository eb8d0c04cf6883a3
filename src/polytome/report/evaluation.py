"""Findings from fresh labelled items, or from the training items that were held out."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from polytome.data.table import Table
from polytome.errors import InputError, listed, note
from polytome.inputs.remarks import Remarks
from polytome.model.fitted import Model, as_model
from polytome.model.predictions import Predictions
from polytome.model.predictor import Outputs
from polytome.report.findings import Findings
from polytome.runtime.context import Progress
from polytome.training.fresh import ScoredExamples

_NAMED = 10


def evaluate_batches(
    model: Any, batches: Iterable[tuple[Any, ...]], progress: Progress | None = None
) -> Findings:
    """`evaluate`, on (X, y) batches of any total size."""
    model = as_model(model)
    findings, scored = Findings(model), ScoredExamples(model, batches, progress)
    trained_on, total, new_labels, n_new = 0, 0, set[Any](), 0
    for examples, outputs, fingerprints in scored:
        new = findings.add(examples.table, outputs, examples.labels)
        new_labels, n_new = set(sorted({*new_labels, *new})[: _NAMED + 1]), n_new + len(new)
        trained_on += int(model.training.has_seen(fingerprints).sum())
        total = (total + int(fingerprints.sum())) % 2**64
    if not (n_items := len(findings.tally)):
        raise InputError("None of the labelled items can be read, so there is nothing to evaluate.")
    findings.notes[:0] = scored.scoring.remarks.notes
    if new_labels:
        findings.notes.append(
            f"Training never saw {listed(sorted(new_labels), _NAMED)}, so those "
            f"{n_new:,} items count as errors."
        )
    if trained_on := n_items if total == model.training.repeating_total else trained_on:
        findings.notes.append(
            f"{trained_on:,} of these {n_items:,} items were trained on, which "
            "flatters the figures. Evaluate on other items."
        )
    note(*findings.notes)
    return findings


def evaluate(model: Any, X: Any, y: Any) -> Findings:
    """Score a fitted classifier on labelled items, for the plots and `write_report`."""
    return evaluate_batches(model, [(X, y)])


def held_out_predictions(model: Model, held: Any, items: Table) -> Predictions:
    """`held` is an estimator's `out_of_fold_`, and `items` are the rows that it names."""
    outputs = Outputs.decided(held.probabilities, held.novelty, model.promise.thresholds)
    return Predictions(model.classes, items, outputs, Remarks())


def held_out_findings(model: Model, predictions: Predictions, codes: np.ndarray) -> Findings:
    findings = Findings(model, out_of_fold=True)
    findings.add(predictions.items, predictions.outputs, model.classes[codes])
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
            "There are no out-of-fold predictions: they need folds, and do not outlast saving or "
            "calibrating. Use evaluate, on other items."
        )
    if held.rows.max() >= len(table) or not _was_fitted(model, table.take(held.rows[:_NAMED])):
        raise InputError("X is not the data that was fitted. Pass that, or use evaluate.")
    predictions = held_out_predictions(model, held, table.take(held.rows))
    return held_out_findings(model, predictions, held.labels)
