"""`polytome demo`: the main job on scikit-learn's handwritten digits."""

import itertools
from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits

from polytome.cli import console


def commands(folder: Path) -> list[tuple[str | Path, ...]]:
    """Write the data into a folder that holds nothing else, and give the commands to run."""
    choices = itertools.chain([folder], (Path(f"{folder}-{n}") for n in itertools.count(2)))
    folder = next(f for f in choices if not f.exists() or (f.is_dir() and not any(f.iterdir())))
    folder.mkdir(parents=True, exist_ok=True)
    digits = load_digits()
    frame = pl.DataFrame(digits.data.astype(int), digits.feature_names).with_columns(
        digit=digits.target
    )
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    train, test, model = (folder / name for name in ("train.csv", "test.csv", "digits.polytome"))
    frame[:1350].write_csv(train)
    frame[1350:].write_csv(test)
    console.say(
        f"{len(frame):,} digits of 8 x 8 pixels (E. Alpaydin and C. Kaynak, UCI), "
        f"in {console.plain(folder)}."
    )
    return [
        ("fit", train, "--target", "digit", "-o", model),
        ("evaluate", model, test, "--report", folder / "report.html"),
        ("predict", model, test, "--keep", "digit", "-o", folder / "predictions.csv"),
    ]
