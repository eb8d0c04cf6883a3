"""Parameters with constraints and priors, and the ways to change them in an immutable model."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from polytome.errors import InputError, listed
from polytome.gp.priors import Prior
from polytome.gp.transforms import Identity, Transform


def is_traced(*trees: Any) -> bool:
    """Inside `jit` or `grad` there are no values to check."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


class Parameter(eqx.Module):
    """An array with a constraint, an optional prior, and a flag that lets fitting move it."""

    unconstrained: np.ndarray | Array
    transform: Transform = eqx.field(static=True)
    prior: Prior | None = eqx.field(static=True)
    trainable: bool = eqx.field(static=True)

    def __init__(
        self,
        value: Any,
        transform: Transform | None = None,
        *,
        prior: Prior | None = None,
        trainable: bool = True,
        name: str = "A parameter",
    ):
        self.transform = transform or Identity()
        if is_traced(value):
            value = jnp.asarray(value, float)
        else:
            # Kept in float64 and cast on use, so a model follows the precision of each call.
            value = np.array(value, np.float64)
            self.transform.check(value, name)
        self.unconstrained = self.transform.inverse(value)[...]
        self.prior = prior
        self.trainable = trainable

    @property
    def value(self) -> Array:
        return self.transform.forward(self.unconstrained)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.unconstrained.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype)

    def __float__(self) -> float:
        return float(self.value.item())


def as_parameter(value: Any, transform: Transform, name: str, **defaults: Any) -> Parameter:
    """Constrain a plain value. A `Parameter` keeps its prior and flag, and any own transform."""
    if not isinstance(value, Parameter):
        return Parameter(value, transform, name=name, **defaults)
    if not isinstance(value.transform, Identity):
        return value
    return Parameter(
        value.unconstrained, transform, prior=value.prior, trainable=value.trainable, name=name
    )


def _is_parameter(node: Any) -> bool:
    return isinstance(node, Parameter)


def _path_text(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path).lstrip(".")


def parameters(model: Any) -> dict[str, Parameter]:
    """Every parameter by its path, such as `kernel.kernels[1].variance`."""
    leaves = jax.tree_util.tree_leaves_with_path(model, is_leaf=_is_parameter)
    return {_path_text(path): leaf for path, leaf in leaves if _is_parameter(leaf)}


def _update[Tree](
    model: Tree, paths: tuple[str, ...], change: Callable[[Parameter], Parameter]
) -> Tree:
    known = parameters(model)
    chosen = set() if paths else set(known)
    for path in paths:
        below = {name for name in known if f"{name}.".startswith((f"{path}.", f"{path}["))}
        if not below:
            raise InputError(f"No parameter is at {path!r}. The paths are {listed(known, 30)}.")
        chosen |= below
    return jax.tree_util.tree_map_with_path(
        lambda path, leaf: change(leaf) if _path_text(path) in chosen else leaf,
        model,
        is_leaf=_is_parameter,
    )


def _relabelled(old: Parameter, prior: Prior | None, trainable: bool) -> Parameter:
    new = Parameter(np.empty((0, 0)), old.transform, prior=prior, trainable=trainable)
    # The unconstrained numbers are copied as they are: a round trip would round them.
    return jax.tree.unflatten(jax.tree.structure(new), [old.unconstrained])


def freeze[Tree](model: Tree, *paths: str) -> Tree:
    """A copy in which fitting leaves the parameters or sub-models at `paths` (or all) alone."""
    return _update(model, paths, lambda old: _relabelled(old, old.prior, False))


def unfreeze[Tree](model: Tree, *paths: str) -> Tree:
    """The reverse of `freeze`."""
    return _update(model, paths, lambda old: _relabelled(old, old.prior, True))


def with_prior[Tree](model: Tree, path: str, prior: Prior | None) -> Tree:
    """A copy with a prior on the parameters at `path`."""
    return _update(model, (path,), lambda old: _relabelled(old, prior, old.trainable))


def assign[Tree](model: Tree, path: str, value: Any) -> Tree:
    """A copy in which the parameter at `path` has a new value of the same shape."""

    def change(old: Parameter) -> Parameter:
        new = Parameter(value, old.transform, prior=old.prior, trainable=old.trainable, name=path)
        if new.shape != old.shape:
            raise InputError(f"{path} has shape {old.shape}, but the new value has {new.shape}.")
        return new

    return _update(model, (path,), change)


def partition[Tree](model: Tree) -> tuple[Tree, Tree]:
    """Split into (trainable, frozen) trees, which `equinox.combine` joins again."""
    movable = jax.tree.map(
        lambda leaf: _is_parameter(leaf) and leaf.trainable, model, is_leaf=_is_parameter
    )
    return eqx.partition(model, movable)


def log_prior(model: Any, *, unconstrained: bool = False) -> Array:
    """The trainable parameters' log prior; for sampling, on the `unconstrained` scale."""
    total = jnp.zeros(())
    for parameter in parameters(model).values():
        if parameter.trainable and parameter.prior is not None:
            total += parameter.prior.log_prob(parameter.value).sum()
            if unconstrained:
                total += parameter.transform.log_jacobian(parameter.unconstrained)
    return total
