"""Benchmarks of naming clusters from an atlas, and of the preservation of cell types.

python -m benchmarks.label_transfer accuracy   from each batch to the other, against sc.tl.ingest
python -m benchmarks.label_transfer biocv      the same, without sc.tl.ingest
python -m benchmarks.label_transfer speed      50,000 cells, against sc.tl.ingest
"""

import sys
import time
import warnings
from collections import defaultdict

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import biocv as bcv
from benchmarks.harness import format_markdown_header, format_markdown_row, get_data_path

BATCH_SETS = ("batch_kang13", "batch_baron_species", "batch_mix3_protocols", "batch_kang")
MIN_CLASS_SIZE, MIN_SPLIT_SIZE, N_PARTS = 10, 60, 3
N_TIMED_CELLS = 50_000


def load_counts(name):
    adata = ad.read_h5ad(get_data_path(f"labelled/{name}.h5ad"))
    obs = adata.obs.filter(["label", "batch"]).astype(str)
    return ad.AnnData(sparse.csr_matrix(adata.X, dtype=np.float32), obs=obs, var=adata.var[[]])


def iter_data_set_pairs():
    for name in BATCH_SETS:
        adata = load_counts(name)
        yield name, [adata[rows].copy() for rows in adata.obs.groupby("batch").indices.values()]


def name_with_biocv(query, atlas, key="label"):
    result = bcv.tl.annotate(query, key, atlas, reference_key="label", out=None)
    return result.by_cluster()["name"]


def name_with_ingest(query, atlas, key="label"):
    """Return each cluster's majority label after scanpy's standard steps and `sc.tl.ingest`."""
    import scanpy as sc

    genes = query.var_names.intersection(atlas.var_names)
    query, atlas = query[:, genes].copy(), atlas[:, genes].copy()
    clusters = query.obs[key].copy()
    for adata in (query, atlas):
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    sc.pp.pca(atlas)
    sc.pp.neighbors(atlas)
    sc.tl.ingest(query, atlas, obs="label", embedding_method="pca")
    return pd.crosstab(clusters, query.obs["label"]).idxmax(axis=1)


def split_classes(adata):
    """Return labels that cut each large class into `N_PARTS` by k-means."""
    prepared, parts = adata.copy(), adata.obs["label"].to_numpy(dtype=object, copy=True)
    bcv.pp.prepare(prepared, axis="obs", neighbors=False)
    for label, rows in adata.obs.groupby("label").indices.items():
        if len(rows) >= MIN_SPLIT_SIZE:
            fit = bcv.cluster.kmeans(prepared.obsm["X_pca"][rows], N_PARTS, n_restarts=3)
            parts[rows] = [f"{label} {code}" for code in fit.labels]
    return parts


def score_direction(query, atlas, outcomes, *, with_ingest):
    """Append the outcome of each check on each shared class to the lists in `outcomes`."""
    sizes = pd.concat([side.obs["label"].value_counts() for side in (query, atlas)], axis=1)
    shared = sizes.index[(sizes >= MIN_CLASS_SIZE).all(axis=1)]
    query.obs["part"] = split_classes(query)
    classes = query.obs.groupby("part")["label"].first().loc[lambda labels: labels.isin(shared)]
    outcomes["Named"] += list(name_with_biocv(query, atlas)[shared] == shared)
    if with_ingest:
        outcomes["Named by ingest"] += list(name_with_ingest(query, atlas)[shared] == shared)
    outcomes["Preserved"] += list(bcv.tl.preservation(query, "label", atlas)["preserved"][shared])
    outcomes["Parts named"] += list(name_with_biocv(query, atlas, "part")[classes.index] == classes)
    for label in shared:
        reduced = atlas[atlas.obs["label"] != label].copy()
        is_preserved = bcv.tl.preservation(query, "label", reduced)["preserved"][label]
        outcomes["Removed: unnamed"].append(pd.isna(name_with_biocv(query, reduced)[label]))
        outcomes["Removed: not preserved"].append(not is_preserved)


def benchmark_accuracy(*, with_ingest=True):
    for index, (name, (first, second)) in enumerate(iter_data_set_pairs()):
        outcomes = defaultdict(list)
        score_direction(first, second, outcomes, with_ingest=with_ingest)
        score_direction(second, first, outcomes, with_ingest=with_ingest)
        if index == 0:
            print(format_markdown_header(["Data", *outcomes]))
        counts = [f"{sum(values)} of {len(values)}" for values in outcomes.values()]
        print(format_markdown_row([name, *counts]), flush=True)


def benchmark_speed():
    """Time both on one batch of `batch_kang13`, resampled and thinned, against the other batch."""
    _, (atlas, cells) = next(iter_data_set_pairs())
    rng = np.random.default_rng(0)
    query = cells[rng.integers(cells.n_obs, size=N_TIMED_CELLS)].copy()
    query.obs_names_make_unique()
    query.X.data[:] = rng.binomial(query.X.data.astype(int), 0.8)
    for name_clusters in (name_with_biocv, name_with_ingest):
        name_clusters(cells, atlas)  # untimed: numba compiles
        start = time.process_time()
        name_clusters(query, atlas)
        print(f"{name_clusters.__name__}: {time.process_time() - start:.1f} s of CPU time")


BENCHMARKS = {
    "accuracy": benchmark_accuracy,
    "biocv": lambda: benchmark_accuracy(with_ingest=False),
    "speed": benchmark_speed,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for benchmark in sys.argv[1:] or ("accuracy", "speed"):
        BENCHMARKS[benchmark]()
