"""The grades of a boundary, the test of one pair, and the record of a graded partition."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    Codes,
    build_merge_mapping,
)
from biocv.significance._density_gap_test import (
    ClusterSegments,
)
from biocv.significance._discriminant import (
    MIN_TESTABLE_SIZE,
    MemberIndices,
)
from biocv.significance._split_half_test import SplitHalfResult
from biocv.significance._test_data import BoundaryTestData

GRADES = ("unsupported", "untested", "gradient", "distinct")  # in ascending order of evidence
UNSUPPORTED, UNTESTED, GRADIENT, DISTINCT = range(4)
# With fewer observations a side, the split-half test misses more than a fifth of the differences
# of 3 standard deviations in each half, so its failure is not evidence against a boundary.
MIN_CONCLUSIVE_SIZE = 20
# A cluster under this fraction of the size of another is too small to show a gap next to it. It is
# not its nearest neighbour, and does not join its population with another.
MIN_NEIGHBOR_SIZE_RATIO = 0.2
MAX_BRIDGE_SEPARATION = 6  # standard deviations; clusters that are further apart do not touch


@dataclass(frozen=True)
class PairTest:
    """The grade of two clusters, as an index into `GRADES`, and the tests behind it."""

    grade: int
    p_gap: float = np.nan
    difference: SplitHalfResult = SplitHalfResult(np.nan)  # noqa: RUF009

    @property
    def p_values(self) -> tuple[float, float]:
        """The p-values of a density gap and of a difference; NaN if the pair is untested."""
        return (np.nan, np.nan) if self.grade == UNTESTED else (self.p_gap, self.difference.p)


@dataclass(frozen=True, eq=False)
class BoundaryGrades:
    """The tested boundaries of one partition.

    Attributes
    ----------
    pairs
        The test of each pair `(a, b)` with `a < b` that is adjacent or nearest.
    nearest
        Each cluster's nearest neighbour, or -1.
    merged_pairs
        The pairs to merge, because their boundary is unsupported.
    populations
        Each cluster's population. Noise clusters share one of their own.
    is_coherent
        False for a random set of observations, or a gene module without a common profile.
    noise_mask
        Clusters that have no boundary, and belong to no population.
    """

    sizes: NDArray[np.intp]
    distance: NDArray
    nearest: NDArray[np.intp]
    populations: Codes
    is_coherent: NDArray[np.bool_]
    noise_mask: NDArray[np.bool_]
    pairs: dict[tuple[int, int], PairTest] = field(default_factory=dict)
    merged_pairs: list[tuple[int, int]] = field(default_factory=list)
    uses_module_test: bool = False

    @cached_property
    def homogeneous_groups(self) -> Codes:
        """Group of each cluster, after merging `merged_pairs`. Noise clusters form one group."""
        noise = np.flatnonzero(self.noise_mask).tolist()
        return build_merge_mapping(len(self.sizes), [*self.merged_pairs, *([noise] * bool(noise))])

    @property
    def structure(self) -> str:
        """`"clear"` with several populations, `"weak"` with only gradients, else `"none"`."""
        if len(np.unique(self.populations[~self.noise_mask])) > 1:
            return "clear"
        is_supported = any(pair.grade >= GRADIENT for pair in self.pairs.values())
        return "weak" if is_supported or self._is_single_module else "none"

    @property
    def _is_single_module(self) -> bool:
        """Whether exactly one gene module is significant, and all other genes are noise."""
        return self.uses_module_test and np.count_nonzero(~self.noise_mask) == 1

    @cached_property
    def is_distinct(self) -> NDArray[np.bool_]:
        """Mask of the clusters whose weakest boundary is graded distinct."""
        return np.array(
            [self.get_weakest_boundary(c)[0] == DISTINCT for c in range(len(self.sizes))]
        )

    def get_weakest_boundary(self, cluster: int) -> tuple[int, int | None]:
        """Return the grade of `cluster`, and its nearest neighbour."""
        nearest = int(self.nearest[cluster])
        if self.noise_mask[cluster]:
            return UNSUPPORTED, None
        if nearest >= 0:
            return self.pairs[order_pair(cluster, nearest)].grade, nearest
        if self._is_single_module:
            return GRADIENT, None
        is_conclusive = not self.is_coherent[cluster] and self.sizes[cluster] >= MIN_CONCLUSIVE_SIZE
        return (UNSUPPORTED if is_conclusive else UNTESTED), None


def grade_split(
    test_data: BoundaryTestData,
    first: MemberIndices,
    second: MemberIndices,
    segments: ClusterSegments | None = None,
    pair: tuple[int, int] = (0, 1),
) -> PairTest:
    """Grade two sets of observations on their own. `segments` may hold them already, as `pair`."""
    first, second = map(test_data.points.drop_repeats, (first, second))
    smaller_size = min(len(first), len(second))
    if smaller_size < MIN_TESTABLE_SIZE or test_data.test == "none":
        return PairTest(UNTESTED)
    segments = segments or ClusterSegments.from_clusters(test_data.points, [first, second])
    difference = test_data.test_difference(first, second)
    is_reproducible = test_data.features is not None and difference.p <= test_data.alpha
    p_gap = segments.compute_gap_p_value(*pair, is_reproducible=is_reproducible)
    has_gap = p_gap <= test_data.alpha
    if has_gap and test_data.is_gap_sufficient:
        difference = SplitHalfResult(
            min(difference.p, p_gap), difference.observed, difference.expected, difference.sd
        )
    if difference.p <= test_data.alpha:
        return PairTest(DISTINCT if has_gap else GRADIENT, p_gap, difference)
    return PairTest(get_failure_grade(smaller_size), p_gap, difference)


def get_failure_grade(side_size: float) -> int:
    return UNSUPPORTED if side_size >= MIN_CONCLUSIVE_SIZE else UNTESTED


def order_pair(a: int, b: int) -> tuple[int, int]:
    return (int(a), int(b)) if a < b else (int(b), int(a))
