import gzip
from dataclasses import replace

import pytest

from biocv import datasets
from biocv.core import InputError
from biocv.datasets import _fetch

CELLS_FILE = "pbmc3k_cells.tsv"


@pytest.fixture
def empty_cache(downloads, tmp_path, monkeypatch):
    monkeypatch.setenv("BIOCV_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    "name", [name for name in [*_fetch.SOURCES, *_fetch.CONVERSIONS] if not name.endswith(".rda")]
)
def test_fetch_file_downloads_same_bytes_as_local_file(data_dir, downloads, name):
    """The local copies of the converted tables were written by R."""
    path = _fetch.fetch_file(name)
    assert not path.is_relative_to(data_dir)
    assert path.read_bytes() == gzip.decompress((data_dir / f"{name}.gz").read_bytes())


def test_fetch_file_caches_downloads(empty_cache, mirror, monkeypatch):
    expected = [_fetch.fetch_file(name).read_bytes() for name in (CELLS_FILE, "funcat-2.1_scheme")]
    monkeypatch.setattr(_fetch, "HOST", f"{mirror}/gone")
    assert [
        _fetch.fetch_file(name).read_bytes() for name in (CELLS_FILE, "funcat-2.1_scheme")
    ] == expected


@pytest.mark.parametrize(
    ("path", "message"), [("data/pbmc_matrix_small.rda", "SHA256"), ("data/gone.rda", "404")]
)
def test_fetch_file_rejects_checksum_mismatch_and_missing_file(
    empty_cache, monkeypatch, path, message
):
    source = replace(_fetch.SOURCES["pbmc_meta.rda"], path=path)
    monkeypatch.setitem(_fetch.SOURCES, "pbmc_meta.rda", source)
    with pytest.raises(InputError, match=rf"{message}.*pbmc_meta\.rda.*BIOCV_DATA"):
        _fetch.fetch_file(CELLS_FILE)
    assert list(empty_cache.iterdir()) == []


def test_fetch_file_converts_local_r_files_without_download(data_dir, empty_cache, monkeypatch):
    monkeypatch.setenv("BIOCV_DATA", str(data_dir / "originals"))
    assert list(empty_cache.parent.iterdir()) == []
    assert [_fetch.fetch_file(CELLS_FILE)] == list(empty_cache.iterdir())


def test_yeast_promoters_explains_missing_local_file(downloads):
    with pytest.raises(InputError, match=r"R object sceUpstr.*BIOCV_DATA"):
        datasets.yeast_promoters()
