"""Fit a cluster's mean counts as a non-negative combination of other clusters' mean counts.

A droplet that holds two cells has the sum of their counts, and an empty one has a small part of
many cells' counts. So the coefficients add up to about 2 for doublets, to far less than 1 for
ambient RNA or damaged cells, and to about 1 for an intermediate state. A cell type has markers
that no combination explains.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse

MARKER_FOLD_CHANGE = 2
MARKER_Z_SCORE = 3
MIN_SOURCE_FRACTION = 0.03  # of the fitted counts
MAX_SOURCES = 8


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """A fit of one cluster.

    A distance is the triangular discrimination sum((p - q)^2 / (p + q)) / 2 between gene
    fractions, less its sampling noise. It is 0 for equal profiles and 1 for disjoint ones.

    Attributes
    ----------
    profiles
        The gene fractions of each source.
    fractions, depth_ratios
        Per source: its part of the fitted counts, and the cluster's mean depth over its own.
    distance, noise
        Distance to the fitted mixture, and the standard error of a distance.
    nearest, nearest_distance
        The nearest single source and the distance to it.
    marker_fraction
        Fraction of the counts that significantly exceeds `MARKER_FOLD_CHANGE` times the fit.
    """

    profiles: NDArray
    fractions: NDArray
    depth_ratios: NDArray
    distance: float
    noise: float
    nearest: int
    nearest_distance: float
    marker_fraction: float

    @property
    def cell_equivalents(self) -> float:
        """The number of source cells whose counts add up to one cell of the cluster."""
        return float(self.fractions @ self.depth_ratios)

    @property
    def main_sources(self) -> NDArray[np.intp]:
        """The sources with a notable part of the counts, largest first."""
        order = np.argsort(-self.fractions, kind="stable")[:MAX_SOURCES]
        return order[self.fractions[order] >= min(MIN_SOURCE_FRACTION, self.fractions.max())]


def fit_mixture(
    mean: NDArray, variance: NDArray, source_means: NDArray, source_variances: NDArray
) -> MixtureFit:
    """Fit `mean` (genes) to `source_means` (sources x genes), given their sampling variances."""
    depth, source_depths = max(mean.sum(), 1e-9), np.maximum(source_means.sum(axis=1), 1e-9)
    p, p_variance = mean / depth, variance / depth**2
    Q, Q_variance = (
        source_means / source_depths[:, None],
        source_variances / source_depths[:, None] ** 2,
    )
    # About one count of the pool. It bounds the weight of genes that are barely detected.
    pseudocount = max(p_variance.sum(), 1e-9)

    def compute_distance(q: NDArray, q_variance: NDArray) -> NDArray:
        squares = (p - q) ** 2 - p_variance - q_variance
        return (squares / (p + q + 4 * pseudocount)).sum(axis=-1) / 2

    distances = compute_distance(Q, Q_variance)
    q = Q.mean(axis=0)
    for _ in range(3):  # iteratively reweighted least squares
        weighted = Q / (p + q + 4 * pseudocount)
        gram = (weighted @ Q.T).astype(float)
        factor = linalg.cholesky(gram + 1e-5 * (1 + gram.trace()) * np.eye(len(Q)))
        fractions, _ = optimize.nnls(factor, linalg.solve_triangular(factor, weighted @ p, "T"))
        fractions = (fractions / max(fractions.sum(), 1e-9)).astype(Q.dtype)
        q = fractions @ Q
    q_variance = fractions**2 @ Q_variance
    excess = p - MARKER_FOLD_CHANGE * q
    excess_error = np.sqrt(p_variance + MARKER_FOLD_CHANGE**2 * q_variance)
    noise_terms = (p_variance + q_variance) / (p + q + 4 * pseudocount)
    return MixtureFit(
        profiles=Q,
        fractions=fractions,
        depth_ratios=depth / source_depths,
        distance=float(compute_distance(q, q_variance)),
        noise=float(np.sqrt((noise_terms**2).sum() / 2)),
        nearest=int(distances.argmin()),
        nearest_distance=float(distances.min()),
        marker_fraction=float(excess[excess > MARKER_Z_SCORE * excess_error].sum()),
    )


def compute_log_likelihoods(counts: sparse.csr_array, profiles: NDArray) -> NDArray:
    """Return the multinomial log-likelihood of each cell under each row of `profiles`."""
    return counts @ np.log(profiles + 0.01 / profiles.shape[1]).T


def assign_source_pairs(counts: sparse.csr_array, fit: MixtureFit) -> NDArray[np.intp]:
    """Return the two sources of each cell; they are equal where a single source fits it best."""
    sources = fit.main_sources
    pairs = np.array([*zip(sources, sources, strict=True), *combinations(sources, 2)])
    weights = 1 / fit.depth_ratios[pairs]
    weights /= weights.sum(axis=1, keepdims=True)
    profiles = np.einsum("ps,psg->pg", weights, fit.profiles[pairs])
    return pairs[compute_log_likelihoods(counts, profiles).argmax(axis=1)]


def compute_mixed_cell_fraction(counts: sparse.csr_array, fit: MixtureFit) -> float:
    """Return the fraction of cells that the whole mixture fits better than any single source."""
    profiles = np.vstack([fit.profiles[fit.main_sources], fit.fractions @ fit.profiles])
    return float(np.mean(compute_log_likelihoods(counts, profiles).argmax(1) == len(profiles) - 1))
