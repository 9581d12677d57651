import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from biocv.diagnostics import merge_clusters_across_batches

T_CELL, MONOCYTE, NORMAL, OTHER_NORMAL = 12 * np.eye(30)[:4]
BATCH_SHIFT, TUMOUR_SHIFT = 8 * np.eye(30)[4:6]


def merge_groups(groups):
    """Return the merged label of each (centroid, batch, cluster), with 60 observations each."""
    centroids, batches, codes = (
        np.repeat(values, 60, axis=0) for values in zip(*groups, strict=True)
    )
    X = centroids + np.random.default_rng(0).normal(size=centroids.shape)
    return merge_clusters_across_batches(X, codes, batches)[::60]


@pytest.mark.parametrize("n_batches", [2, 3])
def test_types_with_one_shift_are_merged(n_batches):
    groups = [
        (centroid + 8 * np.eye(30)[10 + batch], batch, 3 * batch + index)
        for batch in range(n_batches)
        for index, centroid in enumerate([T_CELL, MONOCYTE, NORMAL])
    ]
    assert adjusted_rand_score(merge_groups(groups), [0, 1, 2] * n_batches) == 1


def test_types_stay_apart_without_batch_effect_even_if_two_pairs_share_a_shift():
    groups = [(T_CELL, 0, 0), (T_CELL, 1, 0), (NORMAL, 0, 1), (NORMAL + TUMOUR_SHIFT, 1, 2)]
    assert len(set(merge_groups(groups))) == 3
    groups += [(OTHER_NORMAL, 0, 3), (OTHER_NORMAL + TUMOUR_SHIFT, 1, 4)]
    assert len(set(merge_groups(groups))) == 5


def test_type_with_additional_shift_stays_apart_under_batch_effect():
    first = [T_CELL, MONOCYTE, OTHER_NORMAL, NORMAL]
    second = np.array([*first[:3], NORMAL + TUMOUR_SHIFT]) + BATCH_SHIFT
    groups = [(centroid, index // 4, index) for index, centroid in enumerate([*first, *second])]
    assert adjusted_rand_score(merge_groups(groups), [0, 1, 2, 3, 0, 1, 2, 4]) == 1


def test_batches_of_one_type_are_not_merged():
    assert len(set(merge_groups([(T_CELL, 0, 0), (T_CELL + BATCH_SHIFT, 1, 1)]))) == 2
