from dataclasses import replace

import numpy as np

import biocv as bcv
from biocv.selection import build_tree_table


def test_tree_table_orders_by_resolution_not_cluster_count():
    X = np.random.default_rng(0).normal(size=(60, 2))
    sweep = bcv.selection.sweep(X, method="leiden", resolutions=[0.02, 0.1, 0.2])
    tree = build_tree_table(replace(sweep, table=sweep.table.assign(n_clusters=[3, 2, 4])))
    assert tree["candidate"].unique().tolist() == ["leiden_0.02", "leiden_0.1"]
    assert tree["next_candidate"].unique().tolist() == ["leiden_0.1", "leiden_0.2"]
