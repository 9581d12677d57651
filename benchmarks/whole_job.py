"""Time the whole job, from a file of counts to clusters, beside scranpy and scanpy.

    python -m benchmarks.whole_job --cells 20000 100000 --tools biocv scranpy scanpy

Each tool runs in a fresh process, on every core, after a run on a small file that fills its
compilation caches. biocv validates and writes its report; the peers stop after one clustering.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pandas as pd

from benchmarks.harness import format_markdown_header, format_markdown_row, get_data_path

N_GENES, N_VARIABLE_GENES, N_COMPONENTS = 20_000, 2000, 50
N_SMOOTHING_NEIGHBORS = 30
MEDIAN_DEPTH, DEPTH_LOG_SD = 2480, 0.35  # about 1,600 detected genes a cell
REAL_GENE_FRACTION = 0.35  # of a cell's counts
CELLS_PER_BLOCK, WARM_UP_CELLS = 1000, 5000
UNSET_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")


def load_smoothed_profiles():
    """Return cord blood profiles averaged over neighbours, the neighbours and the cell types."""
    import anndata
    from scipy import sparse
    from sklearn.neighbors import NearestNeighbors

    adata = anndata.read_h5ad(get_data_path("labelled/cbmc_citeseq.h5ad"))
    search = NearestNeighbors(n_neighbors=N_SMOOTHING_NEIGHBORS).fit(adata.obsm["X_pca"])
    graph = search.kneighbors_graph(adata.obsm["X_pca"])
    profiles = (graph @ sparse.csr_array(adata.X, dtype=float)).toarray()
    profiles /= profiles.sum(axis=1, keepdims=True)
    return profiles, graph.indices.reshape(adata.n_obs, -1), adata.obs["label"].array


def write_counts(path, n_cells):
    """Draw each cell between two neighbouring profiles; the other 18,000 genes are background."""
    import anndata
    import h5py
    from scipy import sparse

    rng = np.random.default_rng(0)
    profiles, neighbors, types = load_smoothed_profiles()
    real_genes, background_genes = np.split(rng.permutation(N_GENES), [profiles.shape[1]])
    rates = rng.lognormal(0, 1.6, len(background_genes))
    background_pool = rng.choice(background_genes, 1 << 22, p=rates / rates.sum()).astype(np.int32)
    sources = rng.integers(len(profiles), size=n_cells)

    def draw_block(first):
        second = neighbors[first, rng.integers(N_SMOOTHING_NEIGHBORS, size=len(first))]
        weights = rng.random((len(first), 1))
        depths = MEDIAN_DEPTH * rng.lognormal(0, DEPTH_LOG_SD, len(first))
        means = weights * profiles[first] + (1 - weights) * profiles[second]
        real_counts = sparse.csr_array(rng.poisson(means * depths[:, None] * REAL_GENE_FRACTION))
        cells = np.repeat(np.arange(len(first)), rng.poisson(depths * (1 - REAL_GENE_FRACTION)))
        real_cells = np.repeat(np.arange(len(first)), np.diff(real_counts.indptr))
        keys = [
            cells * N_GENES + rng.choice(background_pool, len(cells)),
            np.repeat(real_cells * N_GENES + real_genes[real_counts.indices], real_counts.data),
        ]
        keys, counts = np.unique(np.concatenate(keys).astype(np.int32), return_counts=True)
        return sparse.csr_matrix(
            (counts.astype(np.float32), np.divmod(keys, N_GENES)), shape=(len(first), N_GENES)
        )

    partial_path = path.with_suffix(".partial")
    obs = pd.DataFrame({"source_type": types[sources]}).rename(index="cell{}".format)
    var = pd.DataFrame(index=[f"gene{index}" for index in range(N_GENES)])
    anndata.AnnData(obs=obs, var=var).write_h5ad(partial_path)
    with h5py.File(partial_path, "r+") as file:
        blocks = map(draw_block, np.array_split(sources, -(-n_cells // CELLS_PER_BLOCK)))
        options = {"indptr_dtype": np.int64, "chunks": (1 << 16,)}
        anndata.io.write_elem(file, "X", next(blocks), dataset_kwargs=options)
        matrix = anndata.io.sparse_dataset(file["X"])
        for block in blocks:
            matrix.append(block)
    partial_path.rename(path)


def run_scranpy(path):
    import anndata
    import scranpy

    threads = {"num_threads": os.process_cpu_count()}
    counts = anndata.read_h5ad(path).X.T
    counts.data = counts.data.astype(np.int32)  # scranpy rejects float32
    size_factors = scranpy.center_size_factors(np.ravel(counts.sum(axis=0)).astype(float))
    logged = scranpy.normalize_counts(counts, size_factors)
    residuals = scranpy.model_gene_variances(logged, **threads)["statistics"]["residual"]
    genes = scranpy.choose_highly_variable_genes(residuals, top=N_VARIABLE_GENES)
    components = scranpy.run_pca(logged[genes, :], number=N_COMPONENTS, **threads)["components"]
    scranpy.cluster_graph(scranpy.build_snn_graph(components, **threads))


def run_scanpy(path):
    import scanpy as sc

    sc.settings.n_jobs = os.process_cpu_count()
    adata = sc.io.read_h5ad(path)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=N_VARIABLE_GENES)
    sc.pp.pca(adata, n_comps=N_COMPONENTS, svd_solver="covariance_eigh")
    sc.pp.neighbors(adata, transformer="sklearn" if adata.n_obs <= 200_000 else None)
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)


def measure_tool(tool, path):
    """Return the wall seconds, CPU seconds and peak resident GiB of one process."""
    output_directory = path.with_suffix(".output")
    shutil.rmtree(output_directory, ignore_errors=True)
    if tool == "biocv":
        arguments = ["-m", "biocv", "validate", path, "-o", output_directory]
    else:
        code = f"import sys, benchmarks.whole_job as job; job.run_{tool}(sys.argv[1])"
        arguments = ["-c", code, path]
    environment = {name: value for name, value in os.environ.items() if name not in UNSET_VARIABLES}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"{tool} failed on {path} with wait status {status}.")
    shutil.rmtree(output_directory, ignore_errors=True)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 2**30


def get_counts_path(directory, n_cells):
    """Return the file of `n_cells` cells, generating it on first use."""
    from concurrent.futures import ProcessPoolExecutor

    path = directory / f"counts_{n_cells}.h5ad"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at that of its parent
            pool.submit(write_counts, path, n_cells).result()
    return path


def main():
    tools = ["biocv", "scranpy", "scanpy"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[20_000, 100_000])
    parser.add_argument("--tools", nargs="*", choices=tools, default=tools)
    parser.add_argument("--directory", type=Path, default=Path(gettempdir()) / "bench")
    options = parser.parse_args()
    paths = {n_cells: get_counts_path(options.directory, n_cells) for n_cells in options.cells}
    print(format_markdown_header(["Cells", "Tool", "Time", "CPU time", "Peak memory"]), flush=True)
    for tool in options.tools:
        measure_tool(tool, get_counts_path(options.directory, WARM_UP_CELLS))
        for n_cells, path in paths.items():
            seconds, cpu_seconds, peak = measure_tool(tool, path)
            figures = [f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", f"{peak:.2f} GiB"]
            print(format_markdown_row([f"{n_cells:,}", tool, *figures]), flush=True)


if __name__ == "__main__":
    main()
