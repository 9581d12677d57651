"""The R package's own tests are in R-package/tests. These need Python's result beside R's."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv
import r_bridge
from biocv.cli import main

ROOT = Path(__file__).parents[2]
COLUMNS = ["biocv_population", "biocv", "biocv_fine"]
VALIDATE_IN_R = """function(path, source_directory, command, columns) {
  for (file in dir(source_directory, full.names = TRUE)) source(file, local = TRUE)
  withr::local_options(biocv.command = command)
  x <- cut_tree(validate_clusters(readRDS(path), quiet = TRUE), 2)
  x@meta.data[unlist(columns)]
}"""
CUT_IN_R = """function(hierarchy, source_directory) {
  for (file in dir(source_directory, full.names = TRUE)) source(file, local = TRUE)
  hierarchy[] <- lapply(hierarchy, as.vector)
  parents <- match(hierarchy$parent, hierarchy$node)
  sapply(hierarchy$node, simplify = FALSE, function(node) {
    is_split <- select_splits_above(hierarchy, parents, node)
    hierarchy$node[!is_split & (is.na(parents) | is_split[parents])]
  })
}"""


@pytest.mark.needs_r
def test_r_shell_and_python_give_the_same_labels(tmp_path):
    path = str(ROOT / "tests/io/from_r/seurat_v4.rds")
    adata = bcv.io.read_expression(path)
    bcv.tl.validate(adata)
    bcv.tl.cut_tree(adata, n_clusters=2, out="level")
    assert adata.obs["biocv"].nunique() == 3  # the simulated types

    assert main(["validate", path, "-o", str(tmp_path)]) == 0
    from_shell = bcv.io.read_labels(tmp_path / "labels.csv")
    assert from_shell[COLUMNS].to_dict() == adata.obs[COLUMNS].to_dict()

    command, columns = str(Path(sys.executable).with_name("biocv")), [*COLUMNS, "level"]
    from_r = r_bridge.run(VALIDATE_IN_R, path, str(ROOT / "R-package/R"), command, columns)
    pd.testing.assert_frame_equal(from_r, adata.obs[columns], check_index_type=False)


@pytest.mark.needs_r
def test_r_and_python_give_the_same_cut_at_every_node():
    rng = np.random.default_rng(0)
    truth = np.arange(480) % 12
    X = rng.normal(size=(480, 12)) + 8 * np.eye(12)[truth] + 30 * np.eye(12)[truth // 4]
    adata = AnnData(X, obs={"lineage": (truth // 4).astype(str)})
    result = bcv.tl.validate(adata, keys="lineage", n_replicates=2, markers=False)
    hierarchy = result.hierarchy[["parent", "cluster", "split_order"]].reset_index()
    assert len(hierarchy) > 20
    from_r = r_bridge.run(CUT_IN_R, hierarchy, str(ROOT / "R-package/R"))
    for node in hierarchy["node"]:
        bcv.tl.cut_tree(copy := adata.copy(), nodes=node, out="level")
        assert set(np.atleast_1d(from_r[node])) == set(copy.obs["level"])
