"""Group the clusters of a partition into the populations that density gaps separate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    Codes,
)
from biocv.significance._density_gap_test import (
    N_NEIGHBORS,
    ClusterSegments,
)
from biocv.significance._discriminant import (
    MemberIndices,
)
from biocv.significance._grades import (
    DISTINCT,
    GRADIENT,
    MAX_BRIDGE_SEPARATION,
    MIN_NEIGHBOR_SIZE_RATIO,
    UNSUPPORTED,
    PairTest,
    grade_split,
    order_pair,
)
from biocv.significance._test_data import GROUP_TEST_SIZE, BoundaryTestData


def find_populations(
    test_data: BoundaryTestData,
    members: Sequence[MemberIndices],
    segments: ClusterSegments,
    active: NDArray[np.intp],
    pairs: dict[tuple[int, int], PairTest],
) -> Codes:
    """Join the `active` clusters that no density gap separates, from the largest down.

    A cluster joins the population of the closest larger cluster that it touches. It also connects
    that population with others, unless it is small: a few doublets touch two cell types.
    """
    k, sizes = len(members), np.array([len(rows) for rows in members])
    if test_data.test == "none":
        return np.zeros(k, dtype=np.int32)
    is_adjacent, distance = np.zeros((k, k), dtype=bool), segments.distance
    closest = np.argsort(distance[np.ix_(active, active)], axis=1, kind="stable")
    is_adjacent[active[:, None], active[closest[:, : min(N_NEIGHBORS, len(active) - 1)]]] = True
    for pair in pairs:
        is_adjacent[pair] = True
    is_adjacent |= is_adjacent.T

    populations, is_visited = np.arange(k, dtype=np.int32), np.zeros(k, dtype=bool)
    for cluster in active[np.argsort(-sizes[active], kind="stable")]:
        neighbors, host = np.flatnonzero(is_adjacent[cluster] & is_visited), None
        for other in neighbors[np.argsort(distance[cluster, neighbors], kind="stable")]:
            if populations[other] == populations[cluster]:
                continue
            if (pair_test := pairs.get(order_pair(cluster, other))) is not None:
                if pair_test.grade == DISTINCT:
                    continue
            elif segments.compute_gap_p_value(cluster, other) <= test_data.alpha:
                continue
            is_close = (
                pair_test is not None and pair_test.grade == UNSUPPORTED
            ) or segments.project_closest(cluster, other).separation <= MAX_BRIDGE_SEPARATION
            if host is None:
                # Too few observations may hide a gap, which matters only to the nearest cluster.
                if not is_close and distance[cluster, other] > distance[cluster, active].min():
                    continue
                host = other
            elif not (
                is_close and _is_bridge(test_data, members, populations, cluster, host, other)
            ):
                continue
            populations[populations == populations[cluster]] = populations[other]
        is_visited[cluster] = True
    return populations


def _is_bridge(
    test_data: BoundaryTestData,
    members: Sequence[MemberIndices],
    populations: Codes,
    cluster: int,
    host: int,
    other: int,
) -> bool:
    """Return whether `cluster` is large and dense enough to fill the gap between two clusters."""
    sizes = np.array([len(rows) for rows in members])
    largest_size = sizes[np.isin(populations, populations[[host, other]])].max()
    if sizes[cluster] < MIN_NEIGHBOR_SIZE_RATIO * largest_size:
        return False
    if test_data.features is None or 2 * sizes[cluster] > sizes[[host, other]].min():
        return True
    joined = test_data.points.merge_members([members[host], members[cluster]])
    return grade_split(test_data, joined, members[other]).grade != DISTINCT


def confirm_populations(
    test_data: BoundaryTestData,
    members: Sequence[MemberIndices],
    populations: Codes,
    tree_edges: NDArray[np.intp],
    pairs: dict[tuple[int, int], PairTest],
) -> None:
    """Merge adjacent `populations` in place unless there is clear evidence of a density gap.

    Two populations are tested whole if the clusters that face each other show no gap that is
    significant among all boundaries, or if that gap alone would divide data with many features. In
    few dimensions a whole population is often too curved for that.
    """
    level = test_data.alpha / max(len(tree_edges), 1)
    is_decisive = test_data.features is not None and len(np.unique(populations[tree_edges])) == 2
    for a, b in tree_edges.tolist():
        pair = pairs[order_pair(a, b)]
        is_clear = pair.grade == DISTINCT and pair.p_gap <= level
        if populations[a] == populations[b] or (is_clear and not is_decisive):
            continue
        sides = [np.flatnonzero(populations == populations[c]).tolist() for c in (a, b)]
        first, second = (
            test_data.points.merge_members([members[c] for c in side]) for side in sides
        )
        if grade_split(test_data, first, second).grade != DISTINCT:
            populations[sides[1]] = populations[a]
            if pair.grade == DISTINCT and not is_clear:
                pairs[order_pair(a, b)] = replace(pair, grade=GRADIENT)


def find_unstructured_populations(
    test_data: BoundaryTestData,
    members: Sequence[MemberIndices],
    populations: Codes,
    is_active: NDArray[np.bool_],
) -> list[list[int]]:
    """List the clusters of each population that has several, but no structure as a whole."""
    if test_data.test == "none":
        return []
    groups = [np.flatnonzero((populations == p) & is_active) for p in np.unique(populations)]
    return [
        clusters.tolist()
        for clusters in groups
        if len(clusters) > 1
        and not test_data.has_structure(
            test_data.points.merge_members(
                [members[c][:GROUP_TEST_SIZE] for c in clusters.tolist()]
            )
        )
    ]
