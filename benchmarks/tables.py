"""Tables: our models beside boosted trees and networks, and a single GP beside other GPs."""

import numpy as np

from benchmarks.harness import geometric_ratio, print_table, scores

TABLES = (
    *("glass", "penguins", "vehicle", "vowel", "soybean", "car", "segment", "dna"),
    *("winequality", "satellite", "drybean", "letter", "shuttle"),
)
FURTHER_TABLES = ("steel", "yeast", "obesity", "fars", "covertype50k")
QUICK_TABLES = ("penguins", "vehicle", "segment")
PEERS = {
    "CatBoost": ("trees", "trees.catboost"),
    "LightGBM": ("trees", "trees.lightgbm"),
    "RealMLP": ("realmlp", "realmlp.table"),
    "scikit-learn MLP": ("trees", "sklearn_mlp.table"),
}
# The peer's inducing points, and its seconds, by which its log loss has nearly stopped falling.
GP_BUDGETS = {"vehicle": (100, 30), "satellite": (200, 60), "letter": (500, 120)}


def _ours(run, tables, **settings):
    results = {table: [] for table in tables}
    for seed in range(run.seeds):
        cache = run.empty_cache()
        for table in tables:
            folder = run.data / "tables" / table
            result = run.call(None, "ours.table", cache, folder=folder, seed=seed, **settings)
            results[table].append(result)
    return np.array([scores(results[table]) for table in tables])


def _report(title, tables, figures, reference):
    base = figures[reference]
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
    for count in sorted({min(len(TABLES), len(tables)), len(tables)}):
        totals = (
            "**{:.3f} / {:.2f} / {:.2f}**".format(
                *map(
                    geometric_ratio,
                    f[:count, :3].T,
                    base[:count, :3].T,
                    (0.02, 0.5, 0),
                    strict=True,
                )
            )
            for f in figures.values()
        )
        which = "All" if count == len(tables) else f"The first {count}"
        rows.append([f"**{which}, as ratios to {reference}**", *totals])
    rows.append(["Highest peak memory, GiB", *(f"{f[:, 3].max():.2f}" for f in figures.values())])
    print_table(f"{title}: log loss / error % / time over {reference}'s", ["Table", *figures], rows)


def _peer(run, tables, environment, function):
    results = (run.call(environment, function, folder=run.data / "tables" / t) for t in tables)
    return np.array([scores([result]) for result in results])


def _compared(run, title, models, peers, tables=TABLES):
    tables = QUICK_TABLES if run.quick else tables
    figures = {f"`{model}`": _ours(run, tables, model=model) for model in models}
    figures |= {name: _peer(run, tables, *PEERS[name]) for name in peers}
    _report(title, tables, figures, "CatBoost")


def default_model(run):
    _compared(
        run, "The default model", ["Classifier"], ["CatBoost", "LightGBM"], TABLES + FURTHER_TABLES
    )


def families(run):
    peers = ["CatBoost", "RealMLP", "scikit-learn MLP"]
    _compared(run, "Each family alone", ["MLPClassifier", "GPClassifier"], peers)


def single_gps(run):
    tables = list(GP_BUDGETS)[: 1 if run.quick else None]

    def peer(environment, function, **settings):
        cases = ({"folder": run.data / "tables" / t, "budget": GP_BUDGETS[t]} for t in tables)
        return np.array([scores([run.call(environment, function, **c, **settings)]) for c in cases])

    figures = {
        "`GPClassifier(folds=1)`": _ours(run, tables, model="GPClassifier", folds=1),
        "GPyTorch": peer("torch", "torch_gp.table"),
        "GPflow, Adam": peer("gpflow", "gpflow_gp.table", natural=False),
        "GPflow, natural gradients": peer("gpflow", "gpflow_gp.table", natural=True),
    }
    _report("A single GP", tables, figures, "GPyTorch")
