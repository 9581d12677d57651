import igraph
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as sk

import biocv as bcv
import r_bridge
from biocv.metrics._gap_statistic import GAP_RULES

TOY_X, TOY_LABELS = np.array([0.0, 1, 2, 10, 12, 30])[:, None], [1, 1, 1, 2, 2, 3]
RNG = np.random.default_rng(0)
LABELS = RNG.integers(5, size=700)
X = RNG.normal(size=(5, 7))[LABELS] * 2 + RNG.normal(size=(700, 7))
INDICES = [
    bcv.metrics.silhouette_score,
    bcv.metrics.davies_bouldin_score,
    bcv.metrics.calinski_harabasz_score,
    bcv.metrics.dunn_score,
    bcv.metrics.within_ss,
    bcv.metrics.connectivity,
    bcv.metrics.log_dispersion,
]


@pytest.mark.parametrize("data", [TOY_X, TOY_X + 1e8, TOY_X * 1e-9])
def test_indices_match_known_values_at_any_offset_and_scale(data):
    assert bcv.metrics.davies_bouldin_score(data, TOY_LABELS) == pytest.approx(0.128654970760)
    rms = bcv.metrics.davies_bouldin_score(data, TOY_LABELS, dispersion="rms")
    assert rms == pytest.approx(0.1386436317)
    assert bcv.metrics.calinski_harabasz_score(data, TOY_LABELS) == pytest.approx(240.3125)
    assert bcv.metrics.dunn_score(data, TOY_LABELS) == pytest.approx(4)


def test_hartigan_computes_standard_and_thesis_forms():
    assert bcv.metrics.hartigan({2: 124, 3: 4}, 6)[2] == pytest.approx(90)
    assert bcv.metrics.hartigan({2: 124, 3: 4}, 6, form="thesis")[2] == pytest.approx(
        2.903, abs=1e-3
    )
    assert bcv.metrics.hartigan_elbow({2: 90}) is None


def test_davies_bouldin_is_infinite_for_coincident_centroids():
    assert bcv.metrics.davies_bouldin_score([-1, 1, -5, 5], [0, 0, 1, 1]) == np.inf


def test_centroid_indices_equal_scikit_learn():
    for name in ("davies_bouldin_score", "calinski_harabasz_score"):
        assert getattr(bcv.metrics, name)(X, LABELS) == pytest.approx(getattr(sk, name)(X, LABELS))


@pytest.mark.needs_r
def test_indices_equal_fpc():
    source = "function(x, l) fpc::cluster.stats(dist(x), l)[c('ch', 'dunn', 'within.cluster.ss')]"
    expected = [np.ravel(value)[0] for value in r_bridge.run(source, X, LABELS + 1).values()]
    names = ("calinski_harabasz_score", "dunn_score", "within_ss")
    np.testing.assert_allclose([getattr(bcv.metrics, name)(X, LABELS) for name in names], expected)


@pytest.mark.needs_r
@pytest.mark.parametrize("power", [1, 2])
def test_log_dispersion_equals_clusgap(power):
    source = """function(x, l, p) cluster::clusGap(
        x, function(x, k) list(cluster = l), K.max = 2, B = 2, d.power = p)$Tab[, "logW"]"""
    partitions = np.column_stack([LABELS * 0, LABELS])
    actual = bcv.metrics.log_dispersion(X, partitions, power=power)
    np.testing.assert_allclose(actual, r_bridge.run(source, X, LABELS + 1, power))


@pytest.mark.needs_r
@pytest.mark.parametrize("rule", GAP_RULES)
def test_gap_rules_equal_maxse(rule):
    rng = np.random.default_rng(1)
    gaps, errors = rng.integers(12, size=(200, 6)) / 8, rng.integers(4, size=(200, 6)) / 8
    source = "function(g, e, m) sapply(1:nrow(g), function(i) cluster::maxSE(g[i, ], e[i, ], m))"
    actual = [bcv.metrics.gap_rule(g, e, rule=rule) for g, e in zip(gaps, errors, strict=True)]
    assert actual == r_bridge.run(source, gaps, errors, rule).tolist()


@pytest.mark.parametrize("dispersion", ["diameter", "average_diameter"])
@pytest.mark.parametrize("linkage", ["single", "complete", "average"])
def test_davies_bouldin_linkage_forms_match_definition(dispersion, linkage):
    D = cdist(X, X, "cityblock")
    block = [[D[i == LABELS][:, j == LABELS] for j in range(5)] for i in range(5)]
    within_distances = [block[i][i][np.triu_indices(len(block[i][i]), 1)] for i in range(5)]
    S = [d.max() if dispersion == "diameter" else d.mean() for d in within_distances]
    reduce_linkage = {"single": np.min, "complete": np.max, "average": np.mean}[linkage]
    max_ratios = [
        max((S[i] + S[j]) / reduce_linkage(block[i][j]) for j in range(5) if j != i)
        for i in range(5)
    ]
    options = {"dispersion": dispersion, "linkage": linkage, "metric": "manhattan"}
    assert bcv.metrics.davies_bouldin_score(X, LABELS, **options) == pytest.approx(
        np.mean(max_ratios)
    )


def test_connectivity_matches_definition():
    order = np.argsort(cdist(X, X), axis=1)[:, 1:11]
    expected = ((LABELS[order] != LABELS[:, None]) / np.arange(1, 11)).sum()
    assert bcv.metrics.connectivity(X, LABELS) == pytest.approx(expected)


def test_neighbor_purity_and_modularity_match_definition_and_igraph():
    graph = np.triu(np.random.default_rng(2).random((700, 700)) ** 60, 1)
    graph += graph.T
    is_same_cluster = LABELS[:, None] == LABELS
    expected = (graph * is_same_cluster).sum(axis=1) / graph.sum(axis=1)
    np.testing.assert_allclose(
        bcv.metrics.neighbor_purity(sparse.csr_array(graph), LABELS), expected
    )
    expected_modularity = igraph.Graph.Weighted_Adjacency(graph, "undirected").modularity(
        LABELS, "weight"
    )
    assert bcv.metrics.modularity(graph, LABELS) == pytest.approx(expected_modularity)


@pytest.mark.parametrize("index", INDICES)
def test_index_is_invariant_to_format_row_order_labels_and_n_jobs(index):
    value, order = index(X, LABELS), np.random.default_rng(3).permutation(700)
    assert index(X[order], (-LABELS[order]).astype(str)) == pytest.approx(value)
    assert index(sparse.csr_array(X), LABELS) == pytest.approx(value)
    assert index(X, LABELS, n_jobs=1) == value
    padded = np.vstack([X, X[:9] + 0.01]), np.append(LABELS, [np.nan] * 9)
    assert index(*padded) == pytest.approx(value)
    values = index(X, np.column_stack([LABELS % 2, LABELS]))
    np.testing.assert_allclose(values, [index(X, LABELS % 2), value])


def test_davies_bouldin_rejects_missing_values_and_non_euclidean_metrics():
    with pytest.raises(bcv.InputError, match=r"missing values \(NaN\)"):
        bcv.metrics.davies_bouldin_score(np.where(X > 4, np.nan, X), LABELS)
    with pytest.raises(bcv.InputError, match="diameter"):
        bcv.metrics.davies_bouldin_score(X, LABELS, metric="cosine")


@pytest.mark.needs_r
@pytest.mark.parametrize(
    ("metric", "call"),
    [
        ("euclidean", "dist(x)"),
        ("sqeuclidean", "dist(x)^2"),
        ("manhattan", "dist(x, 'manhattan')"),
        ("jaccard", "dist(x, 'binary')"),
        ("correlation", "1 - cor(t(x), use = 'pairwise')"),
        ("spearman", "1 - cor(t(x), use = 'pairwise', method = 'spearman')"),
    ],
)
def test_distances_with_missing_values_match_r(metric, call):
    rng = np.random.default_rng(4)
    data = rng.integers(4, size=(40, 16)).astype(float)
    data[rng.random(data.shape) < 0.1] = np.nan
    expected = r_bridge.run(f"function(x) unname(as.matrix({call}))", data)
    np.testing.assert_allclose(bcv.metrics.distances(data, metric=metric), expected, atol=1e-12)


def test_catalogue_ranges_contain_computed_values():
    catalogue = bcv.metrics.catalogue()
    values = bcv.metrics.agreement(LABELS, LABELS[::-1]).to_dict()
    values |= {index.__name__.removesuffix("_score"): index(X, LABELS) for index in INDICES[:-1]}
    for name, value in values.items():
        assert catalogue.loc[name, "low"] <= value <= catalogue.loc[name, "high"]
