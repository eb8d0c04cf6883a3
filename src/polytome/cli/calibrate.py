"""`polytome calibrate`."""

from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.cli.loading import LabelledPaths
from polytome.decisions.policy import percent
from polytome.model.file import write_model
from polytome.model.fitted import Model
from polytome.model.wording import limits_in_words, promise_in_words
from polytome.runtime import atomic
from polytome.training.certification import certify


def run(
    model: Model, data: LabelledPaths, output: Path, report: Path | None, policy: dict[str, Any]
) -> None:
    with console.progress() as progress:
        model, result = certify(model, data, progress, **policy)
    write_model(model, output)
    if report is not None:
        from polytome.report.certificate import write_certificate

        write_certificate(model, report, None if atomic.is_stream(output) else output)
    tempered = f" Another {result.tempering_items:,} retuned the probabilities." * bool(
        result.tempering_items
    )
    items = f"{result.certifying_items:,} fresh items"
    if not result.accepted_after:
        console.say(f"Not certified: none of the {items} can be accepted.")
    else:
        verb = "Certified" if limits_in_words(model) else "Calibrated"
        console.say(f"{verb} on {items}.{tempered}")
    console.say_table(
        [
            ("Accuracy", percent(result.accuracy)),
            ("Accepted before", percent(result.accepted_before)),
            ("Accepted after", percent(result.accepted_after)),
        ]
    )
    console.say(f"{promise_in_words(model)}\nSaved {console.plain(output)}.")
