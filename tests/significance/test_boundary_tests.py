"""Components of the boundary tests, against brute force and simulation."""

import numpy as np
import pytest

from biocv.significance import DiscriminantProjection
from biocv.significance._density_gap_test import compute_density_gap_p_value
from biocv.significance._discriminant import MIN_RIDGE, RIDGE_PER_FEATURE, DiscriminantFit
from biocv.significance._module_tests import _compute_bottleneck_p_values


def test_discriminant_scores_match_leave_one_out_refit():
    rng = np.random.default_rng(0)
    X, sides = rng.normal(size=(400, 6)), (rng.random(400) < 0.4).astype(float)
    scores = DiscriminantFit.from_split(X, sides).scores
    X, y = X - X.mean(axis=0), sides - sides.mean()
    ridge = 400 * X.var(axis=0).mean() * (RIDGE_PER_FEATURE * 6 / 400 + MIN_RIDGE)
    for i in range(10):
        train_x, train_y = np.delete(X, i, axis=0), np.delete(y, i)
        slopes = np.linalg.solve(train_x.T @ train_x + ridge * np.eye(6), train_x.T @ train_y)
        assert scores[i] == pytest.approx(X[i] @ slopes, abs=1e-4)


@pytest.mark.parametrize("n", [30, 100, 400])
def test_density_gap_test_controls_type_i_error_on_uniform_data(n):
    rejections = []
    for x in np.sort(np.random.default_rng(n).random((300, n))):
        cut = n // 4 + np.diff(x)[n // 4 : -n // 4].argmax() + 1
        rejections.append(
            compute_density_gap_p_value(DiscriminantProjection(x[:cut], x[cut:])) <= 0.05
        )
    assert np.mean(rejections) <= 0.05


def test_bottleneck_p_value_is_maximum_over_paths_of_minimum_edge():
    nan = np.nan
    p = np.array(
        [
            [nan, 0.5, 0.001, nan],
            [0.5, nan, 0.2, nan],
            [0.001, 0.2, nan, 0.01],
            [nan, nan, 0.01, nan],
        ]
    )
    assert _compute_bottleneck_p_values(p)[0].tolist() == [1, 0.5, 0.2, 0.01]
