"""The reader of expression data, which dispatches on the file format."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv.core import InputError, check_choice, format_name_list
from biocv.io._expression_table import AnnotatedMatrix, parse_matrix
from biocv.io._fcs import read_fcs
from biocv.io._mudata import read_h5mu
from biocv.io._r_expression import read_r_expression
from biocv.io._stores import is_store, read_store
from biocv.io._table import make_names_unique
from biocv.io._text import PathLike, get_suffix, read_text

# Cell Ranger's barcodes. The suffix is required, because a bare sequence may be a tag.
BARCODE = re.compile(r"[ACGT]{12,}[-.]\d+$")
MODALITY_KEY = "biocv_modality"  # key in uns of the kind of measurement, if it is known
DUPLICATE_POLICIES = ("error", "mean", "sum", "number")
DUPLICATES_HINT = (
    "Pass repeats='mean' or 'sum' to aggregate duplicates, or 'number' to add suffixes."
)


def read_expression(
    path: PathLike,
    *,
    genes: str = "rows",
    names: str | int | None = None,
    annotations: Sequence[str] = (),
    repeats: str = "error",
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    assay: str | None = None,
    matrices: bool = True,
    backed: bool = False,
    n_jobs: int | None = None,
) -> AnnData:
    r"""Read expression data, with samples or cells in `obs` and genes in `var`.

    Reads h5ad, zarr, loom, 10x (.h5 or a directory), CSV, TSV, xlsx, R's `write.table`,
    Cluster/TreeView's .pcl and .cdt, and GEO series matrices. Tables may be gzipped. From an .rds
    file it reads a Seurat object, a SingleCellExperiment or a matrix, without R.

    Parameters
    ----------
    path
        The file or directory.
    genes
        Whether a table has its genes in `"rows"` or `"columns"`.
    names
        The column of row names, as a name or a 0-based index. By default the first column, unless
        it contains row numbers, tree nodes or categories. Columns to its left are annotations.
    annotations
        Additional columns to read as annotations instead of expression values.
    repeats
        How to handle duplicate gene names: raise an `"error"`, aggregate by `"mean"` or `"sum"`, or
        `"number"` them with a suffix.
    header
        The 1-based line number of the header, or 0 if there is none. By default it is detected.
    decimal
        The decimal mark, `"."` or `","`. Required only if the mark could be a thousands separator
        in every number.
    sheet
        The worksheet name. Required only if several worksheets contain a table.
    assay
        The modality of an .h5mu file whose values are read: by default the RNA, or the only one.
        For an R object, the assay: by default Seurat's default assay, or `logcounts`.
    matrices
        If False, `X`, `layers` and `raw` of an h5ad, zarr or R object are left out.
    backed
        If True, the large CSR matrices of an h5ad file or zarr store stay on disk, and biocv reads
        the rows that it needs.
    n_jobs
        Unused: pandas parses a table on one thread.

    Returns
    -------
    AnnData
        Samples or cells x genes. A table's values are in `X` as float64, with NaN where missing,
        and its text columns in `var` or `obs`. If anything was skipped or renamed,
        `uns["reading_notes"]` lists it.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "shock.csv"
    >>> _ = path.write_text("gene;role;t0;t5\n01;kinase;0,5;NA\nNA;unknown;-1;2\n")
    >>> adata = read_expression(path)
    >>> adata.var_names.tolist(), adata.X.tolist()
    (['01', 'NA'], [[0.5, -1.0], [nan, 2.0]])
    """
    check_choice("genes", genes, ("rows", "columns"))
    check_choice("repeats", repeats, DUPLICATE_POLICIES)
    check_choice("decimal", decimal, (None, ".", ","))
    path = Path(path)
    if get_suffix(path) == ".rds":
        return read_r_expression(path, assay, genes_in_rows=genes == "rows", matrices=matrices)
    if is_store(path):
        return read_store(path, matrices=matrices, backed=backed)
    if get_suffix(path) == ".h5mu":
        return read_h5mu(path, assay)
    if get_suffix(path) == ".fcs":
        return read_fcs(path)

    matrix = parse_matrix(
        path,
        read_text(path, sheet),
        header=header,
        names=names,
        annotations=[annotations] if isinstance(annotations, str) else annotations,
        decimal=decimal,
    )
    genes_in_rows, notes = genes == "rows", matrix.notes
    if genes_in_rows and all(BARCODE.search(name) for name in matrix.rows.index[:100]):
        genes_in_rows = False
        notes.append("The rows are named by barcodes, so they were read as cells, not as genes.")
    if genes_in_rows:
        X, obs, var = matrix.values.T, matrix.columns, matrix.rows
    else:
        X, obs, var = matrix.values, matrix.rows, matrix.columns
    if not var.index.is_unique:
        if repeats == "error":
            _raise_duplicate_genes(matrix, genes_in_rows)
        action = "numbered" if repeats == "number" else f"merged by their {repeats}"
        notes.append(f"Genes of the same name were {action}: {_format_duplicate_names(var)}.")
        if repeats != "number":
            grouped = pd.DataFrame(X.T).groupby(var.index.to_numpy(), sort=False)
            merged = grouped.mean() if repeats == "mean" else grouped.sum(min_count=1)
            X, var = merged.to_numpy().T, var[~var.index.duplicated()]
    if not obs.index.is_unique:
        notes.append(f"Samples of the same name were numbered: {_format_duplicate_names(obs)}.")
    uns: dict[str, object] = {"reading_notes": notes} if notes else {}
    if matrix.is_proteomics:
        uns[MODALITY_KEY] = "proteomics"
    return AnnData(
        np.require(X, requirements="W"), _sanitize_names(obs), _sanitize_names(var), uns=uns
    )


def _format_duplicate_names(frame: pd.DataFrame) -> str:
    return format_name_list(frame.index[frame.index.duplicated()].unique())


def _raise_duplicate_genes(matrix: AnnotatedMatrix, genes_in_rows: bool) -> None:
    if genes_in_rows:
        matrix.table.check_unique(matrix.rows.index.tolist(), "gene name", DUPLICATES_HINT)
    raise InputError(
        f"{matrix.table.path.name}: the header has duplicate gene names: "
        f"{_format_duplicate_names(matrix.columns)}. {DUPLICATES_HINT}"
    )


def _sanitize_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the index and column names unique, and replace "/", which h5ad forbids in columns."""
    index = frame.index if frame.index.is_unique else make_names_unique(frame.index.tolist())
    columns = make_names_unique([name.replace("/", "_") for name in frame.columns])
    return frame.set_axis(index).set_axis(columns, axis="columns")
