"""Filling in an HTML page."""

import base64
from pathlib import Path
from typing import Any

from polytome.decisions.policy import percent
from polytome.runtime import atomic


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def rendered(template: str, **values: Any) -> str:
    """`template` is a path inside the package."""
    # Here, as every estimator imports this file and few runs write a page.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("polytome", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda share: (
        "\N{EN DASH}" if share is None else percent(share)
    )
    return environment.get_template(template).render(values)


def write_page(template: str, path: str | Path, **values: Any) -> None:
    page = rendered(template, **values)
    with atomic.replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
