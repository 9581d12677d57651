import numpy as np
import pytest
from scipy import stats

from biocv import metrics
from biocv.core import InputError
from biocv.metrics import adjust_benjamini_hochberg


def test_enrichment_matches_scipy():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=200)
    terms = rng.random((200, 9)) < np.where(labels[:, None] == np.arange(9), 0.4, 0.03)
    overlap = np.eye(4)[labels].T @ terms
    p = stats.hypergeom.sf(overlap - 1, 200, np.bincount(labels)[:, None], terms.sum(axis=0))
    fdr = stats.false_discovery_control(p.ravel()).reshape(p.shape)
    table = metrics.enrichment(labels, terms)
    indices = table["cluster"], table["term"]
    assert len(table) == np.count_nonzero(overlap) < overlap.size
    assert table["p_value"].to_numpy() == pytest.approx(p[indices], rel=1e-9, abs=0)
    assert table["fdr"].to_numpy() == pytest.approx(fdr[indices], rel=1e-9, abs=0)
    soft = metrics.enrichment(np.eye(4)[labels] * 0.6 + 0.1, terms)
    assert soft["p_value"].equals(table["p_value"])


def test_enrichment_log_p_does_not_underflow():
    labels = np.repeat([0, 1], 2000)
    expected = stats.hypergeom.logpmf(2000, 4000, 2000, 2000) / np.log(10)
    assert metrics.enrichment(labels, labels)["log10_p"].tolist() == pytest.approx([expected] * 2)


def test_enriched_terms_depend_on_the_background():
    reference = {"small": range(6), "half": range(20), "rest": range(20, 200)}
    enriched = metrics.enriched_terms([*range(8), 999], reference)
    assert enriched.to_sets() == {"small": set(range(6)), "half": set(range(8))}
    restricted = metrics.enriched_terms(range(8), reference, background=range(20))
    assert restricted.groups.tolist() == ["small"]
    with pytest.raises(InputError, match="No term is enriched"):
        metrics.enriched_terms(range(200), reference)
    with pytest.raises(InputError, match="No name in common"):
        metrics.enriched_terms(["x"], reference)


@pytest.mark.parametrize(("n_given", "n_tests"), [(1, 1), (50, 50), (50, 1000)])
def test_p_value_adjustment_matches_scipy(n_given, n_tests):
    p_values = (np.random.default_rng(0).random(n_given) ** 4).round(3)  # with ties and zeros
    padded = np.pad(p_values, (0, n_tests - n_given), constant_values=1)
    expected = stats.false_discovery_control(padded)[:n_given]
    np.testing.assert_allclose(adjust_benjamini_hochberg(p_values, n_tests), expected, rtol=1e-14)


def test_p_value_adjustment_keeps_tied_p_values_exact():
    assert adjust_benjamini_hochberg(np.full(3, 0.05), 3).tolist() == [0.05] * 3
