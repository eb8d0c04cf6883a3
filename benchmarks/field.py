"""Tables and photos as working people have them, through the command line, beside their peers."""

import json
import sys
from dataclasses import dataclass

import numpy as np

from benchmarks.harness import (
    ENVIRONMENTS,
    ROOT,
    error_percent,
    geometric_ratio,
    log_loss,
    print_table,
    scores,
)

TABLES = (
    *("thyroid", "khan_genes", "gas_sensors", "wine_variety", "water_pumps", "loan_grade"),
    *("bike_demand", "flight_delay", "steel_load", "product_titles", "banking77"),
)
PHOTOS = (
    *("magnetic_tiles", "coffee_leaves", "blood_cells", "steel_defects", "trashnet"),
    *("shop-citrus", "shop-fruit", "belt-citrus"),
)
QUICK = ("thyroid", "khan_genes", "wine_variety", "blood_cells", "shop-citrus")
TEXT_COLUMNS = {"wine_variety": "description", "product_titles": "title", "banking77": "text"}
TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STORE = ROOT / "peer_scores.json"


@dataclass(frozen=True)
class Peer:
    environment: str
    function: str
    settings: dict[str, dict]
    """The function's arguments, for each set that the peer is run on."""
    revision: int = 1
    """Raise this when the function's recipe changes, so that its stored scores lapse."""

    def recipe(self, name):
        settings = (f"{key}={value}" for key, value in self.settings[name].items())
        packages = ENVIRONMENTS[self.environment]
        return " ".join([self.function, f"revision={self.revision}", *settings, *packages])


def _finetuned(name):
    settings = {"name": name, "epochs": 8}
    return Peer("vision", "torch_images.finetune", dict.fromkeys(PHOTOS, settings))


TABLE_PEERS = {
    "AutoGluon, 60 s": Peer(
        "autogluon", "raw_tables.autogluon", {name: {"seconds": 60} for name in TABLES}
    ),
    "skrub": Peer("skrub", "raw_tables.skrub", {name: {} for name in TABLES}),
    "TF-IDF, text alone": Peer(
        "skrub", "raw_tables.tfidf", {name: {"column": c} for name, c in TEXT_COLUMNS.items()}
    ),
}
PHOTO_PEERS = {
    "Linear layer on DINOv2": Peer("vision", "torch_images.linear", {name: {} for name in PHOTOS}),
    "MobileNetV3": _finetuned("timm/mobilenetv3_large_100.ra_in1k"),
    "ResNet-18": _finetuned("timm/resnet18.a1_in1k"),
}


def _stored():
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def peer_figures(run, title, peer, folder):
    """Log loss, error and seconds, with NaN for what is not known. Fresh scores are stored."""
    if folder.name not in peer.settings:
        return np.nan, np.nan, np.nan
    recipe = peer.recipe(folder.name)
    if run.stored_peers:
        found = _stored().get(title, {}).get(recipe, {})
        return *found.get(folder.name, (np.nan, np.nan)), np.nan
    result = run.call(peer.environment, peer.function, folder=folder, **peer.settings[folder.name])
    loss, error, seconds, _ = scores([result])
    store = _stored()
    kept = store.setdefault(title, {}).setdefault(recipe, {})
    kept[folder.name] = round(loss, 5), round(error, 3)
    STORE.write_text(json.dumps(store, indent=2, sort_keys=True) + "\n")
    return loss, error, seconds


def _findings(name, result):
    """What `fit` estimated beside what `evaluate` measured, which must agree with `predict`."""
    estimated, measured = (json.loads(result[key]) for key in ("estimated", "measured"))
    figures = measured["items"], measured["log_loss"], 100 * (1 - measured["accuracy"])
    expected = len(result["labels"]), log_loss(result), error_percent(result)
    if not np.allclose(figures, expected, rtol=0, atol=1e-3):
        sys.exit(
            f"On {name}, evaluate's items, log loss and error % are {figures}, "
            f"but predict's are {expected}."
        )
    pairs = (
        f"{each['log_loss']:.3f} / {100 * each['accuracy']:.1f}" if each["items"] else ""
        for each in (estimated, measured)
    )
    shares = (measured[key] for key in ("balanced_accuracy", "accepted", "unknown"))
    return [name, *pairs, *(f"{100 * share:.1f}" for share in shares)]


def _ours(run, folders):
    results, findings = {folder: [] for folder in folders}, []
    for seed in range(run.seeds):
        cache = run.empty_cache()
        for folder in folders:
            arguments = {"folder": folder, "seed": seed, "evaluate": seed == 0}
            results[folder].append(
                run.call(None, "our_commands.fit_and_predict", cache, **arguments)
            )
            if seed == 0:
                findings.append(_findings(folder.name, results[folder][0]))
    return np.array([scores(each) for each in results.values()]), findings


def _cell(figures, digits=(3, 1, 2)):
    return " / ".join(
        f"{f:.{d}f}" for f, d in zip(figures, digits, strict=False) if not np.isnan(f)
    )


def _ratios(ours, peer):
    """Over the sets for which the peer has scores."""
    if not (known := ~np.isnan(peer[:, 0])).any():
        return ""
    columns = zip(ours[known].T, peer[known].T, (0.02, 0.5, 0), strict=False)
    return _cell([geometric_ratio(*column) for column in columns], (2, 2, 2))


def _longer_autogluon(run, folders, ours):
    """Its limit follows our time on each table, so its scores are never stored."""
    limits = (round(10 * seconds) for seconds in ours[:, 2])
    calls = zip(folders, limits, strict=True)
    results = (run.call("autogluon", "raw_tables.autogluon", folder=f, seconds=s) for f, s in calls)
    return np.array([scores([result])[:3] for result in results])


def _compare(run, title, parent, names, peers, further=None):
    """`further` peers, by name, do not count toward the best."""
    wanted = run.sets or (QUICK if run.quick else names)
    folders = [run.data / parent / name for name in names if name in wanted]
    if not folders:
        return
    ours, findings = _ours(run, folders)
    theirs = np.array([[peer_figures(run, *peer, f) for f in folders] for peer in peers.items()])
    best, further = np.fmin.reduce(theirs[..., :2]), {} if run.stored_peers else further or {}
    theirs = np.array([*theirs, *(peer(run, folders, ours) for peer in further.values())])
    rows = [
        [
            folder.name,
            _cell(ours[i, :2]),
            *(_cell([loss, error, ours[i, 2] / seconds]) for loss, error, seconds in theirs[:, i]),
            _ratios(ours[[i]], best[[i]]),
        ]
        for i, folder in enumerate(folders)
    ]
    rows.append(["**Polytome over each**", "", *(_ratios(ours, each) for each in (*theirs, best))])
    times = "" if run.stored_peers else " / our time over the peer's"
    header = ["Data", "Polytome", *peers, *further, "Ratio to the best"]
    print_table(f"{title}: log loss / error %{times}", header, rows)
    print(f"\nOur highest peak memory is {ours[:, 3].max():.2f} GiB.")
    if times:
        print(f"\nOur time on {folders[0].name} is a first fit's, with an empty compilation cache.")
    header = ["Data", "Estimated by `fit`", "Measured by `evaluate`"]
    header += ["Balanced accuracy %", "Accepted %", "Unknown %"]
    print_table(f"{title}, first seed: log loss / accuracy %", header, findings)


def tables(run):
    further = {"AutoGluon, ten times our time": _longer_autogluon}
    _compare(run, "Field tables", "field-tables", TABLES, TABLE_PEERS, further)


def _variants(run, folder, title, variants):
    rows = []
    for name, options in variants.items():
        arguments = {"folder": run.data / folder, "evaluate": False, "options": options}
        results = [
            run.call(None, "our_commands.fit_and_predict", run.empty_cache(), seed=s, **arguments)
            for s in range(run.seeds)
        ]
        rows.append([name, _cell(scores(results), (3, 2, 0, 2))])
    print_table(title, ["With", "Log loss / error % / seconds / GiB"], rows)


def sentences(run):
    variants = {"No download": [], TEXT_ENCODER: ["--text-encoder", TEXT_ENCODER]}
    _variants(run, "field-tables/banking77", "Banking77", variants)


def fine_tuning(run):
    for name in run.sets or ["blood_cells"]:
        _variants(run, f"images/{name}", name, {"--fine-tune": ["--fine-tune"]})


def photos(run):
    _compare(run, "Field photos", "images", PHOTOS, PHOTO_PEERS)
