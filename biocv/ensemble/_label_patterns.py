"""An ensemble reduced to its distinct label patterns, the input of every consensus method.

Observations with equal labels in all partitions are indistinguishable, so each pattern is stored
once, with its count. Every method then reduces to a vote matrix: a row for each cluster of each
partition, and a column for each consensus cluster.

The sums are kernels, since each method passes over all labels many times. They are 15 times as fast
as clue's, which at a million cells saves many seconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Clusterings,
    Codes,
    InputError,
    Seed,
    as_partitions,
    check_limit,
    compile_kernel,
)

DEFAULT_N_LANDMARKS, MAX_LANDMARKS = 3000, 10_000  # patterns in a dendrogram
MAX_VOTES = 25_000_000
BLOCK_VALUES = 1 << 15


@dataclass(frozen=True, eq=False)
class LabelPatterns:
    """Distinct label patterns.

    Attributes
    ----------
    codes
        Partitions x patterns; -1 is unlabelled. Every pattern has a label somewhere.
    weights
        The number of observations with each pattern.
    offsets
        Partition j has the rows `offsets[j]:offsets[j + 1]` of a vote matrix.
    """

    codes: Codes
    weights: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_clusters(self) -> NDArray[np.int64]:
        """Each partition's number of clusters."""
        return np.diff(self.offsets)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """The size of each cluster of each partition."""
        return self.count_overlaps(np.zeros(len(self), dtype=np.int32))[:, 0]

    def get_rows(self, partition: int) -> slice:
        """Return the rows of the vote matrix that belong to the index `partition`."""
        return slice(self.offsets[partition], self.offsets[partition + 1])

    def sum_per_partition(self, table: NDArray) -> NDArray:
        """Replace each row of `table` with the sum of all rows of its partition."""
        return np.repeat(np.add.reduceat(table, self.offsets[:-1]), self.n_clusters, axis=0)

    def count_overlaps(self, labels: Codes, n_partitions: int | None = None) -> NDArray[np.int64]:
        """Return the contingency table of the clusters of all partitions against `labels`.

        With `n_partitions`, only that many leading partitions are counted.
        """
        codes = self.codes[:n_partitions]
        shape = int(self.offsets[len(codes)]), int(labels.max()) + 1
        _check_vote_matrix_size(*shape)
        table = np.zeros(shape, dtype=np.int64)
        _count_overlaps(codes, self.offsets, self.weights, labels, table)
        return table

    def take(self, columns: NDArray[np.intp], weights: NDArray[np.int64]) -> LabelPatterns:
        """Return the patterns at the indices `columns`, with new `weights`."""
        return LabelPatterns(self.codes.take(columns, axis=1), weights, self.offsets)

    def reorder_partitions(self, order: list[int]) -> LabelPatterns:
        """Return a copy with the partitions in `order`."""
        offsets = np.append(0, np.cumsum(self.n_clusters[order]))
        return LabelPatterns(self.codes[order], self.weights, offsets)

    def iter_vote_sums(self, votes: NDArray) -> Iterator[tuple[slice, NDArray]]:
        """Yield the rows of `sum_votes(votes)` in cache-sized blocks, each with its slice."""
        vote_rows, columns = np.nonzero(votes)
        bounds = np.searchsorted(vote_rows, np.arange(len(votes) + 1))
        parts = bounds.astype(np.uint32), columns.astype(np.uint32), votes[vote_rows, columns]
        block_size = max(1, BLOCK_VALUES // votes.shape[1])
        for start in range(0, len(self), block_size):
            block = np.zeros((min(block_size, len(self) - start), votes.shape[1]))
            _add_votes(self.codes, self.offsets, start, *parts, block)
            yield slice(start, start + len(block)), block

    def sum_votes(self, votes: NDArray) -> NDArray:
        """Sum `votes` over each pattern's clusters. The result is patterns x consensus clusters."""
        total = np.empty((len(self), votes.shape[1]))
        for rows, block in self.iter_vote_sums(votes):
            total[rows] = block
        return total

    def average_label_entries(self, table: NDArray, labels: Codes) -> NDArray:
        """Average `table[cluster, label]` over the clusters that each pattern is in."""
        total, count = np.zeros(len(self)), np.zeros(len(self))
        _sum_label_entries(self.codes, self.offsets, table, labels, total, count)
        return total / count

    def sample_landmarks(self, n_landmarks: int, rng: Seed) -> LabelPatterns:
        """Sample at most `n_landmarks` patterns, reweighted to represent all patterns.

        This is priority sampling (Duffield, Lund and Thorup 2007). Half of the sampling weight is
        distributed uniformly over the observations and half over the clusters, so that rare
        clusters are kept.
        """
        if len(self) <= n_landmarks:
            return self
        mean_sizes = self.sum_per_partition(self.sizes) / np.repeat(
            self.n_clusters, self.n_clusters
        )
        rarity = 1 + self.average_label_entries(
            (mean_sizes / self.sizes)[:, None], np.zeros(len(self), dtype=np.int32)
        )
        priority = self.weights * rarity / (1 - np.random.default_rng(rng).random(len(self)))
        order = np.argpartition(-priority, n_landmarks)
        selected = np.sort(order[:n_landmarks])
        weights = np.maximum(
            self.weights[selected], priority[order[n_landmarks]] / rarity[selected]
        )
        return self.take(selected, np.rint(weights).astype(np.int64))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Partitions as label patterns, with the mapping from observations to patterns.

    Attributes
    ----------
    patterns
        The distinct patterns. Patterns and clusters are numbered by first appearance, so nothing
        computed from them can depend on the names of the labels.
    pattern_indices
        Each observation's pattern index; -1 if no partition labels it.
    names
        The names of the partitions that label at least one observation.
    observation_names
        The observations' names, if they have any.
    label_order
        For each partition, its clusters in the order of their labels.
    notes
        Messages on excluded partitions and unlabelled observations.
    """

    patterns: LabelPatterns
    pattern_indices: NDArray[np.intp]
    names: pd.Index
    observation_names: pd.Index | None
    label_order: list[Codes]
    notes: tuple[str, ...]

    def expand_to_observations(self, values: NDArray, fill: float) -> NDArray:
        """Map per-pattern `values` to observations, with `fill` for those without a pattern."""
        expanded = values[self.pattern_indices]
        expanded[self.pattern_indices < 0] = fill
        return expanded


def as_ensemble(partitions: Clusterings | Ensemble) -> Ensemble:
    """Convert `partitions`, in any form that `as_partitions` accepts, to an `Ensemble`."""
    if isinstance(partitions, Ensemble):
        return partitions
    parsed = as_partitions(partitions)
    for name, groups in zip(parsed.names, parsed.groups, strict=True):
        if groups.dtype.kind == "f" and (groups % 1 > 0).any():
            raise InputError(f"Partition {name!r} contains fractions; expected cluster labels.")
    counts = np.array([len(groups) for groups in parsed.groups])
    nonempty = np.flatnonzero(counts)
    if len(nonempty) == 0:
        raise InputError("`partitions` labels no observation: all labels are missing.")
    _check_vote_matrix_size(counts.sum(), counts.max())
    pattern_indices, first_rows = _find_distinct_columns(parsed.codes, counts)
    codes = np.empty((len(nonempty), len(first_rows)), dtype=np.int32)
    label_order = [np.full(counts[j], -1, dtype=np.int32) for j in nonempty]
    for row, order, j in zip(codes, label_order, nonempty, strict=True):
        _renumber_clusters(parsed.codes[j], first_rows, order, row)
    weights = np.bincount(pattern_indices + 1)[1:].astype(np.int64)
    patterns = LabelPatterns(codes, weights, np.append(0, np.cumsum(counts[nonempty])))
    notes = []
    if len(nonempty) < len(counts):
        notes.append(f"{len(counts) - len(nonempty)} partitions label nothing and were left out.")
    if n_unlabelled := len(pattern_indices) - weights.sum():
        notes.append(f"{n_unlabelled} observations have no label in any partition.")
    return Ensemble(
        patterns, pattern_indices, parsed.names[nonempty], parsed.objects, label_order, tuple(notes)
    )


def _check_vote_matrix_size(n_rows: int, n_columns: int) -> None:
    """Raise `LimitError` if the vote matrix would have more than `MAX_VOTES` entries."""
    check_limit(
        "Clusters of all partitions x consensus clusters",
        int(n_rows) * int(n_columns),
        MAX_VOTES,
        "Check that the labels are observations x partitions, or use fewer or coarser partitions.",
    )


def divide_by_totals(table: NDArray, totals: NDArray | None = None) -> NDArray:
    """Divide `table` by `totals`, by default its row sums, with 0 / 0 = 0."""
    totals = table.sum(axis=1, keepdims=True) if totals is None else totals
    return table / np.where(totals > 0, totals, 1)


def _find_distinct_columns(
    codes: Codes, counts: NDArray
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return each observation's pattern index, and each pattern's first observation."""
    key, key_range = np.zeros(codes.shape[1], dtype=np.int64), 1
    for row, count in zip(codes, counts.tolist(), strict=True):
        if key_range * (count + 1) >= 2**62:  # the next digit would overflow
            key, key_range = pd.factorize(key)[0], len(key)
        key *= count + 1  # each partition adds a digit, from 0 for no label
        key += row + 1
        key_range *= count + 1
    labelled = codes.max(axis=0) >= 0
    pattern_indices = np.full(len(key), -1)
    pattern_indices[labelled] = pd.factorize(key[labelled])[0]
    # Numbered by first appearance, a new pattern is one that raises the running maximum.
    return pattern_indices, np.flatnonzero(
        np.diff(np.maximum.accumulate(pattern_indices), prepend=-1)
    )


@compile_kernel
def _renumber_clusters(
    old_codes: Codes, first_rows: NDArray, code_map: Codes, codes: Codes
) -> None:
    """Renumber clusters by first appearance into `codes`; `code_map` maps old codes to new."""
    count = 0
    for i in range(len(first_rows)):
        old_code = old_codes[first_rows[i]]
        if old_code >= 0 and code_map[old_code] < 0:
            code_map[old_code] = count
            count += 1
        codes[i] = code_map[old_code] if old_code >= 0 else -1


@compile_kernel
def _count_overlaps(
    codes: Codes, offsets: NDArray, weights: NDArray, labels: Codes, table: NDArray
) -> None:
    for j in range(len(codes)):
        row, part = codes[j], table[offsets[j] :]
        for i in range(len(row)):
            if row[i] >= 0 and labels[i] >= 0:
                # Unsigned indices skip numba's check for negative indices.
                part[np.uint32(row[i]), np.uint32(labels[i])] += weights[i]


@compile_kernel
def _add_votes(
    codes: Codes,
    offsets: NDArray,
    start: int,
    indptr: NDArray,
    indices: NDArray,
    votes: NDArray,
    block: NDArray,
) -> None:
    for j in range(len(codes)):
        row, bounds = codes[j, start:], indptr[offsets[j] :]
        for i in range(len(block)):
            if row[i] >= 0:
                entry, stop = bounds[np.uint32(row[i])], bounds[np.uint32(row[i] + 1)]
                while entry < stop:
                    block[i, indices[entry]] += votes[entry]
                    entry += np.uint32(1)


@compile_kernel
def _sum_label_entries(
    codes: Codes, offsets: NDArray, table: NDArray, labels: Codes, total: NDArray, count: NDArray
) -> None:
    for j in range(len(codes)):
        for i in range(len(labels)):
            if codes[j, i] >= 0:
                total[i] += table[offsets[j] + codes[j, i], labels[i]]
                count[i] += 1
