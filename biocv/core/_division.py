"""Division by values that may be 0."""

import numpy as np
from numpy.typing import NDArray

MIN_DIVISOR = 1e-300  # a lower bound for divisors that in practice affects only 0


def normalize_rows(X: NDArray) -> NDArray:
    """Scale each row of `X` to unit Euclidean norm. A row of zeros is unchanged."""
    return X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), MIN_DIVISOR)


def divide_or_nan(numerator: NDArray, denominator: NDArray) -> NDArray:
    """Divide elementwise; the result is NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
