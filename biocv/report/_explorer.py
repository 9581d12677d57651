"""The JSON data of the report's interactive map, trees and cluster dialog."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from biocv.pl import LIGHT_GREY, NoPlotDataError, compute_tree_layout
from biocv.report._colorings import (
    bin_scores,
    build_covariate_colorings,
    build_gene_colorings,
    build_score_colorings,
    get_hex_colors,
)
from biocv.report._formatting import ColumnLabel, format_number
from biocv.report._hierarchy import build_hierarchy_data
from biocv.report._tables import build_cluster_overview
from biocv.results import (
    STATUS_CONFOUNDED,
    STATUS_MERGE,
    STATUS_NOT_COEXPRESSED,
    STATUS_SINGLE_CLUSTER,
    STATUS_STABILITY_UNKNOWN,
    STATUS_TRUSTED,
    STATUS_UNASSIGNED,
    STATUS_UNSTABLE,
    STATUS_UNTESTED,
    Validation,
    format_enumeration,
    get_cluster_noun,
    get_cluster_statuses,
)
from biocv.significance import GRADES

MAP_RESOLUTION = 2000  # integer coordinates along the longer side of the map
CLUSTER_ATTRIBUTES = [
    *("size", "grade", "weakest_with", "population", "recovery", "silhouette", "n_batches"),
    *("donors", "correlation", "hub_genes"),
]
MAX_PROFILE_VALUES = 200_000
MAX_LISTED_OVERLAPS = 12  # recommended clusters listed per cluster of another candidate
STATUS_DESCRIPTIONS = {
    STATUS_TRUSTED: "Trusted. It differs from its nearest {part}, and holds in {evidence}.",
    STATUS_UNASSIGNED: "No {part}. These {noun} were left unassigned.",
    STATUS_SINGLE_CLUSTER: "All the {noun} as one group, so there is no boundary to test.",
    STATUS_CONFOUNDED: "In doubt. It comes almost wholly from one batch or donor.",
    STATUS_UNSTABLE: "In doubt. It is real, but changes too much when a subsample is clustered.",
    STATUS_STABILITY_UNKNOWN: "It differs reproducibly, but its stability was not measured.",
    STATUS_MERGE: "In doubt. It cannot be told from {part} {other}: merge them.",
    STATUS_UNTESTED: "In doubt. Its boundaries could not be tested.",
    STATUS_NOT_COEXPRESSED: "In doubt. Its genes do not rise and fall together.",
}


def build_explorer_data(
    result: Validation, column_labels: dict[str, ColumnLabel]
) -> dict[str, Any]:
    """Collect the points, their labellings, their colourings and the tree."""
    points = result.map_points
    displayed_observations = result.objects.iloc[points["row"]]
    xy = points[["x", "y"]].to_numpy(dtype=float)
    if len(xy):
        xy = (xy - xy.min(axis=0)) * MAP_RESOLUTION / (np.ptp(xy, axis=0).max() or 1)
    labellings = [_build_candidate_labelling(result, index) for index in range(len(result.table))]
    best_index = result.table.index.get_loc(result.best)
    cluster_colors = [group["color"] for group in labellings[best_index]["groups"]]
    return {
        "noun": result.noun,
        "clusterNoun": get_cluster_noun(result),
        "x": xy[:, 0].round().astype(int).tolist(),
        "y": xy[:, 1].round().astype(int).tolist(),
        "names": None
        if result.noun == "cells"
        else list(map(str, displayed_observations.get("symbol", displayed_observations.index))),
        "best": best_index,
        "labellings": [*labellings, *_build_population_labellings(result, displayed_observations)],
        "colorings": build_covariate_colorings(result),
        "scores": build_score_colorings(displayed_observations),
        "expression": build_gene_colorings(result),
        "markerGenes": _list_marker_genes(result),
        "attributes": [[key, *column_labels[key]] for key in CLUSTER_ATTRIBUTES],
        "hierarchy": build_hierarchy_data(result, displayed_observations, cluster_colors),
        "candidateTree": _build_candidate_tree(result),
        "profiles": _build_profiles(result),
        "faintColor": LIGHT_GREY,
    }


def _format_status_sentence(row: dict[Any, Any], placeholders: dict[str, str]) -> str:
    """Return the cluster's conclusion or evidence if it has one, and else describe its status."""
    sentences = [row.get("conclusion", row["evidence"]), row["advice"]]
    if "conclusion" not in row and row["trust_status"] in STATUS_DESCRIPTIONS:
        description = STATUS_DESCRIPTIONS[row["trust_status"]]
        sentences.insert(0, description.format(other=row["merges_into"], **placeholders))
    return " ".join(sentence for sentence in sentences if pd.notna(sentence))


def _build_candidate_labelling(result: Validation, index: int) -> dict[str, Any]:
    name = result.table.index[index]
    is_best = name == result.best
    clusters = result.clusters[result.clusters["candidate"] == name].set_index("cluster")
    clusters = build_cluster_overview(result) if is_best else clusters
    overlaps = result.overlaps[result.overlaps["candidate"] == name]
    overlaps_by_label = _group_overlaps(
        result, overlaps["cluster"], overlaps["next_cluster"], overlaps["count"]
    )
    placeholders = {"noun": result.noun, "part": get_cluster_noun(result)}
    placeholders["evidence"] = (
        "held-out samples" if result.params["tests_modules"] else "subsamples"
    )
    rows = clusters.assign(
        trust_status=get_cluster_statuses(clusters),
        color=get_hex_colors(clusters.index),
        nearest=clusters.index.get_indexer(clusters["weakest_with"]),
        stability_bin=bin_scores("stability", clusters["recovery"]),
        silhouette_bin=bin_scores("silhouette", clusters["silhouette"]),
    )
    weaker_boundaries = _describe_weaker_boundaries(result) if is_best else {}
    groups = []
    for label, row in rows.to_dict("index").items():
        groups.append(
            {
                "label": label,
                "name": row["name"] if pd.notna(row.get("name")) else "",
                "genes": _format_attribute("genes", row.get("best_genes", row.get("hub_genes"))),
                "color": row["color"],
                "size": row["size"],
                "grade": row["grade"] if len(rows) > 1 else "",
                "status": row["trust_status"],
                "isUntrusted": row["trust_status"]
                not in (STATUS_TRUSTED, STATUS_SINGLE_CLUSTER, STATUS_UNASSIGNED),
                "cause": _format_attribute("cause", row["cause"]),
                "nearest": row["nearest"],
                "scoreBins": {
                    "stability": row["stability_bin"],
                    "silhouette": row["silhouette_bin"],
                },
                "sentence": _format_status_sentence(row, placeholders)
                + weaker_boundaries.get(label, ""),
                "attributes": [_format_attribute(key, row.get(key)) for key in CLUSTER_ATTRIBUTES],
                "overlaps": overlaps_by_label.get(label, []),
            }
        )
    return {
        "name": name,
        "title": f"{name} (recommended)" if is_best else name,
        "clusterNoun": placeholders["part"],
        "codes": result.map_labels[:, index].tolist(),
        "groups": groups,
    }


def _describe_weaker_boundaries(result: Validation) -> dict[str, str]:
    """Explain, by cluster, why a boundary with a lower grade than its own does not set that."""
    clusters = result.best_clusters
    grades, sizes = clusters["grade"].to_dict(), clusters["size"].to_dict()
    phrases: dict[str, list[str]] = {}
    for first, second, grade in result.boundaries[["cluster", "other", "grade"]].to_numpy():
        for label, other in ((first, second), (second, first)):
            if GRADES.index(grade) < GRADES.index(grades[label]):
                phrase = f"{other} ({sizes[other]:,} {result.noun}) is graded {grade}"
                phrases.setdefault(label, []).append(f"its boundary with {phrase}")
    return {
        label: f" Its grade is that of the boundary with its nearest {get_cluster_noun(result)} "
        f"alone: {format_enumeration(listed)}."
        for label, listed in phrases.items()
    }


def _list_marker_genes(result: Validation) -> list[list[str]]:
    """List the up-regulated genes of each recommended cluster, for the search."""
    if (table := result.all_markers) is None:
        return []
    genes = table[table["direction"] == "up"].groupby("cluster")["gene"].agg(list)
    return [list(map(str, genes.get(label, []))) for label in result.best_clusters.index]


def _format_attribute(key: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    return value if isinstance(value, str) else format_number(key, value)


def _group_overlaps(
    result: Validation, source_labels: Sequence[str], clusters: Sequence[str], counts: Sequence[int]
) -> dict[str, list[list[int]]]:
    """Map each source label to [index, count] of the recommended clusters that it overlaps."""
    indices = result.best_clusters.index.get_indexer(clusters).tolist()
    overlaps_by_label: dict[str, list[list[int]]] = {}
    for overlap_size, index, source_label in sorted(
        zip(counts, indices, source_labels, strict=True), reverse=True
    ):
        if len(overlaps_by_label.setdefault(source_label, [])) < MAX_LISTED_OVERLAPS:
            overlaps_by_label[source_label].append([index, int(overlap_size)])
    return overlaps_by_label


def _build_population_labellings(
    result: Validation, displayed_observations: pd.DataFrame
) -> list[dict[str, Any]]:
    clusters = result.best_clusters.dropna(subset="population")
    if clusters.empty:
        return []
    sizes = clusters.groupby("population")["size"].sum().sort_values(ascending=False, kind="stable")
    overlaps_by_label = _group_overlaps(
        result, clusters["population"], clusters.index, clusters["size"]
    )
    sentence = f"A density gap sets these {result.noun} apart from all the others."
    if len(sizes) == 1:
        sentence = f"No density gap divides these {result.noun}."
    groups = [
        {
            "label": label,
            "color": color,
            "size": size,
            "sentence": sentence,
            "overlaps": overlaps_by_label[label],
        }
        | {"attributes": [_format_attribute("size", size)]}
        for (label, size), color in zip(sizes.items(), get_hex_colors(sizes.index), strict=True)
    ]
    codes = sizes.index.get_indexer(displayed_observations["population"].astype(object)).tolist()
    metadata = {"name": "Populations", "title": "Populations", "clusterNoun": "population"}
    return [metadata | {"codes": codes, "groups": groups}]


def _build_candidate_tree(result: Validation) -> dict[str, Any] | None:
    """Return the rows, nodes and edges of the tree of candidates, or None if there is none.

    A node's `groupIndex` is the index of its labelling and of its group in that labelling.
    """
    try:
        nodes, edges = compute_tree_layout(result)
    except NoPlotDataError:
        return None
    clusters = result.clusters
    indices = zip(
        result.table.index.get_indexer(clusters["candidate"]).tolist(),
        clusters.groupby("candidate").cumcount().tolist(),
        strict=True,
    )
    group_indices = dict(
        zip(zip(clusters["candidate"], clusters["cluster"], strict=True), indices, strict=True)
    )
    aliases = {result.params["out"]: result.best}
    return {
        "rows": nodes["candidate"].unique().tolist(),
        "nodes": [
            {"row": node.row, "x": round(node.x, 4), "size": node.size, "label": node.cluster}
            | {
                "groupIndex": group_indices.get(
                    (aliases.get(node.candidate, node.candidate), node.cluster)
                )
            }
            for node in nodes.itertuples()
        ],
        "edges": edges[["parent", "child", "count"]].astype(int).to_numpy().tolist(),
    }


def _build_profiles(result: Validation) -> dict[str, Any] | None:
    means = result.eigengenes
    if means is None or means.size > MAX_PROFILE_VALUES:
        return None
    return {"samples": list(map(str, means.index)), "means": means.T.round(2).to_numpy().tolist()}
