"""The features behind a space: whether a split-half test can use them, and how to read them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    MIN_DIVISOR,
    ExpressionMatrix,
    RowBlock,
    compile_vector_kernel,
    compute_squared_distances,
    find_leading_axes,
    normalize_rows,
)
from biocv.significance._discriminant import MemberIndices, SampledPoints

MIN_FEATURES = 51  # scanpy reduces this many by PCA; fewer are treated as an embedding
N_VARIABLE_FEATURES = 1000
PROBE_SIZE = 600  # observations on which the properties of the matrix are determined
MIN_ZERO_FRACTION, MAX_TOTAL_VARIATION, MAX_LOG_VALUE = 0.1, 0.01, 30  # of log1p abundances

# Smoothing makes neighbours share their residuals beyond the leading components: unsmoothed real
# data sets have a mean cosine of 0.03 at most. Atlases of very many tissues share them too, so one
# more sign is required: little residual variance; minor eigenvalues that decay to zero; or
# abundances without zeros that lack the dominant components of such an atlas.
N_SIGNAL_COMPONENTS, MIN_SMOOTHING_PROBE_SIZE = 30, 100
MIN_SMOOTHED_COSINE, MIN_SPATIAL_COSINE = 0.04, 0.12
MAX_SMOOTHED_RESIDUAL_FRACTION, MIN_SMOOTHED_DECAY = 0.05, 5
MIN_UNSTRUCTURED_RESIDUAL_FRACTION = 0.4
SMOOTHING_NEIGHBOR_RANKS = slice(2, 5)  # the nearest two may be technical replicates
# An embedding of the features has at least this multiple of the covariance with them that an
# independent variable has.
MIN_COVARIANCE_RATIO = 1.15
# An integration has removed a dominant component if it explains less than half of its variance.
MIN_DOMINANT_VARIANCE_RATIO, MIN_RETAINED_VARIANCE = 3, 0.5


@dataclass(frozen=True, eq=False)
class Features:
    """An expression matrix, and its variable features in a `probe` of `probe_rows`, centred."""

    matrix: ExpressionMatrix
    is_compositional: bool
    has_shifted_zeros: bool  # many values equal their column minimum, as in scaled counts
    is_positive: bool  # no negative values, and few zeros
    probe: NDArray
    probe_rows: MemberIndices

    @classmethod
    def from_matrix(cls, matrix: ExpressionMatrix | None, points: SampledPoints) -> Features | None:
        """Return None if `matrix` has too few variable features, or is itself an embedding."""
        if matrix is None or len(matrix.genes) < MIN_FEATURES:
            return None
        rows = points.sampling_order[:PROBE_SIZE]
        block = matrix.read_log_rows(rows)
        probe = extract_columns(block, find_variable_features(block))
        if probe.shape[1] < MIN_FEATURES:
            return None
        has_shifted_zeros = bool((probe == probe.min(axis=0)).mean() > 2 * MIN_ZERO_FRACTION)
        is_positive = bool(probe.min() >= 0 and (probe == 0).mean() < MIN_ZERO_FRACTION)
        probe -= probe.mean(axis=0)
        if _are_uncorrelated(matrix, len(points.X), block):
            return None
        return cls(matrix, _is_compositional(block), has_shifted_zeros, is_positive, probe, rows)

    def read_variable_features(self, rows: MemberIndices) -> NDArray:
        """Return the features of highest variance among `rows`, in descending order of it."""
        block = self.matrix.read_log_rows(rows)
        return extract_columns(block, find_variable_features(block))

    def is_smoothed(self, positions: NDArray | None, *, has_counts: bool = False) -> bool:
        """Detect values that were averaged over neighbours, in expression or at `positions`.

        With `has_counts`, less evidence suffices, because the counts can be tested instead.
        """
        n, d = self.probe.shape
        if n < MIN_SMOOTHING_PROBE_SIZE:
            return False
        k = min(N_SIGNAL_COMPONENTS, d // 3, n // 4)
        axes = find_leading_axes(self.probe, k)
        scores = self.probe @ axes
        residuals = self.probe - scores @ axes.T
        noise_fraction = (1 - k / n) * (1 - k / d)  # what independent features would leave
        residual_fraction = (residuals**2).sum() / (self.probe**2).sum() / noise_fraction
        residuals = normalize_rows(residuals)
        distances = compute_squared_distances(scores, scores)
        np.fill_diagonal(distances, np.inf)
        neighbors = np.argsort(distances, axis=1)[:, SMOOTHING_NEIGHBOR_RANKS]
        cosine = np.einsum("ij,ikj->ik", residuals, residuals[neighbors]).mean()
        if cosine > MIN_SMOOTHED_COSINE and (
            has_counts
            or residual_fraction < MAX_SMOOTHED_RESIDUAL_FRACTION
            or (self.is_positive and residual_fraction > MIN_UNSTRUCTURED_RESIDUAL_FRACTION)
            or _compute_spectrum_decay(self.probe) > MIN_SMOOTHED_DECAY
        ):
            return True
        if positions is None:
            return False
        from scipy.spatial import KDTree

        neighbors = KDTree(positions).query(positions[self.probe_rows], k=2)[1]
        is_self = neighbors[:, 1] == self.probe_rows  # among equal positions, in any order
        columns = find_variable_features(self.matrix.read_log_rows(self.probe_rows))
        adjacent = self.matrix.read_log_rows(np.where(is_self, neighbors[:, 0], neighbors[:, 1]))
        adjacent = extract_columns(adjacent, columns)
        adjacent -= adjacent.mean(axis=0)
        adjacent = normalize_rows(adjacent - adjacent @ axes @ axes.T)
        return bool(np.einsum("ij,ij->i", residuals, adjacent).mean() > MIN_SPATIAL_COSINE)

    def is_source_of(self, points: SampledPoints) -> bool:
        """Return whether the leading axes of `points` depend on these features at all."""
        coordinates = points.X[self.probe_rows] - points.X[self.probe_rows].mean(axis=0)
        scores = normalize_rows((coordinates @ find_leading_axes(coordinates, 3)).T)
        independent_covariance = (self.probe**2).sum() / (len(self.probe) - 1)
        covariance = ((scores @ self.probe) ** 2).sum(axis=1).mean()
        # Components of pure noise exceed the independent covariance by about 2 sqrt(n / d).
        margin = np.sqrt(len(self.probe) / len(self.matrix.genes)) / 2
        return bool(covariance > min(1 + margin, MIN_COVARIANCE_RATIO) * independent_covariance)

    def is_retained_by(self, points: SampledPoints) -> bool:
        """Return whether `points` keep the dominant components, which an integration may remove."""
        scores = self.probe @ find_leading_axes(self.probe, 10)
        variances = (scores**2).sum(axis=0)
        coordinates = points.X[self.probe_rows] - points.X[self.probe_rows].mean(axis=0)
        fitted = coordinates @ np.linalg.lstsq(coordinates, scores)[0]
        is_dominant = variances > MIN_DOMINANT_VARIANCE_RATIO * variances[-1]
        return bool(
            ((fitted**2).sum(axis=0) >= MIN_RETAINED_VARIANCE * variances)[is_dominant].all()
        )


def find_variable_features(block: RowBlock) -> NDArray[np.intp]:
    """Return the non-constant columns of highest variance, in descending order of it."""
    if isinstance(block, np.ndarray):
        variances = block.var(axis=0, dtype=float)
    else:
        sums, squares = _sum_columns(block.indices, block.data, block.shape[1]) / block.shape[0]
        variances = squares - sums**2
    keys = -variances.astype(np.float32)
    columns = np.flatnonzero(keys <= np.sort(keys)[:N_VARIABLE_FEATURES][-1])
    columns = columns[np.argsort(keys[columns], kind="stable")[:N_VARIABLE_FEATURES]]
    return columns[variances[columns] > 1e-12 * variances.max(initial=0)]


def extract_columns(block: RowBlock, columns: NDArray[np.intp]) -> NDArray:
    """Return `columns` of `block` as a dense float32 array."""
    if isinstance(block, np.ndarray):
        return block.take(columns, axis=1)
    # Unselected columns are written to one extra column, which saves a branch per value.
    targets = np.full(block.shape[1], len(columns), dtype=np.int32)
    targets[columns] = np.arange(len(columns))
    dense = np.zeros((block.shape[0], len(columns) + 1), dtype=np.float32)
    _scatter_rows(block.indptr, block.indices, block.data, targets, dense)
    return dense[:, :-1]


@compile_vector_kernel
def _sum_columns(indices: NDArray, data: NDArray, n_columns: int) -> NDArray:
    sums = np.zeros((n_columns, 2))
    for i in range(len(data)):
        column, value = np.uint32(indices[i]), data[i]  # unsigned, to skip the wraparound check
        sums[column, 0] += value
        sums[column, 1] += value * value
    return sums.T


@compile_vector_kernel
def _scatter_rows(
    indptr: NDArray, indices: NDArray, data: NDArray, targets: NDArray, dense: NDArray
) -> None:
    for row in range(len(dense)):
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            dense[row, np.uint32(targets[np.uint32(indices[i])])] = data[i]


def _compute_spectrum_decay(centred: NDArray) -> float:
    """Return the median eigenvalue over a minor one, relative to that of permuted features."""
    ratios = []
    for X in (centred, np.random.default_rng(0).permuted(centred, axis=0)):
        median, minor = np.quantile(np.linalg.svdvals(X.astype(float)) ** 2, [0.5, 0.15])
        ratios.append(median / max(minor, MIN_DIVISOR))
    return float(ratios[0] / ratios[1])


def _is_compositional(block: RowBlock) -> bool:
    """Detect log1p abundances: non-negative values with many zeros, or with equal row totals."""
    values = sparse.csr_array(block)
    if values.data.min(initial=0) < 0 or values.data.max(initial=0) > MAX_LOG_VALUE:
        return False
    totals = values.expm1().sum(axis=1)
    zero_fraction = 1 - values.count_nonzero() / np.prod(values.shape)
    return bool(
        zero_fraction > MIN_ZERO_FRACTION or totals.std() < MAX_TOTAL_VARIATION * totals.mean()
    )


def _are_uncorrelated(matrix: ExpressionMatrix, n_rows: int, block: RowBlock) -> bool:
    """Detect principal components: their correlations over all rows are far below chance."""
    n_columns = 10
    if not isinstance(block, np.ndarray) or block.min() >= 0 or block.shape[1] >= n_rows:
        return False
    blocks = [matrix.read_rows(rows)[:, :n_columns] for rows in matrix.iter_row_indices()]
    columns = np.vstack(blocks).T.astype(float)
    columns = normalize_rows(columns - columns.mean(axis=1, keepdims=True))
    correlations = (columns @ columns.T)[np.triu_indices(n_columns, 1)]
    return bool(columns.any(axis=1).all() and n_rows * (correlations**2).mean() < 0.01)
