"""The contingency table of two partitions, and the Jaccard index.

Counting is a numba kernel because `validate` builds hundreds of tables: at a million cells,
`np.bincount` on combined codes would add seconds.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core._errors import check_limit
from biocv.core._jit import compile_kernel

MAX_TABLE_ENTRIES = 200_000_000


def compute_contingency_table(a: NDArray[np.integer], b: NDArray[np.integer]) -> NDArray[np.int64]:
    """Count the observations in each pair of clusters, skipping code -1 in `a` or `b`.

    >>> compute_contingency_table(np.array([0, 0, 1, -1]), np.array([0, 1, 1, 1])).tolist()
    [[1, 1], [0, 1]]
    """
    shape = (int(a.max(initial=-1)) + 1, int(b.max(initial=-1)) + 1)
    check_limit(
        "Pairs of clusters", shape[0] * shape[1], MAX_TABLE_ENTRIES, "Use coarser clusterings."
    )
    table = np.zeros(shape, dtype=np.int64)
    _count_pairs(a, b, table)
    return table


def compute_jaccard_index(intersection: NDArray, sizes_a: NDArray, sizes_b: NDArray) -> NDArray:
    """Divide the intersection size of two groups by their union size; 0 if both are empty.

    A group's *recovery* in another clustering is its maximum Jaccard index with any group of that
    clustering.

    >>> compute_jaccard_index(np.array([2, 0]), np.array([3, 0]), np.array([3, 0])).tolist()
    [0.5, 0.0]
    """
    union = sizes_a + sizes_b - intersection
    return intersection / np.where(union > 0, union, 1)


@compile_kernel
def _count_pairs(a: NDArray[np.integer], b: NDArray[np.integer], table: NDArray) -> None:
    """Increment `table[a[i], b[i]]` for each i. `table` must cover all codes."""
    for i in range(len(a)):
        if a[i] >= 0 and b[i] >= 0:
            table[a[i], b[i]] += 1
