"""The JSON data of the report's interactive hierarchy."""

import colorsys
from typing import Any

import pandas as pd
from matplotlib.colors import to_hex, to_rgb

from biocv.report._colorings import bin_scores
from biocv.results import Validation

GOLDEN_RATIO_CONJUGATE = 0.618034  # its multiples spread evenly over the unit interval
SUBCLUSTER_LIGHTNESSES = (0.42, 0.62, 0.3)
GRADE_SENTENCES = {
    "distinct": "A density gap separates it from its sibling.",
    "gradient": "It differs reproducibly from its sibling, without a density gap.",
    "unsupported": "It does not differ reproducibly from its sibling.",
    "untested": "Its boundary with its sibling could not be tested.",
}


def build_hierarchy_data(
    result: Validation, displayed_observations: pd.DataFrame, cluster_colors: list[str]
) -> dict[str, Any] | None:
    """Return the nodes, parents first, and each point's leaf; None if there is no split.

    A node's `cluster` is the index of the recommended cluster that contains it, or -1.
    """
    table = result.hierarchy
    if len(table) < 2:
        return None
    table = table.assign(
        parent=table.index.get_indexer(table["parent"]),
        is_cluster=table["cluster"] == table.index,
        cluster=result.best_clusters.index.get_indexer(table["cluster"]),
        stability_bin=bin_scores("stability", table["stability"]),
    )
    rows = table.astype(object).where(table.notna(), None).to_dict("index")
    nodes = [
        {
            "label": label,
            "parent": row["parent"],
            "cluster": row["cluster"],
            "isCluster": row["is_cluster"],
            "isInPopulation": row["population"] is not None or row["cluster"] >= 0,
            "splitOrder": row["split_order"],
            "size": row["size"],
            "grade": row["grade"],
            "stability": "" if row["stability"] is None else f"{row['stability']:.3f}",
            "scoreBins": {"stability": row["stability_bin"]},
            "isTrusted": row["trusted"],
            "cause": row["cause"] or "",
            "genes": row.get("markers") or "",
            "sentence": _format_node_sentence(row, result.noun),
        }
        for label, row in rows.items()
    ]
    _assign_colors(nodes, cluster_colors)
    return {
        "nodes": nodes,
        "leafCodes": table.index.get_indexer(
            displayed_observations["fine"].astype(object)
        ).tolist(),
        "axis": result.axis,
        "key": result.params["out"],
    }


def _format_node_sentence(row: dict[Any, Any], noun: str) -> str:
    if row["parent"] < 0:
        return f"All the {noun}."
    verdict = "Trusted." if row["trusted"] else "In doubt."
    sentences = [verdict, GRADE_SENTENCES[row["grade"]], row["evidence"], row["advice"]]
    return " ".join(filter(None, sentences))


def _assign_colors(nodes: list[dict[str, Any]], cluster_colors: list[str]) -> None:
    """Colour each node like its larger child, so that a split recolours only the smaller side."""
    children: list[list[dict[str, Any]]] = [[] for _ in nodes]
    for node in sorted(nodes[1:], key=lambda node: -node["size"]):
        children[node["parent"]].append(node)
    for index, node in enumerate(nodes):
        if node["isCluster"]:
            node["color"] = cluster_colors[node["cluster"]]
        if node["cluster"] >= 0 and children[index]:
            larger, smaller = children[index]
            hue = colorsys.rgb_to_hls(*to_rgb(node["color"]))[0]
            hue += 0.2 + 0.6 * (index * GOLDEN_RATIO_CONJUGATE % 1)
            lightness = SUBCLUSTER_LIGHTNESSES[index % len(SUBCLUSTER_LIGHTNESSES)]
            larger["color"] = node["color"]
            smaller["color"] = to_hex(colorsys.hls_to_rgb(hue % 1, lightness, 0.7))
    for node, node_children in zip(reversed(nodes), reversed(children), strict=True):
        if node["cluster"] < 0:
            node["color"] = node_children[0]["color"]
