"""The result of `annotate`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from biocv.results._base import ClusterResult
from biocv.results._params import AnnotationParams
from biocv.results._relations import RELATION_COLUMNS, classify_relations

MAX_PRINTED_TYPES = 15  # columns of the cluster x type contingency table


def _make_table_factory(*columns: str, dtype: type = object) -> Callable[[], pd.DataFrame]:
    """Return a factory of tables with `columns` and no rows."""
    return lambda: pd.DataFrame(columns=list(columns), dtype=dtype)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Annotation(ClusterResult):
    """Comparison of one clustering with a reference. Clusters and terms are strings in all tables.

    Cell clusters that are named by their markers or from an atlas have no `measures`, `null`,
    `plan` or `pairs`. A table that does not apply has no rows.

    Attributes
    ----------
    key
        The column of the clustering.
    verdict
        A sentence on how well it agrees with the reference.
    measures
        The table of `compare`.
    null
        `measure`, `value`: each measure under each permutation.
    clusters
        A row per `cluster`: its `size`, and `n_compared` of those; the `name` (title), `term`,
        `overlap`, `share` and `fdr` of its best term, of which the first two are missing if none
        fits; whether it is `mixed`; and its `matched_term`, `matched_title` and `matched_overlap`
        in the matching, missing and 0 if it has no partner or shares nothing with it.

        From markers or an atlas, a cluster has its best `candidate_name`, the `runner_up`, the
        `margin` between them, and the `reason` if it is unnamed. Markers add the `genes` behind
        the candidate, which are `overlap` of the `n_present` in the data and the `n_listed` in the
        set. An atlas has the `correlation` in place of `overlap`, `share` and `fdr`.
    discordant
        `name`, `cluster`, `term`: the observations whose type is not the expected one for their
        cluster, as counted in `relations`. Only `tl.annotate` lists them.
    best_nodes
        If the AnnData stores a hierarchy, for each reference type (`term`, `size`): the `node` with
        the highest `jaccard` index, its `grade`, and whether it is `trusted`.
    similarity
        `cluster`, `term`, `correlation`: each cluster's profile against each type of an atlas.
    plan
        `cluster`, `term`, `title`, `mass`, `cost`: the optimal transport plan of the Mallows
        distance.
    pairs
        `cluster`, `term`, `title`, `cost`, `overlap`: every pair of the matching.
    enrichment
        The table of `metrics.enrichment`. A significant term has the `genes` behind it, and the
        better term that it is `folded_into` if they are mostly the same. For markers it counts
        genes, and adds each set's `score` and whether it `fits`.
    unmatched
        `name`, `cause`: the observations that the reference does not cover, or the sets' genes that
        the data lacks.
    counts
        `n_objects` with a cluster, `n_matched`, `n_unannotated`, `n_compared`, `n_terms`,
        `n_merged`, `n_strata` and others.
    merged
        For each term that represents identical terms, those terms.
    lower_bound
        The minimum matching distance of any partition, if the reference has as many overlapping
        sets as there are clusters; else None.
    """

    params: AnnotationParams
    key: str
    verdict: str
    measures: pd.DataFrame = field(
        default_factory=_make_table_factory("value", "expected", "sd", "z", "p_value", dtype=float)
    )
    null: pd.DataFrame = field(default_factory=_make_table_factory("measure", "value"))
    plan: pd.DataFrame = field(
        default_factory=_make_table_factory("cluster", "term", "title", "mass", "cost")
    )
    pairs: pd.DataFrame = field(
        default_factory=_make_table_factory("cluster", "term", "title", "cost", "overlap")
    )
    enrichment: pd.DataFrame = field(
        default_factory=_make_table_factory("cluster", "term", "title", "overlap", "fdr")
    )
    unmatched: pd.DataFrame = field(default_factory=_make_table_factory("name", "cause"))
    discordant: pd.DataFrame = field(default_factory=_make_table_factory("name", "cluster", "term"))
    best_nodes: pd.DataFrame = field(
        default_factory=_make_table_factory("term", "size", "node", "jaccard", "grade", "trusted")
    )
    similarity: pd.DataFrame = field(
        default_factory=_make_table_factory("cluster", "term", "correlation")
    )
    counts: dict[str, int]
    merged: dict[str, list[str]] = field(default_factory=dict)
    lower_bound: float | None = None

    @property
    def from_atlas(self) -> bool:
        """Whether cell clusters were named from another data set."""
        return self.params["named_by"] == "atlas"

    @property
    def compares_partitions(self) -> bool:
        """Whether the clustering and the reference are both labels of the same observations."""
        return "adjusted_rand" in self.measures.index

    @property
    def relations(self) -> pd.DataFrame:
        """How each cluster relates to reference labels of the same observations.

        Indexed by cluster: the compared `size`; the `relation`, which is `"same"` as a type,
        `"split"` from one, `"merged"` from several, or `"conflicting"`; the list of those types,
        `partners`, largest first; their `share` of the cluster; and `n_discordant`.
        """
        if not self.compares_partitions:
            return pd.DataFrame(columns=RELATION_COLUMNS).rename_axis("cluster")
        return classify_relations(self.crosstab)[0]

    @property
    def through_markers(self) -> bool:
        """Whether cell clusters were named by gene sets."""
        return self.params["named_by"] == "markers"

    @property
    def by_cell_type(self) -> bool:
        """Whether cell clusters were named by the known types of their cells."""
        return self.params["named_by"] == "majority"

    @property
    def terms(self) -> pd.DataFrame:
        """The rows of `enrichment` that are significant and not redundant with a better term."""
        tests = self.enrichment
        is_significant = tests.get("fits", tests["fdr"] <= self.params["max_fdr"])
        if "folded_into" in tests:
            is_significant = is_significant & tests["folded_into"].isna()
        return tests[is_significant].drop(columns=["fits", "folded_into"], errors="ignore")

    @property
    def crosstab(self) -> pd.DataFrame:
        """Contingency table of clusters x types or terms, in observations or marker genes."""
        table = self.enrichment.pivot_table("overlap", "cluster", "title", "sum", 0, sort=False)
        table = table.reindex(self.clusters["cluster"], fill_value=0).rename_axis(columns=None)
        return table.iloc[:, table.to_numpy().argmax(axis=0).argsort(kind="stable")]

    def __repr__(self) -> str:
        table = self.clusters
        columns = ["share", "overlap", "fdr"]
        if self.from_atlas:
            columns = ["candidate_name", "correlation", "runner_up", "margin"]
        elif self.through_markers:
            columns = ["share", "genes", "runner_up", "margin"]
        elif self.by_cell_type:
            columns = ["share", "relation"]
            table = table.join(self.relations["relation"], on="cluster")
        if "share" in table:
            table = table.assign(share=table["share"].map("{:.0%}".format, na_action="ignore"))
        table = table.filter(["cluster", "size", "name", *columns])
        texts = table.filter(["name", "runner_up"]).astype(object)
        table = table.assign(**texts.fillna("-"))
        parts = [
            table.to_string(index=False, na_rep="-", float_format="{:.2g}".format, max_colwidth=50)
        ]
        if self.by_cell_type and self.counts["n_terms"] <= MAX_PRINTED_TYPES:
            parts.insert(0, self.crosstab.to_string())
        return "\n".join([self.verdict, *parts, *self.notes])
