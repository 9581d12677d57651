"""Read the input of a clusterer: the observations, their graph, and a sweep's candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io._axes import AXIS_NOUNS, Mask, read_partitions, resolve_axis
from biocv.anndata_io._readers._graphs import (
    NamedSpace,
    find_graph_space,
    get_graph_keys,
    get_graph_settings,
    read_graph_weights,
)
from biocv.anndata_io._readers._provenance import DEFAULT_METHOD_BY_AXIS
from biocv.anndata_io._readers._spaces import (
    PREPROCESSING_KEY,
    SelectedData,
    SpaceOptions,
    select_data,
)
from biocv.anndata_io._storage import DEFAULT_PREFIX, check_output_names
from biocv.cluster import Observations
from biocv.core import (
    ClusterCounts,
    Clusterer,
    ClustererOptions,
    InputError,
    MissingKeyError,
    Resolutions,
)
from biocv.results import GraphParams, SweepInputParams
from biocv.selection import CandidateRequest, Sweep, get_default_method

MIN_RETAINED_NEIGHBOR_FRACTION = 0.95  # below it, the graph is rebuilt


@dataclass(frozen=True)
class SweepOptions:
    """The options of `sweep` and `validate` that specify the candidates."""

    method: Clusterer | Sequence[Clusterer] | None
    n_clusters: ClusterCounts | None
    resolutions: Resolutions | None
    n_restarts: int | None
    options: ClustererOptions | None


@dataclass(frozen=True, eq=False)
class SweepInput:
    """The observations, the requested candidates, and the `params` that record both."""

    selected: SelectedData
    objects: Observations
    request: CandidateRequest
    default_method: str
    params: SweepInputParams
    graph_notes: list[str]


def read_sweep_input(
    adata: AnnData,
    axis: str,
    keys: Sequence[str],
    options: SweepOptions,
    space_options: SpaceOptions,
    mask: Mask,
    out: str | None,
    *,
    allow_modules: bool = False,
) -> SweepInput:
    """Read the observations and the columns `keys`. Without `allow_modules`, genes use k-means."""
    axis = resolve_axis(adata, axis, keys)
    check_output_names(adata, out, axis)
    selected = select_data(adata, axis, space_options, mask)
    if len(selected.rows) < 3:
        raise InputError(
            f"Found {len(selected.rows)} usable {AXIS_NOUNS[axis]}; expected at least three."
        )
    objects, graph_notes = read_clusterer_input(adata, selected, space_options)
    default = DEFAULT_METHOD_BY_AXIS[axis]
    if allow_modules and selected.standardised:
        settings = options.n_clusters, options.n_restarts, options.options
        default = get_default_method(objects, of_genes=True, settings=settings)
    partitions = read_partitions(adata, axis, keys, selected.rows) if keys else None
    prefix = f"{out or DEFAULT_PREFIX}_"
    request = CandidateRequest.from_options(
        objects, default=default, input_partitions=partitions, prefix=prefix, **vars(options)
    )
    if conflicting_keys := set(request.new_candidate_names).intersection(keys):
        raise InputError(
            f"{min(conflicting_keys)!r} is in `keys` and is also the name of a new candidate. "
            "Pass a different `out`."
        )
    check_output_names(adata, out, axis, request.new_candidate_names, keys)
    source, _ = selected.resolve_source(adata)
    params: SweepInputParams = {
        **selected.params,
        "selection": dict(vars(space_options)),
        "masked": mask is not None,
        "preprocessing": [str(step) for step in source.uns.get(PREPROCESSING_KEY, [])],
        "out": out,
        **request.params,
    }
    return SweepInput(selected, objects, request, default, params, graph_notes)


def get_new_columns(sweep: Sweep, keys: Sequence[str] = ()) -> dict[str, pd.Series]:
    """Return the label columns of the candidates that are not in `keys`."""
    return {name: column for name, column in sweep.labels.items() if name not in keys}


def read_clusterer_input(
    adata: AnnData, selected: SelectedData, space_options: SpaceOptions
) -> tuple[Observations, list[str]]:
    """Pair the selected data with the stored graph if it matches them; also return notes."""
    neighbors_key = space_options.neighbors_key
    if selected.axis == "var":
        if neighbors_key is not None:
            raise InputError(
                f"neighbors_key={neighbors_key!r} names a graph of cells, "
                "but axis='var' clusters genes."
            )
        return Observations(selected.space), []
    settings = get_graph_settings(adata, neighbors_key)
    if settings is None:
        return Observations(selected.space), []
    n_neighbors = int(np.ravel(settings.get("params", {}).get("n_neighbors", 15))[0])
    source_space = find_graph_space(adata, neighbors_key)
    has_explicit_space = neighbors_key is None and (
        space_options.use is not None or space_options.metric is not None
    )
    if has_explicit_space and not _is_same_space(source_space, selected, space_options):
        return Observations(selected.space, None, n_neighbors), []
    weights = read_graph_weights(adata, settings)
    if weights is None and source_space and "connectivities_key" not in settings:
        return Observations(selected.space, None, n_neighbors), []  # only the space was recorded
    if weights is None:
        key, _ = get_graph_keys(settings)
        raise MissingKeyError(f"obsp has no graph {key!r}. Rerun `sc.pp.neighbors`.")
    graph, graph_only = (
        _extract_subgraph(weights, selected.rows),
        source_space is None and space_options.use is None,
    )
    retained_fraction = _compute_retained_fraction(adata, settings, graph, selected.rows)
    n_isolated = np.count_nonzero(np.diff(graph.indptr) == 0)
    if retained_fraction >= MIN_RETAINED_NEIGHBOR_FRACTION and not (
        retained_fraction < 1 and n_isolated
    ):
        return Observations(selected.space, graph, n_neighbors, graph_only), []
    stale_note = (
        f"The stored neighbour graph does not fit this subset of the cells: they have lost "
        f"{1 - retained_fraction:.0%} of their neighbours, and {n_isolated:,} have none."
    )
    if graph_only:
        advice = "No embedding represents it, so it was used as it is. Build it again."
        return Observations(selected.space, graph, n_neighbors, True), [f"{stale_note} {advice}"]
    return Observations(selected.space, None, n_neighbors), [
        f"{stale_note} It was rebuilt for this run."
    ]


def get_graph_params(objects: Observations, *, used: bool) -> GraphParams:
    """Return the `params` entries that record the source of a result's graph."""
    source: Literal["none", "scanpy", "biocv"] = "none"
    if objects.graph is not None:
        source = "scanpy"
    elif used:
        source = "biocv"
    return {"graph": source, "graph_only": objects.graph_only, "n_neighbors": objects.n_neighbors}


def _is_same_space(
    source_space: NamedSpace | None, selected: SelectedData, space_options: SpaceOptions
) -> bool:
    if source_space is None or (source_space.use, source_space.metric) != (
        selected.use,
        selected.space.metric,
    ):
        return False
    if source_space.first_column != selected.first_column:
        return False
    if source_space.n_columns:
        return source_space.n_columns == selected.space.n_features
    is_truncated = isinstance(space_options.use, str) and space_options.use.endswith("]")
    return not is_truncated


def _extract_subgraph(matrix: Any, rows: NDArray[np.intp]) -> sparse.csr_array:
    graph = sparse.csr_array(matrix)
    return graph if len(rows) == graph.shape[0] else graph[rows][:, rows]


def _compute_retained_fraction(
    adata: AnnData, settings: Mapping[str, Any], graph: sparse.csr_array, rows: NDArray[np.intp]
) -> float:
    """Return the mean fraction of its recorded `n_neighbors` that a cell retains in `graph`."""
    recorded = settings.get("params", {}).get("n_neighbors")
    if recorded is None:
        return 1
    expected_degree = max(min(int(np.ravel(recorded)[0]), adata.n_obs) - 1, 1)
    degrees = np.diff(graph.indptr)
    # Symmetrised weights hide lost neighbours; the distance matrix has only outgoing edges.
    _, key = get_graph_keys(settings)
    if degrees.min() < expected_degree and key in adata.obsp:
        degrees = np.diff(_extract_subgraph(adata.obsp[key], rows).indptr)
    return float(np.minimum(degrees, expected_degree).mean() / expected_degree)
