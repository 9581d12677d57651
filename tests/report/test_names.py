"""A report has no name of a cell, and no name that the AnnData has since replaced."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv
from biocv.cli import main

OPTIONS = {"method": "kmeans", "n_clusters": 2, "n_restarts": 2, "n_replicates": 0}


def make_counts(names):
    rng, types = np.random.default_rng(0), np.arange(len(names)) % 2
    counts = rng.poisson(rng.gamma(0.5, 1, (2, 120))[types]).astype(np.float32)
    obs = pd.DataFrame({"type": pd.Categorical(types.astype(str))}, names)
    return AnnData(counts, obs)


@pytest.mark.parametrize("axis", ["obs", "var"])
def test_report_names_no_cell(tmp_path, axis):
    adata = make_counts([f"secret{index}" for index in range(80)])
    adata.X[0] = 0  # `pp.prepare` removes it
    adata.obs.loc["secret1", "type"] = np.nan  # it does not match the reference
    bcv.pp.prepare(adata, axis=axis)
    result = bcv.tl.validate(
        adata, axis=axis, reference="type" if axis == "obs" else None, **OPTIONS
    )
    assert "secret0" in " ".join(result.params["preprocessing"])
    page = result.to_html(tmp_path / "report.html").read_text()
    assert "secret" not in page and "were removed because they have no counts." in page


@pytest.mark.parametrize("axis", ["obs", "var"])
def test_report_names_observations_without_zeros_only_if_declared_as_samples(tmp_path, axis):
    adata = make_counts([f"secret{index}" for index in range(80)])
    adata.X = np.log1p(adata.X) + np.random.default_rng(0).normal(0, 0.1, adata.shape)  # regressed
    page = bcv.tl.validate(adata, axis=axis, **OPTIONS).to_html(tmp_path / "a.html").read_text()
    assert "secret" not in page and "pass --bulk" in page
    adata.uns["biocv_objects"] = "samples"
    page = bcv.tl.validate(adata, axis=axis, **OPTIONS).to_html(tmp_path / "b.html").read_text()
    assert "secret79" in page


def test_bulk_flag_declares_samples(tmp_path):
    adata = make_counts([f"secret{index}" for index in range(80)])
    adata.write_h5ad(file := tmp_path / "samples.h5ad")
    assert (
        main(["validate", str(file), "--keys", "type", "--bulk", "-o", str(tmp_path / "out")]) == 0
    )
    assert "secret79" in (tmp_path / "out" / "report.html").read_text()


@pytest.fixture(scope="module")
def cohort():
    """Two subtypes, each from its own site, and one failed array."""
    rng, types = np.random.default_rng(0), np.arange(60) % 2
    X = 8 + rng.normal(0, 0.4, (60, 200)) + rng.normal(0, 0.4, (2, 200))[types]
    X += rng.normal(size=200)
    X[7] = 8 + rng.normal(size=200)
    obs = pd.DataFrame(
        {"batch": pd.Categorical([f"secret site {n}" for n in types])}, dtype="category"
    )
    adata = AnnData(X, obs.rename(index="secret{}".format))
    bcv.tl.validate(adata, clinical="batch", n_resamples=2, **OPTIONS)
    bcv.tl.validate(adata, axis="var", out="genes", **OPTIONS)
    return adata


def test_report_does_not_name_an_undeclared_outlier(cohort, tmp_path):
    page = bcv.tl.load(cohort).to_html(tmp_path / "report.html").read_text()
    assert "secret7" not in page and "One observation is an outlier sample" in page


def test_loaded_result_has_the_current_names(cohort, tmp_path):
    adata = cohort.copy()
    assert bcv.tl.load(adata).verdict["Caution"].startswith("secret7 is an outlier")
    adata.obs_names = [f"s{index}" for index in range(60)]
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["north", "south"])
    result = bcv.tl.load(adata)
    assert result.verdict["Caution"].startswith("s7 is an outlier")
    assert result.objects["cluster"].astype(str).equals(adata.obs["biocv"].dropna().astype(str))
    composition = result.composition.set_index("cluster")
    assert set(composition.loc[[adata.obs["biocv"].iloc[0]], "level"]) == {"north"}
    assert "secret" not in result.to_html(tmp_path / "report.html").read_text()
    assert bcv.tl.load(adata, "genes").eigengenes.index.tolist() == adata.obs_names.tolist()


def test_loaded_result_numbers_the_names_that_it_cannot_match(cohort, tmp_path):
    adata = cohort[:50].copy()
    assert bcv.tl.load(adata).objects.index[-1] == "secret59"  # a subset replaces no name
    adata.obs_names = [f"s{index}" for index in range(50)]
    del adata.obs["batch"]
    assert "secret" not in bcv.tl.load(adata).to_json(tmp_path / "verdict.json").read_text()
    assert (
        bcv.tl.load(adata).objects.index[0]
        == bcv.tl.load(adata, "genes").eigengenes.index[0]
        == "#1"
    )
