"""The report: one HTML file with no scripts and no outside assets."""

import functools
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from polytome.explain.page import helpers, picture
from polytome.model.pages import data_url, write_page
from polytome.model.wording import inputs_in_words, members_in_words
from polytome.report import plots
from polytome.report.cases import CASES_SHOWN
from polytome.report.comparison import Comparison
from polytome.report.findings import Findings


def _picture(plot: Callable[[Findings], Figure], findings: Findings) -> str:
    content = io.BytesIO()
    # Text stays text, so the browser's fonts draw the scripts that Matplotlib's lack.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        plot(findings).savefig(content, format="svg", metadata={"Date": None})
    return data_url("svg+xml", content.getvalue())


def write_report(findings: Findings, path: str | Path) -> None:
    write_page(
        "report/report.html",
        path,
        findings=findings,
        m=findings.metrics,
        trained_on=inputs_in_words(findings.model),
        members=members_in_words(findings.model),
        has_curves=any(map(len, findings.model.training.curves.values())),
        confusions=findings.confusions,
        suspects=findings.suspects[:CASES_SHOWN],
        picture=lambda name: _picture(getattr(plots, f"plot_{name}"), findings),
        are_images=findings.model.schema.reads_files,
        **helpers(findings.model),
    )


def write_comparison(found: Comparison, path: str | Path, about: str = "") -> None:
    """`about` is a line that says which models and data these were."""
    frame = functools.partial(picture, found.levels)
    values = {"found": found, "about": about, "shown": CASES_SHOWN, "frame": frame}
    write_page("report/comparison.html", path, **values)
