import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score as ari

import biocv as bcv
from biocv.core import InputError
from biocv.ensemble import consensus, consensus_cdf, generate


@pytest.fixture(scope="module")
def gaussian_clusters():
    return bcv.datasets.gaussian_8dik(4, cluster_size=40, rng=1)


def test_generate_uses_fixed_or_random_k(gaussian_clusters):
    fixed = generate(gaussian_clusters.X, n_clusters=6, n_partitions=12)
    assert fixed.nunique().tolist() == [6] * 12
    assert len(fixed.T.drop_duplicates()) > 6
    drawn = generate(gaussian_clusters.X, n_clusters=range(2, 7), n_partitions=40).nunique()
    assert set(drawn) == set(range(2, 7))
    assert [int(name.split("_")[1]) for name in drawn.index] == drawn.tolist()


def test_generate_cycles_through_leiden_resolutions(gaussian_clusters):
    runs = generate(gaussian_clusters.X, method="leiden", resolutions=[0.5, 4], n_partitions=4)
    assert [name.split("_")[1] for name in runs] == ["0.5", "4.0"] * 2
    assert ari(runs.iloc[:, 0], gaussian_clusters.obs["truth"]) == 1
    assert runs.iloc[:, 1].nunique() > 4


@pytest.mark.parametrize("method", ["kmeans", "leiden", "hierarchical", KMeans(n_init=1)])
def test_generate_subsamples_are_independent_of_n_jobs(gaussian_clusters, method):
    options = {"method": method, "n_clusters": [4, 5], "fraction": 0.75, "n_partitions": 8}
    runs = generate(gaussian_clusters.to_df(), **options, n_jobs=1)
    pd.testing.assert_frame_equal(runs, generate(gaussian_clusters.to_df(), **options, n_jobs=2))
    assert runs.index.equals(gaussian_clusters.obs_names)
    assert (runs.count() == 120).all()
    assert ari(consensus(runs, n_clusters=4).labels, gaussian_clusters.obs["truth"]) > 0.95


def test_consensus_cdf_pac_is_lowest_at_true_k(gaussian_clusters):
    pac = {
        k: consensus_cdf(generate(gaussian_clusters.X, n_clusters=k, fraction=0.8)).pac
        for k in (4, 6, 8)
    }
    assert pac[4] < min(pac[6], pac[8])


@pytest.mark.parametrize(
    "options",
    [
        {"fraction": 0},
        {"n_partitions": 0},
        {"n_clusters": 100, "fraction": 0.5},
        {"resolutions": 1},
    ],
)
def test_generate_rejects_invalid_options(gaussian_clusters, options):
    with pytest.raises(InputError, match=next(iter(options))):
        generate(gaussian_clusters.X, **options)


def test_gaussian_8dik_matches_published_parameters():
    adata = bcv.datasets.gaussian_8dik(13, sd=0.1**0.5)
    clusters = adata.to_df().groupby(adata.obs["truth"], observed=True)
    assert clusters.size().tolist() == [200] * 13
    assert clusters.var().to_numpy().mean() == pytest.approx(0.1, rel=0.03)
    np.testing.assert_allclose(clusters.mean(), adata.uns["means"], atol=0.1)
    assert adata.uns["means"].shape == (13, 8)
    assert 0 < adata.uns["means"].min() < adata.uns["means"].max() < 1
