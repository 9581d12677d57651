"""Nearest-neighbour search, and the weighted neighbour graph that scanpy would build.

The search and the weights are implemented here as numba kernels. They support every metric and
missing values, and avoid the seconds that importing and compiling UMAP and pynndescent take. Large
data is searched through an inverted file, whose buckets are compared by the same matrix products.
"""

import threading
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core._centroids import compute_centroids
from biocv.core._distances import compute_distance_tile, estimate_pair_seconds, get_tile_slices
from biocv.core._errors import check_limit
from biocv.core._euclidean import compute_euclidean_tile
from biocv.core._jit import compile_inline, compile_kernel, compile_vector_kernel
from biocv.core._labels import compact_codes
from biocv.core._sampling import sample_rows
from biocv.core._space import ANGULAR_METRICS, RowIndexer, Space
from biocv.core._workers import limit_blas_threads, map_on_threads

MAX_EXACT_SEARCH_SIZE = 300_000
MAX_EXACT_GRAPH_SIZE = 25_000
# The inverted file probes enough buckets to reach this recall on a sample of rows.
TARGET_RECALL, N_RECALL_ROWS = 0.97, 500
BUCKETS_PER_SQRT_ROW, TRAINING_ROWS_PER_BUCKET, N_LLOYD_ITERATIONS = 1.3, 40, 5
QUERIES_PER_TASK = 8192
N_BISECTIONS = 16  # in the search for each observation's bandwidth, sigma
CHUNK_SIZE = 128  # distances screened in one vectorised loop
APPROXIMATE_METRICS = ("euclidean", "sqeuclidean", "manhattan", *ANGULAR_METRICS)


def find_nearest_neighbors(
    space: Space, k: int, n_jobs: int | None = None
) -> tuple[NDArray[np.intp], NDArray]:
    """Return the indices and distances of each observation's `k` nearest neighbours.

    An observation is not its own neighbour. Ties are resolved in favour of the lower index.
    """
    alternative = "Reduce the data to coordinates, as PCA does, or take a sample."
    check_limit(
        "Observations in an exact neighbour search", len(space), MAX_EXACT_SEARCH_SIZE, alternative
    )
    n, slices, all_rows = len(space), get_tile_slices(space), np.arange(len(space))
    k = min(k, n - 1)
    indices, distances = np.zeros((n, k), dtype=np.intp), np.full((n, k), np.inf)

    locks = [threading.Lock() for _ in slices]

    def search_block(block: int) -> None:
        """Update the neighbours of both endpoints, so that each distance is computed once."""
        for other in range(block, len(slices)):
            rows, columns = slices[block], slices[other]
            D = compute_distance_tile(space, rows, columns)
            with locks[block]:
                _update_row_neighbors(D, all_rows[rows], columns.start, True, indices, distances)
            if other != block:
                with locks[other]:
                    _update_column_neighbors(D, rows.start, indices[columns], distances[columns])

    seconds = n * n * estimate_pair_seconds(space) / 2
    map_on_threads(
        search_block,
        range(len(slices)),
        n_jobs=n_jobs,
        estimated_seconds=seconds,
        progress_label="Nearest neighbours",
    )
    return indices, distances


def find_nearest_among(
    space: Space, rows: NDArray[np.intp], candidate_rows: NDArray[np.intp]
) -> NDArray:
    """Return, for each of `rows`, the index into `candidate_rows` of its nearest neighbour."""
    return _search_candidates(space, rows, candidate_rows, 1)[:, 0]


def _search_candidates(
    space: Space, rows: NDArray[np.intp], candidate_rows: NDArray[np.intp], k: int
) -> NDArray[np.intp]:
    indices, distances = np.zeros((len(rows), k), dtype=np.intp), np.full((len(rows), k), np.inf)
    step, queries = get_tile_slices(space)[0].stop, np.arange(len(rows))
    for i, j in product(range(0, len(rows), step), range(0, len(candidate_rows), step)):
        D = compute_distance_tile(space, rows[i : i + step], candidate_rows[j : j + step])
        _update_row_neighbors(D, queries[i : i + step], j, False, indices, distances)
    return indices


@compile_kernel
def _update_row_neighbors(
    D: NDArray, rows: NDArray, column: int, skip_self: bool, indices: NDArray, distances: NDArray
) -> None:
    """Offer row i of `D`, whose first column is observation `column`, to `indices[rows[i]]`."""
    for i in range(len(D)):
        row = rows[i]
        for start in range(0, D.shape[1], CHUNK_SIZE):
            chunk, max_distance = D[i, start : start + CHUNK_SIZE], D.dtype.type(distances[row, -1])
            n_nearer = np.int32(0)
            for j in range(len(chunk)):  # vectorised; few chunks contain a nearer neighbour
                n_nearer += np.int32(chunk[j] <= max_distance)
            if n_nearer == 0:
                continue
            for j in range(len(chunk)):
                if chunk[j] <= max_distance and not (skip_self and row == column + start + j):
                    _insert_neighbor(indices, distances, row, column + start + j, chunk[j])
                    max_distance = D.dtype.type(distances[row, -1])


@compile_kernel
def _update_column_neighbors(D: NDArray, row: int, indices: NDArray, distances: NDArray) -> None:
    max_distances = np.empty(D.shape[1], D.dtype)
    for j in range(len(max_distances)):
        max_distances[j] = distances[j, -1]
    for i in range(len(D)):
        for start in range(0, D.shape[1], CHUNK_SIZE):
            chunk, max_distance = (
                D[i, start : start + CHUNK_SIZE],
                max_distances[start : start + CHUNK_SIZE],
            )
            n_nearer = np.int32(0)
            for j in range(len(chunk)):
                n_nearer += np.int32(chunk[j] <= max_distance[j])
            if n_nearer == 0:
                continue
            for j in range(len(chunk)):
                if chunk[j] <= max_distance[j]:
                    _insert_neighbor(indices, distances, start + j, row + i, chunk[j])
                    max_distance[j] = distances[start + j, -1]


@compile_inline
def _insert_neighbor(
    indices: NDArray, distances: NDArray, i: int, other: int, distance: float
) -> None:
    """Insert into row `i`, which stays sorted by (distance, index) for any insertion order."""
    rank = size = indices.shape[1]
    while rank > 0 and (distances[i, rank - 1], indices[i, rank - 1]) > (distance, other):
        if rank < size:
            indices[i, rank], distances[i, rank] = indices[i, rank - 1], distances[i, rank - 1]
        rank -= 1
    if rank < size:
        indices[i, rank], distances[i, rank] = other, distance


def build_neighbor_graph(
    space: Space, n_neighbors: int = 15, n_jobs: int | None = None
) -> sparse.csr_array:
    """Build the graph of `sc.pp.neighbors` in any space. `n_neighbors` counts the row itself."""
    return compute_connectivities(*find_graph_neighbors(space, n_neighbors - 1, n_jobs))


def find_graph_neighbors(
    space: Space, k: int, n_jobs: int | None = None
) -> tuple[NDArray[np.intp], NDArray]:
    """Find the `k` nearest neighbours: exactly, or above `MAX_EXACT_GRAPH_SIZE` approximately.

    The approximate search is an inverted file (Jégou et al. 2011). Observations are assigned to
    k-means buckets, and each is compared with the members of its nearest buckets.
    """
    if not needs_approximate_search(space):
        return find_nearest_neighbors(space, k, n_jobs)
    n, centres = len(space), _fit_bucket_centres(space, n_jobs)
    buckets = _assign_buckets(space, centres, n_jobs)
    order = np.argsort(buckets, kind="stable")
    space, buckets = space.take(order), buckets[order]
    bounds = np.searchsorted(buckets, np.arange(len(centres) + 1)).tolist()
    n_probes = _calibrate_probe_count(space, centres, buckets, k)
    indices, distances = np.zeros((n, k), dtype=np.intp), np.full((n, k), np.inf)
    step = get_tile_slices(space)[0].stop

    def search_bucket(rows: NDArray[np.intp], start: int, stop: int) -> None:
        for i, j in product(range(0, len(rows), step), range(start, stop, step)):
            D = compute_distance_tile(space, rows[i : i + step], slice(j, min(j + step, stop)))
            _update_row_neighbors(D, rows[i : i + step], j, True, indices, distances)

    def search_queries(first_row: int) -> None:
        rows = np.arange(first_row, min(first_row + QUERIES_PER_TASK, n))
        D = _compute_centre_distances(space, rows, centres)
        is_probed = (np.partition(D, n_probes - 1, axis=1)[:, [n_probes - 1]] >= D).T.copy()
        is_probed[buckets[rows], rows - first_row] = False
        # A row's own bucket comes first, because it gives a tight bound for screening the others.
        for bucket in range(buckets[rows[0]], buckets[rows[-1]] + 1):
            search_bucket(rows[buckets[rows] == bucket], *bounds[bucket : bucket + 2])
        for bucket in np.flatnonzero(is_probed.any(axis=1)).tolist():
            search_bucket(rows[is_probed[bucket]], *bounds[bucket : bucket + 2])
        incomplete_rows = rows[np.isinf(distances[rows, -1])]  # too few candidates in the buckets
        distances[incomplete_rows] = np.inf
        search_bucket(incomplete_rows, 0, n)

    tasks = range(0, n, QUERIES_PER_TASK)
    map_on_threads(search_queries, tasks, n_jobs=n_jobs, progress_label="Nearest neighbours")
    inverse = np.argsort(order)
    return order[indices[inverse]], distances[inverse]


def _compute_centre_distances(space: Space, rows: RowIndexer, centres: NDArray) -> NDArray:
    return compute_euclidean_tile(space.get_dense_rows(rows, centres.dtype), centres)


def _assign_buckets(space: Space, centres: NDArray, n_jobs: int | None) -> NDArray[np.intp]:
    def assign_block(rows: slice) -> NDArray[np.intp]:
        return _compute_centre_distances(space, rows, centres).argmin(axis=1)

    return np.concatenate(map_on_threads(assign_block, get_tile_slices(space), n_jobs=n_jobs))


def _fit_bucket_centres(space: Space, n_jobs: int | None) -> NDArray:
    """Run a few of Lloyd's iterations on a sample of rows."""
    n_buckets = int(BUCKETS_PER_SQRT_ROW * np.sqrt(len(space)))
    sample = space.take(sample_rows(len(space), TRAINING_ROWS_PER_BUCKET * n_buckets, 0))
    centres = sample.get_dense_rows(sample_rows(len(sample), n_buckets, 1), space.X.dtype)
    for _ in range(N_LLOYD_ITERATIONS):
        codes = compact_codes(_assign_buckets(sample, centres, n_jobs).astype(np.int32))[0]
        centres = np.ascontiguousarray(compute_centroids(sample, codes), space.X.dtype)
    return centres


def _calibrate_probe_count(
    space: Space, centres: NDArray, buckets: NDArray[np.intp], k: int
) -> int:
    """Return the fewest buckets that contain `TARGET_RECALL` of sampled rows' exact neighbours."""
    rows = sample_rows(len(space), N_RECALL_ROWS, 2)
    with limit_blas_threads():
        neighbors = _search_candidates(space, rows, np.arange(len(space)), k + 1)[:, 1:]
        ranks = _compute_centre_distances(space, rows, centres).argsort(axis=1).argsort(axis=1)
    neighbor_ranks = np.take_along_axis(ranks, buckets[neighbors], axis=1)
    return int(np.quantile(neighbor_ranks, TARGET_RECALL, method="higher")) + 1


def needs_approximate_search(space: Space) -> bool:
    """Return whether the neighbour graph of `space` is built by approximate search."""
    return (
        len(space) > MAX_EXACT_GRAPH_SIZE
        and space.has_coordinates
        and space.metric in APPROXIMATE_METRICS
    )


def compute_connectivities(indices: NDArray[np.intp], distances: NDArray) -> sparse.csr_array:
    """Weight the neighbours as UMAP does (McInnes et al. 2018)."""
    directed = build_neighbor_matrix(indices, _compute_membership_strengths(distances))
    return directed + directed.T - directed.multiply(directed.T)


def build_neighbor_matrix(indices: NDArray[np.intp], values: NDArray) -> sparse.csr_array:
    """Return a square sparse matrix with `values[i, j]` in row i and column `indices[i, j]`."""
    n, k = indices.shape
    return sparse.csr_array((values.ravel(), indices.ravel(), np.arange(n + 1) * k), (n, n))


@compile_vector_kernel
def _compute_membership_strengths(distances: NDArray) -> NDArray:
    """Return exp(-(distance - rho) / sigma), with sigma such that a row sums to log2(k + 1)."""
    n, k = distances.shape
    weights = np.ones((n, k))
    for i in range(n):
        rho = 0.0
        for j in range(k - 1, -1, -1):
            rho = distances[i, j] if distances[i, j] > 0 else rho
        # UMAP's lower bound on sigma, and a sigma at which every weight is near 1.
        low, high = 1e-3 * distances[i].sum() / (k + 1), 8 * distances[i, k - 1]
        if high == 0:  # every neighbour is a duplicate
            continue
        for _ in range(N_BISECTIONS):
            sigma, total = np.sqrt(low * high), 0.0
            for j in range(k):
                weights[i, j] = np.exp(-max(distances[i, j] - rho, 0) / sigma)
                total += weights[i, j]
            low, high = (low, sigma) if total > np.log2(k + 1) else (sigma, high)
    return weights
