"""Internal indices of a set of candidates, and the candidate that each index selects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.cluster import ClusteringMethod, KMeansMethod, Observations
from biocv.core import (
    Codes,
    Partitions,
    Space,
    compute_centroids,
    compute_squared_residuals,
    find_unique_partitions,
    format_label_notes,
    map_on_threads,
)
from biocv.metrics import (
    RowSample,
    Silhouette,
    catalogue,
    compute_calinski_harabasz,
    compute_davies_bouldin,
    compute_modularity,
    compute_neighbor_purity,
    compute_silhouettes,
    connectivity,
    draw_row_sample,
    dunn_score,
    gap_rule,
    hartigan,
    hartigan_elbow,
    is_scorable,
    silhouette_score,
    sum_edge_weights,
)

# Larger data gets the same number of distances, from a sample of at least `MIN_SAMPLED_ROWS`.
MAX_EXACT_OBSERVATIONS, MIN_SAMPLED_ROWS = 25_000, 3000
MAX_PAIRWISE_OBSERVATIONS = 10_000  # for Dunn, connectivity and the silhouette of every restart
MAX_PAIRWISE_CLUSTERS = 500
MIN_THREADED_VALUES = 200_000  # below this, interpreter time dominates and threads add overhead
CENTROID_INDICES = ["davies_bouldin", "calinski_harabasz", "within_ss"]
RESTART_COLUMNS = ["candidate", "restart", "within_ss", "silhouette", "davies_bouldin"]


@dataclass(frozen=True, eq=False)
class CandidateScores:
    """A row of indices per candidate, and the silhouettes of the observations in `sample`."""

    table: pd.DataFrame
    silhouettes: list[Silhouette]
    sample: RowSample
    notes: list[str]


def compute_indices(
    observations: Observations,
    partitions: Partitions,
    *,
    seed: int,
    exact: bool,
    n_jobs: int | None,
) -> CandidateScores:
    """Compute each index that the data supports. An undefined index is NaN, with a `reason`."""
    space, codes, n, notes = observations.space, partitions.codes, len(observations), []
    is_sampled = n > MAX_EXACT_OBSERVATIONS and not exact and not observations.graph_only
    sample_size = max(MAX_EXACT_OBSERVATIONS**2 // (2 * n), MIN_SAMPLED_ROWS) if is_sampled else n
    sample = draw_row_sample(codes, sample_size, seed)
    table = pd.DataFrame({"n_clusters": codes.max(axis=1) + 1}, index=partitions.names)
    widths = []
    if observations.graph_only:
        table["silhouette"] = np.nan
        notes.append("No embedding represents this graph, so it is judged by graph measures alone.")
    else:
        rows = sample.rows if is_sampled else None
        widths = compute_silhouettes(space, codes, partitions.groups, rows=rows, n_jobs=n_jobs)
        table["silhouette"], margins = np.array(
            [sample.estimate_mean(silhouette.width) for silhouette in widths]
        ).T
        if is_sampled:
            table["silhouette_low"] = table["silhouette"] - margins
            table["silhouette_high"] = table["silhouette"] + margins
            notes.append(
                f"Silhouettes are estimated from a weighted sample of {len(sample.rows):,} of "
                f"{n:,} observations, each scored against all, "
                f"to within {np.nanmax([0, *margins]):.2g} "
                "(95%). exact=True scores every observation."
            )
        other_indices, omission_notes = _compute_other_indices(space, partitions, exact, n_jobs)
        table, notes = table.join(other_indices), notes + omission_notes
    if observations.graph is not None:
        graph = observations.graph

        def compute_graph_indices(row: Codes) -> tuple[float, float]:
            inside, total = sum_edge_weights(graph, row)
            return pd.Series(compute_neighbor_purity(inside, total)).mean(), compute_modularity(
                row, inside, total
            )

        table[["neighbor_purity", "modularity"]] = map_on_threads(
            compute_graph_indices, list(codes), n_jobs=n_jobs
        )
        table.loc[table["n_clusters"] < 2, "neighbor_purity"] = np.nan
    table["n_unlabelled"] = (codes < 0).sum(axis=1)
    table["reason"] = [_explain_undefined_indices(row) for row in codes]
    for labelled in zip(partitions.names, codes, partitions.groups, strict=True):
        notes += format_label_notes(*labelled)
    return CandidateScores(table, widths, sample, notes)


def _compute_other_indices(
    space: Space, partitions: Partitions, exact: bool, n_jobs: int | None
) -> tuple[pd.DataFrame, list[str]]:
    """Compute the centroid and pairwise indices, with a note on any that are omitted."""
    notes = []
    codes, table = partitions.codes, pd.DataFrame(index=partitions.names)
    if space.has_coordinates:
        table[CENTROID_INDICES] = _compute_centroid_indices(space, codes, n_jobs)
    else:
        notes.append("The indices that need centroids are left out: these distances have none.")
    if len(space) > MAX_PAIRWISE_OBSERVATIONS and not exact:
        notes.append(
            f"Dunn and connectivity need every distance, and past {MAX_PAIRWISE_OBSERVATIONS:,} "
            "observations are computed only with exact=True."
        )
        return table, notes
    is_eligible = np.array(
        [is_scorable(row) and row.max() < MAX_PAIRWISE_CLUSTERS for row in codes]
    )
    table[["dunn", "connectivity"]] = np.nan
    if is_eligible.any():
        eligible_partitions = Partitions.from_codes(codes[is_eligible])
        table.loc[is_eligible, "dunn"] = dunn_score(space, eligible_partitions, n_jobs=n_jobs)
        table.loc[is_eligible, "connectivity"] = connectivity(
            space, eligible_partitions, n_jobs=n_jobs
        )
    return table, notes


def _compute_centroid_indices(space: Space, partitions: Codes, n_jobs: int | None) -> NDArray:
    def score_partition(codes: Codes) -> tuple[float, float, float]:
        centres = compute_centroids(space, codes)
        squared_distances = compute_squared_residuals(space, codes, centres)
        ratio = compute_calinski_harabasz(codes, centres, squared_distances)
        return (
            compute_davies_bouldin(codes, centres, squared_distances, "mean"),
            ratio,
            squared_distances.sum(),
        )

    unique_indices, inverse = find_unique_partitions(partitions)
    n_jobs = n_jobs if len(space) * space.n_features > MIN_THREADED_VALUES else 1
    return np.array(
        map_on_threads(score_partition, [partitions[j] for j in unique_indices], n_jobs=n_jobs)
    )[inverse]


def _explain_undefined_indices(codes: Codes) -> str:
    if is_scorable(codes):
        has_too_many = codes.max() >= MAX_PAIRWISE_CLUSTERS
        return "too many clusters for Dunn and connectivity" if has_too_many else ""
    cause = "one cluster" if codes.max() < 1 else "each observation is its own cluster"
    return f"{cause}: indices that compare clusters, and stability, are undefined"


def score_restarts(
    observations: Observations, runs: Mapping[str, Codes], n_jobs: int | None
) -> pd.DataFrame:
    """Score every restart of the candidates that had several (thesis Figures 4.5 and 4.7)."""
    runs = {name: codes for name, codes in runs.items() if len(codes) > 1}
    if not runs or observations.graph_only:
        return pd.DataFrame(columns=RESTART_COLUMNS)
    space, codes = observations.space, np.concatenate(list(runs.values()))
    unique_indices, inverse = find_unique_partitions(codes)
    table = pd.DataFrame(np.nan, index=unique_indices, columns=[*CENTROID_INDICES, "silhouette"])
    if space.has_coordinates:
        table[CENTROID_INDICES] = _compute_centroid_indices(space, codes[unique_indices], n_jobs)
    if len(space) <= MAX_PAIRWISE_OBSERVATIONS:
        table["silhouette"] = silhouette_score(
            space, Partitions.from_codes(codes[unique_indices]), n_jobs=n_jobs
        )
    table = table.iloc[inverse].reset_index(drop=True)
    table["candidate"] = np.repeat(list(runs), [len(restarts) for restarts in runs.values()])
    table["restart"] = np.concatenate([np.arange(len(restarts)) for restarts in runs.values()])
    return table[RESTART_COLUMNS]


def compute_hartigan_columns(
    observations: Observations,
    methods: Sequence[ClusteringMethod],
    table: pd.DataFrame,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Compute both forms of H(k) for each method's candidates, from the minimum W at each k.

    k-means is also run at each k + 1 that the sweep lacks.
    """
    columns = pd.DataFrame(np.nan, index=table.index, columns=["hartigan", "hartigan_thesis"])
    if "within_ss" not in table:
        return columns[[]]
    space = observations.space
    for name, rows in table[table["n_unlabelled"] == 0].groupby("method"):
        within_ss = rows.groupby("n_clusters")["within_ss"].min().to_dict()
        for method in methods:
            missing_ks = [k + 1 for k in within_ss if k + 1 not in within_ss and k < len(space)]
            if method.name == name and isinstance(method, KMeansMethod) and missing_ks:
                fits = method.with_values(missing_ks).fit(observations, seed, n_jobs)
                indices = _compute_centroid_indices(
                    space, np.array([fit.codes for fit in fits]), n_jobs
                )
                sums = indices[:, CENTROID_INDICES.index("within_ss")]
                within_ss |= dict(zip(missing_ks, sums, strict=True))
        standard, thesis = (
            hartigan(within_ss, len(space)),
            hartigan(within_ss, len(space), form="thesis"),
        )
        columns.loc[rows.index, "hartigan"] = rows["n_clusters"].map(standard)
        columns.loc[rows.index, "hartigan_thesis"] = rows["n_clusters"].map(thesis)
    return columns


def compute_index_votes(
    table: pd.DataFrame, gap_curve: pd.DataFrame | None, n_observations: int
) -> pd.DataFrame:
    """List the candidate and the k that each index selects.

    The gap statistic may select k = 1, for which there is no candidate.
    """
    votes = {}
    scored_rows = table[table["score"].notna()]
    for index, better in catalogue()["better"].items():
        if (
            index in scored_rows
            and better in ("higher", "lower")
            and scored_rows[index].notna().any()
        ):
            values = scored_rows[index] if better == "higher" else -scored_rows[index]
            choice = values.idxmax()
            votes[index] = choice, scored_rows.loc[choice, "n_clusters"]
    by_k = table.sort_values("score", ascending=False, kind="stable").drop_duplicates("n_clusters")
    names = dict(zip(by_k["n_clusters"], by_k.index, strict=True))
    if "hartigan_thesis" in table:
        elbow = _find_hartigan_elbow(by_k.set_index("n_clusters"), n_observations)
        if elbow is not None:
            votes["hartigan"] = names[elbow], elbow
    if gap_curve is not None and gap_curve["gap"].notna().any():
        k = gap_curve.index[gap_rule(gap_curve["gap"], gap_curve["se"]) - 1]
        votes["gap"] = names.get(k), k
    rows = [(index, name, k) for index, (name, k) in votes.items()]
    return pd.DataFrame(rows, columns=["index", "candidate", "n_clusters"]).astype(
        {"n_clusters": int}
    )


def _find_hartigan_elbow(by_k: pd.DataFrame, n: int) -> int | None:
    """Apply the thesis's elbow rule. With k = 2, H(1) follows from the total sum of squares."""
    values = by_k["hartigan_thesis"].to_dict()
    if 2 in values and 1 not in values:
        within_ss, ratio = by_k.loc[2, ["within_ss", "calinski_harabasz"]]
        values[1] = hartigan(
            {1: within_ss * (1 + ratio / (n - 2)), 2: within_ss}, n, form="thesis"
        )[1]
    return hartigan_elbow(values)
