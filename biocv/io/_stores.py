"""Readers of the formats that store a matrix with its annotations: h5ad, zarr, loom and 10x."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.io import mmread

from biocv.core import InputError, format_name_list
from biocv.io._backed import open_matrix
from biocv.io._text import get_suffix, read_bytes, wrap_read_errors

if TYPE_CHECKING:
    import zarr

GENE_FEATURE_TYPE = "Gene Expression"
ANNOTATION_KEYS = ("obs", "var", "uns", "obsm", "varm", "obsp", "varp")
# The attributes in which loompy and anndata store cell names and gene names.
LOOM_CELL_NAME_KEYS, LOOM_GENE_NAME_KEYS = ("CellID", "obs_names"), ("Gene", "var_names")
LOOM_CHUNK_SIZE = 1024
CHARACTER_REFERENCE = re.compile(r"&#(\d+);")  # how loom stores text outside ASCII
ZARR_GROUP = re.compile(r"(^|/)(zarr\.json|\.zgroup)\Z")


def is_store(path: Path) -> bool:
    """Return whether `path` is in one of these formats, as opposed to a delimited table."""
    suffixes = (".h5ad", ".zarr", ".h5", ".mtx", ".loom")
    return path.is_dir() or get_suffix(path) in suffixes or _is_zipped_zarr(path)


def _is_zipped_zarr(path: Path) -> bool:
    return path.name.lower().endswith(".zarr.zip")


def read_store(path: Path, *, matrices: bool, backed: bool) -> AnnData:
    """Read a store. If `matrices` is False, skip `X`, `layers` and `raw`."""
    if _is_zipped_zarr(path):
        return _read_zipped_zarr(path, matrices=matrices)
    if get_suffix(path) == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists():
        import zarr

        with wrap_read_errors(path, "an AnnData zarr store"):
            group = zarr.open_group(path, mode="r")
            if not matrices:
                return _read_annotations(group)
            return _read_backed(group) if backed and _is_current(group) else anndata.read_zarr(path)
    if path.is_dir() or not (get_suffix(path) == ".h5ad" or _has_anndata_layout(path)):
        return _read_counts(path)
    with wrap_read_errors(path, "h5ad"), warnings.catch_warnings():
        warnings.simplefilter("ignore", anndata.OldFormatWarning)
        source = io.BytesIO(read_bytes(path)) if path.suffix.lower() == ".gz" else path
        if matrices and backed and source is path and _is_current(file := h5py.File(path, "r")):
            return _restore_raw_var_names(_read_backed(file))
        if matrices:
            # anndata passes `source` to h5py, which accepts file objects too.
            return _restore_raw_var_names(anndata.read_h5ad(cast("Path", source)))
        with h5py.File(source, "r") as file:
            if not isinstance(file.get("obs"), h5py.Dataset):
                return _read_annotations(file)
        # Before anndata 0.7, the tables were compound arrays with their categories in `uns`.
        adata = anndata.read_h5ad(cast("Path", source))
        return AnnData(**{key: getattr(adata, key) for key in ANNOTATION_KEYS})


def _has_anndata_layout(path: Path) -> bool:
    """Return whether an .h5 file holds an AnnData, as opposed to Cell Ranger's matrix."""
    if path.suffix.lower() != ".h5":
        return False
    with wrap_read_errors(path, "HDF5"), h5py.File(path, "r") as file:
        return "obs" in file and "var" in file


def _read_zipped_zarr(path: Path, *, matrices: bool) -> AnnData:
    """Read a store at the root of a zip archive, or in its only directory."""
    import zarr

    with wrap_read_errors(path, "a zipped zarr store"), zipfile.ZipFile(path) as archive:
        root = min(archive.namelist(), key=lambda name: (not ZARR_GROUP.search(name), len(name)))
        with zarr.storage.ZipStore(path, mode="r") as store:
            group = zarr.open_group(store, mode="r", path=root.rpartition("/")[0])
            return anndata.read_zarr(group) if matrices else _read_annotations(group)


def _read_counts(path: Path) -> AnnData:
    """Read loom or 10x data, keep only gene expression features, and make their names unique."""
    is_loom, notes = get_suffix(path) == ".loom", []
    with wrap_read_errors(path, "loom" if is_loom else "10x data"), warnings.catch_warnings():
        # Every 10x reference has duplicate symbols. They are made unique below, with a note.
        warnings.filterwarnings("ignore", message=".*names are not unique")
        adata = _read_loom(path) if is_loom else _read_10x(path)
        if "feature_types" in adata.var:
            is_gene = (adata.var["feature_types"] == GENE_FEATURE_TYPE).to_numpy()
            other_types = adata.var["feature_types"][~is_gene]
            if is_gene.any() and len(other_types):
                notes.append(
                    f"{len(other_types):,} features were left out: "
                    f"{format_name_list(other_types.unique())}."
                )
                adata = adata[:, is_gene].copy()
    if len(duplicate_names := adata.var_names[adata.var_names.duplicated()].unique()):
        adata.var_names_make_unique()
        notes.append(f"Genes of the same name were numbered: {format_name_list(duplicate_names)}.")
    if notes:
        adata.uns["reading_notes"] = notes
    return adata


def _restore_raw_var_names(adata: AnnData) -> AnnData:
    """Move gene names from the column `_index`, where SeuratDisk writes them, to the index."""
    if adata.raw is not None and "_index" in adata.raw.var:
        adata.raw.var.index = adata.raw.var.pop("_index").tolist()
    return adata


def _is_current(group: h5py.Group | zarr.Group) -> bool:
    """Return whether the store has the element encodings of anndata 0.8 or later."""
    return group.attrs.get("encoding-type") == "anndata"


def _read_backed(group: Any) -> AnnData:
    matrices: dict[str, Any] = {"X": open_matrix(group["X"])} if "X" in group else {}
    if "layers" in group:
        matrices["layers"] = {key: open_matrix(group["layers"][key]) for key in group["layers"]}
    if "raw" in group and group["raw"].attrs.get("encoding-type") == "raw":
        raw = group["raw"]
        matrices["raw"] = {
            key: open_matrix(raw[key]) if key == "X" else anndata.io.read_elem(raw[key])
            for key in raw
        }
    return _read_annotations(group, **matrices)


def _read_annotations(group: h5py.Group | zarr.Group, **matrices: Any) -> AnnData:
    if "obs" not in group or "var" not in group:
        raise KeyError("the store has no obs or no var group")
    elements: dict[str, Any] = {
        name: anndata.io.read_elem(group[name]) for name in ANNOTATION_KEYS if name in group
    }
    return AnnData(**elements, **matrices)


def _read_10x(path: Path) -> AnnData:
    """Read all features of a 10x .h5 file, matrix directory or `matrix.mtx` file."""
    if path.is_dir():
        return _read_10x_mtx(_find_unique_file(path, ["*matrix.mtx*"]))
    if get_suffix(path) != ".h5":
        return _read_10x_mtx(path)
    import scanpy as sc

    return sc.io.read_10x_h5(path, gex_only=False)


def _read_10x_mtx(matrix_path: Path) -> AnnData:
    """Read a Matrix Market file with its barcodes and features (Cell Ranger, STARsolo, GEO).

    `scanpy.io.read_10x_mtx` is not used: it takes about twice as long, and cannot read a gzipped
    `genes.tsv`, a mix of gzipped and uncompressed files, or a feature file with one column.
    """
    prefix = matrix_path.name.partition("matrix.mtx")[0]
    barcodes = _read_10x_tsv(matrix_path.parent, [f"{prefix}barcodes.tsv*"])
    features = _read_10x_tsv(matrix_path.parent, [f"{prefix}features.tsv*", f"{prefix}genes.tsv*"])
    X = sparse.csr_matrix(mmread(matrix_path, spmatrix=False).T, dtype=np.float32)
    if X.shape != (len(barcodes), len(features)):
        raise InputError(
            f"{matrix_path.name} has {X.shape[1]:,} genes x {X.shape[0]:,} cells; expected "
            f"{len(features):,} x {len(barcodes):,}, from the feature and barcode files."
        )
    var = features.filter([0, 2]).rename(columns={0: "gene_ids", 2: "feature_types"})
    symbols = features[1] if 1 in features else features[0]
    var.index = pd.Index(symbols.tolist())
    return AnnData(X, pd.DataFrame(index=barcodes[0].tolist()), var)


def _read_10x_tsv(directory: Path, patterns: list[str]) -> pd.DataFrame:
    path = _find_unique_file(directory, patterns)
    return pd.read_csv(path, sep="\t", header=None, dtype=object, na_filter=False)


def _find_unique_file(directory: Path, patterns: list[str]) -> Path:
    """Return the file of the first pattern with a unique match, ignoring a `.gz` suffix."""
    for pattern in patterns:
        matches = sorted(directory.glob(pattern))
        if len({path.name.removesuffix(".gz") for path in matches}) == 1:
            return matches[0]
    raise InputError(
        f"{directory} is neither a zarr store nor a 10x directory with exactly one "
        f"{patterns[0]}; it contains "
        f"{format_name_list(sorted(path.name for path in directory.iterdir()), 8)}. Pass the "
        "matrix file as `path`."
    )


def _read_loom(path: Path) -> AnnData:
    """Read a loom file's main matrix as CSR, with the cell and gene attributes."""
    with h5py.File(path, "r") as file:
        matrix, cell_attributes = file["matrix"], file["col_attrs"]
        blocks = [
            sparse.csr_matrix(matrix[:, start : start + LOOM_CHUNK_SIZE].T)
            for start in range(0, matrix.shape[1], LOOM_CHUNK_SIZE)
        ]
        obs, var = (
            _read_loom_attributes(cell_attributes, LOOM_CELL_NAME_KEYS),
            _read_loom_attributes(file["row_attrs"], LOOM_GENE_NAME_KEYS),
        )
        embeddings = {
            key: values[()] for key, values in cell_attributes.items() if values.ndim == 2
        }
    return AnnData(sparse.vstack(blocks, "csr"), obs, var, obsm=embeddings)


def _decode_loom_text(values: h5py.Dataset) -> list[str]:
    texts = values.asstr("utf-8")[()]
    return [CHARACTER_REFERENCE.sub(lambda match: chr(int(match[1])), text) for text in texts]


def _read_loom_attributes(group: h5py.Group, name_keys: tuple[str, ...]) -> pd.DataFrame:
    columns = {
        key: _decode_loom_text(values) if values.dtype.kind in "OS" else values[()]
        for key, values in group.items()
        if values.ndim == 1
    }
    for key in name_keys:
        if key in columns:
            return pd.DataFrame(columns).set_index(key).rename_axis(None).rename(index=str)
    raise InputError(
        f"{group.name} has no {name_keys[0]} attribute; it has {format_name_list(group)}."
    )
