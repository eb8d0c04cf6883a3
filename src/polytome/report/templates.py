"""Filling in an HTML page."""

from pathlib import Path
from typing import Any

import jinja2

from polytome.decisions.policy import percent
from polytome.runtime import atomic


def write_page(template: str, path: str | Path, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("polytome.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda share: (
        "\N{EN DASH}" if share is None else percent(share)
    )
    page = environment.get_template(template).render(values)
    with atomic.replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
