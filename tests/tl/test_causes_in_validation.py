"""`tl.validate` reports planted causes in its tables, its verdict and its exit status."""

import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.cli import main

OPTIONS = {"n_replicates": 3, "n_jobs": 1, "markers": False}


@pytest.fixture(scope="module")
def prepared_cells():
    """Three types of 100 cells from four donors, and 60 doublets of A and B."""
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(-1, 1, 400) * np.where(rng.random((3, 400)) < 0.1, 12, 1)
    means = np.repeat([*profiles, profiles[0] + profiles[1]], [100, 100, 100, 60], axis=0)
    counts = rng.poisson(means * rng.lognormal(0, 0.2, (360, 1))).astype(np.float32)
    adata = ad.AnnData(sparse.csr_matrix(counts))
    adata.obs["type"] = pd.Categorical(np.repeat(list("ABCX"), [100, 100, 100, 60]))
    adata.obs["donor"] = pd.Categorical(np.resize(list("pqrs"), 360))
    bcv.pp.prepare(adata, axis="obs")
    return adata


@pytest.fixture(scope="module")
def validated_cells(prepared_cells):
    adata = prepared_cells.copy()
    return adata, bcv.tl.validate(adata, keys="type", **OPTIONS)


def test_doublets_are_not_trusted_and_the_conclusion_says_why(validated_cells):
    _, result = validated_cells
    clusters = result.best_clusters
    assert clusters["cause"].dropna().to_dict() == {"X": "doublets"}
    assert clusters["trusted"].tolist() == [True, True, True, False]
    assert result.hierarchy.loc["X", ["cause", "trusted"]].tolist() == ["doublets", False]
    assert "cluster A and cluster B" in clusters.loc["X", "conclusion"].replace(
        "cluster B and cluster A", "cluster A and cluster B"
    )
    assert clusters.loc["C", "donors"] == "4 of 4 donors"
    assert clusters.loc["C", "conclusion"].startswith("Cluster C (100 cells) is trusted")
    assert result.trusted_fraction == pytest.approx(300 / 360)
    assert "Cluster X may be doublets" in result.verdict["Doubts"]


def test_the_suggested_code_removes_doublets_inside_a_cluster(prepared_cells):
    adata = prepared_cells.copy()
    adata.obs["coarse"] = adata.obs["type"].astype(str).replace({"X": "A"})
    result = bcv.tl.validate(adata, keys="coarse", **OPTIONS)
    assert "Inside cluster A" in result.verdict["Doubts"]
    exec(result.verdict["Next"].splitlines()[1], {"adata": adata, "bcv": bcv})
    kept_types = adata.obs.loc[adata.obs["biocv_clean"].notna(), "type"].astype(str)
    assert kept_types.value_counts().to_dict() == dict.fromkeys("ABC", 100)


def test_a_backed_file_without_counts_gives_the_same_causes(prepared_cells, tmp_path):
    adata = prepared_cells.copy()
    del adata.layers["counts"]
    adata.write_h5ad(tmp_path / "cells.h5ad")
    memory, backed = (
        bcv.tl.validate(ad.read_h5ad(tmp_path / "cells.h5ad", mode), keys="type", **OPTIONS)
        for mode in (None, "r")
    )
    assert backed.best_clusters.loc["X", "cause"] == "doublets"
    pd.testing.assert_frame_equal(memory.best_clusters, backed.best_clusters)
    pd.testing.assert_frame_equal(memory.flags, backed.flags)


@pytest.mark.parametrize("column", ["DF.classifications_0.25_0.09_913", "scDblFinder.class"])
def test_doublet_calls_are_detected_by_name(prepared_cells, column):
    adata = prepared_cells.copy()
    adata.obs[column] = np.where(adata.obs["type"] == "C", "Doublet", "Singlet")
    cluster = bcv.tl.validate(adata, keys="type", **OPTIONS).best_clusters.loc["C"]
    assert cluster["cause"] == "doublets"
    assert column in cluster["evidence"]


def test_loaded_evidence_follows_renamed_clusters(validated_cells):
    adata = validated_cells[0].copy()
    adata.obs["type"] = adata.obs["type"].cat.rename_categories({"A": "T cells"})
    assert "cluster T cells" in bcv.tl.load(adata).best_clusters.loc["X", "evidence"]


def test_robustness_says_where_it_disagrees(validated_cells):
    adata = validated_cells[0].copy()
    result = bcv.tl.robustness(adata, "type", n_pcs=[10], n_neighbors=[15], n_seeds=1, n_jobs=1)
    assert "disagrees with tl.validate on X: robust, but not trusted" in result.sentence


@pytest.mark.parametrize(("use", "is_suggested"), [("X_pca", True), ("X_harmony", False)])
def test_integration_is_not_suggested_twice(prepared_cells, use, is_suggested):
    adata = prepared_cells.copy()
    adata.obsm["X_harmony"] = adata.obsm["X_pca"]
    adata.obs["batch"] = np.where(adata.obs["type"] == "C", "second", "first")
    result = bcv.tl.validate(adata, keys="type", use=use, **OPTIONS)
    assert result.best_clusters.loc["C", "cause"] == "batch"
    assert ("integrate=True" in result.verdict["Next"]) == is_suggested


@pytest.mark.parametrize(("min_trusted", "status"), [(0.8, 0), (0.9, 3), (90, 2)])
def test_min_trusted_sets_the_exit_status(prepared_cells, tmp_path, min_trusted, status):
    prepared_cells.write_h5ad(tmp_path / "cells.h5ad")
    arguments = ["validate", tmp_path / "cells.h5ad", "-o", tmp_path / "out", "--keys", "type"]
    arguments += ["--n-replicates", 3, "--n-jobs", 1, "--min-trusted", min_trusted]
    assert main(list(map(str, arguments))) == status
    if status != 2:
        check = json.loads((tmp_path / "out" / "verdict.json").read_text())["trust_check"]
        assert check["passed"] == (status == 0)
        assert status == 0 or ("83.3%" in check["reason"] and "doublets: X" in check["reason"])
