"""`polytome calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.cli.inputs import LabelledData, load_classifier
from polytome.data.options import ReadOptions
from polytome.decisions.policy import percent
from polytome.report.wording import promise_in_words


def run(
    path: Path,
    data: Sequence[Path],
    output: Path,
    target: str | None,
    reading: ReadOptions,
    policy: dict[str, Any],
) -> None:
    model = load_classifier(path)
    fresh = LabelledData(data, target, reading, model).whole()
    with console.progress() as progress:
        result = model.calibrate(
            fresh.items, fresh.labels, progress=progress, **policy
        ).certification_
    model.save(output)
    console.note(*model.fitted_.promise.notes)
    tempered = f" Another {result.tempering_items:,} retuned the probabilities." * bool(
        result.tempering_items
    )
    console.say(f"Certified on {result.certifying_items:,} fresh items.{tempered}")
    console.say_table(
        [
            ("Accuracy", percent(result.accuracy)),
            ("Accepted before", percent(result.accepted_before)),
            ("Accepted after", percent(result.accepted_after)),
        ]
    )
    console.say(f"{promise_in_words(model.fitted_)}\nSaved {console.plain(output)}.")
