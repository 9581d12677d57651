"""The data that boundaries are tested on, and the choice of the test that suits it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Codes,
    ExpressionMatrix,
    InputError,
    MatrixOrSpace,
    Space,
    as_euclidean_space,
    compact_codes,
    subtract_group_means,
)
from biocv.significance._discriminant import MemberIndices, SampledPoints
from biocv.significance._embedding_tests import compute_dip_p_value, compute_structure_p_value
from biocv.significance._features import Features
from biocv.significance._module_tests import MIN_MODULE_TEST_SAMPLES, ModuleTest, SampleHalves
from biocv.significance._split_half_test import FeatureHalves, SplitHalfResult

#: What the reproducibility of a boundary is tested in. `"none"` leaves every boundary untested.
type TestName = Literal["features", "counts", "embedding", "samples", "none"]

GROUP_TEST_SIZE = 800  # observations in a test of whether a group has any structure
WHOLE_EMBEDDING_TEST_SIZE = 3200  # clusters along single components resemble skewed noise in fewer
# A pair is tested on up to 200 observations a side. A balanced sample has the most power, so the
# larger side gets at most 4 times as many as the smaller, or else 40.
MAX_SIDE_SIZE, MAX_SIDE_RATIO, MIN_LARGER_SIDE_SIZE = 200, 4, 40
# Most differences are obvious in a pilot sample. It decides only at this fraction of `alpha`.
PILOT_SIDE_SIZE, PILOT_LEVEL = 50, 0.01
# A batch with fewer observations in a sample is not centred separately.
MIN_BATCH_SIZE = 3
MAX_BATCH_EXPLAINED_VARIANCE = 0.7  # of the labels; above it, a pair is confounded with the batch


@dataclass(frozen=True, eq=False)
class FeatureSources:
    """What is known about the data behind a space. Matrices have the rows of the space.

    Attributes
    ----------
    values, counts
        The features that an embedding was computed from, and their raw counts.
    positions
        Spatial coordinates, to detect spatial smoothing.
    is_integrated
        Whether the space may lack a batch effect that `values` have.
    is_smoothed
        Whether the space is known to average over neighbours, as a diffusion map does.
    replicate_groups
        For bulk samples, a code that the repeated measures of one subject share.
    """

    values: ExpressionMatrix | None = None
    counts: ExpressionMatrix | None = None
    positions: NDArray | None = None
    is_integrated: bool = False
    is_smoothed: bool = False
    replicate_groups: Codes | None = None

    @classmethod
    def from_space(cls, space: Space) -> FeatureSources:
        """Use the columns of `space` itself, if it has coordinates that are stored as they are."""
        if not space.has_coordinates:
            return cls()
        X = space.X if space.scale is None else space.to_dense("the split-half test")
        is_counts = space.contains_counts()
        matrix = ExpressionMatrix(X, pd.RangeIndex(space.n_features), normalize=is_counts)
        return cls(matrix, matrix if is_counts else None)


@dataclass(frozen=True, eq=False)
class BoundaryTestData:
    """Input data and significance level of the boundary tests.

    `sample_halves` is set only when the observations are genes. `can_reembed` says whether
    components may be recomputed from `features`, which would undo an integration.
    """

    points: SampledPoints
    alpha: float
    test: TestName
    features: Features | None = None
    batches: Codes | None = None
    can_reembed: bool = False
    sample_halves: SampleHalves | None = None
    _pair_cache: dict[tuple[bytes, bytes], SplitHalfResult] = field(default_factory=dict)
    _group_cache: dict[bytes, float] = field(default_factory=dict)

    @classmethod
    def from_space(
        cls,
        space: Space,
        alpha: float,
        depth: NDArray | None = None,
        profiles: MatrixOrSpace | None = None,
        sources: FeatureSources | None = None,
        batches: Codes | None = None,
    ) -> BoundaryTestData:
        """Validate `alpha` and the lengths of the arrays, and select the test."""
        if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
            raise InputError(f"`alpha` is {alpha!r}; expected a float strictly between 0 and 1.")
        values = None if profiles is None else as_euclidean_space(getattr(profiles, "X", profiles))
        for name, array in {"depth": depth, "profiles": values}.items():
            if array is not None and len(array) != len(space):
                raise InputError(
                    f"`{name}` has length {len(array)}; expected {len(space)}, "
                    "the number of observations."
                )
        depth = None if depth is None else np.asarray(depth, dtype=float)
        points, alpha = SampledPoints.from_space(space, depth), float(alpha)
        if values is not None:
            return cls(points, alpha, "samples", sample_halves=SampleHalves.from_profiles(values))

        sources = sources or FeatureSources.from_space(space)
        points = replace(points, replicate_groups=sources.replicate_groups)
        if _are_same_partition(batches, sources.replicate_groups):
            batches = None  # subtypes differ between patients, so patients must not be centred
        features = Features.from_matrix(sources.values, points)
        has_counts = sources.counts is not None
        if features is not None and features.is_smoothed(sources.positions, has_counts=has_counts):
            counts = Features.from_matrix(sources.counts, points)
            if counts is None or counts.is_smoothed(sources.positions):
                return cls(points, alpha, "none")
            # What the counts show as well is structure, and not smoothing.
            if not counts.is_smoothed(None, has_counts=True):
                return cls(points, alpha, "counts", counts, batches, not sources.is_integrated)
        if features is None or not (sources.is_smoothed or features.is_source_of(points)):
            return cls(points, alpha, "none" if sources.is_smoothed else "embedding", None, batches)
        can_reembed = not sources.is_integrated and features.is_retained_by(points)
        return cls(points, alpha, "features", features, batches, can_reembed)

    @property
    def is_gap_sufficient(self) -> bool:
        """Whether a density gap needs no confirmation in held-out features.

        In counts it does, because a single gene with dropouts is bimodal.
        """
        features = self.features
        return features is None or not (features.is_compositional or features.has_shifted_zeros)

    @property
    def lacks_samples(self) -> bool:
        """Whether the observations are genes with too few samples for a split-half test."""
        return self.sample_halves is not None and not self.sample_halves.spaces

    @cached_property
    def module_test(self) -> ModuleTest | None:
        """The module test, for genes with at least `MIN_MODULE_TEST_SAMPLES` samples."""
        if self.sample_halves is None:
            return None
        n_samples = sum(half.n_features for half in self.sample_halves.spaces)
        if n_samples < MIN_MODULE_TEST_SAMPLES:
            return None
        return ModuleTest.from_halves(self.sample_halves)

    def has_structure(self, rows: MemberIndices) -> bool:
        """Test the observations `rows` as a whole, without labels, at half of `alpha`.

        Selecting two clusters from noise makes its features dependent. A pair therefore counts
        only if the group that it was selected from passes this test.
        """
        rows = self.points.drop_repeats(rows)[:GROUP_TEST_SIZE]
        key = rows.tobytes()
        if key not in self._group_cache:
            if self.features is None:
                whole = self.points.sampling_order[:WHOLE_EMBEDDING_TEST_SIZE]
                is_whole = np.array_equal(rows, whole[:GROUP_TEST_SIZE])
                X = self.points.stack_depth_corrected([whole if is_whole else rows])
                p = compute_structure_p_value(
                    X, check_skewed_sources=is_whole, alpha=self.alpha / 2
                )
            else:
                for size in _list_sample_sizes(len(rows), 3 * PILOT_SIDE_SIZE):
                    sample = rows[:size]
                    halves = self._split_features([sample], self.get_batches(sample))
                    if (p := halves.compute_dependence_p_value()) <= PILOT_LEVEL * self.alpha:
                        break
            self._group_cache[key] = p
        return self._group_cache[key] <= self.alpha / 2

    def test_difference(self, first: MemberIndices, second: MemberIndices) -> SplitHalfResult:
        """Test that the difference between two clusters reproduces in held-out features."""
        smaller_size = min(len(first), len(second))
        side_size = np.clip(MAX_SIDE_RATIO * smaller_size, MIN_LARGER_SIDE_SIZE, MAX_SIDE_SIZE)
        sides = sorted((first[:side_size], second[:side_size]), key=lambda rows: rows[0])
        key = sides[0].tobytes(), sides[1].tobytes()
        if key not in self._pair_cache:
            is_confounded = self.is_confounded(*sides)
            for side_size in _list_sample_sizes(max(map(len, sides)), PILOT_SIDE_SIZE):
                groups = [side[:side_size] for side in sides]
                batches = None if is_confounded else self.get_batches(np.concatenate(groups))
                in_second = np.repeat([False, True], list(map(len, groups)))
                result = self._split_features(groups, batches).test_labels(in_second)
                if result.p <= PILOT_LEVEL * self.alpha:
                    break
            self._pair_cache[key] = result
        result = self._pair_cache[key]
        if self.features is not None or result.p <= self.alpha:
            return result
        # In an embedding, a difference along one coordinate is in one half only.
        projection = self.points.project_pair(first, second)
        scores = np.concatenate([projection.first_scores, projection.second_scores])
        p = min(result.p, compute_dip_p_value(scores) * projection.n_competing_directions)
        return SplitHalfResult(p, result.observed, result.expected, result.sd)

    def get_batches(self, rows: MemberIndices) -> Codes | None:
        """Return the batch codes of `rows`, with the smallest batches pooled."""
        if self.batches is None:
            return None
        codes = self.batches[rows] + 1
        is_large = np.bincount(codes) >= max(MIN_BATCH_SIZE, len(rows) / 50)
        return compact_codes(np.where(is_large[codes], codes, 0))[0]

    def is_confounded(self, first: MemberIndices, second: MemberIndices) -> bool:
        """Return whether the batch determines which of two clusters an observation is in."""
        if self.batches is None:
            return False
        first, second = first[:MAX_SIDE_SIZE], second[:MAX_SIDE_SIZE]
        in_second = np.repeat([0.0, 1.0], [len(first), len(second)])[:, None]
        residuals = subtract_group_means(in_second, self.get_batches(np.append(first, second)))
        return bool(residuals.var() < (1 - MAX_BATCH_EXPLAINED_VARIANCE) * in_second.var())

    def _split_features(self, groups: list[MemberIndices], batches: Codes | None) -> FeatureHalves:
        if self.features is None:
            X = self.points.stack_depth_corrected(groups)
            X = X[:, np.argsort(-X.var(axis=0), kind="stable")]
            return FeatureHalves.from_values(X - X.mean(axis=0), normalize=False, batches=batches)
        rows = np.concatenate(groups)
        values = self.features.read_variable_features(rows)
        if self.features.is_compositional:
            return FeatureHalves.from_values(values, is_compositional=True, batches=batches)
        log_depths = [None if self.points.log_depth is None else self.points.log_depth[rows]] * 2
        if self.features.has_shifted_zeros:
            # Each half uses its own detected genes: given their total, the halves are dependent.
            is_detected = values > values.min(axis=0)
            log_depths = [np.log1p(is_detected[:, start::2].sum(axis=1)) for start in (0, 1)]
        return FeatureHalves.from_values(
            values, batches=batches, log_depths=log_depths, group_sizes=list(map(len, groups))
        )


def _are_same_partition(first: Codes | None, second: Codes | None) -> bool:
    """Compare two partitions of the observations that have a code in `first`."""
    if first is None or second is None:
        return False
    pairs = np.unique(np.column_stack([first, second])[first >= 0], axis=0)
    return all(len(np.unique(column)) == len(pairs) for column in pairs.T)


def _list_sample_sizes(size: int, pilot_size: int) -> list[int]:
    """Precede `size` by `pilot_size`, if that saves at least half of the work."""
    return [pilot_size, size] if 2 * pilot_size <= size else [size]
