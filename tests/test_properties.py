"""What must hold for any table, on tables that Hypothesis makes up from a fixed seed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import polytome
from polytome.data.files import read_table
from polytome.data.frames import as_table
from polytome.inputs.recognition import ColumnChoices, infer_schema

NUMBERS = st.floats(-1e90, 1e90) | st.integers(-5, 300).map(float) | st.just(np.nan)
WORDS = st.sampled_from(["Côte", "Müller", "", None]) | st.text(max_size=5)
FRUIT = st.fixed_dictionaries(
    {"weight_g": NUMBERS, "hue": NUMBERS, "grower": WORDS, "ripe": st.booleans() | st.none()}
)
TABLES = st.lists(FRUIT, min_size=1, max_size=40).map(pd.DataFrame)


def is_no_code(number):
    """A stray of all nines is rightly read as a blank."""
    return "999" not in str(number)


def quick(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples, derandomize=True, deadline=None, suppress_health_check=checks
    )


def assert_probabilities(probabilities):
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.fixture(scope="module")
def loaded(fruit_file):
    return polytome.load(fruit_file)


@quick(100)
@given(TABLES)
def test_any_rows_get_probabilities_and_a_set_and_saving_changes_nothing(fruit_model, loaded, X):
    outputs = fruit_model.outputs(X)
    assert_probabilities(outputs.probabilities)
    assert np.isfinite(outputs.novelty).all()
    assert outputs.candidates.any(axis=1).all()
    assert all(map(np.array_equal, loaded.outputs(X), outputs, strict=True))


@quick(60)
@given(TABLES, st.data())
def test_row_order_column_order_and_batch_do_not_matter(fruit_model, X, data):
    rows, columns = (data.draw(st.permutations(list(axis))) for axis in X.axes)
    cut, shuffled = data.draw(st.integers(0, len(X))), X.loc[rows, columns]
    parts = [fruit_model.predict_proba(part) for part in (shuffled[:cut], shuffled[cut:])]
    assert_allclose(np.concatenate(parts), fruit_model.predict_proba(X)[rows], atol=1e-5)


STYLED_NUMBERS = ["1.400", "2,000", "3,5", "3.5", "1.234,5", "12", "", "7 g", 1.234, 12, None]
STYLED_DATES = ["01/02/2024", "13/01/2024", "01/13/2024", "2024-01-02", "03.04.2024", None]
STYLED = st.fixed_dictionaries(
    {
        "a": st.sampled_from(STYLED_NUMBERS),
        "b": st.sampled_from(STYLED_NUMBERS),
        "day": st.sampled_from(STYLED_DATES),
        "word": st.sampled_from(["North", "north", "NA", "None", "007", 7, 7.0, None]),
    }
)


@quick(200)
@given(
    st.sampled_from([["1,5 g", "2 g"], ["1.5", "1,000.5"], ["1", "2"], [1.5, 2.0]]),
    st.sampled_from(["20/01/2024", "01/20/2024", "2024-01-20"]),
    st.lists(STYLED, min_size=2, max_size=4),
    st.randoms(),
)
def test_a_text_cells_value_never_depends_on_its_neighbours(numbers, day, rows, random):
    trained = {"a": numbers, "b": numbers, "day": [day, None], "word": ["North", "007"]}
    schema = infer_schema(as_table(pd.DataFrame(trained)))

    def read(some):
        try:
            return np.hstack(schema.read(as_table(pd.DataFrame(some, dtype=object)))[0])
        except polytome.InputError:
            return None

    # Every cell is tried by itself too, as most whole rows are rightly refused.
    name = random.choice(list(trained))
    for batch in (rows, [dict.fromkeys(trained) | {name: row[name]} for row in rows]):
        if (together := read(batch)) is not None:
            assert_array_equal(together, np.vstack([read([row]) for row in batch]))
        else:
            assert batch is rows or name != "word"


@quick(10)
@given(st.lists(FRUIT, min_size=4, max_size=12).map(pd.DataFrame), st.integers(2, 4))
def test_any_small_table_fits_and_survives_saving(tmp_path, X, n_classes):
    X, y = X.assign(varies=np.arange(len(X)) % 3), np.arange(len(X)) % n_classes
    model = polytome.Classifier(folds=2, epochs=5, random_state=0).fit(X, y)
    model.save(tmp_path / "m")
    assert_probabilities(probabilities := model.predict_proba(X))
    assert (polytome.load(tmp_path / "m").predict_proba(X) == probabilities).all()


@quick(100)
@given(
    st.lists(
        st.integers(-(10**11), 10**11).filter(is_no_code), min_size=2, max_size=20, unique=True
    ),
    st.sampled_from([",.", ".,", " ,", "'.", "\N{NO-BREAK SPACE},"]),
    st.booleans(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_numbers_read_back_however_they_were_saved(
    tmp_path, cents, marks, grouped, separator, encoding
):
    values, style = np.array(cents) / 100, ",.2f" if grouped else ".2f"
    text = [format(value, style).translate(str.maketrans(",.", marks)) for value in values]
    frame = pd.DataFrame({"price": text, "label": "pear"})
    frame.to_csv(tmp_path / "t.csv", sep=separator, encoding=encoding, index=False)
    table = read_table(tmp_path / "t.csv")
    assert_allclose(
        infer_schema(table, ColumnChoices(use=["price"])).read(table)[0][0][:, 0], values
    )
