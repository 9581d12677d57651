"""Run tasks on threads, processes or a Dask cluster, with results in order."""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from biocv.core._errors import InputError, WorkerError

# Estimated serial time below which the start-up cost of workers exceeds the time saved.
MIN_THREAD_SECONDS = 0.003
MIN_PROCESS_SECONDS = 4.0

_thread_state = threading.local()
_blas_lock = threading.Lock()
_blas_limiters: list[Any] = []


def _is_in_task() -> bool:
    return getattr(_thread_state, "in_task", False)


def get_worker_count(n_jobs: int | None) -> int:
    """Return the worker count for `n_jobs`. None or -1 means all cores available to the process."""
    if n_jobs == 0:
        raise InputError("n_jobs=0 is invalid; expected a non-zero integer, or None for all cores.")
    if _is_in_task():
        return 1
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from joblib import cpu_count  # honours affinity and container quotas

    n_unused_cores = 0 if n_jobs is None else -n_jobs - 1  # as in joblib, -2 is all cores but one
    return max(1, cpu_count() - n_unused_cores)


@cache
def _get_blas_controller(with_scipy: bool) -> ThreadpoolController:
    """Find the loaded BLAS libraries. scipy loads its own, so `with_scipy` is the cache key."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread until the last concurrent caller has exited the context.

    threadpoolctl ignores every thread but the one that last set OpenBLAS's limit, until that one
    releases control. Callers enter and exit on any thread, so each releases control at once.
    """
    with _blas_lock:
        _blas_limiters.append(_get_blas_controller("scipy.linalg" in sys.modules).limit(limits=1))
        OpenBLASController.clear_controlling_thread()
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limiters.pop().restore_original_limits()
            OpenBLASController.clear_controlling_thread()


def show_progress[T](items: Iterable[T], total: int, label: str | None) -> Iterable[T]:
    """Show a progress bar after two seconds, in a terminal or notebook only."""
    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and os.isatty(2))
    if label is None or not is_interactive or _is_in_task():
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, desc=label, delay=2, leave=False)


def _run_as_task[R](function: Callable[..., R], *args: Any) -> R:
    """Call `function` with a thread-local flag that makes nested maps run serially."""
    was_in_task, _thread_state.in_task = _is_in_task(), True
    try:
        return function(*args)
    finally:
        _thread_state.in_task = was_in_task


def map_on_threads[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    *,
    n_jobs: int | None = None,
    estimated_seconds: float = float("inf"),
    progress_label: str | None = None,
) -> list[R]:
    """Map `function`, which must release the GIL, over `tasks` on a thread pool.

    `estimated_seconds` is the serial time of all tasks.
    """
    worker_count = (
        1 if estimated_seconds < MIN_THREAD_SECONDS else min(get_worker_count(n_jobs), len(tasks))
    )
    with limit_blas_threads():
        if worker_count <= 1:
            return list(show_progress(map(function, tasks), len(tasks), progress_label))
        pool = ThreadPoolExecutor(worker_count)
        try:
            results = pool.map(lambda task: _run_as_task(function, task), tasks)
            return list(show_progress(results, len(tasks), progress_label))
        finally:
            pool.shutdown(cancel_futures=True)


def get_dask_client() -> Any:
    """Return the client of `joblib.parallel_config(backend="dask")`, outside its own tasks."""
    if "distributed" not in sys.modules or _is_in_task():
        return None
    from joblib.parallel import get_active_backend

    return getattr(get_active_backend()[0], "client", None)


def map_on_workers[T, R](
    function: Callable[[Any, T], R],
    shared: Any,
    tasks: Sequence[T],
    *,
    n_jobs: int | None = None,
    estimated_seconds: float = float("inf"),
    releases_gil: bool = False,
    progress_label: str | None = None,
) -> list[R]:
    """Map `function(shared, task)` over `tasks` on the most suitable backend.

    Under `joblib.parallel_config(backend="dask")` the tasks run on that cluster, which receives
    `shared` once. Otherwise they run on threads if `releases_gil`, or else on processes.
    """
    client = get_dask_client() if n_jobs != 1 and len(tasks) > 1 else None
    worker_count = (
        min(get_worker_count(n_jobs), len(tasks)) if estimated_seconds >= MIN_THREAD_SECONDS else 1
    )
    if client is not None:
        with warnings.catch_warnings():
            # A task's result, unlike scattered data, is recomputed if its worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_return_unchanged, shared, pure=False)
        function, worker_count = partial(_call_with_resolved_future, function), n_jobs or -1
    elif releases_gil or worker_count <= 1 or estimated_seconds < MIN_PROCESS_SECONDS:
        return map_on_threads(
            lambda task: _run_as_task(function, shared, task),
            tasks,
            n_jobs=max(worker_count, 1) if releases_gil else 1,
            progress_label=progress_label,
        )
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError
    from joblib.parallel import get_active_backend

    caller_pid = os.getpid() if client is None else None
    can_stream = get_active_backend()[0].supports_return_generator
    parallel = Parallel(worker_count, return_as="generator" if can_stream else "list")
    results = parallel(
        delayed(_run_in_process)(caller_pid, function, shared, task) for task in tasks
    )
    try:
        return list(show_progress(results, len(tasks), progress_label))
    except TerminatedWorkerError:
        raise WorkerError(
            "A worker process was killed, probably because it ran out of memory. Nothing was "
            "written. Retry with a smaller `n_jobs`, or with more memory."
        ) from None


def _run_in_process[R](caller_pid: int | None, function: Callable[..., R], *args: Any) -> R:
    if caller_pid is not None and caller_pid != os.getpid():
        _exit_on_parent_death(os.getppid())
    return _run_as_task(function, *args)


@cache
def _exit_on_parent_death(parent_pid: int) -> None:
    """Exit this worker when its parent process terminates; a killed parent cannot signal it."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()


def _return_unchanged[T](value: T) -> T:
    return value


def _call_with_resolved_future[T, R](function: Callable[[Any, T], R], shared: Any, task: T) -> R:
    """Call `function`, resolving `shared` first if it is still a Future.

    Dask resolves it for a worker, but joblib runs tasks locally if the cluster has one thread.
    """
    from distributed import Future

    return function(shared.result() if isinstance(shared, Future) else shared, task)
