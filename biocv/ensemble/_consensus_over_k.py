"""Consensus clustering over k (Monti et al. 2003), with one dendrogram per subsample for all k."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from biocv.cluster import Tree
from biocv.core import Codes, Partitions, sample_rows, spawn_seeds
from biocv.ensemble._coassociation import coassociation

CONSENSUS_SUBSAMPLE_FRACTION = 0.8


def iter_consensus_over_k(
    X: NDArray, ks: Sequence[int], n_resamples: int, seed: int
) -> Iterator[tuple[NDArray, Codes, NDArray[np.intp]]]:
    """Yield for each of `ks` the consensus matrix, its average-linkage labels and leaf order."""
    n, sample_size = len(X), max(round(CONSENSUS_SUBSAMPLE_FRACTION * len(X)), max(ks))
    codes = np.full((len(ks), n_resamples, n), -1, dtype=np.int32)
    distances = squareform(pdist(X))
    for resample, resample_seed in enumerate(spawn_seeds(seed, n_resamples)):
        rows = sample_rows(n, sample_size, resample_seed)
        merges = hierarchy.linkage(squareform(distances[rows][:, rows], checks=False), "ward")
        codes[:, resample, rows] = _cut_dendrogram(merges, max(ks))[np.subtract(ks, 1)]
    for k, runs in zip(ks, codes, strict=True):
        matrix = np.nan_to_num(coassociation(Partitions.from_codes(runs)))
        merges = hierarchy.linkage(squareform(1 - matrix, checks=False), "average")
        yield matrix, Tree(merges, "average").cut(k), hierarchy.leaves_list(merges)


def _cut_dendrogram(merges: NDArray, max_clusters: int) -> Codes:
    """Return the labels for k = 1..`max_clusters`, a row each, from the linkage matrix `merges`.

    Each subtree is a contiguous range in leaf order. Calling scipy's `fcluster` for each k of each
    subsample would add about a second.
    """
    n = len(merges) + 1
    sizes, starts = np.append(np.ones(n), merges[:, 3]).astype(int), {2 * n - 2: 0}
    leaf_codes = np.zeros((max_clusters, n), dtype=np.int32)
    for k in range(1, max_clusters):
        node = 2 * n - 1 - k
        left, right = merges[node - n, :2].astype(int).tolist()
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        leaf_codes[k:, starts[right] : starts[right] + sizes[right]] = k
    return leaf_codes[:, np.argsort(hierarchy.leaves_list(merges))]
