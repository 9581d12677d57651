"""A self-organising map over one or several data types (thesis section 5.4.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil, isqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster._som_kernels import compute_mixed_distances, train_prototypes
from biocv.core import (
    METRICS,
    Codes,
    InputError,
    MatrixOrSpace,
    RowIndexer,
    Seed,
    Space,
    as_space,
    check_count,
    check_limit,
    divide_or_nan,
    format_row_list,
    get_strided_slice,
    map_on_threads,
    mix_spaces,
    spawn_seeds,
)

DEFAULT_GRID = (3, 3)
STEPS_PER_UNIT, STEPS_PER_OBSERVATION, MAX_DEFAULT_STEPS = 500, 20, 200_000
FINAL_RADIUS = 0.25
MAX_UNITS = 40_000
MAX_VALUES = 100_000_000
MAX_STEPS = 1_000_000_000
BLOCK_VALUES = 1 << 16
MEAN_SAMPLE_SIZE = 2_000  # rows used to estimate a mean


@dataclass(frozen=True, eq=False)
class Som:
    """A trained map. Its units are numbered row by row, and each is a cluster.

    Attributes
    ----------
    labels
        Each observation's unit. A unit may stay empty.
    distances
        Each observation's distance to its unit.
    prototypes
        Units x features for each data type.
    grid
        The rows and columns of the map.
    n_steps, radius
        The number of updates, and the first and last radius.
    quantization_error
        The mean of `distances`.
    topographic_error
        The fraction of observations whose two nearest units are not adjacent on the grid, counting
        diagonals.
    """

    labels: Codes = field(repr=False)
    distances: NDArray = field(repr=False)
    prototypes: tuple[NDArray, ...] = field(repr=False)
    grid: tuple[int, int]
    n_steps: int
    radius: tuple[float, float] = field(repr=False)
    quantization_error: float
    topographic_error: float


def som(
    X: MatrixOrSpace | Sequence[MatrixOrSpace],
    n_clusters: int | None = None,
    *,
    grid: tuple[int, int] | None = None,
    metric: str | Sequence[str] = "euclidean",
    weights: Sequence[float] | None = None,
    n_steps: int | None = None,
    learning_rate: tuple[float, float] = (0.5, 0.01),
    radius: tuple[float, float] | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Som:
    """Cluster with a self-organising map that can learn from several data types at once.

    This is the method of Kasturi et al. as Narasimhamurthy (2006, section 5.4.1) describes it. Each
    step takes an observation and draws a data type by weight. That type's distance selects the
    best-matching unit, and Kohonen's rule moves that unit and its neighbours towards the
    observation in all types.

    Each observation is then assigned to its nearest unit. With several types, each one's distances
    are divided by their mean before they are weighted, so the units of measurement do not affect
    the result.

    Parameters
    ----------
    X
        Observations x features, dense or sparse, with NaN for missing values. For several data
        types, a list of such matrices with a list of metrics.
    n_clusters
        The number of units, laid out on the squarest grid that has exactly so many.
    grid
        The rows and columns of the map, instead of `n_clusters`. By default 3 x 3.
    metric
        Any metric but `"precomputed"`, or one for each data type.
    weights
        The importance of each data type; equal by default.
    n_steps
        The number of updates: by default 20 per observation up to 200,000, and at least 500 per
        unit.
    learning_rate, radius
        Initial and final values, with geometric decay between them. The radius is the standard
        deviation of the Gaussian neighbourhood; by default from half the longer side to 0.25.
    rng
        Seeds the initial prototypes, the order of the observations and the draws of a data type.
    n_jobs
        Threads for the final assignment. Training is sequential.

    Returns
    -------
    Som
        Each observation's unit in `labels`, the units' `prototypes`, and how well the map fits.

    Examples
    --------
    >>> expression = np.array([[0.0], [0.1], [5.0], [5.1]])
    >>> motifs = np.array([[1, 0], [0, 1], [1, 0], [0, 1]])
    >>> fit = som([expression, motifs], 2, metric=["euclidean", "jaccard"], weights=[1, 9])
    >>> (fit.labels == fit.labels[0]).tolist()
    [True, False, True, False]
    """
    data = _SomData.from_space(_build_space(X, metric, weights))
    grid = _resolve_grid(n_clusters, grid)
    n_units = grid[0] * grid[1]
    alternative = "Use a smaller grid, or fewer features such as principal components."
    check_limit("Units x features", n_units * data.column_offsets[-1], MAX_VALUES, alternative)
    if n_steps is None:
        n_steps = max(
            STEPS_PER_UNIT * n_units,
            min(STEPS_PER_OBSERVATION * data.n_observations, MAX_DEFAULT_STEPS),
        )
    check_count("n_steps", n_steps)
    check_limit("n_steps", n_steps, MAX_STEPS, "A few hundred steps per unit suffice.")
    _check_schedule("learning_rate", learning_rate, maximum=1)
    radius = (max(grid) / 2, FINAL_RADIUS) if radius is None else radius
    _check_schedule("radius", radius, maximum=MAX_UNITS)

    # Separate random streams, so that a data type of weight 0 does not affect the result.
    init_rng, order_rng, type_rng = map(np.random.default_rng, spawn_seeds(rng, 3))
    prototypes = data.impute_rows(
        init_rng.choice(data.n_observations, n_units, replace=n_units > data.n_observations)
    )
    n_steps_done = 0
    for rows in _iter_training_rows(data.n_observations, n_steps, data.get_block_size(), order_rng):
        progress = np.arange(n_steps_done, n_steps_done + len(rows)) / max(n_steps - 1, 1)
        n_steps_done += len(rows)
        learning_rates = _decay_geometrically(*learning_rate, progress)
        radii = _decay_geometrically(*radius, progress)
        types = np.searchsorted(
            np.cumsum(data.weights)[:-1], type_rng.random(len(rows)), side="right"
        )
        train_prototypes(
            prototypes,
            grid[1],
            *data.get_block(rows),
            data.column_offsets,
            data.metrics,
            types,
            learning_rates,
            radii,
        )

    labels, distances, second_labels = _assign_units(data, prototypes, n_jobs)
    grid_distances = np.abs(
        np.subtract(np.divmod(labels, grid[1]), np.divmod(second_labels, grid[1]))
    ).max(axis=0)
    return Som(
        labels=labels.astype(np.int32),
        distances=distances,
        prototypes=tuple(np.hsplit(prototypes, data.column_offsets[1:-1])),
        grid=grid,
        n_steps=int(n_steps),
        radius=radius,
        quantization_error=float(distances.mean()),
        topographic_error=float((grid_distances > 1).mean()),
    )


@dataclass(frozen=True)
class _SomData:
    """The data types, concatenated column-wise as the kernels expect."""

    spaces: tuple[Space, ...]
    weights: NDArray
    column_offsets: NDArray
    metrics: NDArray
    n_observations: int

    @classmethod
    def from_space(cls, space: Space) -> _SomData:
        spaces, weights = zip(*(space.weighted_spaces or [(space, 1.0)]), strict=True)
        for part in spaces:
            _validate_space(part)
        column_offsets = np.cumsum([0, *(part.n_features for part in spaces)])
        metrics = np.array([METRICS.index(part.metric) for part in spaces])
        return cls(spaces, np.array(weights), column_offsets, metrics, len(space))

    def get_block_size(self, n_units: int = 0) -> int:
        """Return the number of rows per block, for at most about `BLOCK_VALUES` entries."""
        return max(64, BLOCK_VALUES // max(int(self.column_offsets[-1]), n_units))

    def get_block(self, rows: RowIndexer) -> tuple[NDArray, NDArray]:
        """Return `rows` with missing values set to 0, and the mask of observed values."""
        parts = [space.get_dense_rows(rows) for space in self.spaces]
        for i, space in enumerate(self.spaces):
            parts[i] = np.sign(np.abs(parts[i])) if space.metric == "jaccard" else parts[i]
        X = np.hstack(parts) if len(parts) > 1 else np.require(parts[0], requirements="W")
        if not any(space.has_missing for space in self.spaces):
            return X, np.empty((1, 0))
        return np.nan_to_num(X), np.isfinite(X).astype(float)

    def impute_rows(self, rows: NDArray[np.integer]) -> NDArray:
        """Return `rows` with each missing value replaced by its column's mean."""
        X, observed = self.get_block(rows)
        if observed.all():
            return X
        total, count = np.sum(
            [np.sum(self.get_block(block), axis=1) for block in self.sample_row_blocks()], axis=0
        )
        return np.where(observed, X, total / np.maximum(count, 1))

    def sample_row_blocks(self, n_units: int = 0) -> list[NDArray]:
        """Return blocks of evenly spaced row indices, from which to estimate means."""
        rows = np.arange(self.n_observations)[
            get_strided_slice(self.n_observations - 1, MEAN_SAMPLE_SIZE)
        ]
        return _split_rows(rows, self.get_block_size(n_units))

    def compute_distances(self, rows: RowIndexer, prototypes: NDArray, factors: NDArray) -> NDArray:
        """Return the distances of `rows` to `prototypes`, weighting data types by `factors`."""
        return compute_mixed_distances(
            prototypes, *self.get_block(rows), self.column_offsets, self.metrics, factors
        )


def _build_space(
    X: MatrixOrSpace | Sequence[MatrixOrSpace],
    metric: str | Sequence[str],
    weights: Sequence[float] | None,
) -> Space:
    if isinstance(metric, str):
        if weights is not None:
            raise InputError(
                "`weights` requires several data types: pass lists as `X` and `metric`."
            )
        return as_space(X, metric)
    if not isinstance(X, list | tuple) or len(X) != len(metric):
        raise InputError(
            f"`metric` has {len(metric)} entries, so `X` must be a list of {len(metric)} matrices."
        )
    return mix_spaces([as_space(*pair) for pair in zip(X, metric, strict=True)], weights)


def _validate_space(space: Space) -> None:
    if space.metric in ("precomputed", "mixed"):
        raise InputError(
            f"A self-organising map needs coordinates, which a {space.metric} distance lacks. "
            "Pass the features, or use hierarchical clustering."
        )
    if not space.has_missing:
        return
    if space.metric == "spearman":
        space.require_coordinates("A self-organising map on ranks")
    _, _, n_present = space.compute_row_moments(centre=False)
    empty_rows = np.flatnonzero(n_present == 0)
    if len(empty_rows):
        raise InputError(
            f"All values are missing in {format_row_list(empty_rows, None)}. Remove those rows "
            "from `X`."
        )


def _resolve_grid(n_clusters: int | None, grid: tuple[int, int] | None) -> tuple[int, int]:
    if n_clusters is not None and grid is not None:
        raise InputError(
            "Pass `n_clusters` or `grid`, not both: each unit of the grid is a cluster."
        )
    if n_clusters is not None:
        check_count("n_clusters", n_clusters)
        rows = max(r for r in range(1, isqrt(min(n_clusters, MAX_UNITS)) + 1) if not n_clusters % r)
        grid = (rows, n_clusters // rows)
    grid = DEFAULT_GRID if grid is None else grid
    if np.shape(grid) != (2,):
        raise InputError(f"`grid` is {grid!r}; expected (rows, columns).")
    for side in grid:
        check_count("Each side of grid", side)
    check_limit("Units of the map", grid[0] * grid[1], MAX_UNITS, "Use a smaller grid.")
    return int(grid[0]), int(grid[1])


def _check_schedule(option: str, endpoints: tuple[float, float], maximum: float) -> None:
    if np.shape(endpoints) != (2,) or not all(0 < endpoint <= maximum for endpoint in endpoints):
        raise InputError(
            f"`{option}` is {endpoints!r}; expected (first, last), both above 0 and at most "
            f"{maximum:,}."
        )


def _decay_geometrically(first: float, last: float, progress: NDArray) -> NDArray:
    """Interpolate geometrically from `first` to `last` as `progress` goes from 0 to 1."""
    return first * np.exp(np.log(last / first) * progress)


def _iter_training_rows(
    n_observations: int, n_steps: int, size: int, rng: np.random.Generator
) -> Iterator[NDArray]:
    """Yield each training step's row index, in blocks of `size`. Every epoch is reshuffled."""
    n_epochs = max(1, BLOCK_VALUES // n_observations)  # shuffled in one call
    while n_steps > 0:
        row_indices = np.tile(
            np.arange(n_observations), (min(n_epochs, ceil(n_steps / n_observations)), 1)
        )
        order = rng.permuted(row_indices, axis=1).ravel()[:n_steps]
        n_steps -= len(order)
        yield from _split_rows(order, size)


def _split_rows(rows: NDArray, size: int) -> list[NDArray]:
    return np.split(rows, range(size, len(rows), size))


def _assign_units(data: _SomData, prototypes: NDArray, n_jobs: int | None) -> list[NDArray]:
    """Return each observation's best-matching unit, its distance, and the second-best unit."""
    factors = data.weights
    if len(factors) > 1:
        sample, means = data.sample_row_blocks(len(prototypes)), np.empty(len(factors))
        for i, one_hot in enumerate(np.eye(len(factors))):
            row_means = [
                data.compute_distances(rows, prototypes, one_hot).mean(axis=1) for rows in sample
            ]
            means[i] = np.concatenate(row_means).mean()
        factors = factors / np.where(means > 0, means, 1)

    def find_nearest_units(rows: slice) -> tuple[NDArray, NDArray, NDArray]:
        distances = data.compute_distances(rows, prototypes, factors)
        row_indices, best_units = np.arange(len(distances)), distances.argmin(axis=1)
        min_distances = distances[row_indices, best_units]
        distances[row_indices, best_units] = np.inf
        return best_units, min_distances, distances.argmin(axis=1)

    size = data.get_block_size(len(prototypes))
    blocks = [slice(start, start + size) for start in range(0, data.n_observations, size)]
    parts = map_on_threads(
        find_nearest_units,
        blocks,
        n_jobs=n_jobs,
        estimated_seconds=data.n_observations * prototypes.size * 2e-10,
    )
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def build_som_unit_table(fit: Som) -> pd.DataFrame:
    """Return a row per unit: its grid coordinates, its size and its members' mean distance."""
    n_units = fit.grid[0] * fit.grid[1]
    row, column = np.divmod(np.arange(n_units), fit.grid[1])
    size = np.bincount(fit.labels, minlength=n_units)
    mean_distance = divide_or_nan(np.bincount(fit.labels, fit.distances, n_units), size)
    return pd.DataFrame(
        {"row": row, "column": column, "size": size, "mean_distance": mean_distance}
    )


def build_som_data_type_table(space: Space, use: str) -> pd.DataFrame:
    """Return a row per data type, with its metric, weight and column range in the prototypes.

    `use` holds the names of the data types, joined by " + ".
    """
    parts = space.weighted_spaces or ((space, 1.0),)
    column_offsets = np.cumsum([0, *(part.n_features for part, _ in parts)])
    return pd.DataFrame(
        {
            "use": use.split(" + ", len(parts) - 1),
            "metric": [part.metric for part, _ in parts],
            "weight": [weight for _, weight in parts],
            "start": column_offsets[:-1],
            "stop": column_offsets[1:],
        }
    )
