"""The report: one HTML file with no scripts and no outside assets."""

import base64
import dataclasses
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image

from polytome.data.images import read_image
from polytome.errors import InputError
from polytome.inputs.photo import Photo
from polytome.model.wording import inputs_in_words, members_in_words
from polytome.report import plots
from polytome.report.cases import CASES_SHOWN, Case
from polytome.report.findings import Findings
from polytome.report.templates import write_page

_THUMBNAIL_SIDE = 128


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _picture(plot: Callable[[Findings], Figure], findings: Findings) -> str:
    content = io.BytesIO()
    # Text stays text, so the browser's fonts draw the scripts that Matplotlib's lack.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        plot(findings).savefig(content, format="svg", metadata={"Date": None})
    return _data_url("svg+xml", content)


def _thumbnail(findings: Findings, case: Case) -> str | None:
    photo = next(each for each in findings.model.schema.columns if isinstance(each, Photo))
    content = io.BytesIO()
    try:
        pixels = read_image(case.photo, dataclasses.replace(photo.format, size=_THUMBNAIL_SIDE))
    except InputError:
        return None
    Image.fromarray(pixels).save(content, "JPEG", quality=80)
    return _data_url("jpeg", content)


def write_report(findings: Findings, path: str | Path) -> None:
    write_page(
        "report.html",
        path,
        findings=findings,
        m=findings.metrics,
        trained_on=inputs_in_words(findings.model),
        members=members_in_words(findings.model),
        has_curves=any(map(len, findings.model.training.curves.values())),
        confusions=findings.confusions,
        suspects=findings.suspects[:CASES_SHOWN],
        picture=lambda name: _picture(getattr(plots, f"plot_{name}"), findings),
        thumbnail=lambda case: _thumbnail(findings, case),
        are_images=findings.model.schema.reads_files,
    )
