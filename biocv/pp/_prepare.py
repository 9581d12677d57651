"""The default preprocessing pipeline for raw data."""

import warnings
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io import (
    LSI_KEY,
    MAX_FEATURES_WITHOUT_PCA,
    PREPROCESSING_KEY,
    TARGET_SUM_KEY,
    find_default_embedding,
    find_free_layer,
    get_expression_values,
    get_graph_settings,
    list_embeddings,
    resolve_axis,
)
from biocv.core import (
    ExpressionMatrix,
    InputError,
    accept_whole_floats,
    build_neighbor_matrix,
    check_choice,
    check_count,
    compute_connectivities,
    find_graph_neighbors,
    format_name_list,
    is_dask_array,
    is_in_memory,
    log_normalize,
    needs_approximate_search,
)
from biocv.io import MODALITY_KEY
from biocv.pp._block_pca import GeneSelection, compute_block_pca
from biocv.pp._gene_statistics import MatrixSummary, compute_dispersions, summarize_matrix
from biocv.pp._impute import impute
from biocv.pp._matrix import read_profiles
from biocv.pp._modality import MODALITIES, Probe, needs_transform, resolve_modality
from biocv.pp._modality_transforms import apply_arcsinh, compute_lsi, normalize_intensities
from biocv.pp._pca import DEFAULT_COMPONENTS
from biocv.pp._stale_reduction import record_values_digest

MAX_MISSING_FRACTION = 0.5
N_NEIGHBORS, N_TOP_GENES = 15, 2000
ROW_COLUMN = "biocv_original_row"  # identifies the rows of a copy
MIN_SHARED_INDICES = 50_000_000  # stored values from which `X` and the counts share their indices


@accept_whole_floats
def prepare(
    adata: AnnData,
    *,
    axis: str,
    modality: str | None = None,
    cofactor: float | None = None,
    n_top_genes: int | None = N_TOP_GENES,
    neighbors: bool = True,
    reduce_logged: bool = True,
    n_jobs: int | None = None,
) -> list[str]:
    """Preprocess counts, intensities or log-transformed values for clustering, in place.

    Cells or genes with more than half of their values missing are removed, and the remaining
    missing values are imputed from the 10 nearest genes. Counts, and with over 50 genes also TPM
    and other linear-scale values, are copied to `layers["counts"]`, normalised to the median total
    and log-transformed. For cells, the highly variable genes are then reduced by PCA, without
    scaling, and a neighbour graph is built. For genes, data that this function log-transformed is
    subset to the highly variable genes. Cells that already have an embedding or a graph are not
    modified. The steps are recorded in `uns["biocv_preprocessing"]`, for the report.

    `X` is read in blocks of rows. For cells, a backed or Dask `X` is left as it is, and biocv's
    tools normalise the rows that they read.

    Parameters
    ----------
    adata
        Samples or cells x genes.
    axis
        The axis to be clustered: `"obs"` or `"var"`.
    modality
        `"rna"`, as above; `"atac"`, for TF-IDF and LSI in `obsm["X_lsi"]`; `"cytometry"`, for
        arcsinh of the marker channels; or `"proteomics"`, for log2 and median normalisation with
        zeros as missing values. By default it is inferred, and ambiguous values raise an error.
    cofactor
        The divisor in arcsinh: by default 150 for flow cytometry and 5 for mass cytometry.
    n_top_genes
        The number of highly variable genes. None selects all genes.
    neighbors
        If False, no graph is stored; `tl` then builds the same graph on demand.
    reduce_logged
        If False, no PCA or graph is computed for values that are already log-transformed.
    n_jobs
        Number of threads, by default one per core. The result does not depend on it.

    Returns
    -------
    list of str
        One sentence per step. The list is empty if no preprocessing was needed.

    Examples
    --------
    >>> import biocv as bcv
    >>> bcv.pp.prepare(bcv.datasets.spellman(), axis="var")
    []
    >>> bcv.pp.prepare(bcv.datasets.spellman(whole=True), axis="var")[-1]
    '... missing values were imputed from the 10 nearest genes.'
    """
    resolve_axis(adata, axis)
    if n_top_genes is not None:
        check_count("n_top_genes", n_top_genes, 2)
    check_choice("modality", modality, (None, *MODALITIES))
    if cofactor is not None and not (isinstance(cofactor, int | float) and 0 < cofactor < np.inf):
        raise InputError(f"cofactor={cofactor!r} must be a positive number.")
    if axis == "obs" and _is_reduced(adata, modality):
        return []
    if not _has_numeric_values(adata):
        read_profiles(adata)  # raises the error that names the cause
    probe = Probe.from_adata(adata)
    modality = resolve_modality(adata, axis, modality, probe)
    working_copy, steps = copy_annotations(adata), []  # `adata` is unchanged if a step fails
    working_copy.uns.pop(MODALITY_KEY, None)
    if modality is not None:
        working_copy.uns[MODALITY_KEY] = modality
    if modality not in (None, "rna") and needs_transform(adata, modality, probe):
        working_copy = working_copy.to_memory()
        steps += _transform_modality(working_copy, axis, str(modality), cofactor)
    is_reduced = modality == "atac"
    if not is_reduced:
        reduces = axis == "obs" and adata.n_obs > 2
        has_many_genes = working_copy.n_vars > MAX_FEATURES_WITHOUT_PCA
        working_copy, is_reduced = _prepare_expression(
            working_copy,
            axis,
            steps,
            modality=modality,
            n_top_genes=n_top_genes,
            reduce_logged=reduces and (bool(steps) or (has_many_genes and reduce_logged)),
            n_jobs=n_jobs,
        )
    if is_reduced and neighbors:
        steps += _build_neighbor_graph(working_copy, n_jobs)
    if steps:
        working_copy.uns[PREPROCESSING_KEY] = [*working_copy.uns.get(PREPROCESSING_KEY, []), *steps]
        if is_reduced:
            record_values_digest(working_copy)
        replace_contents(adata, working_copy)
    return steps


def prepare_copy(adata: AnnData, axis: str) -> tuple[AnnData, NDArray[np.intp], list[str]] | None:
    """Apply `prepare` to a copy, ignoring embeddings and graphs; return None unless values are raw.

    Returns the copy, the indices in `adata` of its rows on `axis`, and the steps. All genes are
    kept for `axis="var"`.
    """
    if not _has_numeric_values(adata) or min(adata.shape) < 2:
        return None
    probe = Probe.from_adata(adata)
    if not needs_transform(adata, resolve_modality(adata, axis, None, probe), probe):
        return None
    copy = copy_annotations(adata)
    copy.obsm = {key: values for key, values in copy.obsm.items() if key == "spatial"}
    copy.obsp = {}
    copy.uns.pop("neighbors", None)
    getattr(copy, axis)[ROW_COLUMN] = np.arange(len(getattr(copy, axis)))
    n_top_genes = N_TOP_GENES if axis == "obs" else None
    steps = prepare(copy, axis=axis, n_top_genes=n_top_genes, neighbors=False)
    return copy, getattr(copy, axis).pop(ROW_COLUMN).to_numpy(), steps


def _has_numeric_values(adata: AnnData) -> bool:
    values = get_expression_values(adata)
    return values is not None and 0 not in adata.shape and values.dtype.kind in "biuf"


def _is_reduced(adata: AnnData, modality: str | None) -> bool:
    """Return whether the cells have an embedding or a graph; raise if it would void `modality`."""
    names = list_embeddings(adata) + ["a graph"] * (get_graph_settings(adata, None) is not None)
    if not names or modality in (None, "rna", str(adata.uns.get(MODALITY_KEY))):
        return bool(names)
    if modality == "atac" and not {"a graph", f"obsm.{LSI_KEY}"}.intersection(names):
        return False
    raise InputError(
        f"modality={modality!r} would have no effect, because the tools use what `adata` already "
        f"has: {format_name_list(names)}. Delete those first, or omit `modality`."
    )


def _transform_modality(
    adata: AnnData, axis: str, modality: str, cofactor: float | None
) -> list[str]:
    if modality == "cytometry":
        return apply_arcsinh(adata, cofactor)
    if modality == "atac" and axis == "var":
        raise InputError("modality='atac' embeds cells, so it requires axis='obs'.")
    is_empty = _wrap_matrix(adata).compute_totals() == 0
    steps = _drop_along_axis(adata, "obs", is_empty, "have only zeros")
    if modality == "atac":
        return steps + compute_lsi(adata)
    return steps + normalize_intensities(adata, impute=axis == "obs")


def _prepare_expression(
    adata: AnnData,
    axis: str,
    steps: list[str],
    *,
    modality: str | None,
    n_top_genes: int | None,
    reduce_logged: bool,
    n_jobs: int | None,
) -> tuple[AnnData, bool]:
    """Impute, log-normalise RNA, select genes and compute a PCA, and append each to `steps`.

    Returns the result, which may be a copy of `adata`, and whether its cells were reduced.
    """
    summary = summarize_matrix(_wrap_matrix(adata), n_jobs)
    is_counts, is_unlogged = summary.is_counts, summary.is_unlogged
    if not summary.is_finite:
        adata = adata.to_memory(copy=True)
        space = read_profiles(adata, "obs")
        is_counts, is_unlogged = space.contains_counts(), space.is_unlogged()
        steps += _impute_missing_values(adata, axis)
        summary = summarize_matrix(_wrap_matrix(adata), n_jobs)
    has_many_genes = adata.n_vars > MAX_FEATURES_WITHOUT_PCA
    needs_log = modality in (None, "rna") and (
        is_counts or (is_unlogged and (has_many_genes or modality == "rna"))
    )
    needs_reduction = reduce_logged or (needs_log and axis == "obs" and adata.n_obs > 2)
    target_sum = summary.median_total if needs_log else None
    if needs_log:
        needs_rewrite = axis == "var" or not has_many_genes
        has_empty_rows = not summary.totals.all() and not is_dask_array(adata.X)
        if (needs_rewrite or has_empty_rows) and not is_in_memory(adata.X):
            adata = adata.to_memory()
        steps += _drop_along_axis(adata, "obs", summary.totals == 0, "have no counts")
    matrix = _wrap_matrix(adata)
    if target_sum is not None:
        description = "raw counts" if is_counts else "not logged (TPM or the like)"
        steps.append(_log_normalize(adata, matrix, target_sum, description))
    if needs_log or needs_reduction:
        is_variable, selection_steps = _select_variable_genes(
            adata, summary, n_top_genes, was_logged=not needs_log
        )
        steps += selection_steps
        if axis == "var":
            adata._inplace_subset_var(is_variable)
        elif needs_reduction:
            steps += _compute_pca(adata, matrix, GeneSelection(is_variable, target_sum), n_jobs)
    return adata, needs_reduction


def _wrap_matrix(adata: AnnData) -> ExpressionMatrix:
    values: Any = adata.X
    if sparse.issparse(values) and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return ExpressionMatrix(values, adata.var_names, normalize=False)


def copy_annotations(adata: AnnData) -> AnnData:
    """Copy the tables and mappings of `adata`, but no matrix. A view is materialised."""
    if adata.is_view:
        if adata.isbacked:
            raise InputError("`adata` is a view of a backed AnnData. Call adata.to_memory() first.")
        adata = adata.copy()
    slots: dict[str, Any] = {
        name: {key: value for key, value in getattr(adata, name).items() if key is not None}
        for name in ("uns", "obsm", "varm", "obsp", "varp", "layers")
    }
    if adata.raw is not None:
        slots["raw"] = {"X": adata.raw.X, "var": adata.raw.var, "varm": dict(adata.raw.varm)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        return AnnData(get_expression_values(adata), adata.obs.copy(), adata.var.copy(), **slots)


def replace_contents(adata: AnnData, source: AnnData) -> None:
    """Move the contents of `source` into `adata`, which stays backed if `X` is still on disk."""
    if adata.isbacked and not is_in_memory(source.X):
        for name in ("var", "uns", "obsm", "obsp"):
            setattr(adata, name, getattr(source, name))
    else:
        adata._init_as_actual(source)


def _drop_along_axis(
    adata: AnnData, axis: str, drop_mask: NDArray[np.bool_], reason: str
) -> list[str]:
    if not drop_mask.any():
        return []
    noun = "genes" if axis == "var" else "cells or samples"
    if (~drop_mask).sum() < 2:
        raise InputError(
            f"Too few {noun} remain: {drop_mask.sum()} of {len(drop_mask)} {reason}; expected at "
            "least 2 to remain."
        )
    names = format_name_list(getattr(adata, axis).index[drop_mask])
    getattr(adata, f"_inplace_subset_{axis}")(~drop_mask)
    return [f"{drop_mask.sum():,} {noun} were removed because they {reason}: {names}."]


def _impute_missing_values(adata: AnnData, axis: str) -> list[str]:
    space = read_profiles(adata, axis)
    _, _, n_values = space.compute_row_moments(centre=False)
    missing_fraction = 1 - n_values / space.n_features
    steps = _drop_along_axis(
        adata, axis, missing_fraction > MAX_MISSING_FRACTION, "lack more than half their values"
    )
    if read_profiles(adata).has_missing:
        impute(adata)
        n_imputed = adata.var["n_imputed"].sum()
        steps.append(f"{n_imputed:,} missing values were imputed from the 10 nearest genes.")
    return steps


def _log_normalize(
    adata: AnnData, counts: ExpressionMatrix, target_sum: float, data_description: str
) -> str:
    """Replace `X` by the logged `counts`, or record `target_sum` if they are not in memory."""
    adata.uns.pop("log1p", None)  # stale: it describes a previous `X`
    sentence = (
        f"The data are {data_description}. They were normalised to the median total and "
        "log1p-transformed"
    )
    if not is_in_memory(adata.X):
        adata.uns[TARGET_SUM_KEY] = target_sum
        return f"{sentence} as they were read."
    layer = find_free_layer(adata)
    adata.layers[layer] = counts.values
    logged: Any
    if sparse.issparse(counts.values):
        rows = counts.values.tocsr()
        # Removing explicit zeros from one matrix would corrupt another with the same indices.
        can_share = rows.nnz >= MIN_SHARED_INDICES and rows.data.all()
        indices = (rows.indices, rows.indptr)
        if not can_share and rows is counts.values:
            indices = (rows.indices.copy(), rows.indptr.copy())
        data = rows.data.astype(np.float32)
        logged = sparse.csr_matrix(
            log_normalize(sparse.csr_array((data, *indices), shape=rows.shape), target_sum)
        )
    else:
        logged = log_normalize(np.array(counts.values, np.float32, order="C"), target_sum)
    adata.X = logged
    adata.uns.pop(TARGET_SUM_KEY, None)
    adata.uns["log1p"] = {"base": None}
    return f"{sentence}; the values as given are kept in layers[{layer!r}]."


def _select_variable_genes(
    adata: AnnData, summary: MatrixSummary, n_top_genes: int | None, was_logged: bool
) -> tuple[NDArray[np.bool_], list[str]]:
    """Select genes by dispersion as scanpy does, or by variance if the log base is unknown."""
    if n_top_genes is None or np.count_nonzero(summary.gene_sums[:, 1]) <= n_top_genes:
        return np.ones(adata.n_vars, dtype=bool), []
    if was_logged:
        _, variances = summary.compute_gene_moments(normalized=False)
        is_variable = np.zeros(adata.n_vars, dtype=bool)
        is_variable[np.argsort(-variances, kind="stable")[:n_top_genes]] = True
    else:
        table = compute_dispersions(summary, n_top_genes)
        for name, column in table.items():
            adata.var[name] = column.to_numpy()
        adata.uns["hvg"] = {"flavor": "seurat"}
        is_variable = table["highly_variable"].to_numpy()
        if is_variable.sum() < 2:  # the dispersions of constant genes are undefined
            return np.ones(adata.n_vars, dtype=bool), []
    return is_variable, [
        f"The {is_variable.sum():,} most variable of {adata.n_vars:,} genes were used."
    ]


def _compute_pca(
    adata: AnnData, matrix: ExpressionMatrix, selection: GeneSelection, n_jobs: int | None
) -> list[str]:
    """Compute a PCA without scaling, which amplifies rare genes' noise and degrades clusters."""
    if adata.n_vars <= MAX_FEATURES_WITHOUT_PCA:
        return []
    n_comps = min(DEFAULT_COMPONENTS, adata.n_obs - 1, int(selection.is_selected.sum()) - 1)
    adata.obsm["X_pca"], variances = compute_block_pca(matrix, selection, n_comps, n_jobs)
    adata.uns["pca"] = {"params": {"zero_center": True}, **variances}
    return [f"The genes were centred, not scaled, and reduced to {n_comps} principal components."]


def _build_neighbor_graph(adata: AnnData, n_jobs: int | None) -> list[str]:
    """Store the neighbour graph as `sc.pp.neighbors` does, without its JIT compilation time."""
    n_neighbors = min(N_NEIGHBORS, max(2, adata.n_obs // 2))
    use = (find_default_embedding(adata) or "X").removeprefix("obsm.")
    space = read_profiles(adata, "obs", use)
    indices, distances = find_graph_neighbors(space, n_neighbors - 1, n_jobs)
    graphs = {
        "distances": build_neighbor_matrix(indices, distances),
        "connectivities": compute_connectivities(indices, distances),
    }
    for key, graph in graphs.items():
        adata.obsp[key] = sparse.csr_matrix(graph, dtype=np.float32)
    adata.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": {
            "n_neighbors": n_neighbors,
            "method": "umap",
            "metric": "euclidean",
            "random_state": 0,
            "use_rep": use,
        },
    }
    search_description = "approximately nearest" if needs_approximate_search(space) else "nearest"
    return [f"A graph of {n_neighbors} {search_description} neighbours was built."]
