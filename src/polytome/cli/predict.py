"""`polytome predict`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.cli.loading import load_classifier
from polytome.cli.machines import joined
from polytome.cli.sorting import Sorter
from polytome.data.csv_writer import csv_writer
from polytome.data.options import ReadOptions
from polytome.data.paths import are_images, read_unlabelled
from polytome.errors import InputError, counted
from polytome.model.scoring import Scoring


def run(
    path: Path,
    data: Path,
    output: Path | None,
    keep: Sequence[str],
    uncertainty: bool,
    sort_into: Path | None,
    verbatim: bool,
    reading: ReadOptions,
    policy: dict[str, Any],
    address: str | None,
) -> None:
    model = load_classifier(path)
    promise = model.promise_for(**policy)
    model.schema.check_source(images := are_images([data]), data)
    if images and keep:
        raise InputError("--keep carries a table's columns, and images have none.")
    if sort_into is not None and not model.schema.reads_files:
        raise InputError("--sort-into copies images, and this model reads tables.")
    if sort_into is not None and sort_into.resolve() == data.resolve():
        raise InputError(f"--sort-into must be another folder than {data}.")
    sorter = None if sort_into is None else Sorter(sort_into, model.classes.tolist())
    decisions, said = Counter[str](), set[str]()
    with (
        csv_writer(output, verbatim) as writer,
        joined(address) as cluster,
        console.progress() as progress,
    ):
        scoring = Scoring(
            model, promise, uncertainty=uncertainty, cluster=cluster, progress=progress
        )
        for predictions in scoring(read_unlabelled(data, reading, skip=sort_into)):
            notes = [text for text in predictions.items.notes if text not in said]
            console.note(*notes, *predictions.remarks.unreadable.values())
            said.update(notes)
            writer.write(frame := predictions.frame(keep))
            decisions.update(dict(frame["decision"].value_counts().iter_rows()))
            if sorter is not None:
                sorter.sort(predictions)
    counts = "".join(f", {count:,} {decision}" for decision, count in sorted(decisions.items()))
    console.note(*scoring.remarks.notes, *promise.error_notes, *promise.coverage_notes)
    console.note(
        *(sorter.notes if sorter else ()), f"{counted(decisions.total(), 'item')}{counts}."
    )
