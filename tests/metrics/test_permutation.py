from itertools import permutations

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import biocv as bcv
from biocv import metrics
from biocv.core import InputError, LimitError, as_grouping
from biocv.metrics import permutation_test
from biocv.metrics._scorer import AgreementScorer

RNG = np.random.default_rng(0)
LABELS = RNG.integers(5, size=300)
SETS = RNG.random((300, 12)) < np.where(LABELS[:, None] == np.arange(12), 0.5, 0.1)


def test_permutation_test_values_match_individual_measures():
    table = permutation_test(LABELS, SETS, n_permutations=99).table
    jaccard = 1 - cdist(np.eye(5, dtype=bool)[LABELS].T, SETS.T, "jaccard")
    assert table["value"].to_dict() == pytest.approx(
        {
            "recovery": jaccard.max(axis=0).mean(),
            "relevance": jaccard.max(axis=1).mean(),
            "mallows": metrics.mallows(LABELS, SETS).distance,
            "matching": metrics.matching(LABELS, SETS).distance,
            "omega": metrics.omega_index(LABELS, SETS),
            "overlapping_nmi": metrics.overlapping_nmi(LABELS, SETS),
            "bhi": metrics.biological_homogeneity(LABELS, SETS),
        }
    )
    assert np.sign(table["z"]).tolist() == [-1, -1, 1, 1, 1, 1, 1]
    assert (table["p_value"] == 0.01).all()


def test_permutation_test_selects_measures_by_grouping_kind():
    def get_measure_names(a, b):
        return permutation_test(a, b, n_permutations=2).table.index.tolist()

    assert set(metrics.agreement(LABELS, LABELS).index) < set(get_measure_names(LABELS, LABELS))
    assert get_measure_names(SETS, SETS)[:-2] == ["mallows", "matching", "omega", "overlapping_nmi"]
    assert get_measure_names(SETS / 2, LABELS) == ["mallows", "matching"]
    with pytest.raises(InputError, match="Applicable measures: mallows"):
        permutation_test(LABELS, SETS, measures="nmi")


@pytest.mark.parametrize("strata", [None, [0, 1, 0, 1, 0, 1]])
def test_permutation_test_null_matches_exact_enumeration(strata):
    labels, sets = np.array([0, 0, 0, 1, 1, 2]), {"x": [0, 1, 2, 3], "y": [2, 3, 4, 5], "z": [0]}
    stratum_codes = np.array(strata or [0] * 6)
    orders = [
        list(order)
        for order in permutations(range(6))
        if (stratum_codes[list(order)] == stratum_codes).all()
    ]
    outcomes = {tuple(labels[order]) for order in orders}
    exact = np.array([metrics.mallows(x, sets, solver="bulk").distance for x in outcomes])
    test = permutation_test(labels, sets, measures="mallows", n_permutations=3000, strata=strata)
    row = test.table.loc["mallows"]
    assert row["expected"] == pytest.approx(exact.mean(), abs=4 * exact.std() / 3000**0.5)
    assert row["p_value"] == pytest.approx(np.mean(exact <= row["value"] + 1e-9), abs=0.03)


@pytest.mark.parametrize("stratified", [False, True])
def test_permutation_test_random_tables_match_permutation_distribution(stratified):
    rng = np.random.default_rng(1)
    strata = np.arange(7000) % 2 * stratified
    a, b = rng.integers(2, size=7000) + strata, rng.integers(3, size=7000) + strata
    null = permutation_test(a, b, measures="error_rate", n_permutations=300, strata=strata).null
    permuted_labels = (pd.Series(a).groupby(strata).transform(rng.permutation) for _ in range(150))
    direct = [metrics.error_rate(permuted.to_numpy(), b) for permuted in permuted_labels]
    assert stats.ks_2samp(null["error_rate"], direct).pvalue > 0.01


def test_permutation_test_p_values_are_uniform_under_the_null():
    rng = np.random.default_rng(2)
    options = {"measures": "mallows", "n_permutations": 49, "solver": "bulk"}
    tests = (permutation_test(rng.permutation(LABELS), SETS, rng=i, **options) for i in range(100))
    p = [test.table.loc["mallows", "p_value"] for test in tests]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_permutation_test_aligns_strata_with_observations():
    labels = pd.Series(LABELS).rename(str)
    reference = labels.iloc[::-2]
    for strata in (LABELS, labels[::-1]):
        table = permutation_test(labels, reference, strata=strata, n_permutations=9).table
        assert (table[["sd", "z", "p_value"]] == [0, 0, 1]).all(axis=None)


def test_permutation_test_is_independent_of_n_jobs():
    a, b = np.tile(LABELS, 30), np.tile(SETS, (30, 1))
    serial, parallel = (permutation_test(a, b, n_permutations=60, n_jobs=n).null for n in (1, 2))
    assert serial.equals(parallel)
    assert not serial.equals(permutation_test(a, b, n_permutations=60, rng=1).null)


@pytest.mark.slow
def test_permutation_test_is_identical_on_a_dask_cluster():
    from dask.distributed import Client

    cluster = Client(
        n_workers=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, joblib.parallel_config(backend="dask"):
        remote = permutation_test(LABELS, SETS, n_permutations=60).null
    assert remote.equals(permutation_test(LABELS, SETS, n_permutations=60).null)


def test_permutation_test_validates_n_permutations():
    table = permutation_test(LABELS, SETS, n_permutations=0).table
    assert table["value"].notna().all()
    assert table.drop(columns="value").isna().all(axis=None)
    with pytest.raises(LimitError):
        permutation_test(LABELS, SETS, n_permutations=10**9)
    with pytest.raises(InputError, match="must be an integer"):
        permutation_test(LABELS, SETS, n_permutations=-1)


@pytest.mark.parametrize("shape", [(310, 310), (300, 380), (380, 300)])
@pytest.mark.parametrize(("weights", "unmatched"), [("uniform", "free"), ("size", "size")])
def test_sparse_null_distances_match_dense_solvers(shape, weights, unmatched):
    rng = np.random.default_rng(0)
    a, b = (as_grouping(np.append(np.arange(k), rng.integers(k, size=4000 - k))) for k in shape)
    scorer = AgreementScorer(a, b, ["mallows", "matching"], weights=weights, unmatched=unmatched)
    expected = [
        bcv.metrics.mallows(a, b, weights=weights, solver="pot").distance,
        bcv.metrics.matching(a, b, unmatched=unmatched, solver="scipy").distance,
    ]
    assert scorer.score_permutation(np.arange(4000)) == pytest.approx(expected, rel=1e-10)
