"""Grade one requested pair of clusters, or list the pairs to merge, as `validate` would."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    MAX_CLUSTERS,
    Codes,
    build_merge_mapping,
    check_limit,
    compact_codes,
    compute_squared_distances,
    is_noise_label,
    limit_blas_threads,
    remap_codes,
)
from biocv.significance._boundary_grades import grade_boundaries
from biocv.significance._discriminant import (
    MIN_SAMPLED_PER_CLUSTER,
    MIN_TESTABLE_SIZE,
    DiscriminantProjection,
    MemberIndices,
)
from biocv.significance._grades import GRADES, BoundaryGrades
from biocv.significance._test_data import BoundaryTestData

N_CONTEXT_CLUSTERS = 30  # the population of a pair of cell clusters is sought among this many


@dataclass(frozen=True, eq=False)
class BoundaryTestResult:
    """Test result for one boundary.

    `members` holds the row indices of the two sides, and `projection` the discriminant scores of a
    subsample of them.
    """

    grade: str
    p_gap: float
    p_difference: float
    separation: float
    members: tuple[MemberIndices, MemberIndices]
    projection: DiscriminantProjection


@limit_blas_threads()
def grade_cluster_pair(
    test_data: BoundaryTestData, codes: Codes, labels: pd.Index, first: list[int], second: list[int]
) -> BoundaryTestResult:
    """Grade the boundary between the merged clusters `first` and the merged clusters `second`."""
    mapping = build_merge_mapping(int(codes.max()) + 1, [first, second])
    pair, codes = mapping[[first[0], second[0]]], remap_codes(codes, mapping)
    noise_mask = np.bincount(mapping, ~is_noise_label(labels)) == 0
    members = test_data.points.get_cluster_members(codes)
    sides = members[pair[0]], members[pair[1]]
    if test_data.test != "samples":
        noise_mask[pair] = False
        X = test_data.points.X
        centroids = np.array([X[rows[:MIN_SAMPLED_PER_CLUSTER]].mean(axis=0) for rows in members])
        distances = compute_squared_distances(centroids, centroids[pair]).min(axis=1)
        distances[pair] = -1
        is_context = np.argsort(np.argsort(distances, kind="stable")) < N_CONTEXT_CLUSTERS
        context_codes = compact_codes(np.where(is_context, np.arange(len(members)), -1))[0]
        codes, pair = remap_codes(codes, context_codes), context_codes[pair]
        noise_mask = noise_mask[is_context]
    key = int(pair.min()), int(pair.max())
    result = _grade_within_limit(test_data, codes, noise_mask, key).pairs[key]
    projection = test_data.points.project_pair(*sides)
    is_testable = min(map(len, sides)) >= MIN_TESTABLE_SIZE
    return BoundaryTestResult(
        GRADES[result.grade],
        *result.p_values,
        projection.separation if is_testable else np.nan,
        sides,
        projection,
    )


@limit_blas_threads()
def find_unsupported_pairs(
    test_data: BoundaryTestData, codes: Codes, labels: pd.Index
) -> NDArray[np.intp]:
    """Return the cluster pairs to merge, except for gene modules without a common profile."""
    grades = _grade_within_limit(test_data, codes, is_noise_label(labels))
    pairs = np.array(grades.merged_pairs, dtype=np.intp).reshape(-1, 2)
    return pairs[grades.is_coherent[pairs].all(axis=1)] if test_data.test == "samples" else pairs


def _grade_within_limit(
    test_data: BoundaryTestData,
    codes: Codes,
    noise_mask: NDArray[np.bool_],
    required_pair: tuple[int, int] | None = None,
) -> BoundaryGrades:
    advice = "Use coarser labels, or select fewer observations with `mask`."
    check_limit("Number of clusters to test", int(codes.max()) + 1, MAX_CLUSTERS, advice)
    grades = grade_boundaries(test_data, codes, noise_mask, required_pair)
    assert grades is not None
    return grades
