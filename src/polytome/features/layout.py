"""What each entry of a feature vector is, for the models that treat entries differently."""

import enum
from dataclasses import dataclass

import numpy as np

RANK_RANGE = 12**0.5
"""Ranks are centred and spread over this, which gives them a variance of 1."""


class Role(enum.IntEnum):
    VALUE = 0
    """A standardised number."""
    RANK = 1
    """A smoothed rank of that number, which spreads out crowded values."""
    PLAIN = 2
    """An indicator or an image feature, used as it is."""
    SKETCH = 3
    """Part of a large category's random code, for models that need distances."""


@dataclass(frozen=True)
class Layout:
    roles: np.ndarray
    sources: np.ndarray
    """The column, or the group of image features, that each entry comes from."""
    source_names: tuple[str, ...]
    distance_weights: np.ndarray
    """What each entry is multiplied by when novelty is measured."""
    category_sizes: tuple[int, ...] = ()
    """For the large categories that a network embeds."""

    def having(self, *roles: Role) -> np.ndarray:
        return np.isin(self.roles, roles)
