"""Pair-counting measures for overlapping sets: the omega index and biological homogeneity.

Both count pairs of observations by the number of sets that they share, once per permutation. The
equivalent sparse product is an n x n matrix, so numba kernels count instead: with bitsets (64 pairs
per machine word) against a partition, and row by row between two families of sets.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    Clustering,
    Grouping,
    InputError,
    Labels,
    align_observations,
    argsort_codes,
    check_limit,
    compile_kernel,
)
from biocv.metrics._agreement import adjusted_rand_score
from biocv.metrics._group_overlaps import FloatArray, RowIndices, align_groupings, compute_overlaps

CountArray = NDArray[np.int64]

MAX_PAIR_OPERATIONS = 100_000_000_000
BITS_PER_BLOCK = 256  # one bit per observation, in four 64-bit words


def check_binary_memberships(measure: str, *groupings: Grouping) -> None:
    """Raise `InputError` if any of `groupings` is soft."""
    if any(grouping.kind == "soft" for grouping in groupings):
        raise InputError(
            f"`{measure}` requires memberships of 0 or 1, but a grouping is soft. Use "
            "`mallows` or `matching`."
        )


class SetPairCounter:
    """Counts the pairs of observations that share a set of a binary grouping."""

    def __init__(self, sets: Grouping) -> None:
        self.sets = sets

    def estimate_operations(self, sizes: NDArray) -> float:
        """Estimate the operation count of `count_within_clusters` for clusters of `sizes`."""
        operations_per_row = self.sets.matrix.nnz / self.sets.n_objects + 2
        return float(operations_per_row * (sizes @ (sizes / BITS_PER_BLOCK + 2)))

    def count_within_clusters(self, codes: NDArray[np.integer], k: int) -> CountArray:
        """Count per cluster the annotated observations, and pairs sharing >= 1 and >= 2 sets."""
        sizes = np.bincount(codes, minlength=k)
        check_limit(
            "Operations on pairs of observations",
            self.estimate_operations(sizes),
            MAX_PAIR_OPERATIONS,
            "Use `mallows`.",
        )
        members = argsort_codes(codes, k)
        matrix = self.sets.matrix
        return _count_pairs_in_clusters(
            members, sizes, matrix.indptr, matrix.indices, self.sets.n_groups
        )

    @cached_property
    def total_counts(self) -> CountArray:
        """The result of `count_within_clusters` with all observations in one cluster."""
        return self.count_within_clusters(np.zeros(self.sets.n_objects, dtype=np.intp), 1)[:, 0]


@compile_kernel
def _count_pairs_in_clusters(
    members: RowIndices, sizes: RowIndices, starts: NDArray, sets: NDArray, n_sets: int
) -> CountArray:
    counts = np.zeros((3, len(sizes)), dtype=np.int64)
    bits = np.zeros((n_sets, 4), dtype=np.uint64)  # each set's members in one block of the cluster
    end = 0
    for c in range(len(sizes)):
        end += sizes[c]
        for block_start in range(end - sizes[c], end, BITS_PER_BLOCK):
            bits[:] = 0
            for position in range(block_start, end):
                first, last = (
                    np.uint64(starts[members[position]]),
                    np.uint64(starts[members[position] + 1]),
                )
                # Unrolled, so the masks for >= 1 (o) and >= 2 (t) shared sets stay in registers.
                o0 = o1 = o2 = o3 = t0 = t1 = t2 = t3 = np.uint64(0)
                for p in range(first, last):
                    s = np.uint64(sets[p])
                    b0, b1, b2, b3 = bits[s, 0], bits[s, 1], bits[s, 2], bits[s, 3]
                    t0, t1, t2, t3 = t0 | o0 & b0, t1 | o1 & b1, t2 | o2 & b2, t3 | o3 & b3
                    o0, o1, o2, o3 = o0 | b0, o1 | b1, o2 | b2, o3 | b3
                counts[1, c] += (
                    _count_set_bits(o0)
                    + _count_set_bits(o1)
                    + _count_set_bits(o2)
                    + _count_set_bits(o3)
                )
                counts[2, c] += (
                    _count_set_bits(t0)
                    + _count_set_bits(t1)
                    + _count_set_bits(t2)
                    + _count_set_bits(t3)
                )
                if position - block_start < BITS_PER_BLOCK:
                    counts[0, c] += last > first
                    word, bit = divmod(np.uint64(position - block_start), np.uint64(64))
                    for p in range(first, last):
                        bits[np.uint64(sets[p]), word] |= np.uint64(1) << bit
    return counts


@compile_kernel
def _count_set_bits(word: np.uint64) -> int:
    """Count set bits with the loop that LLVM compiles to a single popcount instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


def omega_index(a: Clustering, b: Clustering) -> float:
    """Return the omega index: the adjusted Rand index generalised to overlapping groupings.

    It is the chance-corrected fraction of pairs that share the same number of groups in `a` and in
    `b` (Collins and Dent 1988). For partitions it equals the adjusted Rand index.

    Returns
    -------
    float
        About 0 for independent groupings, and 1 where every pair shares the same number of groups
        in both.

    Examples
    --------
    >>> round(omega_index(list("111222"), {"x": [0, 1, 2, 3], "y": [3, 4, 5]}), 4)
    0.6154
    """
    a, b = align_observations(a, b)
    check_binary_memberships("omega_index", a, b)
    if a.kind == b.kind == "hard":
        return adjusted_rand_score(a, b)
    a, b = (b, a) if b.kind == "hard" else (a, b)
    if a.kind == "hard":
        pair_counter = SetPairCounter(b)
        return compute_partition_omega(
            a.sizes,
            pair_counter.count_within_clusters(a.codes, a.n_groups),
            pair_counter.total_counts,
        )
    return compute_overlapping_omega(a, b, np.arange(a.n_objects))


def compute_partition_omega(
    sizes: NDArray, within_counts: CountArray, total_counts: CountArray
) -> float:
    """Compute omega from `SetPairCounter` counts; a pair shares 0 or 1 clusters of a partition."""
    n_pairs = math.comb(int(sizes.sum()), 2)
    n_coclustered = int(sizes @ (sizes - 1)) // 2
    _, n_sharing, n_sharing_multiple = within_counts.sum(axis=1).tolist()
    _, total_sharing, total_multiple = total_counts.tolist()
    n_concordant = (
        (n_pairs - n_coclustered) - (total_sharing - n_sharing) + (n_sharing - n_sharing_multiple)
    )
    expected_numerator = (n_pairs - n_coclustered) * (n_pairs - total_sharing) + n_coclustered * (
        total_sharing - total_multiple
    )
    return _compute_omega_from_counts(n_concordant, expected_numerator, n_pairs)


def estimate_omega_operations(a: Grouping, b: Grouping) -> float:
    """Estimate the operation count of `compute_overlapping_omega`."""
    return float(a.n_objects**2 + a.sizes @ a.sizes + b.sizes @ b.sizes) / 2


def compute_overlapping_omega(a: Grouping, b: Grouping, rows_a: RowIndices) -> float:
    """Compute omega with the observations of `a` in the order `rows_a`."""
    check_limit(
        "Operations on pairs of observations",
        estimate_omega_operations(a, b),
        MAX_PAIR_OPERATIONS,
        "Use `overlapping_nmi`.",
    )
    sides = []
    for rows in (a.matrix[rows_a], b.matrix):
        columns = rows.tocsc()
        sides.append((rows.indptr, rows.indices, columns.indptr, columns.indices))
    table_shape = [int(np.diff(side[0]).max()) + 1 for side in sides]
    table = np.zeros(table_shape, dtype=np.int64)
    _count_pairs_by_shared_groups(sides[0], sides[1], table)
    margins = zip(table.sum(axis=1).tolist(), table.sum(axis=0).tolist(), strict=False)
    return _compute_omega_from_counts(
        int(table.trace()), sum(x * y for x, y in margins), int(table.sum())
    )


def _compute_omega_from_counts(n_concordant: int, expected_numerator: int, n_pairs: int) -> float:
    return (
        1.0
        if n_concordant == n_pairs
        else (n_concordant * n_pairs - expected_numerator)
        / (n_pairs * n_pairs - expected_numerator)
    )


@compile_kernel
def _count_pairs_by_shared_groups(
    a: tuple[NDArray, ...], b: tuple[NDArray, ...], table: CountArray
) -> None:
    """Count the pairs that share i groups in `a` and j in `b`."""
    n = len(a[0]) - 1
    shared_in_a, shared_in_b = np.zeros(n, dtype=np.int32), np.zeros(n, dtype=np.int32)
    for i in range(n):
        _count_shared_groups(a, i, shared_in_a)
        _count_shared_groups(b, i, shared_in_b)
        for j in range(i):
            table[shared_in_a[j], shared_in_b[j]] += 1
        shared_in_a[:i], shared_in_b[:i] = 0, 0


@compile_kernel
def _count_shared_groups(side: tuple[NDArray, ...], i: int, counts: NDArray[np.int32]) -> None:
    row_starts, groups, group_starts, members = side
    for group in groups[row_starts[i] : row_starts[i + 1]]:
        for j in members[group_starts[group] : group_starts[group + 1]]:
            if j == i:
                break
            counts[j] += 1


def biological_homogeneity(labels: Labels, reference: Clustering) -> float:
    """Return the biological homogeneity index, BHI (Datta and Datta 2006).

    It is the mean over clusters of the fraction of annotated pairs that share a class, and equals
    `clValid::BHI`. A cluster with fewer than two annotated observations scores 0. Large classes
    inflate it for any clustering, so assess it with `permutation_test`.

    Parameters
    ----------
    labels
        A partition.
    reference
        Hard or overlapping classes.

    Returns
    -------
    float
        From 0 to 1, where any two annotated members of a cluster share a class.

    Examples
    --------
    >>> biological_homogeneity([1, 1, 2, 2], {"S": [0, 1, 2], "M": [3]})
    0.5
    """
    a, b = align_groupings(labels, reference)
    check_binary_memberships("biological_homogeneity", b)
    codes = a.codes
    if b.kind == "hard":
        return compute_homogeneity(count_pairs_from_table(compute_overlaps(a, b).table))
    return compute_homogeneity(SetPairCounter(b).count_within_clusters(codes, a.n_groups))


def count_pairs_from_table(table: FloatArray) -> NDArray:
    """Derive the input of `compute_homogeneity` from the contingency table of two partitions."""
    sizes = table.sum(axis=1)
    return np.array([sizes, (np.einsum("ij,ij->i", table, table) - sizes) / 2])


def compute_homogeneity(counts: CountArray) -> float:
    """Compute BHI from per-cluster counts of annotated observations and class-sharing pairs."""
    n_annotated, n_sharing_pairs = counts[:2]
    return float(np.mean(2 * n_sharing_pairs / np.maximum(n_annotated * (n_annotated - 1), 1)))
