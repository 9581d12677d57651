import numpy as np
import pytest
from scipy.spatial.distance import cdist

from biocv.core import _neighbors, as_space, find_nearest_neighbors


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_find_nearest_neighbors_equals_stable_sort_of_distances(dtype, n_jobs):
    X = np.random.default_rng(0).integers(12, size=(1700, 3)).astype(dtype)
    D = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    indices, distances = find_nearest_neighbors(as_space(X), 9, n_jobs)
    assert np.array_equal(indices, np.argsort(D, axis=1, kind="stable")[:, :9])
    assert np.allclose(distances, np.sort(D, axis=1)[:, :9])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("k", [14, 200])
def test_approximate_search_reaches_recall_for_any_worker_count(metric, k, monkeypatch):
    monkeypatch.setattr(_neighbors, "MAX_EXACT_GRAPH_SIZE", 1000)
    monkeypatch.setattr(_neighbors, "QUERIES_PER_TASK", 700)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(2000, 12)) + 3 * rng.normal(size=(8, 12))[np.arange(2000) % 8]).astype(
        "f4"
    )
    indices, distances = _neighbors.find_graph_neighbors(as_space(X, metric), k, 2)
    expected = cdist(X, X, metric)
    np.fill_diagonal(expected, np.inf)
    found = np.take_along_axis(expected, indices, axis=1)
    assert 0.95 < (found <= np.sort(expected, axis=1)[:, [k - 1]]).mean() < 1
    np.testing.assert_allclose(distances, found, rtol=1e-3)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()
    assert (indices == _neighbors.find_graph_neighbors(as_space(X, metric), k, 1)[0]).all()
