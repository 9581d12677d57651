"""Select gene modules by held-out prediction, refine them, and summarize their profiles."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import ClusteringMethod, Observations
from biocv.core import (
    Codes,
    Space,
    compute_centroids,
    compute_cluster_sizes,
    compute_squared_residuals,
    map_on_threads,
    relabel_by_size,
    take_with_fill,
)
from biocv.metrics import compute_max_z_threshold
from biocv.significance import (
    MIN_MODULE_CORRELATION,
    BoundaryGrades,
    BoundaryTestData,
    apply_gene_signs,
    compute_fisher_z,
    compute_mean_correlations,
    compute_module_membership,
    find_gene_signs,
    grade_boundaries,
)

MODULE_SELECTION_RULE = (
    "the one whose modules, made from half of the samples, best predict the other half, at a cost "
    "of one gene for each module"
)

MAX_PROFILE_FEATURES = 2000
N_HUBS = 5


def compute_held_out_scores(
    evidence: BoundaryTestData, method: ClusteringMethod, seed: int, n_jobs: int | None
) -> NDArray:
    """Return, for each setting, the variance explained in held-out samples minus k / n."""
    assert evidence.sample_halves is not None
    spaces = evidence.sample_halves.spaces

    def score_half(half: int) -> list[float]:
        fits = method.limit_restarts(len(spaces[half])).fit(Observations(spaces[half]), seed)
        return [_compute_explained_variance(spaces[1 - half], fit.codes) for fit in fits]

    return np.mean(map_on_threads(score_half, range(2), n_jobs=n_jobs), axis=0)


def _compute_explained_variance(test_profiles: Space, codes: Codes) -> float:
    """Score the prediction of each gene by the mean of the other genes in its module."""
    sizes = compute_cluster_sizes(codes)[codes]
    errors = compute_squared_residuals(
        test_profiles, codes, compute_centroids(test_profiles, codes)
    )
    errors = np.where(sizes > 1, errors * (sizes / np.maximum(sizes - 1, 1)) ** 2, np.nan)
    total_ss = test_profiles.n_features - 1  # sum of squares of a standardised profile
    unexplained = np.nan_to_num(errors, nan=total_ss).mean() / total_ss
    return float(1 - unexplained - (codes.max() + 1) / len(codes))


def refine_modules(
    evidence: BoundaryTestData, profiles: Space, codes: Codes, grades: BoundaryGrades | None
) -> tuple[Codes, BoundaryGrades | None, dict[str, int]]:
    """Merge modules that do not differ, and unassign genes with low module membership.

    Return the new codes, their grades, and the counts of merged modules and unassigned genes.
    """
    if (is_diluting := _find_diluting_genes(profiles, codes)).any():
        modules = relabel_by_size(np.where(is_diluting, -1, codes))
        codes, grades = _grade_with_unassigned(evidence, modules)
    n_merged, is_trimmed = 0, False
    while grades is not None:
        merged_codes = np.where(grades.noise_mask, -1, grades.homogeneous_groups)
        n_merged += int((merged_codes >= 0).sum()) - len(np.unique(merged_codes[merged_codes >= 0]))
        modules = relabel_by_size(merged_codes[codes])
        if not is_trimmed and modules.max() >= 0:
            modules, is_trimmed = (
                relabel_by_size(np.where(_is_module_member(profiles, modules), modules, -1)),
                True,
            )
        if np.array_equal(modules, np.where(grades.noise_mask[codes], -1, codes)) and not (
            grades.noise_mask[:-1].any()
        ):
            break
        codes, grades = _grade_with_unassigned(evidence, modules)
    n_unassigned = 0 if grades is None else int(grades.sizes[grades.noise_mask].sum())
    changes = {"merged": n_merged, "left_out": n_unassigned}
    return codes, grades, changes


def _is_module_member(profiles: Space, modules: Codes) -> NDArray[np.bool_]:
    """Mark genes whose held-out membership exceeds the null maximum over all modules."""
    z = compute_fisher_z(
        compute_module_membership(profiles, modules, held_out=True), profiles.n_features
    )
    return z > compute_max_z_threshold(int(modules.max()) + 1)


def _find_diluting_genes(profiles: Space, codes: Codes) -> NDArray[np.bool_]:
    """Mark the weak genes of each module whose mean correlation is below the minimum.

    The clusterer assigns every gene, so unrelated ones can dilute a real programme. Genes with a
    membership of sqrt(r) have a mean correlation of r.
    """
    is_weak = compute_mean_correlations(profiles, codes) < MIN_MODULE_CORRELATION
    memberships = compute_module_membership(profiles, codes, held_out=True)
    return take_with_fill(is_weak, codes, False) & (memberships < np.sqrt(MIN_MODULE_CORRELATION))


def _grade_with_unassigned(
    test_data: BoundaryTestData, modules: Codes
) -> tuple[Codes, BoundaryGrades | None]:
    """Move the genes with code -1 into a last cluster, and grade it as noise."""
    codes = np.where(modules < 0, modules.max() + 1, modules).astype(np.int32)
    return codes, grade_boundaries(test_data, codes, np.arange(codes.max() + 1) > modules.max())


class ModuleProfiles(NamedTuple):
    """The `modules` and `profiles` tables of a validation, and each gene's `membership`."""

    modules: pd.DataFrame
    profiles: pd.DataFrame | None
    membership: NDArray


def describe_modules(
    profiles: Space | None, labels: pd.Series, genes: pd.Index, samples: pd.Index
) -> ModuleProfiles | None:
    """Summarize each module's correlation, hub genes and mean profile.

    Return None if `profiles` is None or has missing values.
    """
    if profiles is None or profiles.has_missing:
        return None
    profiles = profiles.standardize_rows()
    codes, clusters = labels.cat.codes.to_numpy(dtype=np.int32), labels.cat.categories
    signs = find_gene_signs(profiles, codes)
    profiles = apply_gene_signs(profiles, signs)
    memberships = compute_module_membership(profiles, codes)
    members = pd.DataFrame({"code": codes, "membership": memberships, "name": genes})[codes >= 0]
    ranked = members.sort_values("membership", ascending=False, kind="stable")
    hubs = ranked.groupby("code").head(N_HUBS).groupby("code")["name"].agg(", ".join)
    modules = {
        "cluster": clusters,
        "correlation": compute_mean_correlations(profiles, codes),
        "hub_genes": hubs.to_numpy(),
    }
    means = None
    if profiles.n_features <= MAX_PROFILE_FEATURES:
        means = _compute_mean_profiles(profiles, codes, clusters, samples)
    return ModuleProfiles(pd.DataFrame(modules), means, memberships * signs)


def _compute_mean_profiles(
    profiles: Space, codes: Codes, clusters: pd.Index, samples: pd.Index
) -> pd.DataFrame:
    Z = profiles.get_dense_rows(slice(None))
    means = compute_centroids(Space(Z, "euclidean"), codes)
    standard_deviations = np.sqrt(
        compute_centroids(Space((Z - means[codes]) ** 2, "euclidean"), codes)
    )
    index_columns = {
        "cluster": np.repeat(clusters, len(samples)),
        "feature": np.tile(samples, len(clusters)),
    }
    return pd.DataFrame(index_columns | {"mean": means.ravel(), "sd": standard_deviations.ravel()})
