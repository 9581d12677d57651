"""Resolve `use`, `metric` and `neighbors_key` to a data matrix and a distance."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io._axes import (
    AXIS_NOUNS,
    Mask,
    build_mask,
    get_observation_noun,
    resolve_axis,
    resolve_mask,
)
from biocv.anndata_io._readers._graphs import (
    NamedSpace,
    find_default_space,
    get_graph_settings,
    has_ordered_columns,
    list_graph_keys,
)
from biocv.anndata_io._readers._prepared_data import PREPARED_NAME, PreparedData, read_prepared_data
from biocv.anndata_io._slots import (
    find_default_embedding,
    find_expression_name,
    list_embeddings,
    require_expression_name,
)
from biocv.core import (
    ANGULAR_METRICS,
    MAX_UNREDUCED_FEATURES,
    InputError,
    MissingKeyError,
    Space,
    as_count_list,
    as_euclidean_space,
    as_space,
    compute_coordinates,
    convert_to_metric,
    format_name_list,
    mix_spaces,
    resolve_metric_name,
)
from biocv.results import DataParams

# One matrix, several, or several with their weights.
type Use = str | Sequence[str] | Mapping[str, float] | None
type Metric = str | Sequence[str] | None

PREPROCESSING_KEY = "biocv_preprocessing"  # key in uns of the step descriptions for reports
METRICS_OF_RAW_VALUES = ("jaccard", "precomputed")
DEFAULT_N_PCS = (10, 20, 30, 50)


@dataclass(frozen=True)
class SpaceOptions:
    """A tool's options that select its matrix and metric. None selects the default."""

    use: Use = None
    metric: Metric = None
    neighbors_key: str | None = None


@dataclass(frozen=True)
class FittedSpaceOptions(SpaceOptions):
    """Options that the user did not give, but that were chosen because the labels fit them."""


DEFAULT_SPACE_OPTIONS = SpaceOptions()


@dataclass(frozen=True, eq=False)
class SelectedData:
    """The observations and the space that a tool analyses.

    Attributes
    ----------
    axis
        `"obs"` or `"var"`.
    rows
        Sorted indices of the observations on `axis`.
    names
        Names of the observations.
    space
        Data matrix and metric.
    use
        Full name of the matrix, as recorded in `params`.
    standardised
        Whether each row was standardised.
    notes
        Messages about excluded observations and the choice of the matrix.
    cautions
        Reasons why the data may be unsuitable for clustering.
    noun
        Plural noun for the observations: cells, samples or genes.
    first_column
        Index in the matrix `use` of the first column of `space`.
    prepared
        The preprocessed copy that `space` was read from, if the AnnData has raw values.
    """

    axis: str
    rows: NDArray[np.intp]
    names: pd.Index
    space: Space
    use: str
    standardised: bool = False
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    noun: str = "objects"
    first_column: int = 0
    prepared: PreparedData | None = None

    def resolve_source(self, adata: AnnData) -> tuple[AnnData, SelectedData]:
        """Return the AnnData that holds the values behind `space`, and this selection in it."""
        if self.prepared is None:
            return adata, self
        rows = self.prepared.rows[self.rows]
        return self.prepared.adata, replace(self, rows=rows, use=self.prepared.use, prepared=None)

    @property
    def params(self) -> DataParams:
        """The entries of a result's `params` that describe this selection."""
        return {
            "use": self.use,
            "metric": self.space.metric,
            "n_features": self.space.n_features,
            "standardised": self.standardised,
            "n_objects": len(self.rows),
            "noun": self.noun,
        }


def select_data(
    adata: AnnData,
    axis: str,
    space_options: SpaceOptions = DEFAULT_SPACE_OPTIONS,
    mask: Mask = None,
) -> SelectedData:
    """Select the observations, data matrix and metric.

    With `use=None`, cells use the space of their neighbour graph, else an embedding, else `X`;
    genes use standardised profiles. In a list of data types, None selects that default.
    Observations with an undefined distance (all values missing, or a constant profile) are
    excluded and counted. Raw values are preprocessed on a copy, unless `use` names them.
    """
    rows = resolve_mask(adata, resolve_axis(adata, axis), mask)
    names = getattr(adata, axis).index
    modalities = [
        _read_modality(adata, axis, use, metric, space_options.neighbors_key, rows)
        for use, metric in _pair_matrices_with_metrics(space_options)
    ]
    usable = np.all([modality.usable for modality in modalities], axis=0)
    notes = [note for modality in modalities for note in modality.notes]
    if isinstance(space_options, FittedSpaceOptions):
        notes.append(
            f"Of the stored embeddings and graphs, the labels fit {modalities[0].use} best, so it "
            "was used. `use` or `neighbors_key` selects another."
        )
    if not usable.all():
        notes.append(
            f"{(~usable).sum()} {AXIS_NOUNS[axis]} were left out because their values are "
            f"constant or missing: {format_name_list(names[rows[~usable]])}."
        )
    if usable.sum() < 2:
        raise InputError(
            " ".join(
                [f"Found {usable.sum()} usable {AXIS_NOUNS[axis]}; expected at least two.", *notes]
            )
        )
    spaces = [modality.build_space(np.flatnonzero(usable)) for modality in modalities]
    weights = list(space_options.use.values()) if isinstance(space_options.use, Mapping) else None
    use = " + ".join(modality.use for modality in modalities)
    return SelectedData(
        axis=axis,
        rows=rows[usable],
        names=names[rows[usable]],
        space=spaces[0] if len(spaces) == 1 else mix_spaces(spaces, weights),
        use=use,
        standardised=modalities[0].standardise,
        notes=notes,
        prepared=modalities[0].prepared if len(modalities) == 1 else None,
        noun=get_observation_noun(adata, axis),
        first_column=modalities[0].first_column,
    )


def _pair_matrices_with_metrics(space_options: SpaceOptions) -> list[tuple[str | None, str | None]]:
    """Pair each matrix name in `use` with its metric."""
    uses = (
        [space_options.use]
        if space_options.use is None or isinstance(space_options.use, str)
        else list(space_options.use)
    )
    if not uses or not all(use is None or isinstance(use, str) for use in uses):
        raise InputError(
            "`use` accepts only names of matrices. Store an array in obsm or varm first."
        )
    if space_options.metric is None or isinstance(space_options.metric, str):
        return [(use, space_options.metric) for use in uses]
    if len(space_options.metric) != len(uses):
        raise InputError(
            f"`metric` has length {len(space_options.metric)}; "
            f"expected {len(uses)}, the number of matrices in `use`."
        )
    return list(zip(uses, space_options.metric, strict=True))


def read_matrix(adata: AnnData, axis: str, use: str) -> tuple[Any, str]:
    """Return the matrix `use` with one row per observation on `axis`, and its full name."""
    slots = ("layers", f"{axis}m", f"{axis}p")
    use = require_expression_name(adata) if use == "X" else use
    slot, _, key = use.partition(".")
    matrix: Any
    if use == "X":
        slot, matrix = "X", adata.X
    else:
        if slot not in slots:
            matching_slots = [name for name in slots if use in getattr(adata, name)]
            slot, key = matching_slots[-1] if matching_slots else "layers", use
        if key not in getattr(adata, slot):
            available = [
                "X",
                *(f"{s}.{k}" for s in slots for k in getattr(adata, s) if k is not None),
            ]
            raise MissingKeyError(
                f"use={use!r} is not in the AnnData, which has {format_name_list(available, 12)}. "
                "Columns are selected as in 'X_pca[:20]' or 'X_lsi[1:30]'."
            )
        matrix, use = getattr(adata, slot)[key], f"{slot}.{key}"
    if hasattr(matrix, "to_memory"):  # a backed sparse matrix
        matrix = matrix.to_memory()
    elif hasattr(matrix, "compute"):  # a dask array, whose chunks may be sparse
        matrix = matrix.compute()
    matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
    return matrix.T if axis == "var" and slot in ("X", "layers") else matrix, use


def read_dense_rows(adata: AnnData, axis: str, use: str, rows: NDArray[np.intp]) -> NDArray:
    """Return `rows` of the embedding `use` as an array, however it is stored."""
    matrix = read_matrix(adata, axis, use)[0]
    return matrix.tocsr()[rows].toarray() if sparse.issparse(matrix) else matrix[rows]


@dataclass(frozen=True)
class _Modality:
    """One data type, before the observations that are unusable in any data type are dropped."""

    raw: Space
    use: str
    metric: str
    standardise: bool
    usable: NDArray[np.bool_]
    notes: list[str]
    first_column: int = 0
    prepared: PreparedData | None = None

    def build_space(self, rows: NDArray[np.intp]) -> Space:
        space = self.raw if len(rows) == len(self.raw) else self.raw.take(rows)
        if space.has_missing and space is not self.raw:  # the dropped rows may have had every NaN
            space = as_euclidean_space(space.X)
        if self.standardise:
            space = space.standardize_rows()
        return convert_to_metric(space, self.metric)


def _read_modality(
    adata: AnnData,
    axis: str,
    use: str | None,
    metric: str | None,
    neighbors_key: str | None,
    rows: NDArray[np.intp],
) -> _Modality:
    expression_name = find_expression_name(adata)
    is_default, is_prepared = use is None, use == PREPARED_NAME
    use = None if is_prepared else use
    columns, standardise = slice(0, None), use is None and axis == "var" and metric != "jaccard"
    notes: list[str] = []
    prepared = read_prepared_data(adata, axis) if is_prepared else None
    if use is None and axis == "obs" and prepared is None:
        default = find_default_space(adata, neighbors_key)
        use, columns, metric = default.use, default.columns, metric or default.metric
        notes = _describe_default_space(adata, default, neighbors_key)
    elif use is not None and (slice_match := re.fullmatch(r"(.+)\[(\d*):(\d*)\]", use)):
        use, start, stop = slice_match.groups()
        columns = slice(int(start or 0), int(stop) if stop else None)
    if is_default and use in (None, expression_name) and metric not in METRICS_OF_RAW_VALUES:
        prepared = read_prepared_data(adata, axis)
    if prepared is not None:
        return _read_prepared_modality(prepared, axis, metric, rows)
    matrix, use = read_matrix(adata, axis, use or "X")
    metric = resolve_metric_name(
        metric or ("precomputed" if use.startswith(f"{axis}p.") else "euclidean")
    )
    names = getattr(adata, axis).index
    has_all_rows, usable = (
        np.array_equal(rows, np.arange(len(names))),
        np.ones(len(rows), dtype=bool),
    )
    if metric == "precomputed":
        space = as_space(matrix, metric)
        return _Modality(
            space if has_all_rows else space.take(rows), use, metric, False, usable, notes
        )
    matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
    matrix = matrix if columns == slice(0, None) else matrix[:, columns]
    space = as_euclidean_space(matrix if has_all_rows else matrix[rows], names[rows])
    if standardise or metric in ANGULAR_METRICS or space.has_missing:
        _, norm, count = space.compute_row_moments(centre=standardise or metric != "cosine")
        usable = norm > 0 if standardise or metric in ANGULAR_METRICS else count > 0
    return _Modality(space, use, metric, standardise, usable, notes, columns.start)


def _read_prepared_modality(
    prepared: PreparedData, axis: str, metric: str | None, rows: NDArray[np.intp]
) -> _Modality:
    """Read `rows` from the copy. Those that preprocessing removed are marked as unusable."""
    copy_rows, use = prepared.rows[rows], prepared.use if axis == "obs" else None
    modality = _read_modality(prepared.adata, axis, use, metric, None, np.maximum(copy_rows, 0))
    note = f"X is not preprocessed, so pp.prepare was applied to a copy, {PREPARED_NAME}."
    return replace(
        modality,
        use=PREPARED_NAME,
        usable=modality.usable & (copy_rows >= 0),
        notes=[" ".join([note, *prepared.steps])],
        prepared=prepared,
    )


def _describe_default_space(
    adata: AnnData, space: NamedSpace, neighbors_key: str | None
) -> list[str]:
    """Return notes on a choice that the AnnData does not record; raise if it is arbitrary."""
    if space.is_estimated:
        return [
            f"The graph does not record its components. Its edges fit {space.first_column + 1} to "
            f"{space.columns.stop} of {space.use} best, so those were used."
        ]
    embeddings = list_embeddings(adata)
    if len(embeddings) < 2 or get_graph_settings(adata, neighbors_key) is not None:
        return []
    if find_default_embedding(adata) is None:
        graphs = list_graph_keys(adata)
        raise InputError(
            f"`adata` has the embeddings {format_name_list(embeddings, 12)}, and no PCA or default "
            "graph that says which is meant. Select one with `use`"
            + (f", or one of {format_name_list(graphs)} with `neighbors_key`." if graphs else ".")
        )
    others = format_name_list(embeddings[1:])
    return [f"{space.use} was used, as there is no default graph; `use` selects {others}."]


def read_embedding(adata: AnnData, key: str, rows: NDArray[np.intp]) -> Space:
    """Read the coordinates of the cells at `rows`, none of which may be missing."""
    selected = select_data(adata, "obs", SpaceOptions(key), build_mask(rows, adata.n_obs))
    if selected.space.has_missing or len(selected.rows) < len(rows):
        raise InputError(f"{key!r} has missing values (NaN). Exclude those cells with `mask`.")
    return as_euclidean_space(compute_coordinates(selected.space))


def read_leading_components(
    adata: AnnData, selected: SelectedData, n_pcs: Sequence[int] | None
) -> tuple[dict[int, Space], list[str]]:
    """Truncate the embedding to each number of components; return the spaces and notes."""
    selected.space.require_coordinates("tl.robustness")
    notes = [f"The graphs were built in {selected.use}."]
    adata, selected = selected.resolve_source(adata)
    if (
        selected.use.startswith("obsm.") and not selected.space.weighted_spaces
    ):  # including columns that the stored graph did not use
        X = read_dense_rows(adata, "obs", selected.use, selected.rows)[:, selected.first_column :]
        is_ordered = has_ordered_columns(selected.use)
    else:
        X, is_ordered = (
            compute_coordinates(selected.space),
            selected.space.n_features > MAX_UNREDUCED_FEATURES,
        )
        if is_ordered:
            notes.append("It was reduced to principal components first.")
    if n_pcs is not None:
        counts = as_count_list("n_pcs", n_pcs, 1)
        if max(counts) > X.shape[1]:
            raise InputError(
                f"`n_pcs` includes {max(counts)}, but {selected.use} has {X.shape[1]} components."
            )
    elif is_ordered:
        counts = [min(n, X.shape[1]) for n in (*DEFAULT_N_PCS, selected.space.n_features)]
    else:
        counts = [X.shape[1]]
        notes.append("Its columns are in no order, so their number was not varied.")
    metric = selected.space.metric
    return {n: as_space(np.ascontiguousarray(X[:, :n]), metric) for n in sorted(set(counts))}, notes
