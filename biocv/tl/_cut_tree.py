"""Labels at any level of a stored cluster hierarchy."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from biocv.anndata_io import check_output_names, load_hierarchy, write_result
from biocv.core import InputError, accept_whole_floats, format_name_list
from biocv.hierarchy import cut_hierarchy
from biocv.results import Relabelling, format_count


@accept_whole_floats
def cut_tree(
    adata: AnnData,
    *,
    n_clusters: int | None = None,
    nodes: str | Sequence[str] | None = None,
    out: str,
    key: str = "biocv",
    axis: str | None = None,
) -> Relabelling:
    """Cut the hierarchy that :func:`validate` stored, with no new clustering.

    The cuts are nested: one more cluster splits one cluster in two. The labels are node ids, so
    `result.hierarchy` has the grade, stability and marker genes of each.

    Parameters
    ----------
    n_clusters
        Number of clusters, from 1 to the number of leaves.
    nodes
        Instead of `n_clusters`, the ids of nodes that each become a cluster. The other observations
        keep their recommended cluster, or the largest parts of it that contain none of `nodes`. The
        report writes this call for any cut that you open in it.
    out
        Name of the new column.
    key
        The `out` argument of that call of :func:`validate`.
    axis
        Which result to cut if `key` was used on both axes; by default the more recent one.

    Returns
    -------
    Relabelling
        The recommended clusters that the cut `merged` or `split`. The labels are written to the
        column `out` of `obs` or `var`, and the result to `uns[out]`.

    Examples
    --------
    >>> import biocv as bcv
    >>> adata = bcv.datasets.spellman()
    >>> _ = bcv.tl.validate(adata, axis="var", n_clusters=4, n_restarts=5)
    >>> _ = cut_tree(adata, n_clusters=3, out="level")
    >>> adata.var["level"].nunique()
    3
    """
    stored = load_hierarchy(adata, key, axis)
    validation, hierarchy = stored.validation, stored.validation.hierarchy
    axis, source = validation.axis, validation.params["out"] or key
    inputs = [source] if source in getattr(adata, axis) else []
    check_output_names(adata, out, axis, [out], inputs)
    if nodes is not None and n_clusters is None:
        nodes = [nodes] if isinstance(nodes, str) else list(map(str, nodes))
        node_by_leaf = _cut_at_nodes(hierarchy, nodes)
    elif nodes is None and n_clusters is not None:
        node_by_leaf = cut_hierarchy(hierarchy, n_clusters)
    else:
        raise InputError(
            f"`n_clusters` is {n_clusters!r} and `nodes` is {nodes!r}; expected exactly one."
        )
    n_clusters = node_by_leaf.nunique()

    # A label that is not a leaf, such as that of unassigned genes, is kept.
    node_by_label = {label: label for label in stored.leaves.cat.categories} | dict(node_by_leaf)
    categories = list(dict.fromkeys([*node_by_leaf, *node_by_label.values()]))
    column = pd.Categorical(stored.leaves.map(node_by_label).astype(object), categories)

    pairs = pd.DataFrame(
        {"label": node_by_leaf, "cluster": hierarchy["cluster"]}, node_by_leaf.index
    )
    n_trusted = hierarchy.loc[node_by_leaf.unique(), "trusted"].sum()
    notes = [f"{axis}[{out!r}] has {format_count(n_clusters, 'cluster')}, {n_trusted} trusted."]
    result = Relabelling(
        axis=axis,
        params={"key": key, "n_clusters": n_clusters, "nodes": nodes},
        notes=notes + ([validation.params["describes"]] if validation.params["describes"] else []),
        source=source,
        merged=_list_multiple_values(pairs, "label", "cluster"),
        split=_list_multiple_values(pairs, "cluster", "label"),
    )
    return write_result(
        adata,
        result,
        out,
        columns={out: column.remove_unused_categories()},
        inputs=inputs,
        call=[key, n_clusters if nodes is None else sorted(node_by_leaf.unique())],
    )


def _cut_at_nodes(hierarchy: pd.DataFrame, nodes: Sequence[str]) -> pd.Series:
    """Map the id of each leaf to the id of its node in the cut that `nodes` defines."""
    if unknown := [node for node in nodes if node not in hierarchy.index]:
        raise InputError(
            f"`nodes` has {format_name_list(unknown)}; expected ids in the index of "
            "`result.hierarchy`."
        )
    parents, selected, ancestors = hierarchy["parent"].dropna().to_dict(), set(nodes), set()
    for node in nodes:
        ancestor = node
        while (ancestor := parents.get(ancestor)) is not None:
            if ancestor in selected:
                raise InputError(
                    f"`nodes` has {node!r} and {ancestor!r}, which contains it; expected disjoint "
                    "nodes."
                )
            ancestors.add(ancestor)
    cut: dict[str, str] = {}
    for node, cluster in hierarchy["cluster"].items():  # parents precede their children
        if parents.get(node) in cut:
            cut[node] = cut[parents[node]]
        elif node in selected or (pd.notna(cluster) and node not in ancestors):
            cut[node] = node
    return pd.Series(cut).reindex(hierarchy.index[hierarchy["split_order"].isna()])


def _list_multiple_values(table: pd.DataFrame, by: str, column: str) -> dict[str, list[str]]:
    """Map each value of `by` that occurs with several values of `column` to those values."""
    groups = table.groupby(by, sort=False)[column].unique()
    return {str(name): list(values) for name, values in groups.items() if len(values) > 1}
