"""`tl.validate`."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score, davies_bouldin_score, silhouette_score
from sklearn.mixture import GaussianMixture

import biocv as bcv
from biocv.selection import _indices

FAST_OPTIONS = {"resolutions": [0.2, 3], "n_replicates": 4}


def test_validate_scores_cells_in_graph_space(make_cells):
    adata = make_cells(n_pcs=5, metric="cosine")
    result = bcv.tl.validate(adata, reference="type", **FAST_OPTIONS)
    assert result.table.index.tolist() == ["biocv_leiden_0.2", "biocv_leiden_3.0"]
    assert (result.best, result.structure) == ("biocv_leiden_0.2", "clear")
    assert adjusted_rand_score(adata.obs["biocv"], adata.obs["type"]) == 1
    assert result.best_clusters["trusted"].all()
    for name, row in result.table.iterrows():
        assert adata.obs[name].dtype == "category"
        assert row["n_clusters"] == adata.obs[name].nunique()
        expected = silhouette_score(adata.obsm["X_pca"][:, :5], adata.obs[name], metric="cosine")
        assert row["silhouette"] == pytest.approx(expected)
    assert (
        result.params.items() >= {"use": "obsm.X_pca", "n_features": 5, "graph": "scanpy"}.items()
    )
    assert result.annotation.measures.loc["mallows", "value"] == 0


@pytest.mark.parametrize(
    ("use", "expected"),
    [(None, 12), ("X", 60), ("X_pca", 12), ("obsm.X_pca", 12), ("layers.half", 60)],
)
def test_silhouette_selects_matrix_by_use(make_cells, use, expected):
    adata = make_cells()
    adata.layers["half"] = sparse.csr_matrix(adata.X / 2)
    result = bcv.tl.silhouette(adata, "type", use=use)
    assert result.score == pytest.approx(silhouette_score(adata.X[:, :expected], adata.obs["type"]))
    assert adata.obs["biocv_silhouette"].mean() == pytest.approx(result.score)


def test_reference_does_not_influence_recommendation(make_cells):
    adata = make_cells()
    baseline = bcv.tl.validate(adata, **FAST_OPTIONS)
    adata.obs["fine"] = adata.obs["biocv_leiden_3.0"]
    pd.testing.assert_frame_equal(
        bcv.tl.validate(adata, reference="fine", **FAST_OPTIONS).table, baseline.table
    )


def test_untrusted_clusters_merge_within_their_cell_type(make_cells):
    adata = make_cells(600)
    result = bcv.tl.validate(adata, resolutions=2)
    types = adata.obs.groupby("biocv", observed=True)["type"].first()
    untrusted = result.best_clusters.query("not trusted")
    assert len(untrusted) > 3
    assert (types[untrusted.index].to_numpy() == types[untrusted["merges_into"]].to_numpy()).all()
    assert len(result.markers)
    assert "are in doubt" in result.verdict["Doubts"]


def test_markers_detect_split_absent_from_embedding(make_cells):
    adata = make_cells()
    adata.obs["split"] = np.where(np.arange(180) % 6 == 0, "half", adata.obs["type"])
    adata.X[::6, 40] += 5
    result = bcv.tl.validate(adata, keys="split", n_replicates=4)
    markers = result.markers[result.markers["is_marker"]]
    assert markers[["gene", "higher_in"]].to_numpy().tolist() == [["40", "half"]]
    assert result.best_clusters.loc["half", "merges_into"] == "NK/T"


def test_validate_flags_clusters_associated_with_covariates(make_cells):
    adata, rng = make_cells(), np.random.default_rng(1)
    truth = np.arange(180) % 3
    adata.obs["batch"] = np.where(truth == 0, "run3", rng.choice(["run1", "run2"], 180))
    adata.obs["pct_counts_mt"] = rng.random(180) + (truth == 1)
    adata.obs["total_counts"] = rng.random(180)
    flags = bcv.tl.validate(adata, keys="type", n_replicates=0).flags
    assert flags[["cluster", "covariate"]].to_numpy().tolist() == [
        ["NK/T", "batch"],
        ["01", "mito"],
    ]


def test_validate_restricts_to_mask(make_cells):
    adata = make_cells(360, n_pcs=5)
    mask = (adata.obs["type"] != "01").to_numpy()
    result = bcv.tl.validate(adata, mask=mask, **FAST_OPTIONS)
    assert adata.obs["biocv"].notna().tolist() == mask.tolist()
    assert result.table.loc[result.best, "n_clusters"] == 2


def test_validate_reports_undefined_indices_for_one_or_n_clusters():
    adata = AnnData(np.array([0, 1, 2, 10, 12, 30.0])[:, None])
    result = bcv.tl.validate(adata, method="kmeans", n_clusters=[1, 2, 3, 6])
    extremes = result.table.iloc[[0, 3]]
    assert extremes[["silhouette", "davies_bouldin", "dunn", "stability"]].isna().all(axis=None)
    assert extremes["reason"].str.contains("undefined").all()
    assert np.isfinite(extremes.iloc[0][["hartigan", "gap"]].astype(float)).all()
    assert result.table.loc["biocv_kmeans_2", "hartigan"] == pytest.approx(90)
    assert result.best not in extremes.index


def test_validate_handles_missing_negative_and_unused_labels(make_cells):
    adata = make_cells()
    labels = np.array([-1, 5, 9.0])[np.arange(180) % 3]
    labels[:7] = np.nan
    adata.obs["odd"] = pd.Categorical(labels, categories=[-1, 2, 5, 9])
    result = bcv.tl.validate(adata, keys=["odd"], n_replicates=3)
    row = result.table.loc["odd"]
    assert (row["n_clusters"], row["n_unlabelled"]) == (3, 7)
    assert row["silhouette"] == pytest.approx(silhouette_score(adata.obsm["X_pca"][7:], labels[7:]))
    assert any("-1 is scored as a cluster" in note for note in result.notes)


def run_kmeans(X, k):
    return KMeans(k, n_init=2, random_state=0).fit_predict(X)


@pytest.mark.parametrize(
    ("options", "best"),
    [
        ({"method": "hierarchical", "n_clusters": [2, 3, 4]}, "biocv_hierarchical_3"),
        ({"method": "leiden", "n_clusters": [2, 3, 4]}, "biocv_leiden_3"),
        (
            {"method": AgglomerativeClustering(), "n_clusters": [2, 3]},
            "biocv_agglomerativeclustering_3",
        ),
        ({"method": GaussianMixture(), "n_clusters": [3]}, "biocv_gaussianmixture_3"),
        ({"method": DBSCAN(eps=7)}, "biocv_dbscan"),
        ({"method": run_kmeans, "n_clusters": [3, 5]}, "biocv_run_kmeans_3"),
        ({"method": lambda X: X[:, :3].argmax(axis=1)}, "biocv_lambda"),
        ({"keys": "type", "method": "kmeans", "n_clusters": 5}, "type"),
        pytest.param(
            {"method": "r_pam", "n_clusters": [2, 3]}, "biocv_r_pam_3", marks=pytest.mark.needs_r
        ),
    ],
)
def test_validate_accepts_every_clusterer_type(make_cells, options, best):
    adata = make_cells()
    result = bcv.tl.validate(adata, n_replicates=3, markers=False, **options)
    assert result.best == best
    assert adjusted_rand_score(adata.obs["biocv"], adata.obs["type"]) > 0.8


def test_validate_accepts_consensus_as_candidate(make_cells):
    adata, options = make_cells(), {"n_clusters": [2, 4, 5], "n_replicates": 3}
    result = bcv.tl.validate(adata, method=["kmeans", "hierarchical", "consensus"], **options)
    assert result.best == "biocv_consensus_auto"
    assert adjusted_rand_score(adata.obs["biocv"], adata.obs["type"]) == 1


def test_validate_uses_graph_measures_without_embedding(make_cells):
    adata = make_cells(n_pcs=5, bbknn={"trim": 0})
    result = bcv.tl.validate(adata, **FAST_OPTIONS)
    assert result.table["silhouette"].isna().all()
    assert result.best == "biocv_leiden_0.2"
    assert any("graph measures" in note for note in result.notes)


def test_sweep_is_invariant_to_axis_sparsity_and_n_jobs(make_cells):
    X = np.maximum(make_cells().X[:, :15], 0)
    Z = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)
    options = {"method": "kmeans", "n_clusters": [2, 3, 5], "n_restarts": 20}
    cells = AnnData(Z)
    expected = bcv.tl.sweep(cells, n_jobs=1, **options).table
    assert expected.loc["biocv_kmeans_5", "davies_bouldin"] == pytest.approx(
        davies_bouldin_score(Z, cells.obs["biocv_kmeans_5"])
    )
    for matrix in (X.T, sparse.csr_matrix(X.T), sparse.csc_matrix(X.T)):
        genes = AnnData(matrix)
        actual = bcv.tl.sweep(genes, axis="var", n_jobs=2, **options).table
        pd.testing.assert_frame_equal(actual, expected)
        pd.testing.assert_frame_equal(genes.var, cells.obs)


def test_validate_excludes_and_reports_constant_gene(make_cells):
    genes = AnnData(make_cells().X[:, :8].T.copy())
    genes.X[:, 4] = 0.1
    result = bcv.tl.validate(genes, axis="var", n_clusters=3, metric="correlation")
    assert genes.var["biocv"].isna().tolist() == [j == 4 for j in range(180)]
    assert "1 genes were left out" in result.notes[0]


@pytest.mark.parametrize("data", ["mixed", "precomputed", "missing"])
def test_validate_supports_distances_without_centroids(make_cells, data):
    adata = make_cells()
    adata.obsm["motifs"] = (adata.X[:, :9] > 1).astype(int)
    adata.obsp["D"] = bcv.metrics.distances(adata.X)
    adata.X[::5, 7] = np.nan
    options = {
        "mixed": {"use": {"X_pca": 1, "motifs": 2}, "metric": ["euclidean", "jaccard"]},
        "precomputed": {"use": "obsp.D"},
        "missing": {"use": "X"},
    }[data]
    result = bcv.tl.validate(adata, method="hierarchical", n_clusters=[2, 3, 6], **options)
    assert (result.best, result.structure) == ("biocv_hierarchical_3", "clear")


@pytest.mark.parametrize(("n", "k"), [(20, 2), (60, 3), (100, 2)])
def test_validate_does_not_overcluster_small_high_dimensional_data(n, k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(k, 50))[np.arange(n) % k] * 8 + rng.normal(size=(n, 50))
    result = bcv.tl.validate(AnnData(X))
    assert (result.table.loc[result.best, "n_clusters"], result.structure) == (k, "clear")


def test_validate_reports_unsupported_labels(make_cells):
    adata = make_cells()
    adata.obs["random"], adata.obs["one"] = np.arange(180) // 60, "all"
    for key, warning in [("random", "None of them can be trusted"), ("one", "no candidate has")]:
        assert warning in bcv.tl.validate(adata, keys=key, n_replicates=2).verdict["Recommended"]


def test_validate_scores_keys_despite_missing_values(make_cells):
    adata = make_cells()
    adata.X[3, 2] = np.nan
    result = bcv.tl.validate(adata, keys="type", use="X")
    assert result.table["silhouette"].notna().all()
    assert any("Stability was not measured" in note for note in result.notes)


@pytest.mark.parametrize(
    "options",
    [
        {
            "method": "hierarchical",
            "n_clusters": 2,
            "options": {"linkage": "single"},
            "use": "bars",
        },
        {"method": "kmeans", "n_clusters": 2, "mask": np.arange(180) % 3 > 0},
    ],
)
def test_stability_reuses_recorded_clustering_parameters(make_cells, options):
    adata = make_cells()
    adata.obsm["bars"] = np.column_stack([np.arange(180) / 9, np.arange(180) % 2 * 3])
    bcv.tl.validate(adata, n_replicates=0, **options)
    assert bcv.tl.stability(adata, "biocv", n_replicates=4).table["stability"].tolist() == [1]


def test_validate_subsamples_silhouette_of_large_data(make_cells, monkeypatch):
    monkeypatch.setattr(_indices, "MAX_EXACT_OBSERVATIONS", 1000)
    monkeypatch.setattr(_indices, "MIN_SAMPLED_ROWS", 400)
    adata = make_cells(3000)
    adata.obs["coarse"] = adata.obs["type"] == "01"
    keys = {"keys": ["type", "coarse"], "n_replicates": 0}
    exact = [silhouette_score(adata.obsm["X_pca"], adata.obs[key]) for key in keys["keys"]]
    result = bcv.tl.validate(adata, **keys)
    table = result.table
    assert ((table["silhouette_low"] < exact) & (exact < table["silhouette_high"])).all()
    low, high = table.loc["coarse", ["silhouette_difference_low", "silhouette_difference_high"]]
    assert low < exact[1] - exact[0] < high < 0
    assert any("weighted sample of" in note for note in result.notes)
    np.testing.assert_allclose(
        bcv.tl.validate(adata, exact=True, **keys).table["silhouette"], exact
    )


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "NaN"),
        (np.nan, {"method": "kmeans"}, "NaN"),
        (np.inf, {}, "infinite.*'c3'"),
        (0, {"keys": "leiden"}, "'leiden' is not a column of obs"),
        (0, {"use": "X_umap"}, "X_umap"),
        (0, {"reference": "kind"}, "kind"),
        (0, {"reference": {"set": ["TP53", "MYC"]}}, "TP53"),
        (0, {"mask": np.ones(5, bool)}, r"has length \d+; expected"),
        (0, {"n_clusters": 500, "method": "kmeans"}, "at most 180"),
        (0, {"n_clusters": 2.5}, "must be an integer"),
        (0, {"resolutions": [-1]}, "resolutions"),
        (0, {"method": "louvain"}, "louvain"),
        (0, {"rng": -1}, "rng=-1"),
        (0, {"use": np.ones((180, 2))}, "names of matrices"),
        (0, {"axis": "genes"}, "axis"),
        (0, {"neighbors_key": "other"}, "other"),
        (0, {"out": "type"}, "already has 'type'"),
        (0, {"options": {"linkage": "ward"}}, "linkage"),
    ],
)
def test_validate_rejects_invalid_input_without_writing(
    make_cells, unchanged, value, options, message
):
    adata = make_cells()
    adata.obsm["X_pca"][3, 2] = value
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match=message):
        bcv.tl.validate(adata, **options)
    assert_unchanged()
