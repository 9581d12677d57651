import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from biocv import classifiers
from biocv.core import InputError


def make_outcomes(n, K, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, K)) + rng.normal(size=(n, 1)) < rng.uniform(0, 1.5, K)


def compute_reference_measures(correct):
    K, n_correct = correct.shape[1], correct.sum(axis=1)
    pairs = []
    for a, b in combinations(np.ascontiguousarray(correct.T), 2):
        n11, n10, n01, n00 = (a & b).mean(), (a & ~b).mean(), (~a & b).mean(), (~a & ~b).mean()
        q = (n11 * n00 - n10 * n01) / (n11 * n00 + n10 * n01)
        pairs.append([q, np.corrcoef(a, b)[0, 1], n10 + n01, n00])
    cfd = np.mean(n_correct[n_correct < K] / (K - 1))
    e, kw = (
        np.minimum(n_correct, K - n_correct).mean() / (K // 2),
        np.mean(n_correct * (K - n_correct)) / K**2,
    )
    return [*np.mean(pairs, axis=0), e, np.var(n_correct / K), kw, cfd, cfd], np.array(pairs)


@pytest.mark.parametrize(("n", "K"), [(200, 2), (300, 7), (150_001, 7)])
def test_diversity_matches_definitions_for_any_layout(n, K):
    correct = make_outcomes(n, K)
    expected, pairs = compute_reference_measures(correct)
    shuffled = np.random.default_rng(1).permutation(correct)[:, ::-1]
    for table in (
        correct,
        np.asfortranarray(correct),
        pd.DataFrame(correct),
        1.0 * correct,
        shuffled,
    ):
        assert classifiers.diversity(table).tolist() == pytest.approx(expected, abs=1e-12)
    assert classifiers.pairwise_diversity(correct).iloc[:, 2:].to_numpy() == pytest.approx(pairs)


def test_diversity_handles_over_255_classifiers_for_any_n_jobs():
    correct = make_outcomes(20_000, 300)
    serial, parallel = (classifiers.diversity(correct, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert serial.equals(parallel)
    assert serial["hansen_theta"] == pytest.approx(correct.mean(axis=1).var())
    assert serial["correlation"] == pytest.approx(
        np.corrcoef(correct.T)[np.tri(300, k=-1) > 0].mean()
    )


def test_diversity_of_joint_distribution_matches_its_samples():
    correct = make_outcomes(400, 4)
    x = np.bincount(correct @ [1, 2, 4, 8], minlength=16) / 400
    joint = classifiers.Joint.from_vector(x)
    assert joint.accuracies == pytest.approx(correct.mean(axis=0))
    assert joint.to_vector() == pytest.approx(x)
    for distribution in (x, joint):
        assert classifiers.diversity(distribution).tolist() == pytest.approx(
            compute_reference_measures(correct)[0]
        )


def test_diversity_of_negated_outcomes_changes_only_failure_measures():
    correct = make_outcomes(300, 5)
    change = classifiers.diversity(correct) - classifiers.diversity(~correct)
    changed = change.index[change.abs() > 1e-12].tolist()
    assert changed == ["double_fault", "coincident_failure", "distinct_failure"]


def test_diversity_distinct_failure_distinguishes_incorrect_labels():
    """Three failures of one classifier each, which score 1, and one of two, which scores 1/2."""
    predictions = np.array([["a", "b", "c"], ["b", "b", "c"], ["a", "a", "a"]])
    measures = classifiers.diversity(predictions == "a", predictions=predictions)
    assert measures["distinct_failure"] == pytest.approx(3.5 / 4)
    assert measures["coincident_failure"] == pytest.approx(0.25)


def test_diversity_reports_reason_for_undefined_measures():
    measures = classifiers.diversity(pd.DataFrame({"svm": [1, 0, 1], "coin": [0, 0, 0]}))
    assert measures.index[measures.isna()].tolist() == list(measures.attrs["undefined"])
    assert "coin is always wrong" in measures.attrs["undefined"]["correlation"]
    assert np.isnan(classifiers.diversity([0, 0.1, 0, 0.2, 0, 0.3, 0, 0.4])["q_statistic"])
    single_classifier = classifiers.diversity([[True], [False]])
    assert single_classifier.isna().all()
    assert "two classifiers" in single_classifier.attrs["undefined"]["cunningham_e"]


@pytest.mark.parametrize(
    ("correct", "message"),
    [
        ([[1, 2]], "classifier 1 has 2 in row 0"),
        ([[1, 0], [np.nan, 1]], "classifier 0 has nan in row 1"),
        ([["T", "B"]], "tl.vote"),
        ([[1, 0], [1]], "samples x classifiers"),
        ([], "empty"),
        (np.empty((4, 0)), "empty"),
        (np.empty((0, 3)), "shape"),
        ([0.5, 0.25, 0.25], "2\\^K probabilities"),
        ([True, True, False, True], "the sum is 3"),
        ([0.5, 0.5, np.nan, 0], "the sum is nan"),
    ],
)
def test_diversity_rejects_invalid_outcomes(correct, message):
    with pytest.raises(InputError, match=message):
        classifiers.diversity(correct)


def compute_entropy(x):
    return -sum(p * math.log(p) for p in x if p > 0)


@pytest.mark.parametrize(
    ("measure", "expected_violations"),
    [
        ("q_statistic", ["finite", "linear"]),
        ("correlation", ["finite"]),  # its denominator depends on the accuracies alone
        ("disagreement", []),
        ("double_fault", ["symmetric"]),
        ("cunningham_e", []),
        ("hansen_theta", []),
        ("kohavi_wolpert", []),
        ("coincident_failure", ["linear", "symmetric"]),
        (compute_entropy, ["linear"]),
        (lambda x: -math.log(x[0]), ["finite", "bounded", "linear", "symmetric"]),
        (lambda x: 1 / x[0] if x[0] else 0, ["bounded", "linear", "symmetric"]),
    ],
)
def test_check_properties_finds_expected_violations(measure, expected_violations):
    table = classifiers.check_properties(measure)
    assert table.index[~table["holds"]].tolist() == expected_violations
    for x in table["counterexample"].dropna():
        assert x.min() >= 0
        assert x.sum() == pytest.approx(1)


def test_check_properties_rejects_measure_without_finite_values():
    with pytest.raises(InputError, match="no finite value"):
        classifiers.check_properties(lambda x: np.nan)
