"""Overlaps between the groups of two groupings, and the L1 costs derived from them.

The sums are numba kernels: no sparse product computes minima, and a permutation test builds the
table a thousand times without copying the permuted rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    Clustering,
    Grouping,
    InputError,
    align_observations,
    check_limit,
    compile_kernel,
    compute_jaccard_index,
)

FloatArray = NDArray[np.float64]
RowIndices = NDArray[np.intp]

MAX_GROUP_PAIRS = 50_000_000
MIN_SPARSE_GROUPS, MAX_SPARSE_DENSITY = 300, 0.25


@dataclass(frozen=True, eq=False)
class GroupOverlaps:
    """Group overlaps: `table[j, k]` sums min(a_ij, b_ik), the intersection size for sets."""

    table: FloatArray
    sizes_a: FloatArray
    sizes_b: FloatArray
    n: int

    @cached_property
    def cost(self) -> FloatArray:
        """The L1 distance between membership columns, since |x - y| = x + y - 2 min(x, y)."""
        cost = self.table * -2
        cost += self.sizes_a[:, None]
        cost += self.sizes_b
        return cost.clip(min=0, out=cost)  # rounding can make soft costs slightly negative

    @cached_property
    def sparse_table(self) -> sparse.coo_array:
        """The nonzero overlaps."""
        rows, columns = np.divmod(np.flatnonzero(self.table != 0), self.table.shape[1])
        return sparse.coo_array((self.table[rows, columns], (rows, columns)), self.table.shape)

    @property
    def is_large_and_sparse(self) -> bool:
        """Whether the flow problems are solved faster on `sparse_table`."""
        is_large = min(self.table.shape) >= MIN_SPARSE_GROUPS
        return is_large and self.sparse_table.nnz < MAX_SPARSE_DENSITY * self.table.size

    @cached_property
    def jaccard(self) -> FloatArray:
        """The Jaccard index of each pair of groups."""
        return compute_jaccard_index(self.table, self.sizes_a[:, None], self.sizes_b)

    def compute_mean_best_jaccard(self, axis: int) -> float:
        """Average the maximum Jaccard index per group of b (axis 0) or a (Saelens et al. 2018)."""
        sizes = self.sizes_b if axis == 0 else self.sizes_a
        return float(self.jaccard.max(axis=axis)[sizes > 0].mean())


def align_groupings(a: Clustering, b: Clustering) -> tuple[Grouping, Grouping]:
    """Align `a` and `b`, and check that their table of overlaps is within the size limit."""
    a, b = align_observations(a, b)
    if not (a.n_groups and b.n_groups):
        raise InputError("One grouping has no group with a member among the shared observations.")
    check_limit("Pairs of groups", a.n_groups * b.n_groups, MAX_GROUP_PAIRS, "Use fewer groups.")
    return a, b


def compute_overlaps(a: Grouping, b: Grouping) -> GroupOverlaps:
    """Compute the overlaps of two aligned groupings."""
    all_rows = np.arange(a.n_objects)
    sizes_a, sizes_b = a.sizes.astype(np.float64), b.sizes.astype(np.float64)
    return GroupOverlaps(
        compute_overlap_table(a, b, all_rows, all_rows), sizes_a, sizes_b, a.n_objects
    )


def compute_overlap_table(
    a: Grouping, b: Grouping, rows_a: RowIndices, rows_b: RowIndices
) -> FloatArray:
    """Compute `GroupOverlaps.table`, pairing row `rows_a[i]` of `a` with `rows_b[i]` of `b`."""
    x, y, table = a.matrix, b.matrix, np.zeros((a.n_groups, b.n_groups))
    _add_minima((x.indptr, x.indices, x.data), (y.indptr, y.indices, y.data), rows_a, rows_b, table)
    return table


def compute_sample_overlaps(
    a: Grouping, b: Grouping, rows_a: RowIndices, rows_b: RowIndices
) -> GroupOverlaps:
    """Compute the overlaps of row samples, which may have duplicates. Empty groups are kept."""
    sizes_a, sizes_b = (
        _sum_rows((x.indptr, x.indices, x.data), rows, x.shape[1])
        for x, rows in ((a.matrix, rows_a), (b.matrix, rows_b))
    )
    return GroupOverlaps(compute_overlap_table(a, b, rows_a, rows_b), sizes_a, sizes_b, len(rows_a))


@compile_kernel
def _sum_rows(matrix: tuple[NDArray, ...], rows: RowIndices, n_groups: int) -> FloatArray:
    (starts, groups, memberships), sums = matrix, np.zeros(n_groups)
    for i in rows:
        for p in range(starts[i], starts[i + 1]):
            sums[groups[p]] += memberships[p]
    return sums


@compile_kernel
def _add_minima(
    a: tuple[NDArray, ...],
    b: tuple[NDArray, ...],
    rows_a: RowIndices,
    rows_b: RowIndices,
    table: FloatArray,
) -> None:
    (starts_a, groups_a, memberships_a), (starts_b, groups_b, memberships_b) = a, b
    for position in range(len(rows_a)):
        i, j = rows_a[position], rows_b[position]
        for p in range(starts_a[i], starts_a[i + 1]):
            # Unsigned indices avoid numba's negative-index wraparound check.
            group, membership = np.uint64(groups_a[p]), memberships_a[p]
            for q in range(np.uint64(starts_b[j]), np.uint64(starts_b[j + 1])):
                table[group, np.uint64(groups_b[q])] += min(membership, memberships_b[q])
