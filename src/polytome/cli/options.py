"""The options that several commands share. Nothing heavy is imported here."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from polytome.cli import console
from polytome.data.folders import IMAGE_SUFFIXES, PARQUET_SUFFIXES
from polytome.data.options import ReadOptions
from polytome.errors import InputError
from polytome.runtime import atomic

_INPUT_SUFFIXES = (
    IMAGE_SUFFIXES | PARQUET_SUFFIXES | {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".gz"}
)


def option(panel: str | None, help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(
        *names, help=help_text, rich_help_panel=panel, show_default=False, **settings
    )


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `polytome fit`.")]
Labelled = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="Tables (CSV, Parquet, workbooks, JSON Lines), folders of Parquet files, "
        "or folders of class folders.",
    ),
]
ModelOutput = Annotated[Path, option(None, "The model file to write.", "-o", "--output")]
Json = Annotated[bool, option(None, "Print one JSON object.", "--json")]
Report = Annotated[Path | None, option("Findings", "Write a self-contained HTML report here.")]
Suspects = Annotated[Path | None, option("Findings", "Write the disputed labels here, as CSV.")]
Target = Annotated[str | None, option("Columns", "The label column.", metavar="COL")]
Weight = Annotated[
    str | None, option("Columns", "The column that says how much each row counts.", metavar="COL")
]
Cluster = Annotated[
    str | None, option("Scale", "Use Ray: local, auto or HOST:PORT.", metavar="ADDRESS")
]

_POLICY = "Policy"
MaxError = Annotated[
    list[str] | None,
    option(
        _POLICY,
        "The error allowed among accepted items: 0.05, or lemon=0.01 for one class. Repeatable.",
        metavar="RATE",
    ),
]
Coverage = Annotated[float | None, option(_POLICY, "How often the candidates hold the true class.")]
PerClassCoverage = Annotated[
    bool | None,
    option(_POLICY, "Hold the coverage for each class.", "--per-class-coverage/--overall-coverage"),
]
UnknownRate = Annotated[
    float | None, option(_POLICY, "The share of ordinary items that may be called unknown.")
]

_READING = "Reading tables"
Sheet = Annotated[str | None, option(_READING, "The sheet of a workbook.", metavar="NAME")]
Encoding = Annotated[str | None, option(_READING, "Such as cp1250. Detected by default.")]
Separator = Annotated[str | None, option(_READING, "One character, or `tab`. Detected by default.")]
HeaderRow = Annotated[
    int | None, option(_READING, "The header's line, or 0 for none.", min=0, max=10_000)
]
Decimal = Annotated[Literal["point", "comma"] | None, option(_READING, "The decimal mark.")]
DateOrder = Annotated[Literal["dmy", "mdy"] | None, option(_READING, "How to read 01/02/2024.")]
Missing = Annotated[
    list[str] | None,
    option(_READING, "A further word or number for a blank. The model keeps it.", metavar="WORD"),
]


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """No output may be named like what an input folder holds, so none can overwrite it."""
    console.leave_standard_output(1 in map(atomic.descriptor, filter(None, outputs)))
    for path in itertools.filterfalse(atomic.is_stream, filter(None, outputs)):
        if (suffix := path.resolve().suffix.lower()) in _INPUT_SUFFIXES:
            raise InputError(f"Polytome writes no {suffix} files. Choose another name than {path}.")
    atomic.check_outputs(outputs, inputs)


def read_options(given: dict[str, Any]) -> ReadOptions:
    """From a command's arguments by name."""
    return ReadOptions.checked(**{name: given[name] for name in ReadOptions.__annotations__})


def _rate(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise InputError(f"--max-error takes 0.05, 5% or CLASS=0.01, not {text!r}.") from None


def policy_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The policy options that were given, by the estimators' names for them."""
    settings = {name: given[name] for name in ("coverage", "per_class_coverage", "unknown_rate")}
    parts = [text.rpartition("=") for text in given["max_error"] or ()]
    errors = {name if named else None: _rate(rate) for name, named, rate in parts}
    settings["max_error"] = errors[None] if list(errors) == [None] else errors or None
    return {name: value for name, value in settings.items() if value is not None}
