"""Density-gap test: whether the density has a local minimum between neighbouring clusters.

Under the null hypothesis of a unimodal projection, no interval has a lower density than the
intervals on both of its sides. A binomial test therefore compares the count in a window between two
clusters with the count at each of their modes. A linear projection misrepresents a curved cluster,
so such a cluster is split into segments, and the closest segments are tested.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.sparse.csgraph import minimum_spanning_tree

from biocv.core import MIN_DIVISOR, compute_eigenpairs
from biocv.significance._discriminant import (
    TEST_SAMPLE_SIZE,
    DiscriminantProjection,
    MemberIndices,
    SampledPoints,
)

# Maximum density in a gap, relative to the lower mode. Shallower minima are ignored, because
# curvature and the exclusion of the surrounding clusters also produce them.
MAX_VALLEY_DENSITY_RATIO = 0.25
MODE_HALF_WIDTH = 0.8  # standard deviations on either side of a cluster's median
SD_PER_MAD = 1.48  # standard deviation / median absolute deviation of a Gaussian
# The grid divides the interval between two modes into 6 bins. A window spans 2 or more bins.
N_GRID_POINTS = 7
WINDOW_STARTS, WINDOW_ENDS = np.triu_indices(N_GRID_POINTS, 2)
# The windows overlap, and the clusterer has placed the boundary at the lowest density that it
# found. This effective number of tests controls the type I error rate on uniform data.
EFFECTIVE_WINDOWS = 6
MAX_UNIMODAL_SEPARATION = 4.3  # two equal Gaussians have such a window from this many deviations
N_NEIGHBORS = 3  # nearest clusters that each cluster is tested against
N_ADJUSTED_BOUNDARIES = 10  # a clusterer puts each of its boundaries where the density is low
N_SEGMENT_PAIRS = 2  # closest segment pairs tested per boundary
MIN_SEGMENT_SIZE, MAX_SEGMENTS = 8, 32
# A cluster is split if a shape statistic exceeds its threshold, and also its null expectation by
# `MIN_SHAPE_Z` standard errors. A median split explains 0.64 of the variance of a Gaussian and 0.75
# of that of a uniform distribution. Curvature is measured by a rank correlation.
MIN_UNIFORM_VARIANCE_FRACTION, MIN_CURVATURE, MIN_SHAPE_Z = 0.7, 0.6, 3
# Standard error of the explained variance fraction of a Gaussian, times sqrt(n) (Hartigan 1978).
MEDIAN_SPLIT_SD = 0.191


@dataclass(frozen=True, eq=False)
class ClusterSegments:
    """Clusters cut into straight segments, and the distances between the closest of them.

    `distance` is clusters x clusters, in summed standard deviations, with an infinite diagonal.
    """

    points: SampledPoints
    segments: list[list[MemberIndices]]
    segment_distances: NDArray
    starts: NDArray[np.intp]
    distance: NDArray
    _projections: dict[tuple[int, int, int], DiscriminantProjection] = field(default_factory=dict)

    @classmethod
    def from_clusters(
        cls, points: SampledPoints, clusters: Sequence[MemberIndices]
    ) -> ClusterSegments:
        """Segment each of `clusters`."""
        segments = [
            _split_into_segments(points, rows, max(MIN_SEGMENT_SIZE, len(rows) // MAX_SEGMENTS))
            for rows in clusters
        ]
        starts = np.cumsum([0, *map(len, segments)])
        segment_distances = _compute_standardized_distances(points, list(chain(*segments)))
        distance = np.minimum.reduceat(
            np.minimum.reduceat(segment_distances, starts[:-1]).T, starts[:-1]
        )
        distance = np.minimum(distance, distance.T)
        np.fill_diagonal(distance, np.inf)
        return cls(points, segments, segment_distances, starts, distance)

    def project_closest(self, a: int, b: int, rank: int = 0) -> DiscriminantProjection:
        """Project the `rank`-th closest pair of segments of clusters `a` and `b`."""
        a, b = sorted((a, b), key=lambda cluster: self.segments[cluster][0][0])
        if (a, b, rank) not in self._projections:
            rows, columns = (slice(*self.starts[cluster : cluster + 2]) for cluster in (a, b))
            pair = np.argsort(self.segment_distances[rows, columns], axis=None)[rank]
            first, second = divmod(int(pair), len(self.segments[b]))
            self._projections[a, b, rank] = self.points.project_pair(
                self.segments[a][first], self.segments[b][second]
            )
        return self._projections[a, b, rank]

    def compute_gap_p_value(self, a: int, b: int, *, is_reproducible: bool = False) -> float:
        """Test for a density gap between the closest segments of clusters `a` and `b`.

        The p-value is adjusted for `N_ADJUSTED_BOUNDARIES`. That number is fixed, so that
        the other clusters do not affect it. `compute_density_gap_p_value` has `is_reproducible`.
        """
        p = 0.0
        for rank in range(min(N_SEGMENT_PAIRS, len(self.segments[a]) * len(self.segments[b]))):
            projection = self.project_closest(a, b, rank)
            segment_p = compute_density_gap_p_value(projection, is_reproducible=is_reproducible)
            p = max(p, N_ADJUSTED_BOUNDARIES * segment_p)
            if p >= 1:
                return 1.0
        return p


def compute_density_gap_p_value(
    projection: DiscriminantProjection, *, is_reproducible: bool = False
) -> float:
    """Return the p-value for a density gap between the two groups of a 1-D projection.

    A dozen observations are too few for the binomial test. If the difference `is_reproducible` in
    held-out features, so that the groups are not chance clumps of noise, a sparse window with a
    significantly wide separation suffices.
    """
    low, high = projection.first_scores, projection.second_scores
    medians = np.median(low), np.median(high)
    span = medians[1] - medians[0]
    if not span > 0:
        return 1.0
    deviations = [
        SD_PER_MAD * np.median(np.abs(side - median))
        for side, median in zip((low, high), medians, strict=True)
    ]
    half_widths = np.clip(MODE_HALF_WIDTH * np.array(deviations), span / 100, span / 4)
    grid = np.linspace(medians[0] + half_widths[0], medians[1] - half_widths[1], N_GRID_POINTS)
    edges = [medians[0] - half_widths[0], *grid, medians[1] + half_widths[1]]
    cumulative_counts = np.searchsorted(np.sort(np.concatenate([low, high])), edges)
    mode_counts, mode_widths = np.diff(cumulative_counts)[[0, -1], None], 2 * half_widths[:, None]
    window_counts = cumulative_counts[WINDOW_ENDS + 1] - cumulative_counts[WINDOW_STARTS + 1]
    widths = grid[WINDOW_ENDS] - grid[WINDOW_STARTS]
    max_counts = MAX_VALLEY_DENSITY_RATIO * widths * (mode_counts / mode_widths).min()
    is_sparse = window_counts <= max_counts + np.sqrt(
        max_counts
    )  # tolerance: one Poisson standard error
    p = special.bdtr(window_counts, window_counts + mode_counts, widths / (widths + mode_widths))
    min_p = p.max(axis=0)[is_sparse].min(initial=1)  # must be sparser than both modes
    gap_p = float(min(EFFECTIVE_WINDOWS * projection.n_competing_directions * min_p, 1))
    if is_reproducible and is_sparse.any():
        return min(gap_p, _compute_separation_p_value(projection))
    return gap_p


def _compute_separation_p_value(projection: DiscriminantProjection) -> float:
    """Test that the separation exceeds `MAX_UNIMODAL_SEPARATION`, by the delta method."""
    sides = projection.first_scores, projection.second_scores
    sizes, variances = np.array([(len(side), side.var(ddof=1)) for side in sides]).T
    if not variances.any():
        return 0.0
    squared_distance = (sides[1].mean() - sides[0].mean()) ** 2
    log_ratio = np.log(squared_distance / variances.mean() / MAX_UNIMODAL_SEPARATION**2) / 2
    variance = (variances / sizes).sum() / squared_distance
    variance += (variances**2 / (sizes - 1)).sum() / variances.sum() ** 2 / 2
    return float(special.ndtr(-log_ratio / np.sqrt(variance)))


def _split_into_segments(
    points: SampledPoints, rows: MemberIndices, min_size: int
) -> list[MemberIndices]:
    """Bisect `rows` along the first principal axis until no segment is uniform or curved."""
    if len(rows) < 2 * min_size:
        return [rows]
    sample = points.X[rows[:TEST_SAMPLE_SIZE]].astype(float)
    center = sample.mean(axis=0)
    sample -= center
    axes = compute_eigenpairs(sample.T @ sample)[1][:, :2]
    components = sample @ axes
    if not (_is_uniform(components[:, 0]) or _is_curved(components)):
        return [rows]
    is_upper = (points.X[rows] - center) @ axes[:, 0] > 0
    if not min_size <= np.count_nonzero(is_upper) <= len(rows) - min_size:
        return [rows]
    return _split_into_segments(points, rows[is_upper], min_size) + _split_into_segments(
        points, rows[~is_upper], min_size
    )


def compute_flatness_p_value(scores: NDArray, min_fraction: float = 0) -> float:
    """Test that a median split explains more of the variance than it does in a Gaussian.

    Return 1 unless it explains more than `min_fraction`.
    """
    explained = np.abs(scores - np.median(scores)).mean() ** 2 / (scores.var() or np.inf)
    z = (explained - 2 / np.pi) * np.sqrt(len(scores)) / MEDIAN_SPLIT_SD
    return float(special.ndtr(-z)) if explained > min_fraction else 1.0


def _is_uniform(scores: NDArray) -> bool:
    p = compute_flatness_p_value(scores, MIN_UNIFORM_VARIANCE_FRACTION)
    return bool(p < special.ndtr(-MIN_SHAPE_Z))


def _is_curved(components: NDArray) -> bool:
    """Return whether both ends of the first axis deviate in the same direction on the second."""
    if components.shape[1] < 2 or components[:, 1].var() <= 1e-9 * components[:, 0].var():
        return False
    median_distance = np.abs(components[:, 0] - np.median(components[:, 0]))
    ranks = np.argsort(np.argsort([median_distance, components[:, 1]]))
    return bool(
        abs(np.corrcoef(*ranks)[0, 1]) > max(MIN_CURVATURE, MIN_SHAPE_Z / np.sqrt(len(components)))
    )


def _compute_standardized_distances(
    points: SampledPoints, segments: Sequence[MemberIndices]
) -> NDArray:
    """Return centroid distances, divided by the summed standard deviations along each direction."""
    centers = np.vstack(
        [points.X[rows[:TEST_SAMPLE_SIZE]].astype(float).mean(axis=0) for rows in segments]
    )
    squared_distances, scaled_sd = (np.empty((len(segments), len(segments))) for _ in range(2))
    for segment, rows in enumerate(segments):
        offsets, directions = (
            points.X[rows[:TEST_SAMPLE_SIZE]] - centers[segment],
            centers - centers[segment],
        )
        squared_distances[segment] = np.einsum("ij,ij->i", directions, directions)
        variances = np.einsum(
            "ij,ij->i", directions @ (offsets.T @ offsets / len(offsets)), directions
        )
        scaled_sd[segment] = np.sqrt(np.maximum(variances, 0))
    # The 1e-6 term orders zero-variance segments, such as singletons, by Euclidean distance.
    return squared_distances / (
        scaled_sd
        + scaled_sd.T
        + 1e-6 * np.sqrt(squared_distances * squared_distances.max())
        + MIN_DIVISOR
    )


def compute_spanning_tree(distance: NDArray) -> NDArray[np.bool_]:
    """Return the minimum spanning tree as an upper-triangular adjacency matrix."""
    # SciPy treats a weight of 0 as a missing edge, hence the offset.
    return minimum_spanning_tree(np.triu(distance + 1, 1)).toarray() > 0
