"""The notes of a validation on its tests and approximations."""

from biocv.cluster import Observations
from biocv.core import MAX_CLUSTERS, needs_approximate_search
from biocv.hierarchy import LOCAL_SAMPLE_SIZE
from biocv.selection._candidates import Sweep
from biocv.significance import MAX_SIDE_SIZE, TEST_SAMPLE_SIZE, BoundaryTestData

TEST_NOTES = {
    "features": "Differences were tested in held-out features.",
    "counts": "The values are smoothed or imputed, so differences were tested in the counts.",
    "embedding": (
        "With few features, or only an embedding, differences were tested by the dependence among "
        "its coordinates and by dips in their density."
    ),
    "none": (
        "The values are smoothed or imputed, or a diffusion map, and there are no counts to test "
        "instead, so every boundary is untested."
    ),
}


def get_graph_notes(observations: Observations) -> list[str]:
    """Return a note if the neighbour graph will be approximate."""
    if observations.graph is None and needs_approximate_search(observations.space):
        return ["The neighbours are approximate, with a recall of 97% on a sample of 500 rows."]
    return []


def get_boundary_test_notes(sweep_result: Sweep, test_data: BoundaryTestData) -> list[str]:
    """Return notes on which test ran, and on what it sampled or omitted."""
    notes = [
        f"{name} has more than {MAX_CLUSTERS:,} clusters, so they are not tested or listed."
        for name in sweep_result.table.index[sweep_result.table["n_clusters"] > MAX_CLUSTERS]
    ]
    if test_data.test in TEST_NOTES:
        notes.append(TEST_NOTES[test_data.test])
    if len(test_data.points.X) > 2 * MAX_SIDE_SIZE:
        notes.append(
            f"A difference is tested on up to {MAX_SIDE_SIZE} observations a side, and a density "
            f"gap on about {TEST_SAMPLE_SIZE:,}. The p-values allow for that."
        )
    if len(test_data.points.X) > LOCAL_SAMPLE_SIZE and test_data.test != "samples":
        notes.append(
            f"A branch of the hierarchy is clustered on up to {LOCAL_SAMPLE_SIZE:,} observations, "
            "and the others are assigned to the nearest of its clusters."
        )
    return notes
