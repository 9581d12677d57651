"""The relation of each cluster to the types of a second annotation of the same observations."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

RELATION_COLUMNS = ["size", "relation", "partners", "share", "n_discordant"]
MIN_CONTAINED_FRACTION = 0.75  # of a group's observations, for it to be inside another group
# An overlap below both limits does not make a split or a merge.
MIN_PARTNER_SIZE, MIN_PARTNER_FRACTION = 5, 0.05
MIN_CONFLICT_FRACTION = 0.1  # of a conflicting cluster, for a type to be listed as its partner


def classify_relations(crosstab: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """Return `Annotation.relations` for clusters x types, and a mask of the concordant pairs."""
    counts = crosstab.to_numpy()
    sizes = counts.sum(axis=1)
    cluster_fractions = counts / np.maximum(sizes, 1)[:, None]
    type_fractions = counts / np.maximum(counts.sum(axis=0), 1)
    is_in_type = cluster_fractions >= MIN_CONTAINED_FRACTION
    is_in_cluster = type_fractions >= MIN_CONTAINED_FRACTION
    is_large = counts >= MIN_PARTNER_SIZE
    merged_types = is_in_cluster & (is_large | (cluster_fractions >= MIN_PARTNER_FRACTION))
    type_parts = is_in_type & (is_large | (type_fractions >= MIN_PARTNER_FRACTION))
    is_merged = (merged_types.sum(axis=1) > 1) & (
        cluster_fractions.sum(axis=1, where=merged_types) >= MIN_CONTAINED_FRACTION
    )
    is_same = (is_in_type & is_in_cluster & (type_parts.sum(axis=0) <= 1)).any(axis=1)
    relations = np.select(
        [is_merged, is_same, is_in_type.any(axis=1)], ["merged", "same", "split"], "conflicting"
    )
    order = np.argsort(-counts, axis=1, kind="stable")
    ranks = np.argsort(order, axis=1)
    is_concordant = (ranks == 0) | merged_types
    is_partner = np.where(
        (relations == "conflicting")[:, None],
        is_concordant | (ranks == 1) | (cluster_fractions >= MIN_CONFLICT_FRACTION),
        np.where(is_merged[:, None], is_concordant, ranks == 0),
    )
    is_concordant &= is_partner
    columns = (
        sizes,
        relations,
        [
            crosstab.columns[types[mask[types]]].tolist()
            for types, mask in zip(order, is_partner, strict=True)
        ],
        cluster_fractions.sum(axis=1, where=is_partner),
        counts.sum(axis=1, where=~is_concordant),
    )
    table = pd.DataFrame(dict(zip(RELATION_COLUMNS, columns, strict=True)), index=crosstab.index)
    table.loc[sizes == 0, "relation"] = None
    table["partners"] = [
        partners if size else [] for partners, size in zip(table["partners"], sizes, strict=True)
    ]
    return table, is_concordant
