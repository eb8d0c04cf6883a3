"""`polytome compare`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.cli.loading import LabelledPaths, load_classifier
from polytome.decisions.differences import Verdict
from polytome.errors import listed
from polytome.model.fitted import Model
from polytome.report.comparing import compare_batches
from polytome.report.comparison import Change

_NAMED = 5
_WORSE, _UNDECIDED = 1, 3


def _say_changes(title: str, changes: list[Change]) -> None:
    if changes:
        console.say(f"\n{title}{f', the first {_NAMED}' * (len(changes) > _NAMED)}:")
        rows = [(each.item, each.label, each.old, each.new) for each in changes[:_NAMED]]
        console.say_table(
            [("File" if isinstance(changes[0].item, str) else "Row", "Label", "Old", "New"), *rows]
        )


def run(
    old: Path,
    new: Path,
    data: LabelledPaths,
    as_json: bool,
    report: Path | None,
    costs: Path | None,
) -> int:
    """Returns the exit status."""
    models = load_classifier(old), load_classifier(new)
    target = data.target or models[1].target or models[0].target

    def batches(model: Model) -> Iterator[tuple[Any, ...]]:
        for table, *rest in dataclasses.replace(data, model=model, target=target):
            # How the file was read is said once.
            yield table if model is models[0] else dataclasses.replace(table, notes=()), *rest

    with console.progress() as progress:
        found = compare_batches(*models, batches, progress, costs)
    if report is not None:
        from polytome.report.page import write_comparison

        names = (listed(path.name for path in own) for own in ([old], [new], data.paths))
        write_comparison(found, report, "Old: {}. New: {}. Data: {}.".format(*names))
    if as_json:
        console.say_json(found.as_json())
    else:
        console.say(f"{' '.join([found.headline, *found.reasons])}\n{found.basis}\n")
        console.say_table(found.rows())
        _say_changes("Broken", found.broken)
        _say_changes("Mended", found.mended)
    return 0 if found.passes else _UNDECIDED if found.verdict is Verdict.TOO_FEW else _WORSE
