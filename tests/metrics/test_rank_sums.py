import numpy as np
from scipy import sparse, stats

from biocv.metrics import RankTest, compute_auc


def test_rank_test_matches_scipy_with_ties_zeros_and_negative_values():
    rng = np.random.default_rng(0)
    X, codes = rng.integers(-1, 4, (60, 12)) * (rng.random((60, 12)) < 0.6), np.arange(60) % 3
    test = RankTest.from_matrix(sparse.csr_array(X.astype(np.float32)), codes.astype(np.int32))
    for group in range(3):
        expected = stats.mannwhitneyu(X[codes == group], X[codes != group], use_continuity=False)
        np.testing.assert_allclose(test.auc[group], expected.statistic / (20 * 40))
        by_gene = [compute_auc(gene[codes == group], gene[codes != group]) for gene in X.T]
        np.testing.assert_allclose(by_gene, expected.statistic / (20 * 40))
        np.testing.assert_allclose(2 * stats.norm.sf(np.abs(test.z[group])), expected.pvalue)
