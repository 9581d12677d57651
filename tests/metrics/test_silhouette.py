import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

import biocv as bcv
import r_bridge
from biocv.metrics import compute_silhouettes, prepare_index_inputs
from biocv.metrics._mean_distances import _pruned as pruned
from biocv.metrics._mean_distances import _tiles as tiles

TOY_X, TOY_LABELS = np.array([0.0, 1, 2, 10, 12, 30])[:, None], [1, 1, 1, 2, 2, 3]
TOY_WIDTHS = [19 / 22, 9 / 10, 5 / 6, 7 / 9, 9 / 11, 0]
METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "correlation", "spearman", "jaccard"]
R_SILHOUETTE = "function(x, l, m) unclass(cluster::silhouette(as.integer(l), dist(x, m)))[, 2:3]"


def make_blobs(n, d, k, seed=0, spread=1.5):
    rng = np.random.default_rng(seed)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4.0)))
    return rng.normal(size=(k, d))[labels] * spread + rng.normal(size=(n, d)), labels


def compute_distance_matrix(X, metric):
    X = np.asarray(X, dtype=float)
    if metric == "spearman":
        X, metric = rankdata(X, axis=1), "correlation"
    X = X != 0 if metric == "jaccard" else X
    return cdist(X, X, "cityblock" if metric == "manhattan" else metric)


def compute_brute_force_widths(D, labels):
    codes = np.unique(labels, return_inverse=True)[1]
    sizes, own_cluster = np.bincount(codes), (np.arange(len(D)), codes)
    sums = D @ np.eye(len(sizes))[codes]
    a, means = sums[own_cluster] / np.maximum(sizes[codes] - 1, 1), sums / sizes
    means[own_cluster] = np.inf
    b = means.min(axis=1)
    return np.where(sizes[codes] > 1, (b - a) / np.maximum(a, b), 0)


@pytest.mark.parametrize(
    "X", [TOY_X, TOY_X + 1e8, TOY_X * 1e-9, TOY_X.astype(int), TOY_X.ravel().tolist()]
)
def test_silhouette_matches_known_values_at_any_offset_and_scale(X):
    np.testing.assert_allclose(
        bcv.metrics.silhouette_samples(X, TOY_LABELS), TOY_WIDTHS, atol=1e-12
    )
    assert bcv.metrics.silhouette_score(X, TOY_LABELS) == pytest.approx(0.698821548822, abs=1e-11)


@pytest.mark.parametrize("scale", [1e-23, 1e18])
def test_silhouette_avoids_float32_overflow_and_underflow(scale):
    actual = bcv.metrics.silhouette_samples((TOY_X * scale).astype(np.float32), TOY_LABELS)
    np.testing.assert_allclose(actual, TOY_WIDTHS, atol=1e-5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_matrix, sparse.csc_array, np.asfortranarray]
)
def test_silhouette_matches_brute_force_for_every_metric(metric, form):
    X, labels = make_blobs(700, 12, 19)
    X[np.abs(X) < 0.7] = 0
    labels[0] = 99
    actual = bcv.metrics.silhouette_samples(form(X), labels, metric=metric)
    np.testing.assert_allclose(
        actual, compute_brute_force_widths(compute_distance_matrix(X, metric), labels), atol=1e-10
    )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_silhouette_handles_duplicate_and_empty_sparse_rows(metric):
    X, labels = make_blobs(700, 60, 4)
    X[np.abs(X) < 3.2] = 0
    X[100:140], X[140:150] = X[0] + 1e-7 * (X[0] != 0), 0
    D = bcv.metrics.distances(sparse.csr_array(X), metric=metric)
    np.testing.assert_allclose(D, cdist(X, X, metric), rtol=1e-9)
    actual = bcv.metrics.silhouette_samples(sparse.csr_array(X), labels, metric=metric)
    np.testing.assert_allclose(
        actual, compute_brute_force_widths(cdist(X, X, metric), labels), atol=1e-10
    )


def make_edge_case(name):
    X, labels = make_blobs(4200, 2 if name == "two dimensions" else 20, 12, spread=2)
    if name == "duplicates":
        first = np.unique(labels, return_index=True)[1]
        X = np.where(
            (labels < 3)[:, None] | (np.arange(4200) % 2 == 0)[:, None], X[first[labels]], X
        )
    if name == "distant":
        X[labels == 0] += 1e5
    if name == "heavy tails":
        X *= np.random.default_rng(1).lognormal(0, 1, (4200, 1))
    return X, labels


@pytest.mark.needs_r
@pytest.mark.parametrize("name", ["duplicates", "distant", "two dimensions", "heavy tails"])
def test_silhouette_tiled_and_pruned_algorithms_match_r(name, monkeypatch):
    X, labels = make_edge_case(name)
    X = X.astype(np.float32).astype(float)
    expected = r_bridge.run(R_SILHOUETTE, X, labels + 1, "euclidean")
    for budget in (0, np.inf):
        monkeypatch.setattr(tiles, "count_distances", lambda results, budget=budget: budget)
        exact = bcv.metrics.silhouette(X, labels)
        np.testing.assert_allclose(exact.width, expected[:, 1], rtol=0, atol=1e-9)
        np.testing.assert_array_equal(exact.neighbor + 1, expected[:, 0])
        float32_widths = bcv.metrics.silhouette_samples(X.astype(np.float32), labels)
        np.testing.assert_allclose(float32_widths, expected[:, 1], rtol=0, atol=1e-5)


@pytest.mark.needs_r
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_silhouette_with_missing_values_matches_r(metric):
    X, labels = make_blobs(600, 9, 4)
    X[np.random.default_rng(0).random(X.shape) < 0.08] = np.nan
    expected = r_bridge.run(R_SILHOUETTE, X, labels + 1, metric)[:, 1]
    np.testing.assert_allclose(bcv.metrics.silhouette_samples(X, labels, metric=metric), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_silhouette_is_invariant_to_row_order_labels_and_n_jobs(metric):
    X, labels = make_blobs(9000, 16, 15)
    widths = bcv.metrics.silhouette_samples(X, labels, metric=metric, n_jobs=1)
    assert np.abs(widths).max() <= 1
    np.testing.assert_array_equal(
        bcv.metrics.silhouette_samples(X, labels, metric=metric, n_jobs=3), widths
    )
    order, renamed = np.random.default_rng(0).permutation(9000), np.array(list("qwertyuiopasdfg"))
    permuted_widths = bcv.metrics.silhouette_samples(
        X[order], renamed[labels[order]], metric=metric
    )
    np.testing.assert_allclose(permuted_widths, widths[order], atol=1e-11)


@pytest.mark.parametrize("max_sums", [tiles.MAX_SUMS, 5000])
def test_silhouette_handles_duplicate_partial_and_degenerate_partitions(max_sums, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SUMS", max_sums)
    X, labels = make_blobs(1100, 6, 5)
    partial_labels = np.where(np.arange(1100) % 7, labels % 3, np.nan)
    partitions = np.column_stack(
        [labels, 9 - labels, partial_labels, labels * 0, np.arange(1100), labels % 2]
    )
    actual, D, is_labelled = (
        bcv.metrics.silhouette_samples(X, partitions),
        cdist(X, X),
        ~np.isnan(partial_labels),
    )
    for j in (0, 1, 5):
        np.testing.assert_allclose(
            actual[:, j], compute_brute_force_widths(D, partitions[:, j]), atol=1e-10
        )
    np.testing.assert_allclose(
        actual[is_labelled, 2],
        compute_brute_force_widths(D[is_labelled][:, is_labelled], partial_labels[is_labelled]),
        atol=1e-10,
    )
    assert np.isnan(actual[~is_labelled, 2]).all()
    assert np.isnan(actual[:, 3:5]).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_silhouette_excludes_unlabelled_observations(metric, monkeypatch):
    monkeypatch.setattr(pruned, "MIN_OBSERVATIONS", 0)
    monkeypatch.setattr(tiles, "count_distances", lambda results: np.inf)
    X, labels = make_blobs(500, 6, 5)
    is_labelled = np.arange(500) % 5 > 0
    actual = bcv.metrics.silhouette_samples(
        X, np.where(is_labelled, labels - 1, np.nan), metric=metric
    )
    np.testing.assert_allclose(
        actual[is_labelled],
        compute_brute_force_widths(
            compute_distance_matrix(X[is_labelled], metric), labels[is_labelled]
        ),
    )
    assert np.isnan(actual[~is_labelled]).all()


def test_silhouette_aligns_labels_with_dataframe_index():
    frame = pd.DataFrame(TOY_X, index=list("abcdef"))
    shuffled = pd.Series(TOY_LABELS, index=frame.index).iloc[[5, 0, 3, 1, 4, 2]]
    for labels in (shuffled, {"x": list("abc"), "y": list("de"), "z": ["f"]}):
        np.testing.assert_allclose(bcv.metrics.silhouette_samples(frame, labels), TOY_WIDTHS)


def test_silhouette_aggregates_by_cluster_and_scores_within_strata():
    table = bcv.metrics.silhouette(TOY_X, list("aaabbc")).by_cluster()
    np.testing.assert_allclose(
        table["silhouette"], [np.mean(TOY_WIDTHS[:3]), np.mean(TOY_WIDTHS[3:5]), 0]
    )
    assert table["neighbor"].tolist() == ["b", "a", "b"]
    X, types = np.vstack([TOY_X, TOY_X + 1, [[5.0]]]), [0] * 6 + [1] * 6 + [2]
    actual = bcv.metrics.silhouette_samples(X, TOY_LABELS * 2 + [1], within=types)
    np.testing.assert_allclose(actual, [*TOY_WIDTHS, *TOY_WIDTHS, np.nan])


def test_silhouette_accepts_mixed_data_types():
    X, labels = make_blobs(200, 5, 3)
    motifs = np.random.default_rng(0).random((200, 8)) < 0.3
    mixed_space = bcv.metrics.mixed([X, motifs], metrics=["euclidean", "jaccard"], weights=[1, 3])
    D = 0.25 * cdist(X, X) + 0.75 * cdist(motifs, motifs, "jaccard")
    np.testing.assert_allclose(
        bcv.metrics.silhouette_samples(mixed_space, labels), compute_brute_force_widths(D, labels)
    )


def test_silhouette_validates_precomputed_distances():
    D = cdist(TOY_X, TOY_X)
    for valid in (D + 1e-16 * np.eye(6), D.astype(int)):
        actual = bcv.metrics.silhouette_samples(valid, TOY_LABELS, metric="precomputed")
        np.testing.assert_allclose(actual, TOY_WIDTHS)
    for invalid, cause in [
        (sparse.csr_array(D), "embedding"),
        (1 / (1 + D), "similarity"),
        (D[:, :5], "square"),
        (np.triu(D), "symmetric"),
    ]:
        with pytest.raises(bcv.InputError, match=cause):
            bcv.metrics.silhouette_samples(invalid, TOY_LABELS, metric="precomputed")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "sqeuclidean"])
@pytest.mark.parametrize("n", [7, 6000])
def test_silhouette_is_zero_for_identical_points(metric, n):
    X = np.full((n, 6), 0.1)
    assert not bcv.metrics.silhouette_samples(X, np.arange(n) % 3, metric=metric).any()


@pytest.mark.parametrize(
    ("X", "labels", "options", "cause"),
    [
        (TOY_X, [1, 2], {}, "`labels` has length 2; expected 6"),
        (TOY_X, [1] * 6, {}, "between 2 and n - 1"),
        (TOY_X, range(6), {}, "between 2 and n - 1"),
        (np.where(TOY_X == 2, np.inf, TOY_X), TOY_LABELS, {}, "infinite values, in 1 row.*'2'"),
        (np.where(TOY_X == 2, np.nan, TOY_X), TOY_LABELS, {}, "NaN"),
        (TOY_X, TOY_LABELS, {"metric": "cheby"}, "metric='cheby'"),
        (TOY_X, np.full((6, 2), 0.5), {}, "soft.*mallows"),
        (
            pd.DataFrame([[1, 2], [0.1, 0.1], [3, 1]], index=["a", "ACT1", "c"]),
            [1, 1, 2],
            {"metric": "correlation"},
            "ACT1.*constant",
        ),
    ],
)
def test_silhouette_reports_cause_of_invalid_input(X, labels, options, cause):
    with pytest.raises(bcv.InputError, match=cause):
        bcv.metrics.silhouette_samples(X, labels, **options)


def test_silhouette_allocates_no_square_matrix():
    X, labels = make_blobs(20_000, 8, 4, spread=0)
    bcv.metrics.silhouette_samples(X[:600], labels[:600])
    tracemalloc.start()
    bcv.metrics.silhouette_samples(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 8


def test_silhouette_estimate_interval_has_nominal_coverage():
    X, labels = make_blobs(4000, 6, 8)
    labels[:12] = 8  # a rare cluster, which every sample includes
    exact = compute_brute_force_widths(cdist(X, X, "sqeuclidean"), labels).mean()
    n_covered = 0
    for seed in range(200):
        row = bcv.metrics.silhouette_estimate(
            X, labels, n_samples=400, metric="sqeuclidean", rng=seed
        )
        n_covered += row.loc[0, "low"] <= exact <= row.loc[0, "high"]
    assert 181 <= n_covered <= 197


@pytest.mark.parametrize("budget", [0, np.inf])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_silhouette_of_sampled_rows_is_exact(metric, budget, monkeypatch):
    monkeypatch.setattr(pruned, "MIN_OBSERVATIONS", 0)
    monkeypatch.setattr(tiles, "count_distances", lambda results: budget)
    X, labels = make_blobs(1500, 6, 5)
    rows, data = np.arange(0, 1500, 2), prepare_index_inputs(X, labels, metric)
    (actual,) = compute_silhouettes(data.space, data.codes, data.groups, rows=rows)
    np.testing.assert_allclose(
        actual.width, compute_brute_force_widths(compute_distance_matrix(X, metric), labels)[rows]
    )
