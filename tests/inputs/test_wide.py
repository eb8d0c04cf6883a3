import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import sparse_rows
from numpy.testing import assert_allclose

import polytome
from polytome import Classifier, InputError


@pytest.fixture(scope="module")
def model():
    return Classifier(folds=3, random_state=0).fit(*sparse_rows(400, 0))


def test_a_few_telling_columns_among_thousands_are_found(random):
    def genes(n):
        y, X = np.arange(n) % 4, random.normal(size=(n, 2000))
        X[:, :40] += 2.0 * (np.arange(40) % 4 == y[:, None])
        return X, y

    assert Classifier(random_state=0).fit(*genes(60)).score(*genes(200)) > 0.97


def test_choosing_among_noise_earns_no_estimate(random):
    model = Classifier(random_state=0).fit(random.normal(size=(80, 2000)), np.arange(80) % 2)
    assert model.fitted_.training.log_loss > 0.62
    assert model.fitted_.promise.accepts_nothing


def test_sparse_rows_give_one_answer_in_every_form(model, tmp_path):
    X, y = sparse_rows(100, 1)
    assert model.score(X, y) > 0.97
    assert model.n_features_in_ == 5000
    model.save(tmp_path / "m")
    loaded, expected = polytome.load(tmp_path / "m"), model.predict_proba(X)
    text = [" ".join(f"{c}:{v}" for c, v in enumerate(row) if v) for row in X.toarray()]
    for form in (X.tocoo(), X.toarray(), polytome.read(pl.DataFrame({"id": y, "entries": text}))):
        assert_allclose(loaded.predict_proba(form), expected)


def test_other_rows_are_refused(model):
    with pytest.raises(InputError, match="expecting 5000 features"):
        model.predict(sparse_rows(3, 0, 6000)[0])
    with pytest.raises(InputError, match=r"row 2.*not a sparse row"):
        model.predict(polytome.read(pl.DataFrame({"entries": ["1:2", "1:2 seven"]})))


def test_a_sparse_matrix_is_never_made_dense():
    X, y = sparse_rows(2000, 0, 2**20)
    tracemalloc.start()
    model = Classifier(families=["linear", "trees"], folds=2, random_state=0).fit(X, y)
    accuracy, peak = model.score(*sparse_rows(500, 1, 2**20)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy > 0.97
    assert peak < 2000 * 2**20 / 4
