"""Uncertainty beside NUTS and beside peers, and the deep kernel beside GPyTorch's."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness import error_percent, log_loss, print_table

SMALL_PROBLEMS = ("three classes", "rings", "wine", "vehicle", "satellite")
# The classes that are left out in turn, evenly spaced; and GPyTorch's inducing points and seconds.
LEFT_OUT = {
    "tables/satellite": ((0, 2, 4), (200, 30)),
    "tables/letter": ((0, 9, 18), (500, 60)),
    "images/mnist.npz": ((0, 3, 6), (300, 40)),
}
DEEP_SECONDS = 400


def _agreement(ours, exact):
    correlation = np.corrcoef(ours.ravel(), exact.ravel())[0, 1]
    return f"{correlation:.2f} / {ours.mean() / exact.mean():.2f}"


def beside_nuts(run):
    rows = []
    for name in SMALL_PROBLEMS[: 1 if run.quick else None]:
        result = run.call(
            None, "our_uncertainty.beside_nuts", name=name, tables=run.data / "tables"
        )
        cells = [_agreement(*result[part]) for part in ("deviations", "epistemic")]
        rows.append([name, f"{result['variance']:.0f}", *cells, f"{result['r_hat']:.2f}"])
    header = ["Problem", "Learned variance", "Latent deviations", "Epistemic part", "Largest R-hat"]
    print_table("Beside NUTS: correlation / ratio of means", header, rows)


def left_out_class(run):
    figures, cache = {}, run.empty_cache()
    for name, (labels, budget) in list(LEFT_OUT.items())[: 1 if run.quick else None]:
        model = "ImageClassifier" if name.startswith("images") else "Classifier"
        contenders = [
            (None, "our_uncertainty.left_out", {"model": model}),
            ("torch", "torch_gp.left_out", {"budget": budget}),
            ("torch", "torch_ensemble.left_out", {}),
        ]
        results = [
            [run.call(*how, cache, data=run.data / name, label=label, **rest) for label in labels]
            for *how, rest in contenders
        ]
        figures[name] = [
            np.mean([roc_auc_score(r["is_new"], r["epistemic"]) for r in own]) for own in results
        ]
    figures["**Mean**"] = np.mean(list(figures.values()), axis=0)
    rows = [[name, *(f"{each:.3f}" for each in own)] for name, own in figures.items()]
    header = ["Data", "Polytome's default", "GPyTorch SVGP", "Five networks"]
    print_table("Finding a class that training lacked: AUROC", header, rows)


def deep_kernel(run):
    path = run.data / "images" / "mnist.npz"
    ours = [
        run.call(None, "ours.mnist", run.empty_cache(), path=path, seed=seed, classifier="deep_gp")
        for seed in range(run.seeds)
    ]
    peer = run.call("torch", "torch_gp.deep_mnist", path=path, seconds=DEEP_SECONDS)
    seconds = np.mean([each["seconds"] for each in ours])
    rows = [
        [
            name,
            f"{np.mean(list(map(error_percent, own))):.2f}",
            f"{np.mean(list(map(log_loss, own))):.4f}",
            f"{np.mean([each['seconds'] for each in own]) / seconds:.1f}",
        ]
        for name, own in {"Polytome": ours, "GPyTorch, at its best": [peer]}.items()
    ]
    print_table("A deep kernel on MNIST", ["Model", "Error %", "Log loss", "Time over ours"], rows)
    curve = [[f"{time / seconds:.1f}", f"{error:.2f}"] for time, error in peer["curve"]]
    print_table("GPyTorch on the way", ["Time over ours", "Error %"], curve)
