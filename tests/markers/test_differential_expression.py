import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import biocv as bcv
from biocv.markers import _differential_expression
from biocv.markers._differential_expression import run_held_out_gene_tests


def test_held_out_gene_tests_control_fdr_on_split_of_noise():
    held_out_rejections, in_sample_rejections = 0, 0
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(600, 100)).astype(np.float32)
        split = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, 0] > 0
        in_sample_rejections += (
            stats.false_discovery_control(stats.ranksums(X[split], X[~split]).pvalue).min() < 0.05
        )
        held_out_rejections += (
            run_held_out_gene_tests(sparse.csr_array(X), split, None, seed)["fdr"].min() < 0.05
        )
    assert held_out_rejections <= stats.binom.ppf(0.99, 40, 0.05) and in_sample_rejections >= 36


def test_markers_weight_subsampled_clusters_by_full_size(monkeypatch):
    monkeypatch.setattr(_differential_expression, "MAX_RANKED_VALUES", 900)
    # Each type has one profile, so a sample of it loses nothing if it is weighted correctly.
    types = np.repeat([0, 1, 2], [3000, 200, 20])
    X = np.array([[2.5, 0.5, 0], [1.5, 0, 0.7], [0, 1.5, 0.2]])[types]
    adata = AnnData(X, pd.DataFrame({"type": types.astype(str)}).rename(index=str))
    table = bcv.tl.markers(adata, "type")
    assert "cells of each larger cluster" in table.attrs["notes"][0] and len(table) == 9
    for row in table.itertuples():
        values, is_member = X[:, int(row.gene)], types == int(row.cluster)
        expected = (
            roc_auc_score(is_member, values),
            values[is_member].mean() - values[~is_member].mean(),
            (values[~is_member] > 0).mean(),
        )
        assert (row.auc, row.difference, row.share_out) == pytest.approx(expected, abs=1e-6)
