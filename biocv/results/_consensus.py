"""The results of consensus clustering and of voting."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Codes
from biocv.results._base import ClusterResult, Result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConsensusResult(ClusterResult):
    """The consensus of several clusterings.

    Attributes
    ----------
    rows
        The indices in the AnnData of the observations used. The next three arrays are aligned with
        them.
    labels, confidence, tied
        As in `ensemble.Consensus`: an unassigned observation has the label -1.
    clusters
        A row per cluster: its `size`, mean `confidence`, and `consensus`, the mean co-association
        of its pairs.
    partitions
        A row per partition: `n_clusters`, the fraction of observations that it labels (`coverage`),
        and its `adjusted_rand` with the consensus.
    cdf, pac, ambiguous
        As in `ensemble.consensus_cdf`.
    matrix, matrix_rows
        The co-association of about 400 observations from all clusters, and their indices in
        `labels`.
    """

    rows: NDArray[np.intp]
    labels: Codes
    confidence: NDArray
    tied: NDArray[np.bool_]
    partitions: pd.DataFrame
    cdf: pd.DataFrame
    pac: float
    ambiguous: list[float]
    matrix: NDArray
    matrix_rows: NDArray[np.intp]

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return len(self.clusters)

    def __repr__(self) -> str:
        header = (
            f"The {self.params['method']} consensus of {len(self.partitions)} partitions puts "
            f"{self.clusters['size'].sum()} of {len(self.labels)} {self.noun} in "
            f"{self.n_clusters} clusters; PAC {self.pac:.2f}."
        )
        return "\n".join([header, repr(self.clusters.round(2)), *self.notes])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConsensusSweep(Result):
    """Consensus clustering of samples at each k from 2 to 10.

    Attributes
    ----------
    curve
        A row per `n_clusters`: `pac`, the fraction of pairs with a consensus between 0.1 and 0.9,
        and the `area` under the consensus CDF.
    labels
        Samples x k: the consensus clusters.
    matrices, shown
        For each k, the consensus of up to 200 samples in percent, and their rows in `labels`.
    clinical
        `column`, `row` and `value` or `number`: each sample's clinical values.
    associations
        Each clinical `column` against the recommended labels: its `test` and `p_value`.
    """

    curve: pd.DataFrame
    labels: NDArray[np.int32]
    matrices: NDArray[np.uint8]
    shown: NDArray[np.intp]
    clinical: pd.DataFrame
    associations: pd.DataFrame

    def __repr__(self) -> str:
        tables = [table for table in (self.curve, self.associations) if len(table)]
        return "\n".join(table.round(3).to_string(index=False) for table in tables)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VoteResult(Result):
    """The outcome of a vote. The last four tables are None without true labels.

    Attributes
    ----------
    cells
        A row per cell that `mask` selects: its `position` in the AnnData, the `label`, the
        `agreement` (the leading label's fraction of the votes cast), `n_votes` and `tied`.
    annotators
        A row per annotator: the fraction of cells that it labels (`coverage`), and of those the
        fraction on which it `agrees` with the vote. With true labels, its `accuracy`.
    overall
        One row of scores. `accuracy` is the fraction of cells whose voted label is true, and
        `plurality` gives a tie the credit of a random choice. `majority` is the accuracy of the
        vote of right against wrong, which lies at `position` between the bounds `lower` (0) and
        `upper` (1), and would be `independent` for independent annotators. `best` is the best
        annotator's accuracy. `plurality` is never below `majority`, and may exceed `upper`.
    per_type
        The same scores and the diversity measures, in a row per true cell type.
    accuracies
        The `accuracy` of each `annotator` on each `cell_type`.
    diversity
        A row per diversity measure, as from `classifiers.relative_diversity`. Measures that are
        not linear have only a `value`.
    """

    cells: pd.DataFrame
    annotators: pd.DataFrame
    overall: pd.DataFrame | None = None
    per_type: pd.DataFrame | None = None
    accuracies: pd.DataFrame | None = None
    diversity: pd.DataFrame | None = None

    def __repr__(self) -> str:
        header = (
            f"A {self.params['method']} vote of {len(self.annotators)} annotators labels "
            f"{self.cells['label'].count()} of {len(self.cells)} {self.noun}; "
            f"{self.cells['tied'].sum()} are tied."
        )
        tables = [table for table in (self.annotators, self.overall) if table is not None]
        return "\n".join([header, *(table.round(3).to_string() for table in tables), *self.notes])
