"""`polytome evaluate`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polytome.cli import console
from polytome.cli.findings import say_findings, write_findings
from polytome.cli.inputs import labelled_batches, load_classifier
from polytome.cli.scoring import Scorer
from polytome.data.labels import match_labels
from polytome.data.options import ReadOptions
from polytome.decisions.metrics import Outcomes
from polytome.errors import InputError, listed
from polytome.report.findings import Findings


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
    scorer, parts, names, labels, places = Scorer(model), [], [], [], []
    trained_on, first, new_labels = 0, None, set()
    for batch in labelled_batches(data, target, reading, model):
        first = first or batch.items
        for scored in scorer(batch.items):
            ok, outputs = scored.readable, scored.outputs
            values = batch.labels[scored.rows][ok]
            codes = match_labels(values, model.classes_)
            parts.append(
                Outcomes.of(
                    outputs.probabilities[ok], codes, outputs.novelty[ok], outputs.candidates[ok]
                )
            )
            names.append(batch.names[scored.rows][ok])
            places.append(np.arange(len(batch.labels))[scored.rows][ok])
            labels.append(values[codes < 0])
            new_labels.update(labels[-1])
            trained_on += int(
                model.fitted_.training.has_seen(model.fingerprints(*scored.arrays))[ok].sum()
            )
    outcomes = Outcomes.joined(parts)
    if first is None or not len(outcomes.evidence):
        raise InputError(f"{data[0]} has no labelled items that can be read.")
    notes = [*scorer.notes, *model.fitted_.promise.notes]
    if new_labels:
        notes.append(
            f"Training never saw {listed(sorted(new_labels), 10)}, so those "
            f"{sum(map(len, labels)):,} items count as errors."
        )
    if trained_on:
        notes.append(
            f"{trained_on:,} of these {len(outcomes.evidence):,} items were trained on, which "
            "flatters the figures. Evaluate on other items."
        )
    findings = Findings(
        model.fitted_,
        outcomes,
        np.concatenate(names),
        first,
        np.concatenate(places),
        notes,
        new_labels=np.concatenate(labels),
    )
    console.note(*notes)
    write_findings(findings, report, suspects)
    if as_json:
        console.note(*findings.broken_promises)
        console.say_json(findings.as_json())
    else:
        say_findings(findings)
