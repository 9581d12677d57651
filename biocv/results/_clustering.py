"""The results of `sweep`, `som`, `silhouette` and `compare_embeddings`: fits and their scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.results._base import ClusterResult, Result
from biocv.results._params import SweepParams

TIE_TOLERANCE = 0.02  # in score


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SweepResult(ClusterResult):
    """Candidate clusterings and their indices.

    Attributes
    ----------
    table
        A row per candidate, indexed by its column name: `method`, `resolution`, `n_clusters`, the
        indices of `metrics.catalogue`, their `_mean` and `_sd` over restarts, and the `reason` for
        any NaN.
    restarts
        `candidate`, `restart`, `within_ss`, `silhouette`, `davies_bouldin`: every run.
    clusters
        `candidate`, `cluster`, `size`, mean `silhouette`, the fraction of `negative` widths, and
        the most frequent `neighbor`.
    tree
        `candidate`, `cluster`, `next_candidate`, `next_cluster`, `count`: the observations shared
        by the clusters of each candidate and of the next finer one.
    """

    params: SweepParams
    table: pd.DataFrame
    restarts: pd.DataFrame
    tree: pd.DataFrame

    def __repr__(self) -> str:
        summary = self.table.filter(["n_clusters", "silhouette", "davies_bouldin", "hartigan"])
        return "\n".join([summary.dropna(axis=1, how="all").round(3).to_string(), *self.notes])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SomResult(Result):
    """A trained self-organising map.

    Attributes
    ----------
    labels
        The unit of each cell or gene of the AnnData; -1 for those excluded.
    units
        A row per unit: its `row` and `column` on the grid, its `size`, and the `mean_distance` of
        its members.
    prototypes
        Units x features, with the data types concatenated.
    data_types
        A row per data type: `use`, `metric`, `weight`, and the `start` and `stop` of its columns
        in `prototypes`.
    quantization_error, topographic_error
        As in `cluster.Som`.
    """

    labels: NDArray[np.int32]
    units: pd.DataFrame
    prototypes: NDArray
    data_types: pd.DataFrame
    quantization_error: float
    topographic_error: float

    def __repr__(self) -> str:
        rows, columns = self.params["grid"]
        header = (
            f"A {rows} x {columns} map of {self.units['size'].sum()} {self.noun}: "
            f"quantization error {self.quantization_error:.3g}, "
            f"topographic error {self.topographic_error:.3g}"
        )
        return "\n".join([header, repr(self.units), *self.notes])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SilhouetteResult(ClusterResult):
    """The silhouette of one clustering.

    Attributes
    ----------
    key, score
        The clustering, and its mean width.
    objects
        A row per observation, by name: `cluster`, `neighbor` and `silhouette`; with `within`,
        `group`.
    clusters
        A row per `cluster`: `size`, mean `silhouette`, fraction of `negative` widths, most frequent
        `neighbor`.
    groups
        With `within`, a row per `group`: `size` and mean `silhouette`; otherwise None.
    """

    key: str
    score: float
    objects: pd.DataFrame
    groups: pd.DataFrame | None = None

    def __repr__(self) -> str:
        table = self.clusters if self.groups is None else self.groups
        table_text = table.round(3).to_string(index=False)
        return "\n".join([f"Silhouette of {self.key}: {self.score:.3f}", table_text, *self.notes])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EmbeddingComparison(Result):
    """Embeddings, ranked by descending score.

    Attributes
    ----------
    embeddings
        Also called `table`. A row per embedding. `mixing` is the fraction of a cell's neighbours in
        the matching cluster of another batch, relative to perfect mixing, with standard error
        `mixing_se`. `structure` measures how well the within-batch clusters are preserved. The
        `score` is structure² (1 + mixing) / 2.
    """

    embeddings: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """The scores, indexed by embedding."""
        return self.embeddings

    @property
    def best(self) -> str:
        """The name of the embedding with the highest score."""
        return self.embeddings.index[0]

    @property
    def sentence(self) -> str:
        """The result as a quotable sentence."""
        best, scores = self.table.loc[self.best], self.table["score"]
        text = (
            f"Of {len(self.table)} embeddings, {self.best} is the one to cluster: it keeps "
            f"{best['structure']:.0%} of the structure that each batch shows alone, and reaches "
            f"{best['mixing']:.0%} of perfect mixing across {self.params['batch']!r}."
        )
        near_ties = scores.index[1:][scores.iloc[1:] > best["score"] - TIE_TOLERANCE]
        return f"{text} Nearly as good: {', '.join(near_ties)}." if len(near_ties) else text

    def __repr__(self) -> str:
        table_text = self.table[["score", "mixing", "structure"]].round(2).to_string()
        return "\n".join([self.sentence, table_text, *self.notes])
