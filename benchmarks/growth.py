"""Growth of time and memory with 10 times the observations, against each method's complexity.

python -m benchmarks.growth
"""

from functools import partial

import numpy as np

import biocv as bcv
from benchmarks import shapes
from benchmarks.harness import Case, format_markdown_header, format_markdown_row, measure_case

LINEAR, QUADRATIC = 10, 100


def generate_jobs(n):
    X, labels = shapes.make_clusters(n, 30, 20)
    partitions = shapes.make_partitions(X, labels)
    adata = shapes.make_anndata(X, **{f"c{j}": column for j, column in enumerate(partitions.T)})
    silhouette = partial(bcv.metrics.silhouette_samples, X, labels)
    yield "Silhouette, Euclidean", QUADRATIC, silhouette
    for metric in ("cosine", "manhattan"):
        yield f"Silhouette, {metric}", LINEAR, partial(silhouette, metric=metric)
    yield "Davies-Bouldin", LINEAR, partial(bcv.metrics.davies_bouldin_score, X, labels)
    yield "k-means, 4 restarts", LINEAR, partial(bcv.cluster.kmeans, X, 20, n_restarts=4)
    yield "SOM", LINEAR, partial(bcv.cluster.som, X, 20)
    yield "All-pairs ARI", LINEAR, partial(bcv.metrics.pairwise_agreement, partitions)
    yield "Consensus", LINEAR, partial(bcv.ensemble.consensus, partitions)
    yield "compare", LINEAR, partial(bcv.tl.compare, adata, "c0", "c5")
    yield "vote", LINEAR, partial(bcv.tl.vote, adata, list(adata.obs))
    yield "Diversity", LINEAR, partial(bcv.classifiers.diversity, np.float32(-0.5) < X)


def main():
    print(
        format_markdown_header(
            ["Job", "20,000 observations", "200,000", "Time", "Memory", "The method's time"]
        )
    )
    for (name, expected_growth, small), (*_, large) in zip(
        generate_jobs(20_000), generate_jobs(200_000), strict=True
    ):
        (a,), (b,) = measure_case(Case(name, "", small)), measure_case(Case(name, "", large))
        growth = [f"{b[key] / a[key]:.1f}x" for key in ("seconds", "peak_mb")]
        times = [f"{row['seconds']:.2g} s" for row in (a, b)]
        print(format_markdown_row([name, *times, *growth, f"{expected_growth}x"]), flush=True)


if __name__ == "__main__":
    main()
