"""Labelled data sets, as AnnData. Each label column of `obs` starts with `truth`."""

import numpy as np
import pandas as pd
import scanpy as sc

from benchmarks.harness import get_data_path


def make_labelled_anndata(X, *levels):
    obs = pd.DataFrame({f"truth{j}": pd.Categorical(level) for j, level in enumerate(levels)})
    return sc.AnnData(np.asarray(X, dtype=np.float32), obs=obs.set_axis(obs.index.astype(str)))


def preprocess_counts(adata, n_pcs, n_neighbors=15, totals=None):
    """Preprocess counts as in the scanpy tutorial."""
    totals = adata.X.sum(axis=1) if totals is None else totals
    adata.obs["total_counts"] = totals
    adata.X = np.log1p(adata.X / totals[:, None] * 1e4).astype(np.float32)
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=50)
    sc.pp.neighbors(adata, n_neighbors=n_neighbors, n_pcs=n_pcs)
    return adata


def load_pbmc3k(n_pcs=10, n_neighbors=15):
    counts = pd.read_csv(get_data_path("pbmc3k_counts_2000genes.tsv.gz"), sep="\t", index_col=0).T
    cells = pd.read_csv(get_data_path("pbmc3k_cells.tsv.gz"), sep="\t", index_col=0).loc[
        counts.index
    ]
    adata = make_labelled_anndata(counts, cells["classified"])
    return preprocess_counts(adata, n_pcs, n_neighbors, cells["nCount_RNA"].to_numpy())


def make_gaussian_mixture(
    n, k, d, separation, seed, *, proportions=None, stretch=1.0, tail_dof=None
):
    """Draw Gaussian clusters with centres about `separation` standard deviations apart."""
    rng = np.random.default_rng(seed)
    proportions = (
        rng.dirichlet(np.full(k, 5.0))
        if proportions is None
        else np.divide(proportions, sum(proportions))
    )
    labels = rng.choice(k, n, p=proportions)
    noise = rng.normal(size=(n, d))
    axes = rng.normal(size=(k, d))
    axes = (axes / np.linalg.norm(axes, axis=1, keepdims=True))[labels]
    noise += (stretch - 1) * (noise * axes).sum(axis=1, keepdims=True) * axes
    if tail_dof:
        noise /= np.sqrt(rng.chisquare(tail_dof, (n, 1)) / tail_dof)
    return rng.normal(size=(k, d))[labels] * separation / np.sqrt(2 * d) + noise, labels
