"""Significance tests for the boundary between two clusters."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from biocv.anndata_io import (
    Covariates,
    Mask,
    Metric,
    SpaceOptions,
    Use,
    check_output_names,
    find_cluster_indices,
    read_boundary_test_data,
    read_expression,
    read_labels,
    resolve_axis,
    resolve_grading_settings,
    write_result,
)
from biocv.core import InputError, Seed, accept_whole_floats, as_seed, format_name_list
from biocv.markers import find_boundary_markers
from biocv.results import Boundary
from biocv.significance import grade_cluster_pair


@accept_whole_floats
def boundary(
    adata: AnnData,
    key: str,
    a: Hashable | Sequence[Hashable],
    b: Hashable | Sequence[Hashable],
    *,
    axis: str | None = None,
    alpha: float | None = None,
    markers: bool = True,
    use: Use = None,
    metric: Metric = None,
    neighbors_key: str | None = None,
    mask: Mask = None,
    covariates: Covariates = None,
    out: str | None = "biocv_boundary",
    rng: Seed = 0,
) -> Boundary:
    """Test whether two clusters differ, with the boundary tests of :func:`validate`.

    The other parameters are those of :func:`validate`. The space, `mask`, `covariates` and `alpha`
    default to those of the latest stored validation of `key`.

    Parameters
    ----------
    key
        Column of cluster labels.
    a, b
        One label each, or a list of labels to treat as one cluster.
    markers
        Test for differentially expressed genes, in `raw` or else `X`. Applies only to cells and
        samples.
    rng
        Random seed for the split of the genes in the marker test. The grade is deterministic.

    Returns
    -------
    Boundary
        The `grade`, its p-values `p_gap` and `p_difference`, the `separation` of the two sides,
        their `markers`, and a summary `sentence`. It is stored in `uns[out]`.

    Examples
    --------
    >>> import biocv as bcv
    >>> bcv.tl.boundary(bcv.datasets.spellman(), "phase", "G1", ["G2/M", "M/G1"]).grade
    'gradient'
    """
    axis, seed = resolve_axis(adata, axis, [key]), as_seed(rng)
    check_output_names(adata, out, axis)
    space_options = SpaceOptions(use, metric, neighbors_key)
    column = getattr(adata, axis)[key]
    settings = resolve_grading_settings(adata, axis, [key], mask, covariates, alpha)
    if mask is None and settings.mask is not None:  # it applies only if it has both sides
        codes, labels = read_labels(adata, axis, key)
        indices = [index for side in (a, b) for index in find_cluster_indices(labels, side, column)]
        mask = settings.mask if np.isin(indices, codes[np.asarray(settings.mask)]).all() else None
    selected, test_data = read_boundary_test_data(
        adata, axis, key, settings.alpha, space_options, mask, settings.covariates
    )
    codes, labels = read_labels(adata, axis, key, selected.rows)
    indices_a, indices_b = (
        find_cluster_indices(labels, a, column),
        find_cluster_indices(labels, b, column),
    )
    if overlap := set(indices_a) & set(indices_b):
        raise InputError(
            f"{format_name_list(labels[sorted(overlap)])} is in both `a` and `b`; expected "
            "disjoint labels."
        )
    sides = [" + ".join(labels[indices_a]), " + ".join(labels[indices_b])]
    expression = read_expression(adata) if markers and axis == "obs" else None

    pair = grade_cluster_pair(test_data, codes, labels, indices_a, indices_b)
    marker_table = find_boundary_markers(
        None if pair.grade == "untested" else expression,
        selected.rows,
        pair.members,
        sides,
        test_data.points.log_depth,
        test_data.alpha,
        seed,
    )

    limiting_noun = "samples" if test_data.lacks_samples else selected.noun
    positions = pair.projection.first_scores, pair.projection.second_scores
    side = np.repeat(np.array(sides, dtype=object), list(map(len, positions)))
    result = Boundary(
        axis=axis,
        params={
            **selected.params,
            "alpha": settings.alpha,
            "test": test_data.test,
            "too_few": limiting_noun,
            "rng": seed,
        },
        notes=selected.notes,
        key=key,
        a=sides[0],
        b=sides[1],
        sizes=[len(members) for members in pair.members],
        grade=pair.grade,
        p_gap=pair.p_gap,
        p_difference=pair.p_difference,
        separation=pair.separation,
        markers=marker_table,
        positions=pd.DataFrame({"side": side, "position": np.concatenate(positions)}),
    )
    return write_result(adata, result, out, rows=selected.rows, inputs=[key], call=[key, *sides])
