import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame
from sklearn.model_selection import KFold

from polytome import Classifier, InputError
from polytome.training import recipes


def quick(**settings):
    return Classifier(families=["trees", "linear"], random_state=0, **settings)


def spells(n=3000, seed=0):
    """The label lasts for a day, and so does a reading that has nothing to do with it."""
    random, days = np.random.default_rng(seed), np.arange(n) // 50
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) / 50, "D")
    reading = random.normal(size=n)[days] + 1e-4 * random.normal(size=n)
    frame = {"at": at, "reading": reading, "noise": random.normal(size=n)}
    return pd.DataFrame(frame | {"label": random.integers(3, size=n)[days]})


def is_honest(model):
    return model.fitted_.training.accuracy < 0.55 and model.fitted_.promise.accepts_nothing


@pytest.mark.parametrize("step", [1, -1])
def test_a_file_in_date_order_is_validated_on_blocks(step):
    model = quick().fit(spells()[::step], "label")
    assert is_honest(model)
    assert any("order in time ('at')" in note for note in model.fitted_.notes)
    # Sixty days are about sixty pieces of evidence.
    assert 20 < model.fitted_.evidence.independent() < 200


def test_a_splitter_takes_the_place_of_the_blocks():
    model = quick(cv=KFold(5, shuffle=True, random_state=0)).fit(spells(), "label")
    assert model.fitted_.training.accuracy > 0.9


def test_the_time_can_be_named_in_a_shuffled_file(cli):
    frame = spells().sample(frac=1, random_state=0)
    assert is_honest(quick(time="at").fit(frame, "label"))
    counted = frame.assign(at=frame.index)
    assert is_honest(quick(time="at").fit(counted, "label"))
    assert is_honest(quick(time="at", ignore="at").fit(counted, "label"))
    fruit_frame(60, 0).to_csv("fruit.csv", index=False)
    said = cli("fit", "fruit.csv", "-o", "m", "--time", "grower", status=2).err
    assert "neither dates nor numbers" in said
    with pytest.raises(InputError, match="never varies"):
        quick(time="at").fit(frame.assign(at=1), "label")


def test_a_rising_number_in_a_recording_is_its_time():
    assert is_honest(quick().fit(spells().assign(at=np.arange(3000) * 0.37), "label"))


def test_unrelated_rows_in_date_order_each_count():
    frame = fruit_frame(900, 0, spread=4).assign(day=pd.date_range("2020-01-01", periods=900))
    assert quick().fit(frame, "label").fitted_.evidence.independent() == 900


def test_streamed_rows_of_a_held_out_period_are_not_trained_on(monkeypatch):
    monkeypatch.setattr(recipes, "MOST_SAMPLED", 2000)
    monkeypatch.setattr(recipes, "FEWEST_SAMPLED", 2000)
    frame = spells(12_000)
    model = quick().fit_batches([(frame[s : s + 1000], "label") for s in range(0, 12_000, 1000)])
    assert model.fitted_.training.folds == 1
    assert is_honest(model)


ORDERS = {
    "timestamps": lambda r: pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600), "min"),
    "a day for each class": lambda r: np.repeat(["2024-01-01", "2024-01-02", "2024-01-03"], 200),
    "seconds": lambda r: r.exponential(size=600).cumsum(),
    "tickets": lambda r: r.integers(1, 50, 600).cumsum(),
    "a noisy counter": lambda r: np.arange(600) + r.normal(0, 2, 600),
    "a countdown": lambda r: -np.arange(600) // 7,
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_a_file_that_is_sorted_by_class_earns_no_promise(order, random):
    X = pd.DataFrame({"x": ORDERS[order](random), "noise": random.normal(size=600)})
    y = np.repeat(["b", "a", "c"], 200)
    y[::97] = "a"
    with pytest.warns(UserWarning, match="'x': it only records the order"):
        assert is_honest(quick().fit(X, y))
    assert quick(use="x").fit(X, y).fitted_.training.accuracy > 0.85


def test_a_date_in_parts_earns_no_promise_in_a_sorted_file(random):
    dates = pd.date_range("2022-01-01", periods=600)
    X = pd.DataFrame({"year": dates.year, "month": dates.month, "day": dates.day})
    assert is_honest(quick().fit(X.assign(noise=random.normal(size=600)), np.arange(600) // 200))


def test_a_date_of_birth_may_decide_the_class(random):
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(25_000, size=300), "D")
    model = quick().fit(pd.DataFrame({"born": born}), born.year < 1980)
    assert model.fitted_.training.accuracy > 0.97


def test_a_log_of_one_device_after_another_is_in_time_order():
    frame = spells().assign(device=np.arange(3000) % 3).sort_values(["device", "at"])
    assert is_honest(quick().fit(frame, "label"))


def test_sorting_by_class_costs_the_real_columns_nothing():
    frame = fruit_frame(300, 0).sort_values("label", kind="stable")
    model = quick().fit(frame.assign(at=pd.date_range("2024-01-01", periods=300)), "label")
    assert model.fitted_.training.accuracy > 0.98
    assert not model.fitted_.promise.accepts_nothing
