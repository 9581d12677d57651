"""Modules that are significant but not biology, and modules with genes of both signs."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.core import as_euclidean_space
from biocv.significance import apply_gene_signs, compute_mean_correlations, find_gene_signs

MODULES = np.repeat([0, 1, 2, 3], 40)
SIGNS = np.where(np.arange(160) % 3 == 0, -1, 1)


def simulate_modules(loadings, n_samples=60, seed=0):
    """Simulate four modules, whose genes correlate by loading² / (1 + loading²)."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 4))[:, MODULES] * loadings + rng.normal(size=(n_samples, 160))
    var = pd.DataFrame({"module": pd.Categorical.from_codes(MODULES, list("ABCD"))})
    return ad.AnnData(X, var=var.rename(index="gene{}".format))


def validate_modules(adata, **options):
    return bcv.tl.validate(adata, axis="var", keys="module", n_replicates=2, **options)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_signs_are_recovered_and_give_the_sign_aware_correlation(convert):
    X = simulate_modules(2 * SIGNS).X.T
    profiles = as_euclidean_space(convert(X)).standardize_rows()
    signs = find_gene_signs(profiles, MODULES)
    assert signs.tolist() == SIGNS.tolist()
    expected = np.corrcoef(X[:40] * SIGNS[:40, None])[np.triu_indices(40, 1)].mean()
    actual = compute_mean_correlations(apply_gene_signs(profiles, signs), MODULES)[0]
    assert actual == pytest.approx(expected)


def test_random_labels_get_no_signs():
    profiles = as_euclidean_space(simulate_modules(2 * SIGNS).X.T).standardize_rows()
    assert (find_gene_signs(profiles, np.random.default_rng(0).permutation(MODULES)) == 1).all()


def test_unsigned_modules_are_trusted_and_preserved_only_with_the_same_signs():
    adata, other = simulate_modules(2 * SIGNS), simulate_modules(2 * SIGNS, seed=1)
    other.X[:, :40:2] *= -1
    assert validate_modules(adata).best_clusters["trusted"].all()
    table = bcv.tl.preservation(adata, "module", other, n_permutations=199)
    assert table["preserved"].tolist() == [False, True, True, True]


def test_significant_module_with_negligible_correlation_is_not_trusted_or_preserved():
    loadings = np.array([0.15, 0.4, 0.4, 0.4])[MODULES]  # correlations of 0.02 and 0.14
    adata, other = (simulate_modules(loadings, 2000, seed) for seed in (0, 1))
    assert validate_modules(adata).best_clusters["grade"].eq("unsupported").tolist() == [1, 0, 0, 0]
    other.X[:, 40:] = np.random.default_rng(2).normal(size=(2000, 120))
    row = bcv.tl.preservation(adata, "module", other, n_permutations=199).loc["A"]
    assert row["fdr"] <= 0.05 and not row["preserved"]


def test_modules_from_one_sample_or_the_batch_get_their_cause():
    adata = simulate_modules(np.array([0, 0, 2, 2])[MODULES])
    adata.obs["run"] = np.repeat(["a", "b", "c"], 20)
    adata.X[7, :40] += 15
    adata.X[:20, 40:120] += 3  # module C is also co-expressed within each batch
    table = validate_modules(adata, covariates={"batch": "run"}).best_clusters
    assert table["cause"].fillna("").tolist() == ["outlier sample", "batch", "", ""]
    assert table["trusted"].tolist() == [False, False, True, True]
    assert "sample 7" in table.loc["A", "evidence"]
    table = validate_modules(adata, covariates={"condition": "run"}).best_clusters
    assert table.loc["B", ["cause", "trusted"]].tolist() == ["condition", True]
    with pytest.raises(bcv.InputError, match="batch"):
        validate_modules(adata, covariates={"depth": "run"})
