"""Failed samples and repeated measures among bulk samples, from their correlations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from biocv.core import Codes, compact_codes, normalize_rows, select_evenly_spaced
from biocv.diagnostics._diagnosis import Diagnosis, make_diagnosis

N_CORRELATED_SAMPLES = 10  # kept for each sample
MEDIAN_SAMPLE_SIZE, BLOCK_SIZE = 200, 256
# A sample is an outlier if its smallest correlation distance is this multiple of the median over
# all pairs. In 11 public cohorts, the largest multiple is 1.2.
MIN_OUTLIER_DISTANCE_RATIO = 2
# In centred data a typical pair is uncorrelated. There, an outlier's highest correlation is below
# this fraction of the median one, provided that the median shows some structure.
MAX_OUTLIER_CORRELATION_RATIO, MIN_MEDIAN_BEST_CORRELATION = 0.25, 0.3
MIN_SAMPLES_FOR_OUTLIERS = 8
# Without donor labels, up to three samples are replicates if their correlation distance is below
# this fraction of the distance to the third most correlated sample.
MAX_REPLICATE_DISTANCE_RATIO, REPLICATE_REFERENCE_RANK = 0.25, 2
MIN_REPEAT_FRACTION = 1 / 3  # of a cluster's samples, for the repeats to be its cause


@dataclass(frozen=True, eq=False)
class SampleCorrelations:
    """Each sample's most correlated `neighbors`, in descending order of their `correlations`.

    `median` is the median correlation over the pairs of up to `MEDIAN_SAMPLE_SIZE` samples.
    """

    neighbors: NDArray[np.intp]
    correlations: NDArray
    median: float

    @classmethod
    def from_values(cls, values: NDArray) -> Self:
        """Correlate the rows of `values`: the log expression of two or more samples."""
        unit_rows = normalize_rows(values - values.mean(axis=1, keepdims=True))
        neighbors, correlations = [], []
        for start in range(0, len(values), BLOCK_SIZE):
            block = unit_rows[start : start + BLOCK_SIZE] @ unit_rows.T
            np.fill_diagonal(block[:, start:], -np.inf)
            order = np.argsort(-block, axis=1)[:, : min(N_CORRELATED_SAMPLES, len(values) - 1)]
            neighbors.append(order)
            correlations.append(np.take_along_axis(block, order, axis=1))
        sample = unit_rows[select_evenly_spaced(len(values), MEDIAN_SAMPLE_SIZE)]
        median = np.median((sample @ sample.T)[np.triu_indices(len(sample), 1)])
        return cls(np.vstack(neighbors), np.vstack(correlations), float(median))

    def find_outliers(self) -> dict[int, Diagnosis]:
        """Return the diagnosis of each sample that resembles no other, by its index."""
        best = self.correlations[:, 0]
        if len(best) < MIN_SAMPLES_FOR_OUTLIERS:
            return {}
        median_best = np.median(best)
        is_outlier = 1 - best > MIN_OUTLIER_DISTANCE_RATIO * max(1 - self.median, 1e-4)
        if median_best >= MIN_MEDIAN_BEST_CORRELATION:
            is_outlier |= best < MAX_OUTLIER_CORRELATION_RATIO * median_best
        return {
            index: make_diagnosis(
                "outlier sample",
                f"Its highest correlation with another sample is {best[index]:.2f}, against "
                f"{median_best:.2f} for the median sample.",
            )
            for index in np.flatnonzero(is_outlier).tolist()
        }

    def find_replicate_groups(self, donors: Codes | None) -> Codes | None:
        """Return a code per sample that repeated measures share, or None if there are none.

        With at least as many `donors` as samples per donor, each donor is a group. With fewer, as
        in several tissues of three animals, a sample is linked only to those of its donor that it
        resembles more than any other donor's. A sample with donor code -1 is independent.
        """
        n = len(self.neighbors)
        if donors is None:
            distances = 1 - self.correlations
            if distances.shape[1] <= REPLICATE_REFERENCE_RANK:
                return None
            reference = distances[:, [REPLICATE_REFERENCE_RANK]]
            groups = self._link_samples(distances < MAX_REPLICATE_DISTANCE_RATIO * reference)
        else:
            groups = compact_codes(np.where(donors < 0, donors.max() + 1 + np.arange(n), donors))[0]
            if (groups.max() + 1) ** 2 < n:
                is_same_donor = groups[self.neighbors] == groups[:, None]
                groups = self._link_samples(np.logical_and.accumulate(is_same_donor, axis=1))
        return groups if groups.max() + 1 < n else None

    def _link_samples(self, is_linked: NDArray[np.bool_]) -> Codes:
        edges, n = (np.nonzero(is_linked)[0], self.neighbors[is_linked]), len(is_linked)
        graph = sparse.csr_array((np.ones(is_linked.sum()), edges), shape=(n, n))
        return connected_components(graph, directed=False)[1].astype(np.int32)


def diagnose_outlier_cluster(
    outliers: Mapping[int, Diagnosis], rows: NDArray[np.intp]
) -> Diagnosis | None:
    """Return the cause of a cluster if at least half of its `rows` are `outliers`."""
    found = [outliers[row] for row in rows.tolist() if row in outliers]
    if 2 * len(found) < len(rows):
        return None
    evidence = f"{len(found)} of its {len(rows)} samples resemble no other sample."
    return found[0] if len(rows) == 1 else found[0]._replace(evidence=evidence)


def diagnose_repeated_measures(replicate_groups: Codes) -> Diagnosis | None:
    """Return the cause of a cluster that is not supported, from its samples' `replicate_groups`."""
    n_samples, n_subjects = len(replicate_groups), len(np.unique(replicate_groups))
    if n_samples - n_subjects < MIN_REPEAT_FRACTION * n_samples:
        return None
    return make_diagnosis(
        "repeated measures",
        f"Its {n_samples} samples come from {n_subjects} subject{'s' * (n_subjects > 1)}, and one "
        "sample per subject does not support it.",
        "Claim no subtype from it without more subjects.",
    )
