"""Read and check every input of `tl.validate`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io._axes import (
    OBS_NOUN_KEY,
    Mask,
    as_key_list,
    read_partitions,
    resolve_axis,
)
from biocv.anndata_io._readers._bulk_samples import (
    find_outlier_samples,
    format_outlier_caution,
    read_sources_with_replicates,
    widen_graph,
)
from biocv.anndata_io._readers._clusterer_inputs import SweepInput, SweepOptions, read_sweep_input
from biocv.anndata_io._readers._covariates import (
    find_covariates,
    find_sample_covariates,
)
from biocv.anndata_io._readers._expression import (
    get_gene_symbols,
    get_gene_table,
    read_counts,
    read_expression,
    read_gene_profiles,
)
from biocv.anndata_io._readers._provenance import (
    Covariates,
    find_clustering_parameters,
    get_title,
    list_scanpy_steps,
    resolve_space_options,
)
from biocv.anndata_io._readers._references import read_reference
from biocv.anndata_io._readers._spaces import SelectedData, SpaceOptions, read_dense_rows
from biocv.anndata_io._slots import find_map
from biocv.anndata_io._storage import build_lineage_table, check_output_names
from biocv.core import InputError, Space, check_limit
from biocv.diagnostics import Diagnosis, diagnose_module, diagnose_outlier_cluster, parse_covariates
from biocv.reference import (
    MarkerSets,
    PermutationTestOptions,
    ReferenceGroups,
    ReferenceLike,
    check_reference_overlap,
    split_reference_options,
)
from biocv.results import ProvenanceParams
from biocv.selection import (
    MAX_CONSENSUS_SAMPLES,
    DiagnosticData,
    ObservationMetadata,
    check_resample_count,
)
from biocv.significance import FeatureSources
from biocv.stability import ClusteringParameters

DEFAULT_N_RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class SpaceInput(SweepInput):
    """A sweep's input, with the other arguments of `selection.validate` for one space."""

    options: SweepOptions
    clustering_parameters: list[ClusteringParameters]
    covariates: dict[str, pd.DataFrame]
    features: FeatureSources | None
    diagnostic_data: DiagnosticData
    profiles: Space | None


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidationInput:
    """The input of a validation. Every space has the same observations.

    Attributes
    ----------
    spaces
        One space, or one per key if biocv clustered the keys in different spaces.
    keys, lineage
        The columns to evaluate, and the merges and splits that involve them.
    axis_length
        Number of observations on the axis, before masking.
    context
        Data used to describe the recommended clustering.
    metadata
        Title, preprocessing steps and embedding name, for the report.
    """

    spaces: list[SpaceInput]
    keys: list[str]
    lineage: pd.DataFrame | None
    axis_length: int
    context: ObservationMetadata
    metadata: ProvenanceParams


def read_validation_input(
    adata: AnnData,
    axis: str,
    keys: str | Sequence[str] | None,
    options: SweepOptions,
    space_options: SpaceOptions,
    *,
    mask: Mask,
    covariates: Covariates,
    markers: bool,
    clinical: str | Sequence[str] | None,
    n_resamples: int,
    gene_symbols: str | None,
    out: str | None,
) -> ValidationInput:
    """Read the input of `tl.validate`, and raise any input error before clustering starts."""
    keys = [] if keys is None else as_key_list(keys)
    axis = resolve_axis(adata, axis, keys)
    if gene_symbols is not None and gene_symbols not in get_gene_table(adata):
        resolve_axis(adata, axis, [gene_symbols])
    spaces = []
    for keys_in_space, key_options in _group_keys_by_space(
        adata, axis, keys, options, space_options
    ):
        read_sweep = partial(
            read_sweep_input,
            adata,
            axis,
            keys_in_space,
            options,
            key_options,
            out=out,
            allow_modules=True,
        )
        sweep = read_sweep(mask=mask)
        selected = sweep.selected
        if outliers := find_outlier_samples(adata, selected):
            caution = format_outlier_caution(selected, outliers, is_excluded=not keys)
            if not keys:  # the user's own labels are evaluated as they are
                kept_rows = np.delete(selected.rows, list(outliers))
                sweep, outliers = read_sweep(mask=np.isin(np.arange(adata.n_obs), kept_rows)), {}
                sweep = replace(sweep, params=sweep.params | {"masked": mask is not None})
            selected = replace(
                sweep.selected, notes=selected.notes, cautions=[*selected.cautions, caution]
            )
            sweep = replace(sweep, selected=selected)
        spaces.append(_read_space_input(adata, sweep, options, covariates, outliers))
    rows = spaces[0].selected.rows
    if any(not np.array_equal(space.selected.rows, rows) for space in spaces):
        raise InputError(
            "The spaces of `keys` contain different observations. Specify `use` or `mask`."
        )
    output_names = [f"{out}{suffix}" for suffix in ("", "_population", "_fine", "_refined")]
    check_output_names(adata, out, axis, output_names, keys)

    clinical = [] if clinical is None else as_key_list(clinical)
    frame = getattr(adata, resolve_axis(adata, axis, clinical))
    check_resample_count(n_resamples, minimum=0)
    if clinical and not n_resamples:
        n_resamples = DEFAULT_N_RESAMPLES
    if n_resamples:
        advice = "Omit `clinical` and `n_resamples`."
        check_limit("Observations in a consensus over k", len(rows), MAX_CONSENSUS_SAMPLES, advice)
    coordinates_2d, embedding = _read_plot_embedding(adata, spaces[0].selected)
    context = ObservationMetadata(
        rows=rows,
        expression=read_expression(adata, gene_symbols) if markers and axis == "obs" else None,
        genes=get_gene_symbols(frame, gene_symbols)[rows] if axis == "var" else pd.Index([]),
        samples=adata.obs_names,
        input_partitions=read_partitions(adata, axis, keys, rows) if keys else None,
        embedding=coordinates_2d,
        clinical=frame[clinical].iloc[rows],
        n_resamples=n_resamples,
    )
    return ValidationInput(
        spaces=spaces,
        keys=keys,
        lineage=build_lineage_table(adata, axis, keys),
        axis_length=len(frame),
        context=context,
        metadata={
            "title": get_title(adata),
            "scanpy_steps": list_scanpy_steps(adata),
            "embedding": embedding,
            "obs_noun": str(adata.uns.get(OBS_NOUN_KEY, "cells")),
            "requested_covariates": None
            if covariates is None
            else {kind: as_key_list(names) for kind, names in covariates.items()},
        },
    )


def _group_keys_by_space(
    adata: AnnData, axis: str, keys: list[str], options: SweepOptions, space_options: SpaceOptions
) -> list[tuple[list[str], SpaceOptions]]:
    """Assign each key to the space where it was clustered, unless new candidates are requested."""
    methods = options.method if isinstance(options.method, list | tuple) else [options.method]
    has_sweep = options.n_clusters is not None or options.resolutions is not None
    if not keys or has_sweep or "consensus" in methods:
        return [(keys, space_options)]
    options_by_key = [
        resolve_space_options(adata, axis, [key], space_options, is_validation=True) for key in keys
    ]
    if all(key_options == options_by_key[0] for key_options in options_by_key):
        return [(keys, options_by_key[0])]
    return [([key], key_options) for key, key_options in zip(keys, options_by_key, strict=True)]


def _read_space_input(
    adata: AnnData,
    sweep: SweepInput,
    options: SweepOptions,
    covariates: Covariates,
    outliers: dict[int, Diagnosis],
) -> SpaceInput:
    selected, keys, default = sweep.selected, sweep.request.keys, sweep.default_method
    if not sweep.objects.graph_only and _has_identical_rows(selected.space):
        raise InputError(
            f"All {len(selected.rows):,} {selected.noun} have the same values in {selected.use}; "
            "expected data that varies. Constant data has no clusters to validate."
        )
    if sweep.request.methods or options.method == "consensus":  # `method` applies to new candidates
        parameter_sets = find_clustering_parameters(
            adata, selected.axis, keys, default_method=default
        )
    else:
        parameter_sets = find_clustering_parameters(
            adata, selected.axis, keys, options.method, options.options, default
        )
    if options.method is None and options.resolutions is None:
        options = replace(options, method=default)
    columns = find_covariates(adata, selected, covariates)
    features = read_sources_with_replicates(
        adata, selected, parse_covariates(columns, len(selected.rows))
    )
    if features is not None and features.replicate_groups is not None and not keys:
        sweep = replace(sweep, objects=widen_graph(sweep.objects, features.replicate_groups))
    profiles = read_gene_profiles(adata, selected)
    diagnosers = [partial(diagnose_outlier_cluster, outliers)] if outliers else []
    if profiles is not None:
        sample_columns = find_sample_covariates(adata, covariates)
        diagnosers.append(partial(diagnose_module, profiles, adata.obs_names, sample_columns))
    source, in_source = selected.resolve_source(adata)
    expression = (
        (read_counts(source) or read_expression(source)) if selected.axis == "obs" else None
    )
    return SpaceInput(
        **vars(sweep),
        options=options,
        clustering_parameters=parameter_sets,
        covariates=columns,
        features=features,
        diagnostic_data=DiagnosticData(
            expression and expression.take(in_source.rows),
            selected.noun,
            diagnosers=diagnosers,
            replicate_groups=None if features is None else features.replicate_groups,
        ),
        profiles=profiles,
    )


def _has_identical_rows(space: Space) -> bool:
    if space.weighted_spaces:
        return all(_has_identical_rows(modality) for modality, _ in space.weighted_spaces)
    first_row = space.get_dense_rows(slice(0, 1))
    return all(
        np.allclose(space.get_dense_rows(block), first_row, rtol=0, atol=0, equal_nan=True)
        for block in space.iter_row_blocks(max_rows=256)
    )


def read_comparison_input(
    adata: AnnData,
    selected: SelectedData,
    reference: ReferenceLike | None,
    options: Mapping[str, object],
) -> tuple[ReferenceGroups | MarkerSets | None, PermutationTestOptions]:
    """Read a validation's reference and test options; raise if it does not match the data."""
    reference_options, test_options = split_reference_options(options)
    if reference is None:
        return None, test_options
    reference_data = read_reference(adata, selected.axis, reference, reference_options)
    if isinstance(reference_data, ReferenceGroups):
        check_reference_overlap(reference_data, selected.rows)
    if isinstance(reference, os.PathLike):  # reports are shared, so omit local paths
        reference_data = replace(reference_data, name=None)
    return reference_data, test_options


def _read_plot_embedding(adata: AnnData, selected: SelectedData) -> tuple[NDArray | None, str]:
    """Return the selected UMAP or t-SNE coordinates and their name, or `(None, "PC")`."""
    if match := find_map(adata, selected.axis):
        use = f"{selected.axis}m.{match[0]}"
        coordinates = read_dense_rows(adata, selected.axis, use, selected.rows)[:, :2]
        if np.isfinite(coordinates).all():
            return coordinates, match[1]
    return None, "PC"
