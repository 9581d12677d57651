"""Whole processes: imports, first calls and the command line, with kernels already cached."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import shapes
from benchmarks.harness import Case, Peer, get_data_path

DATA = "import numpy as np; X = np.random.rand(3000, 50); labels = np.arange(3000) % 9;"
CELLS = """import scanpy as sc, sys; from sklearn import metrics
adata = sc.io.read_h5ad(sys.argv[1])
adata.obs["width"] = metrics.silhouette_samples(adata.obsm["X_pca"], adata.obs["cluster"])
adata.obs.to_csv(sys.argv[2] + "/peer.csv"); adata.write_h5ad(sys.argv[2] + "/peer.h5ad")"""
GENES = """import pandas as pd, sys; from sklearn import cluster, metrics
X = pd.read_csv(sys.argv[1], sep="\\t", index_col=0).T
X = ((X - X.mean()) / X.std()).T.to_numpy()
for k in range(2, 11):
    for run in range(200):
        labels = cluster.KMeans(k, n_init=1).fit_predict(X)
        metrics.silhouette_score(X, labels), metrics.davies_bouldin_score(X, labels)"""


def make_python_runner(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def make_script_peers(name, *arguments):
    return [Peer(name, make_python_runner("-c", *arguments), difference=None)]


def benchmark_first_call():
    run_biocv = make_python_runner(
        "-c", DATA + "import biocv; biocv.metrics.silhouette_samples(X, labels)"
    )
    peer_script = DATA + "from sklearn import metrics; metrics.silhouette_samples(X, labels)"
    yield Case(
        "Import and first silhouette",
        "3,000 x 50",
        run_biocv,
        make_script_peers("scikit-learn", peer_script),
        1,
    )
    yield Case("biocv --help", "", make_python_runner("-m", "biocv", "--help"), [], None, "command")


def benchmark_commands():
    with tempfile.TemporaryDirectory() as directory:
        X, labels = shapes.make_clusters(50_000)
        file = Path(directory) / "cells.h5ad"
        shapes.make_anndata(X, cluster=labels).write_h5ad(file)
        run_biocv = make_python_runner(
            "-m", "biocv", "silhouette", file, "cluster", "-o", directory, "--overwrite"
        )
        peers = make_script_peers("scanpy script", CELLS, file, directory)
        yield Case("biocv silhouette", "50,000 x 50", run_biocv, peers, 2, "command")
        file = get_data_path("spellman_cdc15_678x12.tsv.gz")
        run_biocv = make_python_runner(
            "-m", "biocv", "validate", file, "--axis", "var", "-o", directory, "--overwrite"
        )
        peers = make_script_peers("scikit-learn script, the sweep only", GENES, file)
        yield Case("biocv validate, with report", "Spellman", run_biocv, peers, 2, "command")
        file = Path(directory) / "pbmc3k.h5ad"
        shapes.load_pbmc3k()[0].write_h5ad(file)
        run_biocv = make_python_runner(
            "-m", "biocv", "validate", file, "-o", directory, "--overwrite"
        )
        yield Case(
            "biocv validate, with report", "pbmc3k, 14 resolutions", run_biocv, [], None, "command"
        )


JOBS = [benchmark_first_call, benchmark_commands]
