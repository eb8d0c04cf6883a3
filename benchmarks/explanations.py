"""Shapley values beside the `shap` package's, and heat maps on planted marks."""

from benchmarks.harness import print_table

TABLES = ("vehicle", "winequality", "drybean")
PHOTOS = ("coffee_leaves", "trashnet", "magnetic_tiles")


def beside_shap(run):
    rows = []
    for name in TABLES[: 1 if run.quick else None]:
        result = run.call("shap", "our_explanations.beside_shap", folder=run.data / "tables" / name)
        (seconds, error, correlation), (orders, theirs, their_error, _) = (
            result["ours"],
            result["peer"][-1],
        )
        sampled = f"{their_error:.4f} / {theirs / seconds:.1f} ({orders:.0f} orders)"
        rows.append(
            [
                name,
                f"{correlation:.4f}",
                f"{error:.4f}",
                sampled,
                f"{result['every'][0] / seconds:.1f}",
            ]
        )
    header = ["Table", "Correlation", "Our error", "Sampling: error / time", "Exact: time"]
    print_table("Beside exact Shapley values, with shap's times over ours", header, rows)


def planted_marks(run):
    rows, cache = [], run.empty_cache()
    for name in PHOTOS[: 1 if run.quick else None]:
        result = run.call(
            None, "our_explanations.planted_marks", cache, folder=run.data / "images" / name
        )
        hits = f"{result['hits'].sum()} of {len(result['hits'])}"
        rows.append([name, f"{result['accuracy']:.0%}", hits, f"{result['time']:.1f}"])
    header = ["Photos", "Called marked", "Peak on the mark", "Time over predict's"]
    print_table("Heat maps of planted marks", header, rows)
