"""What each entry of a feature vector is, for the models that treat entries differently."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

RANK_RANGE = 12**0.5
"""Ranks are centred and spread over this, which gives them a variance of 1."""
INDICATOR_HEIGHT = 2.0
"""Makes a balanced indicator's variance 1, like a standardised number's."""
_MOST_FACETS = 8


class Role(enum.IntEnum):
    VALUE = 0
    """A standardised number."""
    RANK = 1
    """A smoothed rank of that number, which spreads out crowded values."""
    PLAIN = 2
    """An indicator or an image feature, used as it is."""
    SKETCH = 3
    """Part of a large category's random code, for models that need distances."""
    SUMMARY = 4
    """Part of a short summary of a text or a sparse row, for models that cannot read terms."""
    EMBEDDING = 5
    """From a pretrained network in float32, whose rounding would decide a tree's branches."""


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
    term_counts: tuple[int, ...] = ()
    """For each input that gives terms. They are numbered straight through, each from a blank."""
    facets: np.ndarray | None = None
    """For each entry, which side of its origin it shows, such as a date's hour or its weekday."""
    detail_sets: tuple[tuple[str, int], ...] = ()
    """The name and size of each set of `Features.details`."""

    @classmethod
    def joined(cls, parts: Sequence[Layout]) -> Layout:
        starts = np.cumsum([0, *(len(part.origin_names) for part in parts)], dtype=np.int32)
        return cls(
            np.concatenate([part.roles for part in parts]),
            np.concatenate([p.origins + start for p, start in zip(parts, starts, strict=False)]),
            tuple(name for part in parts for name in part.origin_names),
            np.concatenate([part.distance_weights for part in parts]),
            tuple(size for part in parts for size in part.category_sizes),
            tuple(count for part in parts for count in part.term_counts),
            np.concatenate([part.ties % _MOST_FACETS for part in parts]),
            tuple(each for part in parts for each in part.detail_sets),
        )

    @property
    def ties(self) -> np.ndarray:
        """Entries that should share a learned scale share a number."""
        return _MOST_FACETS * self.origins + (0 if self.facets is None else self.facets)

    def only(self, entries: np.ndarray) -> Layout:
        names = ("roles", "origins", "distance_weights")
        arrays: Any = {name: getattr(self, name)[entries] for name in names}
        return replace(self, facets=self.ties[entries] % _MOST_FACETS, **arrays)

    def having(self, *roles: Role) -> np.ndarray:
        return np.isin(self.roles, roles)
