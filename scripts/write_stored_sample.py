"""Write tests/stored/format_N.h5ad, with one result of each kind in the current format.

Run it once for a new format. The samples of released formats must never be rewritten.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import biocv as bcv

N_CELLS = 90
LABELS = np.array(["S/G2", "NA", "<b>"])  # awkward for HDF5, for CSV and for HTML


def make_cells() -> AnnData:
    """Make three types of cells, with noisy annotations `a`, `b` and `c`, and two embeddings."""
    rng, types = np.random.default_rng(0), np.arange(N_CELLS) % 3
    X = 8 * np.eye(3, 4)[types] + rng.normal(size=(N_CELLS, 4))
    obs = {"type": LABELS[types], "run": np.array(["x", "y"])[np.arange(N_CELLS) % 2]}
    for name in "abc":
        obs[name] = LABELS[np.where(rng.random(N_CELLS) < 0.1, (types + 1) % 3, types)]
    embeddings = {"one": X, "two": X + rng.normal(size=X.shape)}
    return AnnData(X, pd.DataFrame(obs).rename(index="c{}".format), obsm=embeddings)


def run_tools(adata: AnnData) -> None:
    """Store a result of each kind in `adata`."""
    kmeans = {"method": "kmeans", "n_clusters": [2, 3], "n_restarts": 3}
    bcv.tl.validate(adata, keys="type", reference="type", n_replicates=3, n_resamples=5, **kmeans)
    bcv.tl.cut_tree(adata, n_clusters=2, out="level")
    bcv.tl.sweep(adata, out="swept", **kmeans)
    bcv.tl.silhouette(adata, "type")
    bcv.tl.stability(adata, "type", method="kmeans", n_replicates=3)
    bcv.tl.annotate(adata, "a", "type", n_permutations=19)
    bcv.tl.consensus(adata, ["a", "b", "c"])
    bcv.tl.vote(adata, ["a", "b", "c"], truth="type")
    bcv.tl.som(adata, n_clusters=3)
    bcv.tl.boundary(adata, "type", "NA", "<b>")
    bcv.tl.robustness(adata, "type")
    bcv.tl.compare_embeddings(adata, ["one", "two"], batch="run")


if __name__ == "__main__":
    cells = make_cells()
    run_tools(cells)
    file_name = f"format_{cells.uns['biocv']['format_version']}.h5ad"
    cells.write_h5ad(Path(__file__).parents[1] / "tests" / "stored" / file_name)
