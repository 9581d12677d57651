import numpy as np

from biocv.core import apply_log1p, compute_expm1


def test_log1p_matches_numpy_over_the_float32_range():
    values = np.append(0, np.geomspace(1e-30, 1e38, 200_001)).astype(np.float32)
    expected = np.log1p(values.astype(np.float64))
    apply_log1p(values)
    np.testing.assert_allclose(values, expected, rtol=4e-7)


def test_expm1_matches_numpy():
    magnitudes = np.geomspace(1e-30, 87, 100_001)
    values = np.concatenate([[0], magnitudes, -magnitudes]).astype(np.float32)
    np.testing.assert_allclose(compute_expm1(values), np.expm1(values.astype(float)), rtol=4e-7)
