"""Small data sets, and a loopback HTTP server that mocks the hosts of the downloadable ones."""

import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from biocv.core import as_space, build_neighbor_graph
from biocv.datasets import _fetch


@pytest.fixture(scope="session")
def mirror(data_dir, tmp_path_factory):
    """The URL of a server that has each real file at its published path and compression."""
    root = tmp_path_factory.mktemp("mirror")
    for name, source in _fetch.SOURCES.items():
        if name.endswith(".rda"):
            content = (data_dir / "originals" / name).read_bytes()
        else:
            content = (data_dir / f"{name}.gz").read_bytes()
            if not source.path.endswith(".gz"):
                content = gzip.decompress(content)
        served_path = root / source.commit / source.path
        served_path.parent.mkdir(parents=True, exist_ok=True)
        served_path.write_bytes(content)
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def downloads(mirror, tmp_path_factory, monkeypatch):
    """Unset BIOCV_DATA, so that files are downloaded from `mirror`. Tests share the cache."""
    monkeypatch.delenv("BIOCV_DATA")
    monkeypatch.setenv("BIOCV_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_fetch, "HOST", mirror)
    return mirror


@pytest.fixture
def make_cells():
    """A factory of three cell clusters, with a graph on the first `n_pcs` components if given."""

    def make_adata(n=180, n_pcs=None, **params):
        rng = np.random.default_rng(0)
        truth = np.arange(n) % 3
        X = np.eye(3, 60)[truth] * 12 + rng.normal(size=(n, 60))
        obs = pd.DataFrame({"type": pd.Categorical.from_codes(truth, ["NK/T", "01", "<b>"])})
        adata = AnnData(X, obs=obs.rename(index="c{}".format), obsm={"X_pca": X[:, :12].copy()})
        if n_pcs:
            adata.obsp["connectivities"] = sparse.csr_matrix(
                build_neighbor_graph(as_space(X[:, :n_pcs]))
            )
            adata.uns["neighbors"] = {
                "connectivities_key": "connectivities",
                "params": {"n_neighbors": 15, "n_pcs": n_pcs, **params},
            }
        return adata

    return make_adata


@pytest.fixture
def unchanged():
    """Snapshot an AnnData, and return a function that asserts that it is unchanged."""

    def take_snapshot(adata):
        before = adata.copy()

        def assert_unchanged():
            pd.testing.assert_frame_equal(adata.obs, before.obs)
            pd.testing.assert_frame_equal(adata.var, before.var)
            np.testing.assert_array_equal(adata.X, before.X)
            assert repr(adata) == repr(before)
            assert repr(adata.uns) == repr(before.uns)

        return assert_unchanged

    return take_snapshot
