"""Consensus by voting: label matching by the Hungarian method, and cumulative voting."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr

from biocv import solvers
from biocv.core import Codes, InputError, check_limit, compile_kernel, remap_codes
from biocv.ensemble._average_linkage import compute_average_linkage
from biocv.ensemble._label_patterns import Ensemble, LabelPatterns, divide_by_totals
from biocv.metrics import compute_hypergeometric_log_p

SIMILARITIES = ("confusion", "pvalue")

TIE_TOLERANCE = 1e-10  # relative; a smaller difference between votes is rounding error

MAX_COLUMNS_TO_MERGE = 1000


def match_clusters(table: NDArray, similarity: str = "confusion") -> NDArray[np.intp]:
    """Match each row of the confusion matrix `table` to a distinct column (Hungarian method).

    The matching has the largest total overlap, or the smallest sum of log p. Unmatched rows get new
    indices after the last column, in descending order of size.

    >>> match_clusters(np.array([[0, 5], [1, 1], [4, 0]])).tolist()
    [1, 2, 0]
    """
    cost = compute_log_pvalues(table) if similarity == "pvalue" else -table.astype(np.float64)
    matched = solvers.assignment(cost, solver="scipy")
    columns = np.full(len(table), -1)
    columns[matched.rows] = matched.columns
    unmatched_rows = np.flatnonzero(columns < 0)
    rows_by_size = unmatched_rows[np.argsort(-table[unmatched_rows].sum(axis=1), kind="stable")]
    columns[rows_by_size] = table.shape[1] + np.arange(len(unmatched_rows))
    return columns


def compute_log_pvalues(table: NDArray[np.int64]) -> NDArray:
    """Return the log p-value of the one-sided hypergeometric test for each overlap in `table`.

    Aggarwal, Garg and Gupta, section 4. The p-value itself underflows at a few hundred
    observations.

    >>> np.exp(compute_log_pvalues(np.array([[2, 0], [0, 2]]))).round(4).tolist()
    [[0.1667, 1.0], [1.0, 0.1667]]
    """
    return compute_hypergeometric_log_p(
        table, table.sum(axis=1), table.sum(axis=0), int(table.sum())
    )


def compute_reference_votes(ensemble: Ensemble, reference: int, similarity: str) -> NDArray:
    """Return each cluster's vote for its match in `reference` (Aggarwal et al., section 4)."""
    patterns = ensemble.patterns
    overlaps = patterns.count_overlaps(patterns.codes[reference])
    votes = _allocate_votes(patterns)
    for j in range(len(patterns.codes)):
        table = _require_overlap(overlaps[patterns.get_rows(j)], ensemble, j)
        _set_votes(votes[patterns.get_rows(j)], match_clusters(table, similarity))
    return _sort_columns_by_label(votes, ensemble, reference)


def compute_dwh_votes(ensemble: Ensemble) -> NDArray:
    """Match each partition to the preceding ones' votes (Dimitriadou, Weingessel and Hornik)."""
    patterns = ensemble.patterns
    votes = _allocate_votes(patterns)
    np.fill_diagonal(votes[patterns.get_rows(0)], 1)
    for j in range(1, len(patterns.codes)):
        table = _require_overlap(_sum_preceding_votes(patterns, votes, j), ensemble, j)
        _set_votes(votes[patterns.get_rows(j)], match_clusters(table))
    return _sort_columns_by_label(votes, ensemble, 0)


def _sum_preceding_votes(patterns: LabelPatterns, votes: NDArray, j: int) -> NDArray:
    """Sum the votes of the partitions before `j` over the members of each cluster of `j`."""
    overlaps = patterns.count_overlaps(patterns.codes[j], n_partitions=j)
    return overlaps.T.astype(np.float64) @ votes[: len(overlaps)]


def _allocate_votes(patterns: LabelPatterns) -> NDArray:
    return np.zeros((patterns.offsets[-1], patterns.n_clusters.max()))


def _set_votes(votes: NDArray, columns: NDArray[np.intp]) -> None:
    """Set one partition's `votes` to 1 at each cluster's entry in `columns`."""
    votes[np.arange(len(votes)), columns] = 1


def _sort_columns_by_label(votes: NDArray, ensemble: Ensemble, first: int) -> NDArray:
    """Sort the columns by the first label that votes for each, from partition `first` on."""
    order = [first, *range(len(ensemble.names))]
    rows = np.concatenate([ensemble.patterns.offsets[j] + ensemble.label_order[j] for j in order])
    return votes[:, np.argsort(votes[rows].argmax(axis=0))]


def _require_overlap(table: NDArray, ensemble: Ensemble, j: int) -> NDArray:
    """Return the confusion matrix `table` of partition `j`; raise an error if it is all zero."""
    if not table.any():
        raise InputError(
            f"Partition {ensemble.names[j]!r} shares no labelled observation with the partitions "
            "it is matched to, so its labels cannot be matched. Use method='auto'."
        )
    return table


def select_winners(
    patterns: LabelPatterns, votes: NDArray
) -> tuple[Codes, NDArray, NDArray[np.bool_]]:
    """Return each pattern's winning column, its fraction of the votes, and whether it is tied.

    A tie goes to the column with more votes in total, and then to the one that the ensemble's
    earlier clusters vote for, so it never depends on label names. A pattern without votes gets -1.
    """
    totals = np.round(patterns.sizes @ votes, 6)
    precedence = np.lexsort((np.argmax(votes > 0, axis=0), -totals))
    labels = np.empty(len(patterns), dtype=np.int32)
    vote_fractions, tied = np.empty(len(patterns)), np.empty(len(patterns), dtype=bool)
    for rows, block in patterns.iter_vote_sums(votes[:, precedence]):
        _select_block_winners(block, labels[rows], vote_fractions[rows], tied[rows])
    return remap_codes(labels, precedence), vote_fractions, tied


@compile_kernel
def _select_block_winners(
    block: NDArray, labels: Codes, vote_fractions: NDArray, tied: NDArray
) -> None:
    for i in range(len(block)):
        max_votes = total = 0.0
        for column in range(block.shape[1]):
            max_votes, total = max(max_votes, block[i, column]), total + block[i, column]
        winner, n_tied = -1, 0
        for column in range(block.shape[1] - 1, -1, -1):
            if block[i, column] > max_votes * (1 - TIE_TOLERANCE):
                winner, n_tied = column, n_tied + 1
        labels[i], tied[i] = winner, n_tied > 1
        vote_fractions[i] = max_votes / total if total > 0 else 0.0


def sort_by_entropy(patterns: LabelPatterns) -> LabelPatterns:
    """Sort the partitions by descending entropy, breaking ties by their codes."""
    terms = entr(patterns.sizes / patterns.sum_per_partition(patterns.sizes))
    entropy = np.add.reduceat(terms, patterns.offsets[:-1]).round(12)
    order = sorted(range(len(entropy)), key=lambda j: (-entropy[j], patterns.codes[j].tobytes()))
    return patterns.reorder_partitions(order)


def compute_cumulative_votes(patterns: LabelPatterns) -> NDArray:
    """Return the vote matrix of cumulative voting (Ayad and Kamel 2008).

    The first partition initialises the reference. Each later cluster votes with the mean reference
    row of its members, and is added to the reference. A cluster that shares no observation with the
    reference has no vote.
    """
    votes = np.zeros((patterns.offsets[-1], patterns.n_clusters[0]))
    np.fill_diagonal(votes[patterns.get_rows(0)], 1)
    for j in range(1, len(patterns.codes)):
        votes[patterns.get_rows(j)] = divide_by_totals(_sum_preceding_votes(patterns, votes, j))
    return votes


def merge_columns(patterns: LabelPatterns, votes: NDArray, n_clusters: int | None) -> NDArray:
    """Merge the columns of `votes` by average linkage on their Jensen-Shannon divergence.

    The dendrogram is cut into `n_clusters`, or at its longest lifetime. A column that wins no
    observation does not count as a cluster, and is merged into the nearest one that does.
    """
    check_limit("Clusters to merge", votes.shape[1], MAX_COLUMNS_TO_MERGE, "Use method='auto'.")
    memberships = divide_by_totals(patterns.sum_votes(votes))
    winners = _find_winning_columns(patterns, votes)
    distributions = divide_by_totals(memberships.T * patterns.weights)
    divergence = _compute_js_divergences(distributions)[:, winners]
    # scipy's `linkage` breaks ties differently, and all disjoint columns tie at divergence 1.
    tree = compute_average_linkage(1 - divergence[winners], np.ones((len(winners),) * 2))
    # Merged columns can outvote a small cluster on every observation; k is then increased.
    min_clusters = min(n_clusters or tree.select_k_by_lifetime(), len(tree))
    for k in range(min_clusters, len(tree) + 1):
        merged_columns = tree.cut(k)[divergence.argmin(axis=1)]
        merged = votes @ np.eye(k)[merged_columns]
        if n_clusters is None or len(_find_winning_columns(patterns, merged)) >= n_clusters:
            break
    return merged


def _find_winning_columns(patterns: LabelPatterns, votes: NDArray) -> NDArray[np.int32]:
    labels = select_winners(patterns, votes)[0]
    return pd.unique(labels[labels >= 0])


def _compute_js_divergences(distributions: NDArray) -> NDArray:
    """Return the pairwise Jensen-Shannon divergences of the rows of `distributions`, in bits."""
    rows = np.ascontiguousarray(distributions)
    entropy = entr(rows).sum(axis=1)
    lower_triangle = np.zeros((len(rows), len(rows)))
    for a in range(1, len(rows)):
        mixture_entropy = entr((rows[:a] + rows[a]) / 2).sum(axis=1)
        lower_triangle[a, :a] = mixture_entropy - (entropy[:a] + entropy[a]) / 2
    return np.clip((lower_triangle + lower_triangle.T) / np.log(2), 0, 1).round(12)
