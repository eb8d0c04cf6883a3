"""Prediction sets, novelty and suspect labels. Nothing here is timed."""

import copy
import warnings

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import polytome
from benchmarks.harness import print_table
from benchmarks.workers.shared import load_photos, load_table
from polytome import report

TABLES = ("vehicle", "winequality", "satellite", "letter")
COVERAGES = (0.9, 0.99)
FOREIGN = ("avocado", "banana", "kiwi", "mango", "peach")


def _figures(sets, y):
    return np.ravel([(each[np.arange(len(y)), y].mean(), each.sum(axis=1).mean()) for each in sets])


def _split(run, X, y, seed):
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, test_size=0.25, random_state=seed)
    model = polytome.Classifier(random_state=seed).fit(X, y)
    sets = [model.predict_set(X_test, coverage) for coverage in COVERAGES]
    X_fit, X_held, y_fit, y_held = train_test_split(
        X, y, stratify=y, test_size=0.25, random_state=seed
    )
    path = run.scratch / "split.npz"
    np.savez(path, X_fit=X_fit, y_fit=y_fit, X_held=X_held, y_held=y_held, X_test=X_test)
    peer = run.call("trees", "trees.conformal_sets", arrays=path, coverages=COVERAGES)
    return _figures(sets, y_test), _figures(peer["sets"].transpose(2, 0, 1), y_test)


def sets(run):
    warnings.simplefilter("ignore")
    rows = []
    for table in TABLES[: 1 if run.quick else None]:
        X, y, X_test, y_test = load_table(run.data / "tables" / table)
        X, y = np.vstack([X, X_test]), np.concatenate([y, y_test])
        means = np.mean([_split(run, X, y, seed) for seed in range(2 if run.quick else 10)], axis=0)
        for name, own in zip(("`Classifier`", "CatBoost, MAPIE"), means, strict=True):
            rows.append([table, name, *(f"{v:.3f}" for v in own)])
    header = [
        f"{what} at {coverage}" for coverage in COVERAGES for what in ("Coverage", "Set size")
    ]
    print_table("Sets", ["Table", "Model", *header], rows)


def _promises(model, paths, y):
    outputs = model.outputs(paths)
    accepted, wrong = outputs.decision == 0, outputs.probabilities.argmax(axis=1) != y
    covered = outputs.candidates[np.arange(len(y)), y]
    return (
        accepted.mean(),
        wrong[accepted].sum() / max(accepted.sum(), 1),
        covered.mean(),
        (outputs.decision == 2).mean(),
    )


def _shifted_shop(images, splits):
    model = polytome.ImageClassifier(random_state=0).fit(*load_photos(images / "shop-fruit/train"))
    paths, y = load_photos(images / "shop-fruit/test")
    halves = [
        train_test_split(paths, y, test_size=0.5, random_state=seed) for seed in range(splits)
    ]
    after = np.array(
        [_promises(copy.copy(model).calibrate(a, y_a), b, y_b) for a, b, y_a, y_b in halves]
    )
    rows = [
        ["From folds, on the whole test set", *(f"{v:.1%}" for v in _promises(model, paths, y))],
        [
            f"Calibrated on half, on the other half (mean of {splits} splits)",
            *(f"{v:.1%}" for v in after.mean(axis=0)),
        ],
        [
            "Splits that miss the limit",
            "",
            *(int(n.sum()) for n in (after[:, 1] > 0.05, after[:, 2] < 0.9, after[:, 3] > 0.01)),
        ],
    ]
    header = ["Thresholds", "Accepted", "Their error (limit 5%)", "Coverage (90%)", "Unknown (1%)"]
    print_table("Promises on shop-fruit", header, rows)


def _novelty(images, name, foreign):
    model = polytome.ImageClassifier(random_state=0).fit(*load_photos(images / name / "train"))
    ordinary = load_photos(images / name / "test")[0]
    dimmer = [Image.open(path).point(lambda level: round(0.8 * level)) for path in ordinary]
    outputs = [model.outputs(photos) for photos in (foreign, ordinary, dimmer)]
    truth = np.repeat([1, 0], [len(foreign), len(ordinary)])
    auroc = roc_auc_score(truth, np.concatenate([each.novelty for each in outputs[:2]]))
    return [name, f"{auroc:.3f}", *(f"{(each.decision == 2).mean():.1%}" for each in outputs)]


def photos(run):
    warnings.simplefilter("ignore")
    images = run.data / "images"
    shop = [p for p in load_photos(images / "shop-fruit/test")[0] if p.parent.name in FOREIGN]
    rows = [
        _novelty(images, "belt-citrus", load_photos(images / "belt-citrus/other")[0]),
        _novelty(images, "shop-citrus", shop),
    ]
    header = ["Trained on", "AUROC", "Other fruit unknown", "Test photos unknown", "20% dimmer"]
    print_table("Novelty", header, rows)
    _shifted_shop(images, 1 if run.quick else 5)


def foreign_fruit(run):
    images, rows = run.data / "images", []
    for seed in range(run.seeds):
        shares = run.call(None, "ours.foreign_fruit", run.empty_cache(), images=images, seed=seed)
        rows.append([shares[name] for name in ("accepted", "unknown", "citrus_unknown")])
    header = ["Other fruit accepted", "Other fruit unknown", "Citrus unknown"]
    print_table("A citrus sorter", header, [[f"{each:.1%}" for each in np.mean(rows, axis=0)]])


def suspect_labels(run):
    """Flip 5% of letter's labels to the class that a clean model most confuses theirs with."""
    X, y, _, _ = load_table(run.data / "tables" / "letter")
    folded = polytome.Classifier(random_state=0).fit(X, y).out_of_fold_
    confusion = np.eye(y.max() + 1)[folded.labels].T @ folded.probabilities
    np.fill_diagonal(confusion, 0)
    flipped = np.random.default_rng(0).permutation(len(y)) < 0.05 * len(y)
    noisy = np.where(flipped, confusion.argmax(axis=1)[y], y)
    suspects = report.out_of_fold(polytome.Classifier(random_state=0).fit(X, noisy), X).suspects
    listed = flipped[[case.item - 1 for case in suspects]]
    row = [flipped.sum(), len(listed), listed.sum()]
    print_table("Suspect labels on letter", ["Labels flipped", "Listed", "Both"], [row])
