"""Measures of two partitions, each a function of their contingency table.

The expected mutual information is a numba kernel: scikit-learn takes two seconds for a million
observations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from biocv import solvers
from biocv.core import Codes, check_choice, compile_kernel, compute_contingency_table

CountArray = NDArray[np.int64]
RowIndices = NDArray[np.intp]

MAX_DENSE_TABLE_SIZE = 100_000  # entries
AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda x, y: (x + y) / 2,
    "geometric": lambda x, y: math.sqrt(x * y),
    "min": min,
    "max": max,
}


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """A sparse (COO) contingency table, with at most one entry per observation."""

    rows: RowIndices
    columns: RowIndices
    counts: CountArray

    @classmethod
    def from_dense(cls, table: ArrayLike) -> ContingencyTable:
        """Build the table from the non-zero entries of a count matrix."""
        dense = np.asarray(table)
        nonzero_indices = (dense.ravel() != 0).nonzero()[0]
        rows, columns = np.divmod(nonzero_indices, dense.shape[1])
        return cls(rows, columns, dense.take(nonzero_indices).astype(np.int64))

    @classmethod
    def from_codes(cls, a: NDArray[np.integer], b: NDArray[np.integer]) -> ContingencyTable:
        """Count the pairs of codes, skipping -1."""
        k, m = int(a.max()) + 1, int(b.max()) + 1
        if k * m <= max(MAX_DENSE_TABLE_SIZE, 2 * len(a)):
            return cls.from_dense(compute_contingency_table(a, b))
        entries, counts = np.unique(
            (a.astype(np.int64) * m + b)[(a >= 0) & (b >= 0)], return_counts=True
        )
        return cls(entries // m, entries % m, counts)

    @cached_property
    def n(self) -> int:
        """The number of observations."""
        return int(self.counts.sum())

    @cached_property
    def sizes(self) -> tuple[CountArray, CountArray]:
        """The sizes of the non-empty clusters of each partition."""
        a, b = (np.bincount(side, self.counts) for side in (self.rows, self.columns))
        return a[a > 0].astype(np.int64), b[b > 0].astype(np.int64)

    @property
    def is_identical(self) -> bool:
        """Whether the partitions are equal up to relabelling."""
        n_both, a, b, _ = self.pair_counts
        return n_both == a == b

    @cached_property
    def pair_counts(self) -> tuple[int, int, int, int]:
        """Pairs co-clustered in both, the first and the second partition; all pairs. Exact."""
        n_both, a, b = (int(sizes @ (sizes - 1)) // 2 for sizes in (self.counts, *self.sizes))
        return n_both, a, b, math.comb(self.n, 2)

    @cached_property
    def entropies(self) -> tuple[float, float, float]:
        """The entropy of each side and their mutual information, in nats."""
        probabilities = (x / self.n for x in (self.counts, *self.sizes))
        joint, a, b = (-float(p @ np.log(p)) for p in probabilities)
        return a, b, min(max(a + b - joint, 0.0), a, b)

    def compute_rand(self) -> float:
        """Return the fraction of pairs on which the partitions agree."""
        n_both, a, b, n_pairs = self.pair_counts
        return 1.0 if self.is_identical else (n_pairs + 2 * n_both - a - b) / n_pairs

    def compute_adjusted_rand(self) -> float:
        """Return the Rand index corrected for chance."""
        n_both, a, b, n_pairs = self.pair_counts
        return (
            1.0
            if self.is_identical
            else 2 * (n_both * n_pairs - a * b) / ((a + b) * n_pairs - 2 * a * b)
        )

    def compute_jaccard(self) -> float:
        """Return the Jaccard index of the two sets of co-clustered pairs."""
        n_both, a, b, _ = self.pair_counts
        return 1.0 if self.is_identical else n_both / (a + b - n_both)

    def compute_fowlkes_mallows(self) -> float:
        """Return the geometric mean of the pairs' precision and recall."""
        n_both, a, b, _ = self.pair_counts
        return n_both / math.sqrt(a * b) if n_both else float(self.is_identical)

    def compute_nmi(self, average: str = "arithmetic") -> float:
        """Return the mutual information divided by an `average` of the entropies."""
        return self._normalize_information(0, average)

    def compute_ami(self, average: str = "arithmetic") -> float:
        """Return the normalised mutual information corrected for chance."""
        a, b = (_pack_size_counts(sizes) for sizes in self.sizes)
        return self._normalize_information(_get_cached_expected_information(a, b), average)

    def _normalize_information(self, expected: float, average: str) -> float:
        check_choice("average", average, AVERAGES)
        a, b, mutual_information = self.entropies
        if self.is_identical:
            return 1.0
        denominator = AVERAGES[average](a, b) - expected
        return (mutual_information - expected) / denominator if denominator > 1e-13 else 0.0

    def compute_variation_of_information(self) -> float:
        """Return H(a|b) + H(b|a)."""
        a, b, mutual_information = self.entropies
        return 0.0 if self.is_identical else a + b - 2 * mutual_information

    def compute_van_dongen(self) -> float:
        """Return the fraction of observations outside their cluster's best match, both ways."""
        n_matched = 0
        for side in (self.rows, self.columns):
            largest = np.zeros(side.max() + 1, dtype=np.int64)
            np.maximum.at(largest, side, self.counts)
            n_matched += int(largest.sum())
        return (2 * self.n - n_matched) / (2 * self.n)

    def compute_error_rate(self) -> float:
        """Return the misclassification rate under the optimal one-to-one matching."""
        shape = (int(self.rows.max()) + 1, int(self.columns.max()) + 1)
        if shape[0] * shape[1] <= MAX_DENSE_TABLE_SIZE:
            dense = np.zeros(shape)
            dense[self.rows, self.columns] = self.counts
            n_matched = -solvers.assignment(-dense, solver="scipy").value
        else:
            entries = sparse.coo_array((self.counts, (self.rows, self.columns)))
            n_matched = solvers.heaviest_matching(entries)
        return (self.n - n_matched) / self.n


def compute_ari_from_codes(a: Codes, b: Codes) -> float:
    """Return the adjusted Rand index of the observations labelled in both partitions."""
    return ContingencyTable.from_codes(a, b).compute_adjusted_rand()


def _pack_size_counts(sizes: CountArray) -> bytes:
    """Pack each distinct size with its number of clusters, as a key for the cache."""
    return np.array(np.unique(sizes, return_counts=True), dtype=np.int64).tobytes()


@lru_cache(maxsize=8)  # every permutation of a pair of partitions has the same value
def _get_cached_expected_information(a: bytes, b: bytes) -> float:
    return _compute_expected_information(
        *(np.frombuffer(x, np.int64).reshape(2, -1) for x in (a, b))
    )


@compile_kernel
def _compute_expected_information(size_counts_a: CountArray, size_counts_b: CountArray) -> float:
    """Compute the expected mutual information under the hypergeometric model (Vinh et al. 2010).

    Each entry's distribution is summed outward from its mode, until the terms are too small to
    change a float64 sum.
    """
    n = (size_counts_a[0] * size_counts_a[1]).sum()
    total = 0.0
    for i in range(size_counts_a.shape[1]):
        for j in range(size_counts_b.shape[1]):
            a, b = float(size_counts_a[0, i]), float(size_counts_b[0, j])
            mode = (a + 1) * (b + 1) // (n + 2)
            mass, terms = 1.0, mode * math.log(mode * n / (a * b)) if mode else 0.0
            for step in (1, -1):
                x, p = mode, 1.0
                while p > 1e-25:
                    if step == 1:
                        p *= (a - x) * (b - x) / ((x + 1) * (n - a - b + x + 1))
                    else:
                        p *= x * (n - a - b + x) / ((a - x + 1) * (b - x + 1))
                    x += step
                    mass += p
                    terms += p * x * math.log(x * n / (a * b)) if x > 0 else 0.0
            total += size_counts_a[1, i] * size_counts_b[1, j] * terms / mass
    return total / n


PARTITION_MEASURES: dict[str, Callable[[ContingencyTable], float]] = {
    "rand": ContingencyTable.compute_rand,
    "adjusted_rand": ContingencyTable.compute_adjusted_rand,
    "jaccard": ContingencyTable.compute_jaccard,
    "fowlkes_mallows": ContingencyTable.compute_fowlkes_mallows,
    "nmi": ContingencyTable.compute_nmi,
    "ami": ContingencyTable.compute_ami,
    "variation_of_information": ContingencyTable.compute_variation_of_information,
    "van_dongen": ContingencyTable.compute_van_dongen,
    "error_rate": ContingencyTable.compute_error_rate,
}
PARTITION_DISTANCES = ("variation_of_information", "van_dongen", "error_rate")
