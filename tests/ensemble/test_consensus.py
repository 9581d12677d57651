import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import jensenshannon, squareform
from scipy.stats import entropy, hypergeom
from sklearn.metrics import adjusted_rand_score as ari

import biocv as bcv
import r_bridge
from biocv.core import InputError, LimitError
from biocv.ensemble import coassociation, consensus, consensus_cdf
from biocv.ensemble._average_linkage import compute_average_linkage
from biocv.ensemble._coassociation import build_coassociation_tree
from biocv.ensemble._consensus import METHODS
from biocv.ensemble._label_patterns import as_ensemble
from biocv.ensemble._voting import _compute_js_divergences, compute_log_pvalues

parametrize_methods = pytest.mark.parametrize("method", METHODS)


def parse_partitions(*label_strings):
    return np.array([list(label_string) for label_string in label_strings]).T


def make_noisy_partitions(sizes, n_partitions, noise, missing=0.0, seed=0):
    """Return true labels, and relabelled copies with some entries randomised or missing."""
    rng = np.random.default_rng(seed)
    truth, k = np.repeat(np.arange(len(sizes)), sizes), len(sizes)
    shape = (len(truth), n_partitions)
    labels = np.where(rng.random(shape) < noise, rng.integers(k, size=shape), truth[:, None])
    labels = np.column_stack([rng.permutation(k)[column] for column in labels.T])
    return truth, np.where(rng.random(shape) < missing, np.nan, labels) if missing else labels


def compute_reference_coassociation(labels):
    is_labelled = ~np.isnan(labels)
    trials = (is_labelled[:, None] & is_labelled).sum(axis=2)
    return (labels[:, None] == labels).sum(axis=2) / np.where(trials, trials, np.nan)


@pytest.fixture(scope="module")
def varying_k_ensemble():
    adata = bcv.datasets.gaussian_8dik(7, cluster_size=60, sd=0.15, rng=3)
    return adata.obs["truth"], bcv.ensemble.generate(adata.X).to_numpy(int)


def test_consensus_dwh_matches_worked_example():
    result = consensus(parse_partitions("111222", "112233", "222211"), method="dwh")
    expected_votes = [[3, 0, 0], [3, 0, 0], [2, 0, 1], [1, 1, 1], [0, 3, 0], [0, 3, 0]]
    np.testing.assert_allclose(result.memberships, np.array(expected_votes) / 3)
    assert result.tied.tolist() == [False, False, False, True, False, False]
    np.testing.assert_allclose(result.confidence, np.max(expected_votes, axis=1) / 3)


@pytest.mark.needs_r
@pytest.mark.parametrize("seed", range(4))
def test_consensus_dwh_matches_clue(seed):
    """Noise makes every optimal matching unique; among equal ones, solvers may differ."""
    labels = make_noisy_partitions([300, 250, 200, 150, 100], 6, 0.4, seed=seed)[1]
    labels = np.minimum(labels, np.random.default_rng(seed).permutation([2, 3, 3, 4, 4, 4]))
    expected = r_bridge.run(
        """function(x) {
          p <- lapply(seq_len(ncol(x)), function(j) clue::as.cl_partition(x[, j]))
          order <- list(order = seq_along(p))
          m <- clue::cl_membership(clue::cl_consensus(clue::cl_ensemble(list = p), "DWH",
                                                      control = order))
          matrix(as.numeric(m), nrow(x))
        }""",
        labels + 1,
    )
    np.testing.assert_allclose(consensus(labels, method="dwh").memberships, expected, atol=1e-12)


def test_compute_log_pvalues_matches_scipy_when_p_underflows():
    rng = np.random.default_rng(0)
    for table in (rng.integers(6, size=(4, 5)), rng.integers(90, size=(3, 3)) + 2000 * np.eye(3)):
        table = table.astype(np.int64)
        rows, cols = table.sum(axis=1)[:, None], table.sum(axis=0)
        expected = hypergeom.logsf(table - 1, table.sum(), rows, cols)
        np.testing.assert_allclose(compute_log_pvalues(table), expected, rtol=1e-9, atol=1e-9)
    assert expected.min() < -1000


def test_consensus_matching_depends_on_similarity():
    """The overlap 50 + 1 exceeds 35 + 14, but only the latter is above its null expectation."""
    pairs = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [50, 35, 14, 1], axis=0)
    coverage = {
        similarity: consensus(pairs, method="majority", similarity=similarity).coverage
        for similarity in ("confusion", "pvalue")
    }
    assert coverage == {"confusion": 0.51, "pvalue": 0.49}


def test_consensus_majority_leaves_rows_below_threshold_unassigned():
    labels = parse_partitions("111222", "112233", "222211")
    assert consensus(labels, method="majority").labels.tolist() == [0, 0, 0, -1, 1, 1]
    strict = consensus(labels, method="majority", threshold=2 / 3)
    assert strict.labels.tolist() == [0, 0, -1, -1, 1, 1]
    assert strict.to_frame()["cluster"].isna().sum() == 2
    assert consensus(labels, method="plurality").coverage == 1


def test_consensus_accepts_reference_name_or_index(varying_k_ensemble):
    frame = pd.DataFrame(varying_k_ensemble[1]).add_prefix("run")
    first = consensus(frame[["run4", *frame.columns.drop("run4")]], method="plurality")
    for reference in ("run4", 4):
        result = consensus(frame, method="plurality", reference=reference)
        np.testing.assert_allclose(result.confidence, first.confidence)


def test_consensus_cumulative_matches_dense_recursion(varying_k_ensemble):
    parts = sorted(varying_k_ensemble[1][:, :6].T, key=lambda part: -entropy(np.bincount(part)))
    mean = np.eye(parts[0].max() + 1)[parts[0]]
    for count, part in enumerate(parts[1:], 2):
        rows = pd.DataFrame(mean).groupby(part).transform("mean").to_numpy()
        mean += (rows - mean) / count
    actual = consensus(
        varying_k_ensemble[1][:, :6], method="cumulative", n_clusters=mean.shape[1]
    ).memberships
    np.testing.assert_allclose(actual, mean[:, pd.unique(parts[0])], atol=1e-12)


def test_compute_js_divergences_matches_scipy():
    rows = np.random.default_rng(0).dirichlet(np.full(30, 0.1), size=5)
    expected = [[jensenshannon(a, b, base=2) ** 2 for a in rows] for b in rows]
    np.testing.assert_allclose(_compute_js_divergences(rows), expected, atol=1e-11)


def test_coassociation_equals_brute_force():
    labels = make_noisy_partitions([20, 15, 5], 4, 0.3, missing=0.5)[1]
    np.testing.assert_allclose(coassociation(labels), compute_reference_coassociation(labels))


def test_compute_average_linkage_matches_scipy_on_repeated_items():
    rng = np.random.default_rng(0)
    distance, weights = squareform(rng.random(435)), rng.integers(1, 4, 30)
    pairs = np.outer(weights, weights).astype(float)
    tree = compute_average_linkage((1 - distance) * pairs, pairs)
    item = np.repeat(np.arange(30), weights)
    expected = linkage(squareform(distance[np.ix_(item, item)]), "average")
    np.testing.assert_allclose(tree.heights, expected[-29:, 2])
    for k in (2, 5, 17):
        assert ari(tree.cut(k)[item], fcluster(expected, k, "maxclust")) == 1


def test_consensus_coassociation_matches_scipy_linkage(varying_k_ensemble):
    expected = linkage(
        squareform(1 - compute_reference_coassociation(varying_k_ensemble[1].astype(float))),
        "average",
    )
    heights = build_coassociation_tree(as_ensemble(varying_k_ensemble[1]).patterns).heights
    np.testing.assert_allclose(heights[-6:], expected[-6:, 2])
    k = len(expected) - np.diff(expected[:, 2]).argmax()
    actual = consensus(varying_k_ensemble[1], method="coassociation")
    assert ari(actual.labels, fcluster(expected, k, "maxclust")) == 1


def test_consensus_cdf_matches_brute_force():
    labels = make_noisy_partitions([30, 20, 10], 10, 0.1, missing=0.2)[1]
    values = squareform(compute_reference_coassociation(labels), checks=False)
    values = np.sort(values[~np.isnan(values)])
    actual = consensus_cdf(labels)
    expected = [(values <= value).mean() for value in np.unique(values)]
    np.testing.assert_allclose(actual.cdf["cdf"], expected)
    assert actual.pac == pytest.approx(((values > 0.1) & (values <= 0.9)).mean())
    assert actual.area == pytest.approx(np.diff([*np.unique(values), 1]) @ expected)
    assert (actual.n_pairs, actual.error) == (len(values), 0)


def test_consensus_cdf_sample_is_within_error_bound(monkeypatch):
    labels = make_noisy_partitions([300, 200, 100], 10, 0.1)[1]
    exact = consensus_cdf(labels)
    monkeypatch.setattr("biocv.ensemble._coassociation.MAX_LANDMARKS", 10)
    sampled = consensus_cdf(labels)
    assert 0 < abs(sampled.pac - exact.pac) < sampled.error < 0.006


@parametrize_methods
@pytest.mark.parametrize("copies", [1, 2, 5])
@pytest.mark.parametrize("sizes", [[1], [7], [1, 1, 1], [900, 40, 3, 1], [4] * 60])
def test_consensus_reproduces_identical_partitions(method, copies, sizes):
    truth, labels = make_noisy_partitions(sizes, copies, 0)
    result = consensus(labels, method=method)
    assert ari(truth, result.labels) == 1
    assert (result.confidence == 1).all()
    assert not result.tied.any()


@parametrize_methods
@pytest.mark.parametrize("missing", [0, 0.3])
def test_consensus_recovers_truth_from_noisy_partitions(method, missing):
    truth, labels = make_noisy_partitions([150, 100, 100, 50], 15, 0.1, missing)
    result = consensus(labels, method=method, n_clusters=4)
    assert ari(truth, result.labels) > 0.98
    np.testing.assert_allclose(result.memberships.sum(axis=1), 1)
    assert (result.memberships.argmax(axis=1) == result.labels).mean() > 0.99
    assert 0 < result.confidence.min() < result.confidence.max() <= 1


@parametrize_methods
def test_consensus_is_invariant_to_label_names(method, varying_k_ensemble):
    rng = np.random.default_rng(0)
    for labels in (
        varying_k_ensemble[1],
        parse_partitions("1122", "1212"),
        rng.integers(3, size=(12, 4)),
    ):
        renamed = pd.DataFrame(labels).apply(
            lambda part: part.map(dict(zip(part.unique(), rng.permutation(99), strict=False)))
        )
        a, b = consensus(labels, method=method), consensus(renamed, method=method)
        assert ari(a.labels, b.labels) == 1
        np.testing.assert_allclose(a.confidence, b.confidence)
        np.testing.assert_array_equal(a.tied, b.tied)


@pytest.mark.parametrize("method", ["auto", "coassociation", "cumulative"])
@pytest.mark.parametrize("n_landmarks", [50, 3000])
def test_consensus_is_invariant_to_partition_order(method, n_landmarks, varying_k_ensemble):
    for labels in (
        varying_k_ensemble[1],
        make_noisy_partitions([40, 30, 30], 4, 0.6, 0.3)[1],
        parse_partitions("1122", "1212"),
    ):
        a = consensus(labels, method=method, n_landmarks=n_landmarks)
        b = consensus(labels[:, ::-1], method=method, n_landmarks=n_landmarks)
        np.testing.assert_array_equal(a.labels, b.labels)
        np.testing.assert_array_equal(a.memberships, b.memberships)


def test_consensus_auto_recovers_k_from_varying_k_ensemble(varying_k_ensemble):
    truth, labels = varying_k_ensemble
    result = consensus(labels)
    assert result.n_clusters == 7
    assert ari(truth, result.labels) > ari(truth, consensus(labels, method="dwh").labels)
    order = np.random.default_rng(0).permutation(len(truth))
    assert ari(result.labels[order], consensus(labels[order]).labels) == 1
    assert [consensus(labels, n_clusters=k).n_clusters for k in (1, 2, 9)] == [1, 2, 9]


@pytest.mark.parametrize("n_split", [1, 4, 6, 9])
@pytest.mark.parametrize("sizes", [[500, 400, 300], [2000, 1000, 5]])
def test_consensus_auto_keeps_majority_splits(sizes, n_split):
    fine = np.repeat([0, 1, 2], sizes)
    coarse = np.minimum(fine, 1)
    result = consensus(np.column_stack([fine] * n_split + [coarse] * (10 - n_split)))
    assert ari(result.labels, fine if n_split > 5 else coarse) == 1


@pytest.mark.parametrize("n_features", [2, 12])
def test_consensus_auto_recovers_separated_clusters_from_finer_partitions(n_features):
    truth = np.arange(450) % 3
    X = np.eye(3, n_features)[truth] * 12 + np.random.default_rng(0).normal(size=(450, n_features))
    assert ari(consensus(bcv.ensemble.generate(X, n_clusters=range(3, 16))).labels, truth) == 1


def test_consensus_landmarks_keep_rare_cluster_and_add_note():
    truth, labels = make_noisy_partitions([12_000, 8_000, 6_000, 4_000], 16, 0.15)
    truth[:12], labels[:12] = 4, 4
    result = consensus(labels, n_landmarks=200)
    assert result.n_landmarks == 200
    assert "200 landmarks" in result.notes[0]
    assert np.flatnonzero(result.labels == 4).tolist() == list(range(12))
    assert ari(truth, result.labels) > 0.999


@parametrize_methods
def test_consensus_aligns_partitions_by_index(method):
    a = pd.Series([1, 1, 2, 2, None], index=list("abcde"))
    b = pd.Series(["u", "u", "u", "v", "v"], index=list("fdcba"))
    result = consensus([a, b], method=method)
    cluster = result.to_frame()["cluster"]
    assert cluster["a"] == cluster["b"] != cluster["c"] == cluster["d"] == cluster["f"]
    assert pd.isna(cluster["e"])
    assert result.memberships[4].sum() == result.confidence[4] == 0
    assert "1 observations have no label" in result.notes[0]


def test_consensus_treats_minus_one_as_label():
    assert consensus([[-1, -1], [-1, -1], [0, 0]]).labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("partitions", "options", "message"),
    [
        ([pd.Series({"a": 1}), pd.Series({"b": 1})], {}, "no observation in common"),
        ({"a": [1, 2], "b": [1, 2, 3]}, {}, r"has length \d+; expected"),
        (np.full((3, 2), np.nan), {}, "all labels are missing"),
        ([[1, None], [None, 1]], {"method": "dwh"}, "cannot be matched"),
        ([[1, 1], [2, 2]], {"n_clusters": 3}, "`n_clusters` is 3; expected at most 2"),
        (
            [[1, 1], [2, 2]],
            {"n_clusters": 3, "method": "dwh"},
            "`n_clusters` is 3; expected at most 2",
        ),
        ([[1, 1], [2, 2]], {"method": "vote"}, "not one of"),
        ([[1, 1], [2, 2]], {"threshold": 0.5}, "requires method='majority'"),
        ([[1, 1], [2, 2]], {"similarity": "pvalue"}, "require method="),
        ([[1, 1], [2, 2]], {"method": "plurality", "reference": "c"}, "`reference` is 'c'"),
        (np.random.default_rng(0).random((9, 3)), {}, "fractions"),
    ],
)
def test_consensus_rejects_invalid_input(partitions, options, message):
    with pytest.raises(InputError, match=message):
        consensus(partitions, **options)


def test_consensus_and_coassociation_limit_errors_name_alternative():
    with pytest.raises(LimitError, match="coarser"):
        consensus(np.arange(6000))
    with pytest.raises(LimitError, match="consensus_cdf"):
        coassociation(np.zeros(20_000, dtype=int))


@parametrize_methods
def test_consensus_returns_valid_results_for_random_ensembles(method):
    rng = np.random.default_rng(0)
    for _ in range(60):
        labels = rng.integers(4, size=rng.integers(1, [12, 5])).astype(float)
        labels[1:][rng.random(labels[1:].shape) < 0.3] = np.nan
        result = consensus(labels, method=method)
        assert ((result.confidence >= 0) & (result.confidence <= 1 + 1e-12)).all()
        assert result.labels.max() < result.memberships.shape[1]
        if method not in ("majority", "cumulative"):
            np.testing.assert_array_equal(result.labels < 0, np.isnan(labels).all(axis=1))
