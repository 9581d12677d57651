"""`tl.boundary`, and `tl.validate` on edited columns and subsetted graphs."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData

import biocv as bcv
from benchmarks.verdicts import boundary as rates


@pytest.fixture(scope="module")
def pbmc(data_dir):
    adata = bcv.datasets.pbmc3k()
    bcv.pp.prepare(adata, axis="obs")
    return adata, bcv.tl.validate(adata, keys="classified", out=None)


def test_boundary_grades_known_pbmc_cell_types(pbmc):
    adata, _ = pbmc
    t_cells = ["Naive CD4 T", "Memory CD4 T", "CD8 T"]
    boundary = bcv.tl.boundary(adata, "classified", "B", t_cells)
    assert boundary.grade == "distinct" and boundary.sizes == [344, 1451]
    assert {"CD79A", "MS4A1"} <= set(boundary.markers.query("higher_in == 'B'")["gene"].head(10))
    assert bcv.tl.boundary(adata, "classified", *t_cells[:2]).grade == "gradient"
    assert bcv.pl.boundary(adata).get_title("left").startswith("Gradient: gap p = 1")


def test_boundary_matches_validate_on_each_pair(pbmc):
    adata, result = pbmc
    for row in result.boundaries.head(8).itertuples():
        boundary = bcv.tl.boundary(adata, "classified", row.cluster, row.other, markers=False)
        for name in ("grade", "p_gap", "p_difference", "separation"):
            assert getattr(boundary, name) == pytest.approx(getattr(row, name))


def test_validate_does_not_merge_unstable_cluster_with_supported_boundary(pbmc):
    clusters = pbmc[1].best_clusters
    assert not clusters["trusted"].all() and clusters["merges_into"].isna().all()


def test_relabelling_t_cells_does_not_change_other_grades(pbmc):
    adata, before = pbmc[0].copy(), pbmc[1].best_clusters
    adata.obs["merged"] = adata.obs["classified"].astype(str).str.replace(r".* T$", "T", regex=True)
    after = bcv.tl.validate(adata, keys="merged").best_clusters
    others = ["B", "CD14+ Mono", "FCGR3A+ Mono", "DC"]
    for column in ("grade", "trusted"):
        assert after.loc[others, column].tolist() == before.loc[others, column].tolist()


def test_grades_are_invariant_to_seed_row_order_and_dtype(pbmc):
    adata = pbmc[0][np.random.default_rng(0).permutation(2638)].copy()
    adata.obsm["X_pca"] = adata.obsm["X_pca"].astype(float)
    permuted = bcv.tl.validate(adata, keys="classified", n_replicates=0, rng=7).boundaries
    columns = ["cluster", "other", "grade", "p_gap", "p_difference"]
    pd.testing.assert_frame_equal(permuted[columns], pbmc[1].boundaries[columns])


@pytest.mark.parametrize("method", ["leiden", "kmeans"])
def test_boundary_controls_false_positives_and_detects_two_gaussians(method):
    nulls = [(name, seed) for name in ("Round Gaussian", "Long Gaussian") for seed in range(20)]
    assert sum(any(rates.run_null_trial(name, method, 300, seed)) for name, seed in nulls) <= 4
    assert all(all(rates.run_two_gaussian_trial(6, method, 300, seed)) for seed in range(4))


def test_boundary_grade_depends_on_alpha():
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[:100] += 3 / np.sqrt(2)
    adata = AnnData(x, obs=pd.DataFrame({"side": np.arange(200) // 100}).rename(index=str))
    boundary = bcv.tl.boundary(adata, "side", 0, 1)
    assert boundary.grade == "gradient"
    strict_boundary = bcv.tl.boundary(adata, "side", 0, 1, alpha=1e-30)
    assert strict_boundary.grade == "unsupported"


def test_boundary_leaves_overlap_along_one_coordinate_untested():
    """No other coordinate can confirm it, and 200 observations cannot tell it from flat noise."""
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[:100, 0] += 3
    adata = AnnData(x, obs=pd.DataFrame({"side": (x[:, 0] > 1.5).astype(int)}).rename(index=str))
    assert bcv.tl.boundary(adata, "side", 0, 1).grade == "untested"


def test_boundary_reports_too_few_observations():
    X = np.random.default_rng(0).normal(size=(6, 30)) + 9 * (np.arange(6) % 2)[:, None]
    adata = AnnData(X, obs=pd.DataFrame({"group": list("ababab")}).rename(index=str))
    assert "too few" in bcv.tl.boundary(adata, "group", "a", "b").sentence
    assert bcv.tl.validate(adata).verdict["Structure"].startswith("Too few to tell")
    genes = bcv.tl.validate(adata[:3].copy(), axis="var", n_clusters=[2, 3])
    assert "six samples" in genes.verdict["Structure"]


@pytest.mark.parametrize(
    ("sides", "options", "message"),
    [
        (("01", "B"), {}, "has no cluster 'B'"),
        (("01", ["01", "<b>"]), {}, "in both `a` and `b`"),
        (("01", []), {}, "empty"),
        (("01", "<b>"), {"alpha": 5}, "`alpha` is 5"),
    ],
)
def test_boundary_rejects_invalid_input_without_writing(
    make_cells, unchanged, sides, options, message
):
    adata = make_cells()
    assert_unchanged = unchanged(adata)
    with pytest.raises(bcv.InputError, match=message):
        bcv.tl.boundary(adata, "type", *sides, **options)
    assert_unchanged()


def test_validate_trusts_manually_merged_leiden_column(make_cells):
    adata = make_cells(600, n_pcs=12)
    adata.obs["leiden"], adata.uns["leiden"] = adata.obs["type"], {"params": {"resolution": 3}}
    assert bcv.tl.validate(adata, keys="leiden").best_clusters["trusted"].all()


@pytest.mark.parametrize("fraction", [0.12, 0.8])
def test_validate_rebuilds_graph_for_random_subset_only(make_cells, fraction):
    adata = make_cells(900)
    sc.pp.neighbors(adata)
    result = bcv.tl.validate(adata[np.random.default_rng(0).random(900) < fraction].copy())
    assert "subset" in result.verdict["Caution"] and "rebuilt" in result.verdict["Caution"]
    assert result.best_clusters["trusted"].tolist() == [True] * 3
    assert bcv.tl.validate(adata[adata.obs["type"] != "01"].copy()).params["graph"] == "scanpy"
