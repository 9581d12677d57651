import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from biocv.core import compute_neighbor_embedding


@pytest.mark.parametrize("seed", range(3))
def test_neighbor_embedding_separates_clusters_that_overlap_in_pca(seed):
    rng, labels = np.random.default_rng(seed), np.repeat(range(20), 40)
    X = 7 * np.eye(20)[labels] + rng.normal(size=(800, 20))

    def compute_accuracy(embedding):
        return cross_val_score(KNeighborsClassifier(), embedding, labels, cv=2).mean()

    assert compute_accuracy(compute_neighbor_embedding(X, seed)) > 0.95
    assert compute_accuracy(PCA(2).fit_transform(X)) < 0.7


@pytest.mark.parametrize("X", [np.zeros((30, 4)), np.arange(3.0)[:, None], 1e12 * np.eye(5)])
def test_neighbor_embedding_is_finite_and_deterministic_on_degenerate_data(X):
    points = compute_neighbor_embedding(X, 0)
    assert points.shape == (len(X), 2) and np.isfinite(points).all()
    assert np.array_equal(points, compute_neighbor_embedding(X, 0))
