"""What the user asks of a model."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from polytome.data.labels import class_numbers
from polytome.decisions.costs import cost_matrix
from polytome.decisions.mix import stated_mix
from polytome.errors import InputError, listed

DEFAULT_ERROR, LOOSEST_DEFAULT_ERROR, DEFAULT_MISS = 0.05, 0.10, 0.10
SETTINGS = (
    *("max_error", "max_miss", "costs", "class_mix"),
    *("coverage", "per_class_coverage", "unknown_rate"),
)
_BY_CLASS = {"max_error": "class_errors", "max_miss": "class_misses"}


@dataclass(frozen=True)
class Policy:
    max_error: float | None = None
    """Among accepted items of the classes not named. None is 5%, loosened for few items."""
    class_errors: tuple[tuple[int, float], ...] = ()
    """Class numbers, each with the error allowed among the items accepted as that class."""
    coverage: float = 0.9
    per_class_coverage: bool = False
    unknown_rate: float = 0.01
    max_miss: float | None = None
    """The share of each class that may be accepted as another. None is 10%, and 1 is no limit."""
    class_misses: tuple[tuple[int, float], ...] = ()
    costs: np.ndarray | None = None
    """True classes down. Chosen classes across, and then a person's look, if it has a price."""
    class_mix: np.ndarray | None = None
    """Each class's share on the line, if the user stated it."""

    def __post_init__(self) -> None:
        errors = (self.max_error, *dict(self.class_errors).values())
        misses = (self.max_miss, *dict(self.class_misses).values())
        shares = [("max_error", e) for e in errors if e is not None]
        shares += [("max_miss", m) for m in misses if m not in (None, 1)]
        shares.append(("coverage", self.coverage))
        if self.unknown_rate != 0:
            shares.append(("unknown_rate", self.unknown_rate))
        for name, share in shares:
            if not (isinstance(share, Real) and 0 < float(share) < 1):
                raise InputError(f"{name} must lie between 0 and 1, as 0.05 is 5%, not {share!r}.")

    @property
    def prices_a_look(self) -> bool:
        """If so, the costs say when to accept, and only the limits that were stated apply."""
        return self.costs is not None and self.costs.shape[1] > len(self.costs)

    @property
    def usual_miss(self) -> float:
        return self.max_miss or (1.0 if self.prices_a_look else DEFAULT_MISS)

    def miss_limits(self, n_classes: int) -> np.ndarray:
        return _with_named(np.full(n_classes, self.usual_miss), self.class_misses)

    def error_limits(self, n_classes: int, others: float) -> np.ndarray:
        return _with_named(np.full(n_classes, others), self.class_errors)

    def changed(self, classes: Sequence[Any], shares: np.ndarray, **settings: Any) -> Policy:
        """A copy with the settings that are not None. `shares` are the classes' present mix.

        A limit is a number, or a mapping from class to number in which None is "the rest".
        """
        if strangers := settings.keys() - set(SETTINGS):
            raise InputError(
                f"The policy has no setting {listed(strangers)}. It has {listed(SETTINGS, 9)}."
            )
        changes = {name: value for name, value in settings.items() if value is not None}
        for name, field in _BY_CLASS.items():
            if isinstance(limits := changes.get(name), Mapping):
                named = {key: limit for key, limit in limits.items() if key is not None}
                new = zip(class_numbers(name, named, classes), named.values(), strict=True)
                changes[field] = tuple(sorted((dict(getattr(self, field)) | dict(new)).items()))
                changes[name] = limits.get(None, getattr(self, name))
        if "costs" in changes:
            changes["costs"] = cost_matrix(changes["costs"], classes)
        if "class_mix" in changes:
            changes["class_mix"] = stated_mix(changes["class_mix"], classes, shares)
        return dataclasses.replace(self, **changes)


def _with_named(limits: np.ndarray, named: tuple[tuple[int, float], ...]) -> np.ndarray:
    limits = limits.astype(float)
    limits[list(dict(named))] = list(dict(named).values())
    return limits


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
