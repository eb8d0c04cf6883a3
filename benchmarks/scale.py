"""Large generated tables, a Ray cluster, and work that is killed midway."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import print_table, scores

_PART_ROWS = 250_000
_COMMAND = [sys.executable, "-m", "polytome"]


def generate(folder, n_rows, n_columns, seed=0):
    """Five classes drawn from a fixed random network on 16 columns, each file sorted by class."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    first, second = fixed.normal(size=(16, 48)) / 2, fixed.normal(size=(48, 5))
    folder.mkdir()
    for start in range(0, n_rows, _PART_ROWS):
        X = random.standard_normal((min(_PART_ROWS, n_rows - start), n_columns), np.float32)
        logits = np.tanh(X[:, :16] @ first) @ second
        labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        frame = pl.DataFrame(X).with_columns(label=labels).sort("label")
        frame.write_parquet(folder / f"part-{start}.parquet", compression="uncompressed")
    return folder


def _log_loss(model, test):
    done = subprocess.run(
        [*_COMMAND, "evaluate", model, test, "--json"], capture_output=True, check=True
    )
    return json.loads(done.stdout)["log_loss"]


def growth(run):
    test, rows = generate(run.scratch / "test", 50_000, 20, seed=1), []
    for n_rows in (10_000, 100_000) if run.quick else (100_000, 1_000_000):
        data, model = generate(run.scratch / str(n_rows), n_rows, 20), run.scratch / "model"
        result = run.command("fit", data, "-o", model, cache=run.empty_cache())
        rows.append((n_rows, result["seconds"], _log_loss(model, test), result["peak_gib"]))
    print_table(
        "Ten times the rows",
        ["Rows", "Time, over the first", "Log loss", "Peak GiB"],
        [(f"{n:,}", f"{t / rows[0][1]:.1f}", f"{loss:.4f}", f"{m:.2f}") for n, t, loss, m in rows],
    )


def memory(run):
    n_rows = 1_000_000 if run.quick else -(-6 * 2**30 // 400)
    data, model = generate(run.scratch / "vast", n_rows, 100), run.scratch / "model"
    results = {
        "`fit`": run.command("fit", data, "-o", model),
        "`predict`": run.command("predict", model, data, "-o", "/dev/null"),
    }
    shutil.rmtree(data)
    loss = _log_loss(model, generate(run.scratch / "vast-test", 50_000, 100, seed=1))
    print_table(
        f"{n_rows:,} rows of 100 columns ({n_rows * 400 / 2**30:.1f} GiB), log loss {loss:.4f}",
        ["Command", "Peak GiB", "Minutes"],
        [(n, f"{r['peak_gib']:.2f}", f"{r['seconds'] / 60:.1f}") for n, r in results.items()],
    )


def sleep(run):
    folder, cache = run.data / "tables" / "sleep", run.empty_cache()
    ours = [
        run.call(None, "ours.table", cache, folder=folder, model="Classifier", seed=seed)
        for seed in range(run.seeds)
    ]
    figures = {"`Classifier`": scores(ours)} | {
        peer: scores([run.call("trees", f"trees.{peer.lower()}", folder=folder)])
        for peer in ("CatBoost", "LightGBM")
    }
    base = figures["CatBoost"][2]
    print_table(
        "Sleep stages",
        ["Model", "Log loss", "Error %", "Time over CatBoost's"],
        [(name, f"{f[0]:.4f}", f"{f[1]:.1f}", f"{f[2] / base:.2f}") for name, f in figures.items()],
    )


def _kill_when(arguments, victim):
    """Run a command, and kill the first process that `victim` names."""
    with psutil.Popen([*_COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        while not (chosen := victim(process)):
            if process.poll() is not None:
                sys.exit(f"{arguments[0]} ended before it could be killed.")
            time.sleep(0.05)
        chosen.kill()


def faults(run):
    data, here = generate(run.scratch / "faults", 330_000, 20), run.scratch
    run.command("fit", data, "-o", here / "one")
    run.command("fit", data, "-o", here / "two", "--cluster", "local")
    resumed = ("fit", data, "-o", here / "resumed")
    _kill_when(resumed, lambda process: any(here.glob(".resumed.*/*.state")) and process)
    run.command(*resumed)

    def busy_worker(process):
        started = any(part.stat().st_size for part in here.glob(".polytome-*.part"))
        children = process.children(recursive=True) if started else []
        return next((c for c in children if "ray::Map" in " ".join(c.cmdline())), None)

    wide = generate(here / "many", 2_000_000, 20, seed=2)
    predict = ("predict", here / "one", wide, "-o")
    run.command(*predict, here / "one.csv")
    _kill_when((*predict, here / "two.csv", "--cluster", "local"), busy_worker)

    def same(*names):
        return "yes" if len({(here / name).read_bytes() for name in names}) == 1 else "NO"

    rows = [
        ("The model from two workers, and from one machine", same("one", "two")),
        ("The model from a fit that was killed and resumed", same("one", "resumed")),
        ("2,000,000 predictions from two workers, one of them killed", same("one.csv", "two.csv")),
    ]
    print_table("Clusters and kills", ["What", "Equal, byte for byte"], rows)
