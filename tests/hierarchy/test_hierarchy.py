"""The hierarchy of `validate`, on counts whose lineages, types and batches are constructed."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from biocv.hierarchy import cut_hierarchy, list_leaves


def simulate_cells(n=900, batch_effect=0.0, seed=0):
    """Three lineages, each with two types that differ far less."""
    rng = np.random.default_rng(seed)
    types, batches = np.arange(n) % 6, np.arange(n) // 6 % 2

    def draw_effects(count, sd, fraction):
        return rng.normal(0, sd, (count, 400)) * (rng.random((count, 400)) < fraction)

    log_means = rng.normal(0, 1, 400) + draw_effects(3, 1.5, 0.3)[types // 2]
    log_means += draw_effects(6, 0.6, 0.2)[types] + draw_effects(2, batch_effect, 1)[batches]
    counts = rng.poisson(np.exp(log_means) * rng.lognormal(0, 0.3, (n, 1)))
    adata = AnnData(counts.astype(np.float32))
    bcv.pp.prepare(adata, axis="obs")
    return adata, types, batches


def validate(adata, **options):
    return bcv.tl.validate(adata, markers=False, n_replicates=3, out=None, **options)


@pytest.fixture(scope="module")
def cells():
    return simulate_cells()


@pytest.fixture(scope="module")
def lineage_result(cells):
    adata = cells[0].copy()
    adata.obs["lineage"] = pd.Categorical(np.array(["T", "B", "root"])[cells[1] // 2])
    return validate(adata, keys="lineage")


def test_validate_finds_types_below_given_lineages_and_nothing_finer(cells, lineage_result):
    assert adjusted_rand_score(lineage_result.objects["fine"], cells[1]) > 0.97
    assert list_leaves(lineage_result.hierarchy, "T") == ["T.0", "T.1"]
    assert lineage_result.hierarchy["trusted"].iloc[1:].all()


def test_hierarchy_children_partition_their_parent(lineage_result):
    hierarchy = lineage_result.hierarchy
    assert hierarchy.index.is_unique
    assert hierarchy["parent"].isna().tolist() == [True] + [False] * (len(hierarchy) - 1)
    child_sizes = hierarchy.groupby("parent")["size"].sum()
    assert child_sizes.to_dict() == hierarchy.loc[child_sizes.index, "size"].to_dict()
    leaf_sizes = lineage_result.objects["fine"].value_counts()
    assert leaf_sizes.to_dict() == hierarchy["size"].drop(child_sizes.index).to_dict()


def test_cut_hierarchy_gives_nested_cuts_that_include_the_label_columns(cells):
    result = validate(cells[0])
    leaves = result.objects["fine"].astype(str)
    cuts = [leaves.map(cut_hierarchy(result.hierarchy, k + 1)) for k in range(leaves.nunique())]
    assert [cut.nunique() for cut in cuts] == list(range(1, len(cuts) + 1))
    for coarse, fine in pairwise(cuts):
        assert coarse.groupby(fine).nunique().max() == 1
    for column in ("population", "cluster"):
        labels = result.objects[column]
        assert adjusted_rand_score(cuts[labels.nunique() - 1], labels) == 1
    with pytest.raises(bcv.InputError, match=f"at most {len(cuts)}"):
        cut_hierarchy(result.hierarchy, len(cuts) + 1)


def test_validate_assigns_observations_outside_the_local_sample(monkeypatch, cells):
    monkeypatch.setattr("biocv.hierarchy._growth.LOCAL_SAMPLE_SIZE", 120)
    adata = cells[0].copy()
    adata.obs["lineage"] = pd.Categorical(cells[1] // 2)
    assert adjusted_rand_score(validate(adata, keys="lineage").objects["fine"], cells[1]) > 0.95


def test_validate_never_splits_by_a_batch_that_the_integration_removed():
    """No column names the batch, so only the embedding says that it is to be ignored."""
    adata, types, batches = simulate_cells(batch_effect=0.25)
    X = adata.obsm.pop("X_pca")
    frame = pd.DataFrame(X)
    X = (
        X
        - frame.groupby([types, batches]).transform("mean")
        + frame.groupby(types).transform("mean")
    )
    integrated = AnnData(adata.X, obsm={"X_scVI": X.to_numpy()})
    leaves = validate(integrated, use="X_scVI").objects["fine"]
    assert adjusted_rand_score(leaves, types) > 0.95


def test_validate_grades_overclustering_of_one_type_unsupported(cells):
    """Leiden's pieces of one type are fitted to its noise, which a test of shape would trust."""
    adata, types = cells[0].copy(), cells[1]
    is_first = types == 0
    graph = adata.obsp["connectivities"][is_first][:, is_first]
    labels = types.astype(str).astype(object)
    labels[is_first] = [f"piece{code}" for code in bcv.cluster.leiden(graph, n_clusters=3)]
    adata.obs["labels"] = pd.Categorical(labels)
    clusters = validate(adata, keys="labels").best_clusters
    assert clusters["grade"].eq("unsupported").tolist() == [False] * 5 + [True] * 3


def test_boundary_agrees_with_validate_and_ignores_other_clusters(cells):
    adata = cells[0].copy()
    adata.obs["type"] = pd.Categorical(cells[1].astype(str))
    row = validate(adata, keys="type").boundaries.iloc[0]
    pair = row["cluster"], row["other"]
    for mask in (None, adata.obs["type"].isin(pair).to_numpy()):
        result = bcv.tl.boundary(adata, "type", *pair, mask=mask, markers=False, out=None)
        assert result.grade == row["grade"]
        assert np.log(result.p_difference) == pytest.approx(np.log(row["p_difference"]), rel=1e-3)


def test_validate_tests_smoothed_noise_on_its_counts_or_not_at_all():
    rng = np.random.default_rng(0)
    adata = AnnData(rng.poisson(rng.lognormal(-0.5, 1.2, 500), (400, 500)).astype(np.float32))
    bcv.pp.prepare(adata, axis="obs")
    weights = adata.obsp["connectivities"].toarray() + np.eye(400)
    imputed = AnnData(np.linalg.matrix_power(weights / weights.sum(axis=1)[:, None], 3) @ adata.X)
    bcv.pp.prepare(imputed, axis="obs")
    result = validate(imputed)
    assert (result.params["test"], set(result.hierarchy["grade"])) == ("none", {"untested"})
    imputed.layers["counts"] = adata.layers["counts"]
    result = validate(imputed)
    assert (result.params["test"], len(result.hierarchy)) == ("counts", 1)


def test_validate_leaves_a_diffusion_map_without_features_untested(cells):
    adata = AnnData(obs=cells[0].obs[[]], obsm={"X_diffmap": cells[0].obsm["X_pca"][:, :5]})
    assert set(validate(adata, use="X_diffmap").hierarchy["grade"]) == {"untested"}


@pytest.mark.parametrize("matrix", ["unrelated features", "components"])
def test_validate_uses_embedding_test_where_features_cannot_confirm(matrix):
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    embedding = rng.normal(size=(400, 60)) + 12 * np.outer(truth, np.eye(60)[0])
    if matrix == "components":
        U, singular_values, _ = np.linalg.svd(embedding - embedding.mean(axis=0), False)
        result = bcv.selection.validate(U * singular_values, n_replicates=3)
    else:
        features = rng.normal(size=(400, 200))
        result = bcv.selection.validate(embedding, features=features, n_replicates=3)
    assert result.params["test"] == "embedding"
    assert adjusted_rand_score(result.labels, truth) == 1
