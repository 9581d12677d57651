import numpy as np

from biocv.core import sample_with_cluster_minimum


def test_sample_with_cluster_minimum_keeps_all_rows_of_rare_cluster():
    codes = np.repeat([0, 1, -1], [100_000, 12, 500])
    counts = np.bincount(codes[sample_with_cluster_minimum(codes, 1000, 30, 0)] + 1)
    assert counts[2] == 12 and 900 < counts[1] < 1100 and 15 < counts[0] < 50
