"""Replication across donors and batches, `tl.compare_embeddings` and `tl.robustness`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from sklearn.metrics import silhouette_score

import biocv as bcv
from benchmarks import replication
from biocv.cli import main


def simulate_study(n=600, shift=0):
    """Simulate three cell types in four donors; `shift` offsets two donors in X_pca only."""
    rng, types, donors = np.random.default_rng(0), np.arange(n) % 3, np.arange(n) * 4 // n
    corrected = 10 * np.eye(3, 12)[types] + rng.normal(size=(n, 12))
    raw = corrected + shift * np.outer(donors < 2, np.eye(12)[5])
    obs = pd.DataFrame({"type": types, "Patient ID": donors}).astype(str).rename(index=str)
    return ad.AnnData(raw, obs, obsm={"X_pca": raw, "X_corrected": corrected})


def test_validate_distrusts_single_donor_cluster_and_reports_it_once():
    adata = simulate_study()
    adata.obsm["X_pca"][:90:3, 7] += 20
    adata.obs["label"] = adata.obs["type"].mask(adata.obsm["X_pca"][:, 7] > 10, "private")
    adata = adata[~((adata.obs["type"] == "1") & (adata.obs["Patient ID"] == "3"))].copy()
    result = bcv.tl.validate(adata, keys="label")
    assert result.best_clusters["n_batches"].to_dict() == {"0": 4, "1": 3, "2": 4, "private": 1}
    assert result.best_clusters["trusted"].tolist() == [True, True, True, False]
    table = result.replication.set_index("cluster")
    assert table["n_held"].equals(table["n_testable"])
    assert table.loc[["1", "private"], "n_held"].tolist() == [3, 0]
    assert "every other cluster replicates in 3 of 3" in result.verdict["Design"]
    assert "Cluster private comes almost wholly from one donor" in result.verdict["Doubts"]
    assert str(result.verdict).count("luster private") == 1


def test_replication_detects_labels_swapped_in_one_donor():
    adata = simulate_study()
    swapped = adata.obs["type"].map({"0": "1", "1": "0", "2": "2"})
    adata.obs["label"] = adata.obs["type"].mask(adata.obs["Patient ID"] == "0", swapped)
    table = bcv.tl.validate(adata, keys="label").replication
    assert table[["n_present", "n_found"]].to_numpy().tolist() == [[4, 3], [4, 3], [4, 4]]


def test_boundary_holds_only_if_supported_and_in_donors_with_enough_cells():
    adata = simulate_study()
    X, types = adata.obsm["X_pca"], adata.obs["type"]
    X[:, 8] += 10 * np.isin(np.arange(600), [*range(0, 300, 15), 300, 450])  # 10, 10, 1 and 1 cells
    labels = types.mask(X[:, 8] > 5, "rare").mask((types == "1") & (X[:, 9] > 0), "cut")
    adata.obs["label"] = labels
    table = bcv.tl.validate(adata, keys="label", n_replicates=0).replication.set_index("cluster")
    columns = ["n_present", "n_found", "n_held", "n_testable", "neighbor"]
    assert table.loc["rare", columns].tolist() == [2, 2, 2, 2, "0"]
    assert table.loc["cut", columns].tolist() == [4, 0, 0, 4, "1"]


def test_verdict_gives_no_replication_count_for_a_cluster_with_too_few_cells_per_donor():
    adata = simulate_study()
    is_rare = np.arange(600) % 50 == 0  # 3 cells per donor
    adata.obsm["X_pca"][is_rare, 8] += 30
    adata.obs["label"] = adata.obs["type"].mask(is_rare, "rare")
    design = bcv.tl.validate(adata, keys="label", n_replicates=0).verdict["Design"]
    assert "too few cells to test the replication of cluster rare." in design
    assert "every other cluster replicates in 4 of 4." in design


def test_validate_detects_and_flags_every_covariate_kind():
    adata = simulate_study()
    obs, rng = adata.obs, np.random.default_rng(0)
    obs["treatment"] = np.where(obs["type"] == "0", "drug", "none")
    obs["Phase"] = np.where(obs["type"] == "1", rng.choice(["S", "G2M"], 600), "G1")
    obs["scDblFinder.score"] = rng.random(600) + (obs["type"] == "2")
    obs["sample"], obs["lane"] = obs.index, rng.integers(2, size=600)
    expected = set(obs) - {"type", "sample"}
    result = bcv.tl.validate(adata, keys="type")
    assert set(result.params["covariates"]) == expected
    flags = set(zip(result.flags["cluster"], result.flags["covariate"], strict=True))
    assert flags >= {("0", "condition"), ("1", "phase"), ("2", "doublet")}
    # A population may be specific to a condition or a phase, but not to high doublet scores.
    assert result.best_clusters["trusted"].tolist() == [True, True, False]
    assert result.best_clusters.loc["2", "cause"] == "doublets"
    assert "No donor or batch" in bcv.tl.validate(adata, covariates={}).verdict["Technical"]


def test_validate_infers_batches_from_barcodes():
    adata, rng = simulate_study(shift=15), np.random.default_rng(0)
    adata.obs_names = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(600)]
    adata.obs = pd.DataFrame({"half": np.repeat(["a", "b"], 300)}, adata.obs_names)
    concatenated = ad.concat([adata[:300], adata[300:]], index_unique="_")
    assert not bcv.tl.validate(concatenated, keys="half").best_clusters["trusted"].any()


def test_validate_distrusts_population_simulated_in_one_real_donor(data_dir):
    trusted = bcv.tl.validate(replication.plant_donor_population(0), keys="label").best_clusters[
        "trusted"
    ]
    assert trusted.sum() == 4 and not trusted["planted"]


def test_validate_scores_each_key_in_its_recorded_space():
    adata = simulate_study(shift=15)
    for out, use, n_pcs in (("raw", "X_pca", 8), ("corrected", "X_corrected", 12)):
        sc.pp.neighbors(adata, use=f"obsm.{use}", n_pcs=n_pcs)
        bcv.tl.validate(adata, out=out, covariates={})
    result = bcv.tl.validate(adata, keys=["raw", "corrected"], covariates={"batch": "Patient ID"})
    expected = [
        silhouette_score(adata.obsm["X_pca"][:, :8], adata.obs["raw"]),
        silhouette_score(adata.obsm["X_corrected"], adata.obs["corrected"]),
    ]
    assert result.table["silhouette"].tolist() == pytest.approx(expected)
    assert bcv.tl.silhouette(adata, "raw").score == pytest.approx(expected[0])
    assert result.best == "corrected" and set(result.clusters["candidate"]) == {"raw", "corrected"}


def test_compare_embeddings_ranks_corrected_above_uncorrected_and_random(tmp_path, capsys):
    adata = simulate_study(shift=15)
    adata.obsm["X_erased"] = np.random.default_rng(0).normal(size=(600, 12))
    keys = ["X_erased", "X_pca", "X_corrected"]
    table = bcv.tl.compare_embeddings(adata, keys, batch="Patient ID").table
    assert table.index.tolist() == keys[::-1]
    # A cell's neighbours are from its own two donors in X_pca: 1/2 others, where chance gives 3/4.
    assert table["mixing"][:2].tolist() == pytest.approx([1, 2 / 3], abs=0.03)
    adata.write_h5ad(file := tmp_path / "cells.h5ad")
    assert (
        main(["compare-embeddings", str(file), *keys, "--batch", "Patient ID", "-o", str(tmp_path)])
        == 0
    )
    assert main(["robustness", str(file), "type", "--n-seeds", "1", "-o", str(tmp_path)]) == 0
    assert "X_corrected is the one to cluster" in capsys.readouterr().out


def test_robustness_identifies_required_components():
    adata = simulate_study()
    hidden = np.arange(600) % 6 == 0
    adata.obsm["X_pca"][hidden, 11] += 12
    adata.obs["label"] = adata.obs["type"].mask(hidden, "late")
    result = bcv.tl.robustness(adata, "label")
    late = result.grid.query("cluster == 'late'").groupby("n_pcs")["jaccard"]
    assert late.max()[10] < 0.6 and late.min()[12] == 1
    assert result.clusters["robust"].to_dict() == {"0": False, "1": True, "2": True, "late": False}
    assert result.grid.equals(bcv.tl.robustness(adata, "label", n_jobs=1).grid)
    image = bcv.pl.robustness(adata).images[0].get_array()
    assert image.mean(axis=1).tolist() == pytest.approx(result.clusters["recovery"].tolist())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: bcv.tl.compare_embeddings(a, ["X_umap"], batch="type"), "not in the AnnData"),
        (lambda a: bcv.tl.compare_embeddings(a[:30], ["X_pca"], batch="type"), "two batches"),
        (lambda a: bcv.tl.robustness(a, "type", n_pcs=[40]), "has 12 components"),
        (lambda a: bcv.tl.robustness(a, "type", n_neighbors=[]), "n_neighbors"),
        (lambda a: bcv.tl.validate(a, covariates={"donors": "type"}), "not one of"),
    ],
)
def test_replication_tools_reject_invalid_input_without_writing(unchanged, call, message):
    adata = simulate_study()
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match=message):
        call(adata)
    assert_unchanged()
