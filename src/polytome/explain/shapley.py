"""Shapley values, by walks from a background item to this one (Strumbelj and Kononenko, 2014).

A walk brings the players in one at a time, and credits each with the change. So the credits always
add up. Every background item gets one order and its reverse, which is exact for effects of up to
two players, and leaves no noise from the choice of item.
"""

from collections.abc import Callable

import numpy as np

Game = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (versions, players) flags and each version's background item, to their values."""


def shapley_values(
    game: Game, whole: float, n_players: int, n_pairs: int, at_once: int
) -> tuple[np.ndarray, float]:
    """Also the mean value with no player. `whole` is the value with all of them."""
    if not n_players:
        return np.zeros(0), whole
    turns = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
    turns = np.vstack([turns, n_players - 1 - turns])
    values = np.full((2 * n_pairs, n_players + 1), whole)
    walks, steps = np.nonzero(np.ones_like(turns))
    # A pair's walks start from the same item.
    walks, steps = (each[(steps > 0) | (walks < n_pairs)] for each in (walks, steps))
    for start in range(0, len(walks), at_once):
        walk, step = walks[start : start + at_once], steps[start : start + at_once]
        values[walk, step] = game(turns[walk] < step[:, None], walk % n_pairs)
    values[n_pairs:, 0] = values[:n_pairs, 0]
    credits = np.take_along_axis(np.diff(values, axis=1), turns, axis=1)
    return credits.mean(axis=0), float(values[:, 0].mean())
