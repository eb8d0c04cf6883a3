"""Choosing the training items that will fill gaps, and learning which of them suit an item."""

import numpy as np
from scipy.special import bdtrc

from polytome.model.gaps import FARTHEST_FEATURE, Correlations, Gaps, are_learned
from polytome.training import recipes
from polytome.training.encoding import EncodedTable


def _evenly_by_class(labels: np.ndarray, size: int) -> np.ndarray:
    """The first rows of each class, in order of class."""
    order = np.argsort(labels, kind="stable")
    place = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[np.sort(np.argsort(place, kind="stable")[:size])]


def _relevance(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The spread between classes over that within them, less chance's, per unit of variance."""
    centred, variance = features - features.mean(axis=0), features.var(axis=0) + 1e-9
    _, starts, counts = np.unique(labels, return_index=True, return_counts=True)
    between = (np.add.reduceat(centred, starts) ** 2 / counts[:, None]).sum(axis=0)
    chance = (len(counts) - 1 + 3 * np.sqrt(2 * len(counts) - 2)) / len(labels)
    explained = np.clip(between / len(labels) / variance - chance, 0, 0.98)
    return np.sqrt(explained / (1 - explained)) / variance


def are_telling(marked: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By column, whether most of its marked rows are of one class, which chance would seldom do."""
    counts, shares = marked.sum(axis=0), np.bincount(labels) / len(labels)
    telling = np.zeros(len(counts), bool)
    for column in np.flatnonzero(counts >= 3):
        by_class = np.bincount(labels[marked[:, column]], minlength=len(shares))
        luck = bdtrc(by_class - 1, counts[column], shares) * len(shares)
        telling[column] = ((luck < recipes.TELLING_BLANKS) & (2 * by_class > counts[column])).any()
    return telling


def _learned(absent: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By column, whether its absences are many enough, or telling enough, to be learned."""
    counts = absent.sum(axis=0)
    many = np.any([counts >= max(n, share * len(labels)) for n, share in recipes.MANY_BLANKS], 0)
    return many | are_telling(absent & ~many, labels)


def _correlations(values: np.ndarray) -> Correlations | None:
    if values.dtype.kind != "f" or not 1 < values.shape[1] <= recipes.MOST_CORRELATED_COLUMNS:
        return None
    numbers = np.ma.masked_invalid(values)
    low, high = numbers.min(axis=0).filled(0), numbers.max(axis=0).filled(0)
    scale = numbers.std(axis=0).filled(0) + 1e-100
    graded = ((numbers > low) & (numbers < high)).any(axis=0).filled(False)
    standard = ((numbers - numbers.mean(axis=0)) / scale).filled(0).clip(-6, 6) * graded
    ridge = (1e-4 + 0.25 * graded.sum() / len(values)) * np.eye(len(low))
    precision = np.linalg.inv(standard.T @ standard / len(values) + ridge)
    return Correlations(precision * np.outer(graded, graded), scale, low, high)


def learn_gaps(
    data: EncodedTable, labels: np.ndarray, shares: np.ndarray, seed: int
) -> Gaps | None:
    pairs = zip(data.encoders, data.blocks, strict=True)
    found = [None if block is None else encoder.absences(block) for encoder, block in pairs]
    blocks = [None if own is None else block for own, block in zip(found, data.blocks, strict=True)]
    if all(block is None for block in blocks):
        return None
    kinds = np.hstack([own.astype(np.int8) for own in found if own is not None])
    learned = np.stack([_learned(kinds == kind, labels) for kind in (1, 2)])
    is_learned = are_learned(kinds, learned)
    most = np.sort(is_learned.sum(axis=1))[-min(3, len(labels))]

    rows = np.random.default_rng(seed).permutation(len(labels))
    # Those with no gap of their own come first.
    rows = rows[np.argsort(((kinds > 0) & ~is_learned).any(axis=1)[rows], kind="stable")]
    n_donors = int(np.clip(recipes.DONOR_CELLS // len(data.layout.roles), *recipes.DONORS))
    studied, donors = (rows[_evenly_by_class(labels[rows], n)] for n in (8 * n_donors, n_donors))

    starts, width = {}, 0
    for inputs, block in zip(data.schema.block_inputs, blocks, strict=True):
        for each in () if block is None else inputs:
            starts[each.name], width = width, width + each.width
    columns = np.array([starts.get(name, -1) for name in data.layout.origin_names])
    columns = columns[data.layout.origins]
    sample, features = (
        data.features.vectors[own][:, columns >= 0].clip(-FARTHEST_FEATURE, FARTHEST_FEATURE)
        for own in (studied, donors)
    )
    relevance, columns = _relevance(sample.astype(float), labels[studied]), columns[columns >= 0]
    return Gaps(
        donors=tuple(None if block is None else block[donors] for block in blocks),
        correlations=tuple(None if b is None else _correlations(b[studied]) for b in blocks),
        learned=learned,
        most_learned=np.array(most),
        features=features,
        relevance=relevance,
        feature_columns=columns,
        importance=1e-9 + np.bincount(columns, relevance * sample.var(axis=0), width),
        labels=labels[donors],
        shares=np.maximum(shares, 1e-12),
    )
