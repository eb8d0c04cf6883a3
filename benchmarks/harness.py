"""Each contender runs in a fresh process, and each peer in an environment of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent
ENVIRONMENTS = {
    "trees": ["catboost==1.2.10", "lightgbm==4.7.0", "mapie==1.6.0", "scikit-learn", "pandas"],
    "torch": ["torch==2.13.0", "gpytorch==1.15.2", "pandas", "scikit-learn"],
    "vision": [
        "torch==2.16.0",
        "torchvision==0.29.2",
        "timm==1.1.0",
        "transformers==5.27.1",
        "scikit-learn==1.10.0",
    ],
    "realmlp": ["torch==2.13.0", "pytabkit==1.8.0", "fastapi", "uvicorn", "httptools"],
    "autogluon": [
        "autogluon.tabular==1.6.3",
        "catboost==1.2.10",
        "lightgbm==4.7.0",
        "xgboost-cpu==3.2.0",
        "torch==2.13.0",
        "scikit-learn==1.9.1",
    ],
    # It calls our model, so Polytome is installed beside it.
    "shap": ["shap==0.55.0", "pandas", "-c constraints.txt -e ."],
    "skrub": ["skrub==0.11.0", "scikit-learn==1.9.1"],
    "keras": ["tensorflow==2.22.1", "keras==3.16.0", "numpy<2.6"],
    "gpflow": [
        "gpflow==2.11.2",
        "tensorflow==2.19.1",
        "tf-keras==2.19.0",
        "ml-dtypes==0.5.1",
        "pandas",
        "scikit-learn",
        "setuptools<80",
    ],
}
# GPflow needs a TensorFlow that has no builds for later Pythons.
OLDER_PYTHONS = {"gpflow": "python3.12"}


def python_of(environment):
    if environment is None:
        return sys.executable
    folder, wanted = ROOT / ".envs" / environment, " ".join(ENVIRONMENTS[environment])
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted}", file=sys.stderr)
        base = OLDER_PYTHONS.get(environment, sys.executable)
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        install = [python, "-m", "pip", "install", "-qq", *wanted.split()]
        subprocess.run(install, check=True, cwd=ROOT.parent)
        stamp.write_text(wanted)
    return python


@dataclass(frozen=True)
class Run:
    """One run of the suite, with a compilation cache that starts empty."""

    data: Path
    scratch: Path
    quick: bool
    seeds: int
    sets: list[str] | None = None
    stored_peers: bool = False

    def empty_cache(self):
        return tempfile.mkdtemp(dir=self.scratch)

    def call(self, environment, function, cache="", platform="", **arguments):
        """Run `module.function` of `workers`. Adds the whole process's time and peak memory."""
        output = self.scratch / "result.npz"
        command = [python_of(environment), "-m", "benchmarks.workers", function, output]
        settings = os.environ | {"POLYTOME_CACHE_DIR": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
        settings |= {"JAX_PLATFORMS": platform} if platform else {}
        start = time.perf_counter()
        done = subprocess.run(
            [*command, json.dumps(arguments, default=str)],
            cwd=ROOT.parent,
            env=settings,
            capture_output=True,
            text=True,
            check=False,
        )
        elapsed = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{function} failed:\n{done.stderr[-4000:]}")
        print(f"  {function} {arguments} {elapsed:.1f} s", file=sys.stderr)
        with np.load(output) as arrays:
            return {name: arrays[name][()] for name in arrays} | {"process_seconds": elapsed}

    def command(self, *arguments, cache=""):
        return self.call(None, "ours.command", cache, arguments=arguments)


def log_loss(result):
    truth = result["probabilities"][np.arange(len(result["labels"])), result["labels"]]
    return float(-np.log(np.maximum(truth, 1e-15)).mean())


def error_percent(result):
    return float(100 * (result["probabilities"].argmax(axis=1) != result["labels"]).mean())


def scores(results):
    """Mean log loss, error and seconds, and the highest peak memory in GiB."""
    means = [np.mean([f(r) for r in results]) for f in (log_loss, error_percent)]
    return (*means, np.mean([r["seconds"] for r in results]), max(r["peak_gib"] for r in results))


def geometric_ratio(figures, base, floor=0):
    """The floor keeps one mistake on a nearly solved set from deciding the result."""
    return np.exp(np.log((figures + floor) / (base + floor)).mean())


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
