"""Share the graph and the clustered resamples among validations of the same observations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from biocv.cluster import Observations

_active_cache: ContextVar[dict[str, Any] | None] = ContextVar("resample_cache", default=None)


@contextmanager
def cache_resamples() -> Iterator[None]:
    """Enable `call_cached`. Every validation in the block must have the same observations."""
    with _active_cache.set({}):
        yield


def call_cached[R](function: Callable[..., R], observations: Observations, *args: Any) -> R:
    """Return `function(observations, *args)`. In `cache_resamples`, equal `args` reuse a result."""
    if (cache := _active_cache.get()) is None:
        return function(observations, *args)
    import joblib

    key = joblib.hash((function.__qualname__, args))
    if key not in cache:
        cache[key] = function(observations, *args)
    return cache[key]
