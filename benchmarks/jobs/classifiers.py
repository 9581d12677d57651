"""Vote bounds, diversity and `tl.vote`."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats
from scipy.optimize import linprog

import biocv as bcv
from benchmarks.harness import Case, Peer, compute_max_difference

FULL_LP_PEER = "scipy linprog, 2^K variables"


def solve_full_lp(p, per_count):
    """Solve the thesis's LP for the minimum and maximum mean of `per_count[n_correct]`."""
    bits = np.arange(2 ** len(p)) >> np.arange(len(p))[:, None] & 1
    A, f = sparse.csc_array(np.vstack([bits, np.ones(bits.shape[1])])), per_count[bits.sum(axis=0)]
    return [sign * linprog(sign * f, A_eq=A, b_eq=[*p, 1]).fun for sign in (1, -1)]


def compare_bounds(actual, expected):
    return compute_max_difference([actual.lower, actual.upper], expected)


def benchmark_bounds():
    rng = np.random.default_rng(0)
    for K, target in ((11, 2), (17, 200), (501, None)):
        p, wins = rng.uniform(0.4, 0.9, K), (np.arange(K + 1) > K / 2).astype(float)
        peer = Peer(FULL_LP_PEER, partial(solve_full_lp, p, wins), difference=compare_bounds)
        run = partial(bcv.classifiers.majority_bounds, p)
        yield Case("majority_bounds", f"K = {K}", run, [peer] if target else [], target)
    p, m = rng.uniform(0.4, 0.9, 13), np.arange(14)
    peer = Peer(
        FULL_LP_PEER,
        partial(solve_full_lp, p, np.minimum(m, 13 - m) / 6),
        difference=compare_bounds,
    )
    yield Case("diversity_bounds", "K = 13", partial(bcv.classifiers.diversity_bounds, p), [peer])
    yield Case("feasible_region", "K = 13", partial(bcv.classifiers.feasible_region, p), [], None)


def compute_pairwise_diversity(correct):
    """Compute the four pairwise measures, with one count per pair on contiguous columns."""
    n, columns = len(correct), np.ascontiguousarray(correct.T)
    correct_counts, rows = [np.count_nonzero(column) for column in columns], []
    for a, b in combinations(range(len(columns)), 2):
        n11 = float(np.count_nonzero(columns[a] & columns[b]))
        n10, n01 = correct_counts[a] - n11, correct_counts[b] - n11
        n00 = n - n11 - n10 - n01
        excess = n11 * n00 - n10 * n01
        spread = (n11 + n10) * (n01 + n00) * (n11 + n01) * (n10 + n00)
        rows.append(
            [excess / (n11 * n00 + n10 * n01), excess / spread**0.5, (n10 + n01) / n, n00 / n]
        )
    return np.mean(rows, axis=0)


def benchmark_diversity():
    rng = np.random.default_rng(0)
    n, K = 1_000_000, 50
    difficulty = rng.integers(0, 128, (n, 1), dtype=np.uint8)
    correct = rng.integers(0, 128, (n, K), dtype=np.uint8) + difficulty < 160
    peer = Peer(
        "numpy loop over pairs",
        partial(compute_pairwise_diversity, correct),
        note="4 of the 9 measures",
        difference=lambda actual, expected: compute_max_difference(actual.iloc[:4], expected),
    )
    run = partial(bcv.classifiers.diversity, correct)
    yield Case("diversity", f"{n:,} x {K}", run, [peer], target=None)


def compute_modal_codes(obs, keys):
    codes = np.column_stack([obs[key].cat.codes for key in keys])
    return stats.mode(codes, axis=1).mode


def compare_labels(actual, expected):
    labels = actual.cells["label"]
    return np.mean((labels.astype(float) != expected)[labels.notna()])


def benchmark_vote():
    rng, keys = np.random.default_rng(0), list("abcde")
    n = 1_000_000
    truth = rng.integers(30, size=n)
    columns = {k: np.where(rng.random(n) < 0.7, truth, rng.integers(30, size=n)) for k in keys}
    obs = pd.DataFrame(columns | {"truth": truth}, index=np.arange(n).astype(str))
    adata, data = AnnData(obs=obs.astype("category")), f"{n:,} cells, 5 annotators, 30 types"
    peer = Peer(
        "scipy mode",
        partial(compute_modal_codes, adata.obs, keys),
        note="on ready codes; finds no ties, stores nothing",
        difference=compare_labels,
    )
    unstored = partial(bcv.tl.vote, adata, keys, out=None)
    yield Case("tl.vote, out=None", data, unstored, [peer], interface="AnnData")
    yield Case("tl.vote", data, partial(bcv.tl.vote, adata, keys), [peer], interface="AnnData")
    scored = partial(bcv.tl.vote, adata, keys, truth="truth")
    yield Case("tl.vote with truth", data, scored, [], None, "AnnData")


JOBS = [benchmark_bounds, benchmark_diversity, benchmark_vote]
