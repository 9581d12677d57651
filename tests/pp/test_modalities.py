"""Preprocessing by modality, in `pp.prepare` and on the copy that the tools make of raw values."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.cli import main
from biocv.core import InputError

CELL_TYPES = np.arange(180) % 3


def make_counts(n_features=300, depth=7):
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 1, n_features) * rng.lognormal(0, 0.7, (3, n_features))
    shares /= shares.sum(axis=1, keepdims=True)
    counts = rng.poisson(rng.lognormal(depth, 0.6, (180, 1)) * shares[CELL_TYPES])
    adata = AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    adata.obs["type"] = pd.Categorical(CELL_TYPES.astype(str))
    return adata


def make_arcsinh_values():
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.6, (180, 6)) + 5 * np.tile(np.eye(3), 2)[CELL_TYPES]


def test_tools_give_raw_counts_the_result_of_prepared_ones_and_keep_them():
    raw = make_counts()
    raw.X = sparse.csr_matrix(raw.X.multiply(np.arange(180)[:, None] != 4))  # an empty droplet
    counts, prepared = raw.X.toarray(), raw.copy()
    bcv.pp.prepare(prepared, axis="obs")
    result = bcv.tl.validate(raw, resolutions=[0.3], n_replicates=3)
    assert adjusted_rand_score(raw.obs["biocv"].dropna(), np.delete(CELL_TYPES, 4)) == 1
    assert (
        result.best_clusters["trusted"].all() and "raw counts" in result.params["preprocessing"][1]
    )
    assert_array_equal(raw.X.toarray(), counts)
    assert not raw.obsm and "counts" not in raw.layers and raw.var.empty
    expected = bcv.tl.silhouette(prepared, "type").score
    for key in ("type", "biocv"):
        assert bcv.tl.silhouette(raw, key, out=None).score == pytest.approx(expected)
    assert bcv.tl.silhouette(raw, "type", use="X").params["n_features"] == 300


def test_tools_log_raw_counts_of_genes():
    raw = make_counts()[:20].copy()
    raw.var["module"] = pd.Categorical(np.arange(300) % 2)
    logged = raw.copy()
    totals = np.asarray(raw.X.sum(axis=1))
    logged.X = np.log1p(raw.X.toarray() / totals * np.median(totals))
    expected = bcv.tl.silhouette(logged, "module").score
    assert bcv.tl.silhouette(raw, "module").score == pytest.approx(expected, abs=1e-5)


def test_prepare_computes_tfidf_and_lsi_of_peaks():
    adata = make_counts(3000, depth=6)
    adata.var_names = [f"chr1:{start}-{start + 500}" for start in range(1000, 3_001_000, 1000)]
    counts = adata.X.toarray()
    bcv.pp.prepare(adata, axis="obs")
    frequencies = np.maximum(counts.sum(axis=0), 1) / 180
    expected = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True) / frequencies)
    assert_allclose(adata.X.toarray(), expected, rtol=1e-5)
    labels = KMeans(3, n_init=5, random_state=0).fit_predict(adata.obsm["X_lsi"])
    assert adjusted_rand_score(labels, CELL_TYPES) == 1
    result = bcv.tl.validate(adata, keys="type", n_replicates=3)
    assert result.params["use"] == "obsm.X_lsi" and result.best_clusters["trusted"].all()


def test_lsi_ignores_a_frequent_peak_in_noise():
    rng = np.random.default_rng(0)
    rates = np.append(0.3, np.full(9999, 0.003))
    adata = AnnData(sparse.csr_matrix(rng.random((400, 10_000)) < rates, dtype=np.float32))
    is_open = adata.X[:, 0].toarray().ravel()
    bcv.pp.prepare(adata, axis="obs", neighbors=False)
    assert np.abs(np.corrcoef(adata.obsm["X_lsi"].T, is_open)[-1, :-1]).max() < 0.3


@pytest.mark.parametrize(("depth", "scale"), [(4, 1), (7, 1), (15, 1), (5, 1e6)])
def test_prepare_takes_counts_and_cpm_of_any_depth_for_rna(depth, scale):
    adata = make_counts(depth=depth)
    if scale > 1:
        adata.X = adata.X.toarray() / np.asarray(adata.X.sum(axis=1)) * scale
    assert "median total" in bcv.pp.prepare(adata, axis="obs", neighbors=False)[0]


@pytest.mark.parametrize("cofactor", [5, 150])
def test_prepare_recovers_arcsinh_values_of_markers(cofactor):
    expected = make_arcsinh_values()
    adata = AnnData(np.column_stack([np.arange(180), cofactor * np.sinh(expected)]))
    adata.var_names = ["Time", *"ABCDEF"]
    bcv.pp.prepare(adata, axis="obs")
    assert_allclose(adata.X, expected, atol=1e-5)
    assert adata.obs["Time"].tolist() == list(range(180))


def test_ambiguous_values_are_refused_until_modality_is_given(tmp_path, capsys):
    expected = np.abs(make_arcsinh_values())
    adata = AnnData(5 * np.sinh(expected), {"type": CELL_TYPES.astype(str)})
    with pytest.raises(InputError, match="'cytometry' or 'proteomics' or 'rna'"):
        bcv.tl.validate(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    command = ["silhouette", str(tmp_path / "cells.h5ad"), "type", "--overwrite"]
    command += ["--output", str(tmp_path / "out")]
    assert (main(command), main([*command, "--no-prepare"])) == (2, 0)
    assert main([*command, "--modality", "cytometry"]) == 0
    assert "arcsinh(x / 5)" in capsys.readouterr().out
    bcv.pp.prepare(adata, axis="obs", modality="cytometry")
    assert_allclose(adata.X, expected, atol=1e-5)


@pytest.mark.parametrize("transform", [np.exp2, lambda logs: np.exp2(logs).round(), np.asarray])
def test_prepare_treats_zero_intensities_as_missing_and_removes_loading(transform):
    rng = np.random.default_rng(0)
    logs = rng.normal(24, 2, 200) + rng.normal(0, 1, (12, 1))  # protein level and loading only
    intensities = np.where(logs < 22, 0, transform(logs))
    adata = AnnData(intensities.copy())
    assert "proteomics" in bcv.pp.prepare(adata, axis="obs")[0]
    assert np.ptp(adata.X, axis=0).max() < 1e-4
    assert_array_equal(adata.layers["intensities"], intensities)


def test_prepare_rejects_modality_that_an_embedding_would_void():
    adata = AnnData(150 * np.sinh(make_arcsinh_values()), obsm={"X_pca": np.zeros((180, 2))})
    with pytest.raises(InputError, match="X_pca"):
        bcv.pp.prepare(adata, axis="obs", modality="cytometry")


def test_pca_uses_variable_genes_and_fixed_keys_under_any_preset(monkeypatch):
    import scanpy as sc

    monkeypatch.setattr(sc._settings.presets, "_missing_scanpy2_deps", list)
    adata = AnnData(np.random.default_rng(0).normal(size=(60, 40)))
    adata.var["highly_variable"] = np.arange(40) < 10
    with sc.settings.override(preset=sc.Preset.ScanpyV2Preview):
        bcv.pp.pca(adata, axis="obs")
    expected = np.linalg.eigvalsh(np.cov(adata.X[:, :10].T))[:0:-1]
    assert_allclose(adata.obsm["X_pca"].var(axis=0, ddof=1), expected, rtol=1e-4)
    assert_allclose(adata.uns["pca"]["variance"], expected, rtol=1e-4)
