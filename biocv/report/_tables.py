"""Select the rows and columns of the report's tables, and format them as template cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from biocv.metrics import catalogue
from biocv.report._formatting import NUMBER_FORMATS, ColumnLabel, format_number
from biocv.report._sections import select_diagnosed_rows, select_diagnosed_subclusters
from biocv.results import Annotation, Validation, count_labelled, get_cluster_statuses

MAX_OVERVIEW_GENES, MAX_TERMS_PER_CLUSTER, MAX_LEVELS_PER_CLUSTER = 4, 10, 12
MAX_UNMATCHED_ROWS = 1000
MAX_INDEX_COLUMNS = 8  # numeric columns that fit on A4 paper beside the row name
CLUSTER_COLUMNS = [
    *("trust_status", "size", "name", "grade", "weakest_with", "recovery", "donors"),
    *("correlation", "best_genes", "hub_genes"),
]
HIERARCHY_COLUMNS = [
    *("node", "trusted", "cause", "size", "grade", "stability", "cluster", "sibling", "markers")
]
CANDIDATE_COLUMNS = [
    *("method", "resolution", "n_clusters", "n_trusted", "n_supported"),
    *("score", "stability", "silhouette"),
]
REPLICATION_COLUMNS = [
    *("cluster", "column", "n_present", "n_found", "n_held", "n_testable", "n_levels", "auroc"),
    *("main_level", "main_share", "confounded"),
]
TERM_COLUMNS = ["cluster", "title", "term", "overlap", "term_size", "fold", "fdr", "genes"]
CROSSCHECK_COLUMNS = ["biocv", "r", "difference", "tolerance", "agrees", "call"]

MAX_TABLE_ROWS = 25_000
MAX_VISIBLE_GENES = 8  # of a list in one cell; the others appear on request
LINK_KINDS = {  # by column
    **dict.fromkeys(["cluster", "other", "weakest_with", "higher_in"], "cluster"),
    **dict.fromkeys(["node", "sibling", "subcluster"], "node"),
    "candidate": "candidate",
    "gene": "gene",
}
NAMED_LINK_COLUMNS = ("clusters.weakest_with", "boundaries.cluster", "boundaries.other")
SUBJECT_COLUMNS = ("cluster", "other")  # a row appears in the dialogs of these clusters


def build_frames(
    result: Validation, column_labels: dict[str, ColumnLabel]
) -> dict[str, pd.DataFrame]:
    """Return every non-empty table, by name. The first column of each holds the row names."""
    titles = catalogue()["title"]
    tables = {
        "clusters": build_cluster_overview(result).filter(CLUSTER_COLUMNS).reset_index(),
        "causes": _build_cause_frame(result),
        "hierarchy": _build_hierarchy_frame(result),
        "markers": result.top_markers,
        "members": _build_member_frame(result),
        "composition": _build_composition_frame(result),
        "boundaries": result.boundaries.drop(columns="supported"),
        "splits": result.markers,
        "flags": result.flags.drop(columns="statistic"),
        "null": result.null.reset_index(names="statistic"),
        "votes": result.votes.assign(index=result.votes["index"].map(titles)),
        **_build_candidate_frames(result),
    }
    if result.replication is not None:
        tables["replication"] = result.replication.filter(REPLICATION_COLUMNS)
    if result.annotation is not None:
        tables |= _build_reference_frames(result.annotation, titles, column_labels)
    if result.crosscheck is not None:
        tables["crosscheck"] = result.crosscheck.filter(CROSSCHECK_COLUMNS).reset_index(
            names="quantity"
        )
    return {name: table for name, table in tables.items() if table is not None and len(table)}


def build_cluster_overview(result: Validation) -> pd.DataFrame:
    """Return the recommended clusters with their trust status, name and top marker genes."""
    clusters = result.best_clusters
    clusters = clusters.assign(trust_status=get_cluster_statuses(clusters))
    if clusters["donors"].isna().all():
        clusters = clusters.drop(columns="donors")
    if result.annotation is not None:
        clusters = clusters.join(result.annotation.clusters.set_index("cluster")["name"])
    if result.modules is not None:
        clusters = clusters.join(result.modules.set_index("cluster"))
    if result.top_markers is not None:
        top_markers = result.top_markers.groupby("cluster").head(MAX_OVERVIEW_GENES)
        clusters = clusters.assign(best_genes=top_markers.groupby("cluster")["gene"].agg(", ".join))
    return clusters


def _build_cause_frame(result: Validation) -> pd.DataFrame:
    """List the recommended clusters that have a diagnosis, and then such subclusters."""
    clusters = select_diagnosed_rows(result.best_clusters).reset_index()
    subclusters = select_diagnosed_subclusters(result).reset_index(names="subcluster")
    columns = ["cluster", "subcluster", "cause", "trusted", "size", "evidence", "advice"]
    return pd.concat([clusters, subclusters], ignore_index=True)[columns]


def _build_hierarchy_frame(result: Validation) -> pd.DataFrame:
    """List the nodes of the hierarchy below its root."""
    return result.hierarchy.iloc[1:].reset_index(names="node")[HIERARCHY_COLUMNS]


def _build_candidate_frames(result: Validation) -> dict[str, pd.DataFrame]:
    """Return one table of the ranking criteria, and as many as needed for the other indices."""
    table = result.table.rename_axis("candidate").dropna(axis=1, how="all")
    table = table.assign(n_trusted=result.clusters.groupby("candidate")["trusted"].sum())
    tables = {"candidates": table.filter(CANDIDATE_COLUMNS).reset_index()}
    other_indices = table.drop(columns=CANDIDATE_COLUMNS, errors="ignore")
    other_indices = other_indices.loc[:, ~other_indices.isin([0, ""]).all()]
    n_tables = -(-other_indices.shape[1] // MAX_INDEX_COLUMNS)
    for table_number, columns in enumerate(
        np.array_split(np.array(other_indices.columns), max(n_tables, 1)), 1
    ):
        if len(columns):
            tables[f"indices{table_number}"] = other_indices[columns].reset_index()
    return tables


def _build_member_frame(result: Validation) -> pd.DataFrame | None:
    """List the genes or samples of each cluster, most typical first. Cells are not listed."""
    if result.noun == "cells":
        return None
    members = result.objects.dropna(subset="cluster").reset_index(names="member")
    cluster_indices = result.best_clusters.index.get_indexer(members["cluster"].astype(str))
    typicality = members.get("membership", members["silhouette"])
    members = members.iloc[np.lexsort((-typicality.to_numpy(), cluster_indices))]
    return members.filter(["member", "symbol", "cluster", "membership", "silhouette", "stability"])


def _build_composition_frame(result: Validation) -> pd.DataFrame:
    table, clusters = result.composition, result.best_clusters
    table = table[table["kind"] != "term"]  # terms overlap, and have a separate table
    counts = table["count"].astype(int)
    overall = counts.groupby([table["column"], table["kind"], table["level"]]).transform("sum")
    table = table.assign(
        cluster_index=clusters.index.get_indexer(table["cluster"]),
        share=counts / table["cluster"].map(clusters["size"]).astype(float),
        overall=overall / count_labelled(result),
    )
    table = table.sort_values(["cluster_index", "column", "share"], ascending=[True, True, False])
    table = table.groupby(["cluster", "column", "kind"]).head(MAX_LEVELS_PER_CLUSTER)
    return table[["cluster", "column", "level", "count", "share", "overall"]]


def _build_reference_frames(
    annotation: Annotation, titles: pd.Series, column_labels: dict[str, ColumnLabel]
) -> dict[str, pd.DataFrame]:
    enriched = annotation.terms.groupby("cluster").head(MAX_TERMS_PER_CLUSTER).filter(TERM_COLUMNS)
    if (enriched["term"] == enriched["title"]).all():
        enriched = enriched.drop(columns="title")
    measures = annotation.measures
    descriptions = [column_labels[f"measure.{measure}"].description for measure in measures.index]
    measures = measures.assign(meaning=descriptions).rename(index=titles)
    return {
        "enrichment": enriched,
        "measures": measures.reset_index(names="measure"),
        "unmatched": annotation.unmatched.head(MAX_UNMATCHED_ROWS),
    }


class Cell(NamedTuple):
    """A table cell.

    `link` has the kind and the index of its target, `hint` the name of that target, and `overflow`
    the part of a long list that follows `text`.
    """

    text: str = ""
    value: float | None = None
    link: tuple[str, int] | None = None
    hint: str = ""
    overflow: str = ""


class Row(NamedTuple):
    """A row's cells, the indices of the clusters that it refers to, and its CSS class."""

    cells: tuple[Cell, ...]
    clusters: list[int]
    css_class: str


@dataclass(frozen=True)
class Table:
    """A table as displayed. `n_rows` is the row count before truncation."""

    keys: list[str]
    column_labels: list[ColumnLabel]
    is_numeric: list[bool]
    rows: list[Row]
    n_rows: int


def build_tables(result: Validation, column_labels: dict[str, ColumnLabel]) -> dict[str, Table]:
    """Format every non-empty table for the template, by name."""
    frames = build_frames(result, column_labels)
    link_labels = {
        "cluster": result.best_clusters.index,
        "node": result.hierarchy.index,
        "candidate": result.table.index,
        "gene": [] if result.map_genes is None else result.map_genes["gene"],
    }
    links = {
        kind: {str(label): (kind, index) for index, label in enumerate(labels)}
        for kind, labels in link_labels.items()
    }
    names = _get_cluster_names(build_cluster_overview(result))
    return {
        name: _build_table(result, name, frame, column_labels, links, names)
        for name, frame in frames.items()
    }


def _get_cluster_names(overview: pd.DataFrame) -> dict[str, str]:
    """Map each cluster to its name in the reference, or else to its top two genes."""
    names = {}
    for label, row in overview.filter(["name", "best_genes", "hub_genes"]).iterrows():
        for key, text in row.dropna().head(1).items():
            names[str(label)] = text if key == "name" else ", ".join(text.split(", ")[:2])
    return {label: name for label, name in names.items() if name != label}


def _build_table(
    result: Validation,
    name: str,
    full_frame: pd.DataFrame,
    column_labels: dict[str, ColumnLabel],
    links: dict[str, dict[str, tuple[str, int]]],
    cluster_names: dict[str, str],
) -> Table:
    frame, columns = full_frame.head(MAX_TABLE_ROWS), {}
    for key, values in frame.rename(columns=str).items():
        qualified_key = f"{name}.{key}"
        cells = _format_cells(qualified_key if qualified_key in NUMBER_FORMATS else key, values)
        if key in LINK_KINDS:
            targets = links[LINK_KINDS[key]]
            hints = cluster_names if qualified_key in NAMED_LINK_COLUMNS else {}
            cells = [
                Cell(text, link=targets.get(text), hint=hints.get(text, "")) for text, *_ in cells
            ]
        elif key == "genes":
            cells = [_truncate_gene_list(cell.text) for cell in cells]
        if any(cell.text for cell in cells):
            columns[key] = cells
    subject_columns = [columns[key] for key in SUBJECT_COLUMNS if key in columns]
    rows = []
    for index, css_class in enumerate(_get_row_classes(result, name, frame)):
        row_clusters = [link[1] for cells in subject_columns if (link := cells[index].link)]
        rows.append(Row(tuple(cells[index] for cells in columns.values()), row_clusters, css_class))
    return Table(
        list(columns),
        [
            column_labels.get(f"{name}.{key}") or column_labels.get(key) or ColumnLabel(key, "")
            for key in columns
        ],
        [frame[key].dtype.kind in "iuf" and key not in LINK_KINDS for key in columns],
        rows,
        len(full_frame),
    )


def _truncate_gene_list(text: str) -> Cell:
    visible_text = ", ".join(text.split(", ")[:MAX_VISIBLE_GENES])
    return Cell(visible_text, overflow=text.removeprefix(visible_text))


def _format_cells(key: str, values: pd.Series) -> list[Cell]:
    cells = []
    for value in values.astype(object).tolist():
        if pd.isna(value):
            cells.append(Cell())
        elif values.dtype.kind == "b":
            cells.append(Cell("yes" if value else "no"))
        elif values.dtype.kind in "iuf":
            text = format_number(key, value)
            cells.append(Cell(text, float(f"{value:.8g}") if text else None))
        else:
            cells.append(Cell(str(value)))
    return cells


def _get_row_classes(result: Validation, name: str, frame: pd.DataFrame) -> list[str]:
    """Return CSS classes for the recommended candidate, untrusted clusters and R mismatches."""
    if frame.columns[0] == "candidate":
        return ["best" if label == result.best else "" for label in frame["candidate"]]
    if name == "clusters" and len(frame) > 1:
        return ["" if status == "trusted" else "warning" for status in frame["trust_status"]]
    if name == "causes":
        return ["" if is_trusted else "warning" for is_trusted in frame["trusted"]]
    if name == "crosscheck":
        return ["" if agrees else "error" for agrees in frame["agrees"].fillna(True)]
    return [""] * len(frame)
