import numpy as np
import pytest
from scipy import sparse, special, stats

from biocv import metrics
from biocv.core import InputError

N = 700  # so that clusters span several blocks of bits
LABELS = np.random.default_rng(0).choice(3, size=N, p=[0.8, 0.15, 0.05])


def make_sets(k, seed):
    rng = np.random.default_rng(seed)
    probability = np.where(LABELS[:, None] == np.arange(k) % 3, 0.7, 0.05)
    return (rng.random((N, k)) < probability).astype(int)


@pytest.mark.parametrize("first", [np.eye(3, dtype=int)[LABELS], make_sets(4, 1)])
def test_omega_matches_brute_force(first):
    second = make_sets(6, 2)
    x, y = ((m @ m.T)[np.triu_indices(N, 1)] for m in (first, second))
    expected_agreement = sum(np.mean(x == j) * np.mean(y == j) for j in range(7))
    expected = (np.mean(x == y) - expected_agreement) / (1 - expected_agreement)
    assert metrics.omega_index(first, second) == pytest.approx(expected)
    assert metrics.omega_index(second, first) == pytest.approx(expected)


def compute_conditional_entropies(a, b):
    """Return, per set of `a`, its entropy and its minimum conditional entropy given `b`."""
    rows = []
    for x in a.T:
        entropy, conditional = stats.entropy(np.bincount(x)), []
        for y in b.T:
            h = special.entr(np.bincount(2 * x + y, minlength=4) / N)
            if h[0] + h[3] >= h[1] + h[2]:
                conditional.append(h.sum() - stats.entropy(np.bincount(y)))
        rows.append((entropy, min(conditional, default=entropy)))
    return np.array(rows).T


def test_overlapping_nmi_equals_its_definitions():
    a, b = make_sets(4, 1), make_sets(6, 2)
    (hx, hxy), (hy, hyx) = compute_conditional_entropies(a, b), compute_conditional_entropies(b, a)
    mutual_information = (hx.sum() - hxy.sum() + hy.sum() - hyx.sum()) / 2
    assert metrics.overlapping_nmi(a, b) == pytest.approx(
        mutual_information / max(hx.sum(), hy.sum())
    )
    lfk = 1 - (np.mean(hxy / hx) + np.mean(hyx / hy)) / 2
    assert metrics.overlapping_nmi(a, b, variant="lfk") == pytest.approx(lfk)


@pytest.mark.parametrize("measure", [metrics.omega_index, metrics.overlapping_nmi])
def test_overlap_measure_is_symmetric_order_invariant_and_bounded(measure):
    a, b = make_sets(4, 1), make_sets(6, 2)
    variants = [(b, a), (a[:, ::-1], sparse.csr_array(b)), (a[::-1], b[::-1])]
    assert [measure(*pair) for pair in variants] == pytest.approx([measure(a, b)] * 3)
    assert 0 < measure(a, b) < measure(a, a) == pytest.approx(1)
    with pytest.raises(InputError, match="soft"):
        measure(a / 2, b)


@pytest.mark.parametrize("classes", [make_sets(5, 3), np.eye(4, dtype=int)[np.arange(N) % 4]])
def test_homogeneity_matches_brute_force(classes):
    labels, fractions = np.append(LABELS[:-1], 9), [0]  # a singleton scores 0
    for cluster in range(3):
        members = classes[(labels == cluster) & classes.any(axis=1)]
        fractions.append(np.mean((members @ members.T)[np.triu_indices(len(members), 1)] > 0))
    assert metrics.biological_homogeneity(labels, classes) == pytest.approx(np.mean(fractions))


def test_homogeneity_equals_clvalid():
    labels, classes = np.append(LABELS[:79], 3) + 1, make_sets(5, 3)[:80]
    expected = 0.6573886639676113  # clValid::BHI(labels, classes == 1), which Debian does not ship
    assert metrics.biological_homogeneity(labels, classes) == pytest.approx(expected)
