"""The choice of the matrix, embedding, map and graph in objects as other tools leave them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import silhouette_score
from sklearn.neighbors import kneighbors_graph

import biocv as bcv
from biocv.core import InputError

CELL_TYPES = np.arange(180) % 3
EMBEDDING = np.random.default_rng(0).normal(size=(180, 20)) + 9 * np.eye(3, 20, 1)[CELL_TYPES]
UNCORRECTED = EMBEDDING + 12 * np.eye(2, 20, 5)[np.arange(180) % 2]


def make_cells(**embeddings):
    obs = pd.DataFrame({"type": CELL_TYPES.astype(str)}).rename(index=str)
    return AnnData(obs=obs, obsm=embeddings)


def add_graph(adata, coordinates, key="neighbors", **params):
    graph = kneighbors_graph(coordinates, 10)
    adata.obsp[f"{key}_connectivities"] = (graph + graph.T).sign()
    adata.uns[key] = {"connectivities_key": f"{key}_connectivities", "params": params}


def assert_default_space(adata, expected, **options):
    result = bcv.tl.silhouette(adata, "type", out=None, **options)
    assert result.score == pytest.approx(silhouette_score(expected, CELL_TYPES))
    return result


@pytest.mark.parametrize("name", ["data", "logcounts", "anything"])
def test_layer_stands_in_for_missing_x(name):
    adata = AnnData(None, make_cells().obs, pd.DataFrame(index=[*map(str, range(20))]))
    adata.layers[name] = EMBEDDING
    assert_default_space(adata, EMBEDDING)
    assert bcv.tl.markers(adata, "type").groupby("cluster")["gene"].first().tolist() == [*"123"]


def test_unknown_layers_without_x_are_named():
    adata = AnnData(None, make_cells().obs, layers={"a": EMBEDDING, "b": EMBEDDING})
    with pytest.raises(InputError, match="'a', 'b'"):
        bcv.pp.prepare(adata, axis="obs")


@pytest.mark.parametrize("name", ["X_spectral", "X_lsi", "X_scVI", "HARMONY"])
def test_only_embedding_is_used(name):
    assert_default_space(make_cells(**{name: EMBEDDING, "X_umap": EMBEDDING[:, 8:10]}), EMBEDDING)


@pytest.mark.parametrize("has_graphs", [False, True])
def test_labels_select_among_embeddings(has_graphs):
    adata = make_cells(X_pca=UNCORRECTED, pca_harmony=EMBEDDING)
    if has_graphs:
        add_graph(adata, UNCORRECTED, method="umap")
        add_graph(adata, EMBEDDING, "harmony", use_rep="pca_harmony")
    assert "obsm.pca_harmony" in assert_default_space(adata, EMBEDDING).notes[0]
    assert_default_space(adata, UNCORRECTED, use="X_pca")


def test_several_embeddings_without_labels_or_pca_are_named():
    with pytest.raises(InputError, match=r"'obsm\.X_scVI', 'obsm\.X_lsi'"):
        bcv.tl.validate(make_cells(X_scVI=EMBEDDING, X_lsi=UNCORRECTED))


@pytest.mark.parametrize(("name", "columns"), [("pca", slice(0, 13)), ("X_lsi", slice(1, 9))])
def test_unrecorded_components_are_inferred_from_shared_neighbors(name, columns):
    adata = make_cells(**{name: EMBEDDING})
    neighbors = kneighbors_graph(EMBEDDING[:, columns], 15, include_self=True)
    jaccard = (shared := (neighbors @ neighbors.T).toarray()) / (30 - shared)
    adata.obsp["RNA_snn"] = sparse.csr_matrix(jaccard * (jaccard > 1 / 15))
    assert_default_space(adata, EMBEDDING[:, columns])


def test_use_selects_range_of_columns():
    assert_default_space(make_cells(X_lsi=EMBEDDING), EMBEDDING[:, 1:7], use="X_lsi[1:7]")


@pytest.mark.parametrize("metric", [None, "minkowski", np.array(["euclidean"])])
def test_graph_settings_may_be_vectors_or_name_another_metric(metric):
    adata = make_cells(X_pca=UNCORRECTED, X_other=EMBEDDING)
    params = {"use_rep": np.array(["X_other"]), "n_pcs": np.array([6.0]), "metric": metric}
    add_graph(adata, EMBEDDING[:, :6], **params)
    adata.uns["neighbors"]["connectivities_key"] = np.array(["neighbors_connectivities"])
    assert_default_space(adata, EMBEDDING[:, :6])


def test_validate_handles_nan_rows_whole_floats_and_bioconductor_names():
    is_sketched = np.arange(180) < 120
    embedding = np.where(is_sketched[:, None], EMBEDDING, np.nan)
    adata = make_cells(PCA=embedding, UMAP=embedding[:, 1:3])
    result = bcv.tl.validate(adata, keys="type", n_replicates=3.0, rng=1.0)
    assert result.best_clusters["trusted"].tolist() == [True] * 3
    assert result.params["embedding"] == "UMAP"
    np.testing.assert_allclose(result.objects[["x", "y"]], EMBEDDING[:120, 1:3], rtol=1e-6)
    assert str(bcv.tl.boundary(adata, "type", 0.0, 1.0, out=None)) == str(
        bcv.tl.boundary(adata, "type", "0", "1", out=None)
    )


def test_robustness_reads_sparse_embedding():
    adata = make_cells(X_pca=sparse.csr_matrix(EMBEDDING))
    assert bcv.tl.robustness(adata, "type", n_pcs=[10], n_jobs=1).clusters["robust"].all()


def test_mudata_without_embedding_is_named():
    import mudata

    with warnings.catch_warnings(action="ignore"):
        container = mudata.MuData({"rna": AnnData(EMBEDDING)})
    with pytest.raises(InputError, match="MuData"):
        bcv.tl.validate(container)
