"""Find failed samples and repeated measures in bulk data."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from biocv.anndata_io._axes import MAX_BULK_SAMPLES, MIN_COUNT_GENES
from biocv.anndata_io._readers._expression import read_expression, read_feature_sources
from biocv.anndata_io._readers._spaces import SelectedData
from biocv.cluster import Observations
from biocv.core import Codes, format_name_list, get_strided_slice
from biocv.diagnostics import Covariate, Diagnosis, SampleCorrelations
from biocv.significance import FeatureSources

MAX_CORRELATED_GENES = 10_000
MAX_DESCRIBED_OUTLIERS = 3


def find_outlier_samples(adata: AnnData, selected: SelectedData) -> dict[int, Diagnosis]:
    """Return the diagnosis of each bulk sample that resembles no other, by index in `selected`."""
    correlations = _correlate_samples(adata, selected)
    return {} if correlations is None else correlations.find_outliers()


def format_outlier_caution(
    selected: SelectedData, outliers: dict[int, Diagnosis], *, is_excluded: bool
) -> str:
    """Name the `outliers`, with the evidence if they are few, and the advice."""
    names, diagnoses = selected.names[list(outliers)], list(outliers.values())
    action = " and gets no cluster" if is_excluded else ""
    if len(names) > MAX_DESCRIBED_OUTLIERS:
        listed = format_name_list(names, len(names))
        findings = [f"Each of {listed} is an outlier sample, which resembles no other{action}."]
    else:
        findings = [
            f"{name} is an outlier sample{action}. {diagnosis.evidence}"
            for name, diagnosis in zip(names, diagnoses, strict=True)
        ]
    return " ".join([*findings, diagnoses[0].advice])


def read_sources_with_replicates(
    adata: AnnData, selected: SelectedData, covariates: list[Covariate]
) -> FeatureSources | None:
    """Return `read_feature_sources`, with the replicate groups of bulk samples."""
    sources = read_feature_sources(adata, selected)
    correlations = _correlate_samples(adata, selected)
    if sources is None or correlations is None:
        return sources
    donors = next((column.encoded[0] for column in covariates if column.kind == "donor"), None)
    return replace(sources, replicate_groups=correlations.find_replicate_groups(donors))


def widen_graph(observations: Observations, replicate_groups: Codes) -> Observations:
    """Multiply the neighbour count by the typical number of samples per subject.

    Repeats fill each other's neighbourhoods, which would split the subtypes into small clusters.
    """
    n_repeats = round(len(replicate_groups) / (replicate_groups.max() + 1))
    if n_repeats < 2 or observations.graph_only:
        return observations
    n_neighbors = min(observations.n_neighbors * n_repeats, len(observations) // 2)
    return Observations(observations.space, None, max(n_neighbors, observations.n_neighbors))


def _correlate_samples(adata: AnnData, selected: SelectedData) -> SampleCorrelations | None:
    if selected.noun != "samples" or len(selected.rows) > MAX_BULK_SAMPLES:
        return None
    adata, selected = selected.resolve_source(adata)
    expression = read_expression(adata)
    # A missing value would be read as 0, which lowers the correlations of its sample.
    if expression is None or len(expression.genes) < MIN_COUNT_GENES or selected.space.has_missing:
        return None
    expression = expression.take(selected.rows)
    columns = get_strided_slice(len(expression.genes), MAX_CORRELATED_GENES)
    blocks = (expression.read_log_rows(rows)[:, columns] for rows in expression.iter_row_indices())
    return SampleCorrelations.from_values(
        np.vstack([block if isinstance(block, np.ndarray) else block.toarray() for block in blocks])
    )
