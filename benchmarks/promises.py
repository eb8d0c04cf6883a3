"""Whether the stated rates hold, by simulation; and the share accepted beside CatBoost's."""

import copy
import warnings

import numpy as np
from sklearn.metrics import log_loss

import polytome
from benchmarks import simulation
from benchmarks.harness import print_table
from benchmarks.simulation import DEFECTS, EVEN, SCORES, SKEWED, Line
from benchmarks.tables import QUICK_TABLES, TABLES
from benchmarks.workers.shared import load_table
from polytome import report
from polytome.decisions.evidence import Evidence
from polytome.decisions.policy import Policy
from polytome.decisions.promise import make_promise
from polytome.decisions.thresholds import ACCEPT, Scores

COSTS = np.array([[0, 2, 2, 0.5], [40, 0, 1, 0.5], [10, 1, 0, 0.5]])
BLANKED = ("penguins", "vehicle", "segment", "drybean")


def _percents(values):
    return [f"{value:.1%}" for value in values]


def _rates(runs):
    rows = [
        [name, *_percents(simulation.promise_rates(case, runs).values())]
        for name, case in simulation.CASES.items()
    ]
    header = ["Any limit fails (10%)", "Accepted", "Coverage (90%)", "Unknown (1%)", "False alarms"]
    print_table(f"Promises, in {runs:,} runs each", ["Labelled items", *header], rows)


def _out_of_fold_coverage(runs):
    line, random, found = Line(EVEN, 2.5), np.random.default_rng(0), []
    later = line.items(20_000, random)[:2]
    for seed in range(runs):
        X, y, _ = line.items(300, random)
        model = polytome.Classifier(random_state=seed).fit(X, y)
        truth = report.evaluate(model, *later).metrics
        found.append(simulation.covers(report.out_of_fold(model, X).metrics, truth))
    return np.mean(found, axis=0)


def _intervals(runs):
    rows = [
        [name, *_percents(simulation.interval_coverage(case, runs))]
        for name, case in simulation.INTERVAL_CASES.items()
    ]
    fits = runs // 10
    rows.append([f"from `fit`, 300 items ({fits} fits)", *_percents(_out_of_fold_coverage(fits))])
    print_table(f"Intervals that cover the truth, in {runs:,} runs", ["Items", *SCORES], rows)


def passing_as_good(n_rows, seed):
    """The shares of defects, and of good items."""
    line, random = Line(DEFECTS, 2.5), np.random.default_rng(seed)
    model = polytome.Classifier(random_state=seed).fit(*line.items(n_rows, random)[:2])
    X, y, _ = line.items(50_000, random)
    frame = model.predict_frame(X)
    passed = ((frame["decision"] == "accept") & (frame["prediction"] == 0)).to_numpy()
    return passed[y > 0].mean(), passed[y == 0].mean()


def over_the_best_possible(seed):
    """Log loss before and after calibrating on another mix, and then the cost with prices."""
    random, line = np.random.default_rng(seed), Line(SKEWED, 1.5)
    model = polytome.Classifier(random_state=seed).fit(*Line(EVEN, 1.5).items(1500, random)[:2])
    fresh, (X, y, _) = line.items(500, random)[:2], line.items(50_000, random)
    prices = {
        true: dict(zip((0, 1, 2, "look"), row, strict=True)) for true, row in enumerate(COSTS)
    }
    calibrated, best = copy.copy(model).calibrate(*fresh, costs=prices), line.probabilities(X)
    losses = [
        log_loss(y, each.predict_proba(X)) / log_loss(y, best) for each in (model, calibrated)
    ]
    least = COSTS[y, (best @ COSTS).argmin(axis=1)].mean()
    return *losses, report.evaluate(calibrated, X, y).metrics.cost / least


def _fitted(seeds):
    rows = []
    for n_rows in (1000, 3000, 5000, 10_000):
        defects, good = np.transpose([passing_as_good(n_rows, seed) for seed in range(seeds)])
        rows.append(
            [f"{n_rows:,}", *_percents([defects.mean(), defects.max(), good.mean(), good.min()])]
        )
    header = ["Training rows", "Defects", "At worst", "Good items", "At worst"]
    print_table(f"Two defects of 2%: passing as good, in {seeds} fits", header, rows)
    ratios = np.array([over_the_best_possible(seed) for seed in range(seeds)])
    rows = [
        [name, *(f"{v:.3f}" for v in how(ratios, axis=0))]
        for name, how in (("Mean", np.mean), ("Worst", np.max))
    ]
    header = ["", "Log loss before", "After `calibrate`", "Cost"]
    print_table(f"Another mix, over the best possible, in {seeds} fits", header, rows)


def simulated(run):
    warnings.simplefilter("ignore")
    _rates(100 if run.quick else 500)
    _intervals(100 if run.quick else 500)
    _fitted(2 if run.quick else 8)


def accepted(run):
    """The default limits, from five folds of CatBoost. It has no novelty, so ours is turned off."""
    warnings.simplefilter("ignore")
    rows = []
    for table in QUICK_TABLES if run.quick else TABLES:
        X, y, X_test, y_test = load_table(folder := run.data / "tables" / table)
        model = polytome.Classifier(unknown_rate=0, random_state=0).fit(X, y)
        ours = model.decide(X_test) == "accept", model.predict(X_test)
        peer = run.call("trees", "trees.catboost_folds", folder=folder)
        held, test = (Scores.complete(p, np.zeros(len(p))) for p in (peer["held"], peer["test"]))
        policy = Policy(unknown_rate=0)
        promise = make_promise(Evidence.of(held, y, units=peer["units"]), policy, model.classes_)
        answers = promise.thresholds.decide(test)
        row = [table]
        for taken, said in (ours, (answers.decision == ACCEPT, answers.prediction)):
            error = f" / {(said != y_test)[taken].mean():.1%}" if taken.any() else ""
            row.append(f"{taken.mean():.1%}{error}")
        rows.append(row)
    print_table("Accepted / their error", ["Table", "`Classifier`", "CatBoost"], rows)


def _blank_figures(model, X, y):
    outputs = model.outputs(X)
    wrong = (outputs.probabilities.argmax(axis=1) != y) & (outputs.decision == ACCEPT)
    return log_loss(y, outputs.probabilities), (outputs.decision == ACCEPT).mean(), wrong.mean()


def blanks(run):
    """Each of the three columns that matter most is blanked, and is left out of a second fit."""
    warnings.simplefilter("ignore")
    rows = []
    for table in BLANKED[: 1 if run.quick else None]:
        X, y, X_test, y_test = load_table(run.data / "tables" / table)
        model, figures = polytome.Classifier(random_state=0).fit(X, y), []
        for name in list(report.evaluate(model, X_test, y_test).importance)[:3]:
            refit = polytome.Classifier(ignore=name, random_state=0).fit(X, y)
            blanked = X_test.assign(**{name: None})
            figures.append([_blank_figures(each, blanked, y_test) for each in (model, refit)])
        means = [_blank_figures(model, X_test, y_test), *np.mean(figures, axis=0)]
        rows.append([table, *(f"{a:.3f} / {b:.1%} / {c / (b or 1):.1%}" for a, b, c in means)])
    header = ["Table", "Whole rows", "One column blank", "Refitted without it"]
    print_table("Blanks: log loss / accepted / their error", header, rows)
