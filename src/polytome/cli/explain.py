"""`polytome explain`."""

import itertools
import sys
from collections.abc import Iterable, Iterator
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
    limit = limit or (_ON_A_PAGE if is_page else sys.maxsize if output else _ON_A_TERMINAL)
    tables, key, total = read_unlabelled(data, reading), "file" if images else "row", 0
    with console.progress() as progress:
        labelled = LabelledPaths(training, reading, target, model) if training else None
        explainer = Explainer(model, labelled, None, progress)

        def explained() -> Iterator[Item]:
            nonlocal total
            done, said = 0, set[str]()
            for table in _doubtful(model, tables) if doubtful else tables:
                console.note(*(text for text in table.notes if text not in said))
                said.update(table.notes)
                total += len(table)
                for item in explainer.items(table) if done < limit else ():
                    if isinstance(item, str):
                        console.note(item)
                        total -= 1
                        continue
                    yield item
                    progress("Explaining", done := done + 1, 0 if doubtful else min(total, limit))
                    if done == limit:
                        break

        if output is None or is_page:
            items = list(explained())
        else:
            with csv_writer(output) as writer:
                for some in itertools.batched(explained(), _WRITTEN_TOGETHER, strict=False):
                    writer.write(Explanation(model, some, key).frame())
    if output is None:
        console.say("\n\n".join(in_words(item, key) for item in items))
        console.note(*["The numbers are percentage points of probability."] * bool(items))
    elif is_page:
        Explanation(model, items, key).write_page(output, total)
    found = counted(total, "doubtful item" if doubtful else "item")
    more = f"the first {limit:,} of {found}. --limit shows more"
    console.note(*explainer.remarks.notes, f"Explained {more if total > limit else found}.")
