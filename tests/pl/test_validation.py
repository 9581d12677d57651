"""Each plot shows the values of its result. tests/report draws every kind of result."""

import io
import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from numpy.testing import assert_allclose

import biocv as bcv
from biocv import InputError, pl
from biocv.pl import get_default_colors

PLOTS = [
    *(pl.index_curves, pl.silhouette, pl.cluster_tree, pl.stability, pl.embedding, pl.pc_plane),
    *(pl.profiles, pl.transport, pl.matching, pl.permutation),
]


@pytest.fixture(scope="module")
def adata():
    adata = bcv.datasets.spellman()
    bcv.pp.pca(adata, axis="var")
    options = {"n_restarts": 5, "n_replicates": 4, "reference_options": {"n_permutations": 49}}
    bcv.tl.validate(adata, axis="var", n_clusters=[3, 4, 5], reference="phase", **options)
    return adata


@pytest.fixture(scope="module")
def result(adata):
    return bcv.tl.load(adata)


def get_texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("plot", PLOTS)
def test_plot_draws_stored_result_on_given_axes(plot, adata, tmp_path):
    adata.copy().write_h5ad(tmp_path / "a.h5ad")
    figure, (ax, other) = plt.subplots(1, 2)
    assert plot(anndata.read_h5ad(tmp_path / "a.h5ad"), ax=ax) is ax
    assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data() and not other.has_data()
    assert plt.get_fignums() == [figure.number]
    figure.savefig(io.BytesIO(), dpi=30)


def test_index_curves_shows_error_band_and_recommendation(result):
    ax, table = pl.index_curves(result, "silhouette"), result.table
    assert_allclose(ax.lines[0].get_xydata(), table[["n_clusters", "silhouette"]])
    assert_allclose(
        ax.lines[2].get_xydata()[0], table.loc[result.best, ["n_clusters", "silhouette"]].tolist()
    )
    band = ax.collections[0].get_paths()[0].vertices
    for row in table.itertuples():
        edges = band[band[:, 0] == row.n_clusters, 1]
        assert_allclose(
            [edges.min(), edges.max()], row.silhouette_mean + np.array([-1, 1]) * row.silhouette_sd
        )


def test_silhouette_outlines_match_sorted_widths(result):
    outlines = pl.silhouette(result).collections[0].get_paths()
    for outline, (_, widths) in zip(
        outlines, result.objects.groupby("cluster")["silhouette"], strict=True
    ):
        assert_allclose(outline.vertices[1:-2:2, 0], np.sort(widths)[::-1])


def test_stability_shows_every_resample(result):
    ax = pl.stability(result, "biocv_kmeans_5")
    runs = result.recovery.query("candidate == 'biocv_kmeans_5'")
    x, y = ax.lines[0].get_data()
    assert_allclose(x, runs["jaccard"])
    assert np.array(get_texts(ax.get_yticklabels()))[np.round(y).astype(int)].tolist() == list(
        runs["cluster"]
    )


def test_cluster_tree_nodes_are_distinct_and_colored_by_recovery(result):
    nodes = pl.cluster_tree(result).collections[1]
    assert_allclose(nodes.get_array(), result.clusters["recovery"])
    assert len(np.unique(nodes.get_offsets(), axis=0)) == 3 + 4 + 5


def test_pc_plane_filters_by_min_silhouette(adata, result):
    ax = pl.pc_plane(adata, min_silhouette=0.2, components=(1, 3))
    expected = adata.varm["X_pca"][result.objects["silhouette"] >= 0.2][:, [0, 2]]
    assert set(map(tuple, ax.collections[0].get_offsets())) == set(map(tuple, expected))
    assert f"{len(expected)} of 678" in ax.get_title("left")


def test_embedding_subsamples_large_input_and_keeps_rare_cluster(result):
    rng, n = np.random.default_rng(0), 1_000_000
    codes = np.append(rng.integers(2, size=n - 7), [2] * 7)
    observations = pd.DataFrame(rng.random((n, 3)), columns=["x", "y", "silhouette"])
    observations = observations.assign(
        cluster=pd.Categorical.from_codes(codes, list("012")), x=observations["x"] + codes
    )
    large_result = replace(result, objects=observations)
    scatter = pl.embedding(large_result).collections[0]
    assert scatter.get_rasterized() and len(scatter.get_offsets()) < 32_000
    assert (scatter.get_offsets()[:, 0] >= 2).sum() == 7
    assert sum(map(len, pl.silhouette(large_result).collections[0].get_paths())) < 2000


def test_silhouette_uses_colors_from_uns(adata, result):
    adata, k = adata.copy(), len(result.best_clusters)
    adata.uns["biocv_colors"] = ["#111111", "#222222", "#333333", "#444444", "#555555"][:k]
    face_colors = pl.silhouette(adata).collections[0].get_facecolors()
    assert list(map(to_hex, face_colors)) == adata.uns["biocv_colors"]


@pytest.mark.parametrize("k", [3, 10, 11, 20, 21, 28, 29, 102])
def test_default_colors_match_scanpy(k):
    import scanpy as sc

    labels = [str(i) for i in range(k)]
    cells = anndata.AnnData(obs=pd.DataFrame({"c": pd.Categorical(labels, labels)}, index=labels))
    cells.obsm["X_umap"] = np.zeros((k, 2))
    sc.pl.umap(cells, color="c", show=False)
    assert [*map(to_hex, get_default_colors(labels).values())] == [
        *map(to_hex, cells.uns["c_colors"])
    ]


def test_plots_do_not_import_scanpy():
    script = (
        "import sys, biocv.pl as pl; [getattr(pl, name) for name in pl.__all__];"
        f"pl.{get_default_colors.__name__}(range(30)); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "biocv.pl._cluster_tree" in modules and "scanpy" not in modules


def test_transport_lines_match_plan(result):
    ax, plan = pl.transport(result), result.annotation.plan
    plan = plan[[result.annotation.crosstab.loc[r.cluster, r.title] > 0 for r in plan.itertuples()]]
    left, right = (
        dict(zip(side_ax.get_yticks().round(6), get_texts(side_ax.get_yticklabels()), strict=True))
        for side_ax in (ax, ax.child_axes[0])
    )
    endpoints = [line[[0, -1], 1].round(6) for line in ax.collections[0].get_segments()]
    assert [[left[a], right[b]] for a, b in endpoints] == plan[
        ["cluster", "title"]
    ].to_numpy().tolist()


def test_transport_color_is_jaccard_index_at_any_cluster_size():
    # The pairs a and b agree equally, although their costs are 10 and 1.
    pairs = [("a", "A"), ("a", "C"), ("b", "B"), ("b", "C"), ("c", "C"), ("d", "D")]
    labels = np.repeat(pairs, [90, 10, 9, 1, 39, 200], axis=0)
    adata = anndata.AnnData(obs=pd.DataFrame(labels, columns=["mine", "known"]).rename(index=str))
    result = bcv.tl.annotate(adata, "mine", "known", n_permutations=0)
    assert result.plan["cluster"].tolist() == list("abcd")
    lines = pl.transport(result).collections[0]
    assert_allclose(lines.get_array(), [0.9, 0.9, 39 / 50, 1])
    assert lines.get_clim() == (0, 1)


def test_matching_costs_sum_to_distance(result):
    costs = [bar.get_width() for bar in pl.matching(result).containers[1]]
    assert_allclose(sum(costs), result.annotation.measures.loc["matching", "value"])


def test_permutation_histogram_counts_every_permutation(result):
    for measure, value in result.annotation.measures["value"].items():
        ax = pl.permutation(result, measure)
        assert (ax.patches[0].get_data().values.sum(), ax.lines[0].get_xdata()[0]) == (49, value)
        plt.close(ax.figure)


def test_crosscheck_separates_unchecked_from_agreeing():
    table = pd.DataFrame(
        {
            "difference": [0, 1e-12, 2, np.nan, np.nan],
            "tolerance": [0, 1e-9, 0, np.nan, np.nan],
            "agrees": [True, True, False, False, None],
        }
    )
    ax = pl.crosscheck(table)
    agreeing, disagreeing = (line.get_xydata() for line in ax.lines)
    assert_allclose(agreeing, [[-12, 0], [-3, 1]])
    assert disagreeing[:, 1].tolist() == [2, 3] and (disagreeing[:, 0] > 0).all()
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("not checked", 4)]


def test_scree_and_pc_profiles_match_stored_pca(adata):
    pca = adata.uns["gene_pca"]
    assert_allclose(
        [bar.get_height() for bar in pl.scree(adata).patches], 100 * pca["variance_ratio"]
    )
    assert_allclose(pl.pc_profiles(adata).lines[2].get_ydata(), pca["loadings"][:, 1])


def test_profiles_match_cluster_means(adata, result):
    curves = pl.profiles(result).collections[-1].get_segments()
    genes = adata.to_df().T
    scaled = genes.sub(genes.mean(axis=1), axis=0).div(genes.std(axis=1), axis=0)
    means = scaled.groupby(adata.var["biocv"], observed=True).mean().to_numpy()
    for curve, mean in zip(curves, means, strict=True):
        assert_allclose(np.corrcoef(curve[:, 1], mean)[0, 1], 1)


@pytest.mark.parametrize("key", ["phase", "biocv_kmeans_5"])
def test_profiles_draws_column_given_as_key(adata, key):
    ax, genes = pl.profiles(adata, key=key), adata.to_df().T
    scaled = genes.sub(genes.mean(axis=1), axis=0).div(genes.std(axis=1), axis=0)
    groups = scaled.groupby(adata.var[key], observed=True)
    for text, curve, (name, members) in zip(
        ax.texts, ax.collections[-1].get_segments(), groups, strict=True
    ):
        assert text.get_text().endswith(f"{name} ({len(members)})")
        assert_allclose(np.corrcoef(curve[:, 1], members.mean())[0, 1], 1)


def test_profiles_draws_every_som_unit(adata):
    som = bcv.tl.som(adata, axis="var", out=None)
    assert len(pl.profiles(som).collections[-1].get_segments()) == len(som.units)


def test_dendrogram_heatmap_matches_scipy():
    from scipy.cluster.hierarchy import dendrogram

    X = np.random.default_rng(0).normal(size=(30, 4))
    tree = bcv.cluster.hierarchical(X)
    ax, expected = (
        pl.dendrogram_heatmap(tree, X, n_clusters=3),
        dendrogram(tree.merges, no_plot=True),
    )
    assert_allclose(ax.figure.axes[1].images[0].get_array(), X[expected["leaves"]])
    links = np.dstack([expected["dcoord"], (np.array(expected["icoord"]) - 5) / 10])
    assert_allclose(
        sorted(ax.collections[0].get_segments(), key=lambda link: link[1, 0]),
        links[links[:, 1, 0].argsort()],
    )


def test_dendrogram_heatmap_handles_deep_tree_and_sparse_input():
    from scipy import sparse

    X = np.arange(2500.0)[:, None] ** 2
    ax = pl.dendrogram_heatmap(bcv.cluster.hierarchical(X, linkage="single"), sparse.coo_matrix(X))
    assert ax.get_ylabel() == "2,500 observations (2,000 in the heat map)"


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda adata: pl.crosscheck(adata), "check_r=True"),
        (lambda adata: pl.silhouette(adata, out="nope"), "Stored results: 'biocv'"),
        (lambda adata: pl.silhouette(np.zeros(3)), "tl.validate or tl.silhouette"),
        (lambda adata: pl.index_curves(adata, "nope"), "'silhouette'"),
        (lambda adata: pl.stability(adata, "nope"), "'biocv_kmeans_3'"),
        (lambda adata: pl.embedding(adata, "nope"), "'stability'"),
        (lambda adata: pl.pc_plane(adata, components=(0, 1)), "two of 1 to"),
        (lambda adata: pl.profiles(adata, key="nope"), "not a column of var"),
        (lambda adata: pl.profiles(bcv.tl.load(adata), key="phase"), "Pass the AnnData"),
        (lambda adata: pl.scree(adata, axis="obs"), "pp.pca"),
        (
            lambda adata: pl.dendrogram_heatmap(bcv.cluster.hierarchical([1, 2]), adata.X),
            "2 leaves",
        ),
    ],
)
def test_plot_rejects_bad_input_without_opening_figure(adata, plot, message):
    with pytest.raises(InputError, match=message):
        plot(adata)
    assert not plt.get_fignums()


@pytest.mark.parametrize(("k", "inches"), [(12, 2.5), (60, 5)])
def test_embedding_labels_do_not_overlap(result, k, inches):
    rng, labels = np.random.default_rng(0), [str(i) for i in range(k)]
    objects = pd.DataFrame(rng.normal(size=(50 * k, 2)), columns=["x", "y"])
    objects["cluster"] = pd.Categorical(labels * 50, labels)
    clusters = pd.DataFrame({"candidate": result.best, "cluster": labels})
    ax = pl.embedding(replace(result, objects=objects, clusters=clusters))
    ax.figure.set_size_inches(inches, inches)
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(name) for name in ax.texts]
    assert sorted(get_texts(ax.texts)) == sorted(labels)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_index_curves_sorts_given_candidates_naturally(result):
    table = result.table.assign(method="given").set_axis(["res_10", "res_0.1", "res_0.02"])
    sweep_result = bcv.tl.SweepResult(
        axis="var",
        params=result.params,
        table=table,
        clusters=result.clusters,
        tree=result.tree,
        restarts=None,
    )
    ax = pl.index_curves(sweep_result, "silhouette")
    assert get_texts(ax.get_xticklabels()) == ["res_0.02", "res_0.1", "res_10"]
    assert_allclose(ax.lines[0].get_ydata(), table["silhouette"][::-1])
