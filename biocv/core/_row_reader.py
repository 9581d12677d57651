"""Read rows of a matrix that is in memory, in an HDF5 file, in a zarr store or in Dask."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray
from scipy import sparse

from biocv.core._jit import compile_kernel

type RowBlock = NDArray[np.float32] | sparse.csr_array

MAX_READ_LENGTH = 1 << 22  # values in one read from a file


def is_in_memory(values: Any) -> bool:
    """Return whether `values` is a numpy or scipy matrix, as opposed to a backed or Dask one."""
    return isinstance(values, np.ndarray) or sparse.issparse(values)


def is_dask_array(values: Any) -> bool:
    """Return whether `values` is a Dask array, without importing Dask."""
    return hasattr(values, "to_delayed")


def as_row_block(block: Any) -> RowBlock:
    """Convert a matrix in memory to float32, and to CSR if it is sparse."""
    if not sparse.issparse(block):
        return np.asarray(block, dtype=np.float32)
    block = sparse.csr_array(block)
    block.data = block.data.astype(np.float32, copy=False)
    return block


class RowReader:
    """Random access to the rows of `values`. A CSC matrix is converted in memory on first use."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @cached_property
    def _source(self) -> Any:
        values = self.values
        if getattr(values, "format", None) == "csr" and hasattr(values, "group"):
            return _StoredCSR(values.group, values.shape[1])
        values = values.to_memory() if hasattr(values, "to_memory") else values
        return values.tocsr() if sparse.issparse(values) else values

    def read_rows(self, rows: NDArray[np.intp]) -> RowBlock:
        """Return a float32 copy of `rows`, in that order."""
        source = self._source
        if is_in_memory(source) or (isinstance(source, _StoredCSR) and source.is_uncompressed):
            return as_row_block(source[rows])
        ascending_rows, inverse = np.unique(rows, return_inverse=True)
        is_range = len(rows) > 0 and np.ptp(rows) + 1 == len(ascending_rows)
        if is_range and not isinstance(source, _StoredCSR):
            block = source[ascending_rows[0] : ascending_rows[-1] + 1]
        else:
            block = source[ascending_rows]
        block = as_row_block(block.compute() if is_dask_array(block) else block)
        return block if np.array_equal(rows, ascending_rows) else block[inverse]


class _StoredCSR:
    """The arrays of a CSR matrix on disk. anndata's indexing reads a whole chunk for each row."""

    def __init__(self, group: Any, n_columns: int) -> None:
        self.indptr = np.asarray(group["indptr"][...], dtype=np.int64)
        self.data, self.indices = StoredVector(group["data"]), StoredVector(group["indices"])
        self.is_uncompressed = self.data.is_uncompressed and self.indices.is_uncompressed
        self.n_columns = n_columns

    def __getitem__(self, rows: NDArray[np.intp]) -> sparse.csr_array:
        starts, stops = self.indptr[:-1][rows], self.indptr[1:][rows]
        indptr = np.concatenate([[0], np.cumsum(stops - starts)])
        index_type = sparse.get_index_dtype(maxval=max(indptr[-1], self.n_columns))
        data, indices = (array.read_ranges(starts, stops) for array in (self.data, self.indices))
        return sparse.csr_array(
            (data, indices.astype(index_type, copy=False), indptr.astype(index_type)),
            shape=(len(rows), self.n_columns),
        )


class StoredVector:
    """A one-dimensional HDF5 or zarr array.

    Uncompressed HDF5 data is read from the file at its byte offsets. That reads only the requested
    values, and on several threads at once, which h5py's global lock prevents.
    """

    def __init__(self, array: Any) -> None:
        self.array = array
        chunks = getattr(array, "chunks", None)
        self.chunk_length = chunks[0] if chunks else MAX_READ_LENGTH
        self.chunk_offsets = self._find_chunk_offsets()
        self.is_uncompressed = self.chunk_offsets is not None

    def _find_chunk_offsets(self) -> NDArray[np.int64] | None:
        array = self.array
        file = getattr(array, "file", None)
        if file is None or not hasattr(os, "pread"):
            return None
        is_plain_file = (file.driver, file.mode, file.userblock_size) == ("sec2", "r", 0)
        if not is_plain_file or array.id.get_create_plist().get_nfilters() or not len(array):
            return None
        first_indices = np.arange(0, len(array), self.chunk_length)
        if array.chunks is None:
            offset = array.id.get_offset()
            return None if offset is None else offset + first_indices * array.dtype.itemsize
        chunks: list[Any] = []
        array.id.chunk_iter(chunks.append)
        offsets = {chunk.chunk_offset[0]: chunk.byte_offset for chunk in chunks}
        if len(offsets) != len(first_indices):  # chunks that were never written
            return None
        return np.array([offsets[index] for index in first_indices.tolist()])

    def read_ranges(self, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> NDArray:
        """Concatenate the ranges from `starts` to `stops`, which must ascend if compressed."""
        output = np.empty((stops - starts).sum(), self.array.dtype)
        if len(output) == 0:
            return output
        starts, stops = self._split_at_chunks(starts, stops)
        if self.chunk_offsets is None:
            self._read_decoded(starts, stops, output)
            return output
        chunks, positions = np.divmod(starts, self.chunk_length)
        offsets = self.chunk_offsets[chunks] + positions * output.itemsize
        descriptor, lengths = (
            self.array.file.id.get_vfd_handle(),
            (stops - starts) * output.itemsize,
        )
        if not _read_segments(descriptor, offsets, lengths, output.view(np.uint8)):
            raise OSError(f"{self.array.file.filename} is truncated or cannot be read.")
        return output

    def _split_at_chunks(self, starts: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
        """Join adjacent ranges, and split each range at the boundaries of the chunks."""
        starts, stops = starts[stops > starts], stops[stops > starts]
        has_gap = starts[1:] != stops[:-1]
        starts, stops = starts[np.r_[True, has_gap]], stops[np.r_[has_gap, True]]
        first_chunks = starts // self.chunk_length
        counts = (stops - 1) // self.chunk_length - first_chunks + 1
        chunks = np.arange(counts.sum()) + np.repeat(
            first_chunks - counts.cumsum() + counts, counts
        )
        return (
            np.maximum(np.repeat(starts, counts), chunks * self.chunk_length),
            np.minimum(np.repeat(stops, counts), (chunks + 1) * self.chunk_length),
        )

    def _read_decoded(self, starts: NDArray, stops: NDArray, output: NDArray) -> None:
        """Decode each run of consecutive chunks once, and copy its ranges to `output`."""
        chunks = starts // self.chunk_length
        windows = chunks // max(1, MAX_READ_LENGTH // self.chunk_length)
        breaks = np.flatnonzero((np.diff(chunks) > 1) | (np.diff(windows) > 0)) + 1
        position = 0
        for run_starts, run_stops in zip(
            np.split(starts, breaks), np.split(stops, breaks), strict=True
        ):
            origin = int(run_starts[0])
            values = self.array[origin : int(run_stops[-1])]
            for start, stop in zip(run_starts - origin, run_stops - origin, strict=True):
                output[position : position + stop - start] = values[start:stop]
                position += stop - start


_pread: Any = types.ExternalFunction(
    "pread", types.intp(types.intc, types.uintp, types.intp, types.int64)
)


@compile_kernel
def _read_segments(descriptor: int, offsets: NDArray, lengths: NDArray, output: NDArray) -> bool:
    """Fill `output` from the file. A loop in Python would wait for the GIL after every read."""
    position = 0
    for index in range(len(offsets)):
        offset, stop = offsets[index], position + lengths[index]
        while position < stop:
            n_bytes = _pread(descriptor, output[position:].ctypes.data, stop - position, offset)
            if n_bytes <= 0:
                return False
            position, offset = position + n_bytes, offset + n_bytes
    return True
