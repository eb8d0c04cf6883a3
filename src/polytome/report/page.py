"""The report: one HTML file with no scripts and no outside assets."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from polytome import atomic
from polytome.data.images import ImageFormat, Images, read_image
from polytome.decisions.policy import percent
from polytome.errors import InputError
from polytome.report import plots
from polytome.report.cases import CASES_SHOWN, Case
from polytome.report.findings import Findings
from polytome.report.wording import inputs_in_words, members_in_words

_THUMBNAIL = ImageFormat(128, "crop")
_CONFUSIONS_SHOWN = 10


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
    if not isinstance(findings.items, Images):
        return None
    content = io.BytesIO()
    try:
        pixels = read_image(findings.items.items[case.position], _THUMBNAIL)
    except InputError:
        return None
    Image.fromarray(pixels).save(content, "JPEG", quality=80)
    return _data_url("jpeg", content)


def _confusions(findings: Findings) -> list[tuple[str, str, int]]:
    counts, names = findings.metrics.confusion.copy(), findings.fitted.classes
    np.fill_diagonal(counts, 0)
    worst = np.argsort(-counts, axis=None, kind="stable")[:_CONFUSIONS_SHOWN]
    pairs = zip(*np.unravel_index(worst, counts.shape), strict=True)
    return [
        (names[true], names[said], counts[true, said]) for true, said in pairs if counts[true, said]
    ]


def write_report(findings: Findings, path: str | Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("polytome.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda share: (
        "\N{EN DASH}" if share is None else percent(share)
    )
    page = environment.get_template("report.html").render(
        findings=findings,
        m=findings.metrics,
        trained_on=inputs_in_words(findings.fitted),
        members=members_in_words(findings.fitted),
        has_curves=any(map(len, findings.fitted.training.curves.values())),
        confusions=_confusions(findings),
        suspects=findings.suspects[:CASES_SHOWN],
        picture=lambda name: _picture(getattr(plots, f"plot_{name}"), findings),
        thumbnail=lambda case: _thumbnail(findings, case),
        are_images=isinstance(findings.items, Images),
    )
    with atomic.replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
