"""The result of `validate` on arrays, and the selection among several such results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from biocv.core import Partitions
from biocv.hierarchy import create_empty_hierarchy
from biocv.selection._candidates import Sweep
from biocv.selection._indices import compute_index_votes
from biocv.selection._params import AssessmentParams
from biocv.selection._recommendation import (
    WeightedConsensus,
    apply_batch_penalty,
    compute_candidate_weight,
    find_runners_up,
)
from biocv.selection._tables import build_tree_table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValidationFields:
    """The fields that `Assessment` shares with :class:`biocv.tl.Validation`; see the latter."""

    table: pd.DataFrame
    clusters: pd.DataFrame
    tree: pd.DataFrame
    best: str
    structure: str
    rule: str
    runners_up: list[str]
    votes: pd.DataFrame
    replicates: pd.DataFrame
    recovery: pd.DataFrame
    null: pd.DataFrame
    boundaries: pd.DataFrame
    flags: pd.DataFrame
    objects: pd.DataFrame
    replication: pd.DataFrame | None = None
    hierarchy: pd.DataFrame = field(default_factory=create_empty_hierarchy)

    @property
    def best_clusters(self) -> pd.DataFrame:
        """The rows of `clusters` for the recommended candidate, indexed by cluster."""
        return get_candidate_clusters(self.clusters, self.best)


@dataclass(frozen=True, kw_only=True, eq=False)
class Assessment(ValidationFields):
    """The candidates, the recommended candidate and the test results.

    `sweep.labels` has the labels of every candidate, and `has_graph` says whether a neighbour graph
    was used. The other fields are those of :class:`biocv.tl.Validation`, with observations indexed
    by position.
    """

    sweep: Sweep
    has_graph: bool
    params: AssessmentParams
    notes: list[str]

    @property
    def labels(self) -> pd.Series:
        """The recommended labels."""
        return self.objects["cluster"]

    def __repr__(self) -> str:
        summary = self.best_clusters[["size", "population", "grade", "recovery", "trusted"]]
        return f"{self.best}, structure {self.structure}\n{summary.round(2)}"


def get_candidate_clusters(clusters: pd.DataFrame, candidate: str) -> pd.DataFrame:
    """Return the rows of `clusters` that belong to `candidate`, indexed by cluster."""
    rows = clusters[clusters["candidate"] == candidate]
    return rows.drop(columns="candidate").set_index("cluster")


def select_best_assessment(
    assessments: Sequence[Assessment], input_partitions: Partitions | None
) -> tuple[int, Assessment]:
    """Select the best of several clusterings that were each evaluated in a different space.

    Returns its index in `assessments`, and its assessment extended with the table rows of all.
    """
    if input_partitions is None or len(assessments) == 1:
        return 0, assessments[0]
    table = pd.concat([assessment.table for assessment in assessments])
    clusters = pd.concat([assessment.clusters for assessment in assessments], ignore_index=True)
    quality_scores = table.reindex(columns=["silhouette", "stability"]).to_numpy(float)
    weights = [
        compute_candidate_weight(codes, *quality)
        for codes, quality in zip(input_partitions.codes, quality_scores, strict=True)
    ]
    consensus = WeightedConsensus.from_weights(input_partitions.codes, np.array(weights))
    support = np.where(
        table["support"].notna(), consensus.compute_support(input_partitions.codes), np.nan
    )
    score = apply_batch_penalty(
        support * (input_partitions.codes >= 0).mean(axis=1), table.index, clusters
    )
    table, order = table.assign(support=support, score=score), consensus.rank_scores(score)
    best = assessments[order[0]]
    notes = [note for assessment in assessments for note in assessment.notes]
    return int(order[0]), replace(
        best,
        table=table,
        clusters=clusters,
        replicates=pd.concat([other.replicates for other in assessments], ignore_index=True),
        recovery=pd.concat([other.recovery for other in assessments], ignore_index=True),
        tree=build_tree_table(replace(best.sweep, partitions=input_partitions, table=table)),
        runners_up=find_runners_up(table, input_partitions.codes, order),
        votes=compute_index_votes(table, None, input_partitions.codes.shape[1]),
        notes=list(dict.fromkeys(notes)),
    )
