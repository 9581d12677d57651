"""Reading AnnData objects written by other software."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import kneighbors_graph

import biocv as bcv
from biocv.core import InputError

CELL_TYPES = np.arange(240) // 80


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    adata = anndata.AnnData(rng.normal(size=(240, 60)), {"kind": CELL_TYPES.astype(str)})
    adata.obsm["X_pca"] = rng.normal(size=(240, 8)) + 9 * np.eye(3, 8)[CELL_TYPES]
    return adata


def add_graph(adata, coordinates, **params):
    graph = kneighbors_graph(coordinates, 10, mode="distance")
    adata.obsp["distances"], adata.obsp["connectivities"] = graph, (graph + graph.T).sign()
    adata.uns["neighbors"] = {"params": params}
    return adata


@pytest.mark.parametrize("name", ["PCA", "pca", "X_PCA"])
def test_silhouette_finds_pca_under_standard_names_after_gene_subset(cells, name):
    components = cells.obsm[name] = cells.obsm.pop("X_pca")
    result = bcv.tl.silhouette(add_graph(cells, components)[:, :5].copy(), "kind")
    assert result.score == pytest.approx(silhouette_score(components, CELL_TYPES))


def test_validate_detects_graph_built_from_pca(cells):
    result = bcv.tl.validate(add_graph(cells, cells.obsm["X_pca"]), n_replicates=0)
    assert not result.params["graph_only"]
    assert "obsm.X_pca" in str(result)


def test_validate_keeps_graph_without_matching_embedding(cells):
    regions = np.arange(240) % 2
    coordinates = np.random.default_rng(1).normal(size=(240, 2)) + 50 * regions[:, None]
    result = bcv.tl.validate(add_graph(cells, coordinates), resolutions=[0.02], n_replicates=0)
    assert result.params["graph_only"]
    assert adjusted_rand_score(cells.obs["biocv_leiden_0.02"], regions) == 1


def test_validate_keeps_bbknn_graph():
    from_bbknn = anndata.read_h5ad(Path(__file__).parents[1] / "io/from_python/bbknn.h5ad")
    from_scanpy = from_bbknn.copy()
    del from_scanpy.uns["neighbors"]
    sc.pp.bbknn(from_scanpy, 6, batch="obs.run", use="obsm.X_pca", transformer="sklearn")
    for adata in (from_bbknn, from_scanpy):
        result = bcv.tl.validate(adata, resolutions=[0.1], n_replicates=0)
        assert result.params["graph_only"]
        sc.tl.leiden(adata, resolution=0.1, flavor="igraph", n_iterations=2)
        assert adjusted_rand_score(adata.obs["biocv_leiden_0.1"], adata.obs["leiden"]) == 1


def test_validate_accepts_graph_with_only_distances(cells):
    del add_graph(cells, cells.obsm["X_pca"]).obsp["connectivities"]
    bcv.tl.validate(cells)
    assert adjusted_rand_score(cells.obs["biocv"], CELL_TYPES) == 1


def test_silhouette_treats_r_integer_na_as_missing(cells):
    cells.obs["from_r"] = np.where(np.arange(240) % 7, CELL_TYPES, -(2**31)).astype(np.int32)
    is_labelled = np.arange(240) % 7 > 0
    expected = silhouette_score(cells.obsm["X_pca"][is_labelled], CELL_TYPES[is_labelled])
    assert bcv.tl.silhouette(cells, "from_r").score == pytest.approx(expected)


def test_prepare_normalises_fractional_counts():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.3, 8, 80) * rng.uniform(0.2, 2, (100, 1))) * 0.93
    adata = anndata.AnnData(counts.copy())
    bcv.pp.prepare(adata, axis="obs")
    totals = counts.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(adata.X, np.log1p(counts / totals * np.median(totals)), rtol=1e-5)


@pytest.mark.parametrize(
    ("data_format", "reference_format"), [("ENSG{:011}.4", "ENSG{:011}"), ("{}.0", "{}")]
)
def test_annotate_matches_versioned_and_float_gene_ids(data_format, reference_format):
    genes = pd.DataFrame({"module": list("aaabbb")}, [data_format.format(i) for i in range(11, 17)])
    sets = {
        "S": [reference_format.format(i) for i in (11, 12, 13)],
        "T": [reference_format.format(i) for i in (14, 15, 16)],
    }
    result = bcv.tl.annotate(anndata.AnnData(var=genes), "module", sets, n_permutations=9)
    assert result.enrichment.query("overlap == 3").set_index("cluster")["term"].to_dict() == {
        "a": "S",
        "b": "T",
    }


def test_compare_rejects_row_numbers_as_cell_names(cells):
    other = pd.Series(CELL_TYPES[::2], [str(row) for row in range(120)])
    with pytest.raises(InputError, match="named only 0, 1, 2"):
        bcv.tl.compare(cells, "kind", other)
