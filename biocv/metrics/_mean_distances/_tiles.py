"""Compute each tile of distances once, and reduce it to per-cluster sums for all partitions."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from biocv.core import (
    TILE_SIZE,
    Codes,
    Space,
    compile_vector_kernel,
    compute_distance_tile,
    estimate_pair_seconds,
    get_tile_slices,
    map_on_threads,
    show_progress,
)
from biocv.metrics._mean_distances._accumulator import MeanDistances

MAX_SUMS = 50_000_000  # observations x clusters in memory
CLUSTERS_PER_PASS = 4096  # at this count, summation costs about as much as the distances
MAX_BANDS = 32  # fixed, so that sums are added in the same order for any number of workers


@dataclass(frozen=True)
class TileMembership:
    """Cluster membership of the observations along one axis of a tile.

    Similar partitions have identical clusters within a tile, so each distinct indicator pattern is
    stored once: `clusters[i]` has the members `patterns[pattern_indices[i]]`.
    """

    rows: slice
    clusters: NDArray[np.intp]
    pattern_indices: NDArray[np.intp]
    patterns: NDArray[np.bool_]


def count_distances(results: list[MeanDistances]) -> float:
    """Count the distances that the tiled algorithm would compute."""
    n, n_queries = len(results[0].codes), len(results[0].rows)
    return sum(
        n * n_queries / (2 if _can_use_symmetry(batch) else 1)
        for batch in _split_into_batches(results)
    )


def fill_mean_distances(space: Space, results: list[MeanDistances], n_jobs: int | None) -> None:
    """Fill `results`, with one pass over the distances per batch of partitions."""
    for batch in _split_into_batches(results):
        _fill_batch(space, batch, n_jobs)


def _can_use_symmetry(batch: list[MeanDistances]) -> bool:
    clusters = sum(len(result.sizes) for result in batch)
    return batch[0].includes_all_rows and clusters * len(batch[0].codes) <= MAX_SUMS


def _split_into_batches(results: list[MeanDistances]) -> list[list[MeanDistances]]:
    """Batch partitions so that their sums fit `MAX_SUMS`, unless extra passes cost more."""
    clusters = np.cumsum([len(result.sizes) for result in results])
    if clusters[-1] * len(results[0].codes) > MAX_SUMS and clusters[-1] <= CLUSTERS_PER_PASS:
        return [results]
    group = clusters // max(CLUSTERS_PER_PASS, MAX_SUMS // len(results[0].codes) + 1)
    return [[results[j] for j in np.flatnonzero(group == g)] for g in np.unique(group)]


def compute_cluster_distance_sums(
    space: Space, partitions: Codes, n_jobs: int | None
) -> list[NDArray]:
    """Return, for each partition, every observation's summed distance to every cluster."""
    space, order, column_offsets, memberships = _sort_into_tiles(space, partitions)
    sums = _compute_symmetric_sums(space, memberships, column_offsets[-1], n_jobs)[
        np.argsort(order)
    ]
    return np.split(sums, column_offsets[1:-1], axis=1)


def _sort_into_tiles(
    space: Space, partitions: Codes
) -> tuple[Space, NDArray, list[int], list[TileMembership]]:
    """Sort by the common refinement, so that a tile spans few clusters, and index the clusters."""
    order = np.arange(len(space))
    if space.metric != "precomputed":
        order = np.lexsort(partitions[::-1])
        space, partitions = space.take(order), partitions[:, order]
    column_offsets = np.append(0, np.cumsum(partitions.max(axis=1) + 1))
    memberships = [
        _build_tile_membership(partitions[:, rows], column_offsets[:-1], rows)
        for rows in get_tile_slices(space)
    ]
    return space, order, column_offsets.tolist(), memberships


def _fill_batch(space: Space, batch: list[MeanDistances], n_jobs: int | None) -> None:
    space, order, column_offsets, memberships = _sort_into_tiles(
        space, np.array([result.codes for result in batch])
    )

    def update_results(positions: NDArray[np.intp], sums: NDArray) -> None:
        for result, column in zip(batch, column_offsets, strict=False):
            result.update_from_sums(positions, 0, sums, column)

    if _can_use_symmetry(batch):
        update_results(
            order, _compute_symmetric_sums(space, memberships, column_offsets[-1], n_jobs)
        )
        return

    sorted_rows = np.argsort(order)[batch[0].rows]

    def process_block(positions: NDArray[np.intp]) -> None:
        sums = np.zeros((column_offsets[-1], len(positions)))
        for membership in memberships:
            _accumulate_tile(
                sums,
                0,
                compute_distance_tile(space, membership.rows, sorted_rows[positions]),
                membership,
            )
        update_results(positions, sums.T)

    step = max(1, min(TILE_SIZE, memberships[0].rows.stop, MAX_SUMS // 16 // column_offsets[-1]))
    blocks = np.array_split(np.argsort(sorted_rows), math.ceil(len(sorted_rows) / step))
    estimated_seconds = count_distances(batch) * estimate_pair_seconds(space)
    map_on_threads(
        process_block,
        blocks,
        n_jobs=n_jobs,
        estimated_seconds=estimated_seconds,
        progress_label="Distances",
    )


def _build_tile_membership(codes: NDArray, offsets: NDArray, rows: slice) -> TileMembership:
    partition, member = np.nonzero(codes >= 0)
    ids = codes[partition, member] + offsets[partition]
    clusters = np.flatnonzero(np.bincount(ids))
    indicator = np.zeros((len(clusters), codes.shape[1]), dtype=bool)
    indicator[np.searchsorted(clusters, ids), member] = True
    packed = np.packbits(indicator, axis=1)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first_indices, pattern_indices = np.unique(keys, return_index=True, return_inverse=True)
    return TileMembership(rows, clusters, pattern_indices, indicator[first_indices])


def _compute_symmetric_sums(
    space: Space, memberships: list[TileMembership], n_clusters: int, n_jobs: int | None
) -> NDArray:
    """Add each tile to its row and column sums. The tasks of a round write disjoint bands."""
    sums = np.zeros((n_clusters, len(space)))
    n_bands = min(MAX_BANDS, len(memberships))
    bands = [memberships[b::n_bands] for b in range(n_bands)]

    def process_band_pair(pair: tuple[int, int]) -> None:
        for left in bands[pair[0]]:
            for right in bands[pair[1]]:
                if pair[0] != pair[1] or left.rows.start <= right.rows.start:
                    D = compute_distance_tile(space, left.rows, right.rows)
                    _accumulate_tile(sums, right.rows.start, D, left)
                    if left is not right:
                        _accumulate_tile(sums, left.rows.start, D.T, right)

    estimated_seconds = len(space) ** 2 * (
        estimate_pair_seconds(space) + 2e-11 * len(memberships[0].patterns)
    )
    run_round = partial(
        map_on_threads,
        process_band_pair,
        n_jobs=n_jobs,
        estimated_seconds=estimated_seconds / n_bands,
    )
    for round_index in show_progress(range(n_bands), n_bands, "Distances"):
        band_pairs = [(a, (round_index - a) % n_bands) for a in range(n_bands)]
        unique_pairs = [(a, b) for a, b in band_pairs if a <= b]
        run_round(sorted(unique_pairs, key=lambda pair: pair[0] == pair[1]))
    return sums.T


def _accumulate_tile(sums: NDArray, first_row: int, D: NDArray, membership: TileMembership) -> None:
    """Add to `sums` (clusters x observations) the tile `D`, whose column 0 is `first_row`."""
    _scatter_add(
        sums,
        first_row,
        membership.patterns.astype(D.dtype) @ D,
        membership.clusters,
        membership.pattern_indices,
    )


@compile_vector_kernel
def _scatter_add(
    sums: NDArray, first_row: int, totals: NDArray, clusters: NDArray, pattern_indices: NDArray
) -> None:
    for c in range(len(clusters)):
        target, source = (
            sums[clusters[c], first_row : first_row + totals.shape[1]],
            totals[pattern_indices[c]],
        )
        for i in range(len(source)):
            target[i] += source[i]
