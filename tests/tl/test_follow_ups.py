"""A follow-up call takes its settings from the stored result, and compares labels as text."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv
from biocv.tl import _revalidate


@pytest.fixture
def adata():
    """Three types that differ only in `X_latent`, validated there without the first 30 cells."""
    rng, types = np.random.default_rng(0), np.arange(210) % 3
    obs = pd.DataFrame({"type": types.astype(str), "run": np.arange(210) % 2}).rename(index=str)
    latent = rng.normal(size=(210, 6)) + 12 * np.eye(6)[types]
    adata = AnnData(obs=obs, obsm={"X_pca": rng.normal(size=(210, 6)), "X_latent": latent})
    settings = {"mask": np.arange(210) >= 30, "covariates": {"batch": "run"}, "alpha": 0.01}
    bcv.tl.validate(adata, keys="type", use="X_latent", n_replicates=2, **settings)
    return adata


@pytest.mark.parametrize("key", ["type", "biocv", "biocv_population"])
def test_merge_and_boundary_use_the_validated_settings(adata, key):
    assert bcv.tl.merge(adata, key, out="merged").merged == {}
    boundary = bcv.tl.boundary(adata, key, "0", "1")
    assert (boundary.grade, boundary.sizes) == ("distinct", [60, 60])
    assert boundary.params["alpha"] == 0.01


def test_derived_column_inherits_settings(adata):
    bcv.tl.merge(adata, "type", [["0", "1"]], out="coarse")
    checked = bcv.tl.validate(adata, keys="coarse", n_replicates=2, out="checked")
    split = bcv.tl.subcluster(adata, "coarse", "0+1", out="fine")
    for params in (checked.params, split.validation.params):
        assert (params["use"], params["alpha"]) == ("obsm.X_latent", 0.01)
        assert params["covariates"] == {"run": "batch"}
    assert len(checked.objects) == 180
    assert split.split == {"0+1": ["0+1.0", "0+1.1"]}


def test_explicit_arguments_override_the_stored_settings(adata):
    assert bcv.tl.boundary(adata, "type", "0", "1", use="X_pca").grade == "unsupported"
    assert (
        bcv.tl.boundary(adata, "type", "0", "1", metric="cosine").params["use"] == "obsm.X_latent"
    )
    again = bcv.tl.validate(adata, keys="type", n_replicates=0)
    assert len(again.objects) == 210 and "the labels fit obsm.X_latent" in again.notes[0]


def test_boundary_ignores_a_stored_mask_that_excludes_a_side(adata):
    bcv.tl.validate(adata, keys="type", mask=adata.obs["type"] != "2", n_replicates=0)
    assert bcv.tl.boundary(adata, "type", "0", "2").sizes == [70, 70]


def test_refused_revalidation_changes_nothing(adata, unchanged, monkeypatch):
    assert_unchanged = unchanged(adata)
    monkeypatch.setattr(_revalidate, "_run_harmony", lambda *_: adata.obsm["X_latent"])
    with pytest.raises(bcv.InputError, match="no stored validation"):
        bcv.tl.revalidate(adata, "run")
    with pytest.raises(bcv.InputError, match="already has 'run'"):
        bcv.tl.revalidate(adata, integrate=True, out="run")
    assert_unchanged()


def test_only_a_float_column_matches_integers(adata):
    adata.obs["number"] = adata.obs["type"].astype(float)
    adata.obs["text"] = adata.obs["number"].astype(str)
    assert bcv.tl.merge(adata, "number", [[0, 1]], out="a").merged == {"0.0+1.0": ["0.0", "1.0"]}
    with pytest.raises(bcv.InputError, match="has no cluster '0', '1'"):
        bcv.tl.merge(adata, "text", [[0, 1]], out="b")


def test_follow_up_rejects_a_deleted_embedding(adata):
    bcv.tl.validate(adata, keys="run", n_replicates=0, out="default")
    del adata.obsm[bcv.tl.load(adata, "default").params["use"].removeprefix("obsm.")]
    with pytest.raises(bcv.InputError, match="no longer has"):
        bcv.tl.boundary(adata, "run", 0, 1)
