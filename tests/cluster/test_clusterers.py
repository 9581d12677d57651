import numpy as np
import pytest
import scanpy as sc
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
import r_bridge
from biocv.core import as_space, build_neighbor_graph

RNG = np.random.default_rng(0)
LABELS = RNG.integers(4, size=400)
X = np.eye(4, 6)[LABELS] * 7 + RNG.normal(size=(400, 6))


def compute_within_ss(X, labels):
    return sum(((X[labels == c] - X[labels == c].mean(axis=0)) ** 2).sum() for c in set(labels))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("init", ["kmeans++", "random"])
def test_kmeans_result_is_optimal_under_single_transfers(seed, init):
    data = np.random.default_rng(seed).normal(size=(40, 3))
    fit = bcv.cluster.kmeans(data, 5, n_restarts=1, init=init, rng=seed)
    assert fit.within_ss == pytest.approx(compute_within_ss(data, fit.labels))
    np.testing.assert_allclose(fit.centers, [data[fit.labels == c].mean(axis=0) for c in range(5)])
    for i, c in np.ndindex(40, 5):
        moved_labels = np.where(np.arange(40) == i, c, fit.labels)
        assert compute_within_ss(data, moved_labels) >= fit.within_ss - 1e-9


def test_kmeans_is_invariant_to_layout_translation_and_n_jobs():
    fit = bcv.cluster.kmeans(X, 7, n_restarts=40, n_jobs=1)
    for equivalent_input in (sparse.csr_array(X), X + 1e6, np.asfortranarray(X)):
        other_fit = bcv.cluster.kmeans(equivalent_input, 7, n_restarts=40, n_jobs=2)
        np.testing.assert_array_equal(other_fit.labels, fit.labels)


@pytest.mark.needs_r
def test_kmeans_reaches_the_optimum_of_r():
    source = "function(x) { set.seed(1); kmeans(x, 6, nstart = 500, iter.max = 99)$tot.withinss }"
    assert bcv.cluster.kmeans(X, 6).within_ss <= np.ravel(r_bridge.run(source, X))[0] * (1 + 1e-9)


@pytest.mark.parametrize(
    ("data", "k", "message"),
    [
        ([1, 1, 2, 2], 3, "at most 2, the number of distinct rows"),
        ([1, 2], 3, "at most 2, the number of observations"),
        ([1, np.nan, 2], 2, "NaN"),
    ],
)
def test_kmeans_rejects_invalid_input(data, k, message):
    with pytest.raises(bcv.InputError, match=message):
        bcv.cluster.kmeans(data, k)


@pytest.mark.needs_r
@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
def test_hierarchical_cut_matches_r_cutree(linkage):
    data = np.vstack([X, X[:200] * 1.3])
    source = "function(x, m) cutree(hclust(dist(x), m), 9)"
    expected = r_bridge.run(source, data, linkage.replace("ward", "ward.D2"))
    assert (
        adjusted_rand_score(bcv.cluster.hierarchical(data, linkage=linkage).cut(9), expected) == 1
    )


def test_tree_cut_returns_k_clusters_with_tied_heights():
    tree = bcv.cluster.hierarchical(np.arange(8), linkage="single")
    assert [len(set(tree.cut(k))) for k in range(1, 9)] == list(range(1, 9))


def test_hierarchical_rejects_input_above_size_limit():
    with pytest.raises(bcv.LimitError, match="k-means or Leiden"):
        bcv.cluster.hierarchical(np.zeros((30_001, 1)))


def test_neighbor_graph_links_nearest_neighbors():
    graph, distances = build_neighbor_graph(as_space(X)).toarray(), cdist(X, X)
    is_neighbor = np.zeros_like(graph, dtype=bool)
    np.put_along_axis(is_neighbor, np.argsort(distances, axis=1)[:, 1:15], True, axis=1)
    np.testing.assert_array_equal(graph > 0, is_neighbor | is_neighbor.T)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ImportWarning")  # umap, on finding no TensorFlow
def test_neighbor_graph_matches_scanpy():
    adata = sc.AnnData(X.astype(np.float32))
    sc.pp.neighbors(adata)
    assert (
        abs(
            build_neighbor_graph(as_space(X)) - sparse.csr_array(adata.obsp["connectivities"])
        ).max()
        < 1e-3
    )
