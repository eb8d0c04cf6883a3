import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame, shifts_frame
from numpy.testing import assert_allclose

from polytome import Classifier, InputError
from polytome.data.frames import as_table
from polytome.export import export_onnx
from polytome.inputs import date_encoder
from polytome.inputs.column import Column, Reading
from polytome.inputs.recognition import infer_schema


def quick(**settings):
    return Classifier(families=["trees", "linear"], folds=3, random_state=0, **settings)


def test_the_calendar_agrees_with_pandas():
    dates = pd.date_range("1895-01-01", "2105-12-31", freq="31h")
    days = ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    _, hour, weekday, day, *_ = date_encoder._features(days, days, days < 0).T
    assert_allclose(24 * hour, dates.hour, atol=1e-6)
    assert_allclose(7 * weekday, dates.day_of_week, atol=1e-9)
    assert (day + 1 == dates.day).all()
    parts = {name: getattr(dates, name).to_numpy(float) for name in ("year", "month", "day")}
    packed = {"packed": dates.strftime("%Y%m%d").to_numpy(float)}
    assert (date_encoder.days_of(parts) == np.floor(days)).all()
    assert (date_encoder.days_of(packed) == np.floor(days)).all()


AS_MOMENTS = {
    "typed": lambda t: {"logged": t},
    "text": lambda t: {"logged": t.dt.strftime("%d/%m/%Y %H:%M")},
    "Unix seconds": lambda t: {"timestamp": t.astype("datetime64[s]").astype(int)},
    "Unix milliseconds": lambda t: {"created_at": t.astype("datetime64[ms]").astype(int)},
    "a spreadsheet's": lambda t: {"Date": (t - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
}
AS_DAYS = {
    "packed": lambda t: {"when": t.dt.strftime("%Y%m%d").astype(int)},
    "parts": lambda t: {"year": t.dt.year, "month": t.dt.month, "day": t.dt.day},
    "named parts": lambda t: {
        "arrivalYear": t.dt.year.astype(str),
        "arrivalMonth": t.dt.month_name(),
        "arrivalDay": t.dt.day,
    },
}


@pytest.mark.parametrize("form", [*AS_MOMENTS, *AS_DAYS])
def test_hours_and_weekdays_are_learned_and_hold_a_year_later(form):
    def written(frame):
        columns = (AS_MOMENTS | AS_DAYS)[form](frame["logged"]) | {"noise": frame["noise"]}
        return pd.DataFrame(columns), frame["label"] == "weekend" if form in AS_DAYS else frame[
            "label"
        ]

    model = quick().fit(*written(shifts_frame(900, 0)))
    X, y = written(shifts_frame(300, 1, "2024-09-01", 100))
    assert model.score(X, y) > 0.97
    assert (model.decide(X) == "unknown").mean() < 0.04


def test_the_season_is_learned_from_more_than_a_year():
    def seasons(frame):
        return frame[["logged"]], frame["logged"].dt.month.isin([6, 7, 8])

    model = quick().fit(*seasons(shifts_frame(900, 0, days=1100)))
    assert model.score(*seasons(shifts_frame(300, 1, "2030-01-01", 365))) > 0.95


def test_a_trend_is_held_at_its_last_value():
    dates = pd.date_range("2023-01-02", periods=110, freq="7D").repeat(10)
    y = np.random.default_rng(0).random(1100) < np.linspace(0.1, 0.7, 1100)
    model = Classifier(families="linear", random_state=0).fit(pd.DataFrame({"day": dates}), y)
    # The calendar repeats after 28 years.
    later = dates[-1] + pd.to_timedelta([0, 10_227, 2 * 10_227], "D")
    chances = model.predict_proba(pd.DataFrame({"day": later}))[:, 1]
    assert_allclose(chances, 0.7, atol=0.15)
    assert np.ptp(chances) < 1e-6


def test_a_change_within_one_year_may_be_a_season(tmp_path):
    days = pd.date_range("2023-01-01", "2023-09-30", freq="6h")
    y = np.where(days.month <= 3, "winter", "summer")
    model = Classifier(families="trees", use="day", random_state=0)
    model.fit(pd.DataFrame({"day": days}), y)
    later = pd.to_datetime(["2023-02-01", "2023-10-01", "2023-12-28", "2024-02-01", "2024-07-01"])
    winter = model.predict_proba(pd.DataFrame({"day": later}))[:, 1]
    assert_allclose(winter, [1, 0, 0.47, 0.5, 0], atol=0.1)
    assert model.decide(pd.DataFrame({"day": later[2:4]})).tolist() == ["unsure"] * 2
    export_onnx(model, tmp_path / "model.onnx")


def test_a_useless_date_costs_nothing_and_makes_no_row_unknown():
    train, new = fruit_frame(150, 0), fruit_frame(90, 1)
    train["picked"] = pd.date_range("2023-01-01", periods=150).astype(str)
    new["picked"] = pd.date_range("2031-06-01", periods=90).astype(str)
    model = Classifier(random_state=0).fit(train, "label")
    assert model.score(new, "label") == 1
    assert_allclose(model.novelty(new), model.novelty(new.assign(picked="2023-02-01")), atol=0.05)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("day", np.arange(40) % 30 + 1),
        ("visits_per_month", np.arange(40) % 12 + 1),
        ("tenure_month", np.arange(40) % 12 + 1),
        ("construction_year", np.arange(40) % 2 * 1990),
        ("candidate_salary", np.linspace(35_000, 50_000, 40)),
        ("lifetime_bytes", np.linspace(1.2e9, 1.7e9, 40)),
        ("cycle_time", np.linspace(1, 2, 40)),
    ],
)
def test_counts_that_are_named_like_dates_stay_numbers(name, values):
    assert infer_schema(as_table(pd.DataFrame({name: values}))).columns[0].kind == "number"


@pytest.mark.parametrize(("form", "code"), [("packed", 99_991_231), ("Unix seconds", 0)])
def test_a_code_among_dates_is_a_blank(form, code):
    frame = shifts_frame(600, 0)
    X, y = pd.DataFrame((AS_MOMENTS | AS_DAYS)[form](frame["logged"])), frame["label"] == "weekend"
    X.iloc[5] = code
    model = quick().fit(X, y)
    assert model.score(X, y) > 0.99
    assert (model.predict_proba(X[5:6]) == model.predict_proba(X[5:6] * np.nan)).all()


def test_an_impossible_month_is_refused():
    frame = shifts_frame(100, 0)
    X = pd.DataFrame(AS_DAYS["parts"](frame["logged"]))
    with pytest.raises(InputError, match="'13' is not a month from 1 to 12"):
        quick().fit(X, frame["label"]).predict(X.assign(month=13))


def test_a_code_for_no_date_is_written_back_as_it_came():
    packed = pd.date_range("2023-01-01", periods=60).strftime("%Y%m%d").astype(int).to_numpy()
    table = as_table(pd.DataFrame({"end": np.where(np.arange(60) % 9, packed, 99991231)}))
    written = infer_schema(table).columns[0].as_text(Column(Reading(table), "end"))
    assert written[:2].to_list() == ["99991231", "20230102"]
