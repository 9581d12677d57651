"""The default consensus: the best cut of the co-association dendrogram, with a majority rule."""

import numpy as np
from numpy.typing import NDArray

from biocv.core import Codes, compact_codes, compute_jaccard_index
from biocv.ensemble._average_linkage import WeightedDendrogram
from biocv.ensemble._coassociation import compute_affinity_votes, compute_overlap_coefficients
from biocv.ensemble._label_patterns import LabelPatterns, divide_by_totals
from biocv.ensemble._voting import select_winners

# Doubling k must raise the silhouette width by a factor of 2 ** K_PENALTY_EXPONENT. Unpenalised, it
# grows towards the finest partitions, whose splits k-means repeats even without a density gap.
K_PENALTY_EXPONENT = 0.2
NESTING_EXPONENT = 4  # of `_compute_nesting` in the score
MIN_OVERLAP_COEFFICIENT = 0.2  # a lower overlap is noise and does not count against nesting
MIN_MATCH_JACCARD = 0.9  # for two clusters to count as equal
MAJORITY_HEIGHT = 0.5  # below it, a majority of the partitions co-cluster two groups
MAX_CUTS = 24  # candidate cuts of the dendrogram
MAX_REASSIGNMENT_ROUNDS = 10


def select_best_cut(
    patterns: LabelPatterns, tree: WeightedDendrogram, n_clusters: int | None
) -> Codes:
    """Label `patterns` with `n_clusters` clusters or, if it is None, with the best-scoring k."""
    if n_clusters is not None:
        return _cut_into_k_clusters(patterns, tree, n_clusters)
    if tree.count_clusters_at(MAJORITY_HEIGHT) == 1 and np.median(patterns.n_clusters) == 1:
        return tree.cut(1)
    max_clusters = patterns.n_clusters.max()
    # Outliers form small clusters of their own, so the search extends beyond the largest input k.
    cuts = [k for k in tree.rank_by_lifetime() if k <= 2 * max_clusters][:MAX_CUTS] or [1]
    candidates = [_reassign_patterns(patterns, tree.cut(k)) for k in sorted(cuts)]
    cluster_counts = np.array([labels.max() + 1 for labels in candidates])
    nesting = np.array([_compute_nesting(patterns, labels) for labels in candidates])
    # Merging beyond the coarsest partition trivially raises the nesting, so it is capped there.
    is_coarse = cluster_counts <= patterns.n_clusters.min()
    if is_coarse.any():
        nesting[is_coarse] = np.minimum(
            nesting[is_coarse], nesting[is_coarse][cluster_counts[is_coarse].argmax()]
        )
    silhouettes = [_compute_penalized_silhouette(patterns, labels) for labels in candidates]
    scores = silhouettes * nesting**NESTING_EXPONENT
    # A cut that is finer than every partition is selected only if there is no other.
    best_index = max(
        range(len(candidates)), key=lambda j: (cluster_counts[j] <= max_clusters, scores[j])
    )
    return _reassign_patterns(
        patterns, _apply_majority_rule(patterns, tree, candidates[best_index])
    )


def _cut_into_k_clusters(patterns: LabelPatterns, tree: WeightedDendrogram, k: int) -> Codes:
    """Cut `tree` ever finer until `k` clusters remain after reassignment; else cut it at `k`."""
    for cut in range(k, min(k + MAX_CUTS, len(tree)) + 1):
        labels = _reassign_patterns(patterns, tree.cut(cut))
        if labels.max() + 1 == k:
            return labels
    return tree.cut(k)


def _reassign_patterns(patterns: LabelPatterns, labels: Codes) -> Codes:
    """Reassign each pattern to the cluster of highest mean co-association, until convergence.

    A cluster is removed unless it has the largest overlap with some cluster of some partition.
    """
    for _ in range(MAX_REASSIGNMENT_ROUNDS):
        overlaps = patterns.count_overlaps(labels)
        supported = np.unique(overlaps.argmax(axis=1)[overlaps.any(axis=1)])
        votes = compute_affinity_votes(patterns, overlaps[:, supported])
        new_labels = compact_codes(select_winners(patterns, votes)[0])[0]
        if np.array_equal(new_labels, labels):
            break
        labels = new_labels
    return labels


def _compute_penalized_silhouette(patterns: LabelPatterns, labels: Codes) -> float:
    """Return the mean silhouette width under 1 - co-association, penalised by the cluster count."""
    k = labels.max() + 1
    if k == 1:
        return -1
    total = patterns.sum_votes(compute_affinity_votes(patterns, patterns.count_overlaps(labels)))
    distance = 1 - total / (patterns.codes >= 0).sum(axis=0)[:, None]
    assigned = np.arange(len(labels)), labels
    within = distance[assigned]
    distance[assigned] = np.inf
    between = distance.min(axis=1)
    widths = divide_by_totals(between - within, np.maximum(within, between))
    return float(np.average(widths, weights=patterns.weights) / k**K_PENALTY_EXPONENT)


def _compute_nesting(patterns: LabelPatterns, labels: Codes) -> float:
    """Return the mean overlap coefficient of an observation's input and consensus clusters.

    It is 1 if all clusters are nested. A partition may merge or split true clusters, but it cuts
    across only an arbitrary boundary.
    """
    overlaps = patterns.count_overlaps(labels)
    coefficients = compute_overlap_coefficients(patterns, overlaps)
    counted_overlaps = overlaps * (coefficients >= MIN_OVERLAP_COEFFICIENT)
    return float((counted_overlaps * coefficients).sum() / max(counted_overlaps.sum(), 1))


def _apply_majority_rule(patterns: LabelPatterns, tree: WeightedDendrogram, labels: Codes) -> Codes:
    """Override `labels` with each cluster that occurs in a majority of the partitions.

    A mean over observations is insensitive to rare clusters, and to how few partitions contain a
    split.
    """
    majority_labels = tree.cut(tree.count_clusters_at(MAJORITY_HEIGHT))
    is_majority = _is_majority_cluster(patterns, majority_labels)
    return compact_codes(np.where(is_majority, majority_labels + labels.max() + 1, labels))[0]


def _is_majority_cluster(patterns: LabelPatterns, labels: Codes) -> NDArray[np.bool_]:
    """Return whether each pattern's cluster recurs in most partitions that label part of it."""
    overlaps, starts = patterns.count_overlaps(labels), patterns.offsets[:-1]
    jaccard = compute_jaccard_index(
        overlaps, patterns.sizes[:, None], patterns.sum_per_partition(overlaps)
    )
    max_jaccard = np.maximum.reduceat(jaccard, starts)
    n_matching = (max_jaccard >= MIN_MATCH_JACCARD).sum(axis=0)
    n_overlapping = (max_jaccard > 0).sum(axis=0)
    return (n_matching > n_overlapping / 2)[labels]
