"""`tl.annotate` on cells: by reference cell types, and by marker gene sets."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import hypergeom
from sklearn.metrics import adjusted_rand_score

import biocv as bcv

SETS = {"first": ["G0"], "second": ["g1", "missing"], "noise": ["G7", "G8", "absent"]}
BLOOD_MARKERS = {
    "CD4 T": ["IL7R", "LTB"],
    "CD8 T": ["GZMK", "CD8A"],
    "NK": ["GNLY", "NKG7"],
    "B": ["MS4A1"],
    "CD14+ Mono": ["CD14", "LYZ"],
    "FCGR3A+ Mono": ["FCGR3A", "MS4A7"],
    "DC": ["FCER1A", "CST3"],
    "Platelet": ["PPBP"],
}


@pytest.fixture
def cells(make_cells):
    adata = make_cells()
    adata.var["gene_symbols"] = [f"G{j}" for j in range(60)]
    return adata


def test_annotate_names_only_clusters_with_matching_markers(cells, tmp_path):
    result = bcv.tl.annotate(cells, "type", SETS)
    named = result.clusters.fillna({"name": "-"})
    assert named[["name", "genes"]].to_numpy().tolist() == [
        ["first", "G0"],
        ["second", "G1"],
        ["-", ""],
    ]
    assert named["share"].tolist() == [1, 0.5, 0]
    assert result.enrichment["p_value"][1] == pytest.approx(hypergeom.sf(0, 60, 1, 1))
    assert sorted(result.unmatched["name"]) == ["absent", "missing"]
    assert cells.obs["biocv_annotate"][:2].tolist() == ["first", "second"]
    gmt = tmp_path / "sets.gmt"
    gmt.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in SETS.items()))
    validated = bcv.tl.validate(cells, keys="type", reference=gmt)
    assert validated.annotation.clusters["name"][:2].tolist() == ["first", "second"]
    assert "2 of 3 clusters are named" in validated.to_html(tmp_path / "r.html").read_text()


def test_validate_rejects_sets_of_unknown_genes(cells, unchanged):
    assert_unchanged = unchanged(cells)
    with pytest.raises(bcv.InputError, match=r"genes in common with `reference`\. It has 'CD3E'"):
        bcv.tl.validate(cells, reference={"T": ["CD3E"]})
    assert_unchanged()


def test_annotate_reproduces_seurat_names_with_overclustered_t_cells(data_dir):
    adata = bcv.datasets.pbmc3k()
    types = adata.obs["classified"].astype(str).str.replace("Naive |Memory ", "", regex=True)
    subclusters = np.where(types == "CD4 T", np.arange(adata.n_obs) % 12, 0).astype(str)
    adata.obs["fine"] = types + subclusters
    bcv.tl.annotate(adata, "fine", BLOOD_MARKERS)
    assert adata.obs["biocv_annotate"].astype(str).equals(types)
    go = bcv.tl.annotate(adata, "classified", bcv.datasets.pbmc_go()).clusters.set_index("cluster")
    assert "MHC class II" in go.loc["B", "name"]
    rng = np.random.default_rng(0)
    random_sets = {f"set {j}": rng.choice(adata.var_names, 30, replace=False) for j in range(200)}
    assert bcv.tl.annotate(adata, "classified", random_sets).clusters["name"].isna().all()


@pytest.mark.parametrize("n_parts", [1, 30])
def test_annotate_names_every_part_of_a_type_beside_small_clusters(n_parts):
    rng, types = np.random.default_rng(0), np.repeat(range(4), [3000, 200, 8, 8])
    X = rng.normal(5, 1, (len(types), 100))
    X[:, :2] += 0.9 * (types == 0)[:, None] + 0.1 * (types == 1)[:, None]
    X[:, 2:5] += 4 * (types[:, None] == [1, 2, 3])
    parts = np.where(types == 0, np.arange(len(types)) % n_parts, 0)
    adata = AnnData(X, pd.DataFrame({"cluster": (100 * types + parts).astype(str)}).rename(str))
    adata.var_names = [f"G{j}" for j in range(100)]
    bcv.tl.annotate(adata, "cluster", {"T": ["absent", "G0", "G1"], "B": ["G2"]})
    names = adata.obs["biocv_annotate"]
    assert (names[types == 0] == "T").mean() >= 0.9 and (names[types == 1] == "B").all()
    assert names[types > 1].isna().all()


def test_annotate_reports_ari_crosstab_and_fractions_for_cell_types(cells):
    obs = cells.obs
    obs["cluster"] = np.where(obs["type"] == "01", "pure", "both")
    obs.loc[["c0", "c3"], "cluster"] = "pure"
    result = bcv.tl.annotate(cells, "cluster", "type")
    assert f"is {adjusted_rand_score(obs['cluster'], obs['type']):.2f}" in result.verdict
    expected = pd.crosstab(obs["cluster"], obs["type"])
    assert (result.crosstab.loc[expected.index, expected.columns] == expected).all(axis=None)
    assert result.clusters["name"].tolist() == ["mixed: <b>, NK/T", "01"]
    assert result.clusters["share"].tolist() == pytest.approx([60 / 118, 60 / 62])


def test_transport_and_matching_plots_omit_disjoint_pairs(cells):
    cells.obs["cluster"] = np.minimum(np.arange(180) // 3, 2).astype(str)
    cells.obs["known"] = np.where(np.arange(180) < 6, "few", cells.obs["type"])
    result = bcv.tl.annotate(cells, "cluster", "known", n_permutations=19)
    crosstab = pd.crosstab(cells.obs["cluster"], cells.obs["known"])
    has_overlap = [crosstab.loc[row.cluster, row.term] > 0 for row in result.plan.itertuples()]
    assert (
        len(bcv.pl.transport(result).collections[0].get_segments())
        == sum(has_overlap)
        < len(has_overlap)
    )
    tick_labels = [
        label.get_text() for label in bcv.pl.matching(result).child_axes[0].get_yticklabels()
    ]
    assert tick_labels.count("no partner") == 1


@pytest.mark.parametrize(
    ("sets", "reason"),
    [
        ({"a": ["G0", "absent1", "absent2", "absent3"]}, "weak evidence"),
        ({"a": ["G0", "G7", "G8"]}, "weak evidence"),
        ({"a": ["G0", "G7"]}, "weak evidence"),
        ({"a": ["G0"], "b": ["G0"]}, "tie"),
        ({"a": ["G0", "g0-"]}, "negative marker"),
        ({"a": ["G1"]}, "no markers in any set"),
    ],
)
def test_annotate_abstains_without_clear_marker_evidence(cells, sets, reason):
    row = bcv.tl.annotate(cells, "type", sets).by_cluster().loc["NK/T"]
    assert pd.isna(row["name"])
    assert row["reason"] == reason
    assert cells.obs["biocv_annotate"][cells.obs["type"] == "NK/T"].isna().all()


def test_annotate_reports_marker_counts_runner_up_and_margin(cells):
    cells.X[:, 3] = cells.X[:, 0]
    sets = {"best": ["G0", "G3", "G7", "absent", "G1-"], "second": ["G0", "G8", "G9", "G10"]}
    result = bcv.tl.annotate(cells, "type", sets)
    row = result.by_cluster().loc["NK/T"]
    assert row[["name", "overlap", "n_present", "n_listed", "share", "runner_up"]].tolist() == [
        *("best", 2, 3, 4, 0.5, "second")
    ]
    mean_weight = 2 / 60
    best, second = (2 - 3 * mean_weight) / np.sqrt(3), (1 - 4 * mean_weight) / np.sqrt(4)
    assert row["margin"] == pytest.approx(1 - second / best)
    (frame,) = bcv.pl.annotate(result).patches
    assert frame.get_xy() == (-0.5, -0.5)


def test_annotate_accepts_marker_table_and_its_file(cells, tmp_path):
    markers = bcv.tl.markers(cells, "type", n_genes=1)
    markers.to_csv(tmp_path / "markers.csv", index=False)
    for reference in (markers, tmp_path / "markers.csv"):
        clusters = bcv.tl.annotate(cells, "type", reference).clusters
        assert clusters["name"].tolist() == clusters["cluster"].tolist()


def test_annotate_names_no_module_for_unassigned_genes(cells):
    cells.var["module"] = np.repeat(["a", "b", "unassigned"], 20)
    terms = {f"term {j}": cells.var_names[20 * j : 20 * j + 15] for j in range(3)}
    result = bcv.tl.annotate(cells, "module", terms, n_permutations=19)
    assert result.clusters["name"].fillna("-").tolist() == ["term 0", "term 1", "-"]
    assert set(result.enrichment["cluster"]) == {"a", "b"}
