"""Findings on the terminal, as JSON, as a report and as a list of suspect labels."""

from pathlib import Path

import numpy as np
import polars as pl

from polytome.cli import console
from polytome.data.cells import text_series
from polytome.data.csv_writer import csv_writer
from polytome.decisions.policy import percent
from polytome.report.findings import Findings

_SHARES_SHOWN = (0.25, 0.5, 0.75, 0.9, 1.0)


def say_findings(findings: Findings) -> None:
    console.say(f"{findings.headline}\n{findings.basis}\n")
    console.say_table(findings.score_rows())
    curve = findings.metrics.error_curve
    points = curve[np.unique(np.searchsorted(curve[:, 0], np.array(_SHARES_SHOWN) - 1e-9))]
    console.say()
    console.say_table(
        [
            ["Most confident share", *(f"{share:.0%}" for share in points[:, 0])],
            ["Error among them", *map(percent, points[:, 1])],
        ]
    )
    console.say(
        "\n".join(["", *findings.consequences, findings.promise, *findings.broken_promises])
    )


def write_findings(findings: Findings, report: Path | None, suspects: Path | None) -> None:
    if report is not None:
        from polytome.report.page import write_report

        write_report(findings, report)
    if suspects is not None:
        cases = findings.suspects
        columns = {findings.item_key: text_series(case.item for case in cases)}
        columns["label"] = text_series(case.label for case in cases)
        columns["prediction"] = text_series(case.prediction for case in cases)
        columns["confidence"] = pl.Series([case.confidence for case in cases], dtype=pl.Float32)
        columns["label_probability"] = pl.Series(
            [case.label_probability for case in cases], dtype=pl.Float32
        )
        with csv_writer(suspects) as writer:
            writer.write(pl.DataFrame(columns))
