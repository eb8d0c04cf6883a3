"""Loading and timing, the same for every contender."""

import time
from pathlib import Path

import numpy as np


def load_table(folder):
    """Training rows, their class numbers, test rows and theirs."""
    import pandas as pd

    train, test = (pd.read_csv(next(Path(folder).glob(f"{n}.csv*"))) for n in ("train", "test"))
    classes = np.unique(train["label"])
    y, y_test = (np.searchsorted(classes, frame.pop("label")) for frame in (train, test))
    return train, y, test, y_test


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def fit_and_predict(model, X, y, X_test, y_test):
    seconds = timed(model.fit, X, y)
    return {"seconds": seconds, "probabilities": model.predict_proba(X_test), "labels": y_test}
