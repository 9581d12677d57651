"""Cut the hierarchy below one cluster, and merge the parts that are not trusted.

A partition of the cluster is a Series that maps each leaf of its subtree to a part.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Codes, InputError, build_merge_mapping
from biocv.hierarchy import cut_hierarchy, list_leaves


def find_subtree(
    hierarchy: pd.DataFrame, leaves: pd.Series, is_member: NDArray[np.bool_]
) -> pd.DataFrame | None:
    """Return the subtree of the node whose observations are exactly `is_member`, or None."""
    member_leaves = leaves[is_member].unique()
    is_node_set = np.array_equal(leaves.isin(member_leaves), is_member)
    if not is_node_set or not pd.Index(member_leaves).isin(hierarchy.index).all():
        return None
    node = member_leaves[0]
    while not set(member_leaves) <= set(list_leaves(hierarchy, node)):
        node = hierarchy.loc[node, "parent"]
    if len(list_leaves(hierarchy, node)) > len(member_leaves):
        return None
    nodes = {node}
    for child, parent in hierarchy["parent"].items():
        if parent in nodes:
            nodes.add(child)
    subtree = hierarchy[hierarchy.index.isin(nodes)].copy()
    subtree.loc[node, ["parent", "sibling"]] = None
    return subtree


def list_subtree_cuts(subtree: pd.DataFrame, n_clusters: int | None) -> list[pd.Series]:
    """Return the cuts to try, as maps from leaf to node.

    The first is the coarsest cut with `n_clusters` trusted nodes, since the others will be merged.
    Without `n_clusters`, it has two, and the second is the leaves.
    """
    n_leaves = int(subtree["split_order"].isna().sum())
    for k in range(n_clusters or 2, n_leaves + 1):
        cut = cut_hierarchy(subtree, k)
        if subtree.loc[cut.unique(), "trusted"].sum() >= (n_clusters or 2):
            is_last = n_clusters is not None or k == n_leaves
            return [cut] if is_last else [cut, cut_hierarchy(subtree, n_leaves)]
    return [cut_hierarchy(subtree, n_clusters)] if n_clusters and n_leaves > 1 else []


def name_parts(subtree: pd.DataFrame, part_by_leaf: pd.Series, label: str) -> pd.Series:
    """Name the parts of the cluster `label`, and return the name for each leaf.

    If the root of `subtree` is named `label` and every part is a node, the names are the node ids,
    which do not grow with depth. Otherwise they are `label.0`, `label.1`, and so on.
    """
    part_by_leaf = part_by_leaf[list_leaves(subtree, subtree.index[0])]
    node_by_leaves = {frozenset(list_leaves(subtree, node)): node for node in subtree.index}
    parts = part_by_leaf.groupby(part_by_leaf).groups
    nodes = {part: node_by_leaves.get(frozenset(leaves)) for part, leaves in parts.items()}
    if subtree.index[0] == label and None not in nodes.values():
        return part_by_leaf.map(nodes)
    return part_by_leaf.map({part: f"{label}.{i}" for i, part in enumerate(part_by_leaf.unique())})


def merge_untrusted_parts(
    subtree: pd.DataFrame, part_by_leaf: pd.Series, clusters: pd.DataFrame
) -> pd.Series:
    """Merge each part that `clusters` does not trust into another; return each leaf's new part.

    The target is the part across its weakest boundary, or else its nearest part in `subtree`.
    """
    parts = pd.Index(part_by_leaf.unique())
    pairs = []
    for part in parts[~clusters.loc[parts, "trusted"].to_numpy()]:
        target = clusters.loc[part, "weakest_with"]
        target = target if target in parts else _find_nearest_part(subtree, part_by_leaf, part)
        pairs.append(parts.get_indexer([part, target]).tolist())
    return part_by_leaf.map(dict(zip(parts, build_merge_mapping(len(parts), pairs), strict=True)))


def _find_nearest_part(subtree: pd.DataFrame, part_by_leaf: pd.Series, part: str) -> str:
    """Return the other part with the most observations under the lowest common ancestor."""
    node, other_leaves = part_by_leaf.eq(part).idxmax(), pd.Index([])
    while other_leaves.empty:
        node = subtree.loc[node, "parent"]
        other_leaves = part_by_leaf.index[part_by_leaf != part].intersection(
            list_leaves(subtree, node)
        )
    return subtree.loc[other_leaves, "size"].groupby(part_by_leaf).sum().idxmax()


def split_cluster(
    codes: Codes, labels: pd.Index, cluster: int, parts: pd.Categorical, key: str
) -> pd.Categorical:
    """Replace `cluster` by `parts`, which has a label or a missing value for every observation."""
    if conflicts := sorted(set(parts.categories).intersection(labels)):
        raise InputError(
            f"`key={key!r}` has a cluster {conflicts[0]!r} already, which is also the label of a "
            "subcluster. Rename it first."
        )
    new_codes = np.where(codes > cluster, codes + len(parts.categories) - 1, codes)
    part_codes = parts.codes[codes == cluster].astype(new_codes.dtype)
    new_codes[codes == cluster] = np.where(part_codes < 0, -1, cluster + part_codes)
    new_labels = [*labels[:cluster], *parts.categories, *labels[cluster + 1 :]]
    return pd.Categorical.from_codes(new_codes, new_labels)
