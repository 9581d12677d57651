"""A reference, with the properties of the data that a comparison needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import ExpressionMatrix, Grouping, InputError
from biocv.reference._options import ReferenceOptions
from biocv.reference._strata import ExplicitStrata, ExpressionLevels


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceData:
    """An unfiltered reference, its key or path (`name`), and the `noun` for the observations."""

    groups: Grouping
    name: str | None
    noun: str
    options: ReferenceOptions
    aliases: pd.DataFrame | None


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceGroups(ReferenceData):
    """Groups of the clustered observations: cell types, or terms of genes.

    Attributes
    ----------
    observation_names
        The name to match for every observation of the data.
    symbols
        If the observations are genes, their display names.
    strata
        The strata of the permutations, or their candidate sources in order of preference.
    """

    observation_names: pd.Index
    symbols: pd.Index | None
    strata: ExplicitStrata | list[ExpressionLevels]

    @property
    def is_gene_axis(self) -> bool:
        """Whether the observations are genes."""
        return self.symbols is not None


@dataclass(frozen=True, eq=False, kw_only=True)
class MarkerSets(ReferenceData):
    """Gene sets used to annotate clusters of cells.

    Attributes
    ----------
    expression
        The expression matrix.
    gene_rows
        The row in `groups` of each gene of `expression`, or -1.
    negative_markers
        Genes of `expression` x sets: nonzero if the gene must not be a marker of the type.
    """

    expression: ExpressionMatrix
    gene_rows: NDArray[np.intp]
    negative_markers: sparse.csr_array


@dataclass(frozen=True, eq=False)
class SharedGenes:
    """Two expression matrices, and the columns of each that are the same genes, in pairs."""

    expression: ExpressionMatrix
    other_expression: ExpressionMatrix
    columns: NDArray[np.intp]
    other_columns: NDArray[np.intp]


@dataclass(frozen=True, eq=False, kw_only=True)
class Atlas(ReferenceData):
    """Another data set, the second of `genes`, whose cells have the types `groups`."""

    genes: SharedGenes


@dataclass(frozen=True, eq=False)
class NamedClusterings:
    """Clusterings of the observations at `rows`, by name.

    `n_selected` also counts the selected observations that are not in `rows` because they have no
    memberships.
    """

    by_name: dict[str, Grouping]
    rows: NDArray[np.intp]
    n_selected: int

    def get_partition(self, purpose: str) -> tuple[str, Grouping]:
        """Return the only clustering and its name; `purpose` names what needs it to be hard."""
        ((name, labels),) = self.by_name.items()
        if labels.kind != "hard":
            raise InputError(
                f"{purpose} requires one label per cell, but {name!r} is a membership matrix."
            )
        return name, labels

    @classmethod
    def from_subset(
        cls, name: str, labels: pd.Series, rows: NDArray[np.intp], n_total: int
    ) -> NamedClusterings:
        """Expand the `labels` of `rows` to `n_total` observations; the others are unlabelled."""
        clustering = Grouping.from_labels(labels)
        codes = np.full(n_total, -1, dtype=np.int32)
        codes[rows] = clustering.codes
        return cls({name: Grouping(codes, clustering.groups)}, np.arange(n_total), n_total)
