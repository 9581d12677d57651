"""Leave-one-out linear discriminant projections, and the subsampling of their observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    MIN_DIVISOR,
    Codes,
    Space,
    compute_coordinates,
    compute_log_depth,
    list_cluster_members,
    regress_out_depth,
)

# Ridge penalty, in units of the mean variance: `RIDGE_PER_FEATURE * d / n + MIN_RIDGE`.
RIDGE_PER_FEATURE, MIN_RIDGE = 5, 0.05

# Row indices of a group, ordered so that every prefix is a uniform random sample.
type MemberIndices = NDArray[np.intp]

# Observations per test. A larger sample takes longer, and adds power only for negligible effects.
TEST_SAMPLE_SIZE = 1000
MIN_SAMPLED_PER_CLUSTER = 100  # observations sampled per cluster, regardless of its proportion
MIN_TESTABLE_SIZE = 4  # observations on each side of a boundary
HASHED_FEATURES = 8  # enough to distinguish observations


@dataclass(frozen=True, eq=False)
class DiscriminantProjection:
    """Held-out scores of two groups on their discriminant axis.

    `n_competing_directions` is defined in `DiscriminantFit`.
    """

    first_scores: NDArray
    second_scores: NDArray
    n_competing_directions: float = 1

    @property
    def separation(self) -> float:
        """Second group's mean minus the first's, in pooled standard deviations; at least 0."""
        pooled_sd = np.sqrt((self.first_scores.var() + self.second_scores.var()) / 2)
        return float(
            max(self.second_scores.mean() - self.first_scores.mean(), 0) / max(pooled_sd, 1e-6)
        )


@dataclass(frozen=True, eq=False)
class DiscriminantFit:
    """Leave-one-out discriminant scores of every observation, for a binary split.

    In high dimensions, an in-sample fit puts every observation on its own side, so any split
    appears separable. Each observation is therefore scored by the regularized discriminant of all
    the others. That is a ridge regression, whose leave-one-out prediction has a closed form.

    `n_competing_directions` is the effective number of directions with about the same variance as
    the split's direction, including that one. A clusterer selects whichever of them separates best
    by chance, and the tests must correct for this selection.
    """

    scores: NDArray
    n_competing_directions: float

    @classmethod
    def from_split(cls, X: NDArray, sides: NDArray) -> DiscriminantFit:
        """Fit `X` (observations x features) to `sides` (0 or 1 for each observation)."""
        n, d = X.shape
        X, sides = X - np.full(n, 1 / n) @ X, sides - sides.mean()
        covariance, direction = X.T @ X / n, sides @ X / n
        ridge = (np.trace(covariance) / d or 1) * (RIDGE_PER_FEATURE * d / n + MIN_RIDGE)
        whitened = X @ np.linalg.inv(covariance + ridge * np.eye(d))
        leverage = np.minimum(np.vecdot(whitened, X) / (n - 1), 1 - 1e-9)
        scores = (whitened @ direction - leverage * sides) / (1 - leverage)

        min_variance = 1e-12 * ridge
        direction /= max(np.linalg.norm(direction), MIN_DIVISOR)
        split_variance = max(direction @ covariance @ direction, min_variance)
        ratios = np.maximum(np.linalg.eigvalsh(covariance), min_variance) / split_variance
        # The sampling error of a log variance is about sqrt(d / n).
        similarities = np.exp(-np.abs(np.log(ratios)) * np.sqrt(n / d))
        return cls(scores, max(similarities.sum(), 1))


@dataclass(frozen=True, eq=False)
class SampledPoints:
    """Coordinates `X`, the sampling order of their rows, and the optional log sequencing depth.

    Rows with the same code in `replicate_groups` are repeated measures of one subject.
    """

    X: NDArray
    sampling_order: MemberIndices
    log_depth: NDArray | None = None
    replicate_groups: Codes | None = None

    @classmethod
    def from_space(cls, space: Space, depth: NDArray | None = None) -> SampledPoints:
        """Compute coordinates for `space`. A missing or non-positive `depth` counts as typical."""
        X = compute_coordinates(space)
        return cls(X, _compute_sampling_order(X), compute_log_depth(depth))

    def drop_repeats(self, rows: MemberIndices) -> MemberIndices:
        """Keep the first of `rows` from each replicate group, since the tests need independence."""
        if self.replicate_groups is None:
            return rows
        return rows[np.sort(np.unique(self.replicate_groups[rows], return_index=True)[1])]

    def get_cluster_members(self, codes: Codes) -> list[MemberIndices]:
        """Return the row indices of each cluster, in sampling order."""
        ordered_members = list_cluster_members(
            codes[self.sampling_order], int(codes.max(initial=-1)) + 1
        )
        return [self.sampling_order[indices] for indices in ordered_members]

    @cached_property
    def _ranks(self) -> MemberIndices:
        return np.argsort(self.sampling_order)

    def merge_members(self, groups: Sequence[MemberIndices]) -> MemberIndices:
        """Return the union of the disjoint `groups`, in sampling order."""
        return self.sampling_order[np.sort(self._ranks[np.concatenate(groups)], kind="stable")]

    def stack_depth_corrected(self, groups: Sequence[MemberIndices]) -> NDArray:
        """Stack the coordinates of `groups`, with log depth regressed out *within* the groups.

        Cell types may differ in sequencing depth, so a trend between the groups is preserved.
        """
        rows = np.concatenate(groups)
        log_depth = None if self.log_depth is None else self.log_depth[rows]
        return regress_out_depth(
            self.X.take(rows, axis=0).astype(float), log_depth, list(map(len, groups))
        )

    def project_pair(self, first: MemberIndices, second: MemberIndices) -> DiscriminantProjection:
        """Project two groups onto their discriminant axis, both subsampled at the same rate."""
        small, large = sorted((len(first), len(second)))
        rate = min(1, max(MIN_SAMPLED_PER_CLUSTER / small, TEST_SAMPLE_SIZE / (small + large)))
        first, second = first[: round(rate * len(first))], second[: round(rate * len(second))]
        in_second = np.repeat([0.0, 1.0], [len(first), len(second)])
        fit = DiscriminantFit.from_split(self.stack_depth_corrected([first, second]), in_second)
        return DiscriminantProjection(
            fit.scores[: len(first)], fit.scores[len(first) :], fit.n_competing_directions
        )


def _compute_sampling_order(X: NDArray) -> MemberIndices:
    """Order rows by a hash of their values, so samples are invariant to seed, row order, dtype."""
    bits = np.ascontiguousarray(X[:, :HASHED_FEATURES], dtype=np.float32).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64)
    keys = pd.Series(bits @ factors)
    duplicate_index = keys.groupby(keys, sort=False).cumcount().to_numpy(dtype=np.uint64)
    return np.argsort(pd.util.hash_array(pd.util.hash_array(keys.to_numpy()) + duplicate_index))
