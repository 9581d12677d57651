"""Split-half test: whether structure in one half of the features reproduces in the other half.

Under the null hypothesis the features are independent, with any marginal distributions. Each half
is reduced to principal components without reference to the other half or to any label. The largest
canonical correlation between the two sets of components then follows the Tracy-Widom law
(Johnstone 2008, Annals of Statistics 36, 2638). That bound covers every direction at once, so it
holds however a clustering chose its direction, and the test is free of double dipping.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from biocv.core import (
    Codes,
    compute_expm1,
    find_leading_axes,
    regress_out_depth,
    subtract_group_means,
)

COMPONENT_COUNTS = (1, 2, 4, 8)  # tested in turn, with a Bonferroni correction
MIN_OBSERVATIONS_PER_COMPONENT = 6
# Scores are winsorised at this fraction, and at 3 observations or more, in each tail. Otherwise
# one observation that is an outlier in both halves would correlate them.
WINSORIZED_FRACTION, MIN_WINSORIZED = 0.01, 3
# Minimum correlation of the labels with each half's components, relative to that of a threshold on
# a Gaussian. Without it, any labels would pass on data that has some other structure.
MIN_LABEL_CORRELATION = 0.25
# Gamma approximation of the Tracy-Widom law (Chiani 2014, J. Multivariate Analysis 129, 69).
TRACY_WIDOM_SHAPE, TRACY_WIDOM_SCALE, TRACY_WIDOM_SHIFT = 46.446, 0.186054, 9.84801


@dataclass(frozen=True)
class SplitHalfResult:
    """The p-value, and the logit of the squared correlation with its null mean and deviation."""

    p: float = 1.0
    observed: float = np.nan
    expected: float = np.nan
    sd: float = np.nan


@dataclass(frozen=True, eq=False)
class FeatureHalves:
    """Orthonormal component scores of each half, and the residual degrees of freedom plus one."""

    first: NDArray
    second: NDArray
    effective_size: int

    @classmethod
    def from_values(
        cls,
        values: NDArray,
        *,
        is_compositional: bool = False,
        normalize: bool = True,
        batches: Codes | None = None,
        log_depths: Sequence[NDArray | None] = (None, None),
        group_sizes: Sequence[int] = (),
    ) -> FeatureHalves:
        """Deal the columns of `values`, sorted by variance, alternately into two halves.

        `is_compositional` marks log1p-transformed abundances. `normalize` scales each row of a
        half to unit length, which removes a noise level that the halves share. The mean of each
        of `batches` is subtracted. Each half has its own of `log_depths`, regressed out within
        `group_sizes` after every nonlinear step, since such a step brings a dependence back.
        """
        size = len(values) - (0 if batches is None else len(np.unique(batches)) - 1)
        n_components = np.clip(size // MIN_OBSERVATIONS_PER_COMPONENT, 1, max(COMPONENT_COUNTS))
        halves = []
        for start, log_depth in enumerate(log_depths):
            remove_depth = partial(regress_out_depth, log_depth=log_depth, group_sizes=group_sizes)
            half = np.array(values[:, start::2], dtype=np.float32)
            if is_compositional:
                half = _convert_to_proportions(half)
            half = subtract_group_means(remove_depth(half), batches)
            if normalize:
                half /= np.maximum(np.sqrt(np.einsum("ij,ij->i", half, half)), 1e-12)[:, None]
                half = subtract_group_means(remove_depth(half), None)
            scores = remove_depth(_winsorize(half @ find_leading_axes(half, n_components)))
            basis, triangle = np.linalg.qr(subtract_group_means(scores.astype(float), batches))
            diagonal = np.abs(np.diag(triangle))
            halves.append(basis * (diagonal > 1e-5 * diagonal.max(initial=0)))
        return cls(halves[0], halves[1], size)

    @property
    def component_counts(self) -> list[int]:
        """The numbers of components that both halves have."""
        available = min(self.first.shape[1], self.second.shape[1])
        return [k for k in COMPONENT_COUNTS if k <= available and 2 * k + 1 < self.effective_size]

    def compute_dependence_p_value(self) -> float:
        """Test that the halves are independent. No labels are involved."""
        cross, counts = self.first.T @ self.second, self.component_counts
        p_values = [
            run_tracy_widom_test(np.linalg.norm(cross[:k, :k], 2), k, self.effective_size).p
            for k in counts
        ]
        return min(min(p_values, default=1) * max(len(counts), 1), 1.0)

    def test_labels(self, in_second: NDArray[np.bool_]) -> SplitHalfResult:
        """Test that both halves predict the labels, and that the two predictions correlate."""
        fraction, counts = in_second.mean(), self.component_counts
        labels = (in_second - fraction) / np.sqrt(len(in_second) * fraction * (1 - fraction))
        threshold_correlation = np.exp(-(special.ndtri(fraction) ** 2) / 2) / np.sqrt(
            4 * fraction * (1 - fraction)
        )
        cross, best = self.first.T @ self.second, SplitHalfResult()
        for k in counts:
            u, v = labels @ self.first[:, :k], labels @ self.second[:, :k]
            norms = np.linalg.norm(u), np.linalg.norm(v)
            if min(norms) < MIN_LABEL_CORRELATION * threshold_correlation:
                continue
            correlation = u @ cross[:k, :k] @ v / (norms[0] * norms[1])
            result = run_tracy_widom_test(correlation, k, self.effective_size)
            label_p = _compute_regression_p_value(min(norms), k, self.effective_size)
            p = min(max(result.p, label_p) * len(counts), 1)
            if p < best.p or np.isnan(best.observed):
                best = SplitHalfResult(p, result.observed, result.expected, result.sd)
        return best


def run_tracy_widom_test(correlation: float, k: int, n: int) -> SplitHalfResult:
    """Compare `correlation` with the null's largest canonical correlation of two `n` x `k` sets."""
    correlation = float(np.clip(correlation, 1e-6, 1 - 1e-9))
    angle = 2 * np.arcsin(np.sqrt((k - 0.5) / (n - 2)))
    center = 2 * np.log(np.tan(angle))
    scale = np.cbrt(16 / ((n - 2) * np.sin(2 * angle) * np.sin(angle)) ** 2)
    observed = float(special.logit(correlation**2))
    if k == 1:  # the exact law; the asymptotic one is conservative for a single component
        p = _compute_regression_p_value(correlation, 1, n)
    else:
        quantile = max((observed - center) / scale + TRACY_WIDOM_SHIFT, 0) / TRACY_WIDOM_SCALE
        p = float(special.gammaincc(TRACY_WIDOM_SHAPE, quantile))
    mean = TRACY_WIDOM_SHAPE * TRACY_WIDOM_SCALE - TRACY_WIDOM_SHIFT
    sd = np.sqrt(TRACY_WIDOM_SHAPE) * TRACY_WIDOM_SCALE
    return SplitHalfResult(p, observed, center + scale * mean, scale * sd)


def _compute_regression_p_value(correlation: float, k: int, n: int) -> float:
    """Return the F-test's p-value for a multiple correlation with `k` regressors."""
    return float(special.betainc((n - k - 1) / 2, k / 2, max(1 - correlation**2, 0)))


def _convert_to_proportions(log_values: NDArray) -> NDArray:
    """Normalise one half by its own row totals, and give each feature its log-scale deviation.

    The expected proportion of a gene does not depend on sequencing depth, whereas its expected
    logarithm does. Totals over both halves would couple them through the dominant genes.
    """
    proportions = compute_expm1(log_values)
    totals = proportions.sum(axis=1)
    is_detected = totals > 0
    proportions /= np.where(is_detected, totals, 1)[:, None]
    proportions -= proportions.sum(axis=0) / max(int(is_detected.sum()), 1)
    proportions[~is_detected] = 0
    variances = np.einsum("ij,ij->j", proportions, proportions) / len(proportions)
    proportions *= np.sqrt(log_values.var(axis=0) / np.maximum(variances, np.float32(1e-30)))
    return proportions


def _winsorize(scores: NDArray) -> NDArray:
    n = len(scores)
    rank = min(max(MIN_WINSORIZED, int(WINSORIZED_FRACTION * n)), (n - 2) // 2)
    ordered = np.sort(scores, axis=0)
    return np.clip(scores, ordered[rank], ordered[-1 - rank])
