"""The self-organising map against MiniSom, for the same grid and number of steps.

"Differs by" is the ratio of the quantization errors, minus 1: below 0, biocv's map fits better.
"""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from minisom import MiniSom
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances_argmin_min

import biocv as bcv
from benchmarks.harness import Case, Peer, get_data_path


def run_minisom(X, grid, n_steps):
    """Train, then label with scikit-learn, which is quicker than MiniSom's own `winner`."""
    net = MiniSom(*grid, X.shape[1], sigma=max(grid) / 2, random_seed=0)
    net.random_weights_init(X)
    net.train(X, n_steps, random_order=True)
    return pairwise_distances_argmin_min(X, net.get_weights().reshape(-1, X.shape[1]))[1].mean()


def make_case(name, X, grid, n_steps, interface="arrays"):
    peer = Peer(
        "MiniSom",
        partial(run_minisom, X, grid, n_steps),
        difference=lambda actual, expected: actual.quantization_error / expected - 1,
    )
    job, function, input_data = "cluster.som", bcv.cluster.som, X
    if interface == "AnnData":
        job, function, input_data = "tl.som", bcv.tl.som, AnnData(X)
    data = f"{name} {len(X):,} x {X.shape[1]:,}, {grid[0]} x {grid[1]} units, {n_steps:,} steps"
    return Case(
        job, data, partial(function, input_data, grid=grid, n_steps=n_steps), [peer], 10, interface
    )


def benchmark_training():
    table = pd.read_csv(get_data_path("spellman_cdc15_678x12.tsv.gz"), sep="\t", index_col=0)
    genes = np.ascontiguousarray(table)
    yield make_case("Spellman", genes, (2, 3), 13_560)
    yield make_case("Spellman", genes, (10, 10), 50_000)
    yield make_case("Spellman", genes, (3, 3), 13_560, "AnnData")
    cells = make_blobs(100_000, 50, centers=30, random_state=0)[0]
    yield make_case("blobs", cells, (10, 10), 200_000)
    yield make_case("blobs", cells, (5, 6), 200_000, "AnnData")
    yield make_case(
        "blobs", make_blobs(2_000, 2_000, centers=10, random_state=0)[0], (5, 5), 12_500
    )


JOBS = [benchmark_training]
