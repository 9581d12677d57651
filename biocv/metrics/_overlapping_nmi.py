"""Normalised mutual information of two families of sets, which may overlap.

No library implements it. The loop over all pairs of sets is a numba kernel, because the permutation
test repeats it for each permutation.
"""

from functools import lru_cache

import numpy as np

from biocv.core import Clustering, check_choice, compile_kernel
from biocv.metrics._group_overlaps import (
    FloatArray,
    GroupOverlaps,
    align_groupings,
    compute_overlaps,
)
from biocv.metrics._pair_counting import CountArray, check_binary_memberships


def overlapping_nmi(a: Clustering, b: Clustering, *, variant: str = "max") -> float:
    """Return the normalised mutual information of two families of sets.

    Each set is a binary variable, matched to the set of the other grouping with which it has the
    maximum mutual information, excluding near-complements. It differs from NMI even for partitions.

    Parameters
    ----------
    a, b
        Hard or overlapping groupings.
    variant
        `"max"` divides by the larger total entropy (McDaid, Greene and Hurley 2011). `"lfk"`
        averages over sets (Lancichinetti, Fortunato and Kertesz 2009).

    Returns
    -------
    float
        From 0 to 1, for the same sets on both sides.

    Examples
    --------
    >>> overlapping_nmi(list("1122"), {"x": [0, 1], "y": [2, 3]})
    1.0
    """
    check_choice("variant", variant, ("max", "lfk"))
    a, b = align_groupings(a, b)
    check_binary_memberships("overlapping_nmi", a, b)
    return compute_overlapping_nmi(compute_overlaps(a, b), variant)


def compute_overlapping_nmi(overlaps: GroupOverlaps, variant: str = "max") -> float:
    """Compute overlapping NMI from the overlaps."""
    h = _compute_entropy_terms(overlaps.n)
    sizes = overlaps.sizes_a.astype(np.int64), overlaps.sizes_b.astype(np.int64)
    entropies = [h[size] + h[overlaps.n - size] for size in sizes]
    max_information = _compute_max_information(overlaps.table, sizes[0], sizes[1], h)
    if not any(entropy.any() for entropy in entropies):  # zero entropy on both sides
        return 1.0
    if variant == "max":
        max_entropy = max(entropy.sum() for entropy in entropies)
        normalized = [part.sum() / max_entropy for part in max_information]
    else:
        # A full or empty set has zero entropy and is excluded.
        normalized = [
            np.mean(part[entropy > 0] / entropy[entropy > 0]) if entropy.any() else np.float64(0)
            for part, entropy in zip(max_information, entropies, strict=True)
        ]
    return min(1.0, float(np.mean(normalized)))


@lru_cache(maxsize=1)
def _compute_entropy_terms(n: int) -> FloatArray:
    """Tabulate -p log p for p = 0, 1/n, ..., 1."""
    p = np.arange(1, n + 1) / n
    return np.append(0, -p * np.log(p))


@compile_kernel
def _compute_max_information(
    table: FloatArray, sizes_a: CountArray, sizes_b: CountArray, h: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Find each set's maximum mutual information with an admissible set of the other side."""
    n = len(h) - 1
    max_a, max_b = np.zeros(len(sizes_a)), np.zeros(len(sizes_b))
    for i, x in enumerate(sizes_a):
        for j, y in enumerate(sizes_b):
            overlap = int(table[i, j])
            concordant, discordant = (
                h[overlap] + h[n - x - y + overlap],
                h[x - overlap] + h[y - overlap],
            )
            if concordant >= discordant:
                information = h[x] + h[n - x] + h[y] + h[n - y] - concordant - discordant
                max_a[i], max_b[j] = max(max_a[i], information), max(max_b[j], information)
    return max_a, max_b
