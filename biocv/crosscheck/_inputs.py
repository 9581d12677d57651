"""The inputs of a cross-check, and their conversion to the variables of `r_bridge.references`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv import metrics
from biocv.cluster import convert_space_to_r
from biocv.core import Codes, Grouping, Space

MAX_DISTANCE_OPERATIONS = 5e9  # observations^2 x features in R's dist: about ten seconds

type RowIndices = NDArray[np.intp]
# The R variables by name, and the R expression for the distances `d`.
type RVariables = tuple[dict[str, Any], str]


@dataclass(frozen=True, eq=False)
class LabelledData:
    """A partition and its data."""

    labels: Grouping
    space: Space

    @cached_property
    def silhouette(self) -> metrics.Silhouette:
        """The silhouette, which several quantities share."""
        return metrics.silhouette(self.space, self.labels.codes)

    def take(self, rows: RowIndices) -> LabelledData:
        """Select the observations at `rows`."""
        return LabelledData(self.labels.take(rows), self.space.take(rows))

    def to_r_variables(self) -> RVariables:
        """Return the coordinates and the 1-based labels."""
        x, distance = convert_space_to_r(self.space)
        return {"x": x, "labels": self.labels.codes + 1}, distance


@dataclass(frozen=True, eq=False)
class GroupingPair:
    """A clustering and a reference grouping of the same observations."""

    labels: Grouping
    reference: Grouping

    @property
    def are_partitions(self) -> bool:
        """Whether both sides have one label for each observation."""
        return self.labels.kind == self.reference.kind == "hard"

    def take(self, rows: RowIndices) -> GroupingPair:
        """Select the observations at `rows`."""
        return GroupingPair(self.labels.take(rows), self.reference.take(rows))

    def to_r_variables(self) -> RVariables:
        """Return the membership matrices, and also the 1-based labels if both are partitions."""
        values = {"a": self.labels.matrix.toarray(), "b": self.reference.matrix.toarray()}
        if self.are_partitions:
            values |= {"labels": self.labels.codes + 1, "other": self.reference.codes + 1}
        return values, "NULL"


@dataclass(frozen=True, eq=False)
class PartitionEnsemble:
    """The input partitions of a consensus."""

    partitions: list[Grouping]

    @property
    def labels(self) -> Grouping:
        """The first partition, whose clusters stratify a subsample."""
        return self.partitions[0]

    def take(self, rows: RowIndices) -> PartitionEnsemble:
        """Select the observations at `rows`."""
        return PartitionEnsemble([partition.take(rows) for partition in self.partitions])

    def to_r_variables(self) -> RVariables:
        """Return the 1-based labels of each partition."""
        return {"partitions": [partition.codes + 1 for partition in self.partitions]}, "NULL"


@dataclass(frozen=True, eq=False)
class GapCurves:
    """Gap statistic curves, as an array of curves x k x (gap statistic, standard error)."""

    curves: NDArray

    def to_r_variables(self) -> RVariables:
        """Return the curves as a list of matrices."""
        return {"gaps": list(self.curves)}, "NULL"


type CheckInput = LabelledData | GroupingPair | PartitionEnsemble | GapCurves


def get_max_r_sample_size(space: Space) -> float:
    """Return the number of observations whose distances R computes in about ten seconds."""
    if space.metric == "precomputed":
        return np.inf
    return np.sqrt(MAX_DISTANCE_OPERATIONS / space.n_features)


def draw_subsample(codes: Codes, size: int, seed: int) -> NDArray[np.intp]:
    """Draw `size` row indices at random, two per cluster first, so that rare clusters remain."""
    order = np.random.default_rng(seed).permutation(len(codes))
    shuffled_codes = codes[order]
    is_prioritised = (pd.Series(shuffled_codes).groupby(shuffled_codes).cumcount() < 2).to_numpy()
    is_prioritised = is_prioritised & (
        shuffled_codes < size // 2
    )  # if pairs exceed `size`, keep them intact
    return np.sort(order[np.argsort(~is_prioritised, kind="stable")[:size]])
