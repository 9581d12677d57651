"""The silhouette against scikit-learn, R's cluster and scib-metrics."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from sklearn.metrics import silhouette_samples

import biocv as bcv
import r_bridge
from benchmarks import shapes
from benchmarks.harness import Case, Peer, TimedResult, time_call
from biocv.core import map_on_threads, sum_euclidean_distances

R_SILHOUETTE = """function(x, l) {
  seconds <- system.time(s <- cluster::silhouette(l, dist(x)))[["elapsed"]]
  list(s[, 3], seconds)
}"""


def make_case(data, X, labels, metric="euclidean", target=2, peers=None):
    peer = Peer("scikit-learn", partial(silhouette_samples, X, labels, metric=metric))
    run = partial(bcv.metrics.silhouette_samples, X, labels, metric=metric)
    return Case(f"Silhouette, {metric}", data, run, peers or [peer], target)


@cache
def time_sklearn_at_100k():
    X, labels = shapes.make_clusters(100_000)
    return TimedResult(*time_call(partial(silhouette_samples, X, labels)))


def benchmark_large():
    X, labels = shapes.make_clusters(100_000)
    data = "100,000 x 50, 25 clusters"
    yield make_case(
        f"{data}, float32", X, labels, target=50, peers=[Peer("scikit-learn", time_sklearn_at_100k)]
    )
    yield make_case(f"{data}, float64", X.astype(float), labels, target=25)
    yield make_case(
        "the same, random labels", X, np.random.default_rng(0).permutation(labels), target=10
    )
    yield make_case(data, X, labels, "cosine", 200)
    for metric, target in [("correlation", 200), ("manhattan", 50)]:
        part = partial(silhouette_samples, X[:20_000], labels[:20_000], metric=metric)
        yield make_case(
            data, X, labels, metric, target, [Peer("scikit-learn", part, 25, "20,000 x 25", None)]
        )
    partitions = shapes.make_partitions(X, labels)
    loop_peers = [Peer("scikit-learn", time_sklearn_at_100k, 10, "one x 10", None)]
    yield make_case("100,000 x 50, ten clusterings", X, partitions, target=100, peers=loop_peers)


def benchmark_million():
    X, labels = shapes.make_clusters(1_000_000, k=30)
    warm_up = partial(bcv.metrics.silhouette_samples, X[:20_000], labels[:20_000])
    peers = [Peer("scikit-learn", time_sklearn_at_100k, 100, "100,000 x 100", None)]
    largest = make_case("1,000,000 x 50, 30 clusters", X, labels, target=80, peers=peers)
    yield replace(largest, warm_up=warm_up)
    columns = {f"c{j}": column for j, column in enumerate(shapes.make_partitions(X, labels).T)}
    adata = shapes.make_anndata(X, **columns)
    run = partial(bcv.tl.validate, adata, keys=list(columns), n_replicates=0)
    small = partial(bcv.tl.validate, adata[:25_000].copy(), keys=list(columns), n_replicates=0)
    yield Case(
        "validate, ten keys, no replicates", "1,000,000 x 50", run, [], None, "AnnData", small
    )


def benchmark_real():
    adata, X, labels = shapes.load_pbmc3k()
    sklearn = Peer("scikit-learn", partial(silhouette_samples, X, labels))
    r_peer = Peer(
        "R cluster",
        lambda: TimedResult(*map(np.squeeze, r_bridge.run(R_SILHOUETTE, X, labels + 1))),
    )
    yield make_case("pbmc3k, 50 PCs", X, labels, peers=[sklearn, r_peer])
    run = partial(bcv.tl.silhouette, adata, "truth0")
    yield Case(
        "Silhouette", "pbmc3k, 50 PCs", lambda: run().objects["silhouette"], [sklearn], 2, "AnnData"
    )


def benchmark_other_shapes():
    yield make_case("20,000 x 8, 3 clusters", *shapes.make_clusters(20_000, 8, 3))
    yield make_case("20,000 x 30, 300 clusters", *shapes.make_clusters(20_000, 30, 300))
    yield make_case(
        "20,000 x 30, rare, heavy tails",
        *shapes.make_clusters(20_000, 30, 20, tail_dof=3, rare=True),
    )
    yield make_case("10,000 x 2,000", *shapes.make_clusters(10_000, 2000, 10))
    yield make_case("10,000 x 2,000, sparse", *shapes.make_sparse_counts(10_000, 2000, 10))


def benchmark_scib():
    import scib_metrics

    for data, (X, labels) in [
        ("pbmc3k, 50 PCs", shapes.load_pbmc3k()[1:]),
        ("20,000 x 50", shapes.make_clusters(20_000)),
    ]:
        peer = Peer("scib-metrics", partial(scib_metrics.utils.silhouette_samples, X, labels))
        yield make_case(data, X, labels, peers=[peer])


def benchmark_kernel():
    """Compare the kernel with the machine's sgemm throughput: a ratio of 0.7 is 70%."""
    X, A = (
        shapes.make_clusters(40_000)[0],
        np.random.default_rng(0).random((4000, 4000), dtype="float32"),
    )
    multiplications = len(X) ** 2 * (X.shape[1] + 2)
    peer = Peer("sgemm", lambda: A @ A, multiplications / 4000**3, "as many multiplications", None)
    run = partial(
        map_on_threads, lambda rows: sum_euclidean_distances(rows, X, False), np.split(X, 20)
    )
    yield Case("Distance sums, the kernel alone", "40,000 x 50, every pair", run, [peer], 0.7)


JOBS = [
    benchmark_real,
    benchmark_other_shapes,
    benchmark_scib,
    benchmark_kernel,
    benchmark_large,
    benchmark_million,
]
