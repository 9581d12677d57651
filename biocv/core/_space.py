"""A validated data matrix together with its distance metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from biocv.core._errors import InputError, check_choice, check_limit, format_name_list
from biocv.core._types import Matrix

#: Observations x features, or several such matrices that `metrics.mixed` has combined.
type MatrixOrSpace = Matrix | Space


METRICS = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "cosine",
    "correlation",
    "spearman",
    "jaccard",
    "precomputed",
)
METRIC_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "pearson": "correlation",
}
ANGULAR_METRICS = ("cosine", "correlation", "spearman")
# Upper bounds on log-transformed expression: for any data, and for data with many zeros.
MAX_LOG_VALUE, MAX_SPARSE_LOG_VALUE = 100, 25
MIN_SPARSE_ZERO_FRACTION = 0.2
MAX_DENSE_BLOCK_VALUES = 1 << 20
MAX_DENSE_VALUES = 50_000_000

RowIndexer = slice | NDArray[np.integer]


@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """The rows of a matrix under a metric, or a weighted combination of several such spaces.

    Row i represents `(X[i] - shift[i]) * scale[i]`, so standardising never densifies a sparse
    matrix. Angular metrics use unit-norm rows, whose distance is half the squared Euclidean one.
    """

    X: Any
    metric: str
    shift: NDArray | None = None
    scale: NDArray | None = None
    has_missing: bool = False
    weighted_spaces: tuple[tuple[Space, float], ...] = ()

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.X.shape[1]

    @property
    def has_coordinates(self) -> bool:
        """Whether centroids are defined, as k-means and the sums of squares require."""
        return self.metric not in ("precomputed", "mixed") and not self.has_missing

    def contains_counts(self) -> bool:
        """Return whether the non-missing values are non-negative integers, some above 1."""
        values = self.X.data if sparse.issparse(self.X) else self.X
        step, above_one = max(1, MAX_DENSE_BLOCK_VALUES * len(values) // max(values.size, 1)), False
        for start in range(0, len(values), step):
            block = values[start : start + step]
            if (block < 0).any() or (block > np.floor(block)).any():
                return False
            above_one = above_one or bool((block > 1).any())
        return above_one

    def is_unlogged(self) -> bool:
        """Return whether the values are counts, possibly fractional, or too large to be logs."""
        values = self.X.data if sparse.issparse(self.X) else self.X
        low, high = np.nanmin(values, initial=0), np.nanmax(values, initial=0)
        if low < 0:
            return False
        zero_fraction = 1 - np.count_nonzero(values) / np.prod(self.X.shape)
        return are_values_unlogged(low, high, zero_fraction) or self.contains_counts()

    def require_coordinates(self, method_name: str) -> None:
        """Raise `InputError`, naming `method_name` and the cause, if centroids are undefined."""
        if self.has_missing:
            raise InputError(
                f"{method_name} does not support missing values (NaN). Impute them with pp.impute, "
                "drop their rows with pp.filter_complete, or use hierarchical clustering and the "
                "silhouette."
            )
        if not self.has_coordinates:
            raise InputError(
                f"{method_name} needs coordinates, which are undefined for metric={self.metric!r}."
            )

    def get_dense_rows(self, rows: RowIndexer, dtype: DTypeLike = np.float64) -> NDArray:
        """Return the coordinates of `rows` as a dense array. It may be a view: do not modify it."""
        block = self.X[rows]
        block = block.toarray() if sparse.issparse(block) else block
        if self.scale is not None and self.shift is not None:
            block = (block - self.shift[rows, None]) * self.scale[rows, None]
        # numba recompiles a kernel for each memory layout and for read-only arrays.
        return np.require(block, dtype, ["C", "W"])

    def get_native_rows(self, rows: RowIndexer) -> NDArray:
        """Return the coordinates of `rows` in the stored dtype, which avoids a copy."""
        return self.get_dense_rows(rows, self.X.dtype if self.scale is None else np.float64)

    def to_dense(self, method_name: str) -> NDArray:
        """Return all coordinates as a dense array, for a method that requires one.

        Sparse data with more than `MAX_DENSE_VALUES` entries raises `LimitError`.
        """
        if sparse.issparse(self.X):
            alternative = "Reduce the sparse data with PCA, and pass the embedding."
            check_limit(
                f"Dense values for {method_name}",
                np.prod(self.X.shape),
                MAX_DENSE_VALUES,
                alternative,
            )
        return self.get_native_rows(slice(None))

    def iter_row_blocks(self, max_rows: int = 1 << 14) -> Iterator[slice]:
        """Yield slices of at most `max_rows` rows that are small enough to densify."""
        step = max(1, min(max_rows, MAX_DENSE_BLOCK_VALUES // self.n_features))
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def take(self, rows: NDArray[np.integer]) -> Space:
        """Return the space of the observations at `rows`."""
        if self.weighted_spaces:
            return mix_spaces(
                [part.take(rows) for part, _ in self.weighted_spaces],
                [weight for _, weight in self.weighted_spaces],
            )
        if self.metric == "precomputed":
            return replace(self, X=self.X[np.ix_(rows, rows)])
        if self.scale is None or self.shift is None:
            return replace(self, X=self.X[rows])
        return replace(self, X=self.X[rows], shift=self.shift[rows], scale=self.scale[rows])

    def compute_row_moments(self, *, centre: bool) -> tuple[NDArray, NDArray, NDArray]:
        """Return each row's mean (0 unless `centre`), centred norm and non-missing count."""
        mean, norm = np.zeros(len(self)), np.zeros(len(self))
        count = np.full(len(self), self.n_features)
        for rows in self.iter_row_blocks(4096):
            block = self.get_dense_rows(rows)
            if self.has_missing:
                present = ~np.isnan(block)
                count[rows] = present.sum(axis=1)
                block = np.where(present, block, 0)
            if centre:
                mean[rows] = block.sum(axis=1) / np.maximum(count[rows], 1)
                block = block - mean[rows, None]
                block = block * present if self.has_missing else block
            norm[rows] = np.sqrt(np.einsum("ij,ij->i", block, block))
        # Treat the rounding error of a constant row as a zero norm.
        norm[norm <= 1e-14 * np.abs(mean) * np.sqrt(count)] = 0
        return mean, norm, count

    def rescale_rows(self, shift: NDArray, scale: NDArray) -> Space:
        """Subtract `shift[i]` from each row i, then multiply it by `scale[i]`, lazily."""
        if self.scale is not None and self.shift is not None:
            shift, scale = self.shift + shift / self.scale, self.scale * scale
        return replace(self, shift=shift, scale=scale)

    def standardize_rows(self) -> Space:
        """Scale each row to mean 0 and standard deviation 1 (ddof=1). Constant rows become 0."""
        mean, norm, count = self.compute_row_moments(centre=True)
        scale = np.sqrt(np.maximum(count - 1, 0)) / np.where(norm > 0, norm, np.inf)
        lazy = self.rescale_rows(mean, scale)
        if sparse.issparse(self.X):
            return lazy
        return replace(self, X=lazy.get_dense_rows(slice(None)), shift=None, scale=None)

    def __repr__(self) -> str:
        return f"Space({len(self)} objects, {self.metric})"


def are_values_unlogged(low: float, high: float, zero_fraction: float) -> bool:
    """Return whether values from `low` to `high` are too large to be log-transformed expression."""
    is_sparse = zero_fraction > MIN_SPARSE_ZERO_FRACTION
    return bool(low >= 0 and high > (MAX_SPARSE_LOG_VALUE if is_sparse else MAX_LOG_VALUE))


def as_space(
    X: MatrixOrSpace, metric: str = "euclidean", *, names: pd.Index | None = None
) -> Space:
    """Validate a dense or sparse matrix for use under `metric`. NaN is a missing value."""
    if isinstance(X, Space):
        return X
    if names is None and isinstance(X, pd.DataFrame):
        names = X.index
    metric = resolve_metric_name(metric)
    if metric == "precomputed":
        return Space(_validate_distance_matrix(X), metric)
    return convert_to_metric(as_euclidean_space(X, names), metric, names)


def resolve_metric_name(metric: str) -> str:
    """Return the canonical name of `metric`, resolving aliases and case."""
    metric = (
        METRIC_ALIASES.get(metric.lower(), metric.lower()) if isinstance(metric, str) else metric
    )
    check_choice("metric", metric, METRICS)
    return metric


def as_euclidean_space(X: Any, names: pd.Index | None = None) -> Space:
    """Validate that `X` contains only finite or missing numbers, and return a Euclidean space."""
    try:
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        X = X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data must be a numeric matrix: {error}.") from None
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(
            f"The data has shape {X.shape}; expected a non-empty observations x features matrix."
        )
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    values = X.data if sparse.issparse(X) else X
    max_magnitude = np.maximum(-values.min(initial=0), values.max(initial=0))
    if np.isfinite(max_magnitude):
        can_square = max_magnitude == 0 or 1e-12 < max_magnitude < 1e12  # without float32 overflow
        return Space(X if can_square else X.astype(np.float64, copy=False), "euclidean")
    if np.isinf(values).any():
        rows = np.unique((abs(X) == np.inf).nonzero()[0])
        raise InputError(f"The data has infinite values, in {format_row_list(rows, names)}.")
    return Space(X, "euclidean", has_missing=True)


def convert_to_metric(space: Space, metric: str, names: pd.Index | None = None) -> Space:
    """Convert a validated Euclidean space to `metric`."""
    if metric not in ANGULAR_METRICS:
        return replace(space, metric=metric)
    if metric == "spearman" and not space.has_missing:
        space = _rank_rows(space)
    mean, norm, _ = space.compute_row_moments(centre=metric != "cosine")
    zero_norm_rows = np.flatnonzero(norm == 0)
    if len(zero_norm_rows):
        raise InputError(
            f"The {metric} distance is undefined for {format_row_list(zero_norm_rows, names)}: "
            f"their values are {'all zero' if metric == 'cosine' else 'constant'}. Remove those "
            "rows."
        )
    return replace(space.rescale_rows(mean, 1 / norm), metric=metric)


def mix_spaces(spaces: Sequence[Space], weights: Sequence[float] | None = None) -> Space:
    """Combine data types: the distance is the weighted mean of their distances (thesis 4.4)."""
    weight_array = np.ones(len(spaces)) if weights is None else np.asarray(weights, dtype=float)
    if weight_array.shape != (len(spaces),) or not (
        (weight_array >= 0).all() and 0 < weight_array.sum() < np.inf
    ):
        raise InputError(
            f"`weights` is {weights}; expected one non-negative weight per data type, not all 0."
        )
    lengths = {len(space) for space in spaces}
    if len(lengths) > 1:
        raise InputError(
            f"The data types have different numbers of observations: {sorted(lengths)}."
        )
    parts = tuple(zip(spaces, (weight_array / weight_array.sum()).tolist(), strict=True))
    widest_space = max(spaces, key=lambda space: space.n_features)
    return Space(
        widest_space.X,
        "mixed",
        has_missing=any(s.has_missing for s in spaces),
        weighted_spaces=parts,
    )


def format_row_list(rows: NDArray[np.integer], names: pd.Index | None) -> str:
    """Format the count and the first names of `rows` for an error message."""
    return f"{len(rows)} row(s) ({format_name_list(rows if names is None else names[rows])})"


def _rank_rows(space: Space) -> Space:
    from scipy.stats import rankdata

    blocks = []
    for rows in space.iter_row_blocks():
        if sparse.issparse(space.X):  # shifted so that zeros stay zeros
            block = space.X[rows].toarray()
            zero_rank = (block < 0).sum(axis=1) + ((block == 0).sum(axis=1) + 1) / 2
            blocks.append(sparse.csr_array(rankdata(block, axis=1) - zero_rank[:, None]))
        else:
            blocks.append(rankdata(space.X[rows], axis=1))
    return as_euclidean_space(
        sparse.vstack(blocks) if sparse.issparse(space.X) else np.vstack(blocks)
    )


def _validate_distance_matrix(X: MatrixOrSpace) -> NDArray:
    if sparse.issparse(X):
        raise InputError(
            "metric='precomputed' requires a dense matrix: a sparse one, such as a neighbour "
            "graph, omits most distances. Pass the embedding that it was built from, such as "
            "X_pca."
        )
    space = as_euclidean_space(X)
    D = space.X
    if D.shape[0] != D.shape[1]:
        raise InputError(f"A precomputed distance matrix must be square; got shape {D.shape}.")
    if space.has_missing:
        raise InputError("A precomputed distance matrix must not contain NaN.")
    tolerance = 1e-6 * D.max()
    if np.abs(D.diagonal()).max() > tolerance or D.min() < -tolerance:
        raise InputError(
            "A precomputed distance matrix must have a zero diagonal and no negative entry. If "
            "this is a similarity matrix, convert it, for instance to 1 - similarity."
        )
    if any(np.abs(D[rows] - D[:, rows].T).max() > tolerance for rows in space.iter_row_blocks(256)):
        raise InputError("A precomputed distance matrix must be symmetric.")
    return D
