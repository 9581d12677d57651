"""The reader of MuData files: one modality's matrix, with the joint annotations."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from biocv.core import InputError, format_name_list
from biocv.io._text import import_extra, wrap_read_errors

RNA_ASSAY_NAMES = ("rna", "gex", "gene expression", "gene_expression", "sct")


def read_h5mu(path: Path, assay: str | None) -> AnnData:
    """Read the modality `assay`, by default the RNA or the only one.

    Joint columns, embeddings and graphs keep their names. Those of the other modalities, and those
    of `assay` whose name is also a joint one, are prefixed as in MuData: `"atac:X_lsi"`.
    """
    mudata = import_extra("mudata", "mudata", path)
    with wrap_read_errors(path, "MuData"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about duplicate names, and mudata's future defaults
        container = mudata.read_h5mu(path)
        assay = _resolve_assay(path, list(container.mod), assay)
        adata = container.mod[assay]
        rows = container.obsmap[assay].ravel().astype(np.intp)  # 1-based; 0 for an absent cell
        joint_rows = np.flatnonzero(rows)[np.argsort(rows[rows > 0])]
        _add_joint_annotations(adata, container, assay, joint_rows)
        for name, other in container.mod.items():
            if name != assay:
                other_rows = container.obsmap[name].ravel().astype(np.intp)[joint_rows] - 1
                _add_modality_annotations(adata, other, name, other_rows)
    if other_names := [name for name in container.mod if name != assay]:
        adata.uns["reading_notes"] = [
            f"The values are those of the modality {assay!r}. Of {format_name_list(other_names)}, "
            "only the columns and embeddings were read; select another with assay=."
        ]
    return adata


def _resolve_assay(path: Path, names: list[str], assay: str | None) -> str:
    if assay is None:
        matches = [name for name in names if name.lower() in RNA_ASSAY_NAMES] or names
    else:
        matches = [name for name in names if name == assay]
    if len(matches) != 1:
        raise InputError(
            f"{path.name} has the modalities {format_name_list(names, 12)}. Select one with assay=."
        )
    return matches[0]


def _add_joint_annotations(adata: AnnData, container: Any, assay: str, rows: np.ndarray) -> None:
    prefixes = tuple(f"{name}:" for name in container.mod)
    for key, column in container.obs.iloc[rows].items():
        if not key.startswith(prefixes):
            if key in adata.obs and not adata.obs[key].equals(column):
                adata.obs[f"{assay}:{key}"] = adata.obs[key]
            adata.obs[key] = column.array
    for key, values in container.obsm.items():
        if key not in container.mod:  # those are masks of each modality's cells
            _set_joint_element(adata.obsm, key, np.asarray(values)[rows], assay)
    for settings in adata.uns.values():  # the modality's graphs follow their renamed matrices
        if isinstance(settings, dict) and "connectivities_key" in settings:
            for name in ("connectivities_key", "distances_key"):
                if settings.get(name) in container.obsp:
                    settings[name] = f"{assay}:{settings[name]}"
    for key, graph in container.obsp.items():
        _set_joint_element(adata.obsp, key, sparse.csr_matrix(graph)[rows][:, rows], assay)
    for key, value in container.uns.items():
        _set_joint_element(adata.uns, key, value, assay)


def _set_joint_element(elements: Any, key: str, value: object, assay: str) -> None:
    if key in elements:
        elements[f"{assay}:{key}"] = elements[key]
    elements[key] = value


def _add_modality_annotations(adata: AnnData, other: Any, name: str, rows: np.ndarray) -> None:
    """Copy the columns and embeddings of `other` at `rows`, with NaN where a row is -1."""
    for key, column in other.obs.reset_index(drop=True).reindex(rows).items():
        adata.obs[f"{name}:{key}"] = (
            column.convert_dtypes().array if column.dtype == object else column.array
        )
    embeddings: Mapping[str, Any] = other.obsm
    for key, values in embeddings.items():
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f":
            adata.obsm[f"{name}:{key}"] = np.where(rows[:, None] >= 0, values[rows], np.nan)
