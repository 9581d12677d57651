"""Match clusters that represent the same population in different batches.

Two clusters from different batches are one population if they are mutual nearest neighbours after
the batch shift is subtracted, and if the shift between them is the one that the other populations
of those batches show. Without another population there is no estimate of the shift, and no match.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from biocv.core import (
    Codes,
    Space,
    combine_codes,
    compact_codes,
    compute_centroids,
    compute_contingency_table,
    remap_codes,
)

MAX_BATCH_OVERLAP = 0.2  # histogram intersection of two clusters' batch proportions
MIN_CENTROID_SIZE = 5  # observations of one cluster in a group of batches
# A cluster is absent from a group of batches where its frequency is below this fraction of its
# frequency in the other group.
MIN_FREQUENCY_RATIO = 0.125
N_MATCHING_ITERATIONS = 3
# Lower bounds for the reference shift: its cosine with a pair's shift, and the fraction of that
# shift that it accounts for. Both are near 0 without a batch effect.
MIN_COSINE, MIN_EXPLAINED_FRACTION = 0.3, 0.15
# The residual of a shift is the squared sine of its angle with the mean shift of the other
# populations. A pair's may be `MAX_RESIDUAL_RATIO` times the median of theirs.
MAX_RESIDUAL_RATIO, NEGLIGIBLE_RESIDUAL = 4.0, 0.2
MAX_RESIDUAL_WITH_ONE_REFERENCE = 0.5

type _Pair = tuple[int, int]
type _Batches = tuple[int, ...]


def merge_clusters_across_batches(X: NDArray, codes: Codes, batches: Codes) -> Codes:
    """Merge the pairs of clusters that differ by the batch effect alone."""
    counts = compute_contingency_table(codes, batches)
    pairs_by_batches = _group_pairs_by_batches(counts)
    if not pairs_by_batches:
        return codes
    cell_codes, nonempty_cells = compact_codes(combine_codes(codes, batches, counts.shape[1]))
    means = np.zeros((counts.size, X.shape[1]))
    means[nonempty_cells] = compute_centroids(Space(X, "euclidean"), cell_codes)
    sums = means.reshape(*counts.shape, -1) * counts[:, :, None]
    is_match = np.zeros((len(counts), len(counts)), dtype=bool)
    for (source, target), pairs in pairs_by_batches.items():
        matching = _Matching.from_batches(sums, counts, list(source), list(target))
        for pair in pairs & matching.shifts.keys():
            is_match[pair] = matching.explains_shift(pair)
    return remap_codes(codes, connected_components(is_match, directed=False)[1])


def _group_pairs_by_batches(counts: NDArray) -> dict[tuple[_Batches, _Batches], set[_Pair]]:
    """Return the pairs of clusters that lie in different batches, by the batches of each side."""
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    overlap = np.array([np.minimum(row, proportions).sum(axis=1) for row in proportions])
    is_present = proportions > MIN_FREQUENCY_RATIO * proportions.max(axis=1, keepdims=True)
    pairs = defaultdict(set)
    for a, b in np.argwhere(np.triu(overlap <= MAX_BATCH_OVERLAP, 1)).tolist():
        source = tuple(np.flatnonzero(is_present[a] & (proportions[a] > proportions[b])).tolist())
        target = tuple(np.flatnonzero(is_present[b] & (proportions[b] > proportions[a])).tolist())
        if source and target:
            pairs[min(source, target), max(source, target)].add(
                (a, b) if source < target else (b, a)
            )
    return pairs


@dataclass(frozen=True)
class _Matching:
    """The centroid shift of each matched (source cluster, target cluster), and its weight.

    A cluster that occurs in both groups of batches is matched with itself.
    """

    shifts: dict[_Pair, NDArray]
    weights: dict[_Pair, float]

    @classmethod
    def from_batches(
        cls, sums: NDArray, counts: NDArray, source: list[int], target: list[int]
    ) -> Self:
        """Alternate between estimating the mean shift and matching mutual nearest neighbours."""
        sizes = np.array([counts[:, side].sum(axis=1) for side in (source, target)])
        frequencies = sizes / sizes.sum(axis=1, keepdims=True)
        is_present = (sizes >= MIN_CENTROID_SIZE) & (
            frequencies >= MIN_FREQUENCY_RATIO * frequencies.max(axis=0)
        )
        if not is_present.any(axis=1).all():
            return cls({}, {})
        first, second = (
            sums[:, side].sum(axis=1) / np.maximum(side_sizes, 1)[:, None]
            for side, side_sizes in zip((source, target), sizes, strict=True)
        )
        rows, columns = map(np.flatnonzero, is_present)
        is_shared = is_present.all(axis=0)
        shared = [(c, c) for c in np.flatnonzero(is_shared).tolist()]
        pairs, shift = shared, np.zeros(sums.shape[2])
        for _ in range(N_MATCHING_ITERATIONS):
            if pairs:
                shift = np.mean([second[b] - first[a] for a, b in pairs], axis=0)
            distances = cdist(first[rows] + shift, second[columns])
            nearest = distances.argmin(axis=1)
            is_mutual = distances.argmin(axis=0)[nearest] == np.arange(len(rows))
            is_mutual &= ~is_shared[rows] & ~is_shared[columns[nearest]]
            matched = zip(
                rows[is_mutual].tolist(), columns[nearest[is_mutual]].tolist(), strict=True
            )
            pairs = [*shared, *matched]
        return cls(
            {(a, b): second[b] - first[a] for a, b in pairs},
            {(a, b): (1 / sizes[0, a] + 1 / sizes[1, b]) ** -0.5 for a, b in pairs},
        )

    def explains_shift(self, pair: _Pair) -> bool:
        """Return whether the shift of `pair` agrees with the shifts of the other matches.

        Matched pairs can share a biological difference, so the clusters that occur in both groups
        of batches must show the shift on their own as well.
        """
        shift, others = self.shifts[pair], [other for other in self.shifts if other != pair]
        if not others:
            return False
        for references in (others, [(a, b) for a, b in others if a == b] or others):
            explained = shift @ self._compute_mean_shift(references)
            if explained <= MIN_EXPLAINED_FRACTION * (shift @ shift):
                return False
        max_residual = MAX_RESIDUAL_WITH_ONE_REFERENCE
        if len(others) > 1:
            residuals = [
                self._compute_residual(self.shifts[other], [o for o in others if o != other])
                for other in others
            ]
            max_residual = max(
                NEGLIGIBLE_RESIDUAL, MAX_RESIDUAL_RATIO * float(np.median(residuals))
            )
        return self._compute_residual(shift, others) <= min(max_residual, 1 - MIN_COSINE**2)

    def _compute_mean_shift(self, pairs: list[_Pair]) -> NDArray:
        weights = [self.weights[pair] for pair in pairs]
        return np.average([self.shifts[pair] for pair in pairs], axis=0, weights=weights)

    def _compute_residual(self, shift: NDArray, references: list[_Pair]) -> float:
        return 1 - max(_compute_cosine(shift, self._compute_mean_shift(references)), 0) ** 2


def _compute_cosine(first: NDArray, second: NDArray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or np.inf))
