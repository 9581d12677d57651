import numpy as np
import pytest

import biocv as bcv
import r_bridge

RNG = np.random.default_rng(0)
TRUTH = np.arange(150) % 3
X = np.eye(3, 4)[TRUTH] * 9 + RNG.normal(size=(150, 4))


@pytest.mark.needs_r
def test_gap_statistic_approximates_clusgap():
    source = """function(x) {
      set.seed(1)
      cluster::clusGap(x, kmeans, 4, B = 100, d.power = 2, nstart = 10, verbose = FALSE)$Tab
    }"""
    expected = r_bridge.run(source, X)
    actual = bcv.selection.gap_statistic(X, n_clusters=range(1, 5), n_references=100)
    np.testing.assert_allclose(actual["log_w"][:3], expected[:3, 0])
    np.testing.assert_allclose(actual[["gap", "se"]], expected[:, 2:], atol=0.03)
