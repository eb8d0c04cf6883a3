"""`polytome inspect`."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import jax

from polytome import gp
from polytome.cli import console
from polytome.errors import listed
from polytome.model import wording
from polytome.model.description import describe
from polytome.model.file import read_model
from polytome.model.fitted import Model
from polytome.model.lengthscales import gp_members, lengthscales
from polytome.model.migrations import FORMAT_VERSION


def _gp_summary(model: Any) -> gp.Summary:
    model = model.model if isinstance(model, gp.Fit | gp.Sampled) else model
    with jax.enable_x64(True):
        return gp.summary(model.mean_model() if isinstance(model, gp.Draws) else model)


def _lengthscales(model: Model) -> dict[str, float]:
    # A kernel that joins several has no single set.
    with contextlib.suppress(AttributeError):
        if model.settings.name == "GPClassifier":
            return lengthscales(model)
    return {}


def _say(model: Model, lengths: dict[str, float]) -> None:
    training = model.training
    versions = ", ".join(f"{name} {version}" for name, version in training.versions.items())
    console.say(
        f"Trained on {wording.inputs_in_words(model)}\n"
        f"It holds {wording.members_in_words(model)}.\n"
        f"{wording.estimate_in_words(model)}\n{wording.promise_in_words(model)}\n"
        f"Seed {training.seed}; {versions}.\n\nClasses"
    )
    console.say_table(zip(model.classes, training.class_counts, strict=True))
    if len(rows := wording.column_rows(model)) > model.schema.reads_files:
        console.say("\nColumns")
        console.say_table(
            (name, kind, f"lengthscale {lengths[name]:.4g}" if name in lengths else "", words)
            for name, kind, words in rows
        )
    if model.schema.missing:
        console.say(f"\nAlso read as blanks: {listed(model.schema.missing, 20)}.")
    console.note(*model.notes)


def run(path: Path, as_json: bool) -> None:
    model = read_model(path)
    facts: dict[str, Any] = {"model": type(model).__name__, "format_version": FORMAT_VERSION}
    if isinstance(model, Model):
        members = gp_members(model.predictor.ensembles[:1])
        summary = _gp_summary(members[0].model) if members else None
        facts, lengths = describe(model), _lengthscales(model)
        if lengths:
            facts["lengthscales"] = {n: v if v < float("inf") else None for n, v in lengths.items()}
        if not as_json:
            _say(model, lengths)
    else:
        summary = _gp_summary(model)
    if as_json:
        rows = (
            {} if summary is None else {"parameters": [dataclasses.asdict(r) for r in summary.rows]}
        )
        console.say_json(facts | rows)
    elif summary is not None:
        console.say(f"\nGP parameters\n{summary}")
