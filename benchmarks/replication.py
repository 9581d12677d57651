"""Benchmarks of embedding selection, replication over donors, and robustness.

python -m benchmarks.replication embeddings   embedding selection, against scib-metrics
python -m benchmarks.replication donors       a planted population, shuffled donors, and their cost
python -m benchmarks.replication robustness   50,000 cells, against scanpy's loop over the same grid
"""

import sys
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import scanpy as sc
from anndata.acc import A

import biocv as bcv
from benchmarks.harness import time_call
from benchmarks.integrations import make_overcorrected_embeddings, run_harmony
from benchmarks.leiden import simulate_cells
from benchmarks.verdicts import labelled_sets


def select_with_scib(adata, keys):
    """Run scib-metrics with the true labels, its defaults and all cores. Return its best key."""
    from scib_metrics.benchmark import Benchmarker

    run = Benchmarker(
        adata.copy(),
        "batch",
        "label",
        keys,
        pre_integrated_embedding_obsm_key="X_pca",
        n_jobs=-1,
        progress_bar=False,
    )
    run.benchmark()
    return run.get_results(min_max_scale=False).loc[keys, "Total"].astype(float).idxmax()


def benchmark_embeddings():
    """Compare the raw components, Harmony's, and each over-corrected embedding in turn."""
    rows, losses = {}, {}
    for name in labelled_sets.load_index().query("kind == 'batch'").index:
        adata, labels = labelled_sets.load_dataset(name)
        corrected = run_harmony(adata)
        overcorrected = make_overcorrected_embeddings(adata, corrected)
        for key, X in {"Harmony": corrected, **overcorrected}.items():
            adata.obsm[key] = X.astype(np.float32)
        ari = {}
        for key in adata.obsm:
            clusters = bcv.tl.validate(adata, use=key, markers=False, out=None).objects["cluster"]
            ari[key] = bcv.metrics.adjusted_rand_score(clusters, labels)
        adata.obs["label"] = labels
        compare_embeddings = partial(bcv.tl.compare_embeddings, adata, batch="batch")
        for correction in overcorrected:
            keys = ["X_pca", "Harmony", correction]
            best = max(ari[key] for key in keys)
            losses[name, correction] = {
                "biocv": best - ari[compare_embeddings(keys).best],
                "Most mixed": best - ari[compare_embeddings(keys).table["mixing"].idxmax()],
                "Always Harmony": best - ari["Harmony"],
                "Never integrate": best - ari["X_pca"],
            }
        keys = ["X_pca", "Harmony", "Clusters pulled together"]
        select_with_scib(adata, keys)  # untimed: JAX compiles for each shape
        comparison, biocv_seconds = time_call(partial(compare_embeddings, keys))
        scib_key, scib_seconds = time_call(partial(select_with_scib, adata, keys))
        rows[name] = {key: ari[key] for key in keys} | {"biocv": comparison.best, "scib": scib_key}
        rows[name] |= {
            "seconds": biocv_seconds,
            "scib's": scib_seconds,
            "ratio": scib_seconds / biocv_seconds,
        }
    print(pd.DataFrame.from_dict(rows, "index").round(2).to_string())
    within = (pd.DataFrame.from_dict(losses, "index") <= 0.05).groupby(level=1).sum()
    print("Sets within 0.05 ARI of the best", within.to_string(), within.sum(), sep="\n")


def plant_donor_population(seed):
    """Shift 60 cells of one donor far from all others, and label them "planted"."""
    adata, labels = labelled_sets.load_dataset("kang_pbmc")
    rng, batch = np.random.default_rng(seed), adata.obs["batch"]
    is_eligible = (batch == batch.cat.categories[seed % 5]) & (labels == labels.mode()[0])
    rows = rng.choice(np.flatnonzero(is_eligible), 60, replace=False)
    adata.obsm["X_pca"][rows, 10] += 30
    adata.obs["label"] = np.where(np.isin(range(adata.n_obs), rows), "planted", labels)
    return adata


def benchmark_donors():
    for seed in range(5):
        adata = plant_donor_population(seed)
        labelled_clusters = bcv.tl.validate(adata, keys="label", markers=False).best_clusters
        recommended_clusters = bcv.tl.validate(adata, markers=False).best_clusters
        planted_cluster = adata.obs.loc[adata.obs["label"] == "planted", "biocv"].mode()[0]
        print(
            labelled_clusters["trusted"].to_dict(),
            "recommended:",
            recommended_clusters.loc[planted_cluster, ["size", "trusted"]].tolist(),
        )
    adata, flagged = labelled_sets.load_dataset("kang_pbmc")[0], []
    for seed in range(20):
        adata.obs["batch"] = np.random.default_rng(seed).permutation(adata.obs["batch"])
        flagged += bcv.tl.validate(adata, markers=False).clusters["confounded"].tolist()
    print(f"Shuffled donors: {sum(flagged)} of {len(flagged)} clusters of all candidates flagged")
    large = simulate_cells(50_000)
    large.obs["batch"] = np.random.default_rng(0).integers(20, size=50_000)
    for cells in (labelled_sets.load_dataset("kang_pbmc")[0], large):
        runs = [partial(bcv.tl.validate, cells, covariates=c) for c in ({}, {"donor": "batch"})]
        without_donors, with_donors = (min(time_call(run)[1] for _ in range(3)) for run in runs)
        print(f"{cells.n_obs:,} cells: {without_donors:.2f} s, with donors {with_donors:.2f} s")


def benchmark_robustness():
    adata = simulate_cells(50_000)
    adata.obs["leiden"] = bcv.cluster.leiden(adata.obsp["connectivities"], resolution=0.5)

    def run_scanpy_grid(cells, grid):
        for n_pcs, n_neighbors in product(grid["n_pcs"], grid["n_neighbors"]):
            sc.pp.neighbors(cells, n_neighbors, n_pcs, use=A.obsm["X_pca"])
            for seed in range(grid["n_seeds"]):
                sc.tl.leiden(
                    cells, 0.5, flavor="igraph", n_iterations=2, rng=seed, out=A.obs["run"]
                )

    small = adata[:10_000].copy()  # compiles both sides
    run_scanpy_grid(
        small, bcv.tl.robustness(small, "leiden", n_pcs=[10], n_neighbors=[10], n_seeds=1).params
    )
    result, biocv_seconds = time_call(lambda: bcv.tl.robustness(adata, "leiden"))
    scanpy_seconds = time_call(lambda: run_scanpy_grid(adata, result.params))[1]
    print(
        f"{result.sentence}\n{biocv_seconds:.1f} s, scanpy {scanpy_seconds:.1f} s: "
        f"{scanpy_seconds / biocv_seconds:.1f}x"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    benchmarks = {
        "embeddings": benchmark_embeddings,
        "donors": benchmark_donors,
        "robustness": benchmark_robustness,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
