"""Tests for data with few features, or with only an embedding.

Principal components are uncorrelated by construction, and two clusters may differ in a single
coordinate, so a split-half test alone would miss them. The null hypothesis here is independent,
unimodal coordinates, or their principal components. It includes every Gaussian, and uniform, skewed
or heavy-tailed noise.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from biocv.core import compute_leading_eigenpairs, compute_squared_distances
from biocv.significance._density_gap_test import compute_flatness_p_value

N_STRUCTURE_TESTS = 3  # for the Bonferroni correction
MAX_TESTED_COORDINATES = 10
MIN_OBSERVATIONS_PER_COORDINATE = 10
ICA_ITERATIONS = 30
MIN_SOURCE_SKEWNESS = 0.25  # of three quarters of the sources; an exponential has 2
UNMIXING_VARIANCE_INFLATION = 1.3
N_DIP_BINS, BINS_PER_WINDOW = 20, 3
# A window is compared with the highest windows on both of its sides. This effective number of
# comparisons holds the level on a uniform distribution, the least favourable unimodal one.
EFFECTIVE_DIP_TESTS = 30
N_COHERENCE_NEIGHBORS = 5
COHERENCE_ALPHA = 0.005


def compute_structure_p_value(
    X: NDArray, *, check_skewed_sources: bool = True, alpha: float = 0
) -> float:
    """Test `X` for a dip, a flat axis of correlated coordinates, or nonlinear dependence.

    `check_skewed_sources` also rules out rotated skewed noise, which takes longer. If the
    dependence is significant at `alpha`, the other tests are skipped and p is an upper bound.
    """
    X = X - X.mean(axis=0)
    variances = X.var(axis=0)
    if not variances.any():
        return 1.0
    n_coordinates = np.clip(len(X) // MIN_OBSERVATIONS_PER_COORDINATE, 2, MAX_TESTED_COORDINATES)
    columns = np.argsort(-variances, kind="stable")[:n_coordinates]
    sums_of_squares, axes = compute_leading_eigenpairs(X.T @ X, n_coordinates)
    bases = (
        X[:, columns[variances[columns] > 0]],
        _rotate_to_independent_components(X @ axes / np.sqrt(sums_of_squares / len(X))),
    )
    dependence_p = max(map(_compute_rank_dependence_p_value, bases))
    if check_skewed_sources:
        dependence_p = max(dependence_p, _compute_skewed_sources_p_value(X))
    if N_STRUCTURE_TESTS * dependence_p <= alpha:
        return N_STRUCTURE_TESTS * dependence_p
    dip_p = compute_dip_p_value(np.hstack(bases))
    # Two overlapping clusters, or a straight trajectory, that several coordinates confirm.
    flat_axis_p = max(
        compute_flatness_p_value(X @ axes[:, 0]), _compute_correlation_p_value(bases[0])
    )
    return min(N_STRUCTURE_TESTS * min(dependence_p, dip_p, flat_axis_p), 1.0)


def compute_dip_p_value(values: NDArray) -> float:
    """Test `values` for a local minimum of their density, of any depth, by binomial tests.

    For a matrix, test each column, with a Bonferroni correction.
    """
    columns = np.sort(np.atleast_2d(values.T), axis=1)
    low, high = np.quantile(columns, [0.01, 0.99], axis=1)
    is_variable = high - low > 1e-9 * np.maximum(np.abs(low), np.abs(high))
    edges = np.linspace(low, high, N_DIP_BINS + 1, axis=1)
    edges[:, -1] = np.nextafter(high, np.inf)  # the last bin includes its right edge
    cumulative = np.array(list(map(np.searchsorted, columns, edges, strict=True)))[is_variable]
    counts = cumulative[:, BINS_PER_WINDOW:] - cumulative[:, :-BINS_PER_WINDOW]
    left_modes, right_modes = (np.maximum.accumulate(c, axis=1) for c in (counts, counts[:, ::-1]))
    modes = np.minimum(left_modes, right_modes[:, ::-1])
    p = special.bdtr(counts, counts + modes, 0.5).min(initial=1)
    return min(EFFECTIVE_DIP_TESTS * len(columns) * float(p), 1.0)


def _rotate_to_independent_components(whitened: NDArray) -> NDArray:
    """Run symmetric FastICA (Hyvarinen 1999) for a fixed number of iterations.

    scikit-learn's version would add a second of import time, and warns on Gaussian input.
    """
    whitened, rotation = whitened.astype(np.float32), np.eye(whitened.shape[1], dtype=np.float32)
    for _ in range(ICA_ITERATIONS):
        contrast = np.tanh(whitened @ rotation)
        slopes = len(whitened) - np.einsum("ij,ij->j", contrast, contrast)
        left, _, right = np.linalg.svd(whitened.T @ contrast - rotation * slopes)
        rotation = left @ right
    return whitened @ rotation


def _compute_skewed_sources_p_value(centred: NDArray) -> float:
    """Test the cross-moments that remain after unmixing by skewness; 0 if the skewness is low.

    Ranks are too sensitive here: near the hard edge of a skewed distribution, the small error of
    any unmixing makes them dependent.
    """
    n = len(centred)
    sums_of_squares, axes = compute_leading_eigenpairs(
        centred.T @ centred, max(n // MIN_OBSERVATIONS_PER_COORDINATE, 2)
    )
    sources = whitened = centred @ axes / np.sqrt(sums_of_squares / n)
    for _ in range(ICA_ITERATIONS // 2):
        left, _, right = np.linalg.svd(whitened.T @ sources**2)
        sources = whitened @ left @ right
    d = sources.shape[1]
    if d < 2 or np.quantile((sources * sources * sources).mean(axis=0), 0.25) < MIN_SOURCE_SKEWNESS:
        return 0.0
    magnitudes = np.abs(sources) - np.abs(sources).mean(axis=0)
    squared_z = (sources.T @ magnitudes) ** 2 / ((sources**2).T @ magnitudes**2 + 1e-12)
    statistic = squared_z[~np.eye(d, dtype=bool)].sum() / UNMIXING_VARIANCE_INFLATION
    return float(special.chdtrc(d * (d - 1), statistic))


def _compute_correlation_p_value(centred: NDArray) -> float:
    """Test that the columns are uncorrelated, by the sum of their squared correlations."""
    n, d = centred.shape
    if d < 2:
        return 1.0
    correlations = np.corrcoef(centred.T)[np.triu_indices(d, 1)]
    return float(special.chdtrc(len(correlations), (n - 1) * (correlations**2).sum()))


def _compute_rank_dependence_p_value(X: NDArray) -> float:
    """Test whether any coordinate's normal score correlates with another's, or its magnitude."""
    n, d = X.shape
    if d < 2:
        return 1.0
    scores = np.empty((n, d))
    for j, column in enumerate(X.T):  # tied values share their mean rank
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        scores[:, j] = special.ndtri((counts.cumsum() - counts / 2) / n)[inverse]
    both = np.hstack([scores, np.abs(scores)])
    both -= both.mean(axis=0)
    both /= np.maximum(np.linalg.norm(both, axis=0), 1e-12)
    squares = (both[:, :d].T @ both) ** 2
    off_diagonal = ~np.eye(d, dtype=bool)
    statistic = squares[:, :d][off_diagonal].sum() / 2 + squares[:, d:][off_diagonal].sum()
    return float(special.chdtrc(1.5 * d * (d - 1), (n - 1) * statistic))


def is_coherent_cluster(members: NDArray, others: NDArray) -> bool:
    """Test that the rows `members` are not a random sample of the same distribution as `others`.

    They must differ in their mean, or be each other's nearest neighbours more than by chance.
    """
    X = np.vstack([members, others]).astype(float)
    X -= X.mean(axis=0)
    is_member = np.arange(len(X)) < len(members)
    centred = is_member - is_member.mean()
    # With all of the variance in one direction this is chi-square; with more, its tail is lighter.
    statistic = ((centred @ X) ** 2).sum() / (centred.var() * (X**2).sum() or np.inf)
    if special.chdtrc(1, statistic) < COHERENCE_ALPHA:
        return True
    distances = compute_squared_distances(X, X)
    np.fill_diagonal(distances, np.inf)
    k = min(N_COHERENCE_NEIGHBORS, len(X) - 2)
    purity = is_member[np.argpartition(distances, k, axis=1)[:, :k]].mean(axis=1)
    correlation = centred @ purity / (len(X) * centred.std() * purity.std() or np.inf)
    # Mutual neighbours count twice, which at most doubles the variance.
    return bool(special.ndtr(-correlation * np.sqrt(len(X) / 2)) < COHERENCE_ALPHA)
