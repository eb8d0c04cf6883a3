"""What a model did on some labelled items."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from polytome.data.labels import match_labels
from polytome.data.table import Table
from polytome.decisions import breaches, metrics
from polytome.decisions.policy import percent
from polytome.decisions.tally import Tally
from polytome.decisions.thresholds import Scores
from polytome.errors import InputError
from polytome.explain import Explainer, Item
from polytome.model.display import Rows, card
from polytome.model.fitted import Model
from polytome.model.wording import amount, promise_in_words
from polytome.report.cases import Case, WrongAnswers
from polytome.report.importance import column_importance

_CONFUSIONS_SHOWN = 10
_EXPLAINED, _EXPLAINED_COLUMNS = 6, 2000
"""A wide table's mistakes take longer, so fewer are explained."""
_FOLDS_WIDENING = 1.5
"""Folds share their training items, so their scores vary more than independent items' would."""
_SCORES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "ece": "Calibration error",
}


class Findings:
    """Fed with `add`, a batch at a time, before anything is asked of it."""

    def __init__(self, model: Model, out_of_fold: bool = False):
        self.model, self.out_of_fold = model, out_of_fold
        self.are_chosen = False
        """Whether a model chose all the items, so that they test no promise."""
        self.tally = self._with_chosen = Tally(len(model.classes))
        self.notes = list(model.notes if out_of_fold else model.promise.notes)
        self._wrong = WrongAnswers(model.classes)
        self._sample: Table | None = None

    def add(
        self, items: Table, scores: Scores, labels: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Returns the labels that the model lacks."""
        self._sample = items if self._sample is None else self._sample
        codes = match_labels(labels, self.model.classes)
        answers = self.model.promise.thresholds.decide(scores)
        self._wrong.add(self._with_chosen.add(answers, codes, units), items, labels)
        return labels[codes < 0]

    def add_chosen(
        self, items: Table, scores: Scores, labels: np.ndarray, units: np.ndarray
    ) -> None:
        """Last of all. These can be mistakes and suspects, but count in no figure."""
        self._with_chosen = copy.deepcopy(self.tally)
        self.add(items, scores, labels, units)

    @functools.cached_property
    def metrics(self) -> metrics.Metrics:
        widening = _FOLDS_WIDENING if self.out_of_fold else 1
        return metrics.measure(self.tally, self.model.classes.tolist(), self.model.policy, widening)

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        """Each column's effect; or, where items are files, each set of features' share."""
        if self.model.schema.reads_files or self._sample is None:
            return dict(self.model.training.feature_shares)
        return column_importance(self.model, self._sample)

    @functools.cached_property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The commonest, each as the true class, the predicted one and a count."""
        counts, names = self.metrics.confusion.copy(), self.model.classes
        np.fill_diagonal(counts, 0)
        worst = np.argsort(-counts, axis=None, kind="stable")[:_CONFUSIONS_SHOWN]
        pairs = zip(*np.unravel_index(worst, counts.shape), strict=True)
        return [(names[a], names[b], counts[a, b]) for a, b in pairs if counts[a, b]]

    @functools.cached_property
    def broken_promises(self) -> list[str]:
        if self.out_of_fold or self.are_chosen:
            return []
        model = self.model
        return breaches.broken_promises(
            self.tally, model.promise, model.evidence, model.classes.tolist()
        )

    @functools.cached_property
    def mistakes(self) -> list[Case]:
        """The most confident wrong answers."""
        return self._wrong.surest()

    @functools.cached_property
    def explained_mistakes(self) -> list[Item]:
        """The first of those, each toward the class that it was taken for."""
        model, explainer, items = self.model, Explainer(self.model), list[Item]()
        count = max(min(_EXPLAINED, _EXPLAINED_COLUMNS // len(model.schema.columns)), 1)
        # A model of format 1 holds no rows to compare with, and there may be too few here.
        with contextlib.suppress(InputError):
            for case in self.mistakes[:count]:
                assert case.cells is not None
                target = list(map(str, model.classes)).index(case.prediction)
                if isinstance(
                    work := next(explainer.work(case.cells(), [target], self._sample)), str
                ):
                    break
                items.append(work())
        return items

    @functools.cached_property
    def suspects(self) -> list[Case]:
        """The labels that there is real evidence against, the most doubtful first."""
        return self._wrong.suspects(self._with_chosen)

    @property
    def item_key(self) -> str:
        """What a case's `item` is: a row or a file."""
        return "row" if self._sample is None else self._sample.item_names[0]

    @property
    def headline(self) -> str:
        m = self.metrics
        if m.accepted_error is None:
            return (
                "Sorts nothing alone: a person should look at every item. "
                f"Its best guess is right {percent(m.accuracy)} of the time."
            )
        wrong = f"{'an estimated ' * self.out_of_fold}{percent(m.accepted_error)} wrong"
        return (
            f"Sorts {percent(m.accepted)} alone, with {wrong}. "
            f"A person looks at the rest: "
            f"{percent(m.unsure)} unsure and {percent(m.unknown)} unknown."
        )

    @property
    def basis(self) -> str:
        if self.out_of_fold:
            mix = "" if self.model.policy.class_mix is None else ", drawn in the stated mix"
            return f"Estimated by cross-validation, on {self.metrics.items:,} held-out items{mix}."
        return f"Measured on {self.metrics.items:,} labelled items."

    @property
    def promise(self) -> str:
        return promise_in_words(self.model)

    def score_rows(self) -> list[tuple[str, str, str]]:
        """Each score's name, value and 95% interval, as text."""
        rows = []
        for name, title in _SCORES.items():
            form = "{:.2%}" if name.endswith("accuracy") else "{:.4f}"
            ends = " to ".join(map(form.format, self.metrics.intervals[name] or ()))
            rows.append((title, form.format(getattr(self.metrics, name)), ends))
        return rows

    @property
    def consequences(self) -> list[str]:
        """The class that is missed most, and the cost."""
        m, sentences = self.metrics, []
        worst = max(m.per_class, key=lambda c: c.missed / max(c.count, 1))
        if worst.missed:
            sentences.append(
                f"The class that is missed most is {worst.name!r}: {worst.missed:,} of its "
                f"{worst.count:,} items ({percent(worst.missed / worst.count)}) are accepted as "
                "another class."
            )
        if m.in_stated_mix and m.in_stated_mix[1] is not None and not self.out_of_fold:
            share, error = percent(m.in_stated_mix[0]), percent(m.in_stated_mix[1])
            sentences.append(f"In the stated mix, {share} would be accepted, with {error} wrong.")
        if m.cost is not None:
            looking = m.cost_of_looking
            against = (
                ", if none is looked at"
                if looking is None
                else f", against {amount(looking)} for looking at every one"
            )
            sentences.append(f"The cost is {amount(m.cost)} for each item{against}.")
        return sentences

    def as_json(self) -> dict[str, Any]:
        def cases(some: Sequence[Case]) -> list[dict[str, Any]]:
            return [
                {k: v for k, v in vars(case).items() if k not in ("photo", "cells")}
                for case in some
            ]

        def records(array: np.ndarray, *names: str) -> list[dict[str, float | None]]:
            rows = array.astype(object)
            rows[np.isnan(array)] = None
            return [dict(zip(names, row, strict=True)) for row in rows.tolist()]

        m, curves = self.metrics, self.model.training.curves
        return dataclasses.asdict(m) | {
            "summary": self.headline,
            "basis": "estimated" if self.out_of_fold else "measured",
            "promise": self.promise,
            "promise_basis": self.model.evidence.basis,
            "broken_promises": self.broken_promises,
            "classes": self.model.classes.tolist(),
            "confusion": m.confusion.tolist(),
            "reliability": records(m.reliability, "confidence", "accuracy", "items"),
            "error_curve": records(m.error_curve, "accepted", "error"),
            "training_curves": {
                n: records(c, "step", "training", "held_out") for n, c in curves.items()
            },
            "importance": self.importance,
            "worst_mistakes": cases(self.mistakes),
            "suspect_labels": cases(self.suspects[:1000]),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return f"{self.headline} {self.basis}"

    def _repr_html_(self) -> str:
        weakest = sorted(self.metrics.per_class, key=lambda c: 2 if c.f1 is None else c.f1)
        classes = [
            (
                c.name,
                c.count,
                "" if c.recall is None else percent(c.recall),
                c.missed,
                c.accepted,
                c.accepted_wrong,
            )
            for c in weakest
        ]
        tables: dict[tuple[str, ...], Rows] = {
            ("Score", "Value", "95% interval"): self.score_rows(),
            ("Class", "Items", "Found", "Missed", "Accepted as it", "Wrongly"): classes,
            ("True class", "Taken for", "Items"): self.confusions,
        }
        sentences = (f"{self.basis} {self.promise}", *self.consequences, *self.broken_promises)
        return card(self.headline, sentences, tables, self.notes)
