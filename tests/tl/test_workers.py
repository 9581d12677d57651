"""Reproducibility across parallel backends, and recovery from worker failure."""

import os
import subprocess
import sys
import threading
import time

import joblib
import numba
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import biocv as bcv
from biocv.cluster._methods import ExternalMethod
from biocv.core import _workers as workers
from biocv.core import compile_kernel

OPTIONS = {
    "method": ["leiden", "kmeans"],
    "resolutions": [0.3, 2],
    "n_clusters": [3, 5],
    "n_restarts": 2,
}


def run_validation(adata, **options):
    result = bcv.tl.validate(adata, reference="type", markers=False, **OPTIONS | options)
    return adata.obs, result.table, result.recovery, result.null, result.annotation.measures


def assert_tables_equal(actual, expected):
    for actual_table, expected_table in zip(actual, expected, strict=True):
        pd.testing.assert_frame_equal(actual_table, expected_table, check_exact=True)


def test_validate_is_identical_with_threads_and_processes(make_cells, monkeypatch):
    expected, threads = run_validation(make_cells(), n_jobs=1), threadpool_info()
    monkeypatch.setattr(workers, "MIN_PROCESS_SECONDS", 0)
    monkeypatch.setattr(workers, "MIN_THREAD_SECONDS", 0)
    assert_tables_equal(run_validation(make_cells(), n_jobs=2), expected)
    assert threadpool_info() == threads


def test_small_job_runs_in_calling_thread():
    worker_ids = workers.map_on_workers(
        lambda *_: (os.getpid(), threading.get_ident()), None, range(9), estimated_seconds=1e-4
    )
    assert set(worker_ids) == {(os.getpid(), threading.get_ident())}


def test_killed_worker_raises_without_writing(make_cells, unchanged, monkeypatch):
    adata, parent = make_cells(), os.getpid()
    bcv.tl.sweep(adata, resolutions=1)
    assert_unchanged = unchanged(adata)
    monkeypatch.setattr(ExternalMethod, "estimate_seconds", lambda *_: 99)
    with pytest.raises(bcv.WorkerError, match="was killed"):
        bcv.tl.sweep(
            adata,
            method=lambda X, k: os.getpid() != parent and os._exit(1),
            n_clusters=[2, 3],
            n_jobs=2,
        )
    assert_unchanged()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_dask_result_is_identical_after_worker_death(make_cells, tmp_path):
    death_marker = tmp_path / "died"

    def cluster_by_argmax(X, k):
        from distributed import get_worker

        try:
            get_worker()
            death_marker.touch(exist_ok=False)
        except ValueError, FileExistsError:  # not on a worker, or one has died already
            return X[:, :k].argmax(axis=1)
        time.sleep(0.2)
        os._exit(1)

    options = {"method": ["leiden", "kmeans", cluster_by_argmax]}
    expected = run_validation(make_cells(), n_jobs=1, **options)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **settings) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert_tables_equal(run_validation(make_cells(), **options), expected)
    assert death_marker.exists()


def start_python(code, **options):
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, **options
    )


@pytest.mark.slow
def test_workers_exit_when_parent_is_terminated():
    code = """
import os, time
from biocv.core import map_on_workers
def announce_and_wait(*_):
    os.write(1, f"{os.getpid()}{os.linesep}".encode())  # one write, so lines do not interleave
    time.sleep(60)
map_on_workers(announce_and_wait, None, range(2), n_jobs=2)
"""
    with start_python(code) as parent:
        children = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.terminate()
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


@pytest.mark.slow
def test_sigint_during_leiden_raises_keyboard_interrupt():
    code = """
import os, signal, threading, numpy as np, biocv as bcv
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(4000, 5))
bcv.selection.validate(X[:1200])
for step in range(8):
    threading.Timer(0.03 + 0.04 * step, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        bcv.selection.validate(X, n_replicates=500, n_jobs=1 + step % 2)
    except KeyboardInterrupt:
        print("interrupted")
"""
    with start_python(code) as process:
        assert process.communicate()[0].split() == ["interrupted"] * 8


@pytest.mark.slow
def test_sigint_during_kmeans_raises_keyboard_interrupt():
    code = """
import os, signal, threading, numpy as np, biocv as bcv
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(20_000, 20))
bcv.cluster.kmeans(X, 2, n_restarts=1)
for _ in range(3):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        bcv.cluster.kmeans(X, 10, n_restarts=200, n_jobs=1)
    except KeyboardInterrupt:
        print("interrupted")
"""
    with start_python(code) as process:
        assert process.communicate()[0].split() == ["interrupted"] * 3


def test_kernel_compiles_without_cache_directory():
    scope = {}
    exec("def twice(x): return 2 * x", scope)  # no source file, so no numba cache directory
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(scope["twice"])
    assert compile_kernel(scope["twice"])(21) == 42
