"""Turning estimated promises into certified ones, on fresh labelled items."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from polytome.data.labels import match_labels
from polytome.decisions.calibration import Blend, fit_blend
from polytome.decisions.metrics import has_fallen
from polytome.decisions.policy import ACCEPT, Evidence, make_promise, percent
from polytome.errors import InputError, listed, note
from polytome.model.fitted import Model
from polytome.model.predictor import Outputs
from polytome.runtime.context import Progress
from polytome.training.fresh import ScoredExamples
from polytome.training.recipes import ITEMS_TO_RETEMPER, TEMPERING_SHARE
from polytome.training.weights import normalised


@dataclass(frozen=True)
class Certification:
    """What `calibrate` did. The shares and the accuracy are those of the certifying items."""

    certifying_items: int
    tempering_items: int
    accuracy: float
    accepted_before: float
    accepted_after: float
    notes: tuple[str, ...]


def _advice(model: Model, evidence: Evidence, new_classes: np.ndarray) -> list[str]:
    notes, earlier = [], model.training.accuracy
    if len(new_classes):
        notes.append(
            f"The model lacks {listed(new_classes)}, so those items count as errors. "
            "Refit with them to add the class."
        )
    if earlier is not None and has_fallen(evidence, earlier):
        notes.append(
            f"Accuracy has fallen from {percent(earlier)} in training to "
            f"{percent(evidence.accuracy)}. Refit with these items added, then calibrate on others."
        )
    return notes


def certify(
    model: Model,
    batches: Iterable[tuple[Any, ...]],
    progress: Progress | None = None,
    **settings: Any,
) -> tuple[Model, Certification]:
    """`batches` are as `Labelled` takes them, and `settings` change the policy."""
    policy = model.policy.changed(model.classes.tolist(), **settings)
    scored = ScoredExamples(model, batches, progress)
    parts = [(each.labels, each.weights, digests, own) for each, own, digests in scored]
    if not parts:
        raise InputError("None of the items can be read, so there is nothing to calibrate on.")
    *arrays, each_outputs = zip(*parts, strict=True)
    values, weights, fingerprints = map(np.concatenate, arrays)
    outputs, weights = Outputs.joined(each_outputs), normalised(weights)
    seen = model.training.may_have_seen(fingerprints)
    usable = np.flatnonzero(~seen & (weights > 0))
    rows = usable
    if model.training.repeating_total is None:
        # A copy of an item is no further evidence, and could land on both sides of the split.
        rows = usable[np.sort(np.unique(fingerprints[usable], return_index=True)[1])]
    notes = [f"{seen.sum():,} items were trained on, and so are left out."] * bool(seen.any())
    notes += [f"{len(usable) - len(rows):,} repeats count once."] * (len(rows) < len(usable))
    labels = match_labels(values, model.classes)
    if not (labels[rows] >= 0).any():
        cause = "has a class that the model knows" if len(rows) else "is new to the model"
        raise InputError(f"No item {cause}. Calibrate on fresh items of {listed(model.classes)}.")

    predictor = model.predictor
    rows = np.random.default_rng(model.training.seed).permutation(rows)
    split = round(TEMPERING_SHARE * len(rows)) if len(rows) >= ITEMS_TO_RETEMPER else 0
    tempering, rows = rows[:split][labels[rows[:split]] >= 0], rows[split:]
    logits = np.log(np.maximum(outputs.probabilities, 1e-300)) - predictor.log_class_weight
    logits = log_softmax(logits, axis=1)
    sharpness = fit_blend(logits[None, tempering], labels[tempering], weights[tempering]).weights[0]
    probabilities = outputs.probabilities[rows]
    before = Evidence.of(probabilities, labels[rows], outputs.novelty[rows], False)
    if len(tempering):
        # Never quite zero, which would lose the predictions themselves.
        sharpness = max(sharpness, 0.05)
        probabilities = softmax(sharpness * logits[rows] + predictor.log_class_weight, axis=1)
    evidence = Evidence.of(probabilities, labels[rows], outputs.novelty[rows], True)
    promise = make_promise(evidence, policy, model.classes.tolist())
    blend = Blend(*(sharpness * part for part in predictor.blend))
    predictor = dataclasses.replace(predictor, blend=blend)
    advice = _advice(model, evidence, np.unique(values[labels < 0]))
    report = Certification(
        len(rows),
        len(tempering),
        evidence.accuracy,
        float((model.promise.decisions(before) == ACCEPT).mean()),
        float((promise.decisions(evidence) == ACCEPT).mean()),
        (*notes, *advice, *scored.scoring.remarks.notes),
    )
    note(*report.notes, *promise.notes)
    return dataclasses.replace(
        model, predictor=predictor, evidence=evidence, promise=promise
    ), report
