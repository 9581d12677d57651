"""Gene modules whose co-expression comes from one sample, or from a covariate of the samples."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Codes, Space, compact_codes, compute_centroids, subtract_group_means
from biocv.diagnostics._covariates import BATCH_KINDS, Covariate
from biocv.diagnostics._diagnosis import Diagnosis, make_diagnosis
from biocv.significance import (
    MIN_MODULE_CORRELATION,
    apply_gene_signs,
    compute_mean_correlations,
    find_gene_signs,
)

# A sample or covariate explains a module if, without it, the mean correlation is below
# `MIN_MODULE_CORRELATION` or below this fraction of its value.
MIN_RETAINED_CORRELATION = 0.25
# It must also account for this fraction of the variance of the module's mean profile.
MIN_EXPLAINED_VARIANCE = 0.5
MIN_RESIDUAL_DEGREES_OF_FREEDOM = 5
MIN_RESIDUAL_NORM = 1e-4  # of a standardised profile; a smaller one is rounding error
MODULE_ADVICE = {
    "outlier sample": "Check that sample's quality, and find the modules again without it.",
    "batch": "Remove the batch effect from the expression values, and find the modules again.",
    "condition": "Report it as the response to that condition.",
}


def diagnose_module(
    profiles: Space, samples: pd.Index, covariates: Sequence[Covariate], rows: NDArray[np.intp]
) -> Diagnosis | None:
    """Return the cause of the module of the genes `rows`, or None.

    `covariates` are the design columns of `samples`, the columns of `profiles`.
    """
    module, codes = profiles.take(rows).standardize_rows(), np.zeros(len(rows), dtype=np.int32)
    if len(rows) < 2 or module.has_missing:
        return None
    module = apply_gene_signs(module, find_gene_signs(module, codes))
    correlation = compute_mean_correlations(module, codes)[0]
    if correlation < MIN_MODULE_CORRELATION:
        return Diagnosis(
            "unsupported",
            f"The mean correlation of its genes is only {correlation:.3f}.",
            "Do not report it as a module.",
        )
    mean_profile = compute_centroids(module, codes)[0]
    outlier = int(np.abs(mean_profile).argmax())
    # Centring a sample on its own mean removes it.
    is_outlier = (np.arange(len(samples)) == outlier).astype(np.int32)
    groupings = [("outlier sample", f"without sample {samples[outlier]}", is_outlier)]
    groupings += [
        (
            "batch" if column.kind in BATCH_KINDS else column.kind,
            f"within each level of {column.name}",
            compact_codes(column.encoded[0] + 1)[0],
        )
        for column in covariates
    ]
    for cause, description, groups in groupings:
        if _explains_profile(groups, mean_profile):
            residual = _compute_residual_correlation(module, groups)
            if residual < max(MIN_MODULE_CORRELATION, MIN_RETAINED_CORRELATION * correlation):
                evidence = (
                    f"Its mean correlation falls from {correlation:.2f} to {residual:z.2f} "
                    f"{description}."
                )
                return make_diagnosis(cause, evidence, MODULE_ADVICE[cause])
    return None


def _explains_profile(groups: Codes, profile: NDArray) -> bool:
    residual = subtract_group_means(profile[:, None], groups)
    return bool(
        len(groups) - len(np.unique(groups)) >= MIN_RESIDUAL_DEGREES_OF_FREEDOM
        and (residual**2).sum() < (1 - MIN_EXPLAINED_VARIANCE) * (profile**2).sum()
    )


def _compute_residual_correlation(module: Space, groups: Codes) -> float:
    """Return the mean pairwise correlation within `groups`; a constant gene contributes 0."""
    total, n_varying = np.zeros(module.n_features), 0
    for rows in module.iter_row_blocks():
        residuals = subtract_group_means(module.get_dense_rows(rows).T, groups).T
        norms = np.linalg.norm(residuals, axis=1)
        varies = norms > MIN_RESIDUAL_NORM
        total += (residuals[varies] / norms[varies, None]).sum(axis=0)
        n_varying += int(varies.sum())
    return float((total @ total - n_varying) / max(len(module) * (len(module) - 1), 1))
