"""What a model's Gaussian processes learned about each input."""

from collections.abc import Iterable

import numpy as np

from polytome.families.details import DetailMember, named_sets
from polytome.families.gp_member import GPMember
from polytome.inputs.layout import Layout, Role
from polytome.model.fitted import Model
from polytome.model.predictor import Ensemble


def gp_members(ensembles: tuple[Ensemble, ...]) -> list[GPMember]:
    return [each for own in ensembles for each in own.members() if isinstance(each, GPMember)]


def lengthscales(model: Model) -> dict[str, float]:
    """By column, in its own units. Several members give their geometric mean."""
    layout, logs = model.layout, []
    blocks = zip(model.predictor.encoders, model.schema.block_inputs, strict=True)
    units = np.concatenate([encoder.units(inputs) for encoder, inputs in blocks])
    # A column's value comes first among its entries, and its rank moves along with it.
    first = np.unique(layout.origins, return_index=True)[1]
    if not (members := gp_members(model.predictor.ensembles)):
        raise AttributeError("A deep kernel has no lengthscale for each column.")
    for member in members:
        relevance, totals = member.relevance(len(layout.roles)), np.zeros(len(units))
        for entries in (first, np.flatnonzero(layout.having(Role.RANK))):
            totals[layout.origins[entries]] += relevance[entries] ** 2
        with np.errstate(divide="ignore"):
            logs.append(-0.5 * np.log(totals))
    lengths = np.exp(np.mean(logs, axis=0)) * units
    return dict(zip(layout.origin_names, lengths.tolist(), strict=True))


def _largest_first(names: Iterable[str], shares: np.ndarray) -> dict[str, float]:
    return dict(sorted(zip(names, shares.tolist(), strict=True), key=lambda pair: -pair[1]))


def feature_shares(
    ensembles: tuple[Ensemble, ...], layout: Layout, vectors: np.ndarray
) -> dict[str, float]:
    """Each set of features' share of the squared distance that the GPs learned."""
    for member in (each for own in ensembles for each in own.stacks):
        if isinstance(member, DetailMember):
            return _largest_first(named_sets(layout), member.shares.mean(axis=0))
    members, spread = gp_members(ensembles), vectors.var(axis=0)
    if not members or members[0].space.projection is None:
        return {}
    totals = [np.bincount(layout.origins, spread * m.relevance(len(spread)) ** 2) for m in members]
    shares = np.mean([total / max(total.sum(), 1e-30) for total in totals], axis=0)
    return _largest_first(layout.origin_names, shares)
