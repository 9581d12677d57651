"""Recover the settings that produced a label column, and the data's preprocessing steps."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io._axes import Mask
from biocv.anndata_io._readers._graphs import find_default_space
from biocv.anndata_io._readers._label_fit import choose_space_by_labels
from biocv.anndata_io._readers._prepared_data import PREPARED_NAME
from biocv.anndata_io._readers._spaces import DEFAULT_SPACE_OPTIONS, PREPROCESSING_KEY, SpaceOptions
from biocv.anndata_io._storage import StoredResult, list_ancestors, list_stored_results
from biocv.cluster import BUILT_IN_METHODS, R_METHODS
from biocv.core import ClustererOptions, InputError, format_name_list, take_with_fill
from biocv.results import SweepParams, ValidationParams
from biocv.stability import ClusteringParameters

type Covariates = Mapping[str, str | Sequence[str]] | None

DEFAULT_METHOD_BY_AXIS = {"obs": "leiden", "var": "kmeans"}
DEFAULT_ALPHA = 0.05


class GradingSettings(NamedTuple):
    """The settings of a boundary test, other than its space."""

    mask: Mask
    covariates: Covariates
    alpha: float


@dataclass(frozen=True, eq=False)
class _RecordedRun:
    """A stored result that clustered or validated a column, and the `params` of that run."""

    stored_result: StoredResult
    params: ValidationParams  # those of a sweep lack the settings of the tests

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """The current observations, less those that the run's `mask` excluded."""
        if not self.params["masked"] or self.stored_result.record["kind"] == "Relabelling":
            return None
        is_used = self.stored_result.record["snapshot"]["used"].to_numpy()
        return take_with_fill(is_used, self.stored_result.snapshot_rows, True)


def find_clustering_parameters(
    adata: AnnData,
    axis: str,
    keys: Sequence[str],
    method: Any = None,
    options: ClustererOptions | None = None,
    default_method: str | None = None,
) -> list[ClusteringParameters]:
    """Return each column's clustering parameters: from `method`, else recorded, else default."""
    parameter_sets = []
    for key in keys:
        parameters = _read_recorded_parameters(adata, axis, key) or ClusteringParameters(
            default_method or DEFAULT_METHOD_BY_AXIS[axis], is_specified=False
        )
        if method is not None and (method != parameters.method or not parameters.is_specified):
            parameters = ClusteringParameters(method)
        parameter_sets.append(
            parameters if options is None else replace(parameters, options=dict(options))
        )
    return parameter_sets


def _read_recorded_parameters(adata: AnnData, axis: str, key: str) -> ClusteringParameters | None:
    """Read the method, resolution and options stored by biocv or `sc.tl.leiden`."""
    origin = _find_column_origin(adata, axis, key)
    if origin is not None and origin.method in (*BUILT_IN_METHODS, *R_METHODS):
        return origin
    scanpy_entry = adata.uns.get(key)
    params = (
        scanpy_entry.get("params", {})
        if axis == "obs" and isinstance(scanpy_entry, Mapping)
        else {}
    )
    if isinstance(params, Mapping) and params.get("resolution") is not None:
        return ClusteringParameters("leiden", float(np.ravel(params["resolution"])[0]))
    return None


def resolve_space_options(
    adata: AnnData,
    axis: str,
    keys: Sequence[str],
    requested: SpaceOptions,
    *,
    is_validation: bool = False,
) -> SpaceOptions:
    """Return `requested` if it selects a matrix or graph, else the space recorded for `keys`.

    With `is_validation`, earlier validations of the `keys` themselves are ignored.
    """
    if requested.use is not None or requested.neighbors_key is not None:
        return requested
    recorded = []
    for key in keys:
        for run in _iter_recorded_runs(adata, axis, key, is_validation):
            # A validation in several spaces records only that of its best column.
            if not run.params.get("spaces") or run.stored_result.find_output(key):
                options = _reconstruct_space_options(adata, axis, run.params)
                recorded.append(replace(options, metric=requested.metric or options.metric))
                break
    if any(space_options != recorded[0] for space_options in recorded):
        raise InputError(
            f"The columns {format_name_list(keys)} were clustered in different spaces. "
            "Pass one key at a time, or specify `use`."
        )
    if recorded:
        return recorded[0]
    return choose_space_by_labels(adata, axis, keys) if requested.metric is None else requested


def resolve_grading_settings(
    adata: AnnData,
    axis: str,
    keys: Sequence[str],
    mask: Mask = None,
    covariates: Covariates = None,
    alpha: float | None = None,
    *,
    is_validation: bool = False,
) -> GradingSettings:
    """Replace each setting that is None by the one recorded for `keys`, else by its default.

    With `is_validation`, earlier validations of the `keys` themselves are ignored.
    """
    runs = [next(_iter_recorded_runs(adata, axis, key, is_validation), None) for key in keys]

    def get_recorded_value(argument: str, param: str) -> Any:
        values = [value for run in runs if run and (value := run.params.get(param)) is not None]
        if any(value != values[0] for value in values):
            raise InputError(
                f"The columns {format_name_list(keys)} were validated with different `{argument}`. "
                f"Pass one key at a time, or specify `{argument}`."
            )
        return values[0] if values else None

    if covariates is None:
        covariates = get_recorded_value("covariates", "requested_covariates")
    if alpha is None:
        alpha = get_recorded_value("alpha", "alpha") or DEFAULT_ALPHA
    return GradingSettings(
        resolve_recorded_mask(adata, axis, keys, mask, is_validation=is_validation),
        covariates,
        alpha,
    )


def resolve_recorded_mask(
    adata: AnnData, axis: str, keys: Sequence[str], mask: Mask, *, is_validation: bool = True
) -> Mask:
    """Return `mask` unless it is None, else the union of the recorded masks, if all have one."""
    if mask is not None or not keys:
        return mask
    runs = (next(_iter_recorded_runs(adata, axis, key, is_validation), None) for key in keys)
    masks = [run.mask for run in runs if run and run.mask is not None]
    return np.any(masks, axis=0) if len(masks) == len(keys) else None


def find_recorded_validation(adata: AnnData, axis: str, key: str) -> StoredResult | None:
    """Return the latest validation of the column `key` or of its nearest ancestor, or None."""
    stored_results = (run.stored_result for run in _iter_recorded_runs(adata, axis, key))
    return next(
        (stored for stored in stored_results if stored.record["kind"] == "Validation"), None
    )


def _iter_recorded_runs(
    adata: AnnData, axis: str, column: str, is_validation: bool = False
) -> Iterator[_RecordedRun]:
    """Yield the runs that wrote or validated `column`, latest first, then its ancestors'."""
    stored_results = [stored for stored in list_stored_results(adata) if stored.axis == axis]
    for name in [column, *list_ancestors(adata, axis, column)]:
        for stored_result in stored_results:
            record = stored_result.record.get("validation", stored_result.record)  # of `subcluster`
            if record["kind"] not in ("SweepResult", "Validation"):
                continue
            params = json.loads(record["fields"])["params"]
            if stored_result.find_output(name) or (
                not (is_validation and name == column)
                and record is stored_result.record
                and _has_validated(stored_result, params, name)
            ):
                yield _RecordedRun(stored_result, params)


def _has_validated(stored_result: StoredResult, params: SweepParams, column: str) -> bool:
    """Return whether `column` was among the `keys`, and the run's space still applies to it.

    Reassigned labels may come from a new default graph, so they inherit only an explicit space.
    """
    has_explicit_space = any(params["selection"].values())
    return any(
        link.name == column
        and link.subject in params["keys"]
        and (has_explicit_space or stored_result.infer_label_map(link) is not None)
        for link in stored_result.links
    )


def _find_column_origin(adata: AnnData, axis: str, column: str) -> ClusteringParameters | None:
    """Return the clustering parameters of the sweep or validation that wrote `column`."""
    for stored_result in list_stored_results(adata):
        link = stored_result.find_output(column) if stored_result.axis == axis else None
        if link is None or stored_result.record["kind"] not in ("SweepResult", "Validation"):
            continue
        table = stored_result.record["table"]
        params: ValidationParams = json.loads(stored_result.record["fields"])["params"]
        if link.subject not in table.index:
            continue
        row = table.loc[link.subject]
        if row["method"] == "given":
            input_column = next(
                other.name for other in stored_result.links if other.subject == link.subject
            )
            return (
                _find_column_origin(adata, axis, input_column) if input_column != column else None
            )
        if row["method"] == "refined" and (refined := params["refined"]):
            row = table.loc[refined["base"]]  # it inherits the clusterer of its base candidate
        resolution = None if pd.isna(row.get("resolution")) else row["resolution"]
        for method in params["methods"]:
            if method["name"] == row["method"]:
                return ClusteringParameters(row["method"], resolution, method["options"])
    return None


def _reconstruct_space_options(adata: AnnData, axis: str, params: SweepParams) -> SpaceOptions:
    """Return options that select a result's space, even if the default space has changed."""
    requested, use = SpaceOptions(**params["selection"]), params["use"]
    if axis != "obs" or requested.use is not None or params["graph_only"]:
        return requested
    if requested.neighbors_key in (None, *adata.uns):
        default = find_default_space(adata, requested.neighbors_key)
        is_same_space = (default.use, requested.metric or default.metric) == (use, params["metric"])
        if is_same_space and default.n_columns in (None, params["n_features"]):
            return requested
    if use in ("X", PREPARED_NAME):
        return SpaceOptions(use, params["metric"])
    if use.removeprefix("obsm.") in adata.obsm:
        return SpaceOptions(f"{use}[:{params['n_features']}]", params["metric"])
    if use.startswith("obsm."):
        raise InputError(
            f"These labels were clustered or validated in {use}, which `adata` no longer has. "
            "Restore it, or specify `use`."
        )
    return DEFAULT_SPACE_OPTIONS


def get_title(adata: AnnData) -> str:
    """Read the data set's title from `uns["title"]`, the CELLxGENE convention."""
    title = adata.uns.get("title")
    return title if isinstance(title, str) else ""


def list_scanpy_steps(adata: AnnData) -> list[str]:
    """List the preprocessing steps that scanpy recorded, unless biocv has recorded its own."""
    if len(adata.uns.get(PREPROCESSING_KEY, [])):
        return []
    steps = []
    if "log1p" in adata.uns:
        steps.append("log transformation")
    if "hvg" in adata.uns and "highly_variable" in adata.var:
        steps.append(f"selection of {adata.var['highly_variable'].sum():,} variable genes")
    if {"mean", "std"} <= set(adata.var):
        steps.append("scaling of each gene")
    if "pca" in adata.uns:
        steps.append("principal component analysis")
    return steps
