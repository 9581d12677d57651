import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import r_bridge
from biocv.cluster import R_METHODS
from biocv.cluster._r import cluster_in_r
from biocv.core import InputError, LimitError, as_space, mix_spaces, relabel_by_first_appearance

X = np.random.default_rng(0).normal(size=(40, 5))


@pytest.mark.needs_r
@pytest.mark.parametrize("method", R_METHODS)
def test_cluster_in_r_recovers_ruspini_groups(method):
    ruspini = r_bridge.run("function() as.matrix(cluster::ruspini)")
    fits = cluster_in_r(ruspini, method, [1, 2, 4])
    assert [fit.labels.max() + 1 for fit in fits] == [1, 2, 4]
    assert (
        relabel_by_first_appearance(fits[2].labels).tolist()
        == np.repeat(range(4), [20, 23, 17, 15]).tolist()
    )
    assert (fits[2].memberships is not None) == (method == "r_fanny")


@pytest.mark.needs_r
@pytest.mark.parametrize("method", ["r_hclust", "r_agnes"])
@pytest.mark.parametrize(
    ("space", "distances", "linkage"),
    [
        (as_space(X), pdist(X), "ward"),
        (as_space(X, "manhattan"), pdist(X, "cityblock"), "complete"),
        (as_space(sparse.csr_array(X), "cosine"), pdist(X, "cosine"), "average"),
        (as_space(X, "correlation"), pdist(X, "correlation"), None),
        (as_space(squareform(pdist(X)), "precomputed"), pdist(X), "single"),
        (
            mix_spaces([as_space(X[:, :2]), as_space(X, "correlation")], [1, 3]),
            pdist(X[:, :2]) + 3 * pdist(X, "correlation"),
            "average",
        ),
    ],
)
def test_cluster_in_r_dendrograms_match_scipy_for_each_metric(method, space, distances, linkage):
    tree = hierarchy.linkage(distances, linkage or "average")
    for k, fit in zip([3, 7], cluster_in_r(space, method, [3, 7], linkage=linkage), strict=True):
        expected = hierarchy.fcluster(tree, k, "maxclust")
        np.testing.assert_array_equal(
            relabel_by_first_appearance(fit.labels), relabel_by_first_appearance(expected)
        )


@pytest.mark.needs_r
def test_cluster_in_r_handles_missing_values_like_pam():
    votes = r_bridge.run("function() as.matrix(cluster::votes.repub)")
    expected = r_bridge.run("function() cluster::pam(cluster::votes.repub, 4)$clustering")
    np.testing.assert_array_equal(cluster_in_r(votes, "r_pam", [4])[0].labels + 1, expected)
    assert cluster_in_r(votes, "r_clara", [2])[0].labels.max() == 1
    with pytest.raises(InputError, match="undefined for some pairs"):
        cluster_in_r([[1, np.nan], [np.nan, 2], [3, 4]], "r_hclust", [2])


@pytest.mark.needs_r
def test_cluster_in_r_resets_seed_for_each_k():
    expected = r_bridge.run("function(x) { set.seed(7); kmeans(x, 6)$cluster }", X)
    fit = cluster_in_r(X, "r_kmeans", [2, 6], rng=7, n_restarts=1)[1]
    np.testing.assert_array_equal(fit.labels + 1, expected)


@pytest.mark.needs_r
def test_cluster_in_r_returns_fanny_memberships_and_warnings():
    expected = r_bridge.run("function(x) cluster::fanny(x, 3, memb.exp = 1.2)$membership", X)
    fit = cluster_in_r(X, "r_fanny", [3], memb_exp=1.2)[0]
    np.testing.assert_allclose(fit.memberships, expected, atol=1e-6)
    np.testing.assert_array_equal(fit.labels, fit.memberships.argmax(axis=1))
    assert "close to 1/k" in " ".join(cluster_in_r(X, "r_fanny", [3], memb_exp=5)[0].notes)


@pytest.mark.parametrize(
    ("data", "method", "ks", "options", "message"),
    [
        (X, "pam", [2], {}, "not one of"),
        (X, "r_fanny", [20], {}, "`n_clusters` is 20; expected at most 19"),
        (X, "r_pam", [0], {}, "at least 1"),
        (X, "r_diana", [2], {"linkage": "ward"}, "no option 'linkage'"),
        (np.where(X > 2, np.nan, X), "r_kmeans", [2], {}, "missing values"),
        (as_space(X, "cosine"), "r_clara", [2], {}, "r_pam takes any metric"),
    ],
)
def test_cluster_in_r_rejects_invalid_input_before_calling_r(data, method, ks, options, message):
    with pytest.raises(InputError, match=message):
        cluster_in_r(data, method, ks, **options)


def test_cluster_in_r_suggests_clara_above_size_limit():
    with pytest.raises(LimitError, match="r_clara"):
        cluster_in_r(np.arange(5001), "r_agnes", [2])


@pytest.mark.needs_r
@pytest.mark.parametrize("linkage", ["centroid", "median"])
def test_cluster_in_r_centroid_and_median_linkage_match_scipy(linkage):
    tree = hierarchy.linkage(X, linkage)
    members = [{row} for row in range(len(X))]
    for first, second in tree[:-3, :2].astype(int):
        members.append(members[first] | members[second])
        members[first] = members[second] = set()
    labels = cluster_in_r(X, "r_hclust", [4], linkage=linkage)[0].labels
    actual = {frozenset(np.flatnonzero(labels == label)) for label in range(4)}
    assert actual == {frozenset(rows) for rows in members if rows}
