"""`polytome fit`."""

import contextlib
import dataclasses
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from polytome.cli import console
from polytome.cli.findings import say_findings, write_findings
from polytome.cli.loading import LabelledPaths
from polytome.cli.machines import joined
from polytome.data.cells import text_series
from polytome.data.csv_writer import csv_writer
from polytome.data.folders import find_images
from polytome.data.options import ReadOptions
from polytome.data.paths import are_images
from polytome.errors import InputError, counted
from polytome.estimators.base import BaseClassifier
from polytome.estimators.gp_classifier import GPClassifier
from polytome.estimators.images import ImageClassifier
from polytome.estimators.tables import Classifier, MLPClassifier, TableClassifier
from polytome.inputs.remarks import Remarks
from polytome.model.fitted import Model
from polytome.model.predictions import Predictions
from polytome.model.wording import inputs_in_words, members_in_words
from polytome.report.evaluation import held_out_findings
from polytome.report.findings import Findings
from polytome.runtime import atomic
from polytome.runtime.context import FitContext
from polytome.runtime.threads import device_name
from polytome.training.examples import Examples, Labelled
from polytome.training.streaming import Survey, survey

_COLUMN_OPTIONS = ("ignore", "categorical", "use", "text", "text_encoder", "time", "image")
_IMAGE_OPTIONS = ("features", "backbone", "image_size", "fine_tune", "unlabelled", "region")
_GP_OPTIONS = ("kernel", "likelihood", "inducing", "inducing_method", "inference", "no_calibration")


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
    weight: str | None
    use: list[str] | None
    text: list[str] | None
    text_encoder: str | None
    time: str | None
    report: Path | None
    suspects: Path | None
    out_of_fold: Path | None
    kernel: str | None
    likelihood: str | None
    inducing: int | None
    inducing_method: str | None
    inference: str | None
    no_calibration: bool
    features: list[str] | None
    backbone: str | None
    image_size: int | None
    fine_tune: bool | None
    image: list[str] | None
    region: str | None
    unlabelled: Path | None

    def refuse(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if getattr(self, name) not in (None, False):
                raise InputError(f"--{name.replace('_', '-')} {reason}.")


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _table_classifier(request: Request) -> TableClassifier:
    if request.model == "deep_gp":
        request.refuse(("epochs",), "is not for --model deep_gp on a table")
        return GPClassifier("deep")
    if request.model == "gp":
        request.refuse(("epochs",), "is for networks, and not for --model gp")
        names = "kernel", "likelihood", "inducing_method", "inference"
        choices = _given(**{name: getattr(request, name) for name in names})
        return GPClassifier(
            n_inducing=request.inducing, calibration=not request.no_calibration, **choices
        )
    kind = MLPClassifier if request.model == "mlp" else Classifier
    return kind(epochs=request.epochs)


def _for_images(request: Request) -> BaseClassifier:
    features = [name for text in request.features or () for name in text.split(",")]
    head: Any = request.model
    if any(getattr(request, name) not in (None, False) for name in _GP_OPTIONS):
        head = _table_classifier(request)
    unlabelled = None if request.unlabelled is None else find_images(request.unlabelled)
    return ImageClassifier(
        classifier=head,
        fine_tune=request.fine_tune,
        **_given(
            features=features or None, backbone=request.backbone, image_size=request.image_size
        ),
        **_given(epochs=request.epochs, unlabelled=unlabelled, region=request.region),
    )


def _for_tables(request: Request) -> BaseClassifier:
    request.refuse(_IMAGE_OPTIONS, "is for images")
    if request.model == "cnn":
        raise InputError("--model cnn is for images. For a table, use auto, mlp, gp or deep_gp.")
    return _table_classifier(request)


def _findings(estimator: BaseClassifier, sample: Examples, path: Path | None) -> Findings | None:
    model, held = estimator.fitted_, estimator.out_of_fold_
    if path is not None:
        items = sample.items_at(held.rows)
        paths = {name: cells for name, cells in items.columns.items() if name in items.photos}
        labelled = dataclasses.replace(
            items, columns=paths | {"label": text_series(model.classes[held.labels])}
        )
        with csv_writer(path) as writer:
            writer.write(Predictions(model, labelled, held.scores, Remarks()).frame(["label"]))
    if not len(held.rows):
        return None
    return held_out_findings(model, held, sample.items_at)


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


def _summarise(request: Request, model: Model, findings: Findings | None, seconds: float) -> None:
    console.say(f"Read {inputs_in_words(model)}")
    console.say(
        f"Trained {members_in_words(model)}, in {seconds:.1f} s on the {model.training.device}.\n"
    )
    if findings is None:
        console.say("No item was held out, so accuracy is not estimated and nothing is accepted.")
    else:
        say_findings(findings)
        if findings.suspects and request.suspects is None:
            console.say(
                f"{counted(len(findings.suspects), 'label')} may be wrong. "
                "--suspects FILE lists each."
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
    columns = {name: getattr(request, name) for name in _COLUMN_OPTIONS}
    start = time.perf_counter()
    with (
        _checkpoints(request.output) as folder,
        joined(request.cluster) as cluster,
        console.progress() as progress,
    ):
        context = FitContext.checked(progress, request.time_limit, folder, cluster)
        if are_folders := are_images(request.data):
            request.refuse(("target", "group", "weight", *_COLUMN_OPTIONS), "is for tables")
        if cluster is None:
            console.note(f"Using the {device_name()}.")
        paths = LabelledPaths(
            request.data, reading, request.target, None, request.weight, request.group
        )
        data = Labelled(paths, Classifier(**columns).table_of)
        found = Survey.in_memory(data) if are_folders else survey(data, progress)
        estimator = (_for_images if found.sample.table.photos else _for_tables)(request)
        estimator.set_params(**settings, **columns).fit_survey(found, context).save(request.output)
    seconds = time.perf_counter() - start
    findings = _findings(estimator, found.sample, request.out_of_fold)
    if findings is not None:
        write_findings(findings, request.report, request.suspects)
    elif request.report or request.suspects:
        console.note("No item could be held out, so there are no findings to write.")
    if request.json:
        console.say_json({"items": 0} if findings is None else findings.as_json())
    else:
        _summarise(request, estimator.fitted_, findings, seconds)
