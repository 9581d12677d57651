"""Describe the subclusters below the recommended clusters, and the test that graded them."""

from typing import TYPE_CHECKING

from biocv.results._summary._findings import get_cluster_noun
from biocv.results._summary._formatting import SummaryLine, format_enumeration
from biocv.results._summary._tool_calls import ToolCall

if TYPE_CHECKING:
    from biocv.results._validation import Validation

MAX_LISTED_PARENTS = 5  # recommended clusters whose subclusters are counted by name
TEST_DESCRIPTIONS = {
    "counts": (
        "The values are smoothed or imputed, which makes noise look like clusters, so differences "
        "were tested on the counts."
    ),
    "embedding": (
        "There are too few features to hold half of them out, so differences were tested by the "
        "dependence among the coordinates and by dips in their density."
    ),
    "none": (
        "The values are smoothed, imputed or a diffusion map, and there are no counts, so no test "
        "is valid and every cluster is untested."
    ),
    "samples": "Differences were tested in held-out samples.",
}


def format_test(result: Validation) -> str:
    """State which test of reproducibility ran, unless it was the default in held-out features."""
    return TEST_DESCRIPTIONS.get(result.params["test"] or "", "")


def describe_subclusters(result: Validation) -> list[SummaryLine]:
    """Count the supported leaves below each recommended cluster, and say how to get them."""
    leaves = result.hierarchy[result.hierarchy["split_order"].isna()]
    supported = leaves[leaves["grade"].isin(["distinct", "gradient"])]
    counts = supported["cluster"].value_counts()
    counts = counts[counts > 1]
    if counts.empty:
        return []
    noun = get_cluster_noun(result)
    phrases = [f"{noun} {label} holds {n}" for label, n in counts.head(MAX_LISTED_PARENTS).items()]
    phrases[0] += " supported subclusters"
    if len(remainder := counts.iloc[MAX_LISTED_PARENTS:]):
        subject = f"{noun} {remainder.index[0]} holds"
        subject = subject if len(remainder) == 1 else f"{len(remainder)} others hold"
        phrases.append(f"{subject} {remainder.sum()}")
    text = f"At a finer level, {format_enumeration(phrases)}."
    leaves_text = f"has all {len(leaves)} leaves, {leaves['trusted'].sum()} of them trusted"
    out = result.params["out"]
    if not out:
        return [SummaryLine(f"{text} result.objects['fine'] {leaves_text}.")]
    text += f" adata.{result.axis}[{out + '_fine'!r}] {leaves_text}."
    calls = []
    n_recommended = leaves["cluster"].nunique()
    if len(leaves) > n_recommended + 1:
        n_clusters = min(2 * n_recommended, (n_recommended + len(leaves)) // 2)
        key = {} if out == "biocv" else {"key": out}
        calls.append(ToolCall("cut_tree", {**key, "n_clusters": int(n_clusters), "out": "level"}))
        text += " Plot the hierarchy, or cut it at any level in between."
    return [SummaryLine(text, calls=calls, statements="bcv.pl.hierarchy(result)")]
