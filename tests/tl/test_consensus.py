"""`tl.consensus`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari

import biocv as bcv
from biocv.core import InputError

KEYS = ["a", "b", "c"]


@pytest.fixture
def labelled():
    labels = {"a": list("111222"), "b": ["NK/T"] * 2 + ["01"] * 2 + ["NA"] * 2, "c": list("yyyyxx")}
    obs = pd.DataFrame(labels, list("uvwxyz"))
    return ad.AnnData(obs=obs.apply(lambda column: pd.Categorical(column, column.unique())))


def test_consensus_writes_labels_confidence_and_memberships(labelled):
    result = bcv.tl.consensus(labelled, KEYS, method="majority")
    assert labelled.obs["biocv_consensus"].cat.codes.tolist() == [0, 0, 0, -1, 1, 1]
    assert labelled.obs["biocv_consensus_tied"].tolist() == [False] * 3 + [True] + [False] * 2
    confidence = [1, 1, 2 / 3, 1 / 3, 1, 1]
    np.testing.assert_allclose(labelled.obs["biocv_consensus_confidence"], confidence)
    np.testing.assert_allclose(labelled.obsm["biocv_consensus_memberships"].max(axis=1), confidence)
    np.testing.assert_allclose(result.clusters["consensus"], [7 / 9, 1])
    assigned = labelled.obs.dropna()
    expected = [ari(assigned[key], assigned["biocv_consensus"]) for key in KEYS]
    np.testing.assert_allclose(result.partitions["adjusted_rand"], expected)
    assert "puts 5 of 6 cells in 2 clusters" in repr(result)


def test_consensus_allows_unassigned_observations(labelled):
    labelled.obs["d"] = list("121212")
    result = bcv.tl.consensus(labelled, ["a", "d"], method="majority", mask=np.arange(6) < 4)
    assert result.clusters["size"].sum() == 3
    labelled.obs["e"] = list("123123")
    result = bcv.tl.consensus(labelled, [*KEYS, "d", "e"], method="majority", threshold=0.99)
    assert labelled.obs["biocv_consensus"].count() == result.clusters["size"].sum() <= 1


def test_consensus_on_var_equals_transposed_obs(labelled):
    genes = labelled.T.copy()
    bcv.tl.consensus(labelled, KEYS)
    bcv.tl.consensus(genes, KEYS)
    pd.testing.assert_frame_equal(labelled.obs, genes.var)
    key = "biocv_consensus_memberships"
    np.testing.assert_array_equal(labelled.obsm[key], genes.varm[key])


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_consensus_round_trips_through_file(labelled, tmp_path, kind):
    result = bcv.tl.consensus(labelled, KEYS, mask=np.arange(6) > 0)
    getattr(labelled, f"write_{kind}")(tmp_path / f"saved.{kind}")
    reloaded = getattr(ad, f"read_{kind}")(tmp_path / f"saved.{kind}")
    loaded = bcv.tl.load(reloaded, "biocv_consensus")
    assert repr(loaded) == repr(result)
    np.testing.assert_array_equal(loaded.matrix, result.matrix)
    assert np.isnan(reloaded.obsm["biocv_consensus_memberships"][0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "a"}, "already has"),
        ({"k": 3}, "omit 'k'"),
        ({"n_clusters": range(3)}, "as `k`"),
        ({"n_clusters": 6}, "expected at most"),
    ],
)
def test_consensus_rejects_invalid_input_without_writing(labelled, options, message):
    before = labelled.obs.copy()
    with pytest.raises(InputError, match=message):
        bcv.tl.consensus(labelled, KEYS, **options)
    pd.testing.assert_frame_equal(labelled.obs, before)
    assert not labelled.uns


def test_consensus_generates_leiden_ensemble_on_stored_graph():
    adata = bcv.datasets.gaussian_8dik(5, cluster_size=50, rng=2)
    bcv.tl.consensus(adata, n_partitions=5)
    assert ari(adata.obs["biocv_consensus"], adata.obs["truth"]) == 1
    halves = np.arange(250) % 2
    adata.obsp["connectivities"] = sparse.csr_matrix(1.0 * (halves[:, None] == halves))
    adata.uns["neighbors"] = {"connectivities_key": "connectivities", "params": {"bbknn": {}}}
    result = bcv.tl.consensus(adata, resolutions=0.5, n_partitions=3)
    assert ari(result.labels, halves) == 1
    assert result.params["clusterer"] == "leiden"


def test_consensus_memberships_of_genes_are_accepted_by_compare():
    genes = bcv.datasets.gaussian_8dik(4, cluster_size=50, sd=0.03, rng=2).T.copy()
    result = bcv.tl.consensus(genes, axis="var", n_clusters=4)
    assert set(result.partitions["n_clusters"]) == set(range(2, 7))
    assert ari(result.labels, genes.var["truth"]) == 1
    table = bcv.tl.compare(genes, "biocv_consensus_memberships", "truth", n_permutations=19)
    soft = bcv.metrics.mallows(genes.varm["biocv_consensus_memberships"], genes.var["truth"].values)
    assert table.loc["mallows", "value"] == pytest.approx(soft.distance)
    assert table.loc["mallows", "z"] < -3
