"""Overhead of r_bridge over R's own computing time. A ratio of 0.67 is 1.5 times R's time."""

import numpy as np
import pandas as pd
from anndata import AnnData

import biocv as bcv
import r_bridge
from benchmarks.harness import Case, Peer, TimedResult
from biocv.cluster._r import cluster_in_r

SILHOUETTE = ["silhouette", "silhouette_widths", "silhouette_neighbors"]
MIN_SPEED_RATIO = 0.67


def make_blobs(n, n_features):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=n)
    adata = AnnData(rng.normal(size=(n, n_features)) + rng.normal(size=(10, n_features))[labels])
    adata.obs["cluster"] = pd.Categorical(labels)
    return adata


def time_in_r(expression, x, labels=None):
    source = f"function(x, labels) {{ t <- system.time(v <- {expression}); list(v, t[[3]]) }}"
    value, seconds = r_bridge.run(source, x, labels)
    return TimedResult(value, seconds.item())


def benchmark_crosscheck():
    for n_features in 10, 50:
        yield from generate_crosscheck_cases(make_blobs(5000, n_features))


def generate_crosscheck_cases(adata):
    data, labels = f"5,000 x {adata.n_vars}", adata.obs["cluster"].cat.codes + 1

    def time_crosscheck_in_r():
        table = bcv.tl.crosscheck(adata, "cluster")
        return TimedResult(table["r"], table.attrs["r_seconds"])

    def time_silhouette_in_r():
        return time_in_r("mean(cluster::silhouette(labels, dist(x))[, 3])", adata.X, labels)

    yield Case(
        "crosscheck",
        data,
        lambda: bcv.tl.crosscheck(adata, "cluster")["biocv"],
        [Peer("R's own time for the same calls", time_crosscheck_in_r)],
        MIN_SPEED_RATIO,
        "AnnData",
    )
    yield Case(
        "crosscheck, silhouette only",
        data,
        lambda: bcv.tl.crosscheck(adata, "cluster", quantities=SILHOUETTE)["biocv"].iloc[0],
        [Peer("dist and cluster::silhouette in R", time_silhouette_in_r)],
        MIN_SPEED_RATIO,
        "AnnData",
    )


def benchmark_clusterers():
    x = make_blobs(1500, 20).X
    r_expression = "{ d <- dist(x); sapply(2:6, function(k) cluster::pam(d, k)$clustering - 1) }"
    yield Case(
        "r_pam, k = 2..6",
        "1,500 x 20",
        lambda: np.column_stack([fit.labels for fit in cluster_in_r(x, "r_pam", range(2, 7))]),
        [Peer("cluster::pam in R", lambda: time_in_r(r_expression, x))],
        MIN_SPEED_RATIO,
    )


JOBS = [benchmark_crosscheck, benchmark_clusterers]
