"""How a notebook shows things: a few sentences and tables, in the notebook's own colours."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from polytome.model import wording
from polytome.model.fitted import Model

Rows = Sequence[Sequence[object]]
_MOST_ROWS = 30


def _cells(tag: str, row: Sequence[object]) -> str:
    return "".join(f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in row)


def _text(value: object) -> str:
    return escape(str(value).encode(errors="backslashreplace").decode())


def _table(header: Sequence[str], rows: Rows) -> str:
    body = "".join(f"<tr>{_cells('td', row)}</tr>" for row in rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        body += f'<tr><td colspan="{len(header)}">and {len(rows) - _MOST_ROWS:,} more</td></tr>'
    return f"<table><thead><tr>{_cells('th', header)}</tr></thead><tbody>{body}</tbody></table>"


def card(
    title: str,
    sentences: Iterable[str],
    tables: Mapping[tuple[str, ...], Rows],
    notes: Iterable[str] = (),
) -> str:
    """`tables` holds rows by their header."""
    parts = [f"<p><b>{_text(title)}</b></p>", *(f"<p>{_text(each)}</p>" for each in sentences)]
    beside = "".join(_table(header, rows) for header, rows in tables.items() if len(rows))
    style = "display:flex;flex-wrap:wrap;gap:0.5em 2em;align-items:start"
    parts += [f'<div style="{style}">{beside}</div>', *(f"<p>Note: {_text(n)}</p>" for n in notes)]
    # These classes keep MathJax from reading two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def model_card(model: Model) -> str:
    sentences = (
        f"Trained on {wording.inputs_in_words(model)}",
        f"It holds {wording.members_in_words(model)}. {wording.estimate_in_words(model)}",
        wording.promise_in_words(model),
    )
    tables: dict[tuple[str, ...], Rows] = {
        ("Class", "Items"): list(zip(model.classes, model.training.class_counts, strict=True)),
        ("Input", "Kind", "Read as"): wording.column_rows(model),
    }
    return card(model.settings.name, sentences, tables, model.notes)
