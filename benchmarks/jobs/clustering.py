"""Clusterers, internal indices, sweeps and stability against scikit-learn, scanpy and R."""

import time
from functools import partial
from itertools import product

import genieclust
import numpy as np
from scipy.cluster import hierarchy
from sklearn import metrics as sk
from sklearn.cluster import KMeans

import biocv as bcv
import r_bridge
from benchmarks import shapes
from benchmarks.harness import Case, Peer, TimedResult

R_PROTOCOL = """d <- dist(x)
for (k in 2:10) for (run in 1:n) {
  fit <- kmeans(x, k, iter.max = 100)
  mean(cluster::silhouette(fit$cluster, d)[, 3])
  S <- tapply(sqrt(rowSums((x - fit$centers[fit$cluster, ])^2)), fit$cluster, mean)
  R <- outer(S, S, "+") / as.matrix(dist(fit$centers))
  diag(R) <- 0
  mean(apply(R, 1, max))
}"""


def make_r_peer(name, code, x, n=0, scale=1, note=""):
    source = f"function(x, n) system.time(suppressWarnings({{{code}}}))[['elapsed']]"
    return Peer(
        name, lambda: TimedResult(None, np.ravel(r_bridge.run(source, x, n))[0]), scale, note, None
    )


def benchmark_thesis_protocol():
    adata, Z = shapes.load_gasch()

    def run_sklearn_loop():
        """Compute the distances once, as the R loop does, and count that once."""
        start = time.perf_counter()
        distances = sk.pairwise_distances(Z)
        middle = time.perf_counter()
        for k, run in product(range(2, 11), range(5)):
            labels = KMeans(k, n_init=1, random_state=run).fit_predict(Z)
            sk.silhouette_score(distances, labels, metric="precomputed")
            sk.davies_bouldin_score(Z, labels)
        return TimedResult(None, middle - start + 200 / 5 * (time.perf_counter() - middle))

    peers = [
        Peer("scikit-learn loop", run_sklearn_loop, 1, "scaled up from 5 restarts", None),
        make_r_peer("R loop", R_PROTOCOL, Z, 20, 10, "scaled up from 20 restarts"),
    ]
    run = partial(bcv.tl.sweep, adata, axis="var", n_clusters=range(2, 11), n_restarts=200)
    yield Case(
        "k = 2..10, 200 scored restarts", f"Gasch, {len(Z):,} x 8", run, peers, 20, "AnnData"
    )


def benchmark_clusterers():
    Z = shapes.load_gasch()[1]
    for data, X, k, n in [
        ("Gasch", Z, 6, 50),
        ("50,000 x 8", shapes.make_clusters(50_000, 8, 10)[0], 10, 10),
        ("100,000 x 50", shapes.make_clusters(100_000)[0], 25, 4),
        ("2,000 x 2,000", shapes.make_clusters(2000, 2000, 10)[0], 10, 10),
    ]:

        def compute_excess_inertia(actual, expected):
            return max(actual.within_ss / expected.inertia_ - 1, 0)

        peers = [
            Peer(
                "scikit-learn",
                partial(KMeans(k, n_init=n, random_state=0).fit, X),
                difference=compute_excess_inertia,
            )
        ]
        if data == "Gasch":
            peers.append(make_r_peer("R kmeans", f"kmeans(x, {k}, 100, n)", X, n))
        yield Case(
            f"k-means, k = {k}, {n} restarts",
            data,
            partial(bcv.cluster.kmeans, X, k, n_restarts=n),
            peers,
        )
    X = shapes.make_clusters(8000)[0]
    peer = Peer("scipy", partial(hierarchy.linkage, X, "ward"), difference=None)
    yield Case("Ward's tree", "8,000 x 50", partial(bcv.cluster.hierarchical, X), [peer])


def benchmark_indices():
    X, labels = shapes.make_clusters(100_000)
    for title, name in [
        ("Davies-Bouldin", "davies_bouldin_score"),
        ("Calinski-Harabasz", "calinski_harabasz_score"),
    ]:
        peers = [Peer("scikit-learn", partial(getattr(sk, name), X, labels))]
        yield Case(title, "100,000 x 50", partial(getattr(bcv.metrics, name), X, labels), peers)
    X, labels = shapes.make_clusters(10_000)
    dunn = partial(
        genieclust.cluster_validity.generalised_dunn_index, X.astype(float), labels, 1, 1
    )
    yield Case(
        "Dunn",
        "10,000 x 50",
        partial(bcv.metrics.dunn_score, X, labels),
        [Peer("genieclust", dunn)],
    )


def benchmark_resampling():
    Z = shapes.load_gasch()[1][:2000]
    labels, data = bcv.cluster.kmeans(Z, 4).labels, "Gasch, 2,000 genes"
    code = "cluster::clusGap(x, kmeans, 8, B = 20, d.power = 2, nstart = 10, verbose = FALSE)"
    run = partial(bcv.selection.gap_statistic, Z, n_clusters=range(1, 9), n_references=20)
    yield Case("Gap statistic", data, run, [make_r_peer("R clusGap", code, Z)])
    code = "fpc::clusterboot(x, 20, clustermethod=fpc::kmeansCBI, k=4, runs=10, count=FALSE)"
    run = partial(bcv.selection.stability, Z, labels, scheme="bootstrap")
    yield Case("Stability, 20 bootstraps", data, run, [make_r_peer("R clusterboot", code, Z)])
    code = "fpc::prediction.strength(x, 2, 6, M = 20, runs = 10)"
    run = partial(bcv.selection.prediction_strength, Z, n_clusters=range(2, 7))
    yield Case("Prediction strength", data, run, [make_r_peer("R fpc", code, Z)])


JOBS = [benchmark_clusterers, benchmark_indices, benchmark_resampling, benchmark_thesis_protocol]
