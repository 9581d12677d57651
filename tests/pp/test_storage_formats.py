import anndata
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.cli import main
from biocv.core import ExpressionMatrix, _expression_matrix
from biocv.io import _backed
from biocv.pp import _block_pca, _prepare


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(_expression_matrix, "MAX_BLOCK_ROWS", 70)


def make_counts(n_cells=300, n_genes=600):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1.5, 1, n_genes) * rng.lognormal(0, 0.7, (4, n_genes))
    rates[:, 0] = 0
    counts = rng.poisson(rates[np.arange(n_cells) % 4] * rng.lognormal(0, 0.3, (n_cells, 1)))
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32))


def convert_storage(adata, storage, directory):
    adata = adata.copy()
    if storage in ("dense", "backed_dense"):
        adata.X = adata.X.toarray()
    if storage in ("csc", "backed_csc"):
        adata.X = adata.X.tocsc()
    if storage.startswith("backed"):
        compression = "gzip" if storage == "backed_gzip" else None
        adata.write_h5ad(directory / "counts.h5ad", compression=compression)
        return anndata.read_h5ad(directory / "counts.h5ad", backed="r")
    if storage == "zarr":
        group = zarr.open_group(directory / "counts.zarr")
        anndata.io.write_elem(group, "X", adata.X, dataset_kwargs={"chunks": (500,)})
        adata.X = anndata.io.sparse_dataset(group["X"])
    if storage == "dask":
        adata.X = dask.array.from_array(adata.X, chunks=(110, -1), asarray=False)
    return adata


STORAGES = ["dense", "csc", "backed", "backed_gzip", "backed_dense", "backed_csc", "zarr", "dask"]


@pytest.mark.parametrize(
    ("n_cells", "max_covariance_genes"),
    [(300, 4000), (90, 4000), (300, 10)],
    ids=["covariance", "gram", "arpack"],
)
def test_prepare_matches_scanpy(n_cells, max_covariance_genes, monkeypatch):
    monkeypatch.setattr(_block_pca, "MAX_COVARIANCE_GENES", max_covariance_genes)
    actual, expected = make_counts(n_cells), make_counts(n_cells)
    bcv.pp.prepare(actual, axis="obs", n_top_genes=150, neighbors=False)
    sc.pp.normalize_total(expected)
    sc.pp.log1p(expected)
    sc.pp.highly_variable_genes(expected, n_top_genes=150)
    sc.pp.pca(expected, dtype="float64")
    assert_allclose(actual.X.toarray(), expected.X.toarray(), rtol=1e-5)
    pd.testing.assert_frame_equal(actual.var, expected.var, check_like=True, atol=1e-4)
    assert_allclose(actual.obsm["X_pca"][:, :10], expected.obsm["X_pca"][:, :10], atol=2e-3)
    for name in ("variance", "variance_ratio"):
        assert_allclose(actual.uns["pca"][name], expected.uns["pca"][name], rtol=1e-4)


@pytest.mark.parametrize("storage", STORAGES)
def test_results_do_not_depend_on_storage(storage, tmp_path):
    expected = make_counts()
    expected.obs["type"] = pd.Categorical(np.arange(300) % 4)
    actual = convert_storage(expected, storage, tmp_path)
    rows = np.array([299, 5, 6, 7, 5, 0, 150])
    block = ExpressionMatrix(actual.X, actual.var_names).read_rows(rows)
    assert_array_equal(sparse.csr_array(block).toarray(), expected.X[rows].toarray())
    for adata, n_jobs in [(expected, 1), (actual, 2)]:
        bcv.pp.prepare(adata, axis="obs", n_top_genes=150, n_jobs=n_jobs)
    assert actual.isbacked == storage.startswith("backed")
    assert_array_equal(actual.obsm["X_pca"], expected.obsm["X_pca"])
    pd.testing.assert_frame_equal(bcv.tl.markers(actual, "type"), bcv.tl.markers(expected, "type"))
    actual.file.close()


@pytest.mark.parametrize("storage", ["backed", "dask"])
def test_prepare_removes_empty_cells_from_any_storage(storage, tmp_path):
    adata = make_counts()
    expected = adata[1:].copy()
    adata.X = sparse.vstack([sparse.csr_matrix((1, 600), dtype=np.float32), expected.X], "csr")
    actual = convert_storage(adata, storage, tmp_path)
    for data in (actual, expected):
        bcv.pp.prepare(data, axis="obs", n_top_genes=150, neighbors=False)
    assert actual.obs_names.equals(expected.obs_names) and not actual.isbacked
    assert_array_equal(actual.obsm["X_pca"], expected.obsm["X_pca"])


def test_large_logged_matrix_shares_indices_with_counts(monkeypatch):
    small, large = make_counts(), make_counts()
    bcv.pp.prepare(small, axis="obs", neighbors=False)
    monkeypatch.setattr(_prepare, "MIN_SHARED_INDICES", 1000)
    bcv.pp.prepare(large, axis="obs", neighbors=False)
    assert not np.shares_memory(small.X.indices, small.layers["counts"].indices)
    assert np.shares_memory(large.X.indices, large.layers["counts"].indices)
    assert_array_equal(large.layers["counts"].toarray(), make_counts().X.toarray())


@pytest.mark.parametrize("name", ["plain.h5ad", "gzip.h5ad", "counts.zarr"])
def test_command_writes_same_result_without_loading_matrices(name, tmp_path, monkeypatch):
    adata, path = make_counts(), tmp_path / name
    adata.layers["spliced"], adata.layers["dense"] = adata.X * 2, adata.X.toarray()
    adata.raw = make_counts(n_genes=700)
    if path.suffix == ".zarr":
        adata.write_zarr(path)
    else:
        adata.write_h5ad(path, compression="gzip" if name == "gzip.h5ad" else None)
    arguments = ["sweep", str(path), "--resolutions", "0.5", "-o"]
    assert main([*arguments, str(tmp_path / "memory")]) == 0
    monkeypatch.setattr(_backed, "MIN_BACKED_ROWS", 1)
    monkeypatch.setattr(_backed, "MIN_BACKED_VALUES", 1)
    assert main([*arguments, str(tmp_path / "backed")]) == 0
    with h5py.File(tmp_path / "backed/result.h5ad") as file:
        assert file["X/indices"] == file["layers/counts/indices"]  # only the block writer links
    actual, expected = (
        anndata.read_h5ad(tmp_path / mode / "result.h5ad") for mode in ("backed", "memory")
    )
    pd.testing.assert_frame_equal(actual.obs, expected.obs)
    assert set(actual.uns) == set(expected.uns) and set(actual.layers) == set(expected.layers)
    for layer, matrix in expected.layers.items():
        assert abs(actual.layers[layer] - matrix).max() == 0
    assert abs(actual.layers["counts"] - adata.X).max() == 0
    assert abs(actual.raw.X - adata.raw.X).max() == 0


@pytest.mark.slow
def test_validate_gives_same_labels_from_memory_file_and_dask_cluster(tmp_path):
    from distributed import Client, get_task_stream

    memory = make_counts()
    backed, lazy = (convert_storage(memory, storage, tmp_path) for storage in ("backed", "dask"))
    for adata in (memory, backed):
        bcv.pp.prepare(adata, axis="obs")
        bcv.tl.validate(adata, resolutions=[0.5, 2])
    backed.file.close()
    with Client(processes=False, n_workers=2, dashboard_address=None), get_task_stream() as stream:
        bcv.pp.prepare(lazy, axis="obs")
        bcv.tl.validate(lazy, resolutions=[0.5, 2])
    assert any("apply_to_copy" in str(task["key"]) for task in stream.data)
    assert adjusted_rand_score(np.arange(300) % 4, memory.obs["biocv"]) == 1
    for adata in (backed, lazy):
        pd.testing.assert_frame_equal(adata.obs, memory.obs)


def test_prepare_accepts_identical_cells():
    adata = anndata.AnnData(np.tile(np.arange(60), (10, 1)))
    bcv.pp.prepare(adata, axis="obs", n_top_genes=20, neighbors=False)
    assert_allclose(adata.obsm["X_pca"], 0, atol=1e-5)
