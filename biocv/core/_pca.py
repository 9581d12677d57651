"""Principal component analysis.

`compute_exact_pca` is for coordinates that are stored for the user. `compute_randomized_pca` stops
after a few iterations, so its later components are approximate: sufficient for a test or a graph,
and much faster.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from biocv.core._errors import InputError
from biocv.core._space import Space

N_POWER_ITERATIONS, N_OVERSAMPLES = 4, 10
# A component with a smaller fraction of the largest variance may be float32 rounding error.
MIN_RELATIVE_VARIANCE = 1e-5
# Up to this many columns, the full covariance matrix is cheaper than iterating.
MAX_COVARIANCE_FEATURES = 500


def compute_principal_axes(centred: NDArray) -> NDArray:
    """Return the principal axes of a small dense matrix as columns, by decreasing variance."""
    return np.linalg.svd(centred, full_matrices=False).Vh.T


def compute_eigenpairs(scatter: NDArray) -> tuple[NDArray, NDArray]:
    """Return the eigenvalues and eigenvectors of `scatter` (`X.T @ X`), in descending order."""
    eigenvalues, eigenvectors = np.linalg.eigh(scatter)
    return eigenvalues[::-1], eigenvectors[:, ::-1]


def compute_leading_eigenpairs(scatter: NDArray, max_components: int) -> tuple[NDArray, NDArray]:
    """Return from 1 to `max_components` leading eigenpairs, omitting rounding error."""
    eigenvalues, eigenvectors = compute_eigenpairs(scatter)
    count = np.clip(
        np.count_nonzero(eigenvalues > MIN_RELATIVE_VARIANCE * eigenvalues[0]), 1, max_components
    )
    return eigenvalues[:count], eigenvectors[:, :count]


def compute_randomized_pca(space: Space, n_components: int, *, centred: bool = True) -> NDArray:
    """Return principal component scores, by randomised subspace iteration (Halko et al. 2011).

    Rows are read in blocks, so sparse or lazily standardised data is never densified as a whole.
    """
    centre = np.zeros(space.n_features)
    if centred:
        centre += sum(
            space.get_dense_rows(rows).sum(axis=0) for rows in space.iter_row_blocks()
        ) / len(space)
    n_axes = min(n_components + N_OVERSAMPLES, space.n_features, len(space))
    axes = np.random.default_rng(0).standard_normal((space.n_features, n_axes))
    for _ in range(N_POWER_ITERATIONS):
        blocks = (space.get_dense_rows(rows) - centre for rows in space.iter_row_blocks())
        axes = np.linalg.qr(sum(block.T @ (block @ axes) for block in blocks))[0]
    scores = np.vstack(
        [(space.get_dense_rows(rows) - centre) @ axes for rows in space.iter_row_blocks()]
    )
    _, rotation = compute_leading_eigenpairs(scores.T @ scores, n_components)
    return scores @ rotation


def compute_exact_pca(space: Space, n_components: int) -> tuple[NDArray, dict[str, NDArray]]:
    """Return standardised profiles' scores, and their `variance`, `variance_ratio` and `loadings`.

    It uses only products with Z = scale * (X - shift), which is never materialised if X is sparse.
    """
    n, d = space.X.shape
    X = space.X.astype(np.float64, copy=False)
    scale = np.ones((n, 1)) if space.scale is None else space.scale[:, None]
    shift = np.zeros(n) if space.shift is None else space.shift

    def compute_scores(loadings: NDArray) -> NDArray:
        loadings = loadings.reshape(d, -1)
        scores = scale * (X @ loadings - np.outer(shift, loadings.sum(axis=0)))
        return scores - scores.mean(axis=0)

    def multiply_transposed(scores: NDArray) -> NDArray:
        scores = scores.reshape(n, -1)
        scores = scale * (scores - scores.mean(axis=0))
        return X.T @ scores - shift @ scores

    column_sums = X.T @ scale[:, 0] - shift @ scale[:, 0]
    total_sum_of_squares = (
        np.sum(space.compute_row_moments(centre=False)[1] ** 2) - column_sums @ column_sums / n
    )
    if total_sum_of_squares <= 1e-9 * n:
        raise InputError(
            "PCA needs genes whose standardised profiles differ; their total variance is 0."
        )
    if d <= MAX_COVARIANCE_FEATURES or n_components == d:
        loadings = compute_eigenpairs(multiply_transposed(compute_scores(np.eye(d))))[1][
            :, :n_components
        ]
    elif n_components == n:
        loadings = compute_principal_axes(multiply_transposed(np.eye(n)).T)
    else:
        from scipy.sparse.linalg import LinearOperator, svds

        centred = LinearOperator(
            (n, d), compute_scores, multiply_transposed, compute_scores, float, multiply_transposed
        )
        initial_vector = np.random.default_rng(0).normal(size=min(n, d))
        loadings = svds(centred, n_components, v0=initial_vector)[2][::-1].T
    loadings = loadings * np.sign(
        loadings[np.abs(loadings).argmax(axis=0), np.arange(n_components)]
    )
    scores = compute_scores(loadings)
    sums_of_squares = (scores**2).sum(axis=0)
    return scores, {
        "variance": sums_of_squares / (n - 1),
        "variance_ratio": sums_of_squares / total_sum_of_squares,
        "loadings": loadings,
    }


def find_leading_axes(centred: NDArray, n_components: int) -> NDArray:
    """Return up to `n_components` principal axes of a small dense matrix, in its own dtype.

    Like those of `compute_randomized_pca`, the later axes are approximate. Tests of boundaries
    call this thousands of times, so it neither copies nor converts `centred`.
    """
    n, d = centred.shape
    width = min(n_components + 6, n, d)
    if d <= 4 * width:
        return compute_eigenpairs(centred.T @ centred)[1][:, : min(n_components, n)]
    axes = centred.T @ _draw_start_vectors(n, width).astype(centred.dtype)
    for _ in range(3):
        # Orthonormalising through the small Gram matrix is several times faster than a QR.
        axes = axes.astype(float)
        squares, rotation = np.linalg.eigh(axes.T @ axes)
        axes = axes @ (rotation / np.sqrt(np.maximum(squares, 1e-12 * squares[-1] + 1e-300)))
        axes = centred.T @ (centred @ axes.astype(centred.dtype))
    axes = np.linalg.qr(axes)[0]
    scores = centred @ axes
    return axes @ compute_eigenpairs(scores.T @ scores)[1][:, :n_components]


@lru_cache(maxsize=64)
def _draw_start_vectors(n_rows: int, n_columns: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((n_rows, n_columns), dtype=np.float32)
