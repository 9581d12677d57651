"""Print a result and write its files."""

from functools import partial
from typing import TYPE_CHECKING

import biocv as bcv
from biocv.cli._input import CommandInput
from biocv.cli._output_directory import OutputOptions

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

STORED_RESULT_FILES = ("labels.csv", "result.h5ad")
VALIDATION_FILES = (
    "report.html",
    "verdict.json",
    "candidates.csv",
    "clusters.csv",
    "hierarchy.csv",
    "boundaries.csv",
    "flags.csv",
    "replication.csv",
    "markers.csv",
    "enrichment.csv",
    *STORED_RESULT_FILES,
)
MARKER_COLUMNS = ["cluster", "gene", "direction", "auc", "difference", "share_in", "share_out"]
ENRICHMENT_COLUMNS = ["cluster", "term", "title", "overlap", "p_value", "fdr"]


def write_result(
    inputs: CommandInput,
    result: bcv.tl.Result,
    output: OutputOptions,
    tables: dict[str, pd.DataFrame],
) -> None:
    """Print `result`, and write its tables, the columns that its tool added, and the AnnData."""
    from biocv.anndata_io import list_stored_results

    print(result)
    latest_entry = list_stored_results(inputs.adata)[0]
    columns = [link.name for link in latest_entry.links if link.role in ("column", "copy")]
    output.write_files(
        {**tables, "labels.csv": inputs.annotations[columns], "result.h5ad": inputs.adata}
    )


def write_validation(
    adata: AnnData,
    result: bcv.tl.Validation,
    output: OutputOptions,
    *,
    markers: bool = True,
    min_trusted: float | None = None,
) -> None:
    """Print a validation and write its files. A table that does not apply has only its header."""
    import pandas as pd

    from biocv.anndata_io import read_expression
    from biocv.results import format_terminal_summary

    print(format_terminal_summary(result, output.directory))
    marker_table = pd.DataFrame(columns=MARKER_COLUMNS)
    has_markers = markers and result.axis == "obs" and len(result.best_clusters) > 1
    if result.all_markers is not None:
        marker_table = result.all_markers
    elif has_markers and (out := result.params["out"]) and read_expression(adata) is not None:
        marker_table = bcv.tl.markers(adata, out, rng=result.params["rng"])
    enrichment = pd.DataFrame(columns=ENRICHMENT_COLUMNS)
    if result.annotation is not None:
        enrichment = result.annotation.enrichment
    conclusions = result.best_clusters[["donors", "conclusion"]].reset_index()
    clusters = result.clusters.merge(conclusions.assign(candidate=result.best), how="left")
    if result.modules is not None:
        clusters = clusters.merge(result.modules.assign(candidate=result.best), how="left")
    output.write_files(
        {
            "report.html": result,
            "verdict.json": partial(result.to_json, min_trusted=min_trusted),
            "candidates.csv": _build_candidate_table(result),
            "clusters.csv": clusters,
            "hierarchy.csv": result.hierarchy,
            "boundaries.csv": result.boundaries,
            "flags.csv": result.flags,
            "replication.csv": result.replication,
            "markers.csv": marker_table,
            "enrichment.csv": enrichment,
            "labels.csv": _build_label_table(adata, result),
            "result.h5ad": adata,
        }
    )


def get_exit_status(checks: pd.DataFrame | None) -> int:
    """Return 1 if R disagrees on any quantity that it checked."""
    return int(checks is not None and not checks["agrees"].fillna(True).all())


def _build_candidate_table(result: bcv.tl.Validation) -> pd.DataFrame:
    """Return the candidates, with the distances to the reference in the recommended row."""
    table = result.table.copy()
    if result.annotation is not None and not result.annotation.through_markers:
        for name in ("mallows", "matching"):
            measure = result.annotation.measures.loc[name]
            table.loc[result.best, name] = measure["value"]
            table.loc[result.best, f"{name}_z"] = measure["z"]
    return table


def _build_label_table(adata: AnnData, result: bcv.tl.Validation) -> pd.DataFrame:
    """Return each observation's labels, and its scores under the recommended clustering."""
    annotations, out = getattr(adata, result.axis), result.params["out"]
    labels = annotations[
        list(dict.fromkeys([out, *result.table.index, f"{out}_population", f"{out}_fine"]))
    ].copy()
    scores = result.objects[result.objects["cluster"].notna()]
    for measure in scores.columns.intersection(["silhouette", "stability", "membership"]):
        name = f"{out}_{measure}" if measure in labels else measure
        labels.loc[annotations[out].notna().to_numpy(), name] = scores[measure].to_numpy()
    return labels
