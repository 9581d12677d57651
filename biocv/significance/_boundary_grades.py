"""Grade the boundaries of a partition, and derive its populations.

A pair of clusters is graded on its own observations: by whether their difference reproduces in
held-out features, and by whether a density gap separates them. A cluster has the grade of the pair
with its nearest neighbour. One test looks beyond the pair: if a whole population has no structure,
no boundary within it is supported.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    MAX_CLUSTERS,
    Codes,
    build_merge_mapping,
    compact_codes,
    compute_cluster_sizes,
    remap_codes,
)
from biocv.significance._density_gap_test import (
    N_NEIGHBORS,
    ClusterSegments,
    compute_flatness_p_value,
    compute_spanning_tree,
)
from biocv.significance._discriminant import (
    MIN_TESTABLE_SIZE,
    MemberIndices,
)
from biocv.significance._embedding_tests import is_coherent_cluster
from biocv.significance._grades import (
    DISTINCT,
    GRADIENT,
    MAX_BRIDGE_SEPARATION,
    MIN_CONCLUSIVE_SIZE,
    MIN_NEIGHBOR_SIZE_RATIO,
    UNSUPPORTED,
    UNTESTED,
    BoundaryGrades,
    PairTest,
    get_failure_grade,
    grade_split,
    order_pair,
)
from biocv.significance._module_grades import grade_modules
from biocv.significance._populations import (
    confirm_populations,
    find_populations,
    find_unstructured_populations,
)
from biocv.significance._split_half_test import SplitHalfResult
from biocv.significance._test_data import BoundaryTestData

COHERENCE_SAMPLE_SIZE = 200


def grade_boundaries(
    test_data: BoundaryTestData,
    codes: Codes,
    noise: NDArray[np.bool_] | None = None,
    required_pair: tuple[int, int] | None = None,
) -> BoundaryGrades | None:
    """Test the boundaries of a partition. Return None for more than `MAX_CLUSTERS` clusters."""
    sizes = compute_cluster_sizes(codes)
    k = len(sizes)
    if k > MAX_CLUSTERS:
        return None
    noise_mask = np.zeros(k, dtype=bool) if noise is None else noise
    if k < 2:
        no_neighbor, population = np.full(k, -1), np.zeros(k, dtype=np.int32)
        is_coherent = np.ones(k, dtype=bool)
        return BoundaryGrades(
            sizes, np.ones((k, k)), no_neighbor, population, is_coherent, noise_mask
        )
    if test_data.test == "samples":
        return grade_modules(test_data, codes, noise_mask, required_pair)
    return _grade_clusters(test_data, codes, noise_mask, required_pair)


def merge_unsupported_clusters(codes: Codes, grades: BoundaryGrades | None) -> Codes:
    """Merge each unsupported cluster with its nearest neighbour."""
    return codes if grades is None else remap_codes(codes, grades.homogeneous_groups)


def merge_inconclusive_clusters(codes: Codes, grades: BoundaryGrades) -> Codes:
    """Merge the closest pair of neighbours that is untested for its size and not far apart.

    This is for labels that biocv makes. A user's labels are merged only on evidence against them.
    """
    pairs = [
        (cluster, other)
        for cluster, other in enumerate(grades.nearest.tolist())
        if other >= 0
        and grades.pairs[order_pair(cluster, other)].grade == UNTESTED
        and grades.sizes[[cluster, other]].min() < MIN_CONCLUSIVE_SIZE
        and 2 * grades.distance[cluster, other] <= MAX_BRIDGE_SEPARATION
    ]
    closest = sorted(pairs, key=lambda pair: grades.distance[pair])[:1]
    return remap_codes(codes, build_merge_mapping(len(grades.sizes), closest))


def _grade_clusters(
    test_data: BoundaryTestData,
    codes: Codes,
    noise_mask: NDArray[np.bool_],
    required_pair: tuple[int, int] | None,
) -> BoundaryGrades:
    points = test_data.points
    members = list(map(points.drop_repeats, points.get_cluster_members(codes)))
    sizes = np.array([len(rows) for rows in members])
    segments = ClusterSegments.from_clusters(points, members)
    is_testable = ~noise_mask & (sizes >= MIN_TESTABLE_SIZE)
    is_coherent = ~is_testable | _test_coherence(test_data, codes, members, is_testable)
    is_active = is_testable & is_coherent
    nearest = np.array(
        [
            -1 if noise_mask[c] else _find_nearest(c, segments, sizes, is_active, ~noise_mask)
            for c in range(len(sizes))
        ]
    )

    active = np.flatnonzero(is_active)
    tree_edges = active[
        np.argwhere(compute_spanning_tree(segments.distance[np.ix_(active, active)]))
    ]
    nearest_pairs = [(c, other) for c, other in enumerate(nearest) if other >= 0]
    pairs: dict[tuple[int, int], PairTest] = {}
    for pair in [*nearest_pairs, *tree_edges, *([required_pair] if required_pair else [])]:
        a, b = order_pair(*pair)
        if (a, b) in pairs:
            continue
        if not is_testable[[a, b]].all() and (a, b) != required_pair:
            pairs[a, b] = PairTest(UNTESTED)
        elif not is_coherent[[a, b]].all():
            random_size = sizes[[a, b]][~is_coherent[[a, b]]].min()
            pairs[a, b] = PairTest(get_failure_grade(random_size), 1.0, SplitHalfResult())
        else:
            pairs[a, b] = grade_split(test_data, members[a], members[b], segments, (a, b))

    populations = find_populations(test_data, members, segments, active, pairs)
    confirm_populations(test_data, members, populations, tree_edges, pairs)
    nearest = _prefer_gapless_neighbors(nearest, segments, sizes, is_active, pairs)
    for cluster in np.flatnonzero(~is_active & ~noise_mask):
        populations[cluster] = populations[nearest[cluster]] if len(active) else 0
    populations = compact_codes(np.where(noise_mask, len(sizes), populations))[0]
    # A random label spans several clusters, so it is merged only with another random label.
    merged_pairs = [
        (c, int(other))
        for c, other in nearest_pairs
        if pairs[order_pair(c, other)].grade == UNSUPPORTED and is_coherent[c] == is_coherent[other]
    ]
    for clusters in find_unstructured_populations(test_data, members, populations, is_active):
        grade = get_failure_grade(sizes[clusters].sum() / 2)
        if test_data.test == "embedding" and len(clusters) == 2:
            # Two overlapping clusters look like uniform noise, so flatness is inconclusive.
            projection = points.project_pair(*(members[c] for c in clusters))
            scores = np.concatenate([projection.first_scores, projection.second_scores])
            if compute_flatness_p_value(scores) <= test_data.alpha / 5:
                grade = UNTESTED
                merged_pairs = [pair for pair in merged_pairs if pair[0] not in clusters]
        for (a, b), pair in pairs.items():
            if a in clusters and b in clusters:
                pairs[a, b] = PairTest(grade, pair.p_gap, SplitHalfResult())
        if grade == UNSUPPORTED:
            merged_pairs += [(clusters[0], other) for other in clusters[1:]]
    return BoundaryGrades(
        compute_cluster_sizes(codes),
        segments.distance,
        nearest,
        populations,
        is_coherent,
        noise_mask,
        pairs,
        merged_pairs,
    )


def _test_coherence(
    test_data: BoundaryTestData,
    codes: Codes,
    members: Sequence[MemberIndices],
    is_testable: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """Test each cluster against a sample of all others. A random label would bridge every gap."""
    X, order = test_data.points.X, test_data.points.sampling_order
    ordered_codes, is_coherent = codes[order], np.ones(len(members), dtype=bool)
    if test_data.test == "none":
        return is_coherent
    for cluster in np.flatnonzero(is_testable).tolist():
        # This many observations include enough of the others, unless they are too few in all.
        prefix = ordered_codes[: 8 * COHERENCE_SAMPLE_SIZE]
        if np.count_nonzero((prefix != cluster) & (prefix >= 0)) < COHERENCE_SAMPLE_SIZE:
            prefix = ordered_codes
        others = order[np.flatnonzero((prefix != cluster) & (prefix >= 0))]
        others = test_data.points.drop_repeats(others)
        if len(others) >= MIN_TESTABLE_SIZE:
            is_coherent[cluster] = is_coherent_cluster(
                X[members[cluster][:COHERENCE_SAMPLE_SIZE]], X[others[: 2 * COHERENCE_SAMPLE_SIZE]]
            )
    return is_coherent


def _find_nearest(
    cluster: int,
    segments: ClusterSegments,
    sizes: NDArray[np.intp],
    is_active: NDArray[np.bool_],
    is_labelled: NDArray[np.bool_],
) -> int:
    """Return the neighbour that a discriminant separates worst from `cluster`, or -1."""
    is_other = np.arange(len(sizes)) != cluster
    is_comparable = is_active & (sizes >= MIN_NEIGHBOR_SIZE_RATIO * sizes[cluster])
    for mask in (is_comparable, is_active, is_labelled):
        if len(others := np.flatnonzero(mask & is_other)):
            break
    else:
        return -1
    distances = segments.distance[cluster, others]
    closest = np.argsort(distances, kind="stable")[:N_NEIGHBORS]
    others = others[closest[distances[closest] <= 2 * distances.min()]]
    if len(others) == 1 or not is_active[[cluster, *others]].all():
        return int(others[0])
    return int(min(others, key=lambda other: segments.project_closest(cluster, other).separation))


def _prefer_gapless_neighbors(
    nearest: NDArray[np.intp],
    segments: ClusterSegments,
    sizes: NDArray[np.intp],
    is_active: NDArray[np.bool_],
    pairs: dict[tuple[int, int], PairTest],
) -> NDArray[np.intp]:
    """Replace a `nearest` cluster that is distinct by a close one that no gap separates."""
    separations = {
        pair: segments.project_closest(*pair).separation
        for pair, test in pairs.items()
        if test.grade == GRADIENT and is_active[list(pair)].all()
    }
    nearest = nearest.copy()
    for a, b in sorted(separations, key=separations.__getitem__):
        for cluster, other in ((a, b), (b, a)):
            if (
                pairs[order_pair(cluster, nearest[cluster])].grade == DISTINCT
                and separations[a, b] <= MAX_BRIDGE_SEPARATION
                and sizes[other] >= MIN_NEIGHBOR_SIZE_RATIO * sizes[cluster]
            ):
                nearest[cluster] = other
    return nearest
