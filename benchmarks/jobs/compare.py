"""Partition measures, distances to a reference, their permutation test, and enrichment."""

from functools import partial
from itertools import combinations

import anndata as ad
import numpy as np
import ot
import pandas as pd
from scipy import stats
from scipy.optimize import linear_sum_assignment

import biocv as bcv
import r_bridge
from benchmarks.harness import Case, Peer, TimedResult, compute_max_difference, get_data_path

# By default clue pads the shorter side with empty clusters and weighs them too, which is the
# matching distance. Zero weights on the padding give eq. 5.1.
CLUE_MALLOWS = """function(labels, sets, weighted) {
    a <- clue::as.cl_membership(diag(max(labels))[labels, ])
    b <- clue::as.cl_membership(sets)
    k <- ncol(a); m <- ncol(b)
    weights <- if (weighted) list(alpha = c(rep(1 / k, k), rep(0, m - k)), beta = rep(1 / m, m))
    time <- system.time(value <- do.call(clue::cl_dissimilarity, c(list(a, b, "Mallows"), weights)))
    list(value = value[1], seconds = time[["elapsed"]])
}"""


def make_partitions(n, k, count):
    rng = np.random.default_rng(0)
    truth = rng.integers(k, size=(n, 1))
    return np.where(rng.random((n, count)) < 0.7, truth, rng.integers(k, size=(n, count)))


def make_gene_sets(n, k, m, max_size):
    """Draw clusters of unequal size, and sets of 10 to `max_size` genes, each enriched in one."""
    rng = np.random.default_rng(0)
    names = pd.Index([f"g{i}" for i in range(n)], dtype=object)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 5)))
    sets = {}
    for j, size in enumerate(np.geomspace(10, max_size, m).astype(int)):
        draw = rng.exponential(size=n) / np.where(labels == j % k, 5, 1)
        sets[f"t{j}"] = names[np.argpartition(draw, size)[:size]]
    return pd.Series(labels, names), bcv.Grouping.from_sets(sets, objects=names)


def count_overlaps(labels, sets):
    return (bcv.Grouping.from_labels(labels).matrix.T @ sets.matrix).toarray()


def compute_costs(labels, sets):
    return np.bincount(labels)[:, None] + sets.sizes - 2 * count_overlaps(labels, sets)


def solve_emd(cost):
    if cost.shape[1] > 1000:  # POT is faster with the long side first
        cost = np.ascontiguousarray(cost.T)
    return ot.emd2(ot.unif(cost.shape[0]), ot.unif(cost.shape[1]), cost, numItermax=10**9)


def benchmark_partition_measures():
    from genieclust import compare_partitions as genie
    from sklearn import metrics as sk

    a, b = np.ascontiguousarray(make_partitions(1_000_000, 30, 2).T)
    for score_function, genie_name, target in (
        (bcv.metrics.adjusted_rand_score, "adjusted_rand_score", None),  # milliseconds for all
        (bcv.metrics.adjusted_mutual_info_score, "adjusted_mi_score", 2),
    ):
        peers = [
            Peer("scikit-learn", partial(getattr(sk, score_function.__name__), a, b)),
            Peer("genieclust", partial(getattr(genie, genie_name), a, b)),
        ]
        yield Case(
            score_function.__name__,
            "1,000,000 labels, 30 clusters",
            partial(score_function, a, b),
            peers,
            target,
        )


def benchmark_all_pairs():
    from genieclust import compare_partitions as genie
    from sklearn import metrics as sk

    labels = make_partitions(1_000_000, 30, 20)
    pairs = list(combinations(range(5), 2))
    columns = np.ascontiguousarray(labels.T)
    for name, module, target in (("scikit-learn", sk, 20), ("genieclust", genie, 2)):
        peer = Peer(
            name,
            lambda f=module.adjusted_rand_score: [f(columns[i], columns[j]) for i, j in pairs],
            scale=19,
            note="10 of the 190 pairs",
            difference=lambda actual, expected: compute_max_difference(
                [actual.iloc[p] for p in pairs], expected
            ),
        )
        run = partial(bcv.metrics.pairwise_agreement, columns.T)
        yield Case("pairwise_agreement", "20 x 1,000,000 labels", run, [peer], target)


def benchmark_distances():
    labels, sets = make_gene_sets(20_000, 50, 5000, 500)
    data, cost = "20,000 genes, 50 x 5,000", compute_costs(labels, sets)
    peer = Peer("POT", partial(solve_emd, cost), note="bare emd on ready costs")
    yield Case("mallows", data, lambda: bcv.metrics.mallows(labels, sets).distance, [peer])

    def solve_assignment():
        cost = compute_costs(labels, sets)
        return cost[linear_sum_assignment(cost)].sum()

    peer = Peer(
        "scipy", solve_assignment, note="sparse product, then the same linear_sum_assignment"
    )
    yield Case("matching", data, lambda: bcv.metrics.matching(labels, sets).distance, [peer], None)

    def run_hypergeometric_tests():
        table = count_overlaps(labels, sets)[:, :100]
        sizes = np.bincount(labels)[:, None], sets.sizes[:100]
        return stats.hypergeom.sf(table - 1, len(labels), *sizes)

    def compare_p_values(actual, expected):
        columns = sets.groups.get_indexer(actual["term"])
        rows = actual[columns < 100]
        return compute_max_difference(
            rows["p_value"], expected[rows["cluster"], columns[columns < 100]]
        )

    sets = sets.take_groups(np.random.default_rng(0).permutation(sets.n_groups))
    peer = Peer("scipy", run_hypergeometric_tests, 50, "100 of the 5,000 terms", compare_p_values)
    yield Case("enrichment", data, partial(bcv.metrics.enrichment, labels, sets), [peer])


def benchmark_set_measures():
    labels, sets = make_gene_sets(6000, 20, 170, 1500)
    for measure in ("omega_index", "overlapping_nmi", "biological_homogeneity"):
        run = partial(getattr(bcv.metrics, measure), labels, sets)
        yield Case(measure, "6,000 genes, 20 x 170", run, target=None)
    run = partial(bcv.metrics.matching_lower_bound, sets)
    yield Case("matching_lower_bound", "6,000 genes, 170 sets", run, target=None)


def benchmark_permutation_tests():
    labels, sets = make_gene_sets(6000, 20, 170, 1500)
    adata = ad.AnnData(var=labels.to_frame("cluster"))

    def run_clue(weighted):
        reply = r_bridge.run(CLUE_MALLOWS, labels.to_numpy() + 1, sets.matrix.toarray(), weighted)
        return TimedResult(reply["value"], float(np.ravel(reply["seconds"])[0]))

    run = partial(bcv.tl.compare, adata, "cluster", sets, unmatched="size")
    for measure, note, target in (("matching", "its defaults", 4), ("mallows", "eq. 5.1", 2)):
        peer = Peer(
            "clue",
            partial(run_clue, measure == "mallows"),
            note=f"one Mallows distance, with {note}",
            difference=lambda actual, expected, row=measure: compute_max_difference(
                actual.loc[row, "value"], expected
            ),
        )
        data = "6,000 genes, 20 x 170, 999 shuffles, 5 measures"
        yield Case("compare", data, run, [peer], target, "AnnData")

    for (case_labels, case_sets), data, scale in (
        ((labels, sets), "6,000 genes, 20 x 170", 1),
        (make_gene_sets(20_000, 50, 5000, 500), "20,000 genes, 50 x 5,000", 111),
    ):

        def run_pot_loop(labels=case_labels, sets=case_sets, count=999 // scale):
            rng = np.random.default_rng(0)
            return np.mean(
                [solve_emd(compute_costs(rng.permutation(labels), sets)) for _ in range(count)]
            )

        def compute_null_mean(labels=case_labels, sets=case_sets):
            test = bcv.metrics.permutation_test(labels, sets, measures="mallows")
            return test.table.loc["mallows", "expected"]

        peer = Peer("POT loop", run_pot_loop, scale, f"{999 // scale} other shuffles")
        yield Case("permutation_test", f"{data}, 999 shuffles", compute_null_mean, [peer])


def benchmark_anndata_tools():
    table = pd.read_csv(get_data_path("spellman_cdc15_678x12.tsv.gz"), sep="\t", index_col=0)
    genes = ad.AnnData(table.T)
    profiles = stats.zscore(table.to_numpy(), axis=1, ddof=1)
    for k in (4, 5):
        genes.var[f"k{k}"] = bcv.cluster.kmeans(profiles, k, n_restarts=50, rng=0).labels
    slim = bcv.io.read_groups(get_data_path("go_slim_mapping.tab.gz"))
    labels = pd.DataFrame(make_partitions(1_000_000, 30, 2), columns=["cluster", "type"])
    cells = ad.AnnData(obs=labels.astype("category").rename(index=str))
    for job, data, arguments in (
        (bcv.tl.annotate, "Spellman, GO slim", (genes, "k5", slim)),
        (bcv.tl.compare_difference, "Spellman, GO slim", (genes, "k4", "k5", slim)),
        (bcv.tl.compare, "1,000,000 cells, 30 x 30, 999 shuffles", (cells, "cluster", "type")),
    ):
        yield Case(job.__name__, data, partial(job, *arguments), target=None, interface="AnnData")


JOBS = [
    benchmark_partition_measures,
    benchmark_all_pairs,
    benchmark_distances,
    benchmark_set_measures,
    benchmark_permutation_tests,
    benchmark_anndata_tools,
]
