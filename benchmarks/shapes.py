"""Synthetic data of several shapes, and the real sets, for timing."""

from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import biocv as bcv
from benchmarks import labelled


@cache
def make_clusters(n, d=50, k=25, dtype="float32", tail_dof=None, rare=False):
    """Draw overlapping Gaussian clusters of unequal size, about 6 standard deviations apart."""
    proportions = np.geomspace(1, 0.002, k) if rare else None
    X, labels = labelled.make_gaussian_mixture(
        n, k, d, 6, seed=n + k, proportions=proportions, tail_dof=tail_dof
    )
    return X.astype(dtype), labels


def make_sparse_counts(n, d, k):
    rng = np.random.default_rng(0)
    labels = rng.integers(k, size=n)
    rates = rng.gamma(0.2, 0.3, (k, d))
    return sparse.csr_matrix(np.log1p(rng.poisson(rates[labels])).astype("float32")), labels


def make_partitions(X, labels, m=10):
    """Return `m` coarser and finer partitions with label noise, like a resolution sweep."""
    rng, k, columns = np.random.default_rng(0), labels.max() + 1, []
    for j, size in enumerate(np.linspace(k // 3, 1.6 * k, m).astype(int)):
        cut = (labels < size - k) & (X @ rng.normal(size=X.shape[1]).astype(X.dtype) > 0)
        column = np.where(cut, labels + k, labels % size)
        columns.append(np.where(X[:, j] > 2.6, (column + 1) % size, column))
    return np.column_stack(columns)


def make_anndata(X, **labels):
    obs = pd.DataFrame({name: pd.Categorical(column) for name, column in labels.items()})
    return AnnData(obs=obs.set_axis(obs.index.astype(str)), obsm={"X_pca": X})


@cache
def load_pbmc3k():
    adata = labelled.load_pbmc3k(50)
    return adata, adata.obsm["X_pca"], adata.obs["truth0"].cat.codes.to_numpy()


@cache
def load_gasch():
    """Return the thesis's heat-shock genes, and their standardised profiles."""
    adata = bcv.datasets.gasch()
    bcv.pp.impute(adata)
    bcv.pp.filter_fold_change(adata)
    X = adata.X.T
    return adata, (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)
