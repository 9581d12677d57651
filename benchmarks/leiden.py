"""The Leiden sweep against igraph, and `tl.validate` against one `sc.tl.leiden`.

python -m benchmarks.leiden real          the objective on the real graphs
python -m benchmarks.leiden 50000 ...     the times, on real components upsampled to each size
python -m benchmarks.leiden tissues       `tl.validate` on 50,000 cells from each of five other sets
python -m benchmarks.leiden report        the report of a million cells
"""

import random
import sys
import threading
from functools import partial
from tempfile import TemporaryDirectory

import anndata as ad
import igraph
import numpy as np
import psutil
import scanpy as sc
from scipy import sparse

import biocv as bcv
from benchmarks.harness import time_call
from benchmarks.verdicts import labelled_sets
from biocv.cluster import as_clustering_method, as_observations
from biocv.cluster._methods import DEFAULT_RESOLUTIONS
from biocv.core import as_space, build_neighbor_graph, find_nearest_neighbors

MAX_IGRAPH_CELLS = 200_000  # cells, for igraph's 14 runs
N_RUNS = 3
TISSUES = (
    "kang_pbmc",
    "chen_cortex_rna",
    "moffitt_merfish",
    "stephenson_covid_pbmc",
    "baron_mouse2",
)


def simulate_cells(n, neighbors=30, noise=0.3, source="cbmc_citeseq"):
    """Draw cells around real ones, with the mean and covariance of their neighbours."""
    rng, components = (
        np.random.default_rng(0),
        labelled_sets.load_dataset(source)[0].obsm["X_pca"],
    )
    neighbor_indices, blocks = find_nearest_neighbors(as_space(components), neighbors)[0], []
    for sampled_rows in np.array_split(rng.integers(len(components), size=n), 1 + n // 20_000):
        cells = components[neighbor_indices[sampled_rows]]
        means = cells.mean(axis=1)
        coefficients = rng.normal(size=cells.shape[:2]) / np.sqrt(neighbors - 1)
        offsets = np.einsum("ij,ijk->ik", coefficients, cells - means[:, None])
        blocks.append(means + offsets + noise * rng.normal(size=means.shape))
    X = np.vstack(blocks).astype(np.float32)
    graph = sparse.csr_matrix(build_neighbor_graph(as_space(X)), dtype=np.float32)
    settings = {
        "connectivities_key": "connectivities",
        "params": {"use_rep": "X_pca", "n_neighbors": 15},
    }
    return ad.AnnData(
        X, obsm={"X_pca": X}, obsp={"connectivities": graph}, uns={"neighbors": settings}
    )


def compare_with_igraph(X, graph):
    """Return both single-thread times, and biocv's modularity minus igraph's per resolution."""
    upper = sparse.triu(sparse.coo_array(graph), 1)
    edges = zip(upper.row.tolist(), upper.col.tolist(), strict=True)
    reference, weights = igraph.Graph(len(X), edges), upper.data.tolist()  # built once, untimed
    random.seed(0)
    igraph_partitions, igraph_seconds = time_call(
        lambda: [
            reference.community_leiden("modularity", weights, resolution, n_iterations=2)
            for resolution in DEFAULT_RESOLUTIONS
        ]
    )
    observations = as_observations(X, graph=graph)
    fits, biocv_seconds = time_call(
        lambda: as_clustering_method("leiden").fit(observations, 0, n_jobs=1)
    )
    gains = [
        reference.modularity(fit.codes.tolist(), weights, resolution)
        - reference.modularity(communities.membership, weights, resolution)
        for fit, communities, resolution in zip(
            fits, igraph_partitions, DEFAULT_RESOLUTIONS, strict=True
        )
    ]
    return biocv_seconds, igraph_seconds, np.array(gains)


def measure_time_and_memory(run):
    """Return the duration of `run()` in seconds, and the peak increase in RSS in GB."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample_rss():
        while not done.wait(0.1):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample_rss, daemon=True).start()
    seconds = time_call(run)[1]
    done.set()
    return seconds, (max(sizes) - sizes[0]) / 1e9


def benchmark_real_graphs():
    gains, small_graph_speedups = [], []
    for name in labelled_sets.load_index().index:
        X = labelled_sets.load_dataset(name)[0].obsm["X_pca"]
        seconds, igraph_seconds, gain = compare_with_igraph(X, build_neighbor_graph(as_space(X)))
        gains.append(gain)
        if len(X) < 1000:
            small_graph_speedups.append(igraph_seconds / seconds)
    print(f"Under 1,000 cells: a median of {np.median(small_graph_speedups):.1f}x igraph")
    gains = np.array(gains)
    print(f"{gains.size} runs: mean {gains.mean():+.4f}, least {gains.min():+.4f}")
    print(f"{(gains < -0.003).sum()} are over 0.003 worse, {(gains > 0.003).sum()} as much better")


def compare_with_scanpy(adata):
    """Print the median time of `tl.validate`, in seconds and in calls of `sc.tl.leiden`."""
    n, runs = adata.n_obs, []
    for _ in range(N_RUNS if n <= MAX_IGRAPH_CELLS else 1):  # alternating, since the load varies
        copy = adata.copy()
        seconds, peak = measure_time_and_memory(partial(bcv.tl.validate, copy))
        scanpy_seconds = time_call(partial(sc.tl.leiden, copy, flavor="igraph", n_iterations=2))[1]
        runs.append((seconds, peak, scanpy_seconds))
    (seconds, _, scanpy_seconds), peak = np.median(runs, axis=0), np.max(runs, axis=0)[1]
    print(f"{n:,} cells: validate {seconds:.1f} s in {peak:.1f} GB", end=", ")
    print(
        f"{seconds / scanpy_seconds:.1f} calls of sc.tl.leiden ({scanpy_seconds:.1f} s)", flush=True
    )


def benchmark_validate(n):
    compare_with_scanpy(adata := simulate_cells(n))
    if n <= MAX_IGRAPH_CELLS:
        biocv_seconds, igraph_seconds, gains = compare_with_igraph(
            adata.X, adata.obsp["connectivities"]
        )
        print(
            f"  sweep {biocv_seconds:.2f} s, {igraph_seconds / biocv_seconds:.0f}x igraph "
            f"({igraph_seconds:.1f} s)",
            end=", ",
        )
        print(f"objective {gains.min():+.4f} to {gains.max():+.4f}", flush=True)


def benchmark_report(n=1_000_000):
    """Time the report with a stored UMAP and two design covariates, which add to its size."""
    adata = simulate_cells(n)
    adata.obsm["X_umap"] = adata.X[:, :2].copy()
    for column, n_levels in {"donor": 40, "batch": 7}.items():
        adata.obs[column] = (np.arange(n) % n_levels).astype(str)
    result = bcv.tl.validate(adata)
    with TemporaryDirectory() as directory:
        path, seconds = time_call(lambda: result.to_html(f"{directory}/report.html"))
        print(f"The report of {n:,} cells: {seconds:.1f} s, {path.stat().st_size / 1e6:.1f} MB")


def main(*arguments):
    bcv.tl.validate(simulate_cells(25_000))  # compiles the kernels
    for argument in arguments or ("real", "tissues", "50000", "200000", "1000000", "report"):
        if argument == "real":
            benchmark_real_graphs()
        elif argument == "tissues":
            for source in TISSUES:
                print(source, end=", ")
                compare_with_scanpy(simulate_cells(50_000, source=source))
        elif argument == "report":
            benchmark_report()
        else:
            benchmark_validate(int(argument))


if __name__ == "__main__":
    main(*sys.argv[1:])
