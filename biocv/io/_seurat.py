"""The reader of Seurat objects, versions 3 to 5."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from biocv.core import InputError, check_choice, format_name_list
from biocv.io._r_containers import ContainerParts, convert_assay
from biocv.io._r_serialization import NULL, RValue
from biocv.io._r_values import (
    convert_matrix,
    convert_table,
    convert_vector,
    get_dimnames,
    get_shape,
)

LAYER_NAMES = ("counts", "data", "scale.data")
GRAPH_COMMANDS = ("FindNeighbors", "FindMultiModalNeighbors")


@dataclass(frozen=True)
class Layer:
    """A matrix of genes x cells, with the names of both."""

    name: str
    matrix: RValue
    genes: pd.Index
    cells: pd.Index


@dataclass(frozen=True)
class Assay:
    """The non-empty layers of an assay, and its genes, cells and gene metadata."""

    name: str
    layers: list[Layer]
    genes: pd.Index
    cells: pd.Index
    gene_table: RValue

    def find_layers(self, kind: str) -> list[Layer]:
        """Return the layers that together have the values `kind` of every cell, if there are any.

        A split layer has a part per sample, as in `counts.A` and `counts.B`.
        """
        whole = [layer for layer in self.layers if layer.name == kind]
        parts = [layer for layer in self.layers if layer.name.startswith(f"{kind}.")]
        for layers in (whole, parts, whole + parts):
            cells = self.cells[:0].append([layer.cells for layer in layers])
            if len(cells) == len(self.cells) and cells.is_unique:
                return layers
        return []

    def join_layers(self, layers: list[Layer], cells: pd.Index) -> Any:
        """Join `layers` into a matrix of `cells` x genes. As in JoinLayers, absent genes are 0."""
        if not layers:
            return None
        blocks = []
        for layer in layers:
            block = convert_assay(layer.matrix, f"The layer {layer.name!r} of assay {self.name!r}")
            if not layer.genes.equals(self.genes):
                block = sparse.csr_matrix(block)
                columns = self.genes.get_indexer(layer.genes)[block.indices]
                shape = (block.shape[0], len(self.genes))
                block = sparse.csr_matrix((block.data, columns, block.indptr), shape)
                block.sort_indices()
            blocks.append(block)
        if len(blocks) > 1:
            blocks = [sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")]
        layer_cells = cells[:0].append([layer.cells for layer in layers])
        return _select_rows(blocks[0], layer_cells, cells)


def read_seurat(seurat: RValue, assay_name: str | None, *, matrices: bool) -> ContainerParts:
    """Read an assay, by default the active one, with the metadata, reductions and graphs."""
    parts = ContainerParts()
    assays = {
        name: _describe_assay(name, assay)
        for name, assay in seurat.get_slot("assays").elements.items()
    }
    check_choice("assay", assay_name, (None, *assays))
    assay = assays[assay_name or seurat.get_slot("active.assay").first]
    parts.obs = _read_metadata(seurat, parts)
    if not (is_in_assay := parts.obs.index.isin(assay.cells)).all():
        parts.obs = parts.obs[is_in_assay]
        parts.notes.append(
            f"{(~is_in_assay).sum():,} cells are not in the assay {assay.name!r}, and "
            "were left out."
        )
    parts.var = parts.convert_annotations(assay.gene_table, list(assay.genes), len(assay.genes))
    if matrices:
        _read_values(assay, assays, parts)
    embedding_keys = _read_reductions(seurat, parts)
    corrected_assays = [name for name, other in assays.items() if not other.find_layers("counts")]
    integrated_reductions = [
        name
        for name, reduction in seurat.get_slot("reductions").elements.items()
        if assay.name != reduction.get_slot("assay.used").first in corrected_assays
    ]
    _read_graphs(seurat, parts, embedding_keys, integrated_reductions)
    parts.note_omitted("images", seurat.get_slot("images").elements)
    parts.note_omitted("Neighbor objects", seurat.get_slot("neighbors").elements)
    return parts


def _describe_assay(name: str, assay: RValue) -> Assay:
    if assay.get_slot("layers"):  # version 5: two logical maps have the names of the layers' axes
        genes, genes_by_layer = _read_name_map(assay.get_slot("features"))
        cells, cells_by_layer = _read_name_map(assay.get_slot("cells"))
        layers = [
            Layer(key, matrix, genes_by_layer[key], cells_by_layer[key])
            for key, matrix in assay.get_slot("layers").elements.items()
        ]
        return Assay(name, layers, genes, cells, assay.get_slot("meta.data"))
    layers = [
        Layer(key, matrix, *(pd.Index(names) for names in get_dimnames(matrix)))
        for key in LAYER_NAMES
        if (matrix := assay.get_slot(key)) and all(get_dimnames(matrix)) and all(get_shape(matrix))
    ]
    if not layers:
        return Assay(name, [], pd.Index([]), pd.Index([]), NULL)
    main = next((layer for layer in layers if layer.name == "data"), layers[0])
    return Assay(name, layers, main.genes, main.cells, assay.get_slot("meta.features"))


def _read_name_map(name_map: RValue) -> tuple[pd.Index, dict[str, pd.Index]]:
    """Return all names of a LogMap, and those that each layer has."""
    row_names, layer_names = get_dimnames(name_map)
    names, is_present = pd.Index(row_names or []), convert_matrix(name_map, "A LogMap") == 1
    return names, {key: names[is_present[:, j]] for j, key in enumerate(layer_names or [])}


def _read_metadata(seurat: RValue, parts: ContainerParts) -> pd.DataFrame:
    table = seurat.get_slot("meta.data")
    frame, names, _ = convert_table(table)
    obs = parts.convert_annotations(table, names, len(frame))
    identities = seurat.get_slot("active.ident")
    if "ident" not in obs and (cells := identities.get_slot("names")):
        labels = pd.Series(convert_vector(identities), cells.content).reindex(obs.index)
        strings = labels.astype("str")
        columns = obs.select_dtypes(exclude="floating")
        if not any(strings.equals(column.astype("str")) for _, column in columns.items()):
            obs["ident"] = labels
    return obs


def _read_values(assay: Assay, assays: dict[str, Assay], parts: ContainerParts) -> None:
    """Read the counts and normalised values. An integrated assay gets `raw` from another one."""
    cells, other_names = parts.obs.index, [name for name in assays if name != assay.name]
    counts, normalized = assay.find_layers("counts"), assay.find_layers("data")
    if counts and not _collect_genes(counts) <= _collect_genes(normalized):
        normalized = []
    if not counts and not normalized:
        normalized = assay.find_layers("scale.data")
    if not counts and not normalized:
        raise InputError(
            f"The assay {assay.name!r} has the layers "
            f"{format_name_list(layer.name for layer in assay.layers)}; expected 'counts' or "
            "'data' for each cell once. In R, run JoinLayers or choose another DefaultAssay, and "
            "save the object again with saveRDS."
        )
    parts.counts = assay.join_layers(counts, cells)
    parts.normalized = assay.join_layers(normalized, cells)
    if _are_equal_matrices(parts.counts, parts.normalized):  # before NormalizeData, in version 4
        parts.normalized = None
    for layers in (counts, normalized):
        if len(layers) > 1:
            parts.notes.append(
                f"The layers {format_name_list(layer.name for layer in layers)} were joined."
            )
    read_names = [layer.name for layer in counts + normalized]
    parts.note_omitted(
        f"layers of the assay {assay.name!r}",
        (layer.name for layer in assay.layers if layer.name not in read_names),
    )
    if not counts:
        sources = (assays[name] for name in other_names if assays[name].find_layers("counts"))
        for source in sources:
            if cells.isin(source.cells).all() and assay.genes.isin(source.genes).all():
                values = source.join_layers(source.find_layers("counts"), cells)
                parts.raw = {"X": values, "var": pd.DataFrame(index=source.genes)}
                parts.notes.append(
                    f"The assay {assay.name!r} has no counts, so raw has those of {source.name!r}."
                )
                other_names.remove(source.name)
                break
    parts.note_omitted(f"assays besides {assay.name!r}", other_names)


def _collect_genes(layers: list[Layer]) -> set[str]:
    return {gene for layer in layers for gene in layer.genes.tolist()}


def _are_equal_matrices(first: Any, second: Any) -> bool:
    if sparse.issparse(first) and sparse.issparse(second):
        return np.array_equal(first.data, second.data) and (first != second).nnz == 0
    return isinstance(first, np.ndarray) and np.array_equal(first, second)


def _select_rows(matrix: Any, names: pd.Index, selected_names: pd.Index) -> Any:
    return matrix if names.equals(selected_names) else matrix[names.get_indexer(selected_names)]


def _read_reductions(seurat: RValue, parts: ContainerParts) -> dict[str, str]:
    """Read the reductions that have every cell, and return their keys in `obsm` by name."""
    keys, reductions = {}, seurat.get_slot("reductions").elements
    for name, reduction in reductions.items():
        embeddings = reduction.get_slot("cell.embeddings")
        cells = pd.Index(get_dimnames(embeddings)[0] or [])
        if parts.obs.index.isin(cells).all():
            coordinates = convert_matrix(embeddings, f"The reduction {name!r}")
            keys[name] = parts.add_embedding(
                name, _select_rows(coordinates, cells, parts.obs.index)
            )
    parts.note_omitted("reductions of other cells", (key for key in reductions if key not in keys))
    return keys


def _read_graphs(
    seurat: RValue,
    parts: ContainerParts,
    embedding_keys: dict[str, str],
    integrated_reductions: list[str],
) -> None:
    """Read the graphs. The default is the one that the latest command built or clustered."""
    stored_graphs, cells = seurat.get_slot("graphs").elements, parts.obs.index
    graphs = {}
    for name, graph in stored_graphs.items():
        graph_cells = pd.Index(get_dimnames(graph)[0] or [])
        if cells.isin(graph_cells).all():
            weights = _select_rows(convert_assay(graph, f"The graph {name!r}"), graph_cells, cells)
            graphs[name] = _select_rows(weights.T, graph_cells, cells)
    parts.note_omitted("graphs of other cells", (key for key in stored_graphs if key not in graphs))

    commands = sorted(
        seurat.get_slot("commands").elements.items(),
        key=lambda item: item[1].get_slot("time.stamp").first or 0,
    )
    recent_names: list[str] = []
    arguments_by_graph: dict[str, RValue] = {}
    for command_name, command in commands:
        arguments = command.get_slot("params")
        names = arguments.get_element("graph.name") or arguments.get_element("snn.graph.name")
        if command_name.startswith((*GRAPH_COMMANDS, "FindClusters")):
            recent_names += names.content  # the shared-neighbour graph is the last
        if command_name.startswith(GRAPH_COMMANDS):
            arguments_by_graph |= dict.fromkeys(names.content, arguments)

    def convert_arguments(name: str) -> dict[str, Any]:
        arguments = arguments_by_graph.get(name, NULL)
        return _convert_graph_arguments(arguments, parts, embedding_keys, integrated_reductions)

    by_priority = [*graphs, *(name for name in graphs if name.endswith("snn")), *recent_names]
    default_name = next((name for name in reversed(by_priority) if name in graphs), None)
    for name, graph in graphs.items():
        parts.add_graph(name, graph, convert_arguments(name), is_default=name == default_name)
    # subset() removes the graphs, but the commands still say which space the user chose.
    if not graphs and recent_names and "use_rep" in (params := convert_arguments(recent_names[-1])):
        parts.uns["neighbors"] = {"params": params}
        parts.notes.append(
            f"The object has no graph, so one is built in {params['use_rep']}, with the "
            f"{params['n_pcs']} dimensions that FindNeighbors was given."
        )


def _convert_graph_arguments(
    arguments: RValue,
    parts: ContainerParts,
    embedding_keys: dict[str, str],
    integrated_reductions: list[str],
) -> dict[str, Any]:
    """Translate the arguments of FindNeighbors to the `params` of `scanpy.pp.neighbors`."""
    params: dict[str, Any] = {}
    if neighbor_count := arguments.get_element("k.param").first:
        params["n_neighbors"] = int(neighbor_count)
    if (metric := arguments.get_element("annoy.metric").first) in ("cosine", "manhattan"):
        params["metric"] = metric
    reduction = arguments.get_element("reduction").first
    columns = np.asarray(arguments.get_element("dims").content, dtype=int) - 1
    key = embedding_keys.get(reduction)
    if key is None or not len(columns) or columns.max() >= parts.obsm[key].shape[1]:
        return params
    # scanpy's settings can name only leading columns, and biocv takes X_pca to be computed from X.
    if reduction in integrated_reductions or (columns != np.arange(len(columns))).any():
        coordinates = parts.obsm[key][:, columns]
        key += "_integrated" if reduction in integrated_reductions else "_dims"
        while not np.array_equal(parts.obsm.setdefault(key, coordinates), coordinates):
            key += "_"
    return params | {"use_rep": key, "n_pcs": len(columns)}
