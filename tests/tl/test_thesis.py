"""The results of Narasimhamurthy (2006), ch. 4. Every expected value is from the thesis or R."""

import pytest

import biocv as bcv
import r_bridge

# The thesis prints no sums of squares. These are the optima of `R_KMEANS`, by space and k.
R_WITHIN_SS = {
    ("two_pcs", 3): 1441.856,
    ("two_pcs", 4): 906.787,
    ("time_points", 5): 3242.760,
    ("time_points", 6): 3066.631,
}
R_KMEANS = """function(X, k, use_pcs) {
    X <- t(scale(t(X)))
    if (use_pcs) X <- prcomp(X)$x[, 1:2]
    set.seed(1)
    kmeans(X, k, nstart = 1000, iter.max = 100)$tot.withinss
}"""


@pytest.fixture(scope="module")
def spellman_results():
    adata = bcv.datasets.spellman()
    time_points = bcv.tl.validate(adata, axis="var", out=None)
    bcv.pp.pca(adata, 2, axis="var")
    two_pcs = bcv.tl.validate(adata, axis="var", use="X_pca", out=None)
    return {"time_points": time_points, "two_pcs": two_pcs}


def get_index_votes(result):
    return result.votes.set_index("index")["n_clusters"][["hartigan", "davies_bouldin"]].tolist()


@pytest.mark.parametrize(
    ("space", "silhouette_by_size"),
    [
        ("time_points", {148: 0.22, 143: 0.21, 88: 0.10, 115: 0.18, 184: 0.22}),  # fig. 4.9a
        ("two_pcs", {130: 0.44, 216: 0.47, 154: 0.45, 178: 0.48}),  # fig. 4.10b
    ],
)
def test_validate_reproduces_spellman_silhouettes(spellman_results, space, silhouette_by_size):
    candidate = f"biocv_kmeans_{len(silhouette_by_size)}"
    clusters = spellman_results[space].clusters.query(f"candidate == {candidate!r}")
    assert clusters.set_index("size")["silhouette"].round(2).to_dict() == silhouette_by_size


@pytest.mark.parametrize(("space", "expected"), [("time_points", [4, 3]), ("two_pcs", [4, 4])])
def test_indices_select_thesis_k_on_spellman(spellman_results, space, expected):
    """Section 4.3.1 and figs. 4.4 and 4.5, from 200 restarts for each k from 2 to 10."""
    result = spellman_results[space]
    assert result.restarts.groupby("candidate").size().tolist() == [200] * 9
    assert get_index_votes(result) == expected


def test_indices_select_thesis_k_on_gasch(data_dir):
    """Section 4.3.2 and fig. 4.12."""
    adata = bcv.datasets.gasch()
    bcv.pp.impute(adata)
    bcv.pp.filter_fold_change(adata)
    result = bcv.tl.validate(
        adata, axis="var", n_clusters=range(2, 7), n_restarts=10, n_replicates=3
    )
    assert get_index_votes(result) == [2, 2]


@pytest.mark.parametrize(("space", "n_clusters"), R_WITHIN_SS)
def test_kmeans_reaches_r_optimum_on_spellman(spellman_results, space, n_clusters):
    within_ss = spellman_results[space].table.loc[f"biocv_kmeans_{n_clusters}", "within_ss"]
    assert within_ss == pytest.approx(R_WITHIN_SS[space, n_clusters], abs=5e-4)


@pytest.mark.needs_r
@pytest.mark.parametrize(("space", "n_clusters"), R_WITHIN_SS)
def test_r_reproduces_recorded_optimum(space, n_clusters):
    profiles = bcv.datasets.spellman().X.T
    (within_ss,) = r_bridge.run(R_KMEANS, profiles, n_clusters, space == "two_pcs")
    assert within_ss == pytest.approx(R_WITHIN_SS[space, n_clusters], abs=5e-4)
