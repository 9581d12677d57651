"""`tl.subtypes` analyses the current values, and loses no data."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import biocv as bcv

TYPES = np.arange(48) % 2


def make_samples(types=TYPES):
    rng = np.random.default_rng(0)
    X = 8 + rng.normal(size=(48, 120)) + rng.normal(size=(2, 120))[types]
    return AnnData(X, pd.DataFrame({"type": types.astype(str)}).rename(index=str))


def test_refused_or_unstored_call_changes_nothing(unchanged):
    adata = make_samples()
    adata.X[0, :100] = adata.X[5, 3] = np.nan
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match="typo"):
        bcv.tl.subtypes(adata, reference="typo")
    assert len(bcv.tl.subtypes(adata, n_resamples=1, out=None).objects) == 47
    assert_unchanged()


@pytest.mark.parametrize("is_counts", [False, True])
def test_excluded_sample_stays_in_the_anndata(is_counts):
    adata = make_samples()
    if is_counts:
        adata.X = np.round(2**adata.X)
        adata.X[0] = 0
    else:
        adata.X[0, :100] = np.nan
    values = adata.X.copy()
    bcv.tl.subtypes(adata, n_resamples=1)
    assert adata.obs["biocv"].isna().tolist() == [True] + [False] * 47
    assert adjusted_rand_score(adata.obs["biocv"][1:], TYPES[1:]) == 1
    np.testing.assert_array_equal(adata.layers["counts"] if is_counts else adata.X, values)
    assert bcv.tl.boundary(adata, "biocv", "0", "1").sizes == [24, 23]


def test_pca_is_recomputed_only_after_the_values_change():
    adata = make_samples(np.arange(48) // 24)
    bcv.pp.prepare(adata, axis="obs")
    adata.X = make_samples().X
    for _ in range(2):
        bcv.tl.subtypes(adata, n_resamples=1)
        assert adjusted_rand_score(adata.obs["biocv"], TYPES) == 1
    assert "biocv_earlier1" not in adata.uns
