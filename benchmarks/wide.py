"""Every interface on inputs of awkward shapes, and input past each limit."""

import gzip
import resource
import subprocess
import sys
import time
import zipfile

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.harness import print_table

_MEMORY_CAP, _SECONDS_CAP = 3 * 2**30, 60


def _table(n_rows, n_columns, n_classes, n_words=0):
    random, labels = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X, useful = random.normal(size=(n_rows, n_columns)), min(n_columns, 10)
    X[:, :useful] += 2 * random.normal(size=(n_classes, useful))[labels]
    frame = pl.DataFrame(X.round(3))
    if n_words:
        frame = frame.with_columns(
            word="w" + pl.Series(random.integers(n_words, size=n_rows)).cast(str)
        )
    return frame.with_columns(label=labels)


SHAPES = {
    "50 rows": (50, 4, 3),
    "200 columns, 1,000 rows": (1000, 200, 4),
    "2,000 columns, 1,000 rows": (1000, 2000, 4),
    "30 classes, 6,000 rows": (6000, 12, 30),
    "300 classes, 6,000 rows": (6000, 12, 300),
    "5,000 words, 12,000 rows": (12_000, 5, 4, 5000),
    "50,000 words, 120,000 rows": (120_000, 5, 4, 50_000),
}


def shapes(run):
    data, model, output = (run.scratch / name for name in ("data.csv", "model", "output"))
    rows, cache = [], run.empty_cache()
    for name, shape in list(SHAPES.items())[: 2 if run.quick else None]:
        _table(*shape).write_csv(data)
        commands = [
            ("fit", data, "-o", model),
            ("predict", model, data, "-o", output),
            ("evaluate", model, data, "--report", output),
            ("export", model, "-o", output),
        ]
        results = [run.command(*command, cache=cache) for command in commands]
        one = run.call(None, "ours.interfaces", cache, data=data, path=model, onnx=output)
        rows.append(
            [
                name,
                *(f"{r['process_seconds']:.1f} / {r['peak_gib']:.1f}" for r in results),
                *(f"{1000 * one[interface]:.1f}" for interface in ("python", "http", "onnx")),
                f"{model.stat().st_size / 1e6:.0f}",
            ]
        )
    header = ["Table", "`fit`", "`predict`", "Report", "`export`", "Python", "HTTP", "ONNX", "MB"]
    print_table("Shapes: whole commands in seconds / GiB, then one row in ms", header, rows)


def _seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return time.perf_counter() - start


def start_up(run):
    penguins, shop = run.data / "tables/penguins/train.csv", run.data / "images/shop-citrus/train"
    model, photos, small = run.scratch / "model", run.scratch / "photos", next(shop.glob("*/*.jpg"))
    Image.open(small).resize((4000, 3000)).save(large := run.scratch / "large.jpg")
    _seconds("-m", "polytome", "fit", shop, "-o", photos)
    commands = {
        "`--help`": ("--help",),
        "`fit` on penguins": ("fit", penguins, "-o", model),
        "`predict` on penguins": ("predict", model, penguins),
        "`predict` on one photo": ("predict", photos, small),
        "`predict` on a 12-megapixel photo": ("predict", photos, large),
    }

    def later_runs(*arguments):
        return np.median([_seconds(*arguments) for _ in range(4)][1:])

    base = later_runs("-c", "import jax, sklearn")
    rows = [(n, f"{later_runs('-m', 'polytome', *c) / base:.2f}") for n, c in commands.items()]
    print_table(
        "Start-up", ["Whole command, run again", "Over importing JAX and scikit-learn"], rows
    )


def _past_limits(folder):
    """Files, each with the command that is given it."""
    _table(3, 200_000, 2).write_csv(folder / "200,000 columns.csv")
    _table(3, 30_000, 2).write_parquet(folder / "30,000 columns.parquet")
    _table(300_000, 2, 20_000).write_csv(folder / "20,000 classes.csv")
    (folder / "a cell of 10 MB.csv").write_text(f"a,b\n{'x' * 10**7},1\ny,2\n")
    with gzip.open(folder / "a line of 2 GiB.csv.gz", "wb", 1) as file:
        file.writelines([b"a" * 2**24] * 128)
    with (
        zipfile.ZipFile(
            folder / "2 GiB unpacked.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("xl/sharedStrings.xml", "w", force_zip64=True) as member,
    ):
        member.writelines([b" " * 2**24] * 128)
    for name in "ab":
        (photos := folder / "photos of 900 megapixels" / name).mkdir(parents=True)
        Image.new("1", (30_000, 30_000)).save(photos / "huge.png")
    yield from ((path, ("fit", path, "-o", folder / "m")) for path in sorted(folder.iterdir()))
    (model := folder / "a header of 1 TiB.polytome").write_bytes(
        (2**40).to_bytes(8, "little") + b"{}"
    )
    yield model, ("inspect", model)


def limits(run):
    (folder := run.scratch / "limits").mkdir()
    rows = []
    for path, command in _past_limits(folder):
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "polytome", *command],
            capture_output=True,
            text=True,
            check=False,
            timeout=_SECONDS_CAP,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP,) * 2),
        )
        print(done.stderr.splitlines()[-1][:300], file=sys.stderr)
        refused = done.returncode == 2 and "Out of memory" not in done.stderr
        rows.append((path.name, "yes" if refused else "NO", f"{time.perf_counter() - start:.1f}"))
    print_table("Past the limits, within 3 GiB", ["Input", "Refused clearly", "Seconds"], rows)
