"""What each entry of a feature vector is, for the models that treat entries differently."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RANK_RANGE = 12**0.5
"""Ranks are centred and spread over this, which gives them a variance of 1."""
INDICATOR_HEIGHT = 2.0
"""Makes a balanced indicator's variance 1, like a standardised number's."""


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
    origins: np.ndarray
    """For each entry, the column or the set of image features that it comes from."""
    origin_names: tuple[str, ...]
    distance_weights: np.ndarray
    """What each entry is multiplied by when novelty is measured."""
    category_sizes: tuple[int, ...] = ()
    """For the large categories that a network embeds."""

    @classmethod
    def joined(cls, parts: Sequence["Layout"]) -> "Layout":
        starts = np.cumsum([0, *(len(part.origin_names) for part in parts)], dtype=np.int32)
        return cls(
            np.concatenate([part.roles for part in parts]),
            np.concatenate([p.origins + start for p, start in zip(parts, starts, strict=False)]),
            tuple(name for part in parts for name in part.origin_names),
            np.concatenate([part.distance_weights for part in parts]),
            tuple(size for part in parts for size in part.category_sizes),
        )

    def having(self, *roles: Role) -> np.ndarray:
        return np.isin(self.roles, roles)
