import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer

import biocv as bcv
from biocv.core import InputError

NAN = np.nan
parametrize_matrix_type = pytest.mark.parametrize(
    "matrix_type", [np.array, sparse.csr_matrix, sparse.csc_array]
)


def to_dense(X):
    return X.toarray() if sparse.issparse(X) else X


def make_incomplete_matrix(shape=(8, 200), missing_fraction=0.2):
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < missing_fraction, NAN, rng.normal(size=shape))


@parametrize_matrix_type
def test_filters_select_expected_genes(matrix_type):
    genes = [[0.1, 0.2, 0.3], [-0.6, NAN, -0.1], [2, 2, 2], [NAN] * 3, [0, 0.58, 0]]
    adata = anndata.AnnData(matrix_type(np.array(genes).T))

    def get_kept_indices(gene_filter, *arguments, **options):
        return np.flatnonzero(gene_filter(adata, *arguments, inplace=False, **options)).tolist()

    assert get_kept_indices(bcv.pp.filter_complete) == [0, 2, 4]
    assert get_kept_indices(bcv.pp.filter_complete, max_missing=0.4) == [0, 1, 2, 4]
    assert get_kept_indices(bcv.pp.filter_fold_change) == [1, 2]
    assert get_kept_indices(bcv.pp.filter_fold_change, 100, base=10) == [2]
    assert get_kept_indices(bcv.pp.filter_cv, 0.6) == [1, 4]
    assert get_kept_indices(bcv.pp.filter_cv, 0.6, signed=True) == [0, 4]
    with pytest.raises(InputError, match="None of the 5 genes"):
        bcv.pp.filter_fold_change(adata, 99)
    bcv.pp.filter_complete(adata)
    assert adata.var_names.tolist() == ["0", "2", "4"]


def test_filters_reproduce_gene_counts_on_heat_shock_data(data_dir):
    adata = bcv.datasets.gasch()
    assert bcv.pp.filter_complete(adata, inplace=False).sum() == 3643
    assert bcv.pp.filter_cv(adata, inplace=False).sum() == 5537  # as in the thesis
    # Values have two decimals, so neighbours tie, and rounding decides among them.
    expected_knn_count = pytest.approx(4687, abs=20)
    for method, n_genes in {"zero": 4639, "knn": expected_knn_count, "iterative": 4650}.items():
        imputed_data = bcv.pp.impute(adata, method, copy=True)
        assert bcv.pp.filter_fold_change(imputed_data, inplace=False).sum() == n_genes


@parametrize_matrix_type
@pytest.mark.parametrize("missing_fraction", [0.2, 0.7])
def test_impute_blockwise_knn_matches_scikit_learn(matrix_type, missing_fraction, monkeypatch):
    monkeypatch.setattr("biocv.pp._impute.MAX_DISTANCES_PER_BLOCK", 10_000)
    X = make_incomplete_matrix(missing_fraction=missing_fraction)
    X = X[:, ~np.isnan(X).all(axis=0)]
    expected = KNNImputer(n_neighbors=10).fit_transform(X.T).T
    for n_jobs in (1, 2):
        adata = anndata.AnnData(matrix_type(X))
        bcv.pp.impute(adata, n_jobs=n_jobs)
        assert type(adata.X) is type(matrix_type(X))
        assert_allclose(to_dense(adata.X), expected, atol=1e-12)
        assert_array_equal(adata.var["n_imputed"], np.isnan(X).sum(axis=0))


@pytest.mark.parametrize("method", ["zero", "mean", "knn", "iterative"])
def test_impute_preserves_observed_values_and_makes_empty_gene_constant(method):
    X = make_incomplete_matrix((4, 40))
    X[:, 0] = NAN
    imputed_data = bcv.pp.impute(anndata.AnnData(X.copy()), method, copy=True).X
    assert np.isfinite(imputed_data).all()
    assert_array_equal(imputed_data[~np.isnan(X)], X[~np.isnan(X)])
    assert np.ptp(imputed_data[:, 0]) == 0


@parametrize_matrix_type
@pytest.mark.parametrize("axis", ["obs", "var"])
def test_standardize_matches_scipy_zscore(matrix_type, axis):
    X = make_incomplete_matrix(missing_fraction=0.05)
    adata = anndata.AnnData(matrix_type(X))
    bcv.pp.standardize(adata, axis=axis)
    expected = stats.zscore(X, axis=int(axis == "obs"), ddof=1, nan_policy="omit")
    assert_allclose(adata.X, expected, atol=1e-12)


def test_standardize_does_not_modify_parent_of_view():
    parent = bcv.datasets.spellman()
    view = parent[:, :10]
    bcv.pp.standardize(view)
    assert_array_equal(parent.X, bcv.datasets.spellman().X)
    assert_allclose(view.X.std(axis=0, ddof=1), 1)


@parametrize_matrix_type
@pytest.mark.parametrize(("shape", "n_comps"), [((12, 90), 4), ((600, 30), 4), ((600, 6), 6)])
def test_pca_of_genes_matches_scikit_learn(matrix_type, shape, n_comps):
    X = np.random.default_rng(0).poisson(2, shape).astype(np.float32)
    adata = anndata.AnnData(matrix_type(X))
    bcv.pp.pca(adata, n_comps, axis="var")
    sklearn_pca = PCA(n_comps, svd_solver="full")
    scores = sklearn_pca.fit_transform(stats.zscore(X.astype(float), ddof=1).T)
    assert_allclose(adata.varm["X_pca"], scores, atol=1e-8)
    stored = adata.uns["gene_pca"]
    assert_allclose(stored["variance_ratio"], sklearn_pca.explained_variance_ratio_, atol=1e-12)
    assert_allclose(stored["loadings"][:, :4], sklearn_pca.components_[:4].T, atol=1e-8)


def test_pca_stores_cell_and_gene_results_separately():
    adata = bcv.datasets.spellman()
    bcv.pp.pca(adata, 2, axis="obs")
    bcv.pp.pca(adata, axis="var")
    assert len(adata.uns["pca"]["variance"]) == 2
    variance = adata.uns["gene_pca"]["variance"]
    assert (variance[:3] ** 2).sum() / (variance**2).sum() == pytest.approx(0.955, abs=5e-4)


def test_preprocessing_rejects_invalid_input_without_modifying_it():
    adata = anndata.AnnData(make_incomplete_matrix())
    with pytest.raises(InputError, match=r"PCA does not support missing values.*pp.impute"):
        bcv.pp.pca(adata, 2, axis="var")
    with pytest.raises(InputError, match="n_comps=13"):
        bcv.pp.pca(bcv.datasets.spellman(), 13, axis="var")
    adata.X[0, 0] = np.inf
    with pytest.raises(InputError, match="infinite"):
        bcv.pp.impute(adata)
    mostly_empty = anndata.AnnData(np.array([[1, 2, 3], [0, 0, 0], [0, 0, 0]]))
    with pytest.raises(InputError, match="2 of 3 have no counts"):
        bcv.pp.prepare(mostly_empty, axis="obs")
    assert (mostly_empty.shape, "counts" in mostly_empty.layers) == ((3, 3), False)


def make_counts(matrix_type):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.gamma(1, 2, (2, 120))[np.arange(61) % 2])
    X[60] = 0
    return anndata.AnnData(matrix_type(X))


@parametrize_matrix_type
def test_prepare_normalizes_counts_and_selects_genes(matrix_type):
    adata, expected = make_counts(matrix_type), make_counts(np.array)[:60].copy()
    steps = bcv.pp.prepare(adata, axis="var", n_top_genes=40)
    assert "1 cells or samples were removed" in steps[0] and "raw counts" in steps[1]
    assert_array_equal(to_dense(adata.layers["counts"]), expected[:, adata.var_names].X)
    totals = expected.X.sum(axis=1, keepdims=True)
    logged = pd.DataFrame(np.log1p(expected.X / totals * np.median(totals))).rename(columns=str)
    assert adata.n_vars == 40
    assert_allclose(to_dense(adata.X), logged[adata.var_names], rtol=1e-5)
    assert bcv.pp.prepare(adata, axis="var") == []


def test_prepare_builds_cell_graph_from_counts():
    adata = make_counts(sparse.csr_matrix)
    assert "graph" in bcv.pp.prepare(adata, axis="obs", n_top_genes=80)[-1]
    assert adata.shape == (60, 120) and sparse.issparse(adata.X)
    cells, neighbours = adata.obsp["distances"].nonzero()
    assert_array_equal(cells % 2, neighbours % 2)
    assert bcv.pp.prepare(adata, axis="obs") == []


def test_prepare_imputes_missing_values():
    X = make_incomplete_matrix(missing_fraction=0.05)
    X[:5, 0] = NAN
    adata = anndata.AnnData(X.copy())
    removed, imputed = bcv.pp.prepare(adata, axis="var")
    assert "'0'" in removed and imputed.startswith(f"{np.isnan(X[:, 1:]).sum()} missing")
    assert_allclose(adata.X, KNNImputer(n_neighbors=10).fit_transform(X[:, 1:].T).T, atol=1e-12)


def test_prepare_skips_data_that_needs_no_preprocessing():
    assert bcv.pp.prepare(sc.datasets.pbmc68k_reduced(), axis="obs") == []
    assert bcv.pp.prepare(anndata.AnnData(np.eye(3)), axis="var") == []


@pytest.mark.parametrize("kind", ["counts", "tpm", "logged"])
def test_prepare_computes_unscaled_pca_and_matches_scanpy_graph(kind):
    raw = make_counts(np.array).X[:60].astype(float)
    if kind == "tpm":
        raw = raw / raw.sum(axis=1, keepdims=True) * 1e6
    totals = raw.sum(axis=1, keepdims=True)
    logged = np.log1p(raw / totals * np.median(totals))
    adata = anndata.AnnData(logged.copy() if kind == "logged" else raw)
    steps = bcv.pp.prepare(adata, axis="obs")
    assert adata.uns["biocv_preprocessing"] == steps
    assert_allclose(adata.X, logged, rtol=1e-5)
    singular_values = np.linalg.svd(logged - logged.mean(axis=0), compute_uv=False)[:50]
    assert_allclose(np.linalg.norm(adata.obsm["X_pca"], axis=0), singular_values, rtol=1e-3)
    expected = anndata.AnnData(adata.X, obsm=adata.obsm)
    sc.pp.neighbors(expected)
    for key in ("connectivities", "distances"):
        assert abs(adata.obsp[key] - expected.obsp[key]).max() < 1e-2


def test_prepare_selects_log_transformed_genes_by_variance():
    X = np.log1p(make_counts(np.array).X[:60])
    adata = anndata.AnnData(X.copy())
    bcv.pp.prepare(adata, axis="obs", n_top_genes=80, neighbors=False)
    selected = X[:, np.argsort(-X.var(axis=0))[:80]]
    expected = np.linalg.svd(selected - selected.mean(axis=0), compute_uv=False)[:50]
    assert_allclose(np.linalg.norm(adata.obsm["X_pca"], axis=0), expected, rtol=1e-3)


@pytest.mark.slow
def test_prepare_builds_graph_above_8192_cells():
    rng, truth = np.random.default_rng(0), np.arange(8300) % 3
    adata = anndata.AnnData(rng.poisson(rng.lognormal(size=(3, 80))[truth]).astype(np.float32))
    bcv.pp.prepare(adata, axis="obs")
    cells, neighbours = adata.obsp["connectivities"].nonzero()
    assert_array_equal(truth[cells], truth[neighbours])
