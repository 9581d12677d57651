"""`validate` on data with a ground truth.

Every expected value follows from the construction of the data, or from its published design. The
simulated scenarios are those of benchmarks/verdicts/known.py, with fewer seeds.
"""

import tracemalloc
from itertools import islice

import numpy as np
import pytest
from scipy.stats import zscore
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score, silhouette_score

import biocv as bcv
from benchmarks.verdicts import known, labelled_sets
from benchmarks.verdicts.shapes import SCENARIOS

validate = bcv.selection.validate


def make_blobs(n, k, d=10, seed=0):
    rng, truth = np.random.default_rng(seed), np.arange(n) % k
    return 3 * rng.normal(size=(k, d))[truth] + rng.normal(size=(n, d)), truth


@pytest.mark.parametrize("name", SCENARIOS)
def test_validate_recovers_simulated_populations(name):
    correct_seeds = (seed for seed in range(4) if known.is_verdict_correct(name, 500, seed))
    assert len(list(islice(correct_seeds, 3))) == 3


@pytest.mark.parametrize("seed", range(len(SCENARIOS)))
def test_validate_does_not_trust_random_labels(seed):
    assert known.are_random_labels_unsupported(300, seed)


@pytest.mark.parametrize("seed", range(2))
def test_validate_keeps_real_grades_beside_a_random_label(seed):
    assert known.is_one_random_label_unsupported(600, seed)


@pytest.mark.parametrize(
    "prepare", [labelled_sets.prepare_with_graph, labelled_sets.prepare_from_values]
)
@pytest.mark.parametrize("name", ["neg_a549", "neg_h1975", "neg_h838_10x", "neg_rnamix_technical"])
def test_validate_finds_one_population_in_negative_controls(data_dir, name, prepare):
    """Each data set is one cell line or one RNA pool by design (Tian et al. 2019)."""
    adata = prepare(
        labelled_sets.load_dataset(name)[0], labelled_sets.load_index().loc[name, "values"]
    )
    bcv.tl.validate(adata, markers=False)
    assert adata.obs["biocv_population"].nunique() == 1


def test_validate_detects_rare_population():
    """30 observations are shifted by 30 standard deviations from a single Gaussian."""
    X = np.random.default_rng(0).normal(size=(12_000, 10)).astype(np.float32)
    X[:30, 0] += 30
    result = validate(X, resolutions=[0.02, 0.1], n_replicates=3)
    assert result.structure == "clear"
    assert result.best_clusters[["size", "trusted"]].to_numpy().tolist() == [
        [11_970, True],
        [30, True],
    ]


def test_validate_keeps_rare_population_and_merges_spurious_split():
    """Each candidate merges the rare population or halves a Gaussian, so none is the truth."""
    X, truth = make_blobs(900, 3)
    X[:18:3, 0] += 40
    X[18:36:3, 0] += 40
    truth[:36:3] = 3
    coarse = np.where(truth == 3, 0, truth)
    fine = np.where((truth == 1) & (X[:, 1] > np.median(X[truth == 1, 1])), 4, truth)

    def cluster_incorrectly(subsample, k):
        rows = np.abs(subsample[:, None, 0] - X[:, 0]).argmin(axis=1)
        return (coarse if k < 5 else fine)[rows]

    result = validate(X, method=cluster_incorrectly, n_clusters=[3, 4, 5], n_replicates=3)
    assert result.best == "refined"
    assert adjusted_rand_score(result.labels, truth) == 1
    assert result.table.loc["refined", "silhouette"] == pytest.approx(silhouette_score(X, truth))
    assert result.best_clusters["trusted"].all()


def test_validate_merges_types_across_batches_and_keeps_batch_specific_type():
    """The batch effect is 12 standard deviations, so each type and batch is its own Gaussian."""
    X, truth = make_blobs(600, 3, 20)
    batch = (np.arange(600) >= 300).astype(int)
    X[batch == 1, 0] += 12
    X[:40], truth[:40] = np.random.default_rng(1).normal(9, size=(40, 20)), 3
    assert adjusted_rand_score(validate(X).labels, 2 * truth + batch) == 1
    assert adjusted_rand_score(validate(X, covariates={"batch": batch}).labels, truth) == 1


def test_validate_does_not_merge_different_types_across_batches():
    X, truth = make_blobs(600, 4, 30)
    assert adjusted_rand_score(validate(X, covariates={"batch": truth // 2}).labels, truth) == 1


def test_validate_rejects_density_gap_explained_by_depth():
    """The two modes are 6.4 standard deviations apart, and are Gaussian given log depth."""
    rng = np.random.default_rng(0)
    log_depth = np.repeat([6.0, 9.0], 200) + 0.4 * rng.normal(size=400)
    X = rng.normal(size=(400, 10)) + 4 * np.outer(log_depth, np.eye(10)[0])
    assert validate(X).structure == "clear"
    assert validate(X, covariates={"depth": np.exp(log_depth)}).structure == "none"


def test_validate_grades_slices_of_noise_unsupported_and_of_a_curve_gradient():
    """None has a density gap, and only the curve's coordinates depend on each other."""
    rng = np.random.default_rng(0)
    gaussian, uniform = rng.normal(size=3000), rng.uniform(-1, 1, 3000)
    for positions, curvature, grade in [
        (gaussian, 0, "unsupported"),
        (uniform, 0, "unsupported"),
        (uniform, 20, "gradient"),
    ]:
        X = rng.normal(size=(3000, 5))
        X[:, :2] += np.column_stack([30 * positions, curvature * positions**2])
        slices = np.argsort(np.argsort(positions)) // 600
        assert set(validate(X, labels=slices, n_replicates=0).best_clusters["grade"]) == {grade}


def test_validate_grades_are_robust_to_outliers_and_doublets():
    """The means are 12 standard deviations apart. A testable cluster has at least 4 members."""
    rng = np.random.default_rng(0)
    labels = np.repeat(["a", "b", "doublets", "outliers"], [600, 600, 25, 3])
    X = rng.normal(size=(len(labels), 5))
    X[labels == "b", 0] += 12
    X[labels == "doublets", 0] = np.linspace(2, 10, 25)
    grades = validate(X, labels=labels, n_replicates=0).best_clusters["grade"]
    assert grades[["a", "b", "outliers"]].tolist() == ["distinct", "distinct", "untested"]


def test_validate_does_not_pass_unmeasured_clusters():
    X, truth = make_blobs(90, 3)
    assert not validate(X, labels=truth, n_replicates=0).best_clusters["trusted"].any()
    assert set(validate(X, labels=np.arange(90)).best_clusters["grade"]) == {"untested"}


def test_validate_selects_true_partition_with_hundreds_of_clusters():
    X, truth = make_blobs(3010, 301, 20)
    assert validate(X, labels={"pairs": truth // 2, "true": truth}, n_replicates=1).best == "true"


def test_validate_memory_is_linear_in_cluster_count():
    """Doubling the cluster count at most doubles linear memory; the tolerance is 5%."""
    X, _ = make_blobs(8000, 4, 5)
    validate(X[:300], n_replicates=1)

    def measure_peak_bytes(cluster_count):
        tracemalloc.start()
        validate(X, labels=np.arange(8000) % cluster_count, n_replicates=1, n_jobs=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(4000) <= 2.1 * measure_peak_bytes(2000)


def test_validate_finds_number_of_wine_cultivars_for_every_seed():
    X, cultivars = load_wine(return_X_y=True)
    cluster_counts = {len(validate(zscore(X), rng=seed).best_clusters) for seed in range(5)}
    assert cluster_counts == {len(np.unique(cultivars))}


def test_validate_grades_wide_float32_like_float64(data_dir):
    """The two classes are ALL and AML, which differ in expression (Golub et al. 1999)."""
    adata, labels = labelled_sets.load_dataset("bulk_golub")
    result = [
        validate(adata.X.astype(dtype), labels=labels, n_replicates=0).boundaries
        for dtype in (np.float32, np.float64)
    ]
    assert result[0]["grade"].tolist() == result[1]["grade"].tolist()
    assert result[0]["supported"].tolist() == [True]
    assert result[0]["separation"][0] == pytest.approx(result[1]["separation"][0], rel=1e-3)


def test_validate_trusts_only_coexpressed_gene_modules():
    """Genes of one module correlate at about 0.8. Grey and permuted genes are independent."""
    rng = np.random.default_rng(0)
    modules = rng.normal(size=(3, 20))[np.arange(180) % 3] + 0.5 * rng.normal(size=(180, 20))
    X = zscore(np.vstack([modules, rng.normal(size=(200, 20))]), axis=1)
    labels = ["blue", "brown", "red"] * 60 + ["grey"] * 200
    clusters = validate(X, labels=labels, profiles=X).best_clusters
    assert clusters["trusted"].to_dict() == {
        "blue": True,
        "brown": True,
        "grey": False,
        "red": True,
    }
    assert clusters["merges_into"].isna().all()
    shuffled = rng.permuted(X, axis=1)
    assert validate(shuffled, profiles=shuffled, n_restarts=5).structure == "none"


def test_validate_infers_depth_from_scaled_values():
    """All cells share one expression profile, and differ only in sequencing depth."""
    adata, _ = SCENARIOS["Counts of uneven depth"].simulate(3000, 4)
    del adata.obs["total_counts"]
    result = bcv.tl.validate(adata)
    assert list(result.params["covariates"].values()) == ["depth"]
    assert len(result.best_clusters) == 1


def test_validate_detects_parallel_elongated_gaussians():
    """The means are 8 standard deviations apart along the short axis."""
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    X = np.column_stack([20 * rng.normal(size=600), rng.normal(size=600) + 8 * truth])
    assert validate(X).structure != "none"


def test_validate_returns_one_cluster_for_identical_observations():
    assert validate(np.ones((50, 4))).labels.nunique() == 1
