"""Enrichment tables per cluster, and the cluster names derived from them."""

import numpy as np
import pandas as pd
from scipy import sparse

from biocv.core import Grouping
from biocv.metrics import enrichment

MIN_MAJORITY_FRACTION = 2 / 3  # a cluster below this purity is named "mixed"
NAME_COLUMNS = ["name", "term", "overlap", "share", "mixed", "fdr"]
# Overlap coefficient of two terms within a cluster at which the lower-ranked one is redundant.
MIN_REDUNDANT_OVERLAP = 0.75


def assign_names_by_enrichment(tests: pd.DataFrame, max_fdr: float) -> pd.DataFrame:
    """Name each cluster after its most significantly enriched term."""
    top_terms = _take_first_per_cluster(tests)
    return _build_name_table(
        top_terms, top_terms["fdr"] <= max_fdr, top_terms["overlap"] / top_terms["cluster_size"]
    )


def assign_names_by_markers(tests: pd.DataFrame, min_margin: float) -> pd.DataFrame:
    """Name each cluster after its top-scoring set, unless that does not fit or is tied.

    `share` is the fraction of the set's listed genes that are markers. `margin` is the lead in
    score over the runner-up, as a fraction of the larger score; below `min_margin` it is a tie.
    """
    top_terms = _take_first_per_cluster(tests)
    other_tests = tests[tests["cluster"].duplicated() & tests["folded_into"].isna()]
    runners_up = _take_first_per_cluster(other_tests).reindex(top_terms.index)
    scores = top_terms["score"].clip(lower=0), runners_up["score"].clip(lower=0).fillna(0)
    margins = (scores[0] - scores[1]) / np.maximum(*scores).clip(lower=1e-12)
    is_tied = runners_up["fits"].eq(True) & (margins < min_margin)
    failures = {
        "negative marker": ~top_terms["fits"] & (top_terms["n_negative"] > 0),
        "weak evidence": ~top_terms["fits"],
        "tie": is_tied,
    }
    reasons = pd.Series(np.select(list(failures.values()), list(failures), ""), top_terms.index)
    names = _build_name_table(
        top_terms, reasons == "", top_terms["overlap"] / top_terms["n_listed"]
    )
    return names.assign(
        genes=top_terms["genes"],
        n_present=top_terms["term_size"],
        n_listed=top_terms["n_listed"],
        candidate_name=top_terms["title"],
        runner_up=runners_up["title"],
        margin=margins,
        reason=reasons.where(reasons != ""),
    )


def assign_names_by_majority(tests: pd.DataFrame) -> pd.DataFrame:
    """Name each cluster after its most frequent cell type, or the top two if it is mixed."""
    sorted_tests = tests.sort_values("overlap", ascending=False, kind="stable")
    top_terms, second_terms = (
        _take_first_per_cluster(sorted_tests),
        _take_first_per_cluster(sorted_tests[sorted_tests["cluster"].duplicated()]),
    )
    names = _build_name_table(
        top_terms, top_terms["overlap"] > 0, top_terms["overlap"] / top_terms["cluster_size"]
    )
    is_mixed = names["share"] < MIN_MAJORITY_FRACTION
    for cluster in names.index[is_mixed]:
        names.loc[cluster, "name"] = (
            f"mixed: {top_terms['title'][cluster]}, {second_terms['title'][cluster]}"
        )
    return names.assign(mixed=is_mixed)


def _take_first_per_cluster(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.drop_duplicates("cluster").set_index("cluster")


def _build_name_table(
    top_terms: pd.DataFrame, is_accepted: pd.Series, fraction: pd.Series
) -> pd.DataFrame:
    names, terms = top_terms["title"].where(is_accepted), top_terms["term"].where(is_accepted)
    return top_terms.assign(name=names, term=terms, share=fraction, mixed=False)[NAME_COLUMNS]


def compute_background_enrichment(
    clusters: Grouping, terms: Grouping, background: Grouping
) -> pd.DataFrame:
    """Test for enrichment in a universe extended by the unclustered genes of `background`."""
    labelled = np.flatnonzero(clusters.observed)
    background_rows = sparse.csr_array((background.n_objects, clusters.n_groups))
    members = sparse.vstack([clusters.matrix[labelled], background_rows], format="csr")
    annotated = sparse.vstack([terms.matrix[labelled], background.matrix], format="csr")
    return enrichment(
        Grouping(members, clusters.groups), Grouping(annotated, terms.groups, titles=terms.titles)
    )


def add_term_genes(
    tests: pd.DataFrame,
    clusters: Grouping,
    terms: Grouping,
    names: pd.Index,
    is_listed: pd.Series,
    *,
    mark_redundant: bool = True,
) -> pd.DataFrame:
    """Add the columns `genes` and `folded_into` for the rows where `is_listed` is True.

    `folded_into` is the higher-ranked term that makes a term redundant.
    """
    members, annotated = (clusters.matrix > 0).tocsc(), (terms.matrix > 0).tocsr()
    genes, folded_into = (
        np.full(len(tests), "", dtype=object),
        np.full(len(tests), None, dtype=object),
    )
    for cluster, rows in tests[is_listed].groupby("cluster", sort=False):
        cluster_rows = members[:, [clusters.groups.get_loc(cluster)]].indices
        term_memberships = (
            annotated[cluster_rows][:, terms.groups.get_indexer(rows["term"])]
            .toarray()
            .astype(float)
        )
        overlaps, representatives = term_memberships.T @ term_memberships, list[int]()
        for j, row in enumerate(rows.index):
            genes[row] = ", ".join(names[cluster_rows[term_memberships[:, j] > 0]])
            is_redundant = overlaps[j, representatives] >= MIN_REDUNDANT_OVERLAP * np.minimum(
                overlaps[j, j], overlaps[representatives, representatives]
            )
            if mark_redundant and is_redundant.any():
                folded_into[row] = str(rows["term"].iloc[representatives[is_redundant.argmax()]])
            else:
                representatives.append(j)
    return tests.assign(genes=genes, folded_into=folded_into)
