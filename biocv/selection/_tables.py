"""Build the long-format tables of candidates, clusters, boundaries and observations."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd

from biocv.core import (
    MAX_CLUSTERS,
    Codes,
    Partitions,
    Space,
    as_categorical,
    compute_cluster_sizes,
    compute_contingency_table,
    get_value_per_cluster,
    relabel_by_size,
    remap_codes,
)
from biocv.diagnostics import Covariate, compute_batch_columns
from biocv.hierarchy import get_default_cause
from biocv.metrics import compute_silhouettes, compute_stratified_silhouette, prepare_index_inputs
from biocv.selection._candidates import Sweep
from biocv.significance import (
    GRADES,
    GRADIENT,
    MIN_TESTABLE_SIZE,
    UNSUPPORTED,
    BoundaryGrades,
    SampledPoints,
)
from biocv.stability import MAX_DISSOLVED_JACCARD, Stability

TRUST_DTYPES = {
    **dict.fromkeys(["candidate", "cluster", "population", "grade", "weakest_with"], object),
    "supported": bool,
    "trusted": bool,
    "merges_into": object,
    "cause": object,
}
BOUNDARY_DTYPES = {
    "cluster": object,
    "other": object,
    "grade": object,
    "p_gap": float,
    "p_difference": float,
    "separation": float,
    "reproducibility": float,
    "supported": bool,
}


def build_cluster_table(sweep_result: Sweep) -> pd.DataFrame:
    """List the clusters of every candidate, with their sizes and silhouettes."""
    tables, partitions = [], sweep_result.partitions
    weights = 1 / sweep_result.scores.sample.inclusion_probabilities
    for j, name in enumerate(partitions.names):
        if len(partitions.groups[j]) > MAX_CLUSTERS:
            continue
        table = pd.DataFrame({"candidate": name, "cluster": partitions.groups[j].astype(str)})
        if sweep_result.scores.silhouettes:
            widths = sweep_result.scores.silhouettes[j].by_cluster(weights)
            table = table.join(widths.reset_index(drop=True))
            table["neighbor"] = table["neighbor"].map(str, na_action="ignore")
        tables.append(table.assign(size=compute_cluster_sizes(partitions.codes[j])))
    columns = ["candidate", "cluster", "size", "silhouette", "negative", "neighbor"]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=columns)


def build_tree_table(sweep_result: Sweep) -> pd.DataFrame:
    """Count the observations shared by the clusters of each candidate and the next finer one."""
    order = np.argsort(sweep_result.table["n_clusters"].to_numpy(), kind="stable")
    if "resolution" in sweep_result.table:  # order by resolution, even if k is not monotonic
        resolutions = sweep_result.table["resolution"].to_numpy(float)[order]
        slots = np.flatnonzero(~np.isnan(resolutions))
        order[slots] = order[slots[np.argsort(resolutions[slots], kind="stable")]]
    listed_indices = [j for j in order if len(sweep_result.partitions.groups[j]) <= MAX_CLUSTERS]
    return build_overlap_table(sweep_result.partitions, pairwise(listed_indices))


def build_overlap_table(
    partitions: Partitions, index_pairs: Iterable[tuple[int, int]]
) -> pd.DataFrame:
    """Count the observations shared by each two clusters, for the partitions in `index_pairs`."""
    flows = []
    for a, b in index_pairs:
        counts = compute_contingency_table(partitions.codes[a], partitions.codes[b])
        rows, columns = np.nonzero(counts)
        endpoints = (
            partitions.groups[a].astype(str)[rows],
            partitions.groups[b].astype(str)[columns],
        )
        edges = zip(*endpoints, counts[rows, columns], strict=True)
        flows += [
            (partitions.names[a], source, partitions.names[b], target, count)
            for source, target, count in edges
        ]
    return pd.DataFrame(
        flows, columns=["candidate", "cluster", "next_candidate", "next_cluster", "count"]
    )


def build_observation_table(sweep_result: Sweep, candidate_index: int) -> pd.DataFrame:
    """List the observations of one candidate. The silhouette is NaN outside the sample."""
    codes, groups = (
        sweep_result.partitions.codes[candidate_index],
        sweep_result.partitions.groups[candidate_index],
    )
    width, neighbor = np.full(len(codes), np.nan), np.full(len(codes), -1)
    if sweep_result.scores.silhouettes:
        rows, result = (
            sweep_result.scores.sample.rows,
            sweep_result.scores.silhouettes[candidate_index],
        )
        width[rows], neighbor[rows] = result.width, result.neighbor
    labels = {
        "cluster": as_categorical(codes, groups),
        "neighbor": as_categorical(neighbor, groups),
    }
    return pd.DataFrame(labels | {"silhouette": width})


def compute_silhouette_differences(sweep_result: Sweep, best_index: int) -> dict[str, np.ndarray]:
    """Return the 95% confidence interval of each sampled silhouette minus the best candidate's."""
    if "silhouette_low" not in sweep_result.table:
        return {}
    widths, sample = (
        [silhouette.width for silhouette in sweep_result.scores.silhouettes],
        sweep_result.scores.sample,
    )
    means, margins = np.array(
        [sample.estimate_mean(width - widths[best_index]) for width in widths]
    ).T
    return {
        "silhouette_difference_low": means - margins,
        "silhouette_difference_high": means + margins,
    }


def get_population_codes(codes: Codes, grades: BoundaryGrades | None) -> Codes:
    """Return the population of each observation, numbered by descending size."""
    if grades is None:
        return np.minimum(codes, 0)
    return relabel_by_size(remap_codes(codes, np.where(grades.noise_mask, -1, grades.populations)))


def build_trust_table(
    candidate: str,
    codes: Codes,
    grades: BoundaryGrades | None,
    stability: Stability,
    batch_columns: list[Covariate],
) -> pd.DataFrame:
    """List each cluster's grade and weakest boundary, and whether it is supported and trusted."""
    rows, labels = [], [str(label) for label in stability.groups]
    if grades is not None:
        populations = get_value_per_cluster(codes, get_population_codes(codes, grades))
        for cluster, recovery in enumerate(stability.mean_recovery):
            grade, other = grades.get_weakest_boundary(cluster)
            neighbor_label = None if other is None else labels[other]
            groups = grades.homogeneous_groups
            is_merged = (
                grade == UNSUPPORTED and other is not None and groups[other] == groups[cluster]
            )
            if grades.uses_module_test and recovery > MAX_DISSOLVED_JACCARD:
                recovery = 1  # modules exchange peripheral genes; only one that dissolves fails
            cause = get_default_cause(grade, recovery)
            rows.append(
                {
                    "candidate": candidate,
                    "cluster": labels[cluster],
                    "population": None if grades.noise_mask[cluster] else str(populations[cluster]),
                    "grade": GRADES[grade],
                    "weakest_with": neighbor_label,
                    "supported": grade >= GRADIENT,
                    "trusted": cause is None,
                    "merges_into": neighbor_label if is_merged else None,
                    "cause": cause,
                }
            )
    table = pd.DataFrame(rows, columns=list(TRUST_DTYPES), dtype=object).astype(TRUST_DTYPES)
    if batch_columns:
        columns = compute_batch_columns(codes, batch_columns)
        # `rows` is empty if the candidate was not tested.
        design = {name: values[: len(rows)] for name, values in columns.items()}
        table = table.assign(
            **design,
            trusted=table["trusted"] & ~design["confounded"],
            cause=table["cause"].mask(design["confounded"], "batch"),
        )
    return table


def build_boundary_table(
    points: SampledPoints, codes: Codes, grades: BoundaryGrades | None, stability: Stability
) -> pd.DataFrame:
    """List the tested boundaries, which join all clusters, from the weakest up."""
    rows = []
    if grades is not None:
        members = points.get_cluster_members(codes)
        for a, b in sorted(
            grades.pairs, key=lambda pair: (grades.pairs[pair].grade, grades.distance[pair])
        ):
            pair = grades.pairs[a, b]
            is_testable = grades.sizes[[a, b]].min() >= MIN_TESTABLE_SIZE
            separation = (
                points.project_pair(members[a], members[b]).separation if is_testable else np.nan
            )
            rows.append(
                (
                    str(stability.groups[a]),
                    str(stability.groups[b]),
                    GRADES[pair.grade],
                    *pair.p_values,
                    separation,
                    1 - stability.confusion[a, b],
                    pair.grade >= GRADIENT,
                )
            )
    return pd.DataFrame(rows, columns=list(BOUNDARY_DTYPES)).astype(BOUNDARY_DTYPES)


def build_null_table(grades: BoundaryGrades | None, groups: pd.Index) -> pd.DataFrame:
    """List each split-half statistic, the logit of a squared correlation, beside its null."""
    rows = {
        f"{groups[a]} against {groups[b]}": (result.observed, result.expected, result.sd)
        for (a, b), pair in sorted(() if grades is None else grades.pairs.items())
        if not np.isnan((result := pair.difference).observed)
    }
    index = pd.Index(list(rows), dtype=object, name="statistic")
    table = pd.DataFrame(list(rows.values()), index, ["observed", "expected", "sd"], dtype=float)
    return table.assign(z=(table["observed"] - table["expected"]) / table["sd"])


def build_silhouette_tables(
    space: Space, columns: Partitions, n_jobs: int | None
) -> dict[str, pd.DataFrame]:
    """Return the tables of a `SilhouetteResult`: by observation, by cluster and by group.

    A second partition in `columns` defines groups within which the silhouette is computed.
    """
    codes, labels = columns.codes[0], columns.groups[0].astype(str)
    prepare_index_inputs(space, as_categorical(codes)).require_clusters(
        f"The silhouette of {columns.names[0]!r}"
    )
    has_groups = len(columns.names) > 1
    if has_groups:
        widths = compute_stratified_silhouette(space, codes, labels, columns.codes[1], n_jobs)
    else:
        (widths,) = compute_silhouettes(space, codes[None], [labels], n_jobs=n_jobs)
    observation_table = (
        widths.to_frame().rename(columns={"width": "silhouette"}).set_axis(columns.objects)
    )
    tables = {"objects": observation_table, "clusters": widths.by_cluster().reset_index()}
    if has_groups:
        observation_table["group"] = as_categorical(columns.codes[1], columns.groups[1])
        by_group = observation_table.groupby("group", observed=True)["silhouette"]
        tables["groups"] = by_group.agg(size="size", silhouette="mean").reset_index()
    return tables
