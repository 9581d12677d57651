"""The effect size of a gene module: the mean correlation of its genes, aware of their signs.

All functions take profiles that were standardised by `Space.standardize_rows`.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import (
    Codes,
    Space,
    compute_centroids,
    compute_cluster_sizes,
    get_strided_slice,
    list_cluster_members,
    normalize_rows,
)

# With many genes or samples, any correlation is significant. Normalisation alone causes about 0.03.
MIN_MODULE_CORRELATION = 0.05
# A module is unsigned if signs raise its mean correlation by this ratio (5% of inverted genes do),
# and lift it this many standard deviations above random sets with their own optimal signs.
MIN_SIGN_GAIN, MIN_SIGN_Z = 1.2, 3
N_RANDOM_SETS, N_POWER_ITERATIONS = 20, 15
MAX_SIGN_SAMPLES = 2000


def compute_mean_correlations(profiles: Space, codes: Codes) -> NDArray:
    """Return each module's mean pairwise correlation, from the norm of its mean profile."""
    sizes = compute_cluster_sizes(codes)
    squared_norms = (compute_centroids(profiles, codes) ** 2).sum(axis=1) / (
        profiles.n_features - 1
    )
    return (sizes * squared_norms - 1) / np.where(sizes > 1, sizes - 1, np.nan)


def find_gene_signs(profiles: Space, codes: Codes) -> NDArray:
    """Return -1 for each gene that is anticorrelated with its unsigned module, and otherwise 1.

    WGCNA's default modules contain genes of both signs. The sign is that of the loading on the
    module's first principal component, in up to `MAX_SIGN_SAMPLES` samples.
    """
    columns = get_strided_slice(profiles.n_features, MAX_SIGN_SAMPLES)
    Z = profiles.X[:, columns]
    Z = (Z.toarray() if sparse.issparse(Z) else Z).astype(np.float32)
    Z = normalize_rows(Z - Z.mean(axis=1, keepdims=True))
    signs, rng = np.ones(len(codes)), np.random.default_rng(0)
    for module, rows in enumerate(list_cluster_members(codes, int(codes.max(initial=-1)) + 1)):
        if len(rows) < 2:
            continue
        module_signs, correlation = _align_signs(Z[rows])
        signed_correlation = _compute_pair_mean(Z[rows].sum(axis=0), len(rows))
        if correlation < max(MIN_SIGN_GAIN * signed_correlation, MIN_MODULE_CORRELATION):
            continue
        others = np.flatnonzero(codes != module)
        if len(others) > 1:
            null = [
                _align_signs(Z[rng.permutation(others)[: len(rows)]])[1]
                for _ in range(N_RANDOM_SETS)
            ]
            if correlation < max(
                np.mean(null) + MIN_SIGN_Z * np.std(null), MIN_SIGN_GAIN * np.mean(null)
            ):
                continue
        signs[rows] = module_signs
    return signs


def apply_gene_signs(profiles: Space, signs: NDArray) -> Space:
    """Multiply each profile by its sign."""
    if (signs > 0).all():
        return profiles
    if profiles.scale is not None:
        return replace(profiles, scale=profiles.scale * signs)
    return replace(profiles, X=profiles.X * signs[:, None])


def _align_signs(unit_rows: NDArray) -> tuple[NDArray, float]:
    """Return the loading signs, mostly positive, and the mean correlation with those signs."""
    component = unit_rows.sum(axis=0) / len(unit_rows) + unit_rows[0]
    for _ in range(N_POWER_ITERATIONS):
        component = (unit_rows @ component) @ unit_rows
        component /= np.linalg.norm(component) or 1
    signs = np.where(unit_rows @ component < 0, -1, 1).astype(unit_rows.dtype)
    signs *= 1 if signs.sum() >= 0 else -1
    return signs, _compute_pair_mean(signs @ unit_rows, len(signs))


def _compute_pair_mean(row_sum: NDArray, n_rows: int) -> float:
    """Return the mean dot product of distinct pairs of unit rows, from their sum."""
    return float((row_sum @ row_sum - n_rows) / (n_rows * (n_rows - 1)))
