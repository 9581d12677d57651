"""Failed arrays and repeated measures among bulk samples."""

import anndata as ad
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.diagnostics import SampleCorrelations


def simulate_cohort(n_patients, n_repeats, effect, seed=0):
    """Return log intensities, and each sample's patient. The subtype is the patient's parity."""
    rng, patients = np.random.default_rng(seed), np.repeat(np.arange(n_patients), n_repeats)
    means = rng.normal(8, 1.5, 400) + rng.normal(0, effect, (2, 400))[np.arange(n_patients) % 2]
    means += rng.normal(0, 0.5, means.shape)
    return means[patients] + rng.normal(0, 0.15, (len(patients), 400)), patients


@pytest.mark.parametrize("is_centred", [False, True])
def test_only_failed_samples_are_outliers(is_centred):
    X = simulate_cohort(40, 1, 1.0)[0]
    X -= X.mean(axis=0) * is_centred
    assert not SampleCorrelations.from_values(X).find_outliers()
    X[[5, 9]] = np.random.default_rng(1).permuted(X[[5, 9]], axis=1)
    assert list(SampleCorrelations.from_values(X).find_outliers()) == [5, 9]


def test_replicate_groups_come_from_donors_or_from_near_duplicates():
    X, patients = simulate_cohort(12, 3, 0.5)
    correlations = SampleCorrelations.from_values(X)
    for donors in (patients, None, patients % 3):  # the last has few donors, with many samples each
        groups = correlations.find_replicate_groups(donors)
        assert (groups.reshape(12, 3) == groups[::3, None]).all()
        assert donors is not patients or adjusted_rand_score(groups, patients) == 1
    assert SampleCorrelations.from_values(X[::3]).find_replicate_groups(None) is None
    assert correlations.find_replicate_groups(np.full(36, -1)) is None


def test_failed_array_is_named_and_gets_no_subtype():
    X, patients = simulate_cohort(40, 1, 0.5)
    X[5] = np.random.default_rng(1).permutation(X[5])
    adata = ad.AnnData(X)
    adata.obs_names = [f"array{index:02}" for index in range(40)]
    result = bcv.tl.subtypes(adata, n_resamples=5)
    labels = adata.obs["biocv"]
    assert "array05" in str(result) and labels.index[labels.isna()].tolist() == ["array05"]
    assert adjusted_rand_score(labels.dropna(), np.delete(patients, 5) % 2) == 1


@pytest.mark.parametrize("n_repeats", [3, 5])
def test_repeated_measures_make_no_subtype(n_repeats):
    X, patients = simulate_cohort(20, n_repeats, 0)
    adata = ad.AnnData(X, {"patient": patients.astype(str), "mine": (patients // 5).astype(str)})
    assert not bcv.tl.subtypes(adata, n_resamples=5).best_clusters["trusted"].any()
    table = bcv.tl.validate(adata, keys="mine", n_replicates=2).best_clusters
    assert (table["cause"] == "repeated measures").all()


def test_subtypes_with_repeated_measures_are_trusted():
    X, patients = simulate_cohort(24, 4, 0.5)
    adata = ad.AnnData(X, {"case": patients.astype(str)})
    result = bcv.tl.subtypes(adata, covariates={"donor": "case"}, n_resamples=5)
    assert result.best_clusters["trusted"].all()
    assert adjusted_rand_score(adata.obs["biocv"], patients % 2) == 1
