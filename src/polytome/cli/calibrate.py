"""`polytome calibrate`."""

from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.cli.loading import LabelledPaths
from polytome.decisions.policy import percent
from polytome.model.file import write_model
from polytome.model.fitted import Model
from polytome.model.wording import promise_in_words
from polytome.training.certification import certify


def run(model: Model, data: LabelledPaths, output: Path, policy: dict[str, Any]) -> None:
    with console.progress() as progress:
        model, result = certify(model, data, progress, **policy)
    write_model(model, output)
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
    console.say(f"{promise_in_words(model)}\nSaved {console.plain(output)}.")
