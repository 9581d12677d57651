"""Where two annotations of the same observations differ, and each type's node in a hierarchy."""

from dataclasses import replace

import numpy as np
import pandas as pd

from biocv.core import remap_codes, take_with_fill
from biocv.metrics import get_group_titles
from biocv.reference._alignment import find_reference_rows
from biocv.reference._reference_data import NamedClusterings, ReferenceGroups
from biocv.results import Annotation, classify_relations


def add_concordance_tables(
    annotation: Annotation,
    clustering: NamedClusterings,
    reference_data: ReferenceGroups,
    hierarchy: tuple[pd.DataFrame, pd.Series] | None,
) -> Annotation:
    """Add `discordant` and, given a hierarchy's table and each row's leaf, `best_nodes`."""
    labels, reference = clustering.by_name[annotation.key], reference_data.groups
    if not annotation.compares_partitions or reference.kind != "hard":
        return annotation
    crosstab = annotation.crosstab
    reference_rows, _ = find_reference_rows(reference_data, clustering.rows)
    type_codes = remap_codes(
        take_with_fill(reference.codes, reference_rows, -1),
        crosstab.columns.get_indexer(get_group_titles(reference)),
    )
    is_concordant = classify_relations(crosstab)[1][labels.codes, type_codes]
    rows = np.flatnonzero((labels.codes >= 0) & (type_codes >= 0) & ~is_concordant)
    discordant = pd.DataFrame(
        {
            "name": reference_data.observation_names[clustering.rows[rows]],
            "cluster": crosstab.index[labels.codes[rows]],
            "term": crosstab.columns[type_codes[rows]],
        }
    )
    annotation = replace(annotation, discordant=discordant)
    if hierarchy is None:
        return annotation
    nodes, leaves = hierarchy
    types = pd.Categorical.from_codes(type_codes, crosstab.columns)
    leaf_counts = pd.crosstab(leaves.array[clustering.rows], types)
    if leaf_counts.empty:
        return annotation
    return replace(annotation, best_nodes=find_best_nodes(nodes, leaf_counts))


def find_best_nodes(nodes: pd.DataFrame, leaf_counts: pd.DataFrame) -> pd.DataFrame:
    """Return the node with the highest Jaccard index for each type of leaves x types."""
    counts = leaf_counts.reindex(nodes.index, fill_value=0).to_numpy(copy=True)
    parents = nodes.index.get_indexer(nodes["parent"])
    for node in np.argsort(nodes["size"].to_numpy(), kind="stable"):  # children before parents
        if parents[node] >= 0:
            counts[parents[node]] += counts[node]
    type_sizes = leaf_counts.sum().to_numpy()
    jaccard = counts / np.maximum(counts.sum(axis=1, keepdims=True) + type_sizes - counts, 1)
    best = jaccard.argmax(axis=0)
    return pd.DataFrame(
        {
            "term": leaf_counts.columns.astype(str),
            "size": type_sizes,
            "node": nodes.index[best],
            "jaccard": jaccard.max(axis=0),
            "grade": nodes["grade"].to_numpy()[best],
            "trusted": nodes["trusted"].to_numpy()[best],
        }
    )
