import numpy as np
import pandas as pd
import pytest
from helpers import fruit_frame
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import polytome
from polytome.decisions.places import Places
from polytome.labelling.guesses import GuessRecipe, guess


def places(X):
    return Places.of(X, *np.zeros((2, len(X), 0), int), 0)


def test_guesses_rank_the_classes_as_scikit_learns_gaussian_process_does(random):
    X, others, y = random.normal(size=(200, 2)), random.normal(size=(64, 2)), np.arange(200) % 3
    recipe = GuessRecipe(0.7, 0.05)
    found = guess(places(X), y, np.zeros((200, 3)), places(others), np.zeros((64, 3)), recipe)
    distances = np.linalg.norm(np.vstack([X, others])[:, None] - X[None], axis=2)
    theirs = GaussianProcessRegressor(
        Matern(0.7 * np.median(distances)), alpha=0.05, optimizer=None
    )
    gaps = np.diff(theirs.fit(X, np.eye(3)[y]).predict(others))
    assert np.corrcoef(np.diff(np.log(found.probabilities)).ravel(), gaps.ravel())[0, 1] > 0.9999
    np.testing.assert_allclose(found.gaps, distances[200:].min(axis=1), atol=1e-3)


def test_suggestions_are_doubtful_varied_new_and_find_an_unseen_class():
    train, pile = fruit_frame(300, 0, spread=2.5), fruit_frame(2000, 1, spread=2.5)
    model = polytome.Classifier(families=["linear"], random_state=0).fit(train, "label")
    # Melons lie far beyond the oranges, where the model is surest.
    pile.loc[:19, "weight_g"] = 400 + np.arange(20.0)
    hardest = pile.iloc[[model.predict_proba(pile).max(axis=1).argmin()] * 30]
    pile = pd.concat([pile, hardest, train])
    picks = model.suggest(pile, 20)
    assert len(set(picks)) == 20
    assert picks.max() < 2030
    assert picks[:4].min() < 20
    assert (picks >= 2000).sum() <= 1
    assert np.median(model.predict_proba(pile.iloc[picks]).max(axis=1)) < 0.7
    assert sorted(model.suggest(pile[:3], 10)) == [0, 1, 2]
    assert len(model.suggest(train, 5)) == len(model.suggest(pile, 0)) == 0
    with pytest.raises(polytome.InputError, match="n must"):
        model.suggest(pile, -1)
