"""`polytome fit`."""

import contextlib
import dataclasses
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import polytome
from polytome import atomic
from polytome.cli import console
from polytome.cli.findings import say_findings, write_findings
from polytome.cli.inputs import Dataset, LabelledData
from polytome.cli.machines import joined
from polytome.data import cells
from polytome.data.column_types import is_row_id
from polytome.data.csv_writer import csv_writer
from polytome.data.folders import find_images
from polytome.data.labels import distinct_labels
from polytome.data.options import ReadOptions
from polytome.data.schema import Schema
from polytome.data.table import Table
from polytome.errors import InputError, listed
from polytome.estimators.base import BaseClassifier
from polytome.estimators.context import FitContext
from polytome.estimators.predictor import Outputs
from polytome.estimators.records import name_columns, prediction_frame, text_series
from polytome.estimators.streaming import survey
from polytome.estimators.tables import TableClassifier
from polytome.report.findings import Findings
from polytome.report.wording import inputs_in_words, members_in_words
from polytome.runtime import device_name

_GP_OPTIONS = ("kernel", "likelihood", "inducing", "inference", "no_calibration")


class Request(NamedTuple):
    data: list[Path]
    output: Path
    model: str
    seed: int
    folds: int | None
    epochs: float | None
    json: bool
    time_limit: float | None
    cluster: str | None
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


def _table_classifier(request: Request) -> TableClassifier:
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


def _check_labels(labels: np.ndarray, target: str | None) -> None:
    classes = distinct_labels(labels)[0]
    if len(classes) > max(30, len(labels) / 2):
        raise InputError(
            f"{target!r} has {len(classes):,} different values in {len(labels):,} rows, "
            "so it looks like a measurement or an id. Name the column of classes with --target."
        )
    if marks := [name for name in classes if name.lower() in cells.MISSING_MARKS]:
        console.note(
            f"Kept as classes: {listed(marks)}. If one means no label, name it with --missing."
        )


@dataclasses.dataclass(frozen=True)
class _Batches:
    source: LabelledData
    group: str | None

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for batch in self.source:
            table = batch.items
            assert isinstance(table, Table)
            if not table.columns:
                raise InputError(
                    f"{table.source} has only one column. If that is wrong, set --separator."
                )
            groups = None if self.group is None else table.columns[table.find(self.group)]
            yield table, batch.labels, None, groups


def _fit_table(
    request: Request, source: LabelledData, settings: dict[str, Any], context: FitContext
) -> tuple[BaseClassifier, Dataset]:
    """The model, and its held-out rows."""
    request.refuse(("features", "backbone", "image_size", "unlabelled"), "is for images")
    if request.model == "cnn":
        raise InputError("--model cnn is for images. For a table, use auto, mlp or gp.")
    model = _table_classifier(request)
    found = survey(_Batches(source, request.group), context.progress)
    table = found.sample.table
    _check_labels(found.sample.labels, source.target)
    unused = (*(request.ignore or ()), *([] if request.group is None else [request.group]))
    ignore, forced = (
        [table.find(name) for name in names]
        for names in (unused, (*(request.use or ()), *(request.categorical or ())))
    )
    ids = [n for n in table.columns if n not in (*ignore, *forced) and is_row_id(table, n)]
    for name in ids:
        console.note(f"{name!r} only numbers the rows, so is left out. To keep it: --use {name!r}.")
    model.set_params(ignore=ignore + ids, categorical=request.categorical, **settings)
    model.fit_survey(found, context, source.target)
    held = np.searchsorted(found.sample.places, model.out_of_fold_.rows)
    return model, Dataset(table, table.rows[held], found.sample.labels[held])


def _findings(model: BaseClassifier, held: Dataset, path: Path | None) -> Findings | None:
    fitted, folded = model.fitted_, model.out_of_fold_
    probabilities, thresholds = folded.probabilities, fitted.promise.thresholds
    if path is not None:
        top = probabilities.argmax(axis=1), probabilities.max(axis=1)
        decisions, sets = (
            thresholds.decide(*top, folded.novelty),
            thresholds.candidates(probabilities),
        )
        leading = name_columns(held.names) | {"label": text_series(held.labels)}
        with csv_writer(path) as writer:
            outputs = Outputs(probabilities, folded.novelty, decisions, sets)
            writer.write(prediction_frame(leading, outputs, fitted.classes))
    if not len(folded.rows):
        return None
    findings = Findings(fitted, held.items, out_of_fold=True)
    findings.notes[:0] = fitted.training.notes
    findings.add(probabilities, folded.novelty, held.labels, held.names, folded.rows)
    return findings


@contextlib.contextmanager
def _checkpoints(output: Path) -> Iterator[Path | None]:
    """A folder beside the model, which stays only if a stopped fit left something to resume."""
    if atomic.is_stream(output):
        yield None
        return
    folder = output.with_name(f".{output.name[-60:]}.checkpoints")
    try:
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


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
    console.say(
        f"Trained {members_in_words(fitted)}, in {seconds:.1f} s on the {fitted.training.device}.\n"
    )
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
    settings = {"random_state": request.seed, **_given(folds=request.folds), **policy}
    start = time.perf_counter()
    with (
        _checkpoints(request.output) as folder,
        joined(request.cluster) as cluster,
        console.progress() as progress,
    ):
        context = FitContext.checked(progress, request.time_limit, folder, cluster)
        source = LabelledData(request.data, request.target, reading)
        if cluster is None:
            console.note(f"Using the {device_name()}.")
        if (images := source.images) is None:
            model, held = _fit_table(request, source, settings, context)
        else:
            model = _for_images(request).set_params(**settings)
            how: Any = {"time_limit": request.time_limit, "checkpoints": folder, "cluster": cluster}
            model.fit(images.items, images.labels, groups=images.groups, progress=progress, **how)
            rows = model.out_of_fold_.rows
            held = Dataset(images.items, images.names[rows], images.labels[rows])
        model.save(request.output)
    seconds, findings = time.perf_counter() - start, _findings(model, held, request.out_of_fold)
    console.note(*model.fitted_.training.notes, *model.fitted_.promise.notes)
    if findings is not None:
        write_findings(findings, request.report, request.suspects)
    elif request.report or request.suspects:
        console.note("No item could be held out, so there are no findings to write.")
    if request.json:
        console.say_json({"items": 0} if findings is None else findings.as_json())
    else:
        _summarise(request, model, findings, seconds)
