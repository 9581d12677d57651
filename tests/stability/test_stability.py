import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
import r_bridge
from biocv.stability import Resample, TargetSettings, compare_with_resamples

RNG = np.random.default_rng(0)
TRUTH = np.arange(150) % 3
X = np.eye(3, 4)[TRUTH] * 9 + RNG.normal(size=(150, 4))
NOISE = np.random.default_rng(1).random((60, 4))


@pytest.mark.parametrize("scheme", ["subsample", "bootstrap", "restart", "noise"])
@pytest.mark.parametrize("method", ["kmeans", "leiden", "hierarchical"])
def test_stability_reports_separated_clusters_as_stable(scheme, method):
    result = bcv.selection.stability(X, TRUTH, method=method, scheme=scheme, n_replicates=8)
    assert result.clusters["status"].tolist() == ["stable"] * 3
    assert result.recovery.shape == (8, 3)
    assert np.nanmin(result.objects) > 0.5


def test_stability_confuses_halves_of_arbitrary_split():
    labels = np.where(np.arange(150) % 6 == 0, 3, TRUTH)
    table = bcv.selection.stability(X, labels, method="leiden", resolution=0.3).clusters
    assert table["status"].eq("stable").tolist() == [False, True, True, False]
    assert table.loc[[0, 3], "confused_with"].tolist() == [3, 0]


@pytest.mark.needs_r
def test_recovery_matches_clusterboot_on_same_resamples():
    source = """function(x) {
      samples <- list()
      cut <- function(data, ...) {
        fit <- fpc::hclustCBI(data, k = 5, method = "average", scaling = FALSE)
        samples[[length(samples) + 1]] <<- cbind(match(data[, 1], x[, 1]), fit$partition)
        fit
      }
      set.seed(1)
      boot <- fpc::clusterboot(x, 6, bootmethod = "subset", clustermethod = cut, count = FALSE)
      list(samples = samples, jaccard = t(boot$subsetresult))
    }"""
    r_result = r_bridge.run(source, NOISE)
    (_, labels), *resampled = (table.T.astype(np.int32) - 1 for table in r_result["samples"])
    resamples = [Resample(rows, codes[None]) for rows, codes in resampled]
    result = compare_with_resamples(labels, pd.RangeIndex(5), resamples, TargetSettings([0]))
    np.testing.assert_allclose(np.nan_to_num(result.recovery), np.nan_to_num(r_result["jaccard"]))
    expected = [adjusted_rand_score(labels[rows], codes) for rows, codes in resampled]
    np.testing.assert_allclose(result.agreement, expected)


@pytest.mark.needs_r
def test_prediction_strength_approximates_fpc():
    source = """function(x) {
      set.seed(1)
      fpc::prediction.strength(x, 2, 5, M = 100, runs = 10)$mean.pred
    }"""
    actual = bcv.selection.prediction_strength(X, n_clusters=[3, 4, 5], n_replicates=100)
    np.testing.assert_allclose(actual.mean(axis=1), r_bridge.run(source, X)[2:], atol=0.03)


def test_column_stability_matches_clvalid():
    # clValid 0.7: clValid(NOISE, 4, "hierarchical", validation = "stability")
    actual = bcv.selection.column_stability(
        NOISE, method="hierarchical", n_clusters=4, options={"linkage": "average"}
    )
    np.testing.assert_allclose(
        actual.iloc[0], [0.373739973262, 0.641692762089, 0.295840828582, 0.288541176141], rtol=1e-9
    )


def test_tl_stability_uses_parameters_recorded_by_scanpy():
    obs = pd.DataFrame({"leiden": pd.Categorical(TRUTH), "mine": pd.Categorical(TRUTH == 0)})
    adata = AnnData(X, obs=obs.rename(index=str), uns={"leiden": {"params": {"resolution": 0.3}}})
    measures = ["prediction_strength", "apn"]
    result = bcv.tl.stability(adata, "leiden", n_replicates=5, measures=measures)
    assert result.params["methods"][0]["resolution"] == [0.3]
    assert result.table.loc["leiden", ["stability", "prediction_strength"]].tolist() == [1, 1]
    assert "graph is not rebuilt" in result.notes[-1]
    assert len(result.replicates) == 5
    two_key_result = bcv.tl.stability(adata, ["leiden", "mine"], n_replicates=5, rebuild_graph=True)
    assert "No known setting gives mine back" in two_key_result.notes[0]
    assert adata.obs["biocv_stability_leiden"].min() == 1
    assert adata.obs["biocv_stability_mine"].min() == 1  # a union of clusters that all come back
