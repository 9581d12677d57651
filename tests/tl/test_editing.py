"""`tl.merge`, `tl.subcluster` and `tl.markers`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import biocv as bcv


def test_merge_by_name_round_trips_through_h5ad(make_cells, tmp_path):
    adata = make_cells()
    adata.obs["n"] = pd.Series(np.arange(180) % 5, adata.obs_names).where(np.arange(180) > 3)
    assert bcv.tl.merge(adata, "n", [[1, 3], ["3", "4"]], out="m").merged == {
        "1.0+3.0+4.0": ["1.0", "3.0", "4.0"]
    }
    adata.write_h5ad(tmp_path / "a.h5ad")
    reloaded = ad.read_h5ad(tmp_path / "a.h5ad")
    expected = adata.obs["n"].map({0: "0.0", 2: "2.0"} | dict.fromkeys([1, 3, 4], "1.0+3.0+4.0"))
    assert reloaded.obs["m"].astype(object).fillna("-").tolist() == expected.fillna("-").tolist()
    bcv.tl.merge(reloaded, "n", [[1, 3, 4]], out="m")  # a rerun with the same labels does not raise


def test_merge_defaults_to_unsupported_boundaries(make_cells):
    adata = make_cells(600)
    is_split_off = (adata.obs["type"] == "01") & (adata.X[:, 5] > 0)
    adata.obs["fine"] = np.where(is_split_off, "half", adata.obs["type"])
    assert bcv.tl.merge(adata, "fine", out="merged").merged == {"01+half": ["01", "half"]}
    assert adjusted_rand_score(adata.obs["merged"], adata.obs["type"]) == 1


def test_subcluster_grows_hierarchy_and_respects_integration(make_cells):
    adata = make_cells(600)
    hidden = np.arange(600) % 6 == 0
    adata.X[hidden, 40:50] += 3
    adata.obsm["X_pca"] = PCA(10).fit_transform(adata.X)
    adata.obsm["X_harmony"] = adata.X[:, :12]  # without the genes of the subcluster
    bcv.tl.subcluster(adata, "type", "NK/T", use="X_pca", out="fine")
    assert adata.obs["fine"].cat.categories.tolist() == ["NK/T.0", "NK/T.1", "01", "<b>"]
    assert adjusted_rand_score(adata.obs["fine"], np.where(hidden, "x", adata.obs["type"])) == 1
    assert bcv.tl.subcluster(adata, "type", "01", out="same").validation.structure == "none"
    bcv.tl.subcluster(adata, "type", "NK/T", use="X_harmony", out="integrated")
    for column in ("same", "integrated"):
        assert adata.obs[column].tolist() == adata.obs["type"].tolist()


def test_subcluster_separates_pbmc_t_and_nk_cells(data_dir):
    adata = bcv.datasets.pbmc3k()
    bcv.pp.prepare(adata, axis="obs")
    lymphoid = ["Naive CD4 T", "Memory CD4 T", "CD8 T", "NK"]
    (name,) = bcv.tl.merge(adata, "classified", [lymphoid], out="coarse").merged
    bcv.tl.subcluster(adata, "coarse", name, out="fine")
    table = pd.crosstab(adata.obs["classified"], adata.obs["fine"]).idxmax(axis=1)
    assert table["NK"] != table["Naive CD4 T"] and table["B"] == "B"
    assert {"CD79A", "MS4A1"} <= set(
        bcv.tl.markers(adata, "fine").query("cluster == 'B'")["gene"][:12]
    )


@pytest.mark.parametrize("matrix_type", [np.array, sparse.csc_matrix])
def test_markers_match_direct_computation(make_cells, matrix_type):
    adata = make_cells()
    X = np.maximum(adata.X, 0).astype(np.float32)
    adata.X, adata.var["gene_symbols"] = matrix_type(X), [f"G{j}" for j in range(60)]
    table = bcv.tl.markers(adata, "type", n_genes=3)
    assert table.groupby("cluster", sort=False)["gene"].first().tolist() == ["G0", "G1", "G2"]
    for row in table.itertuples():
        x, in_cluster = X[:, int(row.gene[1:])], (adata.obs["type"] == row.cluster).to_numpy()
        expected = [roc_auc_score(in_cluster, x), x[in_cluster].mean() - x[~in_cluster].mean()]
        expected += [(x[in_cluster] > 0).mean(), (x[~in_cluster] > 0).mean()]
        assert list(row[4:]) == pytest.approx(expected, abs=1e-5)
        assert row.direction == ("up" if row.auc > 0.5 else "down")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: bcv.tl.merge(a, "type", [["01", "<b>"]], out="type"), "already has 'type'"),
        (lambda a: bcv.tl.merge(a, "type", ["01", "<b>"], out="m"), "list of lists"),
        (lambda a: bcv.tl.merge(a, "type", [["01", "B"]], out="m"), "no cluster 'B'"),
        (lambda a: bcv.tl.subcluster(a, "type", "01", out="a/b"), "without '/'"),
        (lambda a: bcv.tl.subcluster(a, "type", ["01", "<b>"], out="m"), "one cluster"),
        (lambda a: bcv.tl.markers(a, "type", mask=a.obs["type"] == "01"), "two clusters"),
    ],
)
def test_editing_tools_reject_invalid_input_without_writing(make_cells, unchanged, call, message):
    adata = make_cells()
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match=message):
        call(adata)
    assert_unchanged()


def test_merging_t_cells_does_not_change_myeloid_grades(data_dir):
    adata = bcv.datasets.pbmc3k()
    bcv.pp.prepare(adata, axis="obs")
    bcv.tl.merge(adata, "classified", [["Naive CD4 T", "Memory CD4 T"]], out="merged")
    myeloid = ["CD14+ Mono", "FCGR3A+ Mono", "DC"]
    before, after = (
        bcv.tl.validate(adata, keys=key).best_clusters.loc[myeloid, ["grade", "trusted"]]
        for key in ("classified", "merged")
    )
    pd.testing.assert_frame_equal(before, after)


def test_lineage_is_stored_and_plotted(make_cells):
    adata = make_cells()
    bcv.tl.merge(adata, "type", [["01", "<b>"]], out="coarse")
    bcv.tl.subcluster(adata, "coarse", "01+<b>", out="fine")
    rows = ["type (3)", "coarse (2)", "fine (3)"]
    assert [label.get_text() for label in bcv.pl.cluster_tree(adata).get_yticklabels()] == rows
    lineage = bcv.tl.validate(adata, keys="fine").lineage.query("next_cluster == '01+<b>'")
    assert lineage[["cluster", "count"]].to_numpy().tolist() == [["01", 60], ["<b>", 60]]
