"""Tables: the default model beside boosted trees, and a single GP beside GPyTorch."""

import numpy as np

from benchmarks.harness import print_table, scores

TABLES = (
    *("glass", "penguins", "vehicle", "vowel", "soybean", "car", "segment", "dna"),
    *("winequality", "satellite", "drybean", "letter", "shuttle"),
)
QUICK_TABLES = ("penguins", "vehicle", "segment")
# The peer's inducing points, and its seconds, by which its log loss has nearly stopped falling.
GP_BUDGETS = {"vehicle": (100, 30), "satellite": (200, 60), "letter": (500, 120)}


def _ours(run, tables, **settings):
    results = {table: [] for table in tables}
    for seed in range(1 if run.quick else 3):
        cache = run.empty_cache()
        for table in tables:
            folder = run.data / "tables" / table
            result = run.call(None, "ours.table", cache, folder=folder, seed=seed, **settings)
            results[table].append(result)
    return np.array([scores(results[table]) for table in tables])


def _report(title, tables, figures, reference):
    base = figures[reference]

    def ratio(ours, column, floor):
        return np.exp(np.log((ours[:, column] + floor) / (base[:, column] + floor)).mean())

    rows = [
        [
            table,
            *(
                f"{f[i, 0]:.4f} / {f[i, 1]:.1f} / {f[i, 2] / base[i, 2]:.2f}"
                for f in figures.values()
            ),
        ]
        for i, table in enumerate(tables)
    ]
    totals = (
        f"**{ratio(f, 0, 0.02):.3f} / {ratio(f, 1, 0.5):.2f} / "
        f"{f[:, 2].sum() / base[:, 2].sum():.3f}**"
        for f in figures.values()
    )
    rows.append([f"**All, as ratios to {reference}**", *totals])
    rows.append(["Highest peak memory, GiB", *(f"{f[:, 3].max():.2f}" for f in figures.values())])
    print_table(f"{title}: log loss / error % / time over {reference}'s", ["Table", *figures], rows)


def default_models(run):
    tables = QUICK_TABLES if run.quick else TABLES
    figures = {"`Classifier`": _ours(run, tables, model="Classifier")}
    for peer in ("CatBoost", "LightGBM"):
        calls = (
            run.call("trees", f"trees.{peer.lower()}", folder=run.data / "tables" / t)
            for t in tables
        )
        figures[peer] = np.array([scores([result]) for result in calls])
    _report("Default models", tables, figures, "CatBoost")


def single_gps(run):
    tables = list(GP_BUDGETS)[: 1 if run.quick else None]
    peer = [
        run.call("torch", "torch_gp.table", folder=run.data / "tables" / t, budget=GP_BUDGETS[t])
        for t in tables
    ]
    figures = {
        "`GPClassifier(folds=1)`": _ours(run, tables, model="GPClassifier", folds=1),
        "GPyTorch": np.array([scores([result]) for result in peer]),
    }
    _report("A single GP", tables, figures, "GPyTorch")
