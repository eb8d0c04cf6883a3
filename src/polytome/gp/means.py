"""Prior means, to which the latent functions return away from the data."""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from polytome.errors import InputError
from polytome.gp.linalg import matmul
from polytome.gp.parameters import Parameter, as_parameter
from polytome.gp.transforms import Identity


class MeanFunction(eqx.Module):
    @abc.abstractmethod
    def __call__(self, X: Array) -> Array:
        """(rows, n_latents) values, or (rows, 1) for all the latent functions."""


class ConstantMean(MeanFunction):
    """One level for each class, such as the logarithm of its share."""

    level: Parameter

    def __init__(self, level: Any):
        self.level = as_parameter(level, Identity(), "level")

    def __call__(self, X: Array) -> Array:
        level = self.level.value.reshape(1, -1)
        return jnp.broadcast_to(level, (X.shape[0], level.shape[1]))


class LinearMean(MeanFunction):
    """X @ weights + bias, with weights of shape (columns, n_latents)."""

    weights: Parameter
    bias: Parameter

    def __init__(self, weights: Any, bias: Any = None):
        self.weights = as_parameter(weights, Identity(), "weights")
        if len(shape := self.weights.shape) != 2:
            raise InputError(f"weights must be columns x classes, but has shape {shape}.")
        self.bias = as_parameter([0.0] * shape[1] if bias is None else bias, Identity(), "bias")
        if self.bias.shape not in ((), (1,), shape[1:]):
            raise InputError(f"bias must be one number or {shape[1]}, as weights has classes.")

    def __call__(self, X: Array) -> Array:
        if X.shape[1] != self.weights.shape[0]:
            raise InputError(
                f"The mean has weights for {self.weights.shape[0]} columns, and X has {X.shape[1]}."
            )
        return matmul(X, self.weights.value) + self.bias.value.reshape(1, -1)


def prior_mean(function: MeanFunction | None, X: Any, n_latents: int) -> Array:
    values = jnp.zeros((X.shape[0], 1)) if function is None else function(jnp.asarray(X, float))
    if values.shape not in ((X.shape[0], 1), (X.shape[0], n_latents)):
        raise InputError(
            f"The mean function must give a column for each of {n_latents} latent functions, or "
            f"one for all. It gave shape {values.shape} for {X.shape[0]} rows."
        )
    return values
