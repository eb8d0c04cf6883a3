"""What a model's Gaussian processes say of their latent functions, and how sure they are."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from polytome import gp
from polytome.errors import InputError
from polytome.families.deep import DeepMember
from polytome.families.gp_member import GPMember
from polytome.families.selection import NarrowMember
from polytome.gp import sites
from polytome.model.predictor import Predictor, Runner
from polytome.runtime.shapes import bucket, padded
from polytome.runtime.sources import Features

Variances = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def _inner(member: Any) -> Any:
    return member.member if isinstance(member, NarrowMember) else member


def is_gp(member: Any) -> bool:
    """Or a stack of them."""
    return isinstance(_inner(member), GPMember | DeepMember)


def has_gp(predictor: Predictor) -> bool:
    return any(is_gp(ensemble.stacks[0]) for ensemble in predictor.ensembles)


def has_variances(predictor: Predictor) -> bool:
    """A file of format 1 holds no stand-in, and only the means of its fast GPs."""
    models = (_inner(s).model for each in predictor.ensembles for s in each.stacks if is_gp(s))
    found = [not isinstance(m, gp.PosteriorMean) or m.precisions is not None for m in models]
    return all(found) if found else predictor.stand_in is not None


def _inputs(member: Any, features: Features) -> Any:
    narrow = member.narrowed(features) if isinstance(member, NarrowMember) else features
    return _inner(member).inputs(narrow)


@jax.jit
def _run(predictor: Predictor, *values: Any) -> list[Any]:
    """The members' logits, novelty's vectors, and what each GP reads."""
    features, n_classes = predictor.features(values), len(predictor.blend.bias)
    logits = jax.numpy.concatenate([each.each(features, n_classes) for each in predictor.ensembles])
    stacks = [stack for each in predictor.ensembles for stack in each.stacks if is_gp(stack)]
    inputs = [own for stack in stacks for own in jax.vmap(_inputs, (0, None))(stack, features)]
    return [logits.swapaxes(0, 1), predictor.novelty.weighted(features.vectors), *inputs]


def in_float64(method: Callable[[np.ndarray], Any], X: np.ndarray) -> list[np.ndarray]:
    """A `gp` model's method, on a number of rows that is likely to have been compiled."""
    with jax.enable_x64(True):
        return [np.asarray(a)[: len(X)] for a in method(padded(X, [bucket(len(X), 32)]))]


class Seen(NamedTuple):
    logits: np.ndarray
    """(items, members, classes)"""
    vectors: np.ndarray
    inputs: list[np.ndarray]
    """For each GP."""


class Posterior:
    def __init__(self, predictor: Predictor, runner: Runner):
        self._predictor, self._runner = predictor, runner
        families = [ensemble.members() for ensemble in predictor.ensembles]
        shares = np.maximum(predictor.blend.weights, 1e-9) / list(map(len, families))
        shares = np.repeat(shares, list(map(len, families)))
        members = [member for family in families for member in family]
        self.shares = shares / shares.sum()
        """Each member's, of the blend."""
        self.are_gps = np.array(list(map(is_gp, members)))
        self.models = [_inner(member).model for member in members if is_gp(member)]
        self.are_whole = all(
            isinstance(own := _inner(member), GPMember)
            and not isinstance(own.model, gp.PosteriorMean)
            for member in members
        )
        """Whether every member predicts through its own likelihood, and not by its means."""
        self._n_classes = len(predictor.blend.bias)
        if not has_variances(predictor):
            raise InputError(
                "This model holds no variances, as Polytome 0.1.0 saved it or no item could be "
                "held out. Refit it to say why it is unsure."
            )

    def see(self, values: Sequence[np.ndarray]) -> Seen:
        logits, vectors, *inputs = self._runner.batched(_run, self._runner.condensed(values))
        return Seen(logits, vectors, inputs)

    @functools.cached_property
    def _from_sites(self) -> dict[int, Variances]:
        """The folds' GPs differ little in their variances, so large ones are not all asked."""
        found, left = dict[int, Variances](), sites.CELLS
        for index in np.argsort(-self.shares[self.are_gps], kind="stable").tolist():
            if isinstance(model := self.models[index], gp.PosteriorMean) and left > 0:
                precisions = np.asarray(model.precisions)[:, : self._n_classes]
                points = np.asarray(model.inducing_points)
                found[index] = own = sites.SiteVariances(
                    model.kernel, points, precisions, sites.CELLS
                )
                left -= 2 * own.cells
        return found

    @functools.cached_property
    def _stand_in(self) -> Variances:
        assert self._predictor.stand_in is not None
        return self._predictor.stand_in.variances(self._predictor.novelty)

    def variances(self, seen: Seen, with_level: bool = False) -> np.ndarray:
        """(items, classes), as the mean over the GPs."""
        if not self.models:
            return self._stand_in(seen.vectors)[0]
        found = []
        for index, (model, X) in enumerate(zip(self.models, seen.inputs, strict=True)):
            if index in self._from_sites:
                own = self._from_sites[index](X)
                found.append(sites.with_level(*own) if with_level else own[0])
            elif not isinstance(model, gp.PosteriorMean):
                found.append(in_float64(model.predict_latent, X)[1])
        return np.mean(found, axis=0)

    def latents(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each latent function, over a model whose members are all GPs."""
        seen = self.see(values)
        if self.are_whole:
            pairs = zip(self.models, seen.inputs, strict=True)
            each = [in_float64(model.predict_latent, X) for model, X in pairs]
            means, variances = map(np.stack, zip(*each, strict=True))
            within = variances.mean(axis=0)
        else:
            means, within = seen.logits.swapaxes(0, 1), self.variances(seen, True)
        return means.mean(axis=0), within + means.var(axis=0)
