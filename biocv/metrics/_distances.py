"""Pairwise distances between observations, under one metric or a weighted mean of several."""

from collections.abc import Sequence

from numpy.typing import NDArray

from biocv.core import (
    InputError,
    MatrixOrSpace,
    Space,
    as_space,
    compute_condensed_distances,
    mix_spaces,
)


def distances(X: MatrixOrSpace, *, metric: str = "euclidean", n_jobs: int | None = None) -> NDArray:
    """Return the square distance matrix. The indices do not need it: they compute it in tiles.

    A feature that is missing (NaN) in either observation is skipped and the sum rescaled, as in R's
    `dist`.

    Returns
    -------
    numpy.ndarray
        Observations x observations.

    Examples
    --------
    >>> import numpy as np
    >>> float(distances([[1, np.nan, 3, 4], [2, 5, np.nan, 8]])[0, 1].round(6))
    5.830952
    """
    from scipy.spatial.distance import squareform

    alternative = "Pass `X` directly to the index function."
    return squareform(
        compute_condensed_distances(as_space(X, metric), alternative, n_jobs), checks=False
    )


def mixed(
    data: Sequence[MatrixOrSpace], *, metrics: Sequence[str], weights: Sequence[float] | None = None
) -> Space:
    """Combine several data types of the same observations, to pass as `X` (thesis 4.4).

    The distance is the weighted mean of the per-type distances. These are not normalised, so
    `weights` also sets their relative scale.

    Returns
    -------
    Space
        The combined data. Pass it as `X` to a clusterer or an index that needs only distances.

    Examples
    --------
    >>> both = mixed([[0, 4], [[1, 1], [1, 0]]], metrics=["euclidean", "jaccard"], weights=[1, 3])
    >>> float(distances(both)[0, 1])
    1.375
    """
    if isinstance(metrics, str) or len(metrics) != len(data) or not data:
        raise InputError(
            f"metrics={metrics!r} must be a sequence with one metric per element of `data`, "
            f"which has length {len(data)} and must not be empty."
        )
    return mix_spaces([as_space(*part) for part in zip(data, metrics, strict=True)], weights)
