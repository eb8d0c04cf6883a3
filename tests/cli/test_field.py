"""The shared inputs that are modelled on field reports."""

import pytest

RIGHT = [
    *("decimal-style-remembered", "one-cell-lacks-its-unit", "currency-code", "accounting-export"),
    *("detection-limit", "infinite-ratio", "category-case", "row-names", "totals-row"),
    *("later-dates", "hour-of-day", "free-text"),
]


@pytest.mark.parametrize("name", RIGHT)
def test_nearly_every_prediction_is_right_and_none_is_unknown(name, shared, cli):
    folder = shared / "awkward/field/right" / name
    train, new = (next(folder.glob(f"{part}.*")) for part in ("train", "new"))
    assert " of 3 classes" in cli("fit", train, "--target", "label", "-o", "m").out
    frame = cli("predict", "m", new, "--keep", "label").frame
    assert (frame["prediction"] == frame["label"]).mean() >= 0.95
    assert (frame["decision"] == "unknown").mean() <= 0.05


def test_another_currency_is_refused(shared, cli):
    folder = shared / "awkward/field/doubtful/other-currency"
    cli("fit", folder / "train.csv", "-o", "m", "--model", "mlp")
    assert "is not a number in $" in cli("predict", "m", folder / "new.csv", status=2).err
