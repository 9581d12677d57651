"""Convert the result of one of R's clustering functions to a table."""

import heapq

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import InputError
from biocv.io._r_serialization import RValue
from biocv.io._r_values import (
    Names,
    convert_table,
    convert_vector,
    get_dimnames,
    get_shape,
    is_table,
)

type NamedTable = tuple[pd.DataFrame, Names]

WGCNA_UNASSIGNED = "grey"  # 0 with numericLabels = TRUE


def convert_result(value: RValue, n_clusters: int | None, component: str) -> NamedTable:
    """Return a result's `component` ("labels", "memberships" or "widths") and its row names."""
    value = value.get_slot("colData") or value.get_slot("meta.data") or value
    if component == "memberships" and "fanny" not in value.classes:
        raise InputError("soft=True requires a fanny result")
    if value.classes == ["list"] and _is_consensus_result(value):
        return _convert_consensus(value.content, n_clusters)
    if {"hclust", "twins", "dendrogram"}.intersection(value.classes):
        return _cut_tree(value, n_clusters)
    is_wgcna = value.classes == ["list"] and {"colors", "MEs"} <= set(value.elements)
    if n_clusters is not None:
        content = "WGCNA modules" if is_wgcna else "none"
        raise InputError(f"n_clusters= requires a tree, but the file contains {content}")
    if is_wgcna:
        table, names = _convert_array(value.get_element("colors"))
        return table.astype("str").replace("0", WGCNA_UNASSIGNED), names
    if "partition" in value.classes:
        value = {
            "labels": value.get_element("clustering"),
            "memberships": value.get_element("membership"),
            "widths": value.get_element("silinfo").get_element("widths"),
        }[component]
    elif "kmeans" in value.classes:
        value = value.get_element("cluster")
    if is_table(value):
        table, names, _ = convert_table(value)
        return _convert_integral_columns(table), names
    return _convert_array(value)


def _convert_array(value: RValue) -> NamedTable:
    values, shape = convert_vector(value), get_shape(value)
    if values is None or not len(values):
        raise InputError(
            f"it contains a {value.classes[0]}; expected a clustering, silhouette, vector or table"
        )
    if len(shape) != 2:
        names = list(map(str, value.get_slot("names").content)) or None
        return _convert_integral_columns(pd.DataFrame({"cluster": values})), names
    names, columns = get_dimnames(value)
    table = pd.DataFrame({j: values[j * shape[0] : (j + 1) * shape[0]] for j in range(shape[1])})
    table.columns = columns or [f"V{j + 1}" for j in range(shape[1])]
    return _convert_integral_columns(table), names


def _convert_integral_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Convert whole numbers to integers, because R often stores labels as doubles."""
    for index, (_, column) in enumerate(table.items()):
        numbers = column.dropna()
        if column.dtype.kind == "f" and numbers.abs().lt(2**31).all() and not (numbers % 1).any():
            table.isetitem(index, column.astype("Int64" if column.hasnans else "int64"))
    return table


def _is_consensus_result(value: RValue) -> bool:
    return len(value.content) > 1 and bool(value.content[1].get_element("consensusClass"))


def _convert_consensus(fits: list[RValue], n_clusters: int | None) -> NamedTable:
    """Read the list from ConsensusClusterPlus, whose k-th element is the fit of k clusters."""
    if n_clusters is not None and not 2 <= n_clusters <= len(fits):
        raise InputError(f"n_clusters={n_clusters} is out of range; expected 2 to {len(fits)}")
    cluster_counts = range(2, len(fits) + 1) if n_clusters is None else [n_clusters]
    columns, names = {}, None
    for k in cluster_counts:
        table, names = _convert_array(fits[k - 1].get_element("consensusClass"))
        columns[f"consensus_{k}"] = table["cluster"]
    return pd.DataFrame(columns), names


def _cut_tree(tree: RValue, n_clusters: int | None) -> NamedTable:
    """Cut a tree as `stats::cutree` does, with clusters numbered by their first observation."""
    if n_clusters is None:
        raise InputError("it contains a tree. Pass n_clusters= to cut it")
    if "dendrogram" in tree.classes:
        merges, names = _convert_dendrogram(tree)
    else:
        merges = tree.get_element("merge").content.astype(int).reshape((-1, 2), order="F")
        labels = list(tree.get_element("labels").content)
        if leaf_labels := tree.get_element("order.lab").content:  # agnes and diana
            labels = [leaf_labels[i] for i in np.argsort(tree.get_element("order").content)]
        names = list(map(str, labels)) or None
    row_count = len(merges) + 1
    if n_clusters > row_count:
        raise InputError(f"n_clusters={n_clusters} is out of range; expected 1 to {row_count}")
    # In `merges`, -i is the i-th observation, and j the result of the j-th merge.
    roots = np.arange(2 * row_count - 1)
    children = np.where(merges < 0, -merges - 1, row_count + merges - 1)
    for step in reversed(range(row_count - n_clusters)):
        roots[children[step]] = roots[row_count + step]
    return pd.DataFrame({"cluster": pd.factorize(roots[:row_count])[0] + 1}), names


def _convert_dendrogram(root: RValue) -> tuple[NDArray[np.intp], Names]:
    """Return the merge matrix and labels of a dendrogram, by splitting its highest node first."""
    merges, names = np.zeros((int(root.get_slot("members").first) - 1, 2), dtype=np.intp), {}
    # Each entry is a node's negated height, the cell of `merges` that refers to it, and the node.
    heap = [(0.0, (len(merges), 0), root)]
    for step in reversed(range(len(merges))):
        _, cell, node = heapq.heappop(heap)
        if node is not root:
            merges[cell] = step + 1
        if len(node.content) != 2:
            raise InputError(f"a node of its dendrogram has {len(node.content)} children, not 2")
        for side, child in enumerate(node.content):
            if child.kind == "list":
                heapq.heappush(heap, (-child.get_slot("height").first, (step, side), child))
            else:
                merges[step, side] = -child.first
                names[child.first] = str(child.get_slot("label").first)
    return merges, [names[index] for index in sorted(names)]
