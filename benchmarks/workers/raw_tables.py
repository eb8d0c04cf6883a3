"""Peers for tables with raw cells. They are told how dates are written, and that ? is a blank."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.workers.shared import fit_and_predict, load_table, timed

DATES = {
    "water_pumps": {"date_recorded": "ISO8601"},
    "loan_grade": {"issue_month": "%b-%Y"},
    "flight_delay": {"time_hour": "%Y-%m-%dT%H:%M:%SZ"},
    "bike_demand": {"date": "ISO8601"},
    "steel_load": {"date": "%d/%m/%Y %H:%M"},
}


def _load(folder):
    X, y, X_test, y_test = load_table(folder, na_values="?")
    for name, form in DATES.get(Path(folder).name, {}).items():
        for frame in (X, X_test):
            frame[name] = pd.to_datetime(frame[name], format=form)
    return X, y, X_test, y_test


def autogluon(folder, seconds):
    from autogluon.tabular import TabularPredictor

    X, y, X_test, y_test = _load(folder)
    with tempfile.TemporaryDirectory() as path:
        model = TabularPredictor("label", "multiclass", eval_metric="log_loss", path=path)
        elapsed = timed(model.fit, X.assign(label=y), time_limit=seconds)
        probabilities = model.predict_proba(X_test)[np.unique(y)].to_numpy()
    return {"seconds": elapsed, "probabilities": probabilities, "labels": y_test}


def skrub(folder):
    from skrub import tabular_pipeline

    model = tabular_pipeline("classifier")
    model[-1].set_params(early_stopping=True)
    # With many classes, boosting diverges for some seeds. Its own held-out rows show when.
    for seed in range(5):
        np.random.seed(seed)
        result = fit_and_predict(model, *_load(folder))
        if model[-1].validation_score_[-1] > model[-1].validation_score_[0]:
            break
    return result


def tfidf(folder, column):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    X, y, X_test, y_test = _load(folder)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    model = make_pipeline(make_union(words, pieces), LogisticRegression(C=20, max_iter=1000))
    return fit_and_predict(model, X[column].fillna(""), y, X_test[column].fillna(""), y_test)
