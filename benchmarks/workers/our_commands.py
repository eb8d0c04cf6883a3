"""Polytome as a user runs it: nothing but commands, and what they write."""

import contextlib
import io
import tempfile
from pathlib import Path

import pandas as pd

import polytome
from benchmarks.workers.ours import command
from benchmarks.workers.shared import part_of


def _run(*arguments):
    """The command's seconds, and what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        return command(list(map(str, arguments)))["seconds"], printed.getvalue()


def fit_and_predict(folder, seed, evaluate, options=()):
    train, test = (part_of(folder, part) for part in ("train", "test"))
    # Commands import lazily, and imports are timed for no contender.
    getattr(polytome, "ImageClassifier" if train.is_dir() else "Classifier")
    target = [] if train.is_dir() else ["--target", "label"]
    with tempfile.TemporaryDirectory() as scratch:
        model, output = Path(scratch, "model.polytome"), Path(scratch, "predictions.csv")
        seconds, estimated = _run(
            "fit", train, *target, *options, "--seed", seed, "--json", "-o", model
        )
        _run("predict", model, test, "--verbatim", "-o", output)
        frame = pd.read_csv(output)
        measured = _run("evaluate", model, test, "--json")[1] if evaluate else ""
    if test.is_dir():
        truth = [Path(file).parent.name for file in frame["file"]]
    else:
        truth = pd.read_csv(test, usecols=["label"], dtype=str)["label"]
    probabilities = frame.filter(regex="^p_")
    return {
        "seconds": seconds,
        "probabilities": probabilities.to_numpy(),
        "labels": [probabilities.columns.get_loc(f"p_{label}") for label in truth],
        "estimated": estimated,
        "measured": measured,
    }
