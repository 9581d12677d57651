"""Module preservation: a permutation test of within-module correlation in a second data set."""

import numpy as np
import pandas as pd

from biocv.core import Codes, Space, compact_codes, compute_cluster_sizes
from biocv.metrics import adjust_benjamini_hochberg
from biocv.significance import apply_gene_signs, compute_mean_correlations, find_gene_signs


def compute_module_preservation(
    reference_profiles: Space,
    test_profiles: Space,
    codes: Codes,
    k: int,
    n_permutations: int,
    seed: int,
) -> pd.DataFrame:
    """Compare the modules of the same genes in two data sets, as Langfelder et al. (2011) do.

    The genes of an unsigned module keep the signs that they have in `reference_profiles`.
    """
    rng = np.random.default_rng(seed)
    codes, present = compact_codes(codes)
    signs = find_gene_signs(reference_profiles, codes)
    reference_profiles = apply_gene_signs(reference_profiles, signs)
    test_profiles = apply_gene_signs(test_profiles, signs)
    observed = compute_mean_correlations(test_profiles, codes)
    null = np.array(
        [
            compute_mean_correlations(test_profiles, rng.permutation(codes))
            for _ in range(n_permutations)
        ]
    )
    is_as_extreme = np.isnan(observed) | (null >= observed)  # a module of one gene gets p = 1
    p = (1 + is_as_extreme.sum(axis=0)) / (1 + n_permutations)
    columns = {
        "n_shared": compute_cluster_sizes(codes),
        "correlation": compute_mean_correlations(reference_profiles, codes),
        "correlation_other": observed,
        "expected": null.mean(axis=0),
        "z": (observed - null.mean(axis=0)) / np.maximum(null.std(axis=0, ddof=1), 1e-9),
        "p_value": p,
        "fdr": adjust_benjamini_hochberg(p, len(p)),
    }
    table = pd.DataFrame(columns, present).reindex(range(k))
    return table.fillna({"n_shared": 0}).astype({"n_shared": int})
