"""Build the `Validation` result, with the tables that its plots need without the AnnData."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.anndata_io._readers import SelectedData, SpaceInput, ValidationInput, get_graph_params
from biocv.anndata_io._storage import COMPOSITION_COLUMNS, MAP_COLUMNS
from biocv.core import as_categorical, compute_contingency_table, encode_labels
from biocv.diagnostics import DESIGN_KINDS
from biocv.markers import list_marker_genes, quantise_map_expression
from biocv.reference import ReferenceComparison
from biocv.results import ConsensusSweep, Validation, ValidationParams
from biocv.selection import Assessment, ClusterDescription, ObservationMetadata

MAX_COLOR_LEVELS = 100  # of a column that colours the embedding plot


def build_validation(
    validation_input: ValidationInput,
    space: SpaceInput,
    assessment: Assessment,
    description: ClusterDescription,
    comparison: ReferenceComparison,
    r_checks: pd.DataFrame | None,
) -> Validation:
    """Assemble the outputs of the validation steps into a `Validation`."""
    selected, embedding_plot, modules = (
        space.selected,
        description.candidate_map,
        description.modules,
    )
    params = _build_params(validation_input, space, assessment)
    notes = [*selected.notes, *params["cautions"], *assessment.notes, *description.notes]
    design = {kind: columns for kind, columns in space.covariates.items() if kind in DESIGN_KINDS}
    groups = (
        design | comparison.observation_labels | {"clinical": validation_input.context.clinical}
    )
    map_groups, composition = _build_group_tables(
        assessment.labels, embedding_plot.map_points["row"].to_numpy(), groups
    )
    consensus = description.consensus
    result = Validation(
        axis=selected.axis,
        params=params,
        notes=list(dict.fromkeys(notes)),
        table=assessment.table,
        restarts=assessment.sweep.restarts,
        clusters=assessment.clusters,
        tree=assessment.tree,
        hierarchy=assessment.hierarchy.assign(markers=description.node_markers),
        best=assessment.best,
        structure=assessment.structure,
        rule=assessment.rule,
        runners_up=assessment.runners_up,
        votes=assessment.votes,
        replicates=assessment.replicates,
        recovery=assessment.recovery,
        null=assessment.null,
        boundaries=assessment.boundaries,
        flags=assessment.flags,
        replication=assessment.replication,
        objects=_build_observation_table(
            assessment, description, selected, validation_input.context.genes
        ),
        composition=composition,
        map_groups=map_groups,
        map_points=embedding_plot.map_points,
        map_labels=embedding_plot.map_labels,
        overlaps=embedding_plot.overlaps,
        markers=description.markers,
        top_markers=description.top_markers,
        all_markers=description.all_markers,
        modules=None if modules is None else modules.modules,
        profiles=None if modules is None else modules.profiles,
        consensus=None if consensus is None else ConsensusSweep(axis=selected.axis, **consensus),
        lineage=validation_input.lineage,
        annotation=comparison.annotation,
        crosscheck=r_checks,
    )
    return _add_map_expression(result, validation_input.context)


def _add_map_expression(result: Validation, context: ObservationMetadata) -> Validation:
    genes = list_marker_genes(result.top_markers, result.hierarchy["markers"])
    rows = result.map_points["row"].to_numpy()
    if context.expression is None or not genes or not len(rows):
        return result
    codes = encode_labels(result.objects["cluster"].iloc[rows])[0]
    points, table, levels = quantise_map_expression(
        context.expression, context.rows[rows], codes, genes, result.params["rng"]
    )
    map_points = result.map_points.assign(has_expression=np.isin(np.arange(len(rows)), points))
    return replace(result, map_points=map_points, map_genes=table, map_expression=levels)


def _build_params(
    validation_input: ValidationInput, space: SpaceInput, assessment: Assessment
) -> ValidationParams:
    uses = [other.selected.use for other in validation_input.spaces]
    return {
        **space.params,
        **assessment.params,
        **validation_input.metadata,
        **get_graph_params(space.objects, used=assessment.has_graph),
        "keys": validation_input.keys,
        "spaces": dict(zip(validation_input.keys, uses, strict=True)) if len(uses) > 1 else {},
        "cautions": space.selected.cautions + (space.graph_notes if assessment.has_graph else []),
        "stored": [],
        "describes": "",
    }


def _build_observation_table(
    assessment: Assessment, description: ClusterDescription, selected: SelectedData, genes: pd.Index
) -> pd.DataFrame:
    x, y = description.candidate_map.embedding.T
    objects = assessment.objects.assign(x=x, y=y).set_axis(selected.names)
    if selected.axis == "var" and not genes.equals(selected.names):
        objects["symbol"] = genes.to_numpy()
    if description.modules is not None:
        objects["membership"] = description.modules.membership
    return objects


def _build_group_tables(
    labels: pd.Series, plotted_rows: NDArray[np.intp], groups: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `map_groups` and `composition` tables of a validation.

    `groups` maps each covariate kind, such as `"batch"`, to columns aligned with `labels`.
    Continuous columns, such as age, are skipped.
    """
    cluster_codes, clusters = encode_labels(labels)
    map_tables, composition = [], []
    for kind, columns in groups.items():
        for name, column in columns.items():
            codes, levels = encode_labels(column)
            is_continuous = column.dtype.kind == "f" and (column.dropna() % 1).any()
            if is_continuous or not 0 < len(levels) <= MAX_COLOR_LEVELS:
                continue
            metadata = {"kind": kind, "column": str(name)}
            map_tables.append(
                pd.DataFrame({**metadata, "level": as_categorical(codes[plotted_rows], levels)})
            )
            counts = compute_contingency_table(codes, cluster_codes)
            level, cluster = np.nonzero(counts)
            pairs = {"level": levels.astype(str)[level], "cluster": clusters.astype(str)[cluster]}
            composition.append(pd.DataFrame({**metadata, **pairs, "count": counts[level, cluster]}))
    return (
        _concatenate_tables(map_tables, MAP_COLUMNS),
        _concatenate_tables(composition, COMPOSITION_COLUMNS),
    )


def _concatenate_tables(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
