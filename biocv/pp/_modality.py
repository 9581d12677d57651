"""Infer the kind of measurement from a matrix's values and the names of its features."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from biocv.anndata_io import (
    MAX_FEATURES_WITHOUT_PCA,
    MIN_COUNT_GENES,
    get_expression_values,
)
from biocv.core import (
    ExpressionMatrix,
    InputError,
    are_values_unlogged,
    check_choice,
    select_evenly_spaced,
)
from biocv.io import MODALITY_KEY

MODALITIES = ("rna", "atac", "cytometry", "proteomics")
N_PROBE_ROWS, N_PROBE_VALUES = 200, 200_000  # whichever is more
MAX_LOG_VALUE, MAX_ARCSINH_VALUE = 100, 25
PEAK_NAME = r"(?i)(?:.*chr)?[\w.]+[:_-]\d{3,}[_-]\d{3,}|peak[_-]?\d+"
NON_MARKER_CHANNEL = re.compile(
    r"(time|fsc|ssc|event.?(length|num)|cell.?length|center|offset|width|residual)(?![a-z]{2})",
    re.IGNORECASE,
)
# A cell has two copies of a peak, but hundreds of molecules of its most abundant genes.
MIN_PEAK_COUNT, MIN_PEAK_ZERO_FRACTION, MAX_PEAK_READS = 10_000, 0.9, 10
# Intensities stop far above zero, at a detection limit. Counts and TPM run down to zero, and
# normalised counts of shallow cells repeat the value of one molecule.
MIN_DETECTION_LIMIT, MIN_INTEGER_DETECTION_LIMIT, MIN_LOG_DETECTION_LIMIT = 100, 10_000, 8
MIN_AMBIGUOUS_DETECTION_LIMIT, MAX_TIED_FRACTION = 10, 0.02
MIN_TAIL_RATIO = 2.5  # of a linear channel's upper tail to its lower tail


@dataclass(frozen=True, eq=False)
class Probe:
    """Evenly spaced rows of a matrix, with NaN kept and without explicit zeros."""

    rows: sparse.csr_array

    @classmethod
    def from_adata(cls, adata: AnnData) -> Probe:
        """Read the rows from `X` or the layer that stands in for it."""
        matrix = ExpressionMatrix(get_expression_values(adata), adata.var_names)
        row_count = max(N_PROBE_ROWS, N_PROBE_VALUES // adata.n_vars)
        rows = sparse.csr_array(
            matrix.reader.read_rows(select_evenly_spaced(adata.n_obs, row_count))
        )
        rows.eliminate_zeros()
        return cls(rows)

    @cached_property
    def values(self) -> NDArray:
        """The finite values other than zero."""
        return self.rows.data[np.isfinite(self.rows.data)]

    @property
    def zero_fraction(self) -> float:
        """The fraction of entries that are zero."""
        return float(1 - self.rows.nnz / np.prod(self.rows.shape))

    @property
    def has_missing(self) -> bool:
        """Whether an entry is NaN."""
        return len(self.values) < self.rows.nnz

    @property
    def is_counts(self) -> bool:
        """Whether `values` are positive integers."""
        return bool(((self.values > 0) & (self.values % 1 == 0)).all())

    @property
    def is_unlogged(self) -> bool:
        """Whether the values are counts, or too large to be logarithms."""
        low, high = self.values.min(initial=0), self.values.max(initial=0)
        return (self.is_counts and high > 1) or are_values_unlogged(low, high, self.zero_fraction)

    @property
    def tied_fraction(self) -> float:
        """The fraction of `values` that repeat the smallest one of their row."""
        rows = [row for row in np.split(self.rows.data, self.rows.indptr[1:-1]) if len(row)]
        return sum((row == np.fmin.reduce(row)).sum() - 1 for row in rows) / len(self.values)

    @property
    def has_long_upper_tails(self) -> bool:
        """Whether the values are large, and most columns skewed, as on a linear scale."""
        values = np.nan_to_num(self.rows.toarray())
        low, median, high = np.quantile(values, [0.005, 0.5, 0.995], axis=0)
        is_skewed = high - median > MIN_TAIL_RATIO * (median - low)
        return bool(np.median(high) > MAX_LOG_VALUE and is_skewed.mean() > 0.5)


def resolve_modality(adata: AnnData, axis: str, modality: str | None, probe: Probe) -> str | None:
    """Return `modality`, else the recorded one, else the one that the data shows, else None.

    None means that nothing sets the data apart from expression values.
    """
    check_choice("modality", modality, (None, *MODALITIES))
    recorded = str(adata.uns.get(MODALITY_KEY))
    if modality is not None or recorded in MODALITIES:
        return modality or recorded
    if len(probe.values) == 0:
        return None
    if {"channel", "marker"} <= set(adata.var):  # as readfcs and pytometry write them
        return "cytometry"
    if axis == "obs" and _has_peaks(adata, probe):
        return "atac"
    if adata.n_vars < MIN_COUNT_GENES and not probe.is_counts and probe.has_long_upper_tails:
        if probe.values.min() < 0:
            return "cytometry" if axis == "obs" else None
        if adata.n_vars <= MAX_FEATURES_WITHOUT_PCA and axis == "obs":
            raise _make_ambiguity_error(
                f"has {adata.n_vars} features on a linear scale, up to {probe.values.max():,.0f}",
                ("cytometry", "proteomics", "rna"),
            )
        return "rna"
    return "proteomics" if adata.n_vars >= MIN_COUNT_GENES and _has_detection_limit(probe) else None


def _has_peaks(adata: AnnData, probe: Probe) -> bool:
    """Detect single-cell peaks or bins by their names or, if they are only numbered, by values."""
    names = adata.var_names[select_evenly_spaced(adata.n_vars, N_PROBE_ROWS)].astype(str)
    if probe.zero_fraction < 0.5 or probe.values.min() < 0 or adata.n_vars < MIN_COUNT_GENES:
        return False
    peak_fraction = np.mean(names.str.fullmatch(PEAK_NAME))
    if 0.5 < peak_fraction < 0.95:
        raise InputError(
            "`X` has both peaks and other features, which need different preprocessing. Subset "
            "`adata` to the genes or to the peaks."
        )
    if peak_fraction > 0.5:
        return True
    if adata.n_vars < MIN_PEAK_COUNT or not (names.str.isdigit().all() and probe.is_counts):
        return False
    has_read_pairs = np.sum(probe.values == 2) > np.sum(probe.values == 1)
    is_bounded = probe.values.max() <= MAX_PEAK_READS
    return probe.zero_fraction > MIN_PEAK_ZERO_FRACTION and bool(is_bounded or has_read_pairs)


def _has_detection_limit(probe: Probe) -> bool:
    """Detect intensities in which zero or NaN stands for a value that was not measured."""
    if probe.values.min() < 0 or not (probe.zero_fraction > 0 or probe.has_missing):
        return False
    limit = np.quantile(probe.values, 0.01)
    if limit <= MIN_LOG_DETECTION_LIMIT or probe.tied_fraction > MAX_TIED_FRACTION:
        return False
    if probe.is_counts:
        return bool(limit > MIN_INTEGER_DETECTION_LIMIT)
    if probe.values.max() <= MAX_LOG_VALUE:
        return probe.zero_fraction > 0
    if MIN_AMBIGUOUS_DETECTION_LIMIT < limit <= MIN_DETECTION_LIMIT and probe.zero_fraction > 0.01:
        raise _make_ambiguity_error(
            f"has zeros, but few other values below {limit:.0f}, so a zero may be a missing value",
            ("proteomics", "rna"),
        )
    return bool(limit > MIN_DETECTION_LIMIT)


def _make_ambiguity_error(finding: str, choices: tuple[str, ...]) -> InputError:
    return InputError(
        f"`X` {finding}. The right preprocessing depends on what was measured: call pp.prepare "
        f"with modality={' or '.join(map(repr, choices))} (--modality in the shell), or pass "
        "use='X' (--use X) to evaluate the values as they are."
    )


def find_marker_channels(adata: AnnData) -> NDArray[np.bool_]:
    """Mark the channels other than time, light scatter and the shape of the pulse."""
    names: Any = adata.var.get("channel", adata.var_names)
    is_marker = np.array([not NON_MARKER_CHANNEL.match(str(name)) for name in names])
    return is_marker if is_marker.any() else ~is_marker


def needs_transform(adata: AnnData, modality: str | None, probe: Probe) -> bool:
    """Return whether distances between the values of `modality` would be misleading as they are."""
    high = probe.values.max(initial=0)
    if modality == "cytometry":
        return bool(high > MAX_ARCSINH_VALUE or not find_marker_channels(adata).all())
    if modality == "proteomics":
        has_missing_zeros = probe.zero_fraction > 0 and probe.values.min(initial=0) >= 0
        return bool(high > MAX_LOG_VALUE or has_missing_zeros or probe.has_missing)
    return modality == "atac" or (adata.n_vars >= MIN_COUNT_GENES and probe.is_unlogged)
