"""`polytome explain`."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from polytome.cli import console
from polytome.cli.loading import LabelledPaths, load_classifier
from polytome.data.csv_writer import csv_writer
from polytome.data.options import ReadOptions
from polytome.data.paths import are_images, read_unlabelled
from polytome.data.table import Table
from polytome.decisions.thresholds import ACCEPT
from polytome.errors import InputError, counted
from polytome.explain import Explainer, Explanation, Item
from polytome.explain.item import in_words
from polytome.model.fitted import Model
from polytome.model.scoring import Scoring

_ON_A_TERMINAL, _ON_A_PAGE = 10, 50
_WRITTEN_TOGETHER = 256


def _doubtful(model: Model, tables: Iterable[Table]) -> Iterator[Table]:
    for each in Scoring(model)(tables):
        yield each.items.take(np.flatnonzero((each.answers.decision != ACCEPT) | ~each.readable))


def _explained(
    explainer: Explainer, tables: Iterable[Table], problems: list[str]
) -> Iterator[Callable[[], Item]]:
    """Each readable item's work, not yet done."""
    said = set[str]()
    for table in tables:
        console.note(*(text for text in table.notes if text not in said))
        said.update(table.notes)
        for work in explainer.work(table):
            if isinstance(work, str):
                console.note(work)
                problems.append(work)
            else:
                yield work


def run(
    path: Path,
    data: Path,
    output: Path | None,
    training: list[Path] | None,
    target: str | None,
    doubtful: bool,
    limit: int | None,
    reading: ReadOptions,
) -> None:
    model = load_classifier(path)
    model.schema.check_source(images := are_images([data]), data)
    if target is not None and not training:
        raise InputError("--target names the label column of --training, so give that too.")
    is_page = output is not None and output.suffix.lower() in (".html", ".htm")
    limit = limit or (_ON_A_PAGE if is_page else None if output else _ON_A_TERMINAL)
    tables, key, done = read_unlabelled(data, reading), "file" if images else "row", 0
    with console.progress() as progress:
        labelled = LabelledPaths(training, reading, target, model) if training else None
        explainer = Explainer(model, labelled, None, progress)
        chosen, problems = _doubtful(model, tables) if doubtful else tables, list[str]()
        waiting = _explained(explainer, chosen, problems)

        def items() -> Iterator[Item]:
            nonlocal done
            for work in itertools.islice(waiting, limit):
                yield work()
                progress("Explaining", done := done + 1, 0)

        if output is None or is_page:
            explanation = Explanation(model, list(items()), key)
        else:
            with csv_writer(output) as writer:
                for some in itertools.batched(items(), _WRITTEN_TOGETHER, strict=False):
                    writer.write(Explanation(model, some, key).frame())
                if not done:
                    writer.write(Explanation(model, [], key).frame())
        has_more = next(waiting, None) is not None
    if output is None:
        console.say("\n\n".join(in_words(item, key) for item in explanation))
        console.note(*["The numbers are percentage points of probability."] * bool(done))
    elif is_page:
        explanation.write_page(output, has_more, len(problems))
    found = counted(done, "doubtful item" if doubtful else "item")
    found = f"the first {found}. --limit shows more" if has_more else found
    console.note(*explainer.remarks.notes, f"Explained {found}.")
