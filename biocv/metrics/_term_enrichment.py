"""Over-representation analysis of terms, in clusters and in a gene set."""

from dataclasses import replace

import numpy as np
import pandas as pd

from biocv.core import Clustering, Grouping, InputError, Names, as_grouping, format_name_list
from biocv.metrics._group_overlaps import RowIndices, align_groupings, compute_overlaps
from biocv.metrics._p_values import adjust_benjamini_hochberg, compute_hypergeometric_log_p


def enrichment(clustering: Clustering, reference: Clustering) -> pd.DataFrame:
    """Test every term for over-representation in every cluster (one-sided Fisher test).

    The universe is the observations present in both groupings. In a soft grouping an observation
    counts for the groups in which its membership is maximal.

    Returns
    -------
    pandas.DataFrame
        One row per pair that overlaps, by cluster and then by p-value: `cluster`, `term`,
        `title`, `overlap`, `cluster_size`, `term_size`, `fold` (observed / expected overlap),
        `p_value`, `log10_p`, which does not underflow, and the Benjamini-Hochberg `fdr` over all
        pairs.

    Examples
    --------
    >>> table = enrichment([1, 1, 1, 2, 2, 2], {"S": [0, 1, 2], "M": [2, 3, 4, 5]})
    >>> table[["cluster", "term", "overlap", "p_value"]].round(2)
       cluster term  overlap  p_value
    0        1    S        3     0.05
    1        1    M        1     1.00
    2        2    M        3     0.20
    """
    a, b = align_groupings(clustering, reference)
    overlaps = compute_overlaps(_convert_to_binary(a), _convert_to_binary(b))
    overlap, sizes_a, sizes_b = (
        x.astype(np.int64) for x in (overlaps.table, overlaps.sizes_a, overlaps.sizes_b)
    )
    log_p = compute_hypergeometric_log_p(overlap, sizes_a, sizes_b, overlaps.n)
    i, j = np.nonzero(overlap)
    order = np.lexsort((log_p[i, j], i))
    i, j = i[order], j[order]
    p = np.exp(log_p[i, j])
    return pd.DataFrame(
        {
            "cluster": a.groups[i],
            "term": b.groups[j],
            "title": get_group_titles(b)[j],
            "overlap": overlap[i, j],
            "cluster_size": sizes_a[i],
            "term_size": sizes_b[j],
            "fold": overlap[i, j] * overlaps.n / (sizes_a[i] * sizes_b[j]),
            "p_value": p,
            "log10_p": log_p[i, j] / np.log(10),
            "fdr": adjust_benjamini_hochberg(p, overlap.size),
        }
    )


def get_group_titles(grouping: Grouping) -> pd.Index:
    """Return each group's title, or its id if it has none."""
    return pd.Index([str(grouping.titles.get(group, group)) for group in grouping.groups.tolist()])


def _convert_to_binary(grouping: Grouping) -> Grouping:
    if grouping.kind != "soft":
        return grouping
    matrix = grouping.matrix.copy()
    row_maxima = np.repeat(matrix.max(axis=1).toarray(), np.diff(matrix.indptr))
    matrix.data[:] = matrix.data == row_maxima
    return replace(grouping, values=matrix)


def enriched_terms(
    genes: Names,
    reference: Clustering,
    *,
    background: Names | None = None,
    max_p: float = 0.01,
) -> Grouping:
    """Select the terms that are over-represented in a gene set (Narasimhamurthy 2006, 5.4.1).

    The selection is independent of any clustering, so the result is an unbiased reference.

    Parameters
    ----------
    genes
        The gene set, by the reference's names. Duplicates count once.
    reference
        Hard or overlapping classes of these genes and others.
    background
        The genes from which the set was selected; by default all in the reference. The set itself
        always belongs to it.
    max_p
        A term is kept if its hypergeometric p-value, unadjusted, is below this.

    Returns
    -------
    Grouping
        The kept terms, on those of `genes` that are in the reference.

    Examples
    --------
    >>> reference = {"S": range(5), "M": range(4, 40)}
    >>> enriched_terms(range(6), reference).groups.tolist()
    ['S']
    """
    terms = as_grouping(reference)
    if terms.objects is None:
        terms = replace(terms, objects=pd.RangeIndex(terms.n_objects))
    rows = _find_rows_by_name(genes, terms, "genes")
    universe = None if background is None else _find_rows_by_name(background, terms, "background")
    enriched = terms.take_groups(find_enriched_columns(terms, rows, universe, max_p))
    # `take_groups` drops unobserved rows, so index among the observed ones.
    return enriched.take(np.searchsorted(np.flatnonzero(terms.observed), rows))


def _find_rows_by_name(names: Names, terms: Grouping, parameter_name: str) -> RowIndices:
    query_names, reference_names = list(names), pd.Index(terms.objects)
    rows = np.flatnonzero(reference_names.isin(query_names) & terms.observed)
    if len(rows) == 0:
        raise InputError(
            f"No name in common: `{parameter_name}` has {format_name_list(query_names)}; "
            f"`reference` has {format_name_list(reference_names)}."
        )
    return rows


def find_enriched_columns(
    terms: Grouping, rows: RowIndices, background: RowIndices | None, max_p: float
) -> RowIndices:
    """Find the terms that are over-represented among the observations at `rows`."""
    if isinstance(max_p, bool) or not 0 < max_p <= 1:
        raise InputError(f"The p-value threshold {max_p!r} must be a number above 0 and at most 1.")
    universe = (
        np.flatnonzero(terms.observed) if background is None else np.union1d(background, rows)
    )
    matrix = _convert_to_binary(terms).matrix
    query_counts, universe_counts = (
        matrix[x].sum(axis=0).astype(np.int64) for x in (rows, universe)
    )
    log_p = compute_hypergeometric_log_p(
        query_counts[None], np.array([len(rows)]), universe_counts, len(universe)
    )[0]
    if not (log_p < np.log(max_p)).any():
        raise InputError(
            f"No term is enriched at p < {max_p:g} in these {len(rows):,} genes against a "
            f"background of {len(universe):,}. Pass a larger `background`, or use all terms."
        )
    return np.flatnonzero(log_p < np.log(max_p))
