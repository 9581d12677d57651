"""Read a stored neighbour graph, and infer the embedding from which it was built."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io._slots import (
    find_default_embedding,
    find_expression_name,
    list_embeddings,
)
from biocv.core import (
    MAX_UNREDUCED_FEATURES,
    InputError,
    MissingKeyError,
    as_space,
    compute_distance_tile,
    resolve_metric_name,
    sample_rows,
)

MAX_FEATURES_WITHOUT_PCA = 50
BBKNN_PARAMETERS = {"bbknn", "neighbors_within_batch", "trim"}  # parameters that BBKNN records
SCANPY_METHODS = ("umap", "gauss", "jaccard")  # these record `n_pcs` if it was given
# Graphs that SnapATAC2, anndataR and zellkonverter store without an entry in `uns`.
UNRECORDED_GRAPH_PATTERN = re.compile(r"connectivities|distances|(.+_)?snn", re.IGNORECASE)
N_QUERY_CELLS = 60
N_REFERENCE_CELLS = 50_000
N_REFERENCE_CELLS_PER_SLICE = 10_000  # where every number of columns is tried
MAX_ESTIMATED_COLUMNS = 100
# A space matches a graph if this fraction of a cell's k edges, on average, end among its
# `NEIGHBOR_RANK_FACTOR` * k nearest neighbours.
MIN_NEAR_EDGE_FRACTION = 0.75
NEIGHBOR_RANK_FACTOR = 4


class NamedSpace(NamedTuple):
    """A matrix name, the number of columns used (None for all) from `first_column`, and a metric.

    `is_estimated` says that the columns were inferred from a graph's edges.
    """

    use: str
    n_columns: int | None
    metric: str
    first_column: int = 0
    is_estimated: bool = False

    @property
    def columns(self) -> slice:
        """The columns of the matrix."""
        stop = None if self.n_columns is None else self.first_column + self.n_columns
        return slice(self.first_column, stop)


def list_graph_keys(adata: AnnData) -> list[str]:
    """List the entries of `uns` that describe a neighbour graph in `obsp`."""
    return [
        key
        for key, entry in adata.uns.items()
        if isinstance(entry, Mapping)
        and (key.endswith("neighbors") or "connectivities_key" in entry)
        and any(name in adata.obsp for name in get_graph_keys(_unwrap_scalars(entry)))
    ]


def get_graph_settings(adata: AnnData, neighbors_key: str | None) -> Mapping[str, Any] | None:
    """Return the settings of a graph as `sc.pp.neighbors` records them, or None if there is none.

    The default is `uns["neighbors"]`, else the only other graph that was built in an embedding.
    """
    if neighbors_key is not None and not isinstance(adata.uns.get(neighbors_key), Mapping):
        raise MissingKeyError(f"neighbors_key={neighbors_key!r} names no graph's settings in uns.")
    if isinstance(entry := adata.uns.get(neighbors_key or "neighbors"), Mapping):
        return _unwrap_scalars(entry)
    recorded = [_unwrap_scalars(adata.uns[key]) for key in list_graph_keys(adata)]
    matches = [
        settings
        for settings in recorded or _list_unrecorded_graphs(adata)
        if BBKNN_PARAMETERS.intersection(settings.get("params", {})) or _find_space(adata, settings)
    ]
    return matches[0] if len(matches) == 1 else None


def _unwrap_scalars(value: Any) -> Any:
    """Replace the vectors of length 1, which R has for scalars, in nested settings."""
    if isinstance(value, Mapping):
        return {key: _unwrap_scalars(item) for key, item in value.items()}
    if (
        isinstance(value, np.ndarray | list)
        and len(items := np.ravel(np.array(value, object))) == 1
    ):
        value = items[0]
    return value.decode() if isinstance(value, bytes) else value


def _list_unrecorded_graphs(adata: AnnData) -> list[dict[str, Any]]:
    keys = [
        key
        for key, graph in adata.obsp.items()
        if UNRECORDED_GRAPH_PATTERN.fullmatch(key) and sparse.issparse(graph)
    ]
    if {"connectivities", "distances"}.intersection(keys):
        return [{}]
    return [{"connectivities_key": key} for key in keys]


def get_graph_keys(settings: Mapping[str, Any]) -> tuple[str, str]:
    """Return the `obsp` keys of a graph's weights and distances."""
    weights_key = settings.get("connectivities_key", "connectivities")
    return weights_key, settings.get("distances_key", "distances")


def read_graph_weights(adata: AnnData, settings: Mapping[str, Any]) -> Any:
    """Return the graph's weights, or None. SeuratDisk stores them under the distances key."""
    weights_key, distances_key = get_graph_keys(settings)
    if weights_key in adata.obsp:
        return adata.obsp[weights_key]
    if distances_key not in adata.obsp:
        return None
    are_weights = "snn" in np.ravel(settings.get("params", {}).get("method", "")).tolist()
    graph = sparse.csr_array(adata.obsp[distances_key], dtype=np.float32)
    graph = graph if are_weights else (graph > 0).astype(np.float32)
    return graph - sparse.diags_array(graph.diagonal())


def find_default_space(adata: AnnData, neighbors_key: str | None) -> NamedSpace:
    """Return the cells' space for `use=None`: that of the graph, else an embedding, else `X`."""
    names = [*list_embeddings(adata), find_expression_name(adata) or "X"]
    fallback = NamedSpace(find_default_embedding(adata) or names[0], None, "euclidean")
    return find_graph_space(adata, neighbors_key) or fallback


def is_graph_only(adata: AnnData, axis: str, neighbors_key: str | None) -> bool:
    """Return whether the cells have a graph that matches no embedding, as BBKNN's does."""
    has_graph = axis == "obs" and get_graph_settings(adata, neighbors_key) is not None
    return has_graph and find_graph_space(adata, neighbors_key) is None


def find_graph_space(adata: AnnData, neighbors_key: str | None) -> NamedSpace | None:
    """Return the space from which the graph was built, or None if no embedding matches it."""
    settings = get_graph_settings(adata, neighbors_key)
    return None if settings is None else _find_space(adata, settings)


def _find_space(adata: AnnData, settings: Mapping[str, Any]) -> NamedSpace | None:
    params = settings.get("params", {})
    use, n_pcs = params.get("use_rep"), params.get("n_pcs")
    is_multimodal = isinstance(use, Mapping) or isinstance(n_pcs, Mapping)  # as muon records it
    if is_multimodal or BBKNN_PARAMETERS.intersection(params):
        return None
    metric, sample = (
        _read_metric(params),
        EdgeSample.from_graph(read_graph_weights(adata, settings)),
    )
    if "layer" in params:
        return NamedSpace(f"layers.{params['layer']}", None, metric)
    if use == "X" or n_pcs == 0:
        spaces = [NamedSpace(find_expression_name(adata) or "X", None, metric)]
    elif use is not None:
        spaces = [NamedSpace(f"obsm.{use}", n_pcs and int(n_pcs), metric)]
        spaces = spaces if str(use) in adata.obsm else []
    else:
        return _infer_space(adata, params, metric, sample)
    return next((space for space in spaces if _is_graph_of_space(adata, space, sample)), None)


def _read_metric(params: Mapping[str, Any]) -> str:
    """Return the recorded metric, or Euclidean if biocv lacks it; the edges are checked anyway."""
    metric = str(params.get("metric"))
    if metric == "minkowski" and params.get("metric_kwds", {}).get("p") == 1:
        return "manhattan"
    try:
        return "euclidean" if metric == "precomputed" else resolve_metric_name(metric)
    except InputError:
        return "euclidean"


def _infer_space(
    adata: AnnData, params: Mapping[str, Any], metric: str, sample: EdgeSample | None
) -> NamedSpace | None:
    """Find the space of a graph that records none: scanpy's default, else the best-fitting one."""
    n_pcs = params.get("n_pcs") and int(params["n_pcs"])
    defaults = []
    if 0 < adata.n_vars <= MAX_FEATURES_WITHOUT_PCA and (name := find_expression_name(adata)):
        defaults.append(NamedSpace(name, None, metric))
    if embedding := find_default_embedding(adata):
        defaults.append(NamedSpace(embedding, n_pcs, metric))
    matches = (space for space in defaults if _is_graph_of_space(adata, space, sample))
    default = next(matches, None)
    is_complete = n_pcs or str(params.get("method")) in SCANPY_METHODS
    if sample is None or (default and (is_complete or default.use == "X")):
        return default
    ranks = {
        space: rank
        for name in list_embeddings(adata, any_name=True)
        for space, rank in _rank_edges_by_columns(adata, NamedSpace(name, n_pcs, metric), sample)
    }
    best = min(ranks, key=ranks.__getitem__, default=None)
    return best if best and _is_graph_of_space(adata, best, sample) else default


@dataclass(frozen=True, eq=False)
class EdgeSample:
    """The `edges` of some `cells` of a graph of `n_cells`, and their `weights`."""

    n_cells: int
    cells: NDArray
    edges: list[NDArray]
    weights: list[NDArray]

    @classmethod
    def from_graph(cls, graph: Any) -> EdgeSample | None:
        """Return None if there is no graph, or it has no edges."""
        if graph is None or (graph := sparse.csr_array(graph)).nnz == 0:
            return None
        cells = np.flatnonzero(np.diff(graph.indptr))
        cells = cells[sample_rows(len(cells), N_QUERY_CELLS, 0)]
        spans = [slice(graph.indptr[cell], graph.indptr[cell + 1]) for cell in cells]
        edges, weights = ([array[span] for span in spans] for array in (graph.indices, graph.data))
        return cls(graph.shape[0], cells, edges, weights)

    def read_rows(self, matrix: Any, max_reference_cells: int) -> tuple[NDArray, int]:
        """Stack the rows of reference cells, `cells` and `edges`; also return the first count."""
        reference_rows = sample_rows(self.n_cells, max_reference_cells, 0)
        rows = np.concatenate([reference_rows, self.cells, *self.edges])
        values = matrix[rows].toarray() if sparse.issparse(matrix) else np.asarray(matrix)[rows]
        is_absent = np.isnan(values[: len(reference_rows)].astype(float)).all(axis=1)
        values = np.delete(values, np.flatnonzero(is_absent), axis=0)
        return np.nan_to_num(values), int((~is_absent).sum())

    def rank_edges(self, values: NDArray, n_reference: int, metric: str) -> list[NDArray]:
        """Count, for each edge of each cell, the reference cells that are nearer than its end."""
        stop = n_reference + len(self.cells)
        distances = compute_distance_tile(
            as_space(values, metric), slice(n_reference, stop), slice(0, len(values))
        )
        offsets = stop + np.cumsum([0, *map(len, self.edges)])
        return [
            np.searchsorted(np.sort(row[:n_reference]), row[start:end])
            for row, start, end in zip(distances, offsets, offsets[1:], strict=False)
        ]


def _get_checkable_matrix(adata: AnnData, use: str) -> Any:
    """Return the matrix `use`, or None if it is too wide to check quickly or not in memory."""
    slot, _, key = use.partition(".")
    matrix: Any = adata.X if use == "X" else getattr(adata, slot)[key]
    is_in_memory = sparse.issparse(matrix) or isinstance(matrix, np.ndarray | pd.DataFrame)
    if not is_in_memory or (slot != "obsm" and adata.n_vars > MAX_UNREDUCED_FEATURES):
        return None
    return matrix.tocsr() if sparse.issparse(matrix) else matrix


def _has_undefined_distances(values: NDArray, metric: str) -> bool:
    return metric != "euclidean" and not values.std(axis=1).all()


def _rank_edges_by_columns(
    adata: AnnData, space: NamedSpace, sample: EdgeSample
) -> Iterator[tuple[NamedSpace, float]]:
    """Yield ranges of columns, widest first, each with the weighted mean log rank of the edges."""
    matrix = _get_checkable_matrix(adata, space.use)
    if matrix is None or matrix.shape[1] > MAX_UNREDUCED_FEATURES:
        return
    values, n_reference = sample.read_rows(matrix, N_REFERENCE_CELLS_PER_SLICE)
    width, weights = values.shape[1], np.concatenate(sample.weights)
    ranges = [space]
    if space.n_columns is None and has_ordered_columns(space.use):
        starts = (0, 1) if "lsi" in space.use.lower() else (0,)  # the first follows depth
        ranges += [
            space._replace(n_columns=stop - start, first_column=start, is_estimated=True)
            for start in starts
            for stop in range(min(width, MAX_ESTIMATED_COLUMNS), start + 1, -1)
            if stop - start < width
        ]
    for candidate in ranges:
        columns = np.ascontiguousarray(values[:, candidate.columns])
        if not _has_undefined_distances(columns, space.metric):
            ranks = np.concatenate(sample.rank_edges(columns, n_reference, space.metric))
            yield candidate, float(weights @ np.log1p(ranks))


def has_ordered_columns(use: str) -> bool:
    """Return whether the name of an embedding implies components in order of their variance."""
    return bool(re.search("pca|harmony|lsi|svd|spectral", use, re.IGNORECASE))


def _is_graph_of_space(adata: AnnData, space: NamedSpace, sample: EdgeSample | None) -> bool:
    """Check on a sample of cells that the graph's edges join near neighbours in `space`.

    A wide or backed matrix is accepted unchecked, because the check would be too slow.
    """
    matrix = _get_checkable_matrix(adata, space.use)
    if sample is None or matrix is None:
        return True
    values, n_reference = sample.read_rows(matrix, N_REFERENCE_CELLS)
    values = values[:, space.columns]
    if _has_undefined_distances(values, space.metric):
        return True
    sampling_fraction = min(N_REFERENCE_CELLS / sample.n_cells, 1)
    near_fractions = [
        np.mean(ranks <= NEIGHBOR_RANK_FACTOR * max(len(ranks) * sampling_fraction, 2))
        for ranks in sample.rank_edges(values, n_reference, space.metric)
    ]
    return bool(np.mean(near_fractions) >= MIN_NEAR_EDGE_FRACTION)
