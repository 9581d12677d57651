"""The transformations of scATAC, cytometry and proteomics data. Each returns its steps' texts."""

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io import LSI_KEY, find_free_layer
from biocv.core import InputError, format_name_list, limit_blas_threads
from biocv.pp._matrix import read_profiles
from biocv.pp._modality import MAX_ARCSINH_VALUE, MAX_LOG_VALUE, find_marker_channels

N_LSI_COMPONENTS, TFIDF_SCALE, MAX_DEPTH_CORRELATION = 30, 1e4, 0.75  # Signac's and ArchR's
MAX_PEAK_QUANTILE = 0.995  # as in ArchR and SnapATAC2
FLOW_COFACTOR, MASS_COFACTOR = 150, 5
MAX_MASS_BACKGROUND = 10  # lower quartile of the magnitudes: a few ions, but dozens of photons
MIN_REFERENCE_PROTEINS = 50


def compute_lsi(adata: AnnData) -> list[str]:
    """Replace counts by log TF-IDF (Stuart et al. 2021), and store their singular vectors.

    The most frequent peaks are left out, because each would get a component of its own. So are the
    components that follow the depth.
    """
    from sklearn.utils.extmath import randomized_svd

    space, steps = read_profiles(adata, "obs"), []
    values = sparse.csr_array(space.X, dtype=np.float32, copy=True)
    if space.has_missing or values.data.min(initial=0) < 0 or min(values.shape) < 4:
        raise InputError(
            "modality='atac' requires at least 4 cells and 4 peaks, without negative or missing "
            "values."
        )
    values.eliminate_zeros()
    lengths = np.diff(values.indptr)
    if (values.data % 1 == 0).all():
        layer = find_free_layer(adata, "counts")
        adata.layers[layer] = adata.X
        frequencies = values.sum(axis=0, dtype=float) / adata.n_obs
        values.data *= np.repeat(TFIDF_SCALE / values.sum(axis=1, dtype=float), lengths)
        values.data = np.log1p(values.data / frequencies[values.indices], dtype=np.float32)
        adata.X = sparse.csr_matrix(values)
        steps.append(
            "The data are scATAC counts. They were transformed by TF-IDF; the values as given are "
            f"kept in layers[{layer!r}]."
        )
    cell_counts = np.bincount(values.indices, minlength=adata.n_vars)
    values = values[:, cell_counts <= np.quantile(cell_counts, MAX_PEAK_QUANTILE, method="higher")]
    n_components = min(N_LSI_COMPONENTS, min(values.shape) - 1)
    with limit_blas_threads():
        vectors, singular_values, _ = randomized_svd(values, n_components, random_state=0)
    scores, depth = vectors * singular_values, np.log1p(lengths)
    with np.errstate(invalid="ignore", divide="ignore"):
        follows_depth = np.abs(np.corrcoef(scores.T, depth)[-1, :-1]) > MAX_DEPTH_CORRELATION
    follows_depth[0] = True  # the values are not centred, so the first is their mean
    adata.obsm[LSI_KEY] = _normalize_rows(scores[:, ~follows_depth])
    return [
        *steps,
        f"The peaks were reduced to {n_components} LSI components, less {follows_depth.sum()} for "
        "sequencing depth, and each cell was scaled to unit length.",
    ]


def _normalize_rows(scores: NDArray) -> NDArray[np.float32]:
    norms = np.linalg.norm(scores, axis=1, keepdims=True)
    return np.ascontiguousarray(scores / np.where(norms > 0, norms, 1), dtype=np.float32)


def apply_arcsinh(adata: AnnData, cofactor: float | None) -> list[str]:
    """Move the channels that are not markers to `obs`, and transform linear intensities."""
    is_marker, steps = find_marker_channels(adata), []
    values = read_profiles(adata, "obs").to_dense("the arcsinh transformation")
    if not is_marker.all():
        for name, column in zip(adata.var_names[~is_marker], values[:, ~is_marker].T, strict=True):
            adata.obs[f"{name}_channel" if name in adata.obs else name] = column
        names = format_name_list(adata.var_names[~is_marker], 12)
        steps.append(f"The channels {names} are not markers, and were moved to obs.")
        adata._inplace_subset_var(is_marker)
        values = values[:, is_marker]
    if cofactor is None and np.nanmax(values) <= MAX_ARCSINH_VALUE:
        return steps
    if cofactor is None:
        is_mass = np.nanquantile(np.abs(values), 0.25) < MAX_MASS_BACKGROUND
        cofactor = MASS_COFACTOR if is_mass else FLOW_COFACTOR
    layer = _replace_values(adata, np.arcsinh(values / cofactor))
    return [
        *steps,
        f"The data are cytometry intensities. They were transformed by arcsinh(x / {cofactor:g}); "
        f"the values as given are kept in layers[{layer!r}].",
    ]


def normalize_intensities(adata: AnnData, *, impute: bool) -> list[str]:
    """Take log2 of label-free intensities, with zeros as missing, and equalise the loading.

    A sample's loading is its median log ratio to the most complete proteins. With `impute`, a
    missing value becomes its protein's mean, so that loading cannot pass for a subtype.
    """
    values = np.array(read_profiles(adata, "obs").to_dense("modality='proteomics'"), dtype=float)
    is_linear = np.nanmax(values) > MAX_LOG_VALUE
    if is_linear or np.nanmin(values) >= 0:  # among log ratios, zero is a value
        values[values <= 0] = np.nan
    logs = np.ma.masked_invalid(np.log2(values) if is_linear else values)
    counts = logs.count(axis=0)
    is_reference = counts >= np.sort(counts)[-min(MIN_REFERENCE_PROTEINS, len(counts))]
    ratios = logs[:, is_reference] - logs[:, is_reference].mean(axis=0)
    logs -= np.ma.filled(np.ma.median(ratios, axis=1), 0)[:, None]
    fill_values = np.ma.filled(logs.mean(axis=0), logs.min()) if impute else np.nan
    is_missing = np.ma.getmaskarray(logs)
    layer = _replace_values(adata, np.where(is_missing, fill_values, logs.data))
    steps = [
        "The data are proteomics intensities, in which zero is a missing value. They were "
        f"{'log2-transformed and ' * bool(is_linear)}normalised by each sample's median ratio; the "
        f"values as given are kept in layers[{layer!r}]."
    ]
    if impute and is_missing.any():
        steps.append(f"{is_missing.sum():,} missing values were set to their protein's mean.")
    return steps


def _replace_values(adata: AnnData, values: NDArray) -> str:
    """Set `X` to `values`, and return the name of the layer that keeps the previous `X`."""
    layer = find_free_layer(adata, "intensities")
    adata.layers[layer] = adata.X
    adata.X = values.astype(np.float32)
    return layer
