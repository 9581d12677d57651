"""Split-half tests of gene modules: whether one half of the samples replicates the other.

Standardised profiles are not Gaussian, and modules seldom have density gaps. The null hypothesis
here is that each gene's values are independent across samples.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from biocv.core import (
    MAX_UNREDUCED_FEATURES,
    MIN_DIVISOR,
    Codes,
    Matrix,
    Space,
    as_euclidean_space,
    compact_codes,
    compute_centroids,
    compute_cluster_sizes,
    compute_coordinates,
    compute_randomized_pca,
    compute_squared_distances,
    normalize_rows,
)
from biocv.significance._density_gap_test import (
    ClusterSegments,
    compute_density_gap_p_value,
    compute_spanning_tree,
)
from biocv.significance._discriminant import (
    MIN_SAMPLED_PER_CLUSTER,
    MIN_TESTABLE_SIZE,
    DiscriminantProjection,
    MemberIndices,
)
from biocv.significance._null_distributions import (
    compute_fisher_z,
    compute_independence_p_value,
    compute_normal_density_at_quantile,
)

MIN_SPLIT_HALF_SAMPLES = 6  # 3 per half: a standardised profile of 2 values has only a sign

MIN_MODULE_TEST_SAMPLES = 20
# With more modules than this, only the edges of the minimum spanning tree are tested.
MAX_MODULES_FOR_ALL_PAIRS = 12
# On pure noise, the mean score of a clusterer's modules reaches this fraction of the mean score of
# the top-scoring genes, up to sampling error. Calibrated with Leiden, k-means and Ward's linkage on
# 20 to 1,500 samples.
SELECTION_BIAS_FRACTION = 0.3
BLOCK_SIZE = 512  # genes per matrix product


@dataclass(frozen=True, eq=False)
class SampleHalves:
    """Gene profiles over the even and the odd samples, standardised and reduced separately.

    `profiles` are standardised over all samples. Missing values are replaced by the gene's mean.
    """

    profiles: Space
    spaces: tuple[Space, ...]
    reduced: tuple[NDArray, ...]

    @classmethod
    def from_profiles(cls, profiles: Space) -> SampleHalves:
        """Split the samples. The halves are empty for fewer than `MIN_SPLIT_HALF_SAMPLES`."""
        if profiles.n_features < MIN_SPLIT_HALF_SAMPLES:
            return cls(_standardize_profiles(profiles.X), (), ())
        spaces = tuple(_standardize_profiles(profiles.X[:, start::2]) for start in (0, 1))
        return cls(
            _standardize_profiles(profiles.X), spaces, tuple(map(compute_coordinates, spaces))
        )

    def compute_coherence_p_values(self, codes: Codes) -> NDArray:
        """Test each module for a common profile, adjusted for all modules.

        Genes are reassigned using one half of the samples, and the norm of their mean profile in
        the other is compared with that of as many random directions (Rayleigh test).
        """
        sizes = compute_cluster_sizes(codes)
        p = np.ones((2, len(sizes)))
        for half in (0, 1):
            train, test = self.reduced[half], self.spaces[1 - half]
            nearest = compute_squared_distances(
                train, compute_centroids(as_euclidean_space(train), codes)
            ).argmin(axis=1)
            assigned, modules = compact_codes(np.where(codes >= 0, nearest, -1))
            squared_norms = compute_cluster_sizes(assigned) * (
                compute_centroids(test, assigned) ** 2
            ).sum(axis=1)
            p[half, modules] = special.chdtrc(test.n_features - 1, squared_norms)
        return np.minimum(2 * p.min(axis=0) * sizes.sum() / sizes, 1)


def _standardize_profiles(X: Matrix) -> Space:
    profiles = as_euclidean_space(X).standardize_rows()
    if profiles.has_missing:
        return as_euclidean_space(
            np.nan_to_num(profiles.get_dense_rows(slice(None)))
        ).standardize_rows()
    return profiles


@dataclass(frozen=True, eq=False)
class ModuleTest:
    """Tests of gene modules for at least `MIN_MODULE_TEST_SAMPLES` samples.

    The labels were fitted to all samples, so the compactness of a module is no evidence. The test
    aggregates a label-free score per gene instead: how well the genes that correlate with it in one
    half of the samples predict it in the other.

    `unit_profiles` holds the gene profiles in each half, as rows of unit length.
    """

    unit_profiles: tuple[NDArray, ...]

    @classmethod
    def from_halves(cls, halves: SampleHalves) -> ModuleTest:
        """Reduce long profiles by uncentred PCA; centring would give noise a common direction."""
        unit_profiles = []
        for half in halves.spaces:
            if half.n_features <= MAX_UNREDUCED_FEATURES:
                unit_profiles.append(normalize_rows(half.get_dense_rows(slice(None))))
            else:
                unit_profiles.append(
                    normalize_rows(
                        compute_randomized_pca(half, MAX_UNREDUCED_FEATURES, centred=False)
                    )
                )
        return cls(tuple(unit_profiles))

    def apply_signs(self, signs: NDArray) -> ModuleTest:
        """Return the test of the profiles multiplied by `signs`, for unsigned modules."""
        return ModuleTest(tuple(half * signs[:, None] for half in self.unit_profiles))

    @cached_property
    def gene_z(self) -> NDArray:
        """Per-gene z-score of its prediction from correlated genes, in held-out samples."""
        first, second = (half.astype(np.float32) for half in self.unit_profiles)
        scores = np.zeros(len(first))
        for train, test in ((first, second), (second, first)):
            for start in range(0, len(train), BLOCK_SIZE):
                rows = slice(start, start + BLOCK_SIZE)
                weights = np.maximum(train[rows] @ train.T, 0)
                weights *= weights
                weights *= weights  # soft-threshold power 4 favours the closest genes
                np.fill_diagonal(weights[:, rows], 0)
                scores[rows] += (
                    compute_fisher_z(
                        _compute_row_cosines(weights @ test, test[rows]), test.shape[1]
                    )
                    / 2
                )
        return scores

    def compute_coexpression_p_values(self, codes: Codes, signs: NDArray) -> NDArray:
        """Test that each module's genes are co-expressed, and with one another.

        The first test corrects for the clusterer's selection of the genes. The second compares the
        module's mean profile, in each half, with that of a random gene set of the same size.
        """
        n, sizes = len(codes), compute_cluster_sizes(codes)
        mean_z = np.bincount(codes + 1, self.gene_z)[1:] / sizes
        # Mean of the upper `sizes / n` tail of a standard normal distribution.
        max_mean_z = compute_normal_density_at_quantile(sizes / n) * n / sizes
        p = special.ndtr((SELECTION_BIAS_FRACTION * max_mean_z - mean_z) * np.sqrt(sizes))
        for half in self.apply_signs(signs).unit_profiles:
            centred = half - half.mean(axis=0)
            covariance = centred.T @ centred / n
            scale = max((covariance**2).sum() / max(np.trace(covariance), MIN_DIVISOR), MIN_DIVISOR)
            squared_norms = sizes * (
                compute_centroids(as_euclidean_space(centred), codes) ** 2
            ).sum(axis=1)
            squared_norms *= (n - 1) / np.maximum(n - sizes, 1)
            p = np.maximum(p, special.chdtrc(np.trace(covariance) / scale, squared_norms / scale))
        return np.minimum(np.nan_to_num(p, nan=1) * n / sizes, 1)

    def compute_boundary_p_values(
        self, modules: list[MemberIndices], segments: ClusterSegments | None = None
    ) -> tuple[NDArray, NDArray, NDArray, NDArray[np.bool_]]:
        """Return `p_gap` and `p_difference` for all pairs, their distances and the tested pairs.

        Two modules differ if the variation among their genes in one half of the samples replicates
        in the other.
        """
        X, k = np.hstack(self.unit_profiles), len(modules)
        centers = np.array([X[rows].mean(axis=0) for rows in modules])
        distance = np.sqrt(compute_squared_distances(centers, centers))
        tested = compute_spanning_tree(distance)
        if k <= MAX_MODULES_FOR_ALL_PAIRS:
            tested |= np.triu(np.ones_like(tested), 1)
        n_tests = np.count_nonzero(tested)
        p_gap, p_difference = np.full((2, k, k), np.nan)
        for a, b in np.argwhere(tested).tolist():
            sides = [modules[side][: 2 * MIN_SAMPLED_PER_CLUSTER] for side in (a, b)]
            rows = np.concatenate(sides)
            weights = np.full(len(rows), 1 / len(rows))
            p = compute_independence_p_value(
                self.unit_profiles[0][rows], self.unit_profiles[1][rows], weights
            )
            density_gap_p = compute_density_gap_p_value(_project_modules(X[sides[0]], X[sides[1]]))
            if segments is not None:
                density_gap_p = max(density_gap_p, segments.compute_gap_p_value(a, b) / n_tests)
            p_difference[a, b] = p_difference[b, a] = min(p * n_tests, 1)
            p_gap[a, b] = p_gap[b, a] = min(max(density_gap_p, p) * n_tests, 1)
        np.fill_diagonal(distance, np.inf)
        return (
            _compute_bottleneck_p_values(p_gap),
            _compute_bottleneck_p_values(p_difference),
            distance,
            tested | tested.T,
        )


def _project_modules(low: NDArray, high: NDArray) -> DiscriminantProjection:
    """Project each gene onto the axis between two module centroids, computed without that gene."""
    if min(len(low), len(high)) < MIN_TESTABLE_SIZE:
        return DiscriminantProjection(np.zeros(1), np.zeros(1))
    scores = []
    for sign, module, other in ((-1, low, high), (1, high, low)):
        center, other_center = (module.sum(axis=0) - module) / (len(module) - 1), other.mean(axis=0)
        scores.append(
            sign * ((module - (center + other_center) / 2) * (center - other_center)).sum(axis=1)
        )
    return DiscriminantProjection(*scores)


def _compute_row_cosines(A: NDArray, B: NDArray) -> NDArray:
    """Return the cosine of each row of `A` with the same row of `B`; 0 for a zero row."""
    norms = np.linalg.norm(A, axis=1) * np.linalg.norm(B, axis=1)
    return np.einsum("ij,ij->i", A, B) / np.where(norms > 0, norms, np.inf)


def compute_module_membership(profiles: Space, codes: Codes, *, held_out: bool = False) -> NDArray:
    """Correlate each gene with the mean standardised profile of its module.

    With `held_out=True`, the mean excludes the gene itself.
    """
    sums = compute_centroids(profiles, codes) * compute_cluster_sizes(codes)[:, None]
    correlations = np.empty(len(codes))
    for rows in profiles.iter_row_blocks():
        genes = profiles.get_dense_rows(rows)
        correlations[rows] = _compute_row_cosines(
            genes, sums[codes[rows]] - (genes if held_out else 0)
        )
    return np.where(codes >= 0, correlations, np.nan)


def _compute_bottleneck_p_values(p: NDArray) -> NDArray:
    """Return, per cluster pair, the maximum over paths of the minimum p-value on the path.

    It is significant only if every path of neighbours between the two has a significant edge.
    """
    k = len(p)
    bottleneck_p, groups = np.ones((k, k)), np.arange(k)
    sources, targets = np.nonzero(np.triu(~np.isnan(p)))
    for edge in np.argsort(-p[sources, targets]):
        a, b = sources[edge], targets[edge]
        if groups[a] != groups[b]:
            in_group_a, in_group_b = groups == groups[a], groups == groups[b]
            bottleneck_p[np.ix_(in_group_a, in_group_b)] = bottleneck_p[
                np.ix_(in_group_b, in_group_a)
            ] = p[a, b]
            groups[in_group_b] = groups[a]
    return bottleneck_p
