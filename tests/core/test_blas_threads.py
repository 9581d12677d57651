from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from biocv.core import limit_blas_threads


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@limit_blas_threads()
def get_limited_thread_counts():
    return get_blas_thread_counts()


def test_limit_blas_threads_applies_on_any_thread_and_is_restored():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert get_limited_thread_counts() == {1}
        assert pool.submit(get_limited_thread_counts).result() == {1}
        assert get_limited_thread_counts() == {1}
        assert get_blas_thread_counts() == {2}
