"""Each cause is planted in simulated counts, so the expected answer follows by construction."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from biocv.core import ExpressionMatrix
from biocv.diagnostics import CauseFinder, parse_covariates

N_GENES, DEPTH = 400, 1500
_rng = np.random.default_rng(0)
_baseline = _rng.lognormal(0, 1, N_GENES)
A, B, C, D = (
    profile / profile.sum()
    for profile in _baseline * np.where(_rng.random((4, N_GENES)) < 0.1, 12, 1)
)
TYPES = {"A": A * DEPTH, "B": B * DEPTH, "C": C * DEPTH}


def simulate_counts(means, extra_genes=None, n_cells=100):
    """Draw `n_cells` per cluster. `extra_genes` maps a symbol to its mean count per cluster."""
    rng, extra_genes = np.random.default_rng(1), extra_genes or {}
    blocks = []
    for name, mean in means.items():
        extra = [
            by_cluster.get(name, by_cluster.get("*", 0)) for by_cluster in extra_genes.values()
        ]
        rates = np.c_[np.resize(mean, (n_cells, N_GENES)), np.tile(extra, (n_cells, 1))]
        blocks.append(rng.poisson(rates * rng.lognormal(0, 0.2, (n_cells, 1))))
    genes = pd.Index([*(f"G{j}" for j in range(N_GENES)), *extra_genes])
    return np.vstack(blocks).astype(np.float32), genes


def create_finder(means, extra_genes=None, transform=sparse.csr_array, covariates=None, **options):
    X, genes = simulate_counts(means, extra_genes)
    clusters = dict(zip(means, np.eye(len(means), dtype=bool), strict=True))
    codes = np.repeat(np.arange(len(means)), 100)
    matrix = ExpressionMatrix(transform(X), genes)
    columns = parse_covariates(covariates, len(codes))
    return CauseFinder.from_leaves(codes, clusters, matrix, columns, **options)


def get_causes(finder):
    diagnoses = {name: finder.diagnose(leaves) for name, leaves in finder.clusters.items()}
    return {name: found.cause for name, found in diagnoses.items() if found}


def log_normalize(X):
    return np.log1p(X / X.sum(axis=1, keepdims=True) * 1e4)


@pytest.mark.parametrize("transform", [sparse.csr_array, log_normalize])
@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        pytest.param((A + B) * DEPTH, "doublets", id="doublets"),
        pytest.param(np.array([A + B, A + C, B + C]) * DEPTH, "doublets", id="three pairs"),
        pytest.param((A + B + C) * DEPTH / 15, "ambient", id="ambient"),
        pytest.param(A * DEPTH / 5, "low quality", id="shallow cells of one type"),
        pytest.param(np.array([A, B, C]) * DEPTH / 5, "low quality", id="shallow cells of all"),
        pytest.param((A + B) * DEPTH / 2, None, id="intermediate state"),
        pytest.param(D * DEPTH / 8, None, id="shallow type"),
        pytest.param(D * DEPTH * 2, None, id="deep type"),
    ],
)
def test_only_the_planted_cluster_gets_a_cause(mean, expected, transform):
    causes = get_causes(create_finder(TYPES | {"X": mean}, transform=transform))
    assert causes == ({"X": expected} if expected else {})


def test_doublet_evidence_names_both_sources():
    finder = create_finder(TYPES | {"X": (A + C) * DEPTH})
    evidence = finder.diagnose(finder.clusters["X"]).evidence
    assert "A and C" in evidence or "C and A" in evidence
    assert "2.0 cells" in evidence


def test_two_halves_of_a_doublet_cluster_do_not_explain_each_other():
    finder = create_finder(TYPES | dict.fromkeys("XY", (A + B) * DEPTH))
    assert get_causes(finder) == {"X": "doublets", "Y": "doublets"}


def test_doublets_inside_a_source_cluster_are_found():
    X, genes = simulate_counts(TYPES | {"X": (A + B) * DEPTH})
    a, b, c, x = np.eye(4, dtype=bool)
    finder = CauseFinder.from_leaves(
        np.repeat(np.arange(4), 100), {"A": a | x, "B": b, "C": c}, ExpressionMatrix(X, genes)
    )
    assert finder.diagnose(x, a, "A").cause == "doublets"
    assert finder.diagnose(a, x, "X") is None


def test_doublet_evidence_does_not_name_the_enclosing_cluster_as_a_source():
    X, genes = simulate_counts(TYPES | {"D": D * DEPTH, "X": (A + B) * DEPTH})
    a, b, c, d, x = np.eye(5, dtype=bool)
    clusters = {"cluster 0": a | d | x, "cluster 1": b, "cluster 2": c}
    finder = CauseFinder.from_leaves(
        np.repeat(np.arange(5), 100), clusters, ExpressionMatrix(X, genes)
    )
    evidence = finder.diagnose(x, d, "subcluster 0.1").evidence
    assert "sum of cluster 1 and the rest of cluster 0," in evidence


@pytest.mark.parametrize("depth", [DEPTH, DEPTH / 10])
def test_a_mixture_of_parts_of_its_own_cluster_is_neither_doublets_nor_ambient(depth):
    X, genes = simulate_counts(TYPES | {"X": (A + B) * depth})
    a, b, c, x = np.eye(4, dtype=bool)
    finder = CauseFinder.from_leaves(
        np.repeat(np.arange(4), 100), {"0": a | b | x, "1": c}, ExpressionMatrix(X, genes)
    )
    found = finder.diagnose(x, a, "0.0")
    assert (found and found.cause) == (None if depth == DEPTH else "low quality")


def test_one_type_at_two_depths_is_a_split_by_depth():
    finder = create_finder({"deep": A * DEPTH, "shallow": A * DEPTH / 4})
    assert get_causes(finder) == {"deep": "depth", "shallow": "depth"}


def test_bulk_samples_get_no_droplet_cause():
    means = {name: 1000 * mean for name, mean in (TYPES | {"X": (A + B) * DEPTH}).items()}
    assert get_causes(create_finder(means)) == {"X": "doublets"}
    assert get_causes(create_finder(means, are_cells=False)) == {}


@pytest.mark.parametrize("symbol", ["MT-CO1", "mt-Nd1"])
def test_mitochondrial_cells_are_low_quality_unless_they_have_markers(symbol):
    means = TYPES | {"dying": A * DEPTH * 0.9, "muscle": D * DEPTH}
    finder = create_finder(means, {symbol: {"*": 40, "dying": 900}})
    assert get_causes(finder) == {"dying": "low quality"}
    assert get_causes(create_finder(means, {symbol: {"*": 40, "muscle": 900}})) == {}


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        ("XIST", "sex"),
        ("Ddx3y Eif2s3y", "sex"),
        ("IGKV3-20", "receptor genes"),
        ("Trbv13-1", "receptor genes"),
        ("MKI67 TOP2A CDK1 UBE2C CENPF", "cell cycle"),
        ("Fos Jun Egr1 Hspa1a Atf3", "stress"),
        ("CD8A CD8B GZMK NKG7 CCL5", None),
    ],
)
def test_a_split_by_one_gene_set_gets_a_remark(symbols, expected):
    genes = {symbol: {"on": 15} for symbol in symbols.split()}
    finder = create_finder(TYPES | {"on": A * DEPTH}, genes)
    on, a, b = (finder.clusters[name] for name in ("on", "A", "B"))
    found = finder.diagnose(on, a, "A")
    assert (found and found.cause) == expected
    assert finder.diagnose(on, b, "B") is None  # a type with many other markers


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(np.repeat(["Singlet", "Doublet"], [220, 80])),
        pd.Series(np.arange(300) >= 220),
        pd.Series(np.repeat([0.05, 0.6], [200, 100])),
    ],
)
def test_a_doublet_callers_column_is_used(column):
    assert get_causes(create_finder(TYPES, covariates={"doublet": column})) == {"C": "doublets"}


def test_the_highest_of_low_doublet_scores_is_no_cause():
    scores = np.repeat([0.02, 0.08], [200, 100])
    assert get_causes(create_finder(TYPES, covariates={"doublet": scores})) == {}


def test_a_cluster_of_one_condition_gets_a_remark():
    condition = np.r_[np.resize(["control", "treated"], 200), ["treated"] * 100]
    finder = create_finder(TYPES, covariates={"condition": condition})
    assert get_causes(finder) == {"C": "condition"}


def test_unchecked_causes_are_listed():
    assert create_finder(TYPES, {"MT-CO1": {"*": 9}, "XIST": {"*": 1}}).list_unchecked() == []
    mitochondrial, programs = create_finder(TYPES).list_unchecked()
    assert "mitochondrial" in mitochondrial
    assert "Cell cycle" in programs
    scaled = create_finder(TYPES, transform=lambda X: (X - X.mean(0)) / (X.std(0) + 1))
    assert "Doublets" in scaled.list_unchecked()[0]
