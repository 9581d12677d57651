"""Co-association, the fraction of partitions that co-cluster two observations, and its CDF.

Kernels compare the label patterns, skipping missing labels, and count pairs for the CDF without
storing them. At 10,000 observations scipy's `pdist` takes three seconds for a dendrogram and over a
second for the CDF, and its time grows quadratically.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Clusterings,
    Codes,
    InputError,
    Seed,
    as_partitions,
    check_limit,
    compile_kernel,
)
from biocv.ensemble._average_linkage import WeightedDendrogram, compute_average_linkage
from biocv.ensemble._label_patterns import (
    MAX_LANDMARKS,
    LabelPatterns,
    as_ensemble,
    divide_by_totals,
)

MAX_MATRIX_OBSERVATIONS = 15_000

MAX_CDF_PARTITIONS = 5000
N_SAMPLED_PAIRS = 250_000
CDF_BOUND_ALPHA = 0.05  # significance level of the error bound on a sampled CDF


def coassociation(partitions: Clusterings) -> NDArray:
    """Return the consensus matrix of Monti et al. (2003), observations x observations.

    An entry is the fraction of the partitions labelling both observations that put them in one
    cluster, and NaN if none labels both. `consensus` and `consensus_cdf` do not build this matrix.

    Parameters
    ----------
    partitions
        Labels as observations x partitions, in any form that `consensus` takes.

    Returns
    -------
    numpy.ndarray
        Observations x observations, of fractions from 0 to 1.

    Examples
    --------
    >>> coassociation([[1, 1], [1, 2], [2, 2]])
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    codes = as_partitions(partitions).codes
    check_limit(
        "Observations in a co-association matrix",
        codes.shape[1],
        MAX_MATRIX_OBSERVATIONS,
        "Pass a sample of the rows, or use consensus or consensus_cdf, which need no such matrix.",
    )
    matrix = np.empty((codes.shape[1],) * 2)
    _fill_coassociation(np.ascontiguousarray(codes), matrix)
    return matrix


def build_coassociation_tree(patterns: LabelPatterns) -> WeightedDendrogram:
    """Cluster `patterns` by average linkage on 1 - co-association, weighted by their counts."""
    matches, trials = np.empty((2, len(patterns), len(patterns)))
    _sum_weighted_pairs(patterns.codes, patterns.weights.astype(np.float64), matches, trials)
    return compute_average_linkage(matches, trials)


def compute_affinity_votes(patterns: LabelPatterns, overlaps: NDArray) -> NDArray:
    """Return the vote matrix whose mean per observation is its co-association with each cluster."""
    return divide_by_totals(overlaps, patterns.sum_per_partition(overlaps))


def compute_confidence(patterns: LabelPatterns, labels: Codes) -> NDArray:
    """Return the mean agreement of the partitions with each pattern's entry in `labels`.

    Agreement is the overlap coefficient of the partition's cluster and the consensus cluster, so it
    is 1 for a partition that is only finer or coarser than the consensus.
    """
    coefficients = compute_overlap_coefficients(patterns, patterns.count_overlaps(labels))
    return np.where(labels >= 0, patterns.average_label_entries(coefficients, labels), 0)


def compute_overlap_coefficients(patterns: LabelPatterns, overlaps: NDArray) -> NDArray:
    """Divide each entry of `overlaps` by the size of the smaller of its two clusters."""
    return divide_by_totals(
        overlaps, np.minimum(patterns.sizes[:, None], patterns.sum_per_partition(overlaps))
    )


@compile_kernel
def _count_matches(codes: Codes, a: int, matches: NDArray, trials: NDArray) -> None:
    """Count the partitions that co-cluster pattern `a` with each pattern, or label both.

    The first count is written into `matches`, the second into `trials`.
    """
    matches[:], trials[:] = 0, 0
    for j in range(len(codes)):
        row, label = codes[j], codes[j, a]
        if label >= 0:
            for b in range(len(matches)):
                matches[b] += row[b] == label
                trials[b] += row[b] >= 0


@compile_kernel
def _sum_weighted_pairs(codes: Codes, weights: NDArray, matches: NDArray, trials: NDArray) -> None:
    n = len(weights)
    row_matches, row_trials = np.empty(n, dtype=np.int32), np.empty(n, dtype=np.int32)
    for a in range(n):
        _count_matches(codes, a, row_matches, row_trials)
        for b in range(n):
            n_pairs = weights[a] * weights[b]
            matches[a, b], trials[a, b] = row_matches[b] * n_pairs, row_trials[b] * n_pairs


@compile_kernel
def _fill_coassociation(codes: Codes, matrix: NDArray) -> None:
    n = len(matrix)
    matches, trials = np.empty(n, np.int32), np.empty(n, np.int32)
    for a in range(n):
        _count_matches(codes, a, matches, trials)
        for b in range(n):
            matrix[a, b] = matches[b] / trials[b]


@dataclass(frozen=True, eq=False)
class ConsensusCdf:
    """The distribution of co-association over the pairs of observations.

    Attributes
    ----------
    cdf
        Each `consensus` value that occurs, and the fraction of pairs at or below it, `cdf`.
    pac, ambiguous
        The proportion of ambiguously clustered pairs, and the bounds of that range.
    area
        The area under the CDF from 0 to 1.
    n_pairs
        The number of pairs counted.
    error
        0 if all pairs were counted. For sampled pairs, `cdf` has at most this absolute error,
        uniformly and with 95% confidence, and so has `pac`.
    """

    cdf: pd.DataFrame
    pac: float
    ambiguous: tuple[float, float]
    area: float
    n_pairs: int
    error: float

    def __repr__(self) -> str:
        pairs = f"{self.n_pairs:,} pairs"
        basis = f"within {self.error:.2g}, from a sample of {pairs}" if self.error else pairs
        return f"ConsensusCdf(PAC {self.pac:.3f}, area {self.area:.3f}; {basis})"


def consensus_cdf(
    partitions: Clusterings, *, ambiguous: tuple[float, float] = (0.1, 0.9), rng: Seed = 0
) -> ConsensusCdf:
    """Compute the consensus CDF (Monti et al. 2003) and PAC (Senbabaoglu et al. 2014).

    All pairs are counted up to 10,000 distinct label patterns, however many observations share
    them. Above that, 250,000 pairs are sampled. Pairs without a partition that labels both are
    excluded.

    Parameters
    ----------
    partitions
        Labels as observations x partitions, in any form that `consensus` takes.
    ambiguous
        PAC is `cdf(upper) - cdf(lower)` for these bounds.
    rng
        The seed for drawing pairs.

    Returns
    -------
    ConsensusCdf
        The curve `cdf`, the `area` under it, and `pac`, the fraction of ambiguous pairs, where
        lower is better.

    Examples
    --------
    >>> consensus_cdf([[1, 1], [1, 1], [1, 2], [2, 2]])
    ConsensusCdf(PAC 0.500, area 0.583; 6 pairs)
    """
    if np.shape(ambiguous) != (2,) or not 0 <= ambiguous[0] < ambiguous[1] <= 1:
        raise InputError(
            f"`ambiguous` is {ambiguous!r}; expected (lower, upper) with 0 <= lower < upper <= 1."
        )
    ensemble = as_ensemble(partitions)
    patterns, codes = ensemble.patterns, ensemble.patterns.codes
    check_limit("Partitions in a CDF", len(codes), MAX_CDF_PARTITIONS, "Pass a sample of them.")
    counts = np.zeros((len(codes) + 1,) * 2, dtype=np.int64)
    is_sampled = len(patterns) > MAX_LANDMARKS
    if is_sampled:
        labelled = ensemble.pattern_indices[ensemble.pattern_indices >= 0]
        # An offset of at least 1 pairs no observation with itself.
        first, offset = np.random.default_rng(rng).integers(
            [[0], [1]], len(labelled), (2, N_SAMPLED_PAIRS)
        )
        second = (first + offset) % len(labelled)
        _count_sampled_pairs(
            codes, labelled[first].astype(np.uint32), labelled[second].astype(np.uint32), counts
        )
    else:
        _count_all_pairs(codes, patterns.weights, counts)
    counts[:, 0] = 0  # the pairs that no partition labels
    matches, trials = counts.nonzero()
    if len(matches) == 0:
        raise InputError(
            "`partitions` has no partition that labels 2 or more observations, so there are no "
            "pairs."
        )
    pairs = pd.Series(counts[matches, trials]).groupby(matches / trials).sum()
    values, probabilities = pairs.index.to_numpy(), pairs.to_numpy() / pairs.sum()
    return ConsensusCdf(
        cdf=pd.DataFrame({"consensus": values, "cdf": pairs.to_numpy().cumsum() / pairs.sum()}),
        pac=float(probabilities[(values > ambiguous[0]) & (values <= ambiguous[1])].sum()),
        ambiguous=ambiguous,
        area=float(1 - values @ probabilities),
        n_pairs=int(pairs.sum()),
        # The Dvoretzky-Kiefer-Wolfowitz bound, doubled because PAC is a difference.
        error=float(2 * np.sqrt(np.log(2 / CDF_BOUND_ALPHA) / (2 * pairs.sum())))
        if is_sampled
        else 0.0,
    )


@compile_kernel
def _count_all_pairs(codes: Codes, weights: NDArray, counts: NDArray) -> None:
    matches, trials = np.empty(len(weights), np.int32), np.empty(len(weights), np.int32)
    for a in range(len(weights)):
        _count_matches(codes, a, matches[: a + 1], trials[: a + 1])
        counts[matches[a], trials[a]] += weights[a] * (weights[a] - 1) // 2
        for b in range(a):
            counts[matches[b], trials[b]] += weights[a] * weights[b]


@compile_kernel
def _count_sampled_pairs(codes: Codes, first: NDArray, second: NDArray, counts: NDArray) -> None:
    matches, trials = np.zeros(len(first), np.int32), np.zeros(len(first), np.int32)
    for row in codes:
        for pair in range(len(first)):
            a, b = row[first[pair]], row[second[pair]]
            matches[pair] += (a == b) & (a >= 0)
            trials[pair] += (a >= 0) & (b >= 0)
    for pair in range(len(first)):
        counts[matches[pair], trials[pair]] += 1
