"""`polytome evaluate`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polytome.cli import console
from polytome.cli.findings import say_findings, write_findings
from polytome.cli.inputs import LabelledData, load_classifier
from polytome.cli.scoring import Scorer
from polytome.data.options import ReadOptions
from polytome.errors import InputError, listed
from polytome.report.findings import Findings

_NAMED = 10


def run(
    path: Path,
    data: Sequence[Path],
    target: str | None,
    as_json: bool,
    report: Path | None,
    suspects: Path | None,
    reading: ReadOptions,
) -> None:
    model = load_classifier(path)
    source, scorer = LabelledData(data, target, reading, model), Scorer(model)
    findings, trained_on, new_labels, n_new = None, 0, set[str](), 0
    for batch, rows, scored in scorer(((each, each.items) for each in source), source.n_images):
        findings, ok = findings or Findings(model.fitted_, batch.items), scored.readable
        described = (batch.labels[rows], batch.names[rows], np.arange(rows.start, rows.stop))
        new = findings.add(*(array[ok] for array in (*scored.outputs[:2], *described)))
        new_labels, n_new = set(sorted({*new_labels, *new})[: _NAMED + 1]), n_new + len(new)
        trained_on += int(model.fitted_.training.has_seen(scored.fingerprints)[ok].sum())
    if findings is None or not len(findings.tally):
        raise InputError(f"{data[0]} has no labelled items that can be read.")
    notes = findings.notes
    notes[:0] = scorer.notes
    if new_labels:
        notes.append(
            f"Training never saw {listed(sorted(new_labels), _NAMED)}, so those "
            f"{n_new:,} items count as errors."
        )
    if trained_on:
        notes.append(
            f"{trained_on:,} of these {len(findings.tally):,} items were trained on, which "
            "flatters the figures. Evaluate on other items."
        )
    console.note(*notes)
    write_findings(findings, report, suspects)
    if as_json:
        console.note(*findings.broken_promises)
        console.say_json(findings.as_json())
    else:
        say_findings(findings)
