"""The verdict sentences of an annotation."""

import numpy as np
import pandas as pd

from biocv.results import (
    Annotation,
    format_count,
    format_enumeration,
    format_p_value,
    format_permutation_test,
)

SIGNIFICANCE_LEVEL = 0.05
MAX_DISCORDANT_FRACTION = 0.05  # of the observations, in annotations that are called nested
EFFECT_SIZE_LABELS = ((0.4, "large"), (0.15, "moderate"), (0.03, "small"), (-np.inf, "very small"))


def grade_agreement(annotation: Annotation) -> str | None:
    """Summarise the verdict of a comparison by distances; return None if it judged nothing.

    The grade is "nested", "none", or one of `EFFECT_SIZE_LABELS`.
    """
    if "mallows" not in annotation.measures.index:
        return None
    row = annotation.measures.loc["adjusted_rand" if annotation.by_cell_type else "mallows"]
    is_testable = 1 / (annotation.params["n_permutations"] + 1) <= SIGNIFICANCE_LEVEL
    if is_testable and row["p_value"] > SIGNIFICANCE_LEVEL:
        return "none"
    if annotation.by_cell_type:
        is_nested = _describe_nesting(annotation.relations, "clusters", "reference", "")
        return "nested" if is_nested else _describe_effect_size(row["value"])
    if not is_testable:
        return None
    return _describe_effect_size(1 - row["value"] / row["expected"] if row["expected"] else 0)


def format_distance_verdict(
    name: str, row: pd.Series, n_permutations: int, strata: str | None
) -> str:
    """Describe the Mallows distance relative to its permutation null distribution."""
    distance = f"its Mallows distance is {row['value']:,.2f}"
    if 1 / (n_permutations + 1) > SIGNIFICANCE_LEVEL:
        return f"{name!r} was not judged: {distance}, but {n_permutations} shuffles are too few."
    is_better = row["p_value"] <= SIGNIFICANCE_LEVEL
    conclusion = "better than" if is_better else "no better than"
    strata_text = f" within strata of {strata}" if strata else ""
    relative_change = row["value"] / row["expected"] - 1 if row["expected"] else 0
    change_text = f"{abs(relative_change):.1%} {'above' if relative_change > 0 else 'below'}"
    text = (
        f"{name!r} agrees with the reference {conclusion} chance: {distance}, {change_text} the "
        f"{row['expected']:,.2f} of labels shuffled{strata_text} "
        f"({format_permutation_test(row['z'], row['p_value'])})."
    )
    return (
        f"{text} The agreement is {_describe_effect_size(-relative_change)}." if is_better else text
    )


def format_overlap_verdict(measures: pd.DataFrame) -> str:
    """Report recovery and relevance, which are more informative than a distance for many terms."""
    recovery, relevance = (
        _format_with_expected(measures.loc[name]) for name in ("recovery", "relevance")
    )
    return (
        "No partition comes close to so many overlapping terms, so read these too. Recovery, a "
        f"term's best Jaccard index with a cluster, averages {recovery}; relevance, a cluster's "
        f"best with a term, {relevance}."
    )


def format_cell_type_verdict(annotation: Annotation, reference_name: str | None, noun: str) -> str:
    """State how a clustering relates to reference cell types, and their ARI and distances."""
    row, values = annotation.measures.loc["adjusted_rand"], annotation.measures["value"]
    relations, name = annotation.relations, repr(annotation.key)
    reference = "the reference" if reference_name is None else repr(reference_name)
    types = format_count(annotation.counts["n_terms"], "known type")
    measures = (
        f"The adjusted Rand index (ARI) of {name} with the {types} is {row['value']:z.2f}, where 1 "
        f"is the same grouping and 0 is chance. The Mallows distance is {values['mallows']:,.2f} "
        f"and the matching distance {values['matching']:,.0f}."
    )
    if row["p_value"] > SIGNIFICANCE_LEVEL:
        agreement = f"The ARI is no better than chance ({format_p_value(row['p_value'])})."
    elif nesting := _describe_nesting(relations, name, reference, noun):
        return f"{nesting} {measures}"
    elif pd.notna(row["p_value"]):
        agreement = (
            f"The agreement is {_describe_effect_size(row['value'])}, and better than chance."
        )
    else:
        agreement = ""
    counts = [f"{n} {relation}" for relation, n in relations["relation"].value_counts().items()]
    sentences = [measures, agreement, f"Clusters by relation: {format_enumeration(counts)}."]
    if len(conflicts := relations.index[relations["relation"] == "conflicting"]):
        subject, verb = (
            ("Cluster", "conflicts") if len(conflicts) == 1 else ("Clusters", "conflict")
        )
        sentences.append(f"{subject} {format_enumeration(conflicts)} {verb} with {reference}.")
    return " ".join(filter(None, sentences))


def _describe_nesting(relations: pd.DataFrame, name: str, reference: str, noun: str) -> str | None:
    """State that two annotations are equal or that one refines the other, if so."""
    kinds = set(relations["relation"].dropna()) - {"same"}
    n_discordant, n_compared = relations["n_discordant"].sum(), relations["size"].sum()
    if n_discordant > MAX_DISCORDANT_FRACTION * n_compared:
        return None
    if not kinds:
        statement = f"{name} and {reference} have the same groups"
    elif kinds == {"split"}:
        statement = f"{name} refines {reference}"
    elif kinds == {"merged"}:
        statement = f"{reference[0].upper()}{reference[1:]} refines {name}"
    elif "conflicting" not in kinds:
        statement = f"{name} splits some types of {reference} and merges others, with no conflict"
    else:
        return None
    exceptions = f", apart from {n_discordant:,} of {n_compared:,} {noun}" if n_discordant else ""
    return f"{statement}{exceptions}."


def format_naming_verdict(clusters: pd.DataFrame, evidence: str, n_terms: int, noun: str) -> str:
    """Count the clusters named by `evidence` from `n_terms` of `noun`, and list the others."""
    sentences = [
        f"{clusters['name'].count()} of {format_count(len(clusters), 'cluster')} are named by "
        f"{evidence}, from {format_count(n_terms, noun)}."
    ]
    for reason, unnamed in clusters.groupby("reason").groups.items():
        sentences.append(f"Unnamed ({reason}): {format_enumeration(unnamed)}.")
    return " ".join(sentences)


def _describe_effect_size(effect_size: float) -> str:
    """Return the label of a chance-adjusted agreement, where 0 is chance and 1 is perfect."""
    return next(label for threshold, label in EFFECT_SIZE_LABELS if effect_size >= threshold)


def _format_with_expected(row: pd.Series) -> str:
    if pd.isna(row["expected"]):
        return f"{row['value']:.2f}"
    return f"{row['value']:.2f} (shuffled: {row['expected']:.2f})"
