"""What must hold for any table, on tables that Hypothesis makes up from a fixed seed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polytome
from polytome.data.column_types import infer_schema
from polytome.data.files import read_table

NUMBERS = st.floats(-1e90, 1e90) | st.integers(-5, 300).map(float) | st.just(np.nan)
WORDS = st.sampled_from(["Côte", "Müller", "", None]) | st.text(max_size=5)
FRUIT = st.fixed_dictionaries(
    {"weight_g": NUMBERS, "hue": NUMBERS, "grower": WORDS, "ripe": st.booleans() | st.none()}
)
TABLES = st.lists(FRUIT, min_size=1, max_size=40).map(pd.DataFrame)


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
    assert all(map(np.array_equal, loaded.outputs(X), outputs))


@quick(60)
@given(TABLES, st.data())
def test_row_order_column_order_and_batch_do_not_matter(fruit_model, X, data):
    rows, columns = (data.draw(st.permutations(list(axis))) for axis in X.axes)
    cut, shuffled = data.draw(st.integers(0, len(X))), X.loc[rows, columns]
    parts = [fruit_model.predict_proba(part) for part in (shuffled[:cut], shuffled[cut:])]
    assert_allclose(np.concatenate(parts), fruit_model.predict_proba(X)[rows], atol=1e-5)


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
    st.lists(st.integers(-(10**11), 10**11), min_size=2, max_size=20, unique=True),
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
    assert_allclose(infer_schema(table).read(table).numbers[:, 0], values)
