"""Complete the tree above the recommended clusters, write it as a table, and cut that table."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Codes, InputError, check_count
from biocv.hierarchy._tree import Node, compute_centroid, link_nodes
from biocv.significance import (
    DISTINCT,
    GRADES,
    GRADIENT,
    UNTESTED,
    BoundaryGrades,
    SampledPoints,
)
from biocv.stability import MIN_STABLE_JACCARD, Resample, compute_union_recovery

HIERARCHY_DTYPES = {
    "parent": "str",
    "sibling": "str",
    "size": int,
    "grade": "str",
    "stability": float,
    "trusted": bool,
    "cause": "str",
    "evidence": "str",
    "advice": "str",
    "cluster": "str",
    "population": "str",
    "split_order": float,
}
ROOT_ID, GROUP_PREFIX = "root", "group"


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A row per node in `table`, each observation's leaf in `leaves`, and each node's rows."""

    table: pd.DataFrame
    leaves: pd.Categorical
    members: dict[str, NDArray[np.intp]]


def create_empty_hierarchy() -> pd.DataFrame:
    """Return a `hierarchy` table without nodes."""
    index = pd.Index([], dtype="str", name="node")
    return pd.DataFrame(columns=list(HIERARCHY_DTYPES), index=index).astype(HIERARCHY_DTYPES)


def get_default_cause(grade: int, stability: float) -> str | None:
    """Return why a grade and a stability do not earn trust, or None if they do."""
    if grade < GRADIENT:
        return GRADES[grade]
    if np.isnan(stability):
        return GRADES[UNTESTED]
    return None if stability >= MIN_STABLE_JACCARD else "unstable"


def build_hierarchy(
    points: SampledPoints,
    codes: Codes,
    subtrees: Sequence[Node],
    clusters: pd.DataFrame,
    grades: BoundaryGrades,
    resamples: Sequence[Resample],
    origins: NDArray | None = None,
) -> Hierarchy:
    """Join the `subtrees` of the recommended clusters, within populations first.

    `clusters` has their rows of `best_clusters`. Clusters with equal `origins` were split from one
    cluster of a candidate, which stays a node.
    """
    populations = np.where(grades.noise_mask, -1, grades.populations)
    tiers = [populations, grades.noise_mask]
    if origins is not None:
        tiers.insert(0, origins * len(subtrees) + populations)
    centroids = np.array([compute_centroid(points, node) for node in subtrees])
    root = link_nodes(points, subtrees, centroids, tiers)
    cluster_indices = {node: index for index, node in enumerate(subtrees)}
    upper_nodes = list(root.iter_nodes(cluster_indices.__contains__))
    unions = {node: np.arange(len(subtrees)) == index for node, index in cluster_indices.items()}
    for node in reversed(upper_nodes):
        if node not in cluster_indices:
            first, second = (unions[child] for child in node.children)
            unions[node] = first | second
            for child in node.children:
                child.grade = _grade_upper_split(grades, first, second)
    groups = [node for node in upper_nodes[1:] if node not in cluster_indices]
    if groups and resamples:
        recovery = compute_union_recovery(codes, np.array([unions[g] for g in groups]), resamples)
        for node, stability in zip(groups, pd.DataFrame(recovery).mean(), strict=True):
            node.stability = stability

    ids = _assign_ids(root, groups, subtrees, clusters.index)
    rows = {}
    for node in upper_nodes:
        own_populations = clusters["population"][unions[node]].unique()
        shared = {
            "cluster": ids[node] if node in cluster_indices else None,
            "population": own_populations[0] if len(own_populations) == 1 else None,
        }
        for other in node.iter_nodes() if node in cluster_indices else [node]:
            stability = other.stability if resamples else np.nan  # the user turned resampling off
            cause = get_default_cause(other.grade, stability)
            rows[other] = shared | {
                "size": len(other.rows),
                "grade": GRADES[other.grade],
                "stability": stability,
                "trusted": cause is None,
                "cause": None if other is root else cause,
            }
    for node, (_, cluster) in zip(subtrees, clusters.iterrows(), strict=True):
        rows[node] |= dict(cluster[["grade", "trusted", "cause"]], stability=cluster["recovery"])
    for node in rows:
        for child, sibling in zip(node.children, reversed(node.children), strict=True):
            rows[child] |= {"parent": ids[node], "sibling": ids[sibling]}
    levels = {
        node: 0 if len(set(populations[unions[node]])) > 1 else 1
        for node in upper_nodes
        if node not in cluster_indices
    }
    for order, node in enumerate(_order_splits(points, root, levels)):
        rows[node]["split_order"] = order

    index = pd.Index([ids[node] for node in rows], name="node")
    table = pd.DataFrame(list(rows.values()), index, list(HIERARCHY_DTYPES), dtype=object)
    leaves, leaf_codes = [leaf for node in subtrees for leaf in node.list_leaves()], codes.copy()
    for code, leaf in enumerate(leaves):
        leaf_codes[leaf.rows] = code
    return Hierarchy(
        table.astype(HIERARCHY_DTYPES),
        pd.Categorical.from_codes(leaf_codes, [ids[leaf] for leaf in leaves]),
        {ids[node]: node.rows for node in rows},
    )


def _grade_upper_split(
    grades: BoundaryGrades, first: NDArray[np.bool_], second: NDArray[np.bool_]
) -> int:
    """Grade two sets of clusters by their populations, or else by their weakest tested pair."""
    if grades.noise_mask[first | second].any():
        return UNTESTED
    if set(grades.populations[first]).isdisjoint(grades.populations[second]):
        return DISTINCT
    crossing_grades = [
        pair.grade
        for (a, b), pair in grades.pairs.items()
        if ((first[a] and second[b]) or (first[b] and second[a])) and pair.grade != UNTESTED
    ]
    # Sets that are not adjacent differ as much as their largest clusters do from their neighbours.
    crossing_grades = crossing_grades or [
        grades.get_weakest_boundary(int(np.argmax(grades.sizes * side)))[0]
        for side in (first, second)
    ]
    return min(*crossing_grades, GRADIENT)


def _assign_ids(
    root: Node, groups: Sequence[Node], subtrees: Sequence[Node], labels: pd.Index
) -> dict[Node, str]:
    """Name a cluster "3", its leaves "3.0", "3.1" and so on, and the nodes between "3.0-1"."""
    ids = dict(zip(subtrees, map(str, labels), strict=True))
    used_ids = set(ids.values())

    def assign_id(node: Node, name: str) -> None:
        if node not in ids:
            while name in used_ids:  # the user's labels may be anything
                name += "'"
            ids[node] = name
            used_ids.add(name)

    assign_id(root, ROOT_ID)
    for number, node in enumerate(groups, 1):
        assign_id(node, f"{GROUP_PREFIX}{number}")
    for subtree in subtrees:
        numbers = {leaf: number for number, leaf in enumerate(subtree.list_leaves())}
        for node in subtree.iter_nodes():
            leaves = node.list_leaves()
            last = f"-{numbers[leaves[-1]]}" if node.children else ""
            assign_id(node, f"{ids[subtree]}.{numbers[leaves[0]]}{last}")
    return ids


def _order_splits(points: SampledPoints, root: Node, levels: dict[Node, int]) -> list[Node]:
    """Order the splits between populations, then those between clusters, then the others.

    Within a level, the split that explains the most variance comes first, once its parent is split.
    """
    heap: list[tuple[int, float, int, Node]] = []
    order, tie_breaker = [], count()

    def push_node(node: Node) -> None:
        if node.children:
            first, second = (len(child.rows) for child in node.children)
            ward_cost = first * second / (first + second) * node.compute_split_distance(points) ** 2
            priority = levels.get(node, 2), -ward_cost
            heapq.heappush(heap, (*priority, next(tie_breaker), node))

    push_node(root)
    while heap:
        order.append(heapq.heappop(heap)[-1])
        for child in order[-1].children:
            push_node(child)
    return order


def list_leaves(hierarchy: pd.DataFrame, node: str) -> list[str]:
    """List the ids of the leaves at or below `node`."""
    descendants = {node}
    for child, parent in hierarchy["parent"].items():  # parents precede their children
        if parent in descendants:
            descendants.add(child)
    is_leaf = ~hierarchy.index.isin(hierarchy["parent"].dropna())
    return hierarchy.index[is_leaf & hierarchy.index.isin(descendants)].tolist()


def cut_hierarchy(hierarchy: pd.DataFrame, n_clusters: int) -> pd.Series:
    """Map the id of each leaf to the id of its node in the cut with `n_clusters` clusters."""
    check_count("n_clusters", n_clusters)
    split_order = hierarchy["split_order"].dropna()
    if n_clusters > len(split_order) + 1:
        raise InputError(
            f"`n_clusters` is {n_clusters}; expected at most {len(split_order) + 1}, the number of "
            "leaves of the hierarchy."
        )
    split_nodes = set(split_order.nsmallest(n_clusters - 1).index)
    ancestors: dict[str, str] = {}
    for node, parent in hierarchy["parent"].items():
        is_in_cut = parent in split_nodes or parent not in ancestors
        ancestors[node] = node if is_in_cut else ancestors[parent]
    return pd.Series(ancestors).rename_axis("node").drop(split_order.index)
