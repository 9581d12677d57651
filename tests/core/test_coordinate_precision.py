import numpy as np
import pytest
from scipy.spatial.distance import pdist

from biocv.core import as_space, compute_coordinates


@pytest.mark.parametrize("form", ["wide", "precomputed"])
def test_coordinates_preserve_float32_distances(form):
    X = np.random.default_rng(0).normal(10, 1, (40, 3000)).astype(np.float32)
    D = np.linalg.norm(X[:, None] - X, axis=2)
    space = as_space(X) if form == "wide" else as_space(D, "precomputed")
    np.testing.assert_allclose(pdist(compute_coordinates(space)), pdist(X), rtol=1e-3)
