import numpy as np
import pytest
from helpers import fruit_frame
from sklearn.metrics import log_loss

from polytome import Classifier
from polytome.inputs.strays import blank_codes, ordinary_range


def fitted(frame):
    return Classifier(folds=3, random_state=0).fit(frame, "label")


@pytest.fixture(scope="module")
def clean():
    return fitted(fruit_frame(600, 0, spread=3))


@pytest.mark.parametrize("strays", [[-999_999] * 3, [54_120, 95_330, -3e7]])
def test_stray_extremes_neither_hurt_nor_blind_the_model(strays, clean):
    train, new = fruit_frame(600, 0, spread=3), fruit_frame(900, 1, spread=3)
    train.loc[:2, "hue"], train.loc[6:8, "weight_g"] = strays, strays
    model = fitted(train)
    ours, theirs = (log_loss(new["label"], m.predict_proba(new)) for m in (model, clean))
    assert ours < 1.1 * theirs
    assert (model.decide(new.assign(hue=400)) == "unknown").all()
    assert (model.decide(new) == "unknown").mean() < 0.03


def test_a_code_for_a_blank_is_read_as_one_later_too():
    train = fruit_frame(300, 0)
    train.loc[:2, "hue"] = -9999
    model, new = fitted(train), fruit_frame(9, 1)
    coded, blank = (model.predict_proba(new.assign(hue=value)) for value in (-9999, np.nan))
    assert (coded == blank).all()
    assert any("-9999 in 'hue'" in note for note in model.fitted_.notes)


def test_long_tails_and_second_clusters_are_no_strays(random):
    clusters = np.append(random.normal(size=950), random.normal(1e4, 1, 50))
    for values in (random.lognormal(0, 1.5, 1000), clusters, np.arange(990.0, 1010)):
        assert ordinary_range(values) == (-np.inf, np.inf)
        assert blank_codes(values) == ()


def test_a_rare_class_that_is_known_by_its_extremes_is_still_learned(random):
    def readings(n):
        y, X = np.where(np.arange(n) % 40 == 0, 2, np.arange(n) % 2), random.normal(size=(n, 2))
        X[:, 0] += 6 * (y == 1)
        X[y == 2, 1] = random.uniform(5e3, 2e4, (y == 2).sum())
        return X, y

    model, (X, y) = Classifier(random_state=0).fit(*readings(1200)), readings(2000)
    assert (model.predict(X[y == 2]) == 2).all()
    assert (model.decide(X[y == 2]) == "accept").mean() > 0.8
