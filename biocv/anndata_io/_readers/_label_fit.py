"""Choose, among several graphs or embeddings, the one in which labels were most likely made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from biocv.anndata_io._axes import build_mask, read_partitions
from biocv.anndata_io._readers._graphs import find_graph_space, get_graph_settings, list_graph_keys
from biocv.anndata_io._readers._spaces import (
    DEFAULT_SPACE_OPTIONS,
    FittedSpaceOptions,
    SpaceOptions,
    select_data,
)
from biocv.anndata_io._slots import find_default_embedding, list_embeddings
from biocv.core import InputError, compute_distance_tile, sample_rows
from biocv.metrics import silhouette_score

N_SAMPLED_CELLS, N_NEIGHBORS = 2000, 10
# Smaller differences do not displace an earlier candidate.
PURITY_TOLERANCE, SILHOUETTE_TOLERANCE = 0.02, 0.05


class LabelFit(NamedTuple):
    """The fraction of nearest neighbours with the same label, and the mean silhouette."""

    purity: float
    silhouette: float

    def is_better_than(self, other: LabelFit) -> bool:
        """Compare purity first, because silhouettes favour spaces of few dimensions."""
        if abs(self.purity - other.purity) > PURITY_TOLERANCE:
            return self.purity > other.purity
        return self.silhouette > other.silhouette + SILHOUETTE_TOLERANCE


def choose_space_by_labels(adata: AnnData, axis: str, keys: Sequence[str]) -> SpaceOptions:
    """Return the options of the space that the columns `keys` fit best, if there are several."""
    candidates = _list_candidate_options(adata) if axis == "obs" else []
    keys = [key for key in keys if isinstance(key, str) and key in adata.obs]
    if len(candidates) < 2 or not keys:
        return DEFAULT_SPACE_OPTIONS
    obs: pd.DataFrame = adata.obs
    rows = np.flatnonzero(obs[keys].notna().all(axis="columns"))
    rows = rows[sample_rows(len(rows), N_SAMPLED_CELLS, 0)]
    best, best_fit = DEFAULT_SPACE_OPTIONS, None
    for options in candidates:
        fit = _measure_label_fit(adata, keys, options, rows)
        if fit is not None and (best_fit is None or fit.is_better_than(best_fit)):
            best, best_fit = options, fit
    return best if best == DEFAULT_SPACE_OPTIONS else FittedSpaceOptions(**vars(best))


def _list_candidate_options(adata: AnnData) -> list[SpaceOptions]:
    """List the graphs that have a space or, without any, the embeddings. The default is first."""
    keys = list_graph_keys(adata)
    if len(keys) < 2 and get_graph_settings(adata, None) is not None:
        return []
    graphs = [SpaceOptions(neighbors_key=key) for key in keys if find_graph_space(adata, key)]
    if "neighbors" in keys:
        default = SpaceOptions(neighbors_key="neighbors")
        others = [options for options in graphs if options != default]
        return [DEFAULT_SPACE_OPTIONS, *others] if default in graphs else []
    if len(graphs) == 1:
        return []
    default_name = find_default_embedding(adata)
    return graphs or [
        DEFAULT_SPACE_OPTIONS if name == default_name else SpaceOptions(name)
        for name in list_embeddings(adata)
    ]


def _measure_label_fit(
    adata: AnnData, keys: Sequence[str], options: SpaceOptions, rows: NDArray[np.intp]
) -> LabelFit | None:
    """Average the fit over `keys`; return None if the space lacks some of the cells at `rows`."""
    try:
        space = select_data(adata, "obs", options, build_mask(rows, adata.n_obs)).space
    except InputError:
        return None
    if len(space) < len(rows) or len(rows) <= N_NEIGHBORS:
        return None
    distances = compute_distance_tile(space, slice(0, len(rows)), slice(0, len(rows)))
    np.fill_diagonal(distances, np.inf)
    neighbors = np.argpartition(distances, N_NEIGHBORS, axis=1)[:, :N_NEIGHBORS]
    fits = [
        (np.mean(codes[neighbors] == codes[:, None]), silhouette_score(space, codes))
        for codes in read_partitions(adata, "obs", keys, rows).codes
        if 1 < len(np.unique(codes)) < len(codes)
    ]
    return LabelFit(*np.array(fits).mean(axis=0)) if fits else None
