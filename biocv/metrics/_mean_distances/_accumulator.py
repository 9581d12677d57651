"""The accumulator that every mean-distance algorithm updates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biocv.core import Codes, compile_kernel, compute_cluster_sizes


@dataclass(frozen=True, eq=False)
class MeanDistances:
    """Mean distances from `rows` to their own (`within`) and nearest other (`between`) cluster."""

    codes: Codes
    sizes: NDArray[np.intp]
    rows: NDArray[np.intp]
    row_codes: Codes
    within: NDArray
    between: NDArray
    neighbor: Codes

    @classmethod
    def allocate(cls, codes: Codes, rows: NDArray[np.intp] | None) -> MeanDistances:
        """Create the initial state, before any cluster is processed."""
        row_codes = codes if rows is None else codes[rows]
        rows = np.arange(len(codes)) if rows is None else rows
        within, between = np.zeros(len(row_codes)), np.full(len(row_codes), np.inf)
        neighbor = np.full(len(row_codes), -1, dtype=np.int32)
        return cls(codes, compute_cluster_sizes(codes), rows, row_codes, within, between, neighbor)

    @property
    def includes_all_rows(self) -> bool:
        """Whether `rows` includes every observation, so that symmetry halves the work."""
        return len(self.rows) == len(self.codes)

    def update_from_sums(
        self, positions: NDArray[np.intp], first_cluster: int, sums: NDArray, first_column: int = 0
    ) -> None:
        """Update from distance sums between `rows[positions]` and consecutive clusters.

        Column `first_column` of `sums` belongs to `first_cluster`. Trailing columns may belong to
        another partition.
        """
        sizes = self.sizes[first_cluster : first_cluster + sums.shape[1] - first_column]
        state = (self.row_codes, self.within, self.between, self.neighbor)
        _update_from_sums(positions, first_cluster, sums, first_column, sizes, *state)


@compile_kernel
def _update_from_sums(
    positions: NDArray,
    first_cluster: int,
    sums: NDArray,
    first_column: int,
    sizes: NDArray,
    row_codes: Codes,
    within: NDArray,
    between: NDArray,
    neighbor: Codes,
) -> None:
    for i, position in enumerate(positions):
        min_mean, nearest_cluster = between[position], neighbor[position]
        for c in range(len(sizes)):
            if first_cluster + c == row_codes[position]:
                within[position] = sums[i, first_column + c] / max(sizes[c] - 1, 1)
                continue
            mean = sums[i, first_column + c] / sizes[c]
            if mean < min_mean or (
                mean == min_mean and first_cluster + c < nearest_cluster
            ):  # R's tie-break
                min_mean, nearest_cluster = mean, first_cluster + c
        between[position], neighbor[position] = min_mean, nearest_cluster
