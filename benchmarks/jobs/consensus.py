"""Consensus of partitions, its CDF, and the ensembles that go into it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

import biocv as bcv
import r_bridge
from benchmarks.harness import Case, Peer, TimedResult, compute_max_difference
from biocv.ensemble._consensus import METHODS

DWH = """function(labels) {
  parts <- lapply(seq_len(ncol(labels)), function(j) clue::as.cl_partition(labels[, j]))
  ensemble <- clue::cl_ensemble(list = parts)
  seconds <- system.time(
    consensus <- clue::cl_consensus(ensemble, "DWH", control = list(order = seq_along(parts)))
  )[["elapsed"]]
  list(memberships = matrix(as.numeric(clue::cl_membership(consensus)), nrow(labels)),
       seconds = seconds)
}"""


def make_noisy_partitions(n, m, k, noise=0.2):
    """Draw relabelled, noisy copies of one partition: the worst case, as few rows repeat."""
    rng = np.random.default_rng(0)
    truth, labels = rng.integers(k, size=n), np.empty((n, m), dtype=np.int32)
    for column in labels.T:
        wrong = rng.random(n) < noise
        column[:] = rng.permutation(k)[np.where(wrong, rng.integers(k, size=n), truth)]
    return labels


def run_clue_dwh(labels):
    reply = r_bridge.run(DWH, labels + 1)
    return TimedResult(reply["memberships"], float(np.ravel(reply["seconds"])[0]))


def compute_ari_distance(actual, expected):
    expected = expected.argmax(axis=1) if expected.ndim == 2 else expected
    return 1 - bcv.metrics.adjusted_rand_score(actual.labels, expected)


def compute_dwh_memberships(labels):
    return bcv.ensemble.consensus(labels, method="dwh").memberships


def benchmark_voting():
    for n, target in ((3_000, 2), (100_000, 10)):
        labels, data = make_noisy_partitions(n, 20, 15), f"{n:,} x 20 partitions, k = 15"
        peer = partial(Peer, "clue DWH", partial(run_clue_dwh, labels))
        yield Case(
            "consensus dwh", data, partial(compute_dwh_memberships, labels), [peer()], target
        )
        run = partial(bcv.ensemble.consensus, labels, method="plurality")
        yield Case(
            "consensus plurality", data, run, [peer(difference=compute_ari_distance)], target
        )
    columns = {f"run{j}": pd.Categorical(column) for j, column in enumerate(labels.T)}
    adata = AnnData(obs=pd.DataFrame(columns, index=np.arange(n).astype(str)))
    run = partial(bcv.tl.consensus, adata, list(columns), method="dwh")
    yield Case(
        "tl.consensus dwh", data, run, [peer(difference=compute_ari_distance)], interface="AnnData"
    )


def cluster_with_scipy(labels, k):
    return fcluster(linkage(pdist(labels, "hamming"), "average"), k, "maxclust")


def compute_scipy_pac(labels):
    disagreements = np.rint(pdist(labels, "hamming") * labels.shape[1])
    return np.mean(
        (disagreements >= 0.1 * labels.shape[1]) & (disagreements < 0.9 * labels.shape[1])
    )


def benchmark_coassociation():
    for size in (300, 1_000):
        X = bcv.datasets.gaussian_8dik(10, cluster_size=size, sd=0.2).X
        labels, data = bcv.ensemble.generate(X).to_numpy(int), f"{len(X):,} x 20 k-means runs"
        peer = Peer(
            "scipy linkage",
            partial(cluster_with_scipy, labels, 10),
            difference=compute_ari_distance,
        )
        for method in ("coassociation", "auto"):
            run = partial(bcv.ensemble.consensus, labels, method=method, n_clusters=10)
            timed_peer = peer if method == "coassociation" else replace(peer, difference=None)
            yield Case(f"consensus {method}", data, run, [timed_peer])
        peer = Peer(
            "scipy pdist",
            partial(compute_scipy_pac, labels),
            difference=lambda actual, expected: compute_max_difference(actual.pac, expected),
        )
        yield Case("consensus_cdf", data, partial(bcv.ensemble.consensus_cdf, labels), [peer])


def benchmark_million():
    for n in (100_000, 1_000_000):
        labels, data = make_noisy_partitions(n, 50, 30), f"{n:,} x 50 partitions, k = 30"
        for method in METHODS:
            run = partial(bcv.ensemble.consensus, method=method)
            warm_up = partial(run, labels[:5000])
            yield Case(f"consensus {method}", data, partial(run, labels), [], None, warm_up=warm_up)


def run_sklearn_kmeans(X, ks):
    return [KMeans(k, n_init=1, random_state=seed).fit_predict(X) for seed, k in enumerate(ks)]


def benchmark_generate():
    for size in (200, 5_000):
        X = bcv.datasets.gaussian_8dik(10, cluster_size=size).X
        run = partial(bcv.ensemble.generate, X)
        peer = Peer(
            "scikit-learn loop", partial(run_sklearn_kmeans, X, run().nunique()), difference=None
        )
        yield Case("generate", f"{len(X):,} x 8, 20 k-means runs", run, [peer])


JOBS = [benchmark_voting, benchmark_coassociation, benchmark_million, benchmark_generate]
