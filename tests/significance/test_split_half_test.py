"""Level and power of the split-half test and the embedding tests, by simulation."""

import numpy as np
import pytest
from scipy import stats

from biocv.significance._embedding_tests import (
    compute_dip_p_value,
    compute_structure_p_value,
    is_coherent_cluster,
)
from biocv.significance._grades import MIN_CONCLUSIVE_SIZE
from biocv.significance._split_half_test import FeatureHalves, run_tracy_widom_test

NOISE_GENERATORS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "mildly skewed": lambda rng, shape: rng.gamma(8, size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(2, shape),
}


def assert_level(p_values, alpha=0.05):
    """Allow for the binomial error of the number of trials."""
    assert np.count_nonzero(np.array(p_values) <= alpha) <= stats.binom.ppf(
        0.99, len(p_values), alpha
    )


def log_normalize(counts):
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / np.maximum(totals, 1) * np.median(totals))


@pytest.mark.parametrize(("k", "n"), [(2, 40), (4, 100), (8, 300)])
def test_tracy_widom_p_value_matches_simulated_canonical_correlations(k, n):
    X = np.random.default_rng(k).normal(size=(2, 2000, n, k))
    first, second = np.linalg.qr(X - X.mean(axis=2, keepdims=True))[0]
    correlations = np.linalg.svdvals(first.mT @ second)[:, 0]
    # The asymptotic law is somewhat conservative for few components.
    assert 0.04 < run_tracy_widom_test(np.quantile(correlations, 0.95), k, n).p < 0.09


def test_tracy_widom_p_value_equals_pearson_for_one_component():
    x, y = np.random.default_rng(0).normal(size=(2, 25))
    expected = stats.pearsonr(x, x + 2 * y)
    assert run_tracy_widom_test(expected.statistic, 1, 25).p == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("noise", NOISE_GENERATORS)
def test_split_half_test_holds_level_for_labels_fitted_to_the_same_data(noise):
    rng, label_p_values, dependence_p_values = np.random.default_rng(0), [], []
    for _ in range(100):
        X = NOISE_GENERATORS[noise](rng, (90, 80))
        first_component = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, 0]
        halves = FeatureHalves.from_values(X)
        label_p_values.append(halves.test_labels(first_component > np.median(first_component)).p)
        dependence_p_values.append(halves.compute_dependence_p_value())
    assert_level(label_p_values)
    assert_level(dependence_p_values)


def test_split_half_test_holds_level_for_a_split_by_depth():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(60):
        is_deep = np.arange(160) % 2 == 0
        depth = np.where(is_deep, 5, 1) * rng.lognormal(0, 0.3, 160)
        counts = rng.poisson(np.outer(depth, rng.lognormal(-1, 1.3, 300)))
        halves = FeatureHalves.from_values(log_normalize(counts), is_compositional=True)
        p_values.append(halves.test_labels(is_deep).p)
    assert_level(p_values)


def test_split_half_test_holds_level_for_random_labels_on_structured_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 100)) + np.outer(rng.normal(size=60), rng.normal(size=100))
    halves = FeatureHalves.from_values(X)
    assert_level([halves.test_labels(rng.permutation(60) < 30).p for _ in range(300)])


def test_split_half_test_has_stated_power_at_the_conclusive_size():
    """The sides differ by 3 standard deviations in each half of 60 features."""
    rng, in_second = np.random.default_rng(0), np.arange(2 * MIN_CONCLUSIVE_SIZE) % 2 == 0
    shift = np.outer(in_second, np.full(60, 3 / np.sqrt(30)))
    p_values = [
        FeatureHalves.from_values(rng.normal(size=shift.shape) + shift).test_labels(in_second).p
        for _ in range(100)
    ]
    assert np.mean(np.array(p_values) <= 0.05) >= 0.8


def test_split_half_test_detects_a_type_that_also_has_more_counts():
    """Only one side has markers, so the difference is aligned with the library size."""
    means = np.full((190, 300), 0.5)
    means[:150, :30] *= 4
    X = log_normalize(np.random.default_rng(0).poisson(means))
    halves = FeatureHalves.from_values(X, is_compositional=True)
    assert halves.test_labels(np.arange(190) < 150).p < 1e-6


@pytest.mark.parametrize("noise", NOISE_GENERATORS)
@pytest.mark.parametrize("is_rotated", [False, True])
def test_structure_test_holds_level_on_independent_coordinates(noise, is_rotated):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(40):
        mixing = stats.ortho_group.rvs(4, random_state=rng) if is_rotated else np.eye(4)
        p_values.append(compute_structure_p_value(NOISE_GENERATORS[noise](rng, (400, 4)) @ mixing))
    assert_level(p_values)


def test_structure_test_detects_two_modes_and_a_curve():
    rng = np.random.default_rng(0)
    noise, t = rng.normal(size=(300, 5)), rng.uniform(-1, 1, 300)
    assert compute_structure_p_value(noise + 5 * np.outer(t > 0, np.eye(5)[0])) < 0.001
    assert (
        compute_structure_p_value(noise + np.pad(np.c_[9 * t, 9 * t**2], [(0, 0), (0, 3)])) < 0.001
    )


@pytest.mark.parametrize("n", [50, 300, 1000])
def test_dip_test_holds_level_on_uniform_data(n):
    assert_level(list(map(compute_dip_p_value, np.random.default_rng(n).random((400, n)))))


def test_coherence_test_separates_random_labels_from_concentric_rings():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 200)
    rings = np.c_[np.cos(angles), np.sin(angles)] * np.repeat([1, 3], 100)[:, None]
    rings[:100] -= rings[:100].mean(axis=0) - rings[100:].mean(axis=0)
    assert is_coherent_cluster(rings[:100], rings[100:])
    shuffles = (rng.permutation(rings) for _ in range(200))
    assert_level([1 - is_coherent_cluster(X[:50], X[50:]) for X in shuffles], alpha=0.01)
