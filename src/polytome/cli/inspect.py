"""`polytome inspect`."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from polytome import gp
from polytome.cli import console
from polytome.data.schema import Column, Schema
from polytome.decisions.policy import percent
from polytome.errors import listed
from polytome.estimators.base import BaseClassifier
from polytome.estimators.description import describe
from polytome.estimators.fitted import Fitted
from polytome.estimators.gp_classifier import GPClassifier
from polytome.estimators.gp_member import GPMember
from polytome.estimators.model_file import FORMAT_VERSION
from polytome.estimators.persistence import load
from polytome.report.wording import inputs_in_words, members_in_words, promise_in_words


def _gp_summary(model: Any) -> gp.Summary:
    model = model.model if isinstance(model, gp.Fit | gp.Sampled) else model
    with jax.enable_x64(True):
        return gp.summary(model.mean_model() if isinstance(model, gp.Draws) else model)


def _column_row(column: Column, lengthscales: dict[str, float]) -> tuple[str, ...]:
    length = f"lengthscale {lengthscales[column.name]:.4g}" if lengthscales else ""
    return column.name, column.kind, length, listed(column.vocabulary)


def _say(fitted: Fitted, lengthscales: dict[str, float]) -> None:
    training = fitted.training
    console.say(f"Trained on {inputs_in_words(fitted)}\nIt holds {members_in_words(fitted)}.")
    if training.accuracy is not None:
        console.say(
            f"Estimated from folds: accuracy {percent(training.accuracy)}, "
            f"log loss {training.log_loss:.4f}."
        )
    versions = ", ".join(f"{name} {version}" for name, version in training.versions.items())
    console.say(f"{promise_in_words(fitted)}\nSeed {training.seed}; {versions}.\n\nClasses")
    console.say_table(zip(fitted.classes, training.class_counts, strict=True))
    if isinstance(fitted.schema, Schema):
        console.say("\nColumns")
        rows = [_column_row(column, lengthscales) for column in fitted.schema.columns]
        console.say_table(
            rows + [(name, "left out", "", why) for name, why in fitted.schema.left_out]
        )
    console.note(*training.notes, *fitted.promise.notes)


def run(path: Path, as_json: bool) -> None:
    model = load(path)
    facts: dict[str, Any] = {"model": type(model).__name__, "format_version": FORMAT_VERSION}
    if isinstance(model, BaseClassifier):
        lengthscales = (
            getattr(model, "lengthscales_", {}) if isinstance(model, GPClassifier) else {}
        )
        member = model.fitted_.predictor.ensembles[0].members()[0]
        summary = _gp_summary(member.model) if isinstance(member, GPMember) else None
        facts = describe(model)
        if lengthscales:
            facts["lengthscales"] = {
                n: v if v < float("inf") else None for n, v in lengthscales.items()
            }
        if not as_json:
            _say(model.fitted_, lengthscales)
    else:
        summary = _gp_summary(model)
    if as_json:
        rows = (
            {} if summary is None else {"parameters": [dataclasses.asdict(r) for r in summary.rows]}
        )
        console.say_json(facts | rows)
    elif summary is not None:
        console.say(f"\nGP parameters\n{summary}")
