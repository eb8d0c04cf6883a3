"""Suggested labels beside random ones and margin sampling, the page's figures, and `compare`."""

import numpy as np

from benchmarks.harness import print_table

# The random labels that every way starts from; and n, which is a fifth of the pile, or 2,000.
PILES = {
    "images/shop-fruit": (20, 80),
    "images/coffee_leaves": (20, 120),
    "tables/letter": (80, 2000),
    "field-tables/banking77": (160, 2000),
}
COMPARED, SIZES = ("satellite", "winequality"), (50, 200, 1000)


def _piles(run):
    return list(PILES.items())[: 1 if run.quick else None]


def efficiency(run):
    accuracies, figures, cache = [], [], run.empty_cache()
    for name, (first, n) in _piles(run):
        case = {"folder": run.data / name, "first": first, "n": n, "seeds": run.seeds}
        found = run.call(None, "our_labelling.efficiency", cache, **case)
        ways = ("random", "suggested", "margin", "page")
        accuracies.append([name, n, *(f"{100 * found[way][:, 0].mean():.1f}" for way in ways)])
        shares = (f"{100 * found[way][:, 1].mean():.1f}" for way in ("random", "with_doubtful"))
        holds = np.concatenate([found[way][:, 2:] for way in ("page", "random", "with_doubtful")])
        counts = (f"{np.nansum(own):.0f} of {np.isfinite(own).sum()}" for own in holds.T)
        figures.append([name, *shares, *counts])
    header = ["Pile", "n", "2n random", "n suggested", "n by margin", "n on the page"]
    print_table("Accuracy % of the saved model", header, accuracies)
    header = ["Pile", "Accepted %", "With doubtful items", "Sorted alone", "Error", "Accuracy"]
    print_table("Adding doubtful items; and intervals that hold the test's figure", header, figures)


def rare_class(run):
    rows, cache = [], run.empty_cache()
    for name, (first, _) in _piles(run):
        case = {"folder": run.data / name, "first": 2 * first, "seeds": run.seeds}
        ours, theirs = run.call(None, "our_labelling.rare_class", cache, **case)["needed"].mean(0)
        rows.append([name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"])
    print_table("Labels until a class of 1% is met", ["Pile", "Suggested", "Random", "Ratio"], rows)


def waiting(run):
    rows, cache, folder = [], run.empty_cache(), run.data / "images" / "coffee_leaves"
    for n_items in (2000, 50_000):
        case = {"folder": folder, "n_labels": 1000, "n_items": n_items}
        times = run.call(None, "our_labelling.waiting", cache, **case)["times"]
        rows.append([f"{n_items:,}", *(f"{each:.2f}" for each in times.max(axis=0))])
    header = ["Photos", "To confirm a page", "To new suggestions"]
    print_table("At 1,000 labels: the longest of five, in seconds", header, rows)


def comparisons(run):
    rows, cache = [], run.empty_cache()
    for name in COMPARED[: 1 if run.quick else None]:
        case = {"folder": run.data / "tables" / name, "sizes": SIZES, "draws": 48}
        found = run.call(None, "our_labelling.comparisons", cache, **case)
        cells = (" / ".join(f"{s:.0%}" for s in found[k].mean(axis=1)) for k in ("equal", "weak"))
        rows.append([name, *cells])
    header = ["Table", "Another seed", "A quarter of the training rows"]
    print_table(f"Called different, on {' / '.join(map(str, SIZES))} items", header, rows)
