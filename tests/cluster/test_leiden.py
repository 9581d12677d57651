"""Compare Leiden with igraph, and with brute force on small graphs."""

import random
from itertools import product

import anndata as ad
import igraph
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.cluster._methods import DEFAULT_RESOLUTIONS
from biocv.core import as_space, build_neighbor_graph

RNG = np.random.default_rng(0)
LABELS = RNG.integers(4, size=400)
GRAPH = build_neighbor_graph(as_space(np.eye(4, 6)[LABELS] * 7 + RNG.normal(size=(400, 6))))


def as_igraph(graph):
    upper = sparse.triu(sparse.coo_array(graph), 1, format="coo")
    edges = zip(upper.row.tolist(), upper.col.tolist(), strict=True)
    return igraph.Graph(graph.shape[0], edges, edge_attrs={"weight": upper.data.tolist()})


@pytest.mark.parametrize("name", ["bulk_su_tissues", "baron_mouse2", "pbmc4k"])
def test_leiden_reaches_igraph_modularity_with_connected_clusters(data_dir, name):
    graph = build_neighbor_graph(
        as_space(ad.read_h5ad(data_dir / f"labelled/{name}.h5ad").obsm["X_pca"])
    )
    reference = as_igraph(graph)
    random.seed(0)
    for resolution in (*DEFAULT_RESOLUTIONS, 6):
        labels = bcv.cluster.leiden(graph, resolution=resolution)
        igraph_result = reference.community_leiden(
            "modularity", "weight", resolution, n_iterations=2
        )
        min_modularity = (
            reference.modularity(igraph_result.membership, "weight", resolution) - 0.003
        )
        assert reference.modularity(labels.tolist(), "weight", resolution) >= min_modularity
        for cluster in range(labels.max() + 1):
            assert connected_components(graph[labels == cluster][:, labels == cluster])[0] == 1


@pytest.mark.parametrize("seed", range(4))
def test_leiden_result_is_optimal_under_single_moves_and_merges(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((7, 7)) ** 4, 1)
    reference = as_igraph(weights)
    labels = bcv.cluster.leiden(weights, n_iterations=-1)  # each edge in one direction
    modularity = reference.modularity(labels.tolist(), "weight")
    for node, label in product(range(7), range(8)):
        for changed in (np.arange(7) == node, labels == labels[node]):
            changed_labels = np.where(changed, label, labels).tolist()
            assert reference.modularity(changed_labels, "weight") <= modularity + 1e-7


def test_leiden_ignores_self_loops_explicit_zeros_and_weight_scale():
    modified_graph = sparse.coo_array(GRAPH * 1e-60 + sparse.eye_array(400) * 1e-60)
    modified_graph = sparse.csr_array(
        (
            np.r_[modified_graph.data, 0],
            (np.r_[modified_graph.row, 0], np.r_[modified_graph.col, 399]),
        )
    )
    for graph in (GRAPH, modified_graph):
        assert adjusted_rand_score(bcv.cluster.leiden(graph, resolution=0.3), LABELS) == 1


def test_leiden_puts_isolated_nodes_in_singleton_clusters():
    graph = np.pad(np.ones((3, 3)), (0, 2))
    assert bcv.cluster.leiden(graph, resolution=0).tolist() == [0, 0, 0, 1, 2]


def test_sweep_matches_single_leiden_runs_for_any_n_jobs():
    X = np.random.default_rng(1).normal(size=(2500, 4))
    graph = build_neighbor_graph(as_space(X))
    expected = np.array([bcv.cluster.leiden(graph, resolution=r, rng=3) for r in (0.2, 1)])
    for n_jobs in (1, 2):
        options = {"method": "leiden", "resolutions": [0.2, 1], "rng": 3, "n_jobs": n_jobs}
        np.testing.assert_array_equal(bcv.selection.sweep(X, **options).partitions.codes, expected)


@pytest.mark.parametrize("k", [1, 2, 3, 4, 5, 9, 17])
def test_leiden_returns_exactly_n_clusters(k):
    assert len(set(bcv.cluster.leiden(GRAPH, n_clusters=k))) == k


@pytest.mark.parametrize("graph", [-GRAPH, GRAPH * np.nan, GRAPH[:5], np.eye(3)])
def test_leiden_rejects_invalid_graph(graph):
    with pytest.raises(bcv.InputError, match="graph"):
        bcv.cluster.leiden(graph)
