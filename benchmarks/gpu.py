"""The GPU's results against the CPU's, and its speed beside GPyTorch's and PyTorch's."""

import sys

import numpy as np

from benchmarks.harness import log_loss, print_table
from benchmarks.tables import GP_BUDGETS

_SAME_MODEL, _SAME_QUALITY = 1e-4, 1.1


def _agreement(run):
    table, images = run.data / "tables" / "satellite", run.data / "images"
    cases = {
        "`MLPClassifier`": ("MLPClassifier", table),
        "`GPClassifier`": ("GPClassifier", table),
        "A backbone": ("ImageClassifier", images / "shop-citrus"),
        "A convolutional network": ("ImageClassifier", images / "mnist.npz"),
    }
    rows, passed = [], True
    for name, (model, data) in list(cases.items())[: 2 if run.quick else None]:
        losses, gap = [], 0.0
        for trains, predicts in (("cpu", ""), ("", "cpu")):
            case = {"model": model, "data": data, "path": run.scratch / "moved.polytome"}
            here = run.call(None, "ours.moved", platform=trains, fit=True, **case)
            there = run.call(None, "ours.moved", platform=predicts, fit=False, **case)
            gap = max(gap, np.abs(here["probabilities"] - there["probabilities"]).max())
            losses.append(log_loss(here))
        passed &= gap < _SAME_MODEL and losses[1] + 0.02 < _SAME_QUALITY * (losses[0] + 0.02)
        rows.append((name, *(f"{loss:.4f}" for loss in losses), f"{gap:.0e}"))
    header = ["Model", "Log loss, CPU", f"Log loss, {here['device']}", "Largest gap once moved"]
    print_table("Devices", header, rows)
    return passed


def _speed(run):
    rows = []
    for table in list(GP_BUDGETS)[: 1 if run.quick else None]:
        folder = run.data / "tables" / table
        ours = run.call(None, "ours.table", folder=folder, model="GPClassifier", folds=1, seed=0)
        peer = run.call("torch", "torch_gp.table", folder=folder, budget=GP_BUDGETS[table])
        times, losses = peer["curve"].T
        reached = times[losses <= log_loss(ours)]
        ratio = (reached[0] if len(reached) else times[-1]) / ours["seconds"]
        rows.append((f"A GP on {table}", "GPyTorch", "over " * (not len(reached)) + f"{ratio:.1f}"))
    name = "facebook/dinov2-small"
    ours = run.call(None, "ours.backbone", name=name)
    peer = run.call("vision", "torch_images.backbone", name=name)
    rows.append(("DINOv2's features", "PyTorch", f"{ours['rate'] / peer['rate']:.1f}"))
    print_table("Speed, to an equal result", ["What", "Peer", "Times faster"], rows)


def check(run):
    if run.call(None, "ours.device")["device"] == "CPU":
        print("\nJAX finds no GPU. Install the `cuda` extra. With --quick, the CPU stands in.")
        if not run.quick:
            return
    passed = _agreement(run)
    _speed(run)
    if not passed:
        sys.exit("The devices disagree.")
