import subprocess

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import biocv as bcv
import r_bridge
from biocv.core import InputError
from biocv.crosscheck import _export as export

pytestmark = pytest.mark.needs_r

LEVELS = ["细胞", "NK/T", "NA", '"); stop("']
KEYS = ["NK/T or not", "half"]


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=90)
    adata = AnnData(rng.normal(size=(90, 5)) + 3 * rng.normal(size=(4, 5))[truth])
    adata.obs[KEYS[0]] = pd.Categorical.from_codes(truth, LEVELS)
    adata.obs[KEYS[1]] = pd.Categorical.from_codes(np.r_[-1, truth[1:] // 2], ["01", "1"])
    adata.obsm["other"] = rng.normal(size=(90, 3))
    return adata


def run_rscript(script):
    executable = r_bridge.run("function() file.path(R.home('bin'), 'Rscript')").item()
    return subprocess.run([executable, script], capture_output=True, text=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine", "mask": np.arange(90) % 9 != 1},
        {"use": {"X": 1, "other": 2}, "metric": ["manhattan", "correlation"]},
    ],
)
def test_export_r_script_recomputes_indices(adata, tmp_path, options):
    bcv.tl.validate(adata, keys=KEYS, **options)
    process = run_rscript(bcv.tl.export_r(adata, tmp_path / "for r"))
    assert process.returncode == 0, process.stdout + process.stderr
    assert "silhouette" in process.stdout
    n_agreeing, _, n_total = process.stdout.splitlines()[-1].split()[:3]
    assert n_agreeing == n_total


def test_export_r_writes_factors_and_script_detects_modified_value(adata, tmp_path):
    result = bcv.tl.validate(adata, keys=KEYS)
    script, rds = bcv.tl.export_r(adata, tmp_path), str(tmp_path / "validation.rds")
    saved = r_bridge.run("readRDS", rds)
    assert all(isinstance(table, pd.DataFrame) for table in saved.values())
    pd.testing.assert_frame_equal(saved["labels"], adata.obs[KEYS], check_index_type=False)
    assert saved["indices"].query("recommended").index.tolist() == [result.best]
    saved["checks"].loc[saved["checks"]["index"] == "silhouette", "biocv"] += 1e-7
    r_bridge.run("saveRDS", saved, rds)
    assert "disagree" in run_rscript(script).stderr


def test_export_r_subsamples_above_size_limit(adata, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MAX_SILHOUETTE_SIZE", 40)
    genes = adata.T.copy()
    bcv.tl.validate(genes, axis="var", n_clusters=[2, 3], out="modules")
    process = run_rscript(bcv.tl.export_r(genes, tmp_path, key="modules"))
    assert process.returncode == 0, process.stdout + process.stderr
    assert "silhouette_of_subsample" in process.stdout


def test_export_r_writes_nothing_without_validation(adata, tmp_path):
    with pytest.raises(InputError, match="no biocv result"):
        bcv.tl.export_r(adata, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_export_rejects_duplicate_names(make_cells, tmp_path):
    adata = make_cells(60)
    adata.obs_names = ["a", "b"] * 30
    bcv.tl.validate(adata, keys="type", n_replicates=0)
    with pytest.raises(bcv.InputError, match="obs_names_make_unique"):
        bcv.tl.export_r(adata, tmp_path / "out")
    assert not (tmp_path / "out").exists()
