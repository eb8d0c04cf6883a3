import lightgbm as lgb
import numpy as np
from catboost import CatBoostClassifier

from benchmarks.workers.shared import fit_and_predict, load_table, timed


def _text_columns(frame):
    return list(frame.select_dtypes(exclude="number").columns)


def _catboost(categories=()):
    return CatBoostClassifier(
        cat_features=list(categories), one_hot_max_size=255, verbose=0, allow_writing_files=False
    )


def catboost(folder):
    X, y, X_test, y_test = load_table(folder)
    blanks = dict.fromkeys(_text_columns(X), "")
    return fit_and_predict(_catboost(blanks), X.fillna(blanks), y, X_test.fillna(blanks), y_test)


def catboost_folds(folder):
    """Out-of-fold probabilities, with repeats in one fold, and the models' mean on the test."""
    from sklearn.model_selection import StratifiedGroupKFold

    X, y, X_test, _ = load_table(folder)
    blanks = dict.fromkeys(_text_columns(X), "")
    X, X_test = X.fillna(blanks), X_test.fillna(blanks)
    units = X.groupby(list(X), dropna=False).ngroup().to_numpy()
    held, test = (np.zeros((len(frame), y.max() + 1)) for frame in (X, X_test))
    for train, rest in StratifiedGroupKFold(shuffle=True, random_state=0).split(X, y, units):
        model = _catboost(blanks).fit(X.iloc[train], y[train])
        held[np.ix_(rest, model.classes_)] = model.predict_proba(X.iloc[rest])
        test[:, model.classes_] += model.predict_proba(X_test) / 5
    return {"held": held, "test": test, "units": units}


def lightgbm(folder):
    X, y, X_test, y_test = load_table(folder)
    types = {name: X[name].astype("category").dtype for name in _text_columns(X)}
    X, X_test = X.astype(types), X_test.astype(types)
    # 15% of each class, rounded down, so that the rarest stay in training.
    random, held = np.random.default_rng(0), np.zeros(len(y), bool)
    for rows in (np.flatnonzero(y == label) for label in np.unique(y)):
        held[random.choice(rows, int(0.15 * len(rows)), replace=False)] = True
    model = lgb.LGBMClassifier(learning_rate=0.05, reg_lambda=1, n_estimators=1000, verbose=-1)
    stopping = {
        "eval_set": [(X[held], y[held])],
        "callbacks": [lgb.early_stopping(50, verbose=False)],
    }
    seconds = timed(model.fit, X[~held], y[~held], **stopping)
    return {"seconds": seconds, "probabilities": model.predict_proba(X_test), "labels": y_test}


def conformal_sets(arrays, coverages):
    """MAPIE's split conformal sets around CatBoost, with the top class added."""
    from mapie.classification import SplitConformalClassifier

    data = np.load(arrays)
    model = _catboost().fit(data["X_fit"], data["y_fit"])
    mapie = SplitConformalClassifier(model, coverages, conformity_score="lac", prefit=True)
    sets = mapie.conformalize(data["X_held"], data["y_held"]).predict_set(data["X_test"])[1]
    test = model.predict_proba(data["X_test"])
    sets[np.arange(len(test)), test.argmax(axis=1)] = True
    return {"sets": sets}
