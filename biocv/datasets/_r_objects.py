"""Conversion, without R, of the data sets that are published only as R objects.

rdata is imported lazily: it imports xarray, and is needed only until a data set is cached.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

if TYPE_CHECKING:
    from rdata.parser import RObject

SEURAT_SCALE_FACTOR = 10_000


def convert_pbmc3k_cells(metadata_path: Path) -> pd.DataFrame:
    """Tabulate Seurat's metadata, with a row for each cell."""
    import rdata

    return rdata.read_rda(metadata_path)["pbmc_meta"].rename_axis("cell")


def convert_pbmc3k_counts(matrix_path: Path, metadata_path: Path) -> pd.DataFrame:
    """Tabulate counts, genes x cells, by inverting Seurat's log-normalisation."""
    import rdata

    class_map = _build_class_map("dgCMatrix")
    slots = rdata.read_rda(matrix_path, constructor_dict=class_map)["pbmc_matrix_small"]
    genes, cells = slots.Dimnames
    log_normalized = sparse.csc_array((slots.x, slots.i, slots.p), shape=slots.Dim).toarray()
    totals = convert_pbmc3k_cells(metadata_path).loc[cells, "nCount_RNA"].to_numpy()
    counts = np.rint(np.expm1(log_normalized) * totals / SEURAT_SCALE_FACTOR).astype(int)
    return pd.DataFrame(counts, pd.Index(genes, name="gene"), cells)


def convert_gasch_stress(expression_set_path: Path) -> pd.DataFrame:
    """Tabulate each gene's annotations, and then its log ratio on each array."""
    import rdata

    # rdata cannot convert the whole object: the assayData environment contains a promise.
    parsed, _ = rdata.parser.parse_file(expression_set_path).object.value
    slots = _get_slots(parsed)
    buckets = rdata.conversion.convert(slots["assayData"].value.hash_table)
    (ratios,) = (bucket["exprs"].to_pandas() for bucket in buckets if bucket)
    features = rdata.conversion.convert(
        slots["featureData"], _build_class_map("AnnotatedDataFrame", "Versions")
    )
    return features.data.set_axis(ratios.index).join(ratios).rename_axis("UID")


def _get_slots(s4_object: RObject) -> dict[str, RObject]:
    """Collect an object's slots by name. R stores them as a linked list."""
    import rdata

    slots = {}
    node = s4_object.attributes
    while node is not None and node.tag is not None:
        name = rdata.conversion.convert(node.tag)
        slots[name], node = node.value
    return slots


def _build_class_map(*class_names: str) -> dict:
    """Extend rdata's class map with constructors that return the slots of `class_names` as is."""
    import rdata

    constructors = dict.fromkeys(class_names, lambda slots, _attributes: slots)
    return {**rdata.conversion.DEFAULT_CLASS_MAP, **constructors}
