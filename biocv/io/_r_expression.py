"""Read expression data from an .rds file: a Seurat or Bioconductor object, or a matrix."""

from pathlib import Path

import numpy as np
from anndata import AnnData
from scipy import sparse

from biocv.core import InputError, check_choice
from biocv.io._r_containers import ContainerParts, convert_assay
from biocv.io._r_serialization import NULL, RValue, parse_rds
from biocv.io._r_values import (
    Names,
    convert_matrix,
    convert_table,
    get_columns,
    get_dimnames,
    get_shape,
    is_table,
)
from biocv.io._seurat import read_seurat
from biocv.io._text import wrap_read_errors

NORMALIZED_ASSAYS = ("logcounts", "X", "exprs")  # of scuttle, zellkonverter and CATALYST
GRAPH_SUFFIXES = ("connectivities", "snn")


def read_r_expression(
    path: Path, assay: str | None, *, genes_in_rows: bool, matrices: bool
) -> AnnData:
    """Read an .rds file without R. `genes_in_rows` applies to a bare matrix or data frame."""
    value = parse_rds(path)
    with wrap_read_errors(path, f"an object of class {value.classes[0]}"):
        if value.get_slot("active.assay"):
            return read_seurat(value, assay, matrices=matrices).to_anndata()
        if value.get_slot("colData"):
            return _read_experiment(value, assay, matrices=matrices).to_anndata()
        if "DGEList" in value.classes:
            matrix, obs, var = map(value.get_element, ("counts", "samples", "genes"))
            return _read_matrix(matrix, obs, var).to_anndata()
        if is_table(value) or get_shape(value) or "Matrix" in value.classes[0]:
            parts = _read_data_frame(value) if is_table(value) else _read_matrix(value, NULL, NULL)
            if not genes_in_rows:
                values = parts.counts.T
                parts.counts = values.tocsr() if sparse.issparse(values) else values
                parts.obs, parts.var = parts.var, parts.obs
            return parts.to_anndata()
    remedy = "run UpdateSeuratObject" if "seurat" in value.classes else "extract one of those"
    raise InputError(
        f"{path.name} contains an R object of class {value.classes[0]}; expected a Seurat object "
        "of version 3 or later, a SingleCellExperiment, a SummarizedExperiment, a DGEList or a "
        f"matrix. In R, {remedy}, and save it with saveRDS."
    )


def _read_matrix(matrix: RValue, sample_table: RValue, gene_table: RValue) -> ContainerParts:
    parts = ContainerParts(counts=convert_assay(matrix, "The matrix"))
    genes, samples = get_dimnames(matrix)
    parts.obs = parts.convert_annotations(sample_table, samples, parts.counts.shape[0])
    parts.var = parts.convert_annotations(gene_table, genes, parts.counts.shape[1])
    return parts


def _read_data_frame(table: RValue) -> ContainerParts:
    """Read the numeric columns as samples, and the others as annotations of the genes."""
    parts = ContainerParts()
    frame, genes, _ = convert_table(table)
    frame = parts.convert_annotations(table, genes, len(frame))
    values = frame.select_dtypes("number")
    if values.empty:
        raise InputError("The data frame has no numeric column; expected one for each sample.")
    parts.counts = values.to_numpy(float, na_value=np.nan, copy=True).T
    parts.obs = parts.convert_annotations(NULL, list(values.columns), values.shape[1])
    parts.var = frame.drop(columns=values.columns)
    return parts


def _read_experiment(experiment: RValue, assay: str | None, *, matrices: bool) -> ContainerParts:
    """Read a SummarizedExperiment, or a subclass such as SingleCellExperiment."""
    parts, cell_table = ContainerParts(), experiment.get_slot("colData")
    frame, cells, _ = convert_table(cell_table)
    parts.obs = parts.convert_annotations(cell_table, cells, len(frame))
    gene_table, genes = _get_gene_metadata(experiment)
    parts.var = parts.convert_annotations(gene_table, genes, gene_table.get_slot("nrows").first)
    if matrices:
        _read_assays(experiment, assay, parts)

    internals = get_columns(experiment.get_slot("int_colData"))
    reductions = internals.get("reducedDims") or experiment.get_slot("reducedDims")
    for name, reduction in get_columns(reductions).items():
        if is_table(reduction):
            parts.add_embedding(name, convert_table(reduction)[0].to_numpy(float))
        else:
            matrix = reduction.get_slot("sampleFactors") or reduction
            parts.add_embedding(name, convert_matrix(matrix, f"The reduction {name!r}"))
    graphs = get_columns(internals.get("colPairs", NULL))
    default_name = next((name for name in graphs if name.lower().endswith(GRAPH_SUFFIXES)), None)
    for name, pairs in graphs.items():
        graph = _convert_pairs(pairs.get_slot("hits"), len(frame))
        parts.add_graph(name, graph, {}, is_default=name == default_name)
    parts.note_omitted("alternative experiments", get_columns(internals.get("altExps", NULL)))
    return parts


def _get_gene_metadata(experiment: RValue) -> tuple[RValue, Names]:
    """Return rowData and the row names, which a ranged experiment keeps in its ranges."""
    ranges = experiment.get_slot("rowRanges")
    named = ranges.get_slot("partitioning") or ranges.get_slot("ranges") or experiment
    names = named.get_slot("NAMES")
    table = (ranges or experiment).get_slot("elementMetadata")
    return table, list(map(str, names.content)) if names.kind == "character" else None


def _read_assays(experiment: RValue, assay: str | None, parts: ContainerParts) -> None:
    container = experiment.get_slot("assays")
    environment = container.get_slot(".xData")  # a reference class, before Bioconductor 3.10
    stored = environment.content[".->data"] if environment else container.get_slot("data")
    assays = get_columns(stored) or {
        str(index): matrix for index, matrix in enumerate(stored.get_slot("listData").content, 1)
    }
    check_choice("assay", assay, (None, *assays))
    name = assay or next((name for name in NORMALIZED_ASSAYS if name in assays), None)
    if name is None and "counts" not in assays:
        name = next(iter(assays), None)
    if name is not None and name != "counts":
        parts.normalized = convert_assay(assays[name], f"The assay {name!r}")
    if "counts" in assays:
        parts.counts = convert_assay(assays["counts"], "The assay 'counts'")
    parts.note_omitted("assays", (key for key in assays if key not in (name, "counts")))


def _convert_pairs(hits: RValue, cell_count: int) -> sparse.csr_matrix:
    """Convert a SelfHits object to a matrix. Its first numeric column has the weights."""
    rows, columns = (hits.get_slot(name).content - 1 for name in ("from", "to"))
    numbers = convert_table(hits.get_slot("elementMetadata"))[0].select_dtypes("number")
    weights = numbers.iloc[:, 0].to_numpy(float) if numbers.shape[1] else np.ones(len(rows))
    return sparse.csr_matrix((weights, (rows, columns)), (cell_count, cell_count))
