"""The sections of the report: each one's menu entry, its question and the answer to it."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from biocv.core import is_noise_label
from biocv.reference import grade_agreement
from biocv.results import (
    Annotation,
    Validation,
    format_count,
    format_enumeration,
    get_cluster_noun,
    get_inconclusive_reason,
)

MIN_CLEAR_MARKER_AUC = 0.75
MAX_NAMED_CLUSTERS = 10
STRUCTURE_ANSWERS = {
    "clear": "Yes: density gaps divide the {noun}.",
    "weak": "Weakly: the {part}s differ reproducibly, but no density gap divides them.",
    "none": "No: the tests found no boundary that holds.",
}
AGREEMENT_ANSWERS = {
    "nested": "Yes: the two are the same, or differ only in their level of detail.",
    "large": "Yes: the agreement is large.",
    "moderate": "Partly: the agreement is moderate.",
    "small": "Weakly: the agreement is small.",
    "very small": "Barely: the agreement is very small.",
    "none": "No: the agreement is no better than chance.",
}


class Section(NamedTuple):
    """A section's entry in the menu, its heading, the answer to that, and supporting text."""

    menu_label: str
    heading: str
    answer: str = ""
    detail: str = ""


def build_sections(
    result: Validation, details: dict[str, str], table_names: Collection[str]
) -> dict[str, Section]:
    """Return the sections for which `result` has data, by id, in the order of the menu."""
    part = get_cluster_noun(result)
    sections = {
        "overview": Section("Overview", "Overview"),
        "evidence": Section(
            "Evidence", "Is there cluster structure?", _format_structure_answer(result)
        ),
        "clusters": Section(
            f"{part.capitalize()}s", f"Can the {part}s be trusted?", _format_trust_answer(result)
        ),
    }
    if {"causes", "flags", "replication", "composition"} & set(table_names):
        sections["causes"] = Section(
            "Causes",
            f"Does any {part} have a technical cause?",
            _format_causes_answer(result),
            " ".join(details.get(topic, "") for topic in ("Design", "Technical")).strip(),
        )
    if "markers" in table_names:
        sections["markers"] = Section(
            "Markers", f"Does each {part} have marker genes?", _format_markers_answer(result)
        )
    if "hierarchy" in table_names:
        sections["hierarchy"] = Section(
            "Subclusters", "Is there finer structure?", _format_hierarchy_answer(result)
        )
    sections["candidates"] = Section(
        "Candidates", "Why these labels?", *_split_first_sentence(details["Why"])
    )
    if (annotation := result.annotation) is not None:
        sections["reference"] = Section(
            "Reference",
            "Do they agree with the reference?",
            _format_reference_answer(annotation, part),
            annotation.verdict,
        )
    if "R" in details:
        sections["r"] = Section("R", "Does R agree?", details["R"])
    return sections | {"notes": Section("Notes", "Notes"), "methods": Section("Methods", "Methods")}


def _split_first_sentence(text: str) -> tuple[str, str]:
    first, separator, rest = text.partition(". ")
    return first + separator.strip(), rest


def _get_assigned_clusters(result: Validation) -> pd.DataFrame:
    clusters = result.best_clusters
    return clusters[clusters["trusted"] | ~is_noise_label(clusters.index)]


def _format_structure_answer(result: Validation) -> str:
    if get_inconclusive_reason(result):
        return "Unknown: it could not be tested."
    if result.params["alpha"] is None:
        return "Unknown: this result was stored before biocv tested boundaries."
    if result.params["tests_modules"] and result.structure != "none":
        return "Yes: there are modules that are co-expressed in held-out samples."
    answer = STRUCTURE_ANSWERS[result.structure]
    return answer.format(noun=result.noun, part=get_cluster_noun(result))


def _format_trust_answer(result: Validation) -> str:
    clusters, part = _get_assigned_clusters(result), get_cluster_noun(result)
    if reason := get_inconclusive_reason(result):
        return f"Unknown. {reason}"
    if len(result.best_clusters) == 1:
        return f"There is one {part}, so there is no boundary to test."
    untrusted = clusters.index[~clusters["trusted"]]
    if len(untrusted) == len(clusters):
        return f"No: none of the {format_count(len(clusters), part)} is trusted."
    if untrusted.empty:
        return f"Yes: {len(clusters)} of {len(clusters)} are trusted."
    return (
        f"{len(clusters) - len(untrusted)} of {len(clusters)} are trusted. "
        f"In doubt: {format_enumeration(untrusted, MAX_NAMED_CLUSTERS)}."
    )


def select_diagnosed_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Select the clusters or nodes whose `cause` is more than a failed test."""
    return table[
        table["cause"].notna() & ~table["cause"].isin(["unsupported", "untested", "unstable"])
    ]


def select_diagnosed_subclusters(result: Validation) -> pd.DataFrame:
    """Select the subclusters that have a diagnosis which their parent does not share."""
    nodes = result.hierarchy
    is_subcluster = nodes["cluster"].notna() & (nodes["cluster"] != nodes.index)
    is_inherited = nodes["cause"] == nodes["parent"].map(nodes["cause"])
    return select_diagnosed_rows(nodes[is_subcluster & ~is_inherited])


def _format_causes_answer(result: Validation) -> str:
    part, clusters = get_cluster_noun(result), select_diagnosed_rows(result.best_clusters)
    causes = [
        f"{cause} in {part}{'s' * (len(labels) > 1)} "
        + format_enumeration(labels, MAX_NAMED_CLUSTERS)
        for cause, labels in clusters.groupby("cause", sort=False).groups.items()
    ]
    sentences = [
        f"Possibly: {'; '.join(causes)}." if causes else f"No cause was found for a whole {part}."
    ]
    if len(subclusters := select_diagnosed_subclusters(result)):
        sentences.append(
            f"{format_count(len(subclusters), 'subcluster')} may be due to "
            f"{format_enumeration(subclusters['cause'].unique())}."
        )
    if n_flagged := result.flags["cluster"].nunique():
        verb = "has" if n_flagged == 1 else "have"
        sentences.append(f"{format_count(n_flagged, part)} {verb} a flag to check.")
    return " ".join(sentences)


def _format_markers_answer(result: Validation) -> str:
    assert result.top_markers is not None
    labels = _get_assigned_clusters(result).index
    best_auc = result.top_markers.groupby("cluster")["auc"].max().reindex(labels)
    unmarked = labels[~(best_auc >= MIN_CLEAR_MARKER_AUC)]
    criterion = f"a gene with an AUC of {MIN_CLEAR_MARKER_AUC} or more"
    if unmarked.empty:
        return f"Yes: each has {criterion}."
    if len(unmarked) == len(labels):
        return f"No: none has {criterion}."
    return (
        f"{len(labels) - len(unmarked)} of {len(labels)} have {criterion}. "
        f"Without one: {format_enumeration(unmarked, MAX_NAMED_CLUSTERS)}."
    )


def _format_hierarchy_answer(result: Validation) -> str:
    nodes, part = result.hierarchy, get_cluster_noun(result)
    subclusters = nodes[nodes["split_order"].isna() & (nodes["cluster"] != nodes.index)]
    if subclusters.empty:
        return f"No: the hierarchy ends at the recommended {part}s."
    n_parents = subclusters["cluster"].nunique()
    return (
        f"Yes: {format_count(n_parents, part)} {'splits' if n_parents == 1 else 'split'} into "
        f"{len(subclusters)} subclusters, {subclusters['trusted'].sum()} of them trusted."
    )


def _format_reference_answer(annotation: Annotation, part: str) -> str:
    if (grade := grade_agreement(annotation)) is not None:
        return AGREEMENT_ANSWERS[grade]
    names = annotation.clusters["name"]
    text = f"{names.count()} of {format_count(len(names), part)} match a group of the reference."
    if annotation.measures.empty:
        return text
    return f"Not tested against chance, for lack of permutations. {text}"
