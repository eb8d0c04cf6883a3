"""Prior densities on a parameter's constrained value."""

import abc
import dataclasses
import math

import jax.numpy as jnp
from jax import Array

from polytome.errors import InputError


@dataclasses.dataclass(frozen=True)
class Prior(abc.ABC):
    @abc.abstractmethod
    def log_prob(self, value: Array) -> Array:
        """The log density of each element."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.metadata.get("positive") and not getattr(self, field.name) > 0:
                raise InputError(f"{type(self).__name__}'s {field.name} must be positive.")

    def __str__(self) -> str:
        numbers = (f"{getattr(self, field.name):g}" for field in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(numbers)})"


_POSITIVE = {"positive": True}


@dataclasses.dataclass(frozen=True)
class Normal(Prior):
    mean: float
    scale: float = dataclasses.field(metadata=_POSITIVE)

    def log_prob(self, value: Array) -> Array:
        standard = (value - self.mean) / self.scale
        return -0.5 * standard**2 - math.log(self.scale * math.sqrt(2 * math.pi))


@dataclasses.dataclass(frozen=True)
class LogNormal(Prior):
    """`mean` and `scale` are those of the value's logarithm."""

    mean: float
    scale: float = dataclasses.field(metadata=_POSITIVE)

    def log_prob(self, value: Array) -> Array:
        return Normal(self.mean, self.scale).log_prob(jnp.log(value)) - jnp.log(value)


@dataclasses.dataclass(frozen=True)
class Gamma(Prior):
    concentration: float = dataclasses.field(metadata=_POSITIVE)
    rate: float = dataclasses.field(metadata=_POSITIVE)

    def log_prob(self, value: Array) -> Array:
        a, b = self.concentration, self.rate
        return a * math.log(b) - math.lgamma(a) + (a - 1) * jnp.log(value) - b * value


@dataclasses.dataclass(frozen=True)
class Beta(Prior):
    alpha: float = dataclasses.field(metadata=_POSITIVE)
    beta: float = dataclasses.field(metadata=_POSITIVE)

    def log_prob(self, value: Array) -> Array:
        a, b = self.alpha, self.beta
        normaliser = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        return (a - 1) * jnp.log(value) + (b - 1) * jnp.log1p(-value) - normaliser
