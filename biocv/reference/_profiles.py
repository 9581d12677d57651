"""Mean expression profiles of groups of cells, and their correlation between two data sets.

A type's profile in one data set is modelled as its profile in the other plus a batch offset per
gene. The offset is estimated from the mutual best matches. Centring each data set on its own mean
would instead make a profile depend on which other types the data set contains.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import Codes, ExpressionMatrix, Grouping
from biocv.markers import sample_cluster_cells

MARKERS_PER_GROUP, MIN_MARKER_GENES = 10, 200
SD_FLOOR = 0.5  # added to each gene's standard deviation, as a multiple of the median one
MIN_CORRELATION = 0.3  # of two profiles that match
OFFSET_PRIOR_WEIGHT = 0.25  # of a zero offset, in matched pairs
N_OFFSET_ITERATIONS = 5
MIN_RELIABILITY = 0.7  # bounds the correction for attenuation in very small groups


@dataclass(frozen=True, eq=False)
class GroupProfiles:
    """The `means` and `variances` of groups x genes, and the groups' `sizes`."""

    means: NDArray
    variances: NDArray
    sizes: NDArray

    @classmethod
    def from_blocks(
        cls, blocks: Iterable[sparse.csr_array], codes: Codes, n_groups: int
    ) -> GroupProfiles:
        """Accumulate consecutive `blocks` of cells, whose groups are `codes`."""
        n_cells, sizes = len(codes), np.bincount(codes, minlength=n_groups)
        members = sparse.csc_array(
            (1 / sizes[codes], (codes, np.arange(n_cells))), shape=(n_groups, n_cells)
        )
        means, squares, start = np.zeros(1), np.zeros(1), 0
        for block in blocks:
            block_members = members[:, start : start + block.shape[0]].tocsr()
            means = means + (block_members @ block).toarray()
            squares = squares + (block_members @ block.power(2)).toarray()
            start += block.shape[0]
        return cls(means, np.maximum(squares - means**2, 0), sizes)

    def take_genes(self, genes: NDArray) -> GroupProfiles:
        """Select the columns `genes`."""
        return GroupProfiles(self.means[:, genes], self.variances[:, genes], self.sizes)

    def take_groups(self, groups: NDArray) -> GroupProfiles:
        """Select the rows `groups`."""
        return GroupProfiles(self.means[groups], self.variances[groups], self.sizes[groups])

    def compute_gene_sds(self) -> NDArray:
        """Return each gene's standard deviation over all cells."""
        deviations = self.means - np.average(self.means, axis=0, weights=self.sizes)
        return np.sqrt(np.average(self.variances + deviations**2, axis=0, weights=self.sizes))

    def standardize(self) -> GroupProfiles:
        """Divide each gene by its regularised standard deviation."""
        scales = regularize_sds(self.compute_gene_sds())
        return GroupProfiles(self.means / scales, self.variances / scales**2, self.sizes)

    def compute_squared_errors(self) -> NDArray:
        """Return the squared standard error of each mean."""
        return self.variances / np.maximum(self.sizes - 1, 1)[:, None]


@dataclass(frozen=True, eq=False)
class ProfileComparison:
    """Batch-corrected profiles on the marker `genes`, and their query x reference `correlation`."""

    correlation: NDArray
    query: NDArray
    reference: NDArray
    genes: NDArray[np.intp]


def sample_group_profiles(
    expression: ExpressionMatrix, rows: NDArray[np.intp], labels: Grouping, seed: int
) -> tuple[GroupProfiles, list[str]]:
    """Return the profiles of a partition of the cells at `rows`, and notes on their sampling."""
    blocks, codes, notes = sample_cluster_cells(
        expression, rows, labels.codes, labels.groups.astype(str), seed
    )
    return GroupProfiles.from_blocks(blocks, codes, labels.n_groups), notes


def regularize_sds(sds: NDArray) -> NDArray:
    """Add a floor to `sds`, so that dividing by them does not amplify rarely detected genes."""
    positive_sds = sds[sds > 1e-6]
    return sds + (SD_FLOOR * np.median(positive_sds) if len(positive_sds) else 1)


def select_marker_genes(*data_sets: GroupProfiles) -> NDArray[np.intp]:
    """Select the same number of top markers for every group of `data_sets`, whatever its size."""
    scores = []
    for profiles in (data_set.standardize() for data_set in data_sets):
        if len(profiles.sizes) > 1:
            excess = profiles.means - profiles.means.mean(axis=0)
            scores.append(excess - np.sqrt(profiles.compute_squared_errors()))
    ranked_genes = np.argsort(-np.vstack(scores), axis=1, kind="stable")
    best_ranks = np.argsort(ranked_genes, axis=1).min(axis=0)
    min_rank = np.sort(best_ranks)[:MIN_MARKER_GENES][-1]
    return np.flatnonzero(best_ranks <= max(min_rank, MARKERS_PER_GROUP - 1))


def compare_profiles(query: GroupProfiles, reference: GroupProfiles) -> ProfileComparison:
    """Correlate the groups of two data sets with the same genes, after removing the batch offset.

    Correlations are corrected for the sampling error of the means (Spearman's correction for
    attenuation), so that a small group is not at a disadvantage.
    """
    genes = select_marker_genes(query, reference)
    query, reference = (side.take_genes(genes).standardize() for side in (query, reference))
    first, second = query.means, reference.means
    # Uncentred profiles match if the compositions differ, and centred ones if the offset is large.
    initial_correlations = (
        _correlate_rows(first, second),
        _correlate_rows(first - first.mean(axis=0), second - second.mean(axis=0)),
    )
    fits = [_fit_batch_offset(first, second, initial) for initial in initial_correlations]
    _, first, second = max(fits, key=lambda fit: fit[0])
    reliability = np.outer(
        _compute_reliability(first, query), _compute_reliability(second, reference)
    )
    correlation = _correlate_rows(first, second) / np.sqrt(reliability)
    return ProfileComparison(correlation, first, second, genes)


def _fit_batch_offset(
    query: NDArray, reference: NDArray, correlation: NDArray
) -> tuple[float, NDArray, NDArray]:
    """Alternate matching and offset estimation. Return the fit's score and the centred profiles.

    A matched group's offset comes from the other pairs, so that a match cannot confirm itself.
    """
    rows, columns = _find_mutual_best_matches(correlation, -np.inf)
    for _ in range(N_OFFSET_ITERATIONS):
        differences = query[rows] - reference[columns]
        total, weight = differences.sum(axis=0), len(rows) + OFFSET_PRIOR_WEIGHT
        corrected = query - total / weight
        corrected[rows] = query[rows] - (total - differences) / (weight - 1)
        centre = np.vstack([corrected, reference]).mean(axis=0)
        correlation = _correlate_rows(corrected - centre, reference - centre)
        rows, columns = _find_mutual_best_matches(correlation, MIN_CORRELATION)
    score = float(np.square(correlation[rows, columns].clip(min=0)).sum())
    return score, corrected - centre, reference - centre


def _find_mutual_best_matches(
    correlation: NDArray, min_correlation: float
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of the mutual maxima above `min_correlation`, or the best one."""
    columns = correlation.argmax(axis=1)
    is_mutual = correlation.argmax(axis=0)[columns] == np.arange(len(columns))
    is_high = correlation.max(axis=1) >= min(min_correlation, correlation.max())
    rows = np.flatnonzero(is_mutual & is_high)
    return rows, columns[rows]


def _compute_reliability(centred_means: NDArray, profiles: GroupProfiles) -> NDArray:
    """Return the fraction of each profile's variance over genes that is not sampling error."""
    errors = profiles.compute_squared_errors().mean(axis=1)
    return np.maximum(1 - errors / np.maximum(centred_means.var(axis=1), 1e-12), MIN_RELIABILITY)


def _correlate_rows(first: NDArray, second: NDArray) -> NDArray:
    """Return the Pearson correlation of each pair of rows; 0 if either is constant."""
    first, second = (X - X.mean(axis=1, keepdims=True) for X in (first, second))
    norms = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return first @ second.T / np.maximum(norms, 1e-12)
