"""Compare the K-variable linear program with the thesis's program over all 2^K patterns."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from biocv import classifiers
from biocv.core import InputError, LimitError

LINEAR_MEASURES = ["disagreement", "double_fault", "cunningham_e", "hansen_theta", "kohavi_wolpert"]


def make_pattern_matrix(K):
    return np.arange(2**K) >> np.arange(K)[:, None] & 1


def solve_min_max(f, A, d):
    """Return the minimum and maximum of f @ x subject to A @ x = d and x >= 0."""
    return tuple(sign * linprog(sign * f, A_eq=A, b_eq=d).fun for sign in (1, -1))


def solve_full_program(p, f):
    """Eq. 2.1 and 2.2."""
    return solve_min_max(f, np.vstack([make_pattern_matrix(len(p)), np.ones(len(f))]), [*p, 1])


def make_vote_vectors(K):
    """Eq. 2.5 to 2.7: majority, minority, tie."""
    n = make_pattern_matrix(K).sum(axis=0)
    return 1.0 * (n > K / 2), 1.0 * (n < K / 2), 1.0 * (n == K / 2)


def solve_with_rejected_ties(p):
    """Case 3 by Dinkelbach's iteration, which shares nothing with Charnes-Cooper."""
    majority, minority, _ = make_vote_vectors(len(p))
    A, bounds = np.vstack([make_pattern_matrix(len(p)), np.ones(len(majority))]), []
    for sign in (1, -1):
        x = compute_independent_joint(p)
        while True:
            ratio = majority @ x / ((majority + minority) @ x)
            step = linprog(sign * (majority - ratio * (majority + minority)), A_eq=A, b_eq=[*p, 1])
            if step.fun > -1e-12:
                break
            x = step.x
        bounds.append(ratio)
    return tuple(bounds)


def compute_independent_joint(p):
    return np.where(make_pattern_matrix(len(p)).T, p, 1 - np.asarray(p)).prod(axis=1)


def make_measure_vector(measure, p):
    """Table 3.3, and Table 3.2 averaged over pairs."""
    K, b = len(p), make_pattern_matrix(len(p))
    n, pairs = b.sum(axis=0), list(zip(*np.triu_indices(K, 1), strict=True))
    return {
        "cunningham_e": np.minimum(n, K - n) / (K // 2),
        "hansen_theta": (n / K) ** 2 - np.mean(p) ** 2,
        "kohavi_wolpert": n / K * (K - n) / K,
        "disagreement": np.mean([b[i] != b[j] for i, j in pairs], axis=0),
        "double_fault": np.mean([b[i] + b[j] == 0 for i, j in pairs], axis=0),
    }[measure]


def generate_accuracies(K):
    rng = np.random.default_rng(K)
    yield rng.random(K)
    yield rng.uniform(0.45, 0.8, K)
    if K < 10:
        yield np.append(rng.choice([0, 0.5, 0.7, 1], K - 1), 0.7)


@pytest.mark.parametrize("K", range(1, 13))
def test_majority_bounds_match_full_program_in_all_three_cases(K):
    majority, _, tie = make_vote_vectors(K)
    for p in generate_accuracies(K):
        bounds = classifiers.majority_bounds(p)
        expected = solve_full_program(p, majority + tie / 2)
        assert (bounds.lower, bounds.upper) == pytest.approx(expected, abs=1e-9)
        assert bounds.independent == pytest.approx(
            (majority + tie / 2) @ compute_independent_joint(p)
        )
        bounds = classifiers.majority_bounds(p, ties="reject")
        expected = expected if K % 2 else solve_with_rejected_ties(p)
        assert (bounds.lower, bounds.upper) == pytest.approx(expected, abs=1e-9)
        x = compute_independent_joint(p)
        assert classifiers.independent_accuracy(p, ties="reject") == pytest.approx(
            majority @ x / (1 - tie @ x)
        )


@pytest.mark.parametrize(
    ("p", "ties", "expected"),
    [
        ([0.7] * 3, "random", (0.55, 1)),
        ([0.6, 0.7, 0.9], "random", (0.6, 1)),
        ([0.7] * 4, "random", (0.6, 14 / 15)),
        ([0.7] * 4, "reject", (0.6, 1)),
        ([0.5, 0.5], "reject", (0.5, 0.5)),
        ([1, 1e-12], "reject", (1, 1)),
        ([1, 1e-30], "reject", (1, 1)),
        ([1, 1, 1e-12, 0], "reject", (1, 1)),
        ([1 - 1e-13, 0], "reject", (0, 0)),
    ],
)
def test_majority_bounds_match_reference_values(p, ties, expected):
    bounds = classifiers.majority_bounds(p, ties=ties)
    assert (bounds.lower, bounds.upper) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("K", "p"), [(3, 2 / 3), (5, 3 / 5), (7, 4 / 7), (9, 5 / 9)])
def test_majority_curve_upper_bound_reaches_one_at_threshold(K, p):
    below, at = classifiers.majority_curve(K, at=[p - 1e-6, p])["upper"]
    assert below < 1 - 1e-7
    assert at == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("K", [2, 3, 6, 15, 40])
@pytest.mark.parametrize("ties", ["random", "reject"])
def test_majority_bounds_satisfy_proposition_1_and_are_attained(K, ties):
    for p in generate_accuracies(K):
        bounds = classifiers.majority_bounds(p, ties=ties)
        complement = classifiers.majority_bounds(1 - p[::-1], ties=ties)
        assert bounds.lower + complement.upper == pytest.approx(1, abs=1e-9)
        assert bounds.lower - 1e-9 <= bounds.independent <= bounds.upper + 1e-9
        assert_attained(bounds, p, ties)


def assert_attained(bounds, p, ties):
    for value, joint in ((bounds.lower, bounds.lower_joint), (bounds.upper, bounds.upper_joint)):
        x, margin = joint.probabilities, 2 * joint.patterns.sum(axis=1) - len(p)
        assert x.min() > 0
        assert x.sum() == pytest.approx(1, abs=1e-9)
        assert x @ joint.patterns == pytest.approx(p, abs=1e-9)
        majority_mass, tie_mass = x[margin > 0].sum(), x[margin == 0].sum()
        accuracy = (
            majority_mass + tie_mass / 2 if ties == "random" else majority_mass / (1 - tie_mass)
        )
        assert accuracy == pytest.approx(value, abs=1e-9)
        assert classifiers.majority_accuracy(joint, ties=ties) == pytest.approx(value, abs=1e-9)


def test_majority_bounds_are_exact_for_501_classifiers():
    """With one accuracy p, the worst case has 250 or all correct, and the best 251 or none."""
    bounds = classifiers.majority_bounds([0.5] * 501)
    assert (bounds.lower, bounds.upper) == pytest.approx((0.5 / 251, 250.5 / 251), abs=1e-9)
    p = np.random.default_rng(0).random(501)
    assert_attained(classifiers.majority_bounds(p), p, "random")


def test_majority_bounds_are_nan_when_all_votes_are_rejected_ties():
    bounds = classifiers.majority_bounds([1, 0, 0, 1], ties="reject")
    assert np.isnan([bounds.lower, bounds.upper, bounds.independent, bounds.improvement]).all()
    assert "every vote is a tie" in bounds.reason
    assert classifiers.majority_bounds([1, 0, 0, 1]).lower == 0.5


@pytest.mark.parametrize(
    ("p", "expected"), [([0.7] * 3, 0.3 / 0.45), ([0.1, 0.1, 0.9], 0), ([1, 1, 1], 0), ([0.8], 0)]
)
def test_majority_bounds_improvement_matches_reference_values(p, expected):
    assert classifiers.majority_bounds(p).improvement == pytest.approx(expected)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([0.5, 70], "classifier 1 is 70"),
        ([-0.1], "classifier 0 is -0.1"),
        (pd.Series({"svm": 0.5, "knn": np.nan}), "classifier knn is NaN"),
        ({"svm": 2}, "classifier svm is 2"),
        ([], "empty"),
        (0.7, "one accuracy per classifier"),
        (["high"], "must be numbers"),
    ],
)
def test_majority_bounds_reject_invalid_accuracies(p, message):
    with pytest.raises(InputError, match=message):
        classifiers.majority_bounds(p)


def test_bounds_reject_invalid_options_and_oversized_ensembles():
    with pytest.raises(InputError, match="ties='first'"):
        classifiers.majority_bounds([0.5], ties="first")
    with pytest.raises(InputError, match="measure='q_statistic'"):
        classifiers.diversity_bounds([0.5, 0.5], "q_statistic")
    with pytest.raises(InputError, match="two classifiers"):
        classifiers.diversity_bounds([0.5])
    with pytest.raises(LimitError):
        classifiers.majority_bounds([0.5] * 5001)
    with pytest.raises(LimitError, match="patterns"):
        classifiers.majority_bounds([0.5] * 31).lower_joint.to_vector()


@pytest.mark.parametrize("measure", LINEAR_MEASURES)
@pytest.mark.parametrize("K", [2, 5, 8])
def test_diversity_bounds_match_full_program(K, measure):
    for p in generate_accuracies(K):
        bounds, f = classifiers.diversity_bounds(p, measure), make_measure_vector(measure, p)
        assert (bounds.lower, bounds.upper) == pytest.approx(solve_full_program(p, f), abs=1e-9)
        assert bounds.independent == pytest.approx(f @ compute_independent_joint(p))
        assert f @ bounds.upper_joint.to_vector() == pytest.approx(bounds.upper, abs=1e-9)


def test_relative_diversity_matches_thesis_example():
    curve = classifiers.diversity_curve(3, at=[0.9, 0.6])
    assert curve[["lower", "upper"]].to_numpy().ravel() == pytest.approx([0, 0.3, 0, 1])
    # Three classifiers of accuracy 0.9 with E = 0.25.
    x = np.array([1 / 60, 0, 0, 1 / 12, 0, 1 / 12, 1 / 12, 11 / 15])
    row = classifiers.relative_diversity(x).loc["cunningham_e"]
    assert (row["value"], row["relative"]) == pytest.approx((0.25, 0.25 / 0.3))
    fixed = classifiers.relative_diversity([[1, 1], [1, 0]])
    assert fixed["relative"].isna().all()
    assert fixed["reason"].str.contains("only this value").all()


@pytest.mark.parametrize("measure", ["cunningham_e", "hansen_theta"])
@pytest.mark.parametrize("K", [2, 3, 4, 7])
def test_feasible_region_matches_slices_of_full_program(K, measure):
    majority, _, tie = make_vote_vectors(K)
    for p in generate_accuracies(K):
        region = classifiers.feasible_region(p, measure)
        f = {"vote_accuracy": majority + tie / 2, "diversity": make_measure_vector(measure, p)}
        for vary, other in (list(f), list(f)[::-1]):
            table, A = (
                region.sweep(vary, steps=5),
                np.vstack([make_pattern_matrix(K), np.ones(2**K), f[vary]]),
            )
            assert tuple(table[vary].iloc[[0, -1]]) == pytest.approx(solve_full_program(p, f[vary]))
            for at, *extremes in table.to_numpy():
                assert extremes == pytest.approx(solve_min_max(f[other], A, [*p, 1, at]), abs=1e-8)


def test_feasible_region_degenerates_to_point_or_segment():
    assert classifiers.feasible_region([1, 1, 1]).vertices.to_numpy().tolist() == [[0, 1]]
    segment = classifiers.feasible_region([0.7, 0.7]).vertices.sort_values("diversity")
    assert segment.to_numpy().ravel() == pytest.approx([0, 0.7, 0.6, 0.7])


def test_diversity_correlation_matches_closed_form():
    """At K = 3 and p = 0.75, E lies between 3|a - 0.75| and a - 0.25 for a vote accuracy a."""
    a = np.linspace(0.625, 1, 21)
    row = classifiers.diversity_correlation(3, at=[0.75]).loc[0.75]
    assert row["lowest"] == pytest.approx(np.corrcoef(a, 3 * abs(a - 0.75))[0, 1])
    assert row["highest"] == pytest.approx(1)
    constant = classifiers.diversity_correlation(2, at=[0.7], vary="diversity").loc[0.7]
    assert constant[["lowest", "middle", "highest"]].isna().all()
    assert "constant" in constant["reason"]
