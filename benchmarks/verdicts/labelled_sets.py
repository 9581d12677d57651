"""The labelled data sets as the verdict benchmarks use them, and the scores of a clustering.

biocv sees `X`, `batch` and `total_counts`, and never a label.
"""

import anndata as ad
import numpy as np
import pandas as pd
from anndata.acc import A
from scipy import sparse

import biocv as bcv
from benchmarks.harness import get_data_path

SCORED_KINDS = ("mixture", "atlas", "batch", "bulk", "cytometry")
SWEEP_RESOLUTIONS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3)
MIN_CLASS_SIZE = 8
MIN_MANY_CLASSES = 10


def load_index(kinds=None, names=()):
    table = pd.read_csv(get_data_path("labelled/INDEX.tsv"), sep="\t", index_col=0)
    table["study"] = table["citation"].str.extract(r"(\D+\d{4})")[0]
    table = table if kinds is None else table[table["kind"].isin(kinds)]
    return table[table.index.isin(names)] if names else table


def read_values(name, max_size, seed=0):
    """Return a sample of a data set without its labels or embedding, and the labels."""
    adata, labels = load_dataset(name)
    rows = np.sort(np.random.default_rng(seed).permutation(adata.n_obs)[:max_size])
    values = ad.AnnData(adata.X[rows], adata.obs.iloc[rows], adata.var[[]])
    return values, labels.iloc[rows].astype(str)


def load_dataset(name):
    """Return a data set with only the covariate columns in `obs`, and its class labels."""
    adata = ad.read_h5ad(get_data_path(f"labelled/{name}.h5ad"))
    labels, adata.obs = adata.obs["label"], adata.obs.filter(["batch", "total_counts"])
    return adata, labels


def prepare_with_graph(adata, value_type):
    import scanpy as sc

    if value_type in ("counts", "tpm"):
        adata.layers["counts"] = adata.X.copy()
        adata.X = adata.X.astype(np.float32)
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    sc.pp.neighbors(adata, use=A.obsm["X_pca"])
    return adata


def prepare_from_values(adata, value_type):
    adata = ad.AnnData(adata.X, obs=adata.obs, var=adata.var)
    bcv.pp.prepare(adata, axis="obs")
    return adata


def run_validate(adata, **options):
    bcv.pp.prepare(adata, axis="obs")
    return bcv.tl.validate(adata, markers=False, n_jobs=1, **options)


def sweep_igraph(adata):
    """Cluster biocv's graph with igraph's Leiden at each resolution."""
    import scanpy as sc

    from biocv.core import as_space, build_neighbor_graph

    graph = adata.obsp.get("connectivities")
    if graph is None:
        graph = sparse.csr_matrix(build_neighbor_graph(as_space(adata.X), 15, 1))
    graph_only = ad.AnnData(obs=adata.obs[[]])
    for resolution in SWEEP_RESOLUTIONS:
        sc.tl.leiden(
            graph_only,
            resolution=resolution,
            adjacency=graph,
            flavor="igraph",
            n_iterations=2,
            out=A.obs[str(resolution)],
        )
    return graph_only.obs


def compute_ari(clusters, labels):
    return bcv.metrics.adjusted_rand_score(np.asarray(clusters), np.asarray(labels))


def count_classes(clusters, labels):
    """Return the contingency table, as clusters x classes."""
    return pd.crosstab(np.asarray(clusters), np.asarray(labels))


def count_node_classes(hierarchy, leaves, labels):
    counts = count_classes(leaves, labels).reindex(hierarchy.index, fill_value=0)
    for node, parent in hierarchy["parent"].dropna()[::-1].items():
        counts.loc[parent] += counts.loc[node]
    return counts


def compute_recovery(counts, labels):
    """Average over the classes their best Jaccard index with any row of `counts`."""
    sizes = labels.value_counts()[counts.columns].to_numpy()
    counts = counts.to_numpy()
    jaccard = counts / (counts.sum(axis=1, keepdims=True) + sizes - counts)
    return jaccard.max(axis=0)[sizes >= MIN_CLASS_SIZE].mean()
