"""Decorators that compile numba kernels, with disk caching and without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

_FINITE_FASTMATH_FLAGS = {"reassoc", "contract", "nsz", "nnan"}


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with strict floating-point arithmetic."""
    return _compile_function(function, fastmath=False)


def compile_vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile for finite input, allowing sums to be reordered so that they vectorise."""
    return _compile_function(function, fastmath=_FINITE_FASTMATH_FLAGS)


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Inline a small function into the kernels that call it, avoiding reference counting."""
    return cast(
        "F",
        numba.njit(inline="always", error_model="numpy", fastmath=_FINITE_FASTMATH_FLAGS)(function),
    )


def _compile_function[F: Callable[..., Any]](function: F, fastmath: bool | set[str]) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # no writable cache directory, so each run recompiles
        compiled.enable_caching()
    return cast("F", compiled)
