"""The inner loops of the self-organising map.

Observations and prototypes hold all data types concatenated column-wise, and `column_offsets` has
the first column of each type. `observed` is 1 where a value is present and 0 where it is missing;
for complete data its shape is 1 x 0.

No library mixes data types as the thesis does, and training is a sequence of short steps, which
takes seconds in Python.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core import COSINE, EUCLIDEAN, JACCARD, MANHATTAN, SQEUCLIDEAN, compile_vector_kernel

# A unit with a lower neighbourhood weight, relative to the best-matching unit, is not updated.
MIN_NEIGHBORHOOD_WEIGHT = 1e-3


@compile_vector_kernel
def _mask_missing(value: float, observed: NDArray, j: int) -> float:
    """Return `value`, or 0 if feature `j` is missing. The compiler hoists the length test."""
    return value * observed[j] if len(observed) else value


@compile_vector_kernel
def _compute_unit_distances(
    x: NDArray, observed: NDArray, prototypes: NDArray, start: int, metric: int, out: NDArray
) -> None:
    """Write into `out` the distance from `x` to each prototype, in one data type.

    `x` holds that type's values, which begin at column `start` of `prototypes`.
    """
    offset, width = np.uint64(start), np.uint64(len(x))  # unsigned indices vectorise
    n_observed = max(observed.sum(), 1.0) if len(observed) else len(x)
    missing_scale = len(x) / n_observed  # for missing values, as in R's dist
    if metric in (EUCLIDEAN, SQEUCLIDEAN):
        for unit in range(len(out)):
            total = 0.0
            for j in range(width):
                total += _mask_missing(x[j] - prototypes[unit, offset + j], observed, j) ** 2
            out[unit] = total * missing_scale
        if metric == EUCLIDEAN:
            np.sqrt(out, out)
    elif metric == MANHATTAN:
        for unit in range(len(out)):
            total = 0.0
            for j in range(width):
                total += abs(_mask_missing(x[j] - prototypes[unit, offset + j], observed, j))
            out[unit] = total * missing_scale
    else:
        x_sum = x.sum()
        for unit in range(len(out)):
            dot, total, sum_of_squares = 0.0, 0.0, 0.0
            for j in range(width):
                w = _mask_missing(prototypes[unit, offset + j], observed, j)
                dot, total, sum_of_squares = dot + x[j] * w, total + w, sum_of_squares + w * w
            if metric != JACCARD:  # x has unit length, and for a correlation mean 0
                sum_of_squares -= 0.0 if metric == COSINE else total * total / n_observed
                out[unit] = (
                    max(1 - dot / np.sqrt(sum_of_squares), 0.0) if sum_of_squares > 0 else 1.0
                )
            elif x_sum > 0:  # x is 0 or 1, so these are the sums of minima and of maxima
                out[unit] = 1 - dot / (x_sum + total - dot)
            else:  # an empty set would be at distance 1 from every unit, and always match unit 0
                out[unit] = total / (1 + total)


@compile_vector_kernel
def train_prototypes(
    prototypes: NDArray,
    n_columns: int,
    X: NDArray,
    observed: NDArray,
    column_offsets: NDArray,
    metrics: NDArray,
    types: NDArray,
    learning_rates: NDArray,
    radii: NDArray,
) -> None:
    """Apply Kohonen's rule for each row of `X`, matching units on its data type in `types`."""
    n_rows = len(prototypes) // n_columns
    distances, gaussian = np.empty(len(prototypes)), np.empty(max(n_rows, n_columns))
    for step in range(len(X)):
        x, row_observed = X[step], observed[step % len(observed)]
        start, stop = column_offsets[types[step]], column_offsets[types[step] + 1]
        _compute_unit_distances(
            x[start:stop],
            row_observed[start:stop],
            prototypes,
            start,
            metrics[types[step]],
            distances,
        )
        row, column = divmod(int(distances.argmin()), n_columns)
        # A Gaussian on the grid is the product of one along the rows and one along the columns.
        cutoff = 0
        while cutoff < len(gaussian):
            gaussian[cutoff] = np.exp(-0.5 * (cutoff / radii[step]) ** 2)
            if gaussian[cutoff] < MIN_NEIGHBORHOOD_WEIGHT:
                break
            cutoff += 1
        for r in range(max(row - cutoff + 1, 0), min(row + cutoff, n_rows)):
            for c in range(max(column - cutoff + 1, 0), min(column + cutoff, n_columns)):
                weight = gaussian[abs(r - row)] * gaussian[abs(c - column)]
                if weight >= MIN_NEIGHBORHOOD_WEIGHT:
                    unit, rate = np.uint64(r * n_columns + c), weight * learning_rates[step]
                    for j in range(len(x)):
                        prototypes[unit, j] += _mask_missing(rate, row_observed, j) * (
                            x[j] - prototypes[unit, j]
                        )


@compile_vector_kernel
def compute_mixed_distances(
    prototypes: NDArray,
    X: NDArray,
    observed: NDArray,
    column_offsets: NDArray,
    metrics: NDArray,
    factors: NDArray,
) -> NDArray:
    """Return observations x units: the data types' distances, weighted by `factors` and summed."""
    mixed, distances = np.zeros((len(X), len(prototypes))), np.empty(len(prototypes))
    for i in range(len(X)):
        for data_type in range(len(metrics)):
            start, stop = column_offsets[data_type], column_offsets[data_type + 1]
            _compute_unit_distances(
                X[i, start:stop],
                observed[i % len(observed), start:stop],
                prototypes,
                start,
                metrics[data_type],
                distances,
            )
            for unit in range(len(distances)):
                mixed[i, unit] += factors[data_type] * distances[unit]
    return mixed
