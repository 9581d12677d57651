"""The parts that R's expression containers have in common, and their assembly into an AnnData."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from biocv.core import format_name_list
from biocv.io._r_serialization import RValue
from biocv.io._r_values import Names, convert_matrix, convert_table
from biocv.io._table import make_names_unique


@dataclass
class ContainerParts:
    """The elements of an AnnData, and notes on what was left out. Matrices are cells x genes."""

    obs: pd.DataFrame = field(default_factory=pd.DataFrame)
    var: pd.DataFrame = field(default_factory=pd.DataFrame)
    counts: Any = None
    normalized: Any = None
    raw: dict[str, Any] | None = None
    obsm: dict[str, Any] = field(default_factory=dict)
    obsp: dict[str, Any] = field(default_factory=dict)
    uns: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note_omitted(self, noun: str, names: Iterable[str]) -> None:
        """Record that the `noun` called `names` were not read."""
        if names := list(names):
            self.notes.append(f"These {noun} were left out: {format_name_list(names, 12)}.")

    def convert_annotations(self, table: RValue, names: Names, row_count: int) -> pd.DataFrame:
        """Convert the metadata of cells or genes, which is in the order of `names`."""
        frame, _, skipped_names = convert_table(table)
        self.note_omitted("list or matrix columns", skipped_names)
        columns = make_names_unique([name.replace("/", "_") for name in frame.columns])
        index = self.build_index(names, row_count)
        if not len(columns):
            return pd.DataFrame(index=index)
        return frame.set_axis(columns, axis="columns").set_axis(index)

    def build_index(self, names: Names, row_count: int) -> pd.Index:
        """Return unique names. Like R, number unnamed rows from 1."""
        index = pd.Index(names or np.arange(1, row_count + 1), dtype="str")
        if index.is_unique:
            return index
        duplicate_names = format_name_list(index[index.duplicated()].unique())
        self.notes.append(f"Repeated names were numbered: {duplicate_names}.")
        return pd.Index(make_names_unique(index.tolist()))

    def add_embedding(self, name: str, coordinates: Any) -> str:
        """Store a reduction under scanpy's key for it, such as `X_pca`, and return that key."""
        stem = name.replace("/", "_").removeprefix("X_")
        key = f"X_{stem if f'X_{stem.lower()}' in self.obsm else stem.lower()}"
        dense = coordinates.toarray() if sparse.issparse(coordinates) else coordinates
        self.obsm[key] = np.ascontiguousarray(dense)
        return key

    def add_graph(self, name: str, graph: Any, params: dict[str, Any], *, is_default: bool) -> None:
        """Store a graph as R has it, with the settings that `neighbors_key=name` reads."""
        key = name.replace("/", "_")
        self.obsp[key] = graph = sparse.csr_matrix(graph)
        if is_default:  # scanpy's graphs are symmetric, and have no loops
            weights = graph.maximum(graph.T) - sparse.diags(graph.diagonal())
            self.obsp["connectivities"] = sparse.csr_matrix(weights)
            self.uns["neighbors"] = {"connectivities_key": "connectivities", "params": params}
        self.uns[key] = {
            "connectivities_key": "connectivities" if is_default else key,
            "params": params,
        }

    def to_anndata(self) -> AnnData:
        """Assemble the AnnData. `X` has the normalised values, or else the counts."""
        has_both = self.normalized is not None and self.counts is not None
        return AnnData(
            self.counts if self.normalized is None else self.normalized,
            self.obs,
            self.var,
            self.uns | ({"reading_notes": self.notes} if self.notes else {}),
            layers={"counts": self.counts} if has_both else None,
            raw=self.raw,
            obsm=self.obsm,
            obsp=self.obsp,
        )


def convert_assay(matrix: RValue, description: str) -> Any:
    """Convert a matrix of genes x cells to cells x genes. A dgCMatrix is not copied."""
    values = convert_matrix(matrix, description).T
    return values.tocsr() if sparse.issparse(values) else values
