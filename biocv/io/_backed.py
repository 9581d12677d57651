"""Leave large CSR matrices on disk when reading, and copy them in blocks when writing."""

import os
import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile, gettempdir
from typing import Any

import anndata
import h5py
import numpy as np
from anndata import AnnData
from anndata.abc import CSRDataset

from biocv.core import ExpressionMatrix, StoredVector, log_normalize, show_progress

MIN_BACKED_ROWS, MIN_BACKED_VALUES = 4000, 5_000_000  # smaller matrices are loaded
COPY_LENGTH = 1 << 23  # values


def open_matrix(element: Any) -> Any:
    """Return a large CSR matrix as an on-disk data set, and any other matrix in memory.

    Compressed data is decoded once into a temporary file, if there is space for it. Otherwise every
    read of scattered rows would decode most of the matrix.
    """
    if (
        element.attrs.get("encoding-type") != "csr_matrix"
        or element.attrs["shape"][0] < MIN_BACKED_ROWS
        or element["data"].shape[0] < MIN_BACKED_VALUES
    ):
        return anndata.io.read_elem(element)
    arrays = [element["data"], element["indices"]]
    n_bytes = sum(array.shape[0] * array.dtype.itemsize for array in arrays)
    is_uncompressed = all(StoredVector(array).is_uncompressed for array in arrays)
    if is_uncompressed or os.name != "posix" or shutil.disk_usage(gettempdir()).free < 2 * n_bytes:
        return anndata.io.sparse_dataset(element)
    with NamedTemporaryFile(suffix=".h5") as temporary_file:  # readable until HDF5 closes it
        with h5py.File(temporary_file.name, "w") as file:
            _copy_matrix(element, file.create_group("X"))
        return anndata.io.sparse_dataset(h5py.File(temporary_file.name, "r")["X"])


def _copy_matrix(source: Any, target: h5py.Group) -> None:
    target.attrs.update(dict(source.attrs))
    for name in ("data", "indices", "indptr"):
        array = source[name]
        copy = target.create_dataset(name, array.shape, array.dtype)
        starts = range(0, array.shape[0], COPY_LENGTH)
        for start in show_progress(starts, len(starts), "Copying a matrix"):
            copy[start : start + COPY_LENGTH] = array[start : start + COPY_LENGTH]


def write_backed_h5ad(
    adata: AnnData, path: Path, target_sum: float | None = None, counts_layer: str = "counts"
) -> None:
    """Write `adata` without loading its on-disk CSR matrices.

    With `target_sum`, `X` must be on disk. It is written to `counts_layer`, and the file's `X` has
    its values normalised to `target_sum` and log-transformed.
    """
    matrices = {f"layers/{key}": adata.layers[key] for key in adata.layers if key is not None}
    matrices["X" if target_sum is None else f"layers/{counts_layer}"] = adata.X
    if adata.raw is not None:
        matrices["raw/X"] = adata.raw.X
    if not any(isinstance(matrix, CSRDataset) for matrix in matrices.values()):
        adata.write_h5ad(path)
        return
    adata.strings_to_categoricals()
    with h5py.File(path, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        anndata.io.write_elem(file, "layers", {})
        if adata.raw is not None:
            anndata.io.write_elem(file, "raw", {"var": adata.raw.var, "varm": dict(adata.raw.varm)})
            file["raw"].attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
        for name, matrix in matrices.items():
            if isinstance(matrix, CSRDataset):
                _copy_matrix(matrix.group, file.create_group(name))
            elif matrix is not None:
                parent, _, key = name.rpartition("/")
                anndata.io.write_elem(file[parent or "/"], key, matrix)
        if target_sum is not None:
            counts = ExpressionMatrix(adata.X, adata.var_names)
            _write_logged_matrix(counts, target_sum, file["layers"][counts_layer], file)
        # Small elements need the GIL, so they come last, after a concurrent report is rendered.
        for name in ("obs", "var"):
            anndata.io.write_elem(file, name, getattr(adata, name))
        for name in ("uns", "obsm", "varm", "obsp", "varp"):
            anndata.io.write_elem(file, name, dict(getattr(adata, name)))


def _write_logged_matrix(
    counts: ExpressionMatrix, target_sum: float, counts_group: h5py.Group, file: h5py.File
) -> None:
    group = file.create_group("X")
    group.attrs.update(counts_group.attrs)
    group["indices"], group["indptr"] = counts_group["indices"], counts_group["indptr"]  # links
    data, start = group.create_dataset("data", counts_group["data"].shape, np.float32), 0
    blocks = counts.map_blocks(
        lambda block: log_normalize(block, target_sum).data, progress_label="Writing X"
    )
    for values in blocks:
        data[start : start + len(values)] = values
        start += len(values)
