"""Vectorised float32 `log1p` and `expm1`. numpy's are scalar on most processors, and far slower."""

import math

import numpy as np
from numpy.typing import NDArray

from biocv.core._jit import compile_kernel

ONE, LOG_2 = np.float32(1), np.float32(np.log(2))
SQRT_HALF_BITS, N_MANTISSA_BITS = np.float32(np.sqrt(0.5)).view(np.int32), np.int32(23)
C3, C5, C7, C9 = (np.float32(1 / power) for power in (3, 5, 7, 9))
E2, E3, E4, E5, E6, E7 = (np.float32(1 / math.factorial(power)) for power in range(2, 8))
# The first part of log 2 has few bits, so that its product with an exponent is exact.
LOG_2_HIGH, LOG_2_LOW = np.float32(355 / 512), np.float32(np.log(2) - 355 / 512)
MAX_EXPONENT_ARGUMENT, EXPONENT_BIAS = np.float32(87), np.int32(127)


def apply_log1p(values: NDArray[np.float32]) -> None:
    """Replace finite, non-negative `values` by log(1 + x), to within a few rounding errors."""
    if values.flags.forc:
        _apply_log1p(values.ravel(order="K"))
    else:
        np.log1p(values, out=values)


@compile_kernel
def _apply_log1p(values: NDArray) -> None:
    """Write 1 + x as 2^e m with m near 1, and sum the series of log m = 2 artanh((m-1) / (m+1))."""
    for index in range(len(values)):
        x = values[index]
        shifted = np.float32(ONE + x)
        bits = shifted.view(np.int32)
        exponent = np.int32(np.int32(bits - SQRT_HALF_BITS) >> N_MANTISSA_BITS)
        mantissa = np.int32(bits - np.int32(exponent << N_MANTISSA_BITS)).view(np.float32)
        s = (mantissa - ONE) / (mantissa + ONE)
        z = s * s
        series = (s + s) * (ONE + z * (C3 + z * (C5 + z * (C7 + z * C9))))
        rounding_correction = (x - (shifted - ONE)) / shifted
        values[index] = np.float32(exponent) * LOG_2 + (series + rounding_correction)


def compute_expm1(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return exp(x) - 1 of finite `values`, clipped to the range of float32."""
    output = np.array(values, dtype=np.float32, order="C")
    _apply_expm1(output.ravel())
    return output


@compile_kernel
def _apply_expm1(values: NDArray) -> None:
    """Write x as e log 2 + r with r near 0, and sum the Taylor series of exp(r) - 1."""
    for index in range(len(values)):
        x = min(max(values[index], -MAX_EXPONENT_ARGUMENT), MAX_EXPONENT_ARGUMENT)
        exponent = np.rint(x / LOG_2)
        r = x - exponent * LOG_2_HIGH - exponent * LOG_2_LOW
        series = r + r * r * (E2 + r * (E3 + r * (E4 + r * (E5 + r * (E6 + r * E7)))))
        power = np.int32((np.int32(exponent) + EXPONENT_BIAS) << N_MANTISSA_BITS).view(np.float32)
        values[index] = power * series + (power - ONE)
