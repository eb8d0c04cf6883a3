"""The labelling page's own loop, with a data set's labels answering."""

import dataclasses
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import polytome
from benchmarks.workers import shared
from polytome.labelling.app import open_session
from polytome.labelling.features import Described
from polytome.labelling.guesses import guess
from polytome.labelling.labels import Answer, Labels
from polytome.labelling.refitting import Refit, refit
from polytome.labelling.session import PAGE_ITEMS, Session
from polytome.report import compare, evaluate

_MANY_LABELS = 1000
_RARE_SHARE, _MOST_SEARCHED, _RARE_CLASSES = 0.01, 400, 4


class Pile:
    """A data set's training items, all looked at, with their labels hidden."""

    def __init__(self, folder):
        self.scratch = tempfile.TemporaryDirectory()
        here, data = Path(self.scratch.name), shared.part_of(folder, "train")
        if not data.is_dir():
            frame = pd.read_csv(data)
            self.truth = frame.pop("label").to_numpy(str)
            frame.to_csv(data := here / "pile.csv", index=False)
        session = open_session(data, here / "labels.csv", Refit())
        while session.read_more():
            pass
        self.pile, self.pool = session.labels.pile, Described.joined(session.parts)
        self.path, self.folder = session.labels.path, folder
        if data.is_dir():
            self.truth = np.array([Path(key).parent.name for key in self.pile.keys])

    def start(self, seed, n_labels, kept=None):
        """A new run with its own random order, and its first labels. It sees the `kept` items."""
        self.path.unlink()
        pile = dataclasses.replace(self.pile, keys=[f"{seed}/{key}" for key in self.pile.keys])
        self.session = Session(Labels(self.path, pile), None, None)
        self.session.is_reading = False
        rows = np.flatnonzero(np.ones(len(pile)) if kept is None else kept[self.pool.rows])
        self.session.parts = [self.pool.take(rows)]
        self.answer(self.random(n_labels) if kept is None else [])

    def answer(self, rows):
        labels = self.session.labels
        labels.answer([Answer(labels.pile.keys[row], str(self.truth[row])) for row in rows])

    def random(self, n=PAGE_ITEMS):
        return list(itertools.islice(self.session.labels.drawn(), n))

    def suggested(self, n=PAGE_ITEMS):
        self.session.propose()
        return self.session.proposals.rows[:n]

    def page(self, n):
        """The last is chosen before the others have been learned from, as the page never waits."""
        for _ in range(n // PAGE_ITEMS - 1):
            self.answer(self.session.next_rows())
        rows = self.session.next_rows()
        self.session.propose()
        return rows

    def margin(self, n=PAGE_ITEMS):
        """Plain margin sampling, by the same quick model."""
        pool, records = self.session.parts[0], self.session.labels.records
        known, others = (
            pool.take(np.flatnonzero(np.isin(pool.rows, list(records), invert=flag)))
            for flag in (False, True)
        )
        classes, codes = np.unique(self.truth[known.rows], return_inverse=True)
        priors = (np.zeros((len(own.rows), len(classes)), "f4") for own in (known, others))
        found = guess(known.places, codes, next(priors), others.places, next(priors))
        second, first = np.sort(np.pad(found.probabilities, ((0, 0), (1, 0))))[:, -2:].T
        return others.rows[np.argsort(first - second)[:n]].tolist()

    def label_up_to(self, n, strategy):
        step = PAGE_ITEMS * (1 if n < _MANY_LABELS else 4)
        while len(self.session.labels.records) < n:
            self.answer(getattr(self, strategy)(step))

    def fitted(self):
        """The saved model on the test items, and whether each of the page's intervals holds."""
        path = self.path.with_suffix(".polytome")
        said = refit(Refit(), self.path, path, bool(self.pile.photo_columns))
        test = polytome.read(shared.part_of(self.folder, "test"))
        m = evaluate(polytome.load(path), test, "label").metrics
        truths = m.accepted, m.accepted_error, m.accuracy
        ends = said.accepted_interval, said.error_interval, said.accuracy_interval
        holds = [
            np.nan if e is None or t is None else e[0] <= t <= e[1]
            for t, e in zip(truths, ends, strict=True)
        ]
        return [m.accuracy, m.accepted, *holds]


def efficiency(folder, first, n, seeds):
    pile, found = Pile(folder), {}
    for seed in range(seeds):
        for strategy in ("suggested", "margin", "page", "random"):
            pile.start(seed, first)
            pile.label_up_to(n * (1 + (strategy == "random")), strategy)
            found.setdefault(strategy, []).append(pile.fitted())
        pile.answer(pile.margin(max(40, n // 5)))
        found.setdefault("with_doubtful", []).append(pile.fitted())
    return found


def rare_class(folder, first, seeds):
    """Labels until one of a class is met, which is 1% of the pile and none of the first labels."""
    pile, needed = Pile(folder), []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        for name in random.permutation(np.unique(pile.truth))[:_RARE_CLASSES]:
            is_rare = pile.truth == name
            rare, common = (random.permutation(np.flatnonzero(own)) for own in (is_rare, ~is_rare))
            count = min(round(_RARE_SHARE * (len(common) - first)), len(rare))
            common = common[: first + round(count / _RARE_SHARE) - count]
            pile.start(seed, 0, np.isin(np.arange(len(is_rare)), [*common, *rare[:count]]))
            pile.answer(common[:first])
            seen = []
            while not is_rare[seen].any() and len(seen) < _MOST_SEARCHED:
                pile.answer(rows := pile.suggested())
                seen += rows
            place = np.argmax([*is_rare[seen], True]) + 1
            needed.append((place, (len(common) - first + count + 1) / (count + 1)))
    return {"needed": needed}


def waiting(folder, n_labels, n_items):
    """From a confirmed page to new suggestions. The photos' features are repeated, with noise."""
    pile, random = Pile(folder), np.random.default_rng(0)
    rows = np.resize(np.arange(len(pile.pile)), n_items)
    pool = pile.pool.take(np.argsort(pile.pool.rows)[rows])
    pool.places.vectors[:] += random.normal(0, 0.01, pool.places.vectors.shape)
    pile.pool, pile.truth = pool._replace(rows=np.arange(n_items)), pile.truth[rows]
    about = list(map(str, range(n_items))), [""] * n_items, np.zeros(n_items, bool)
    fields = dict(zip(("keys", "given", "chosen"), about, strict=True))
    pile.pile = dataclasses.replace(pile.pile, cells=pile.pile.cells[rows], **fields)
    pile.start(0, n_labels)
    times = []
    for _ in range(5):
        rows = pile.session.next_rows()
        times.append((shared.timed(pile.answer, rows), shared.timed(pile.session.propose)))
    return {"times": times}


def comparisons(folder, sizes, draws):
    """Verdicts between fits that differ only in their seed, and against a fit on a quarter."""
    X, y, X_test, y_test = shared.load_table(folder)
    models = [polytome.Classifier(random_state=seed).fit(X, y) for seed in range(4)]
    weak = polytome.Classifier(random_state=0).fit(X[::4], y[::4])
    pairs, random = list(itertools.permutations(models, 2)), np.random.default_rng(0)

    def differ(size, old, new):
        rows = random.permutation(len(y_test))[:size]
        verdict = compare(old, new, X_test.iloc[rows], y_test[rows]).verdict
        return verdict not in ("about the same", "too few items to tell")

    return {
        "equal": [[differ(n, *pairs[d % len(pairs)]) for d in range(draws)] for n in sizes],
        "weak": [[differ(n, weak, models[d % 4]) for d in range(draws // 4)] for n in sizes],
    }
