"""Deep kernels: a network in front of a kernel (Wilson et al., 2016)."""

import zlib
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from polytome.errors import InputError
from polytome.gp.kernels import Kernel, checked_parts
from polytome.gp.parameters import Parameter
from polytome.runtime.archive import Code


class Architecture(Code):
    """All of a network but its weights."""

    def __init__(self, network: Any):
        leaves, self._structure = jax.tree.flatten(network)
        self._others = tuple(None if eqx.is_inexact_array(leaf) else leaf for leaf in leaves)
        shapes = [leaf.shape for leaf in leaves if eqx.is_array(leaf)]
        # Equinox's own functions are left out, as its releases rename them.
        functions = [
            getattr(leaf, "__name__", "")
            for leaf in filter(callable, leaves)
            if not getattr(leaf, "__module__", "").startswith("equinox")
        ]
        self.__name__ = f"{type(network).__name__} {zlib.crc32(str((shapes, functions)).encode())}"
        self._key = (
            self._structure,
            tuple(
                np.asarray(each).tobytes() if eqx.is_array(each) else each for each in self._others
            ),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Architecture) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self.__name__)

    def __repr__(self) -> str:
        return self.__name__

    def filled(self, weights: list[Array]) -> Any:
        given = iter(weights)
        leaves = [next(given) if each is None else each for each in self._others]
        return jax.tree.unflatten(self._structure, leaves)


class Deep(Kernel):
    """`kernel` on what an Equinox `network` makes of each row. Fitting trains both."""

    weights: tuple[Parameter, ...]
    kernel: Kernel
    architecture: Architecture = eqx.field(static=True)

    def __init__(self, network: Any, kernel: Kernel):
        if not callable(network) or isinstance(network, Kernel | type):
            raise InputError("Deep takes a network and then a kernel: Deep(network, Matern52()).")
        arrays = filter(eqx.is_inexact_array, jax.tree.leaves(network))
        self.weights = tuple(Parameter(array, name="A network's weights") for array in arrays)
        (self.kernel,), self.architecture = checked_parts([kernel]), Architecture(network)

    @property
    def network(self) -> Any:
        """With its present weights."""
        return self.architecture.filled([each.value for each in self.weights])

    def features(self, X: ArrayLike) -> Array:
        """What the inner kernel reads."""
        X = jnp.asarray(X, float)
        return jax.vmap(lambda row: self.network(row).ravel())(X)

    def __call__(self, X: ArrayLike, X2: ArrayLike | None = None) -> Array:
        return self.kernel(self.features(X), None if X2 is None else self.features(X2))

    def diagonal(self, X: ArrayLike) -> Array:
        return self.kernel.diagonal(self.features(X))
