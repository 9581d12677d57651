import operator

import joblib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import biocv as bcv
from biocv.cluster import KMeansMethod
from biocv.core import map_on_workers


@pytest.mark.parametrize("method", ["hierarchical", "r_pam"])
def test_validate_checks_limits_of_all_methods_before_clustering(method, monkeypatch):
    monkeypatch.setattr(KMeansMethod, "fit", lambda *_: pytest.fail("k-means ran"))
    adata = AnnData(np.random.default_rng(0).normal(size=(30_001, 2)))
    with pytest.raises(bcv.LimitError, match="30,001"):
        bcv.tl.validate(adata, method=["kmeans", method])


def test_subtypes_checks_resample_limit_before_preprocessing():
    adata = AnnData(np.random.default_rng(0).poisson(9, (20, 60)))
    with pytest.raises(bcv.LimitError, match="n_resamples"):
        bcv.tl.subtypes(adata, n_resamples=10_001)
    assert "counts" not in adata.layers


def test_compare_rejects_days_of_permutations():
    codes = np.arange(10_000) % 1000
    obs = pd.DataFrame({"a": codes, "b": np.roll(codes, 1)}).astype(str).rename(index=str)
    with pytest.raises(bcv.LimitError, match="run time"):
        bcv.tl.compare(AnnData(obs=obs), "a", "b", n_permutations=10**6)


def test_leiden_merges_isolated_observations_before_connected_clusters():
    cliques = sparse.csr_array(np.kron(np.eye(3), np.ones((50, 50))))
    graph = sparse.block_diag([cliques, sparse.csr_array((20_000, 20_000))])
    labels = bcv.cluster.leiden(graph, n_clusters=3)
    assert labels.max() == 2 and len(set(labels[[0, 50, 100]])) == 3
    assert (np.ptp(labels[:150].reshape(3, 50), axis=1) == 0).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_run_on_backend_without_generator_support():
    with joblib.parallel_config(backend="multiprocessing"):
        assert map_on_workers(operator.add, 1, [1, 2, 3], n_jobs=2) == [2, 3, 4]
