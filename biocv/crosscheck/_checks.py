"""Compute the same quantities in biocv and in R, and compare them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from biocv.core import Grouping, InputError, Space, check_count, format_name_list
from biocv.crosscheck._comparison import (
    ComparisonRow,
    build_comparison_table,
    build_unchecked_row,
    compare_saved_silhouette,
    compare_values,
    get_relative_tolerance,
)
from biocv.crosscheck._inputs import (
    CheckInput,
    GapCurves,
    GroupingPair,
    LabelledData,
    PartitionEnsemble,
    draw_subsample,
    get_max_r_sample_size,
)
from biocv.crosscheck._quantities import (
    Quantity,
    list_consensus_quantities,
    list_gap_statistic_quantities,
    list_internal_quantities,
    list_optional_quantities,
    list_reference_quantities,
)
from r_bridge.references import evaluate_calls

MAX_GROUPS = 200  # lp.transport holds its constraints in a dense matrix
N_GAP_CURVES = 50


class CheckBatch(NamedTuple):
    """The inputs, the quantities to compute on them, and a note for their rows."""

    inputs: CheckInput
    quantities: dict[str, Quantity]
    note: str = ""


def check_against_r(
    labels: Grouping,
    space: Space,
    *,
    reference: tuple[Grouping, Grouping] | None = None,
    ensemble: Sequence[Grouping] = (),
    gap: tuple[ArrayLike, ArrayLike] | None = None,
    saved: pd.DataFrame | None = None,
    quantities: str | Sequence[str] | None = None,
    max_objects: int | None = None,
    seed: int = 0,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Return the table of `tl.crosscheck`, which documents most of these parameters.

    `reference` is the clustering and the reference grouping, aligned on their shared observations.
    `ensemble` is all input partitions of the consensus. Unlabelled observations are excluded.
    """
    if max_objects is not None:
        check_count("max_objects", max_objects, 3)
    data = LabelledData(labels, space)
    if not labels.observed.all():
        data = data.take(np.flatnonzero(labels.observed))
    internal_quantities = list_internal_quantities(space)
    if quantities is not None:
        internal_quantities |= list_optional_quantities()
    batches = [CheckBatch(data, internal_quantities), _build_gap_statistic_batch(gap, seed)]
    if reference is not None:
        batches.append(_build_reference_batch(*reference))
    if ensemble:
        labelled = np.flatnonzero(np.all([partition.observed for partition in ensemble], axis=0))
        if len(labelled) == 0:
            raise InputError("No observation has a label in every column of `ensemble`.")
        batches.append(
            CheckBatch(
                PartitionEnsemble(list(ensemble)).take(labelled), list_consensus_quantities()
            )
        )
    names = _select_quantity_names(
        quantities, [name for batch in batches for name in batch.quantities]
    )

    saved_rows = {} if saved is None else compare_saved_silhouette(data, saved)
    rows: dict[str, ComparisonRow] = {}
    r_seconds = 0.0
    for batch in batches:
        for sized_batch in _split_by_sample_size(batch, names, max_objects, seed):
            batch_rows, seconds = _run_batch(sized_batch, timeout)
            rows |= batch_rows
            r_seconds += seconds
    table = build_comparison_table({name: rows[name] for name in names} | saved_rows)
    table.attrs = {"notes": [], "r_seconds": r_seconds}
    return table


def _build_gap_statistic_batch(gap: tuple[ArrayLike, ArrayLike] | None, seed: int) -> CheckBatch:
    if gap is None:
        # Rounded, so that some curves have ties, on which the rules can differ.
        draws = np.random.default_rng(seed).normal(size=(2, N_GAP_CURVES, 10)).round(1)
        curves = np.stack([(draws[0] + 0.5).cumsum(axis=1), np.abs(draws[1])], axis=-1)
        note = f"Five rules on {N_GAP_CURVES} random curves."
    elif len(gap) == 2 and np.ndim(gap[0]) == 1 and np.shape(gap[0]) == np.shape(gap[1]):
        curves, note = np.column_stack(gap).astype(float)[None], "Five rules on the given curve."
    else:
        raise InputError("`gap` must be (gaps, errors): two vectors with one entry for each k.")
    return CheckBatch(GapCurves(curves), list_gap_statistic_quantities(), note)


def _build_reference_batch(labels: Grouping, reference: Grouping) -> CheckBatch:
    note = ""
    if max(labels.n_groups, reference.n_groups) > MAX_GROUPS:
        note = f"Both sides took only the {MAX_GROUPS} largest groups."
    pair = GroupingPair(_take_largest_groups(labels), _take_largest_groups(reference))
    return CheckBatch(pair, list_reference_quantities(pair), note)


def _take_largest_groups(grouping: Grouping) -> Grouping:
    if grouping.n_groups <= MAX_GROUPS:
        return grouping
    return grouping.take_groups(np.argsort(-grouping.sizes, kind="stable")[:MAX_GROUPS])


def _select_quantity_names(
    requested: str | Sequence[str] | None, available: list[str]
) -> list[str]:
    if requested is None:
        return available
    names = [requested] if isinstance(requested, str) else list(requested)
    if unknown := [name for name in names if name not in available]:
        raise InputError(
            f"`quantities` contains {format_name_list(unknown)}; this input supports "
            f"{format_name_list(available, 40)}. reference= and ensemble= add more quantities."
        )
    return names


def _split_by_sample_size(
    batch: CheckBatch, names: list[str], max_objects: int | None, seed: int
) -> Iterator[CheckBatch]:
    """Group the quantities in `names` by the size of the subsample that they are checked on."""
    inputs = batch.inputs
    requested = {name: batch.quantities[name] for name in names if name in batch.quantities}
    if not requested:
        return
    if isinstance(inputs, GapCurves):
        yield batch
        return
    n_observations = inputs.labels.n_objects
    max_r_size = get_max_r_sample_size(inputs.space) if isinstance(inputs, LabelledData) else np.inf
    by_size: dict[int, dict[str, Quantity]] = defaultdict(dict)
    for name, quantity in requested.items():
        max_size = max_objects or min(quantity.max_observations, max_r_size)
        by_size[int(min(n_observations, max_size))][name] = quantity
    clusters = (
        inputs.labels.codes if inputs.labels.kind == "hard" else np.zeros(n_observations, np.int32)
    )
    for size, quantities in by_size.items():
        if size == n_observations:
            yield CheckBatch(inputs, quantities, batch.note)
        else:
            note = (
                f"Both sides used the same subsample, {size:,} of {n_observations:,} (rng={seed})."
            )
            yield CheckBatch(
                inputs.take(draw_subsample(clusters, size, seed)),
                quantities,
                f"{note} {batch.note}",
            )


def _run_batch(batch: CheckBatch, timeout: float | None) -> tuple[dict[str, ComparisonRow], float]:
    """Compute a batch in biocv and in one R call. Return its rows and R's time in seconds."""
    inputs = batch.inputs
    biocv_values = {
        name: quantity.biocv_function(inputs) for name, quantity in batch.quantities.items()
    }
    variables, distance = inputs.to_r_variables()
    relative_tolerance = get_relative_tolerance(
        inputs.space if isinstance(inputs, LabelledData) else None
    )
    variables |= {
        "claimed": biocv_values.get("silhouette_neighbors"),
        "tolerance": relative_tolerance,
    }
    calls = [quantity.r_call for quantity in batch.quantities.values()]
    r_results = evaluate_calls(calls, variables, distance=distance, timeout=timeout)
    rows = {}
    for (name, quantity), r_result in zip(batch.quantities.items(), r_results, strict=True):
        if r_result.error_message:
            row = build_unchecked_row(biocv_values[name], r_result.error_message)
        elif np.isnan(r_result.value).all():
            row = build_unchecked_row(
                biocv_values[name], "R leaves it undefined (NaN) for this input"
            )
        else:
            row = compare_values(
                biocv_values[name], r_result.value, quantity.kind, relative_tolerance
            )
        call = str(quantity.r_call)
        uses_distances = re.search(r"\bd\b(?!\.)", call)
        rows[name] = row | {
            "n_objects": None if isinstance(inputs, GapCurves) else inputs.labels.n_objects,
            "call": f"d <- {distance}; {call}" if uses_distances else call,
            "versions": r_result.versions,
            "note": f"{row['note']} {batch.note}".strip(),
        }
    return rows, sum(r_result.seconds for r_result in r_results)
