"""`tl.som`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    X = rng.poisson(2, (8, 90)).astype(float)
    return ad.AnnData(X, varm={"motifs": rng.poisson(0.5, (90, 6))})


def test_som_on_two_data_types_matches_array_api(adata):
    metric = ["euclidean", "jaccard"]
    result = bcv.tl.som(adata, axis="var", n_clusters=4, use={None: 7, "motifs": 3}, metric=metric)
    profiles = (adata.X - adata.X.mean(axis=0)) / adata.X.std(axis=0, ddof=1)
    fit = bcv.cluster.som([profiles.T, adata.varm["motifs"]], 4, metric=metric, weights=[7, 3])
    assert adata.var["biocv_som"].astype(int).tolist() == fit.labels.tolist()
    assert result.units["size"].tolist() == np.bincount(fit.labels).tolist()
    assert result.data_types.iloc[1].tolist() == ["varm.motifs", "jaccard", 0.3, 8, 14]
    assert result.prototypes[:, 8:] == pytest.approx(fit.prototypes[1])


def test_som_on_obs_equals_transposed_sparse_var(adata):
    cells = adata.T.copy()
    adata.X = sparse.csr_matrix(adata.X)
    genes = bcv.tl.som(adata, axis="var", use="X", grid=(2, 3))
    assert genes.labels.tolist() == bcv.tl.som(cells, grid=(2, 3)).labels.tolist()


def test_som_reports_excluded_genes_and_empty_units(adata):
    adata.X[:, 0] = 1
    result = bcv.tl.som(adata, axis="var", mask=np.arange(90) < 5)
    assert adata.var["biocv_som"].notna().tolist() == [0 < i < 5 for i in range(90)]
    assert adata.var["biocv_som"].dropna().astype(int).tolist() == result.labels[1:5].tolist()
    assert "1 genes were left out" in result.notes[0]
    assert "of the 9 units are empty" in result.notes[1]


def test_som_round_trips_through_h5ad_and_records_seed(adata, tmp_path):
    result = bcv.tl.som(adata, axis="var", rng=None)
    adata.write_h5ad(tmp_path / "a.h5ad")
    loaded = bcv.tl.load(ad.read_h5ad(tmp_path / "a.h5ad"), "biocv_som")
    pd.testing.assert_frame_equal(loaded.units, result.units)
    assert repr(loaded) == repr(result)
    rerun = bcv.tl.som(adata, axis="var", rng=loaded.params["rng"], out=None)
    assert (rerun.prototypes == loaded.prototypes).all()


def test_som_does_not_overwrite_user_column(adata):
    adata.obs["biocv_som"] = "mine"
    with pytest.warns(UserWarning, match="already has"):
        bcv.tl.som(adata)
    assert set(adata.obs["biocv_som"]) == {"mine"} and list(adata.uns) == ["biocv_som_2"]
