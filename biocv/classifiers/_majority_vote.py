"""Plurality and majority voting among annotators, and its accuracy against true labels."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.classifiers._bounds import majority_accuracy, majority_bounds, relative_diversity
from biocv.classifiers._count_distributions import check_n_classifiers
from biocv.classifiers._diversity import compute_diversity_measures
from biocv.classifiers._outcomes import OutcomeCounts, count_outcomes
from biocv.classifiers._vote_kernels import count_matching_labels
from biocv.core import (
    Codes,
    InputError,
    Partitions,
    as_categorical,
    check_choice,
    check_limit,
    compact_codes,
    divide_or_nan,
    format_name_list,
    is_placeholder_label,
    remap_codes,
)

MAX_CELL_TYPES = 5_000
METHODS = ("plurality", "majority")


@dataclass(frozen=True)
class VoteCounts:
    """The vote counts and the winning label of each sample.

    Attributes
    ----------
    codes, label_counts
        Classifiers x samples: the label (-1 if missing), and the number of classifiers that predict
        it.
    n_votes, max_votes, n_top_labels
        Per sample: the number of votes, the highest count of a label, and the number of labels with
        that count.
    winner
        Per sample: the winning label, or -1.
    """

    codes: Codes
    label_counts: NDArray[np.int16]
    n_votes: NDArray[np.int16]
    max_votes: NDArray[np.int16]
    n_top_labels: NDArray[np.int16]
    winner: Codes


@dataclass(frozen=True)
class VoteScores:
    """The accuracy statistics and diversity of a vote on a subset of the samples."""

    statistics: dict[str, float]
    diversity: pd.Series
    outcome_counts: OutcomeCounts


def _count_votes(codes: Codes, n_labels: int, method: str) -> VoteCounts:
    """Select a label per sample by `"plurality"`, or by a `"majority"` of non-missing votes."""
    label_counts, has_vote = count_matching_labels(codes, n_labels), codes >= 0
    max_votes = label_counts.max(axis=0, where=has_vote, initial=0)
    is_top_label = (label_counts == max_votes) & has_vote
    n_top_labels = is_top_label.sum(axis=0, dtype=np.int16) // np.maximum(max_votes, 1)
    n_votes = has_vote.sum(axis=0, dtype=np.int16)
    has_winner = n_top_labels == 1 if method == "plurality" else 2 * max_votes > n_votes
    winner = np.where(has_winner, codes.max(axis=0, where=is_top_label, initial=-1), -1)
    return VoteCounts(codes, label_counts, n_votes, max_votes, n_top_labels, winner)


def _score_vote(
    votes: VoteCounts, truth: Codes, samples: NDArray[np.intp], names: pd.Index
) -> VoteScores:
    """Score `votes` against `truth` on `samples`, and compute the majority-vote bounds."""
    truth, n_top_labels = truth[samples], votes.n_top_labels[samples]
    correct = votes.codes.take(samples, axis=1) == truth
    outcome_counts = count_outcomes(pd.DataFrame(correct.T, columns=names, copy=False))
    truth_is_top = correct.sum(axis=0, dtype=np.int16) == votes.max_votes[samples]
    bounds, majority = majority_bounds(outcome_counts.accuracies), majority_accuracy(outcome_counts)
    statistics = {
        "n": len(samples),
        "accuracy": np.mean(votes.winner[samples] == truth),
        "tied": np.mean(n_top_labels > 1),
        "plurality": np.mean((truth_is_top & (n_top_labels > 0)) / np.maximum(n_top_labels, 1)),
        "majority": majority,
        "lower": bounds.lower,
        "upper": bounds.upper,
        "position": bounds.position(majority),
        "independent": bounds.independent,
        "best": outcome_counts.accuracies.max(),
    }
    error_multiplicities = votes.label_counts.take(samples, axis=1)[~correct]
    return VoteScores(
        statistics, compute_diversity_measures(outcome_counts, error_multiplicities), outcome_counts
    )


def build_vote_tables(
    columns: Partitions,
    method: str,
    noun: str,
    *,
    has_truth: bool,
    placeholders: Collection[str] | None = None,
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Return the tables of a `VoteResult`, and notes.

    With `has_truth`, the last of `columns` holds the true labels. `noun` names the rows in notes.
    True labels in `placeholders`, by default those such as "Unknown", count as missing.
    """
    check_choice("method", method, METHODS)
    keys = list(columns.names)
    truth = keys.pop() if has_truth else None
    if len(keys) < 2:
        raise InputError(
            f"A vote needs at least two different columns; got {format_name_list(keys)}."
        )
    check_n_classifiers(len(keys))
    vocabularies = [[_format_label(label) for label in groups] for groups in columns.groups]
    excluded = _find_placeholders(vocabularies[-1], placeholders) if has_truth else []
    last_vocabulary = [label for label in vocabularies[-1] if label not in excluded]
    notes = _check_vocabularies(keys, truth, [*vocabularies[:-1], last_vocabulary])
    labels = pd.Index(list(dict.fromkeys(chain(*vocabularies))), dtype=object)
    codes = np.empty_like(columns.codes)
    for row, vocabulary in enumerate(vocabularies):
        codes[row] = remap_codes(columns.codes[row], labels.get_indexer(vocabulary))

    votes = _count_votes(codes[: len(keys)], len(labels), method)
    tables = {
        "cells": _build_cell_table(votes, labels),
        "annotators": _build_annotator_table(votes, keys),
    }
    if excluded:
        codes[-1, np.isin(codes[-1], labels.get_indexer(excluded))] = -1
        notes.append(f"In {truth!r}, {format_name_list(excluded)} counts as a missing label.")
    if has_truth:
        tables |= _build_score_tables(votes, codes[-1], labels, tables["annotators"])
        if n_unlabelled := np.count_nonzero(codes[-1] < 0):
            notes.append(f"{n_unlabelled} {noun} have no true label and were not scored.")
    return tables, notes


def _format_label(label: object) -> str:
    """Convert `label` to a string, with 1.0 as "1": NaN makes an integer column float."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _find_placeholders(labels: list[str], placeholders: Collection[str] | None) -> list[str]:
    index = pd.Index(labels, dtype=object)
    mask = is_placeholder_label(index) if placeholders is None else index.isin(placeholders)
    return index[mask].tolist()


def _check_vocabularies(
    keys: list[str], truth: str | None, vocabularies: list[list[str]]
) -> list[str]:
    """Raise an error for incomparable labels; return notes on annotators that share no label."""
    annotator_vocabularies = vocabularies[: len(keys)]
    annotator_counts = Counter(label for labels in annotator_vocabularies for label in set(labels))
    if not annotator_counts:
        raise InputError(f"The columns {format_name_list(keys)} contain only missing labels.")
    if truth is not None and annotator_counts.keys().isdisjoint(vocabularies[-1]):
        raise InputError(
            f"The true labels in {truth!r} ({format_name_list(vocabularies[-1])}) match none of "
            f"the annotators' ({format_name_list(annotator_counts)}). Rename them to one "
            "vocabulary."
        )
    notes = [
        f"{key!r} shares no label with the other annotators; it has {format_name_list(labels)}. "
        "Rename labels to one vocabulary, or use tl.consensus for clusterings."
        for key, labels in zip(keys, annotator_vocabularies, strict=True)
        if all(annotator_counts[label] == 1 for label in labels)
    ]
    unused = [label for label in vocabularies[-1] if label not in annotator_counts]
    if unused:
        notes.append(
            f"No annotator uses the true labels {format_name_list(unused)}, which count as "
            "errors. If one means unlabelled, list it in `placeholders`."
        )
    if truth in keys:
        notes.append(f"The truth {truth!r} is also among the voters.")
    return notes


def _build_cell_table(votes: VoteCounts, labels: pd.Index) -> pd.DataFrame:
    winners, winning_codes = compact_codes(votes.winner)
    return pd.DataFrame(
        {
            "label": as_categorical(winners, labels[winning_codes]),
            "agreement": divide_or_nan(votes.max_votes, votes.n_votes),
            "n_votes": votes.n_votes,
            "tied": votes.n_top_labels > 1,
        }
    )


def _build_annotator_table(votes: VoteCounts, keys: list[str]) -> pd.DataFrame:
    n_labelled = np.array([np.count_nonzero(codes >= 0) for codes in votes.codes])
    has_winner = votes.winner >= 0
    n_agreeing = np.array(
        [np.count_nonzero(has_winner & (codes == votes.winner)) for codes in votes.codes]
    )
    return pd.DataFrame(
        {
            "coverage": n_labelled / len(has_winner),
            "agrees": divide_or_nan(n_agreeing, n_labelled),
        },
        index=pd.Index(keys, name="annotator"),
    )


def _build_score_tables(
    votes: VoteCounts, truth: Codes, labels: pd.Index, annotators: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Score the vote on all cells with a true label, and on each cell type."""
    rows_by_type = pd.RangeIndex(len(truth)).groupby(truth)
    rows_by_type.pop(-1, None)  # the cells without a true label
    check_limit(
        "True cell types", len(rows_by_type), MAX_CELL_TYPES, "Pass a column of classes as `truth`."
    )
    names = annotators.index
    overall = _score_vote(votes, truth, np.flatnonzero(truth >= 0), names)
    type_scores = [
        _score_vote(votes, truth, cells.to_numpy(), names) for cells in rows_by_type.values()
    ]
    index = pd.Index(labels[list(rows_by_type)], name="cell_type")

    diversity = relative_diversity(overall.outcome_counts).reindex(overall.diversity.index)
    diversity["value"] = overall.diversity
    undefined = overall.diversity.attrs["undefined"]
    diversity["reason"] = (
        diversity["reason"]
        .fillna("")
        .mask(diversity["value"].isna(), pd.Series(undefined, dtype=object))
    )
    type_rows = [scores.statistics | scores.diversity.to_dict() for scores in type_scores]
    type_accuracies = np.ravel([scores.outcome_counts.accuracies for scores in type_scores])
    accuracies = pd.MultiIndex.from_product([index, names]).to_frame(index=False)
    return {
        "annotators": annotators.assign(accuracy=overall.outcome_counts.accuracies),
        "overall": pd.DataFrame([overall.statistics], index=["all"]),
        "per_type": pd.DataFrame(type_rows, index=index),
        "accuracies": accuracies.assign(accuracy=type_accuracies),
        "diversity": diversity,
    }
