"""The options that several commands share. Nothing heavy is imported here."""

import itertools
import re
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
_SEVERAL_RATES = r"([^,=]+=[\d.]+%?,)+[^,=]+=[\d.]+%?"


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
Unlabelled = Annotated[
    Path, typer.Argument(metavar="DATA", help="A table, an image, a folder tree, or - for a pipe.")
]
ModelOutput = Annotated[Path, option(None, "The model file to write.", "-o", "--output")]
Json = Annotated[bool, option(None, "Print one JSON object.", "--json")]
Report = Annotated[Path | None, option("Findings", "Write a self-contained HTML report here.")]
Suspects = Annotated[Path | None, option("Findings", "Write the disputed labels here, as CSV.")]
Target = Annotated[str | None, option("Columns", "The label column.", metavar="COL")]
Weight = Annotated[
    str | None, option("Columns", "The column that says how much each row counts.", metavar="COL")
]
Group = Annotated[
    str | None,
    option("Columns", "Rows with one value are related, as a patient's are.", metavar="COL"),
]
Cluster = Annotated[
    str | None, option("Scale", "Use Ray: local, auto or HOST:PORT.", metavar="ADDRESS")
]
Host = Annotated[str, option(None, "Beyond loopback, POLYTOME_TOKEN must be set.")]
Port = Annotated[int, option(None, "8000 by default; 0 picks a free one.", min=0, max=65535)]

_POLICY = "Policy"
MaxError = Annotated[
    list[str] | None,
    option(
        _POLICY,
        "The error allowed among accepted items: 0.05, or lemon=0.01 for one class. Repeatable.",
        metavar="RATE",
    ),
]
MaxMiss = Annotated[
    list[str] | None,
    option(
        _POLICY,
        "The share of a class that may be accepted as another: 0.1, or crack=0.02. Repeatable.",
        metavar="RATE",
    ),
]
Costs = Annotated[
    Path | None,
    option(
        _POLICY,
        "A table of prices: true classes down; chosen ones, and look, across.",
        metavar="FILE",
    ),
]
ClassMix = Annotated[
    list[str] | None,
    option(_POLICY, "A class's share on the line: good=0.95. Repeatable.", metavar="CLASS=SHARE"),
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


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """No output may be named like what an input folder holds, so none can overwrite it."""
    console.leave_standard_output(1 in map(atomic.descriptor, filter(None, outputs)))
    for path in itertools.filterfalse(atomic.is_stream, filter(None, outputs)):
        if (suffix := path.resolve().suffix.lower()) in _INPUT_SUFFIXES:
            raise InputError(f"Polytome writes no {suffix} files. Choose another name than {path}.")
    atomic.check_outputs(outputs, [path for path in inputs if path])


def read_options(given: dict[str, Any]) -> ReadOptions:
    """From a command's arguments by name."""
    return ReadOptions.checked(**{name: given[name] for name in ReadOptions.__annotations__})


def _rates(name: str, texts: Sequence[str] | None) -> Any:
    """One rate; or rates by class, with None for the rest. Commas may join several."""
    rates: dict[str | None, float] = {}
    for whole in texts or ():
        for text in whole.split(",") if re.fullmatch(_SEVERAL_RATES, whole) else [whole]:
            label, named, rate = text.rpartition("=")
            try:
                share = float(rate[:-1]) / 100 if rate.endswith("%") else float(rate)
            except ValueError:
                raise InputError(
                    f"{name} must be like 0.05, 5% or CLASS=0.05, not {text!r}."
                ) from None
            rates[label.strip() if named else None] = share
    return rates[None] if list(rates) == [None] else rates or None


def policy_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The policy options that were given, by the estimators' names for them."""
    plain = ("coverage", "per_class_coverage", "unknown_rate", "costs")
    settings = {name: given.get(name) for name in plain}
    settings |= {name: _rates(name, given[name]) for name in ("max_error", "max_miss", "class_mix")}
    return {name: value for name, value in settings.items() if value is not None}
