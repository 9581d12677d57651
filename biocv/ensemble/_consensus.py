"""Consensus clustering: one partition from many, with a confidence per observation."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import (
    Clusterings,
    Codes,
    InputError,
    Seed,
    check_choice,
    check_count,
    check_limit,
    compute_cluster_sizes,
    format_name_list,
    remap_codes,
)
from biocv.ensemble._coassociation import (
    build_coassociation_tree,
    compute_affinity_votes,
    compute_confidence,
)
from biocv.ensemble._label_patterns import (
    DEFAULT_N_LANDMARKS,
    MAX_LANDMARKS,
    Ensemble,
    LabelPatterns,
    as_ensemble,
    divide_by_totals,
)
from biocv.ensemble._tree_cut import select_best_cut
from biocv.ensemble._voting import (
    SIMILARITIES,
    TIE_TOLERANCE,
    compute_cumulative_votes,
    compute_dwh_votes,
    compute_reference_votes,
    merge_columns,
    select_winners,
    sort_by_entropy,
)

METHODS = ("auto", "coassociation", "plurality", "majority", "dwh", "cumulative")
DEFAULT_MAJORITY_THRESHOLD = 0.5  # fraction of an observation's votes
MAX_MEMBERSHIPS = 500_000_000


@dataclass(frozen=True, eq=False)
class _PatternConsensus:
    """The result of a consensus method, per label pattern."""

    patterns: LabelPatterns
    votes: NDArray
    labels: Codes
    confidence: NDArray
    tied: NDArray[np.bool_]
    n_landmarks: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Consensus:
    """The consensus of several partitions.

    Attributes
    ----------
    labels
        Each observation's cluster, which is a column of `memberships`; -1 if it is unassigned.
    confidence
        The agreement of the partitions with the observation's cluster, from 0 to 1.
    tied
        Whether two clusters tied for the observation's highest vote.
    method
        The method used.
    objects
        The observations' names, if the partitions had any.
    n_landmarks
        The number of sampled label patterns that were clustered; None if nothing was sampled.
    notes
        Messages on sampling, excluded partitions, ties and unassigned observations.
    """

    labels: Codes
    confidence: NDArray
    tied: NDArray[np.bool_]
    method: str
    objects: pd.Index | None
    n_landmarks: int | None
    notes: tuple[str, ...]
    _pattern_consensus: _PatternConsensus = field(repr=False)
    _pattern_indices: NDArray[np.intp] = field(repr=False)

    @property
    def n_clusters(self) -> int:
        """The number of non-empty clusters."""
        return int(np.count_nonzero(compute_cluster_sizes(self.labels)))

    @property
    def coverage(self) -> float:
        """The fraction of observations that were assigned."""
        return float(np.mean(self.labels >= 0))

    @cached_property
    def memberships(self) -> NDArray:
        """Observations x clusters, computed on first use. A row sums to 1, or 0 without votes."""
        patterns, votes = self._pattern_consensus.patterns, self._pattern_consensus.votes
        shape = len(self.labels), votes.shape[1]
        check_limit(
            "Memberships", shape[0] * shape[1], MAX_MEMBERSHIPS, "Use `confidence` instead."
        )
        memberships = np.zeros(shape)
        rows = np.flatnonzero(self._pattern_indices >= 0)
        row_patterns = patterns.take(
            self._pattern_indices[rows], np.ones(len(rows), dtype=np.int64)
        )
        for block_rows, block in row_patterns.iter_vote_sums(votes):
            memberships[rows[block_rows]] = divide_by_totals(block)
        return memberships

    def to_frame(self) -> pd.DataFrame:
        """Return a row per observation: `cluster` (NaN if unassigned), `confidence` and `tied`.

        Returns
        -------
        pandas.DataFrame
            Indexed by the observations' names, if the partitions had any.
        """
        cluster = pd.Categorical.from_codes(self.labels, range(self.labels.max() + 1))
        columns = {"confidence": self.confidence, "tied": self.tied}
        return pd.DataFrame({"cluster": cluster.remove_unused_categories()} | columns, self.objects)

    def __repr__(self) -> str:
        summary = (
            f"Consensus({self.method}: {self.n_clusters} clusters of {len(self.labels)} objects, "
            f"mean confidence {self.confidence.mean():.2f})"
        )
        return "\n".join([summary, *self.notes])


def consensus(
    partitions: Clusterings | Ensemble,
    *,
    method: str = "auto",
    n_clusters: int | None = None,
    similarity: str = "confusion",
    reference: Hashable | None = None,
    threshold: float | None = None,
    n_landmarks: int = DEFAULT_N_LANDMARKS,
    rng: Seed = 0,
) -> Consensus:
    """Combine partitions, which may differ in their number of clusters, into one.

    Parameters
    ----------
    partitions
        Labels as observations x partitions: an array, a DataFrame, or a list or dict of Series,
        which are aligned by name. NaN is a missing label; -1 is a label like any other.
    method
        `"auto"`
            The co-association dendrogram, cut for the best separation, with each observation then
            reassigned to the cluster of highest mean co-association. Invariant to the order of the
            partitions and to label names.
        `"coassociation"`
            Average linkage on 1 - co-association, cut at the longest lifetime (Fred and Jain 2005).
        `"plurality"`, `"majority"`
            Match each partition's labels to a reference partition by the Hungarian method, then
            vote (Aggarwal, Garg and Gupta, section 4).
        `"dwh"`
            Match each partition in turn to the mean memberships of those before it (Dimitriadou,
            Weingessel and Hornik 2001), as `clue::cl_consensus(method="DWH")` does.
        `"cumulative"`
            Cumulative voting in order of descending entropy, with the columns then merged by their
            Jensen-Shannon divergence (Ayad and Kamel 2008).
    n_clusters
        The number of clusters. By default the method selects it.
    similarity
        The matching criterion of plurality and majority voting: `"confusion"`, the overlap, or
        `"pvalue"`, the logarithm of its hypergeometric p-value.
    reference
        Their reference partition, by name or index; by default the first.
    threshold
        The fraction of its votes that an observation's winner must exceed in majority voting, by
        default 0.5. Other observations stay unassigned.
    n_landmarks
        The dendrogram is exact up to this many distinct label patterns; above that it is built on a
        sample of this size.
    rng
        The seed for drawing landmarks.

    Returns
    -------
    Consensus
        Each observation's cluster in `labels`, and its `confidence` from 0 to 1.

    Examples
    --------
    >>> runs = pd.DataFrame({"a": list("xxxyyy"), "b": [1, 1, 2, 2, 2, 2], "c": [5, 5, 5, 0, 0, 0]})
    >>> result = consensus(runs)
    >>> result.labels.tolist(), result.confidence.round(2).tolist()
    ([0, 0, 0, 1, 1, 1], [1.0, 1.0, 0.78, 1.0, 1.0, 1.0])
    """
    check_consensus_options(method, n_clusters, similarity, reference, threshold, n_landmarks)
    ensemble = as_ensemble(partitions)
    if method in ("auto", "coassociation"):
        pattern_consensus = _combine_by_coassociation(
            ensemble.patterns, method, n_clusters, n_landmarks, rng
        )
    else:
        pattern_consensus = _combine_by_voting(
            ensemble, method, similarity, reference, n_clusters, n_landmarks, rng
        )
    if method == "majority":
        min_confidence = DEFAULT_MAJORITY_THRESHOLD if threshold is None else threshold
        pattern_consensus.labels[
            pattern_consensus.confidence <= min_confidence + TIE_TOLERANCE
        ] = -1
    return Consensus(
        labels=ensemble.expand_to_observations(pattern_consensus.labels, -1),
        confidence=ensemble.expand_to_observations(pattern_consensus.confidence, 0),
        tied=ensemble.expand_to_observations(pattern_consensus.tied, False),
        method=method,
        objects=ensemble.observation_names,
        n_landmarks=pattern_consensus.n_landmarks,
        notes=(*ensemble.notes, *_format_notes(pattern_consensus, n_clusters)),
        _pattern_consensus=pattern_consensus,
        _pattern_indices=ensemble.pattern_indices,
    )


def check_consensus_options(
    method: str,
    n_clusters: int | None,
    similarity: str,
    reference: Hashable | None,
    threshold: float | None,
    n_landmarks: int,
) -> None:
    """Raise an error for an option that is out of range, or that `method` would ignore."""
    check_choice("method", method, METHODS)
    check_choice("similarity", similarity, SIMILARITIES)
    check_count("n_landmarks", n_landmarks, 2)
    check_limit(
        "Landmarks", n_landmarks, MAX_LANDMARKS, "Lower `n_landmarks`, or use a voting method."
    )
    if n_clusters is not None:
        check_count("n_clusters", n_clusters)
    has_matching_options = similarity != "confusion" or reference is not None
    if has_matching_options and method not in ("plurality", "majority"):
        raise InputError(
            "`similarity` and `reference` require method='plurality' or 'majority'; got "
            f"method={method!r}."
        )
    if threshold is not None and (method != "majority" or not 0 <= threshold < 1):
        raise InputError(
            "`threshold` requires method='majority' and a value in [0, 1); got "
            f"threshold={threshold!r} and method={method!r}."
        )


def _check_n_clusters(n_clusters: int | None, max_clusters: int, source: str) -> None:
    if n_clusters is not None and n_clusters > max_clusters:
        raise InputError(
            f"`n_clusters` is {n_clusters}; expected at most {max_clusters}, the number of "
            f"{source}. Lower it, or add finer partitions."
        )


def _combine_by_voting(
    ensemble: Ensemble,
    method: str,
    similarity: str,
    reference: Hashable | None,
    n_clusters: int | None,
    n_landmarks: int,
    rng: Seed,
) -> _PatternConsensus:
    patterns, votes = _compute_votes(ensemble, method, similarity, reference)
    _check_n_clusters(n_clusters, votes.shape[1], f"vote columns of method={method!r}")
    # Without `n_clusters`, only cumulative voting merges its columns.
    should_merge = method == "cumulative" if n_clusters is None else n_clusters < votes.shape[1]
    sample = patterns
    if should_merge:
        sample = patterns.sample_landmarks(n_landmarks, rng)
        votes = merge_columns(sample, votes, n_clusters)
    n_sampled = None if sample is patterns else len(sample)
    return _PatternConsensus(patterns, votes, *select_winners(patterns, votes), n_sampled)


def _compute_votes(
    ensemble: Ensemble, method: str, similarity: str, reference: Hashable | None
) -> tuple[LabelPatterns, NDArray]:
    if method == "cumulative":
        patterns = sort_by_entropy(ensemble.patterns)
        return patterns, compute_cumulative_votes(patterns)
    if method == "dwh":
        votes = compute_dwh_votes(ensemble)
    else:
        votes = compute_reference_votes(
            ensemble, _get_reference_index(ensemble.names, reference), similarity
        )
    return ensemble.patterns, votes


def _get_reference_index(names: pd.Index, reference: Hashable | None) -> int:
    if reference in names:
        return names.tolist().index(reference)
    if reference is None:
        return 0
    if isinstance(reference, int | np.integer) and 0 <= reference < len(names):
        return int(reference)
    raise InputError(
        f"`reference` is {reference!r}; expected the index or name of a partition: "
        f"{format_name_list(names)}."
    )


def _combine_by_coassociation(
    patterns: LabelPatterns, method: str, n_clusters: int | None, n_landmarks: int, rng: Seed
) -> _PatternConsensus:
    # A canonical order makes even the rounding error independent of the input order.
    patterns = sort_by_entropy(patterns)
    sample = patterns.sample_landmarks(n_landmarks, rng)
    _check_n_clusters(n_clusters, len(sample), "distinct label patterns")
    tree = build_coassociation_tree(sample)
    if method == "auto":
        labels = select_best_cut(sample, tree, n_clusters)
    else:
        labels = tree.cut(n_clusters or tree.select_k_by_lifetime())
    votes = compute_affinity_votes(sample, sample.count_overlaps(labels))
    nearest_labels, _, tied = select_winners(patterns, votes)
    labels = labels if sample is patterns else nearest_labels
    sizes = np.bincount(labels + 1, patterns.weights, votes.shape[1] + 1)[1:]
    order = np.argsort(-sizes, kind="stable")
    labels = remap_codes(labels, np.argsort(order))
    n_sampled = None if sample is patterns else len(sample)
    return _PatternConsensus(
        patterns, votes[:, order], labels, compute_confidence(patterns, labels), tied, n_sampled
    )


def _format_notes(pattern_consensus: _PatternConsensus, n_clusters: int | None) -> list[str]:
    weights, notes = pattern_consensus.patterns.weights, []
    if pattern_consensus.n_landmarks:
        notes.append(
            f"The clusters were found on {pattern_consensus.n_landmarks:,} landmarks drawn from "
            f"{len(weights):,} distinct label patterns; every observation was then assigned."
        )
    if n_tied := weights[pattern_consensus.tied].sum():
        notes.append(f"{n_tied} observations had a tied vote.")
    if n_unassigned := weights[pattern_consensus.labels < 0].sum():
        notes.append(f"{n_unassigned} observations had too few votes and stay unassigned.")
    n_nonempty = np.count_nonzero(compute_cluster_sizes(pattern_consensus.labels))
    if n_clusters is not None and n_nonempty < n_clusters:
        notes.append(
            f"Only {n_nonempty} of the {n_clusters} clusters asked for won any observation."
        )
    return notes
