"""`polytome fit`."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import polytome
from polytome.cli import console
from polytome.cli.findings import say_findings, write_findings
from polytome.cli.inputs import Dataset, read_labelled
from polytome.data import cells
from polytome.data.column_types import is_row_id
from polytome.data.csv_writer import csv_writer
from polytome.data.folders import find_images
from polytome.data.options import ReadOptions
from polytome.data.schema import Schema
from polytome.data.table import Table
from polytome.decisions.metrics import Outcomes
from polytome.errors import InputError, listed
from polytome.estimators.base import BaseClassifier
from polytome.estimators.predictor import Outputs
from polytome.estimators.records import name_columns, prediction_frame, text_series
from polytome.report.findings import Findings
from polytome.report.wording import inputs_in_words, members_in_words

_GP_OPTIONS = ("kernel", "likelihood", "inducing", "inference", "no_calibration")


class Request(NamedTuple):
    data: list[Path]
    output: Path
    model: str
    seed: int
    folds: int | None
    epochs: float | None
    json: bool
    target: str | None
    ignore: list[str] | None
    categorical: list[str] | None
    group: str | None
    use: list[str] | None
    report: Path | None
    suspects: Path | None
    out_of_fold: Path | None
    kernel: str | None
    likelihood: str | None
    inducing: int | None
    inference: str | None
    no_calibration: bool
    features: list[str] | None
    backbone: str | None
    image_size: int | None
    unlabelled: Path | None

    def refuse(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if getattr(self, name) not in (None, False):
                raise InputError(f"--{name.replace('_', '-')} {reason}.")


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _table_classifier(request: Request) -> BaseClassifier:
    if request.model == "gp":
        request.refuse(("epochs",), "is for networks, and not for --model gp")
        choices = _given(
            kernel=request.kernel, likelihood=request.likelihood, inference=request.inference
        )
        return polytome.GPClassifier(
            n_inducing=request.inducing, calibration=not request.no_calibration, **choices
        )
    kind = polytome.MLPClassifier if request.model == "mlp" else polytome.Classifier
    return kind(epochs=request.epochs)


def _for_images(request: Request) -> BaseClassifier:
    request.refuse(("target", "ignore", "categorical", "group", "use"), "is for tables")
    features = [name for text in request.features or () for name in text.split(",")]
    head: Any = request.model
    if any(getattr(request, name) not in (None, False) for name in _GP_OPTIONS):
        head = _table_classifier(request)
    unlabelled = None if request.unlabelled is None else find_images(request.unlabelled)
    return polytome.ImageClassifier(
        classifier=head,
        **_given(
            features=features or None, backbone=request.backbone, image_size=request.image_size
        ),
        **_given(epochs=request.epochs, unlabelled=unlabelled),
    )


def _check_labels(data: Dataset) -> None:
    classes = np.unique(data.labels)
    if len(classes) > max(30, len(data.labels) / 2):
        raise InputError(
            f"{data.target!r} has {len(classes):,} different values in {len(data.labels):,} rows, "
            "so it looks like a measurement or an id. Name the column of classes with --target."
        )
    if marks := [name for name in classes if name.lower() in cells.MISSING_MARKS]:
        console.note(
            f"Kept as classes: {listed(marks)}. If one means no label, name it with --missing."
        )


def _for_table(request: Request, data: Dataset, table: Table) -> tuple[BaseClassifier, Dataset]:
    request.refuse(("features", "backbone", "image_size", "unlabelled"), "is for images")
    if request.model == "cnn":
        raise InputError("--model cnn is for images. For a table, use auto, mlp or gp.")
    _check_labels(data)
    if not table.columns:
        raise InputError(f"{table.source} has only one column. If that is wrong, set --separator.")
    ignore, forced = (
        [table.find(name) for name in names]
        for names in (request.ignore or (), (*(request.use or ()), *(request.categorical or ())))
    )
    groups = None
    if request.group is not None:
        ignore.append(table.find(request.group))
        groups = cells.as_category(table.columns[ignore[-1]]).to_numpy()
    ids = [n for n in table.columns if n not in (*ignore, *forced) and is_row_id(table, n)]
    for name in ids:
        console.note(f"{name!r} only numbers the rows, so is left out. To keep it: --use {name!r}.")
    model = _table_classifier(request).set_params(
        ignore=ignore + ids, categorical=request.categorical
    )
    return model, Dataset(table, data.names, data.labels, groups, data.target)


def _findings(model: BaseClassifier, data: Dataset, path: Path | None) -> Findings | None:
    fitted, folded = model.fitted_, model.out_of_fold_
    probabilities, thresholds = folded.probabilities, fitted.promise.thresholds
    sets, names = thresholds.candidates(probabilities), data.names[folded.rows]
    if path is not None:
        decisions = thresholds.decide(
            probabilities.argmax(axis=1), probabilities.max(axis=1), folded.novelty
        )
        leading = name_columns(names) | {"label": text_series(data.labels[folded.rows])}
        with csv_writer(path) as writer:
            outputs = Outputs(probabilities, folded.novelty, decisions, sets)
            writer.write(prediction_frame(leading, outputs, fitted.classes))
    if not len(folded.rows):
        return None
    outcomes = Outcomes.of(probabilities, folded.labels, folded.novelty, sets)
    notes = [*fitted.training.notes, *fitted.promise.notes]
    return Findings(fitted, outcomes, names, data.items, folded.rows, notes, out_of_fold=True)


def _summarise(
    request: Request, model: BaseClassifier, findings: Findings | None, seconds: float
) -> None:
    fitted = model.fitted_
    console.say(f"Read {inputs_in_words(fitted)}")
    if isinstance(fitted.schema, Schema):
        reasons: dict[str, list[str]] = {}
        for name, reason in fitted.schema.left_out:
            reasons.setdefault(reason, []).append(name)
        for reason, names in reasons.items():
            console.say(f"Left out {listed(names, 10)}: {reason}.")
    console.say(f"Trained {members_in_words(fitted)}, in {seconds:.1f} s.\n")
    if findings is None:
        console.say("No item was held out, so accuracy is not estimated and nothing is accepted.")
    else:
        say_findings(findings)
        if findings.suspects and request.suspects is None:
            console.say(
                f"{len(findings.suspects):,} labels look doubtful. --suspects FILE lists them."
            )
    console.say(f"\nSaved {console.plain(request.output)}. Next:")
    console.say_table(
        [
            (console.command("predict", request.output, "NEW", "-o", "predictions.csv"),),
            (console.command("evaluate", request.output, "TEST", "--report", "report.html"),),
            (console.command("calibrate", request.output, "FRESH", "-o", "certified.polytome"),),
        ]
    )


def run(request: Request, reading: ReadOptions, policy: dict[str, Any]) -> None:
    if request.model != "gp":
        request.refuse(_GP_OPTIONS, "needs --model gp")
    if request.no_calibration and request.folds == 1:
        request.refuse(
            ("report", "suspects", "out_of_fold"), "needs held-out items: use more folds"
        )
    start, data = time.perf_counter(), read_labelled(request.data, request.target, reading)
    labels: Any = data.labels
    if isinstance(data.items, Table):
        model, data = _for_table(request, data, data.items)
        labels = pl.Series(data.target, labels, pl.String)
    else:
        model = _for_images(request)
    model.set_params(random_state=request.seed, **_given(folds=request.folds), **policy)
    with console.progress() as progress:
        model.fit(data.items, labels, groups=data.groups, progress=progress)
    model.save(request.output)
    seconds, findings = time.perf_counter() - start, _findings(model, data, request.out_of_fold)
    console.note(*model.fitted_.training.notes, *model.fitted_.promise.notes)
    if findings is not None:
        write_findings(findings, request.report, request.suspects)
    elif request.report or request.suspects:
        console.note("No item could be held out, so there are no findings to write.")
    if request.json:
        console.say_json({"items": 0} if findings is None else findings.as_json())
    else:
        _summarise(request, model, findings, seconds)
