"""The stored hierarchy: its column, markers, summary and plot, `cut_tree` and `subcluster`."""

import json
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.cli import main
from biocv.core import ExpressionMatrix
from biocv.markers import find_sibling_markers
from biocv.selection import _evaluation, cache_resamples


@pytest.fixture(scope="module")
def validated():
    """Lineage A has types 0 to 2, and lineage B is type 3. Type t has genes 20t to 20t+19."""
    types = np.arange(320) % 4
    X = np.random.default_rng(0).normal(size=(320, 200))
    X[:, :80] += 3 * (np.arange(80) // 20 == types[:, None])
    X[:, 80:120] += 5 * (types == 3)[:, None]
    obs = pd.DataFrame({"type": types.astype(str), "lineage": np.where(types == 3, "B", "A")})
    adata = ad.AnnData(X, obs.rename(index="c{}".format))
    bcv.pp.pca(adata, axis="obs")
    return adata, bcv.tl.validate(adata, keys="lineage", n_jobs=1)


@pytest.fixture
def adata(validated):
    return validated[0].copy()


@pytest.fixture
def result(validated):
    return validated[1]


def test_validate_writes_leaves_and_reports_subclusters(adata, result):
    assert adjusted_rand_score(adata.obs["biocv_fine"], adata.obs["type"]) == 1
    assert set(adata.obs["biocv_fine"]) == {"A.0", "A.1", "A.2", "B"}
    assert "cluster A holds 3 supported subclusters" in result.verdict["Recommended"]
    assert "Test" not in result.verdict
    (code,) = (line for line in result.verdict["Recommended"].splitlines() if "cut_tree" in line)
    exec(code, {"bcv": bcv, "adata": adata})
    assert adata.obs["level"].nunique() == 3


def test_hierarchy_markers_are_the_planted_genes(adata, result):
    for leaf, cell_type in adata.obs.groupby("biocv_fine")["type"].first().items():
        genes = np.array(result.hierarchy.loc[leaf, "markers"].split(", "), dtype=int)
        assert set(genes // 20) <= ({4, 5} if leaf == "B" else {int(cell_type)})
    assert pd.isna(result.hierarchy["markers"].iloc[0])


@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_array])
def test_find_sibling_markers_matches_direct_computation(matrix_type):
    X = np.random.default_rng(0).normal(size=(120, 40)).clip(min=0)
    leaves = pd.Series(np.repeat(["a", "b", "c"], [70, 20, 30]))
    parents = {"root": None, "ab": "root", "c": "root", "a": "ab", "b": "ab"}
    expression = ExpressionMatrix(matrix_type(X), pd.Index(map(str, range(40))))
    markers, notes = find_sibling_markers(
        expression, np.arange(120), pd.DataFrame({"parent": parents}), leaves, 0
    )
    sd = np.sqrt((X[:90].var(axis=0) + X[90:].var(axis=0)) / 2)
    effects = (X[:90].mean(axis=0) - X[90:].mean(axis=0)) / (sd + np.median(sd))
    detection = (X[:90] > 0).mean(axis=0) - (X[90:] > 0).mean(axis=0)
    for node, sign in {"ab": 1, "c": -1}.items():
        scores = sign * effects * ((sign * detection).clip(min=0) + 0.05)
        assert markers[node] == ", ".join(map(str, np.argsort(-scores)[:5]))
    assert notes == []


def test_cut_tree_gives_nested_nodes_after_round_trip(adata, result, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    for k in range(1, 5):
        bcv.tl.cut_tree(adata, n_clusters=k, out=f"k{k}")
        sizes = adata.obs[f"k{k}"].value_counts()
        assert len(sizes) == k
        assert sizes.to_dict() == result.hierarchy.loc[sizes.index, "size"].to_dict()
    assert (adata.obs.groupby("k3")["k2"].nunique() == 1).all()
    assert adata.obs["k2"].tolist() == adata.obs["lineage"].tolist()
    assert adata.obs["k4"].tolist() == adata.obs["biocv_fine"].tolist()
    assert bcv.tl.load(adata, "k4").split == {"A": ["A.0", "A.1", "A.2"]}


def test_cut_tree_at_nodes_keeps_the_other_clusters(adata, result):
    leaves = adata.obs["biocv_fine"].astype(str)
    inner = result.hierarchy.index[result.hierarchy.index.str.contains("-")].item()
    merged_leaves = result.hierarchy.index[result.hierarchy["parent"] == inner]
    expected_cuts = [
        ([], adata.obs["lineage"]),
        ("root", ["root"] * 320),
        ([inner], leaves.mask(leaves.isin(merged_leaves), inner)),
        ([merged_leaves[0]], leaves),
    ]
    for index, (nodes, expected) in enumerate(expected_cuts):
        bcv.tl.cut_tree(adata, nodes=nodes, out=f"cut{index}")
        assert adata.obs[f"cut{index}"].tolist() == list(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": ["C"]}, "'C'; expected ids"),
        ({"nodes": ["A", "A.1"]}, "expected disjoint"),
        ({"nodes": ["A"], "n_clusters": 2}, "exactly one"),
        ({}, "exactly one"),
    ],
)
def test_cut_tree_rejects_invalid_nodes_without_writing(adata, unchanged, options, message):
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match=message):
        bcv.tl.cut_tree(adata, out="level", **options)
    assert_unchanged()


def test_cut_tree_aligns_subset_without_its_columns(adata):
    subset = adata[::-3].copy()
    expected = subset.obs.pop("biocv_fine").tolist()
    del subset.obs["biocv"]
    assert "now has 107" in str(bcv.tl.cut_tree(subset, n_clusters=4, out="level"))
    assert subset.obs["level"].tolist() == expected
    assert len(bcv.tl.load(subset).hierarchy) == 7


def test_cut_tree_leaves_masked_cells_unlabelled(adata):
    mask = (adata.obs["type"] != "0").to_numpy()
    bcv.tl.validate(adata, keys="lineage", mask=mask, out="masked", n_replicates=0, n_jobs=1)
    bcv.tl.cut_tree(adata, key="masked", n_clusters=3, out="level")
    assert np.array_equal(adata.obs["level"].notna(), mask)
    assert adjusted_rand_score(adata.obs["level"][mask], adata.obs["type"][mask]) == 1


@pytest.mark.parametrize(
    "options", [{"n_clusters": 0}, {"n_clusters": 5}, {"n_clusters": 2.5}, {"out": "type"}]
)
def test_cut_tree_rejects_invalid_input_without_writing(adata, unchanged, options):
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match=f"{next(iter(options))}"):
        bcv.tl.cut_tree(adata, **{"n_clusters": 2, "out": "level"} | options)
    assert_unchanged()


def test_hierarchy_follows_renamed_clusters_and_leaves(adata):
    adata.obs["biocv"] = adata.obs["biocv"].cat.rename_categories({"A": "T", "B": "A"})
    adata.obs["biocv_fine"] = adata.obs["biocv_fine"].cat.rename_categories({"A.0": "Treg"})
    loaded = bcv.tl.load(adata)
    hierarchy = loaded.hierarchy
    assert set(loaded.objects["fine"]) == {"Treg", "A.1", "A.2", "A"}
    assert hierarchy.loc[["T", "Treg", "A"], "cluster"].tolist() == ["T", "T", "A"]
    assert hierarchy.loc["T", "sibling"] == "A"
    assert hierarchy["parent"].dropna().isin(hierarchy.index).all()
    bcv.tl.cut_tree(adata, n_clusters=2, out="level")
    assert adata.obs["level"].tolist() == adata.obs["biocv"].tolist()


def test_boundary_tests_leaves_in_the_space_of_their_validation(adata):
    adata.obsm["other"] = adata.obsm["X_pca"][:, :6]
    bcv.tl.validate(adata, keys="type", use="other", out="six", n_replicates=0, n_jobs=1)
    assert bcv.tl.boundary(adata, "six_fine", "0", "1", markers=False).params["use"] == "obsm.other"


def test_validate_keeps_user_column_named_like_leaves(adata):
    adata.obs["mine_fine"] = "x"
    with pytest.raises(bcv.InputError, match="already has 'mine_fine'"):
        bcv.tl.validate(adata, keys="lineage", out="mine")


def test_subcluster_cuts_stored_hierarchy_into_trusted_nodes(adata, result):
    parts = bcv.tl.subcluster(adata, "lineage", "A", out="two", n_jobs=1).split["A"]
    assert set(parts) == set(result.hierarchy.index[result.hierarchy["parent"] == "A"])
    assert bcv.tl.validate(adata, keys="two", out=None, n_jobs=1).best_clusters["trusted"].all()
    (inner_node,) = (part for part in parts if "-" in part)
    bcv.tl.subcluster(adata, "two", inner_node, out="again", n_jobs=1)
    bcv.tl.subcluster(adata, "lineage", "A", n_clusters=3, out="three", n_jobs=1)
    assert adata.obs["again"].tolist() == adata.obs["biocv_fine"].tolist()
    assert adata.obs["three"].tolist() == adata.obs["biocv_fine"].tolist()


def test_cache_resamples_clusters_once_and_changes_no_result(adata):
    def grade_columns():
        return [
            bcv.tl.validate(adata, keys=key, out=None, n_levels=0, n_jobs=1).recovery
            for key in ("lineage", "type")
        ]

    expected = grade_columns()
    function = _evaluation.cluster_resamples
    with (
        patch.object(_evaluation, "cluster_resamples", autospec=True, side_effect=function) as spy,
        cache_resamples(),
    ):
        actual = grade_columns()
    assert spy.call_count == 1
    for pair in zip(actual, expected, strict=True):
        pd.testing.assert_frame_equal(*pair)


def test_subcluster_reads_backed_file(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    bcv.tl.subcluster(backed, "lineage", "A", n_clusters=3, out="three", n_jobs=1)
    assert adjusted_rand_score(backed.obs["three"], adata.obs["type"]) == 1


def test_subcluster_adds_no_level_for_a_leaf(adata):
    assert bcv.tl.subcluster(adata, "lineage", "B", out="same").split == {"B": ["B"]}
    assert adata.obs["same"].tolist() == adata.obs["lineage"].tolist()
    assert bcv.tl.load(adata, "same").lineage is None


def test_hierarchy_plot_shows_leaves_and_three_cuts(result):
    import matplotlib.pyplot as plt

    ax = plt.subplots()[1]
    assert bcv.pl.hierarchy(result, ax=ax) is ax
    labels = {label.get_text().split("  ")[0] for label in ax.get_yticklabels()}
    assert labels == {"A.0 (80)", "A.1 (80)", "A.2 (80)", "B (80)"}
    branches = ax.collections[0].get_segments()
    for line, k in zip(ax.lines, (2, 2, 4), strict=True):
        x = line.get_xdata()[0]
        assert sum(branch[0, 0] < x < branch[-1, 0] for branch in branches) == k
    plt.close(ax.figure)


def test_report_and_json_include_hierarchy(result, tmp_path):
    page = result.to_html(tmp_path / "report.html").read_text()
    assert 'id="hierarchy-figure"' in page and "Johnstone IM (2008)" in page
    records = json.loads(result.to_json(tmp_path / "verdict.json").read_text())["hierarchy"]
    assert [record["node"] for record in records] == result.hierarchy.index.tolist()
    assert records[0]["parent"] is None


def test_cut_tree_and_hierarchy_commands(adata, tmp_path):
    file = tmp_path / "cells.h5ad"
    adata.write_h5ad(file)
    assert main(["cut-tree", str(file), "--n-clusters", "4", "-o", str(tmp_path / "cut")]) == 0
    labels = pd.read_csv(tmp_path / "cut" / "labels.csv")["level"]
    assert adjusted_rand_score(labels, adata.obs["type"]) == 1
    assert main(["hierarchy", str(file), "-o", str(tmp_path / "figure")]) == 0
    assert "A.2 (80)" in (tmp_path / "figure" / "hierarchy.svg").read_text()


def test_sibling_markers_rank_a_specific_gene_above_a_ubiquitous_one():
    rng, in_first = np.random.default_rng(0), np.arange(200) < 100
    X = rng.poisson(0.5, (200, 20)).astype(float)
    X[:, 0] = rng.normal(5 + 1.5 * in_first, 0.3)  # an AUC of about 1
    X[:, 1] = 2 * in_first * (rng.random(200) < 0.5)  # an AUC of about 0.75
    hierarchy = pd.DataFrame({"parent": {"root": None, "a": "root", "b": "root"}})
    expression = ExpressionMatrix(sparse.csr_array(X), pd.Index(map(str, range(20))))
    leaves = pd.Series(np.where(in_first, "a", "b"))
    markers, _ = find_sibling_markers(expression, np.arange(200), hierarchy, leaves, 0)
    assert markers["a"].startswith("1, 0")
