"""Read design and technical covariates, and the boundary test data that depend on them."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from biocv.anndata_io._axes import (
    MIN_COUNT_GENES,
    Mask,
    as_key_list,
    get_labelled_mask,
    resolve_axis,
)
from biocv.anndata_io._readers._bulk_samples import read_sources_with_replicates
from biocv.anndata_io._readers._expression import (
    TARGET_SUM_KEY,
    read_counts,
    read_expression,
    read_gene_profiles,
)
from biocv.anndata_io._readers._provenance import Covariates, resolve_space_options
from biocv.anndata_io._readers._spaces import (
    DEFAULT_SPACE_OPTIONS,
    SelectedData,
    SpaceOptions,
    select_data,
)
from biocv.core import (
    ExpressionMatrix,
    InputError,
    encode_labels,
    relabel_by_first_appearance,
    select_evenly_spaced,
)
from biocv.diagnostics import (
    BATCH_KINDS,
    DESIGN_KINDS,
    TECHNICAL_KINDS,
    Covariate,
    encode_doublet_calls,
    get_batch_codes,
    get_depth_covariate,
    parse_covariates,
)
from biocv.results import BARCODE_PATTERN, BARCODE_TAG_COLUMN
from biocv.significance import BoundaryTestData

# Column names of scanpy, Seurat, scater, CELLxGENE and the doublet callers, in lower case and
# without punctuation, as regular expressions. A design column may also end in "id" or "name".
STANDARD_COLUMN_NAMES = {
    "batch": "batch sample origident dataset study library lane plate replicate",
    "donor": "donor patient individual ind subject participant mouse animal",
    "condition": "condition treatment stim disease genotype timepoint",
    "depth": "totalcounts ncounts ncountrna numi ngenesbycounts ngenes nfeaturerna",
    "mito": "pctcountsmt percentmito percentmt pctcountsmito mtfrac subsetsmitopercent",
    "doublet": (  # calls, then scores. DoubletFinder appends its parameters to both names.
        r"predicteddoublets? scdblfinderclass dfclassifications?\d* isdoublet "
        r"doubletscores? scrubletscore scdblfinderscore pann\d*"
    ),
    "phase": "phase cellcyclephase ccphase g2mscore",
}
MIN_MEAN_LEVEL_SIZE = 4  # a column with fewer observations per level is an identifier
N_BASELINE_ROWS = 1000  # rows that determine each gene's lowest value
MAX_DETECTED_GENE_FRACTION = 0.9  # above it, the detected gene count does not reflect depth


def find_covariates(
    adata: AnnData, selected: SelectedData, requested: Covariates
) -> dict[str, pd.DataFrame]:
    """Read the `requested` columns of each covariate kind, or detect them by name if it is None."""
    frame = getattr(adata, selected.axis)
    if requested is not None:
        keys = {kind: as_key_list(names) for kind, names in requested.items()}
        if selected.axis == "var":  # `find_sample_covariates` reads the columns of obs
            keys = {
                kind: gene_columns
                for kind, names in keys.items()
                if (gene_columns := [name for name in names if not _is_sample_column(adata, name)])
            }
        resolve_axis(adata, selected.axis, [name for names in keys.values() for name in names])
        return {kind: frame[names].iloc[selected.rows] for kind, names in keys.items()}
    if selected.axis != "obs":
        return {}
    covariates: dict[str, pd.DataFrame] = {}
    seen_groupings: list[bytes] = []
    for kind in STANDARD_COLUMN_NAMES:
        columns = [frame[name].iloc[selected.rows] for name in _find_standard_columns(frame, kind)]
        if kind == "doublet":
            columns = [encode_doublet_calls(column) for column in columns]
        if kind in TECHNICAL_KINDS:
            columns = [column for column in columns if column.dtype.kind in "biuf"]
        if kind in DESIGN_KINDS:
            is_subject = kind == "donor" and selected.noun == "samples"  # any repeat matters
            columns = [
                column
                for column in columns
                if _register_grouping(column, seen_groupings, is_subject=is_subject)
            ]
        elif kind != "doublet":
            columns = columns[:1]
        if columns:
            covariates[kind] = pd.concat(columns, axis=1)
    if not set(BATCH_KINDS).intersection(covariates):
        covariates |= _infer_batch_from_barcodes(selected.names)
    if "depth" not in covariates and selected.noun != "samples":
        covariates |= _estimate_depth(adata, selected)
    return covariates


def find_sample_covariates(adata: AnnData, requested: Covariates) -> list[Covariate]:
    """For clusters of genes, read the design columns of obs, or detect batches and conditions."""
    if requested is None:
        seen_groupings: list[bytes] = []
        keys = {
            kind: [
                name
                for name in _find_standard_columns(adata.obs, kind)
                if _register_grouping(adata.obs[name], seen_groupings)
            ]
            for kind in ("batch", "condition")
        }
    else:
        keys = {
            kind: [name for name in as_key_list(names) if _is_sample_column(adata, name)]
            for kind, names in requested.items()
        }
    for kind, names in keys.items():
        if names and kind not in DESIGN_KINDS:
            raise InputError(
                f"`covariates[{kind!r}]` names the column {names[0]!r} of obs; with axis='var', "
                f"expected such columns only for {', '.join(DESIGN_KINDS)}."
            )
    return parse_covariates({kind: adata.obs[names] for kind, names in keys.items()}, adata.n_obs)


def _is_sample_column(adata: AnnData, name: str) -> bool:
    return name in adata.obs and name not in adata.var


def _find_standard_columns(frame: pd.DataFrame, kind: str) -> list[str]:
    normalised_names = {name: re.sub("[^a-z0-9]", "", str(name).lower()) for name in frame}
    suffixes = ("", "id", "name") if kind in DESIGN_KINDS else ("",)
    standard_names = [
        stem + suffix for stem in STANDARD_COLUMN_NAMES[kind].split() for suffix in suffixes
    ]
    return [
        name
        for pattern in standard_names
        for name in frame
        if re.fullmatch(pattern, normalised_names[name])
    ]


def _register_grouping(
    column: pd.Series, seen_groupings: list[bytes], *, is_subject: bool = False
) -> bool:
    """Append the grouping of `column` to `seen_groupings`; return whether it is new and usable."""
    codes, levels = encode_labels(column)
    grouping = relabel_by_first_appearance(codes).tobytes()
    max_levels = column.count() - 1 if is_subject else len(column) / MIN_MEAN_LEVEL_SIZE
    is_new = 2 <= len(levels) <= max_levels and grouping not in seen_groupings
    seen_groupings.append(grouping)
    return bool(is_new)


def _infer_batch_from_barcodes(names: pd.Index) -> dict[str, pd.DataFrame]:
    """Infer batches from barcode affixes, where Cell Ranger, Seurat and anndata put the sample."""
    if not all(BARCODE_PATTERN.search(str(name)) for name in names[:100]):
        return {}
    samples = pd.Series(
        [BARCODE_PATTERN.sub("…", str(name)) for name in names], names, name=BARCODE_TAG_COLUMN
    )
    return {"batch": samples.to_frame()} if _register_grouping(samples, []) else {}


def _estimate_depth(adata: AnnData, selected: SelectedData) -> dict[str, pd.DataFrame]:
    """Estimate sequencing depth: total counts, else the number of detected genes."""
    adata, selected = selected.resolve_source(adata)
    expression = read_expression(adata)
    if adata.n_vars < MIN_COUNT_GENES or expression is None:
        return {}
    counts = adata.layers.get("counts")
    if counts is None and TARGET_SUM_KEY in adata.uns and (unlogged := read_counts(adata)):
        counts = unlogged.values  # `pp.prepare` left them in `X`
    if counts is not None:
        totals = ExpressionMatrix(counts, adata.var_names, selected.rows).compute_totals()
        return {"depth": pd.DataFrame({"layers.counts": totals}, selected.names)}
    expression = expression.take(selected.rows)
    probe = expression.read_rows(select_evenly_spaced(len(expression), N_BASELINE_ROWS))
    baseline = 0 if sparse.issparse(probe) else probe.min(axis=0)  # scaling shifts the zeros
    if (probe > baseline).mean() > MAX_DETECTED_GENE_FRACTION:
        return {}
    n_detected = [
        (expression.read_rows(rows) > baseline).sum(axis=1)
        for rows in expression.iter_row_indices()
    ]
    return {"depth": pd.DataFrame({"genes seen": np.concatenate(n_detected)}, selected.names)}


def read_boundary_test_data(
    adata: AnnData,
    axis: str,
    key: str,
    alpha: float,
    space_options: SpaceOptions = DEFAULT_SPACE_OPTIONS,
    mask: Mask = None,
    covariates: Covariates = None,
) -> tuple[SelectedData, BoundaryTestData]:
    """Select the labelled observations, by default in the space where `key` was clustered."""
    space_options = resolve_space_options(adata, axis, [key], space_options)
    selected = select_data(adata, axis, space_options, get_labelled_mask(adata, axis, key, mask))
    columns = parse_covariates(find_covariates(adata, selected, covariates), len(selected.rows))
    return selected, BoundaryTestData.from_space(
        selected.space,
        alpha,
        get_depth_covariate(columns),
        read_gene_profiles(adata, selected),
        read_sources_with_replicates(adata, selected, columns),
        get_batch_codes(columns),
    )
