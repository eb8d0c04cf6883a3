"""`polytome evaluate`."""

from pathlib import Path
from typing import Any

from polytome.cli import console
from polytome.cli.findings import say_findings, write_findings
from polytome.cli.loading import LabelledPaths
from polytome.model.fitted import Model
from polytome.report.evaluation import evaluate_batches


def run(
    model: Model,
    data: LabelledPaths,
    as_json: bool,
    report: Path | None,
    suspects: Path | None,
    policy: dict[str, Any],
) -> None:
    with console.progress() as progress:
        findings = evaluate_batches(model, data, progress, **policy)
    write_findings(findings, report, suspects)
    if as_json:
        console.note(*findings.broken_promises)
        console.say_json(findings.as_json())
    else:
        say_findings(findings)
