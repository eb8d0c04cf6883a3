"""A model reads later cells by what training settled, whatever stands beside them."""

import io

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from helpers import fruit_frame
from numpy.testing import assert_allclose
from starlette.testclient import TestClient

import polytome
from polytome import InputError
from polytome.data import files
from polytome.data.frames import as_table
from polytome.export import export_onnx
from polytome.inputs.recognition import infer_schema
from polytome.serve import create_app

SIZES = {"small": 700, "medium": 1400, "large": 2100}


def european(value):
    return f"{value:,.1f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on decimal commas and day-first dates, then saved and loaded."""
    random, labels = np.random.default_rng(0), np.resize(list(SIZES), 150)
    X = pd.DataFrame(
        {
            "amount": [european(SIZES[each] + random.normal(0, 60)) for each in labels],
            "count": random.integers(0, 3000, 150).astype(str),
            "day": [f"{1 + n % 28:02}/{1 + n % 11:02}/2024" for n in range(150)],
        }
    )
    path = tmp_path_factory.mktemp("commas") / "m"
    polytome.MLPClassifier(folds=2, random_state=0).fit(X, labels).save(path)
    return polytome.load(path)


def values(model, X):
    return np.hstack(model.schema_.read(model.schema_.table(X))[0])


def rows(amounts, days="01/02/2024"):
    return pd.DataFrame({"amount": pd.Series(amounts, dtype=object), "count": 5, "day": days})


def test_a_lone_cell_is_read_in_the_style_of_training(model):
    assert values(model, rows(["2.000"]).assign(count="1.500")).tolist() == [[2000, 1500, 19754]]
    assert model.predict(rows(["1.400", "2.100", "700"])).tolist() == ["medium", "large", "small"]


def test_a_typed_number_stays_that_number_beside_text(model):
    assert values(model, rows([1.234, "3,5", "1.234"]))[:, 0].tolist() == [1.234, 3.5, 1234]
    body = {"rows": rows([1400.125, "3,5"]).to_dict("records")}
    answer = TestClient(create_app(model), "http://localhost").post("/predict", json=body).json()
    assert answer["predictions"][0]["prediction"] == "medium"


def test_cells_that_can_only_be_in_the_other_style_are_read_in_it(model):
    read = values(model, rows(["3.5", "1,234.5"], ["01/13/2024", "2024-01-02"]))
    assert read[:, [0, 2]].tolist() == [[3.5, 19735], [1234.5, 19724]]


@pytest.mark.parametrize(
    ("X", "setting", "expected"),
    [
        (rows(["3.5", "1.400"]), {"decimal": "point"}, [1.4, 5, 19754]),
        (rows([1, 2], ["01/13/2024", "01/02/2024"]), {"date_order": "mdy"}, [2, 5, 19724]),
    ],
)
def test_another_style_beside_a_doubtful_cell_is_refused_until_it_is_named(
    model, X, setting, expected
):
    ((name, style),) = setting.items()
    with pytest.raises(InputError, match=f"row 1.*row 2.*{name}='{style}'"):
        model.predict(X)
    assert values(model, polytome.read(X, **setting))[1].tolist() == expected


def test_a_file_that_is_plainly_in_the_other_style_is_read_in_it(model, tmp_path):
    X = rows([1.125, *np.arange(20) + 0.5], pd.date_range("2024-01-05", periods=21))
    X.to_csv(tmp_path / "t.csv", index=False, date_format="%m/%d/%Y")
    table = polytome.read(tmp_path / "t.csv")
    assert values(model, table).tolist() == values(model, X).tolist()
    assert values(model, table[:1]).tolist() == [[1.125, 5, 19727]]


def test_doubtful_rows_are_kept_in_the_style_of_training(tmp_path):
    X = pd.DataFrame(
        {"w": ["3,5 kg", "2 kg"], "t": ["00:15:00", "00:20:00"], "d": ["31/01/2023", None]}
    )
    model = polytome.MLPClassifier(folds=1, epochs=1).fit(X, ["a", "b"])
    client = TestClient(create_app(model, doubtful=tmp_path / "kept"), "http://localhost")
    sent = [
        {"w": 111.125, "t": 900.5, "d": "01/13/2023"},
        {"w": "900 g", "t": None, "d": "2023-01-02T06:00"},
    ]
    client.post("/predict", json={"rows": sent})
    X.assign(label="a").to_csv(tmp_path / "train.csv", index=False)
    both = polytome.read([tmp_path / "train.csv", *(tmp_path / "kept").iterdir()]).to_polars()
    expected = [
        (111.125, 900.5, pd.Timestamp("2023-01-13")),
        (0.9, None, pd.Timestamp("2023-01-02 06:00")),
    ]
    assert both.drop("label").rows()[2:] == expected


def test_a_masked_label_or_row_is_a_blank(random):
    X, y = random.normal(size=(60, 2)), np.ma.masked_less(np.arange(60) % 3 - 1, 0)
    model = polytome.MLPClassifier(folds=2, epochs=5).fit(X, y)
    masked = np.ma.masked_greater(X, 1)
    assert model.classes_.tolist() == [0, 1]
    assert (model.predict_proba(list(masked)) == model.predict_proba(masked.filled(np.nan))).all()


@pytest.mark.parametrize("end", ["Source: lab\n", "(4 rows)\n", "10,26,Sum\n1,5,Min\n4,8,Max\n"])
def test_what_stands_below_a_table_is_left_out(end, tmp_path):
    (tmp_path / "t.csv").write_text(f"a,b,label\n1,5,x\n2,6,y\n3,7,x\n4,8,y\n{end}")
    assert polytome.read(tmp_path / "t.csv")["label"].to_list() == list("xyxy")


def test_the_doubt_reaches_across_a_files_batches(model, cli, monkeypatch):
    monkeypatch.setattr(files, "_BATCH_CELLS", 9)
    model.save("m")
    rows(["1.400", *["5"] * 20, "3.5"]).to_csv("new.csv", index=False)
    assert "--decimal point" in cli("predict", "m", "new.csv", "-o", "out", status=2).err


def test_where_training_showed_no_style_a_file_shows_its_own_to_every_part(tmp_path):
    days = pd.date_range("2024-01-01", periods=40)
    X = pd.DataFrame({"x": np.arange(40) / 8, "day": days})
    model = polytome.MLPClassifier(folds=2, epochs=1).fit(X, np.arange(40) % 2)
    X.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",", date_format="%m/%d/%Y")
    table = polytome.read(tmp_path / "t.csv")
    assert_allclose(values(model, table), values(model, X))
    assert_allclose(values(model, table[9:10]), values(model, X[9:10]))
    with pytest.raises(InputError, match=r"could be 1125 or 1\.125"):
        model.predict(X[:1].assign(x="1,125"))


def test_words_for_a_blank_are_kept_and_hold_in_every_outlet(cli):
    blank = fruit_frame(150, 0)
    blank.loc[::7, "hue"], blank.loc[::9, "grower"] = np.nan, None
    marked = blank.fillna({"hue": -999.9, "weight_g": -999.9, "grower": "?!"})
    marked.to_parquet("train.parquet")
    marked.to_csv("new.csv", index=False)
    marked.astype({"hue": "float32"}).to_parquet("new.parquet")
    quick = {"folds": 2, "random_state": 0}
    expected = polytome.MLPClassifier(**quick).fit(blank, "label").predict_proba(blank)
    options = ["--model", "mlp", "--folds", 2, "--missing", "-999.9", "--missing", "?!"]
    cli("fit", "train.parquet", "-o", "m", *options)
    model, rows = polytome.load("m"), marked.to_dict("records")
    export_onnx(model, "m.onnx")
    feed = {
        name: marked[name].to_numpy(object if name == "grower" else float)
        for name in list(marked)[:4]
    }
    served = TestClient(create_app(model), "http://localhost").post("/predict", json={"rows": rows})
    answers = [
        model.predict_proba(marked),
        model.predict_proba(pl.read_csv(io.BytesIO(marked.to_csv().encode()))),
        polytome.MLPClassifier(missing=[-999.9, "?!"], **quick)
        .fit(marked, "label")
        .predict_proba(marked),
        *(
            cli("predict", "m", name).frame.filter(regex="^p_")
            for name in ("new.csv", "new.parquet")
        ),
        pd.DataFrame(served.json()["predictions"]).filter(regex="^p_"),
        onnxruntime.InferenceSession("m.onnx").run(["probabilities"], feed)[0],
    ]
    for answer in answers:
        assert_allclose(answer, expected, atol=1e-4)


def test_the_service_takes_further_words_for_a_blank(fruit_model):
    row = {"weight_g": 190, "hue": 30, "grower": "Côte", "ripe": True}
    client = TestClient(create_app(fruit_model, missing=-999), "http://localhost")
    body = {"rows": [row | {"hue": -999}, row | {"hue": None}]}
    marked, blank = client.post("/predict", json=body).json()["predictions"]
    assert marked == blank | {"row": 1}


def test_onnx_reads_other_spellings_and_infinities_as_python_does(tmp_path):
    y = np.arange(120) % 2
    X = pd.DataFrame(
        {"site": np.array(["North Yard", "Côte"])[y], "zip": ["01234", "90210", "00501"] * 40}
    )
    X["ratio"] = np.where(np.arange(120) % 10, np.arange(120) % 7, np.inf)
    model = polytome.MLPClassifier(folds=2, random_state=0).fit(X, y)
    export_onnx(model, tmp_path / "m.onnx")
    sites, codes = ["nORTH yard", "CÔTE", "east", "N/A"], ["1234", "501.0", "90210", "77"]
    new = pd.DataFrame({"site": sites, "zip": codes, "ratio": [np.inf, -np.inf, 1, 2]})
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for part in (new, new[:1]):
        given = session.run(["probabilities"], {name: part[name].to_numpy() for name in new})[0]
        assert_allclose(given, model.predict_proba(part), atol=1e-5)
    assert model.predict(new)[:2].tolist() == [0, 1]


@pytest.mark.parametrize("trained", [["2024-01-05", "2024-02-07"], ["10:30:00", "11:45:10"]])
@pytest.mark.parametrize("later", [[-999], [-999.0, None], ["-999"]])
def test_a_number_that_is_named_as_a_blank_is_one_among_dates_and_times(trained, later):
    schema = infer_schema(as_table(pd.DataFrame({"x": trained})).with_missing(["-999"]))
    assert np.isnan(schema.read(as_table(pd.DataFrame({"x": later})))[0][0]).all()
