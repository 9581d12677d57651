"""Grade the boundaries between clusters of genes."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from biocv.core import (
    Codes,
    compact_codes,
    compute_cluster_sizes,
    take_with_fill,
)
from biocv.significance._density_gap_test import (
    ClusterSegments,
)
from biocv.significance._discriminant import (
    MIN_TESTABLE_SIZE,
)
from biocv.significance._grades import (
    DISTINCT,
    GRADIENT,
    MIN_NEIGHBOR_SIZE_RATIO,
    UNSUPPORTED,
    UNTESTED,
    BoundaryGrades,
    PairTest,
    order_pair,
)
from biocv.significance._module_correlation import (
    MIN_MODULE_CORRELATION,
    apply_gene_signs,
    compute_mean_correlations,
    find_gene_signs,
)
from biocv.significance._module_tests import ModuleTest
from biocv.significance._split_half_test import SplitHalfResult
from biocv.significance._test_data import BoundaryTestData


def grade_modules(
    test_data: BoundaryTestData,
    codes: Codes,
    noise_mask: NDArray[np.bool_],
    required_pair: tuple[int, int] | None,
) -> BoundaryGrades:
    """Grade clusters of genes, in held-out samples."""
    sizes, alpha, halves = compute_cluster_sizes(codes), test_data.alpha, test_data.sample_halves
    assert halves is not None
    k, module_test = len(sizes), test_data.module_test
    is_small, is_coherent = sizes < MIN_TESTABLE_SIZE, np.ones(k, dtype=bool)
    signs = np.ones(len(codes)) if module_test is None else find_gene_signs(halves.profiles, codes)
    correlations = compute_mean_correlations(apply_gene_signs(halves.profiles, signs), codes)
    is_weak = correlations < MIN_MODULE_CORRELATION
    if module_test is not None:
        noise_mask = noise_mask | (module_test.compute_coexpression_p_values(codes, signs) > alpha)
        noise_mask |= is_small | is_weak
        module_test = module_test.apply_signs(signs)
    kept = np.flatnonzero(~noise_mask)
    kept_codes = compact_codes(np.where(take_with_fill(noise_mask, codes, True), -1, codes))[0]
    p_gap, p_difference, distance = np.full((3, k, k), np.nan)
    is_tested = np.zeros((k, k), dtype=bool)
    if len(kept) > 1 and not test_data.lacks_samples:
        if module_test is None:
            is_coherent[kept] = halves.compute_coherence_p_values(kept_codes) <= alpha
            is_coherent = (is_coherent & ~is_weak) | is_small
        members = test_data.points.get_cluster_members(kept_codes)
        # Few samples give few dimensions, in which a continuum of profiles is strongly curved.
        segments = None if module_test else ClusterSegments.from_clusters(test_data.points, members)
        matrices = (module_test or ModuleTest.from_halves(halves)).compute_boundary_p_values(
            members, segments
        )
        for target, matrix in zip(
            (p_gap, p_difference, distance, is_tested), matrices, strict=True
        ):
            target[np.ix_(kept, kept)] = matrix
    distance = np.where(np.isnan(distance), np.inf, distance)
    is_untested = np.isnan(p_difference) | is_small | is_small[:, None]
    is_incoherent = ~(is_coherent & is_coherent[:, None])
    grades = np.select(
        [is_untested, is_incoherent, p_gap <= alpha, p_difference <= alpha],
        [UNTESTED, UNSUPPORTED, DISTINCT, GRADIENT],
        UNSUPPORTED,
    )

    nearest = np.full(k, -1)
    for cluster in kept.tolist():
        others = kept[kept != cluster]
        is_comparable = is_coherent[others] & ~is_small[others]
        is_comparable &= sizes[others] >= MIN_NEIGHBOR_SIZE_RATIO * sizes[cluster]
        others = others[is_comparable] if is_comparable.any() else others
        if len(others) and is_coherent[cluster]:
            order = np.lexsort((distance[cluster, others], grades[cluster, others]))
            nearest[cluster] = others[order[0]]
            is_tested[order_pair(cluster, nearest[cluster])] = True
    if required_pair is not None:
        is_tested[required_pair] = True
    pairs = {
        (a, b): PairTest(int(grades[a, b]), p_gap[a, b], SplitHalfResult(p_difference[a, b]))
        for a, b in np.argwhere(np.triu(is_tested, 1)).tolist()
    }
    is_same_kind = noise_mask[:, None] == noise_mask
    populations = connected_components((grades != DISTINCT) & is_same_kind, directed=False)[1]
    is_merged = np.triu((grades == UNSUPPORTED) & (is_coherent[:, None] == is_coherent), 1)
    return BoundaryGrades(
        sizes,
        distance,
        nearest,
        populations.astype(np.int32),
        is_coherent,
        noise_mask,
        pairs,
        [(a, b) for a, b in np.argwhere(is_merged).tolist()],
        uses_module_test=module_test is not None,
    )
