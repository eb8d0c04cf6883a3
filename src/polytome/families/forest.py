"""Boosted trees as arrays, which the prediction function walks."""

import re
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from polytome.runtime.sources import Features

_MARGIN = 1e-9
"""Keeps a threshold clear of round numbers, where the last bit of a feature would decide."""


class Forest(eqx.Module):
    """It reads the feature vector, then what `code_table` says of each code, then some terms."""

    code_table: np.ndarray
    """(codes, scores)"""
    term_places: np.ndarray
    """By term, its place among those that are read, from 1; or 0."""
    roots: np.ndarray
    """(rounds, classes) nodes."""
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    """Two for each node. Those of a leaf are the leaf itself."""
    values: np.ndarray
    code_offsets: tuple[int, ...] = eqx.field(static=True)
    n_entries: int = eqx.field(static=True)
    n_places: int = eqx.field(static=True)
    depth: int = eqx.field(static=True)

    def __call__(self, features: Features) -> Any:
        def take(table: Any, places: Any) -> Any:
            return jnp.take(table, places, axis=0, mode="clip")

        parts, n = [features.vectors], features.vectors.shape[0]
        if self.code_offsets:
            scores = take(self.code_table, features.codes + np.array([self.code_offsets], np.int32))
            parts.append(scores.reshape(n, scores.shape[1] * scores.shape[2]))
        if self.n_places:
            empty = jnp.zeros((n, self.n_places + 1), features.amounts.dtype)
            rows = jax.lax.broadcasted_iota(np.int32, features.terms.shape, 0)
            places = rows, take(self.term_places, features.terms)
            parts.append(empty.at[places].add(features.amounts, mode="promise_in_bounds")[:, 1:])
        X = jnp.concatenate([part.astype(features.vectors.dtype) for part in parts], axis=1)
        nodes = jnp.broadcast_to(self.roots.reshape(1, -1), (n, self.roots.size))
        for _ in range(self.depth):
            own = jnp.take_along_axis(X, take(self.columns, nodes), axis=1, mode="clip")
            nodes = take(
                self.children, 2 * nodes + (own > take(self.thresholds, nodes)).astype(np.int32)
            )
        return take(self.values, nodes).astype(X.dtype).reshape(n, *self.roots.shape).sum(axis=1)


def nodes_of(model: str, n_classes: int, columns: np.ndarray) -> dict[str, Any]:
    """A `Forest`'s trees, from LightGBM's text. `columns` are the places of its features."""

    def lists(name: str, dtype: type) -> list[np.ndarray]:
        return [np.array(own.split(), dtype) for own in re.findall(rf"(?m)^{name}=(.*)$", model)]

    features, thresholds, leaves = (
        lists("split_feature", int),
        lists("threshold", float),
        lists("leaf_value", float),
    )
    splits, ends = np.array(list(map(len, features))), np.array(list(map(len, leaves)))
    first_split, first_leaf = splits.cumsum() - splits, splits.sum() + ends.cumsum() - ends
    trees = np.repeat(np.arange(len(splits)), splits)[:, None]
    pairs = np.column_stack(
        [np.concatenate(lists(f"{side}_child", int)) for side in ("left", "right")]
    )
    pairs = np.where(pairs >= 0, first_split[trees] + pairs, first_leaf[trees] + ~pairs)
    children = np.vstack(
        [pairs, np.arange(len(pairs), len(pairs) + ends.sum())[:, None].repeat(2, 1)]
    )
    roots, cuts = np.where(splits > 0, first_split, first_leaf), np.concatenate(thresholds)
    # LightGBM cuts just beside zero, on either side.
    cuts += _MARGIN * (1 + np.abs(cuts)) * np.where((cuts < 0) & (cuts > -_MARGIN), -1, 1)
    depth, level = 0, roots
    while len(level := level[level < len(pairs)]):
        depth, level = depth + 1, children[level].ravel()
    return {
        "roots": roots.reshape(-1, n_classes).astype(np.int32),
        "columns": np.pad(columns[np.concatenate(features)], (0, int(ends.sum()))).astype(np.int32),
        "thresholds": np.pad(cuts, (0, int(ends.sum()))),
        "children": children.ravel().astype(np.int32),
        "values": np.pad(np.concatenate(leaves), (len(pairs), 0)).astype(np.float32),
        "depth": depth,
    }


def joined(forests: Sequence[Forest]) -> Forest:
    """One forest that gives the mean of these, and reads only the terms that they split on."""
    first, n_entries = forests[0], forests[0].n_entries
    n_inputs, n_scores = len(first.code_offsets), first.code_table.shape[1]
    own_terms, first_term = (
        n_entries + n_inputs * n_scores,
        n_entries + n_inputs * n_scores * len(forests),
    )
    terms = [np.flatnonzero(each.term_places) for each in forests]
    pairs = zip(forests, terms, strict=True)
    used = np.unique(
        np.concatenate([t[f.columns[f.columns >= own_terms] - own_terms] for f, t in pairs])
    )
    places = np.zeros_like(first.term_places)
    places[used] = 1 + np.arange(len(used))
    scores = n_entries + np.arange(first_term - n_entries).reshape(n_inputs, len(forests), n_scores)

    def columns(index: int) -> np.ndarray:
        new = np.arange(n_entries), scores[:, index].ravel(), first_term - 1 + places[terms[index]]
        return np.concatenate(new, dtype=np.int32)[forests[index].columns]

    starts = np.cumsum([0, *(len(each.values) for each in forests)], dtype=np.int32)
    return Forest(
        np.hstack([each.code_table for each in forests]),
        places,
        np.vstack([each.roots + start for each, start in zip(forests, starts, strict=False)]),
        np.concatenate(list(map(columns, range(len(forests))))),
        np.concatenate([each.thresholds for each in forests]),
        np.concatenate([each.children + s for each, s in zip(forests, starts, strict=False)]),
        np.concatenate([each.values for each in forests]) / len(forests),
        first.code_offsets,
        n_entries,
        len(used),
        max(each.depth for each in forests),
    )
