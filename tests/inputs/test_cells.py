import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from polytome import InputError
from polytome.data.files import read_table
from polytome.data.frames import as_table
from polytome.data.options import ReadOptions
from polytome.inputs.category import BLANK, OTHER
from polytome.inputs.column import Column, Reading
from polytome.inputs.recognition import ColumnChoices, infer_schema, is_row_id


def column_of(cells, tmp_path, **options):
    (tmp_path / "t.csv").write_text("x;y\n" + "".join(f"{cell};a\n" for cell in cells))
    table = read_table(tmp_path / "t.csv", ReadOptions(**options))
    schema = infer_schema(table, ColumnChoices(use=["x"]))
    return schema.columns[0], schema.read(table)[0][0][:, 0]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234.5", "2"], {}, [1234.5, 2]),
        (["1.234,5", "2.000"], {}, [1234.5, 2000]),
        (["1 234,5", "−2"], {}, [1234.5, -2]),
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "5"], {"decimal": "point"}, [1234, 5]),
        (["1.234", "5"], {"decimal": "comma"}, [1234, 5]),
        (["$1,200.50", "($3.00)"], {}, [1200.5, -3]),
        (["12.5%", "50 %"], {}, [0.125, 0.5]),
        (["1e3", "?", "2"], {}, [1000, np.nan, 2]),
        (["1", "-999", "2"], {"missing": ("-999",)}, [1, np.nan, 2]),
        ([f"{n} kg" for n in range(12)], {}, range(12)),
        (["1970-01-02", "1970-01-03T12:00:00"], {}, [1, 2.5]),
        (["02/01/1970", "31/01/70"], {}, [1, 30]),
        (["01/02/1970", "01/31/1970"], {}, [1, 30]),
        (["01/02/1970", "01/03/1970"], {"date_order": "dmy"}, [31, 59]),
        (["955.4 g", "12 G", "7", "1.5 g"], {}, [955.4, 12, 7, 1.5]),
        (["1.5 kg", "250 g", "2 KG", "3kg"], {}, [1.5, 0.25, 2, 3]),
        (["20 °C", "212 °F", "5 °C"], {}, [20, 100, 5]),
        (["1983.5 m²", "12 m2"], {}, [1983.5, 12]),
        (["USD 1983.49", "$2.50", "US$ 3", "4 USD"], {}, [1983.49, 2.5, 3, 4]),
        (["R$ 1.983,49", "R$ 2,00"], {}, [1983.49, 2]),
        (["120.50-", "3.25", "-.5"], {}, [-120.5, 3.25, -0.5]),
        (["$   - 0", "$   1,332,592", "$ -", "$ (12)"], {}, [0, 1332592, 0, -12]),
        (["<600", "750", ">900", "801"], {}, [300, 750, 900, 801]),
        (["0682", "1361", "0007"], {}, [682, 1361, 7]),
        (["1", "inf", "3", "-Infinity"], {}, [1, 5, 3, -1]),
        (["12.5%", "13.5", "14%", "0.11"], {}, [0.125, 0.135, 0.14, 0.11]),
        (["1", "-999.0", "2,5"], {"missing": ("-999",)}, [1, np.nan, 2.5]),
        (["02-Jan-70", "17-Aug-24"], {}, [1, 19952]),
        (["1970.01.02", "2024.08.17"], {}, [1, 19952]),
        (["Feb-1970", "Mar-1970"], {}, [31, 59]),
        (["1970-01-02T12:00Z", "1970-01-02 18:00:00 UTC"], {}, [1.5, 1.75]),
        (["1970-01-02T05:30+05:30", "Fri Jan 02 1970 06:00:00 GMT-0600 (CST)"], {}, [1, 1.5]),
        (["Fri Jan  2 12:00:00 1970", "Sat Aug 17 06:00:00 2024"], {}, [1.5, 19952.25]),
        (["1/13/70 6:00 PM", "1/2/70 12:00 am"], {}, [12.75, 1]),
        (["02.01.1970", "03.01.1970"], {}, [1, 2]),
        (["00:33:03", "13:42", "1:05 PM", "26:00:01.5"], {}, [1983, 49320, 47100, 93601.5]),
        (["59:03", "1:02:45"], {}, [3543, 3765]),
        (["1 days 00:00:02", "PT1M30S"], {}, [86402, 90]),
        (["€ 475,-", "€ 435,50", "174,-"], {}, [475, 435.5, 174]),
        (["Rs. 607/-", "Rs. 12/-"], {}, [607, 12]),
        (["203 gr", "5 g", "6 g", "1 kgs", "2 KGS"], {}, [203, 5, 6, 1000, 2000]),
        (["984 ML", "5 ml", "7 ml"], {}, [984, 5, 7]),
        (["$84K", "$90K", "$3.5M"], {}, [84, 90, 3500]),
        (["555 sq ft", "20 sq ft"], {}, [555, 20]),
        (["£358.71/kg", "£2.50/kg"], {}, [358.71, 2.5]),
        (["5.60 x10^9/L", "7.25 x10^9/L"], {}, [5.6, 7.25]),
        (["872.7 ± 0.2", "12.5 ± 1.1"], {}, [872.7, 12.5]),
        (["1,5", "inf", "3,5", "-INF"], {}, [1.5, 5.5, 3.5, -0.5]),
        (["8 AM", "7pm", "15:00", "08:37:31Z"], {}, [28800, 68400, 54000, 31051]),
        (["20:10", "59:59"], {}, [1210, 3599]),
        (["2h 15m 30s", "07 hr 17 min", "15h10", "45m"], {}, [8130, 26220, 54600, 2700]),
        (["02/Jan/1970:12:00:00 +0000", "1970:01:03 06:00:00"], {}, [1.5, 2.25]),
        (["1970-01-02 12:00:00 +0000 UTC", "Feb-70", "Aug-24"], {}, [1.5, 31, 19936]),
        (["2 Jan 1970", "February 1, 1970"], {}, [1, 31]),
    ],
)
def test_cells_give_the_right_value(cells, options, expected, tmp_path):
    assert_allclose(column_of(cells, tmp_path, **options)[1], expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "5"], "row 1.*decimal="),
        (["5", "1.234"], "row 2.*decimal="),
        (["01/02/2024", "03/04/2024"], "date_order="),
        (["1", "2", "about 3", "4"], "row 3, column 'x': 'about 3'.*categorical="),
        (["1", "1e200", "2"], "row 2.*ordinary size"),
        (["$1", "$2", "¥3", "$4"], r"row 3.*a number in \$"),
        (["1 kg", "2 kg", "900 g", "3"], "row 4.*a number in kg"),
        (["1 mW", "2 mW", "3 MW", "4 mW"], "row 3.*a number in mW"),
        (["12", "13", "1.2 kg", "15", "16"], "row 3.*a plain number"),
        ([f"{'$€£'[n % 3]}{n}" for n in range(30)], "row 2.*a number in"),
        (["1 kg", "2 kg", "70 mt", "4 kg"], "row 3.*a number in kg"),
        (["4", "10²", "2", "7"], "row 2"),
        ([*(f"{n}.5" for n in range(30)), *(f"see note {c}" for c in "abcdefg")], "row 31"),
        (["1", "2;3", "4"], "row 2 has 3 cells"),
        (["1", '"2', "4"], "stray quote"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_by_name(cells, message, tmp_path):
    with pytest.raises(InputError, match=message):
        column_of(cells, tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "4", "more"] * 9,
        ["01234", "90210"] * 9,
        ["<5", "5", ">5"] * 9,
        ["4WD", "2WD"] * 9,
        ["1.2.3", "1.4.0"] * 9,
        ["May", "June"] * 9,
    ],
)
def test_levels_and_codes_are_categories(cells, tmp_path):
    assert column_of(cells, tmp_path)[0].vocabulary == tuple(sorted(set(cells)))


def test_none_is_a_value_beside_blanks_and_unseen_values_share_a_slot():
    schema = infer_schema(as_table(pd.DataFrame({"x": ["None", "", "7", "a"] * 3})))
    codes = schema.read(as_table(pd.DataFrame({"x": ["None", None, "N/A", 7.0, "new"]})))[0][0]
    assert codes[:, 0].tolist() == [3, BLANK, BLANK, 2, OTHER]


def test_typed_dates_equal_dates_in_text():
    schema = infer_schema(
        as_table(pl.DataFrame({"x": [datetime.date(1970, 1, d) for d in (2, 3)]}))
    )
    for X in (
        pd.DataFrame({"x": ["1970-01-05"]}),
        pd.DataFrame({"x": pd.to_datetime(["1970-01-05"])}),
    ):
        assert schema.read(as_table(X))[0][0].item() == 4


def test_names_that_differ_only_by_case_are_separate_columns():
    schema = infer_schema(as_table(pd.DataFrame({"Skew": [1, 2], "skew": [3, 4]})))
    assert schema.read(as_table(pd.DataFrame({"skew": [5], "Skew": [6]})))[0][0].tolist() == [
        [6, 5]
    ]
    with pytest.raises(InputError, match="lacks 'Skew'"):
        schema.read(as_table(pd.DataFrame({"skew": [5]})))


def test_ids_are_told_from_sorted_measurements(random):
    columns = {
        "counter": random.permutation(100) + 500,
        "sample_id": np.arange(100) * 37,
        "area": np.arange(100) * 37,
    }
    table = as_table(pd.DataFrame(columns))
    assert [is_row_id(Column(Reading(table), name)) for name in columns] == [True, True, False]


@pytest.mark.parametrize(
    "cells",
    [
        [f"PHP-{n}" for n in range(100, 130)],
        [f"075331211{n}" for n in range(10, 40)],
        [f"{n}-{n - 1999:02}" for n in range(2003, 2016)],
        [*map(str, range(1, 23)), "X"],
        [*map(str, range(100, 160)), "101A", "7B"],
    ],
)
def test_codes_that_look_like_amounts_or_dates_are_categories(cells, tmp_path):
    assert column_of(cells * 2, tmp_path)[0].kind == "category"


def test_a_measurement_that_cannot_be_read_is_not_called_an_id():
    heights = [f"{5 + n // 12}'{n % 12}\"" for n in range(24)]
    schema = infer_schema(as_table(pd.DataFrame({"height": heights, "x": np.arange(24) / 7})))
    assert "write it as plain numbers" in dict(schema.left_out)["height"]


def later(trained, cells):
    schema = infer_schema(as_table(pd.DataFrame({"x": trained})), ColumnChoices(use=["x"]))
    return schema.read(as_table(pd.DataFrame({"x": cells}, dtype=object)))[0][0][:, 0]


@pytest.mark.parametrize(
    ("trained", "cell"),
    [
        *((["$5.50", "$800"], cell) for cell in ("¥800", "€800", "800¢", "EUR 800", "yes", "9%")),
        *((["5.5 kg", "80 kg"], cell) for cell in ("1200%", "$80", "80 cm")),
        ([55.5, 80.0], "1200%"),
        ([55.5, 80.0], True),
        (["yes", "no"], 7),
        (["2024-01-02", "2024-01-03"], "45000"),
    ],
)
def test_a_value_in_other_terms_is_refused(trained, cell):
    with pytest.raises(InputError, match="row 1, column 'x'"):
        later(trained, [cell])


@pytest.mark.parametrize(
    ("trained", "cells", "expected"),
    [
        (["$5.50", "$800"], ["USD 7", "8", 9.5], [7, 8, 9.5]),
        (["5.5 g", "80 g"], ["1 kg", "7 G", "3"], [1000, 7, 3]),
        (["2%", "3%", "80%"], ["0.7", "45", 45], [0.7, 0.45, 45]),
        ([0.1, 0.5], ["12%"], [0.12]),
        ([0, 1], ["yes", False], [1, 0]),
        (["North Yard", "Côte"], ["north yard", "NORTH yArd", "CÔTE", "East"], [3, 3, 2, OTHER]),
        (["hid", "hId", "had"] * 2, ["hid", "hId", "HID", "HAD"], [4, 2, OTHER, 3]),
        (["01234", "90210"] * 9, [1234, 1234.0, "1234", 90210, 234], [2, 2, 2, 3, OTHER]),
        (["007", "7", "x"] * 9, ["007", "7", 7.0, "07"], [2, 3, 3, OTHER]),
        (pd.Categorical([1234, 90210]), ["01234"], [2]),
        (pd.to_timedelta([5, 9], "s"), ["00:33:03", 12.5], [1983, 12.5]),
    ],
)
def test_other_spellings_of_a_value_are_read_as_it(trained, cells, expected):
    assert_allclose(later(trained, cells), expected)


def test_one_columns_thousands_mark_shows_anothers():
    table = as_table(pd.DataFrame({"a": ["106,836", "99,120"], "b": ["$   1,332,592", "$ 5"]}))
    assert infer_schema(table).read(table)[0][0].tolist() == [[106836, 1332592], [99120, 5]]
