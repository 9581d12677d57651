from fractions import Fraction
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn import metrics as sk

import r_bridge
from biocv import metrics
from biocv.core import InputError

DISTANCE_MEASURES = ["variation_of_information", "van_dongen", "error_rate"]


def make_correlated_partitions(n, k, m, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(k, size=n)
    return a, np.where(rng.random(n) < 0.5, a % m, rng.integers(m, size=n))


@pytest.mark.parametrize(
    "shape", [(12, 2, 3), (300, 5, 8), (5000, 2, 3), (400, 31, 40), (900, 400, 500)]
)
def test_agreement_matches_scikit_learn_and_definitions(shape):
    a, b = make_correlated_partitions(*shape)
    table, n = sk.cluster.contingency_matrix(a, b), len(a)
    pairs = sk.pair_confusion_matrix(a, b)
    entropies = sk.mutual_info_score(a, a) + sk.mutual_info_score(b, b)
    expected = {
        metrics.rand_score: sk.rand_score(a, b),
        metrics.adjusted_rand_score: sk.adjusted_rand_score(a, b),
        metrics.jaccard_score: pairs[1, 1] / (pairs.sum() - pairs[0, 0]),
        metrics.fowlkes_mallows_score: sk.fowlkes_mallows_score(a, b),
        metrics.normalized_mutual_info_score: sk.normalized_mutual_info_score(a, b),
        metrics.adjusted_mutual_info_score: sk.adjusted_mutual_info_score(a, b),
        metrics.variation_of_information: entropies - 2 * sk.mutual_info_score(a, b),
        metrics.van_dongen: 1 - (table.max(axis=0).sum() + table.max(axis=1).sum()) / (2 * n),
        metrics.error_rate: 1 - table[linear_sum_assignment(-table)].sum() / n,
    }
    assert [measure(a, b) for measure in expected] == pytest.approx(
        list(expected.values()), abs=1e-10
    )
    assert metrics.agreement(a, b).tolist() == pytest.approx(list(expected.values()), abs=1e-10)


@pytest.mark.parametrize("average", ["geometric", "min", "max"])
def test_mutual_info_averages_match_scikit_learn(average):
    a, b = make_correlated_partitions(200, 3, 9)
    for name in ("normalized_mutual_info_score", "adjusted_mutual_info_score"):
        expected = getattr(sk, name)(a, b, average_method=average)
        assert getattr(metrics, name)(a, b, average=average) == pytest.approx(expected)


@pytest.mark.needs_r
def test_agreement_matches_clue():
    a, b = make_correlated_partitions(200, 4, 6)
    expected = r_bridge.run(
        """function(a, b) {
            x <- clue::as.cl_partition(a); y <- clue::as.cl_partition(b)
            methods <- c("Rand", "cRand", "Jaccard", "FM", "NMI", "diag")
            c(vapply(methods, function(m) clue::cl_agreement(x, y, m)[1], 0, USE.NAMES = FALSE),
              clue::cl_dissimilarity(x, y, "VI")[1])
        }""",
        a + 1,
        b + 1,
    )
    actual = metrics.agreement(a, b)
    nmi = metrics.normalized_mutual_info_score(a, b, average="geometric")
    assert [
        *actual.iloc[:4],
        nmi,
        1 - actual["error_rate"],
        actual[DISTANCE_MEASURES[0]],
    ] == pytest.approx(expected)


def test_agreement_is_symmetric_order_invariant_and_bounded():
    a, b = make_correlated_partitions(150, 4, 7)
    values, order = metrics.agreement(a, b), np.random.default_rng(1).permutation(150)
    for other in (
        metrics.agreement(b, a),
        metrics.agreement(-a, [f"c{x}" for x in b]),
        metrics.agreement(pd.Series(a).rename(str), pd.Series(b).rename(str).iloc[order]),
    ):
        pd.testing.assert_series_equal(other, values)
    assert values.drop(DISTANCE_MEASURES[0]).between(0, 1).all()


@pytest.mark.parametrize("labels", [[0], [0] * 5, range(5), [0, 0, 1], np.arange(200_000)])
def test_agreement_is_optimal_for_identical_partitions(labels):
    values = metrics.agreement(labels, labels)
    assert (values[DISTANCE_MEASURES] == 0).all()
    assert (values.drop(DISTANCE_MEASURES) == 1).all()


def test_agreement_is_zero_for_one_cluster_against_singletons():
    values = metrics.agreement([0] * 4, range(4))
    assert values.iloc[:6].tolist() == pytest.approx([0] * 6, abs=1e-12)
    assert values["error_rate"] == 0.75


def test_adjusted_rand_is_exact_for_a_million_observations():
    counts = [400_000, 100_000, 150_000, 350_000]
    n_both = sum(comb(x, 2) for x in counts)
    first, second = 2 * comb(500_000, 2), comb(550_000, 2) + comb(450_000, 2)
    expected_pairs = Fraction(first * second, comb(10**6, 2))
    exact = (n_both - expected_pairs) / (Fraction(first + second, 2) - expected_pairs)
    a, b = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    assert metrics.adjusted_rand_score(a, b) == float(exact)


def test_adjusted_rand_excludes_nan_and_treats_minus_one_as_a_cluster():
    assert metrics.adjusted_rand_score([1, 1, 2, 2, np.nan], [5, 5, 6, 6, 5]) == 1
    assert metrics.adjusted_rand_score([1, 1, 2, 2, -1], [5, 5, 6, 6, 5]) < 1
    for noise in (-1, -2, 31, 255):
        a, b = np.array([1, 1, 2, 2, noise]), np.array([5, 5, 6, 6, 5], dtype=np.int16)
        assert metrics.adjusted_rand_score(a, b) == pytest.approx(sk.adjusted_rand_score(a, b))


@pytest.mark.parametrize("measure", ["adjusted_rand", "error_rate"])
def test_pairwise_agreement_matches_agreement(measure):
    labels = pd.DataFrame(
        np.column_stack(
            [*make_correlated_partitions(900, 3, 4), *make_correlated_partitions(900, 500, 600)]
        )
    )
    labels[1] = labels[1].mask(labels.index < 50)
    table = metrics.pairwise_agreement(labels, measure=measure)
    for i, j in np.ndindex(4, 4):
        assert table.loc[i, j] == pytest.approx(metrics.agreement(labels[i], labels[j])[measure])


def test_pairwise_agreement_is_independent_of_n_jobs():
    labels = np.random.default_rng(0).integers(5, size=(300_000, 7))
    serial, parallel = (metrics.pairwise_agreement(labels, n_jobs=n) for n in (1, 2))
    assert serial.equals(parallel)


def test_agreement_functions_reject_invalid_partitions():
    with pytest.raises(InputError, match="mallows"):
        metrics.adjusted_rand_score([1, 1, 2], {"x": [0, 1], "y": [1, 2]})
    with pytest.raises(InputError, match=r"has length \d+; expected"):
        metrics.agreement([1, 2], [1, 2, 3])
    with pytest.raises(InputError, match="labelled in both 'x' and 'y'"):
        metrics.pairwise_agreement({"x": [1, None], "y": [None, 1]})
