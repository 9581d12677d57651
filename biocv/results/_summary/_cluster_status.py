"""Assign a trust status to each cluster, and explain each status in the verdict."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biocv.core import build_merge_mapping, is_noise_label
from biocv.diagnostics import ARTEFACT_CAUSES, REMARK_CAUSES, TECHNICAL_CAUSES
from biocv.results._summary._conclusions import CAUSE_DESCRIPTIONS
from biocv.results._summary._findings import (
    format_design_column,
    format_required_stability,
    get_cluster_noun,
    get_confounded_rows,
    get_inconclusive_reason,
)
from biocv.results._summary._formatting import SummaryLine, format_count, format_enumeration
from biocv.stability import MIN_STABLE_JACCARD

if TYPE_CHECKING:
    from biocv.results._validation import Validation

MAX_NAMED_CLUSTERS = 20  # per sentence; the others are counted
MAX_DESCRIBED_SPLITS, MAX_DESCRIBED_CAUSES = 3, 3
COVARIATE_DESCRIPTIONS = {
    "depth": "sequencing depth",
    "mito": "mitochondrial share",
    "doublet": "doublet score",
    "phase": "cell cycle",
}
MAX_NEGATIVE_SILHOUETTE_FRACTION = 0.5  # above this, a cluster is reported as diffuse
# The mean distance to fewer observations is too noisy to count as a nearer cluster.
MIN_NEIGHBOR_SIZE = 20

# A cluster's status is the first of these that applies. A technical cause other than `batch` is a
# status too, which precedes `STATUS_CONFOUNDED`.
TECHNICAL_STATUSES = tuple(cause for cause in TECHNICAL_CAUSES if cause != "batch")
STATUS_UNASSIGNED, STATUS_SINGLE_CLUSTER, STATUS_CONFOUNDED = "unassigned", "undivided", "one batch"
STATUS_TRUSTED, STATUS_UNSTABLE, STATUS_STABILITY_UNKNOWN = (
    "trusted",
    "unstable",
    "stability unknown",
)
STATUS_MERGE, STATUS_UNTESTED, STATUS_NOT_COEXPRESSED = "merge", "untested", "not co-expressed"
REPORTED_STATUSES = (  # in the order of the verdict
    STATUS_CONFOUNDED,
    STATUS_MERGE,
    STATUS_UNSTABLE,
    STATUS_STABILITY_UNKNOWN,
    STATUS_NOT_COEXPRESSED,
    STATUS_UNTESTED,
    STATUS_UNASSIGNED,
)


def get_cluster_statuses(clusters: pd.DataFrame) -> pd.Series:
    """Return the `STATUS_*` value of each row of `clusters`, the table of one candidate."""
    conditions = {
        STATUS_UNASSIGNED: is_noise_label(clusters.index) & ~clusters["trusted"],
        STATUS_SINGLE_CLUSTER: np.full(len(clusters), len(clusters) == 1),
        **{cause: clusters["cause"] == cause for cause in TECHNICAL_STATUSES},
        STATUS_CONFOUNDED: clusters["cause"] == "batch",
        STATUS_TRUSTED: clusters["trusted"],
        STATUS_UNSTABLE: clusters["supported"] & clusters["recovery"].notna(),
        STATUS_STABILITY_UNKNOWN: clusters["supported"],
        STATUS_MERGE: clusters["merges_into"].notna(),
        STATUS_UNTESTED: clusters["grade"] == "untested",
    }
    masks = [np.asarray(condition, dtype=bool) for condition in conditions.values()]
    return pd.Series(
        np.select(masks, list(conditions), STATUS_NOT_COEXPRESSED), clusters.index, object
    )


def find_merge_groups(clusters: pd.DataFrame) -> list[list[str]]:
    """Return the groups of clusters that are connected by unsupported boundaries."""
    labels = clusters.index
    pairs = [labels.get_indexer(list(pair)) for pair in clusters["merges_into"].dropna().items()]
    merged_codes = build_merge_mapping(len(labels), pairs)
    return [
        labels[merged_codes == code].tolist()
        for code in np.flatnonzero(np.bincount(merged_codes) > 1)
    ]


def describe_untrusted_clusters(result: Validation) -> list[SummaryLine]:
    """Count the untrusted clusters, and list them by status."""
    clusters, cluster_noun = result.best_clusters, get_cluster_noun(result)
    if reason := get_inconclusive_reason(result):
        text = f"Nothing here is confirmed or ruled out. {reason}"
        return [SummaryLine(text), *_describe_causes(result, clusters, TECHNICAL_STATUSES)]
    if len(clusters) == 1 and len(result.hierarchy) > 1:
        text = f"None. One {cluster_noun} has no boundary to test."
        return _describe_artefact_subclusters(result) or [SummaryLine(text)]
    if len(clusters) == 1:
        text = f"Doubt any split of these {result.noun}: none that was tried holds."
        return [SummaryLine(text), *_describe_artefact_subclusters(result)]
    statuses = get_cluster_statuses(clusters)
    cause_lines = _describe_causes(result, clusters, TECHNICAL_STATUSES)
    if result.structure == "none":
        text = "All of them. They are slices of one cloud, however stable they look."
        set_aside = [STATUS_UNTESTED, STATUS_UNASSIGNED]
        return [SummaryLine(text), *cause_lines, *_describe_statuses(result, statuses, set_aside)]
    n_clusters = (statuses != STATUS_UNASSIGNED).sum()
    n_untrusted = (~statuses.isin([STATUS_TRUSTED, STATUS_UNASSIGNED])).sum()
    lines = [
        *cause_lines,
        *_describe_statuses(result, statuses, REPORTED_STATUSES),
        *_describe_artefact_subclusters(result),
        *_describe_causes(result, clusters, REMARK_CAUSES),
        *_format_split_markers(result),
        *_format_qc_warnings(result, statuses),
    ]
    if n_untrusted:
        verb = "is" if n_untrusted == 1 else "are"
        text = f"{n_untrusted} of {format_count(n_clusters, cluster_noun)} {verb} in doubt."
        return [SummaryLine(text), *lines]
    text = f"Every {cluster_noun} differs reproducibly and is stable."
    if result.params["tests_modules"]:
        text = "Every module is co-expressed in samples that were held out."
    has_doubts = len(lines) > (statuses == STATUS_UNASSIGNED).any()  # that line states no doubt
    return [SummaryLine(text if has_doubts else f"None. {text}"), *lines]


def _describe_causes(
    result: Validation, clusters: pd.DataFrame, causes: tuple[str, ...]
) -> list[SummaryLine]:
    """List the clusters with each of `causes`, with the evidence for the first few."""
    lines = []
    for cause in causes:
        evidence = clusters.loc[clusters["cause"] == cause, "evidence"]
        if evidence.empty:
            continue
        verb = "may be only" if cause in REMARK_CAUSES else "may be"
        text = f"{_format_subject(result, evidence.index, verb, verb)} {CAUSE_DESCRIPTIONS[cause]}."
        for label, sentence in evidence.dropna().head(MAX_DESCRIBED_CAUSES).items():
            prefix = (
                f"{get_cluster_noun(result).capitalize()} {label}: " if len(evidence) > 1 else ""
            )
            text += f" {prefix}{sentence}"
        if cause in ARTEFACT_CAUSES:
            text += _format_exempt_leaves(result, evidence.index)
        lines.append(SummaryLine(text, tuple(evidence.index)))
    return lines


def _format_exempt_leaves(result: Validation, labels: pd.Index) -> str:
    """Name the leaves of the artefact clusters `labels` that are no artefacts themselves."""
    leaves = result.hierarchy[result.hierarchy["split_order"].isna()]
    exempt = leaves[leaves["cluster"].isin(labels) & ~leaves["cause"].isin(ARTEFACT_CAUSES)]
    if exempt.empty:
        return ""
    noun = "subcluster" if len(exempt) == 1 else "subclusters"
    return (
        f" That does not apply to {noun} {format_enumeration(exempt.index)} "
        f"({exempt['size'].sum():,} {result.noun})."
    )


def find_artefact_subclusters(result: Validation) -> pd.DataFrame:
    """Return the topmost nodes whose leaves are all doublets or debris, in the other clusters.

    These are the leaves that `drop_artefacts` removes.
    """
    nodes = result.hierarchy[result.hierarchy["cluster"].notna()]
    is_artefact = nodes["cause"].isin(ARTEFACT_CAUSES)
    is_uniform = is_artefact.to_dict()
    for node, parent in nodes["parent"][::-1].items():  # children precede their parents
        if parent in is_uniform:
            is_uniform[parent] &= is_uniform[node]
    uniform = nodes[nodes.index.map(is_uniform).to_numpy(bool)]
    is_topmost = ~uniform["parent"].isin(uniform.index)
    return uniform[is_topmost & ~uniform["cluster"].isin(nodes.index[is_artefact])]


def _describe_artefact_subclusters(result: Validation) -> list[SummaryLine]:
    nodes = find_artefact_subclusters(result).sort_values("size", ascending=False, kind="stable")
    lines = [
        SummaryLine(
            f"Inside cluster {row['cluster']}, subcluster {node} ({row['size']:,} {result.noun}) "
            f"may be {CAUSE_DESCRIPTIONS[row['cause']]}. {row['evidence']}",
            (row["cluster"],),
        )
        for node, row in nodes.head(MAX_DESCRIBED_CAUSES).iterrows()
    ]
    if n_others := len(nodes) - len(lines):
        lines.append(SummaryLine(f"result.hierarchy has {n_others} more with a technical cause."))
    return lines


def _describe_statuses(
    result: Validation, statuses: pd.Series, reported: Sequence[str]
) -> list[SummaryLine]:
    """Return a line for each of the `reported` statuses that any cluster has."""
    return [
        SummaryLine(_format_status(result, status, affected), tuple(affected.index))
        for status in reported
        if len(affected := result.best_clusters[statuses == status])
    ]


def _format_subject(result: Validation, labels: pd.Index, singular: str, plural: str) -> str:
    """Format the clusters `labels` as a sentence subject, with the `singular` or `plural` verb."""
    cluster_noun = get_cluster_noun(result).capitalize()
    if len(labels) == 1:
        return f"{cluster_noun} {labels[0]} {singular}"
    return f"{cluster_noun}s {format_enumeration(labels, MAX_NAMED_CLUSTERS)} {plural}"


def _format_status(result: Validation, status: str, clusters: pd.DataFrame) -> str:
    labels, noun = clusters.index, result.noun
    if status == STATUS_CONFOUNDED and result.axis == "var":
        return " ".join(line.text for line in _describe_causes(result, clusters, ("batch",)))
    if status == STATUS_CONFOUNDED:
        rows = get_confounded_rows(result)
        level = f" ({rows['main_level'].iloc[0]})" if len(rows) == 1 else ""
        columns = format_enumeration(map(format_design_column, rows["column"].unique()))
        return (
            f"{_format_subject(result, labels, 'comes', 'each come')} almost wholly from one "
            f"{rows['covariate'].iloc[0]} of {columns}{level}. That may be a batch effect, or "
            "biology private to that sample."
        )
    if status == STATUS_MERGE:
        merge_groups = ("+".join(members) for members in find_merge_groups(result.best_clusters))
        return (
            f"{_format_subject(result, labels, 'shows', 'show')} no reproducible difference from "
            f"the nearest {get_cluster_noun(result)}. Merge "
            f"{format_enumeration(merge_groups, MAX_NAMED_CLUSTERS)}."
        )
    if status == STATUS_UNSTABLE:
        # A stability just below the threshold must not be rounded up to it.
        low, high = (
            clusters["recovery"].agg(["min", "max"]).round(2).clip(upper=MIN_STABLE_JACCARD - 0.01)
        )
        range_text = f"{low:.2f}" if low == high else f"{low:.2f} to {high:.2f}"
        return (
            f"{_format_subject(result, labels, 'is', 'are')} real, but unstable in subsamples "
            f"(stability {range_text}, where {format_required_stability(result)} is needed)."
        )
    if status == STATUS_STABILITY_UNKNOWN:
        subject = _format_subject(result, labels, "differs", "differ")
        return f"{subject} reproducibly, but stability was not measured."
    if status == STATUS_NOT_COEXPRESSED:
        subject = _format_subject(result, labels, "has", "have")
        return f"{subject} genes that do not rise and fall together."
    if status == STATUS_UNTESTED and result.params["alpha"] is None:
        return f"{_format_subject(result, labels, 'was', 'were')} not tested."
    if status == STATUS_UNTESTED:
        return (
            f"{_format_subject(result, labels, 'is', 'are')} untested: there are too few {noun} to "
            f"tell from the nearest {get_cluster_noun(result)}. That is no reason to merge."
        )
    text = (
        f"The {clusters['size'].sum():,} {noun} labelled {format_enumeration(labels)} belong to no "
        f"{get_cluster_noun(result)}."
    )
    if result.best in result.params["keys"]:
        text += " That label is reserved for noise; rename it to have it tested."
    return text


def _format_split_markers(result: Validation) -> list[SummaryLine]:
    """List the marker genes between each untrusted cluster and its nearest cluster."""
    splits = result.markers.groupby(["cluster", "other"], sort=False)
    sentences = []
    for (cluster, other), genes in islice(splits, MAX_DESCRIBED_SPLITS):
        markers = genes.loc[genes["is_marker"]].sort_values("auc", ascending=False)["gene"]
        if len(markers):
            sentences.append(
                f"Clusters {cluster} and {other} differ most in {format_enumeration(markers[:3])}."
            )
        else:
            sentences.append(f"No marker gene tells cluster {cluster} from {other}.")
    return [SummaryLine(" ".join(sentences))] if sentences else []


def _format_qc_warnings(result: Validation, statuses: pd.Series) -> list[SummaryLine]:
    """List the trusted clusters that are associated with a technical covariate or are diffuse."""
    trusted, lines = result.best_clusters[statuses == STATUS_TRUSTED], []
    flags = result.flags[result.flags["cluster"].isin(trusted.index[trusted["cause"].isna()])]
    for column, rows in flags.groupby("column", sort=False):
        labels = pd.Index(rows["cluster"])
        subject = _format_subject(
            result, labels, "is trusted, but stands", "are trusted, but stand"
        )
        covariate_text = COVARIATE_DESCRIPTIONS.get(rows["covariate"].iloc[0], "make-up")
        text = (
            f"{subject} out in {covariate_text} ({format_design_column(column)}). "
            "Check that this is biology."
        )
        lines.append(SummaryLine(text, tuple(labels)))
    diffuse = trusted.index.intersection(_find_diffuse_clusters(result), sort=False)
    if len(diffuse) and not result.params["tests_modules"]:
        subject = _format_subject(result, diffuse, "is", "are")
        text = f"{subject} trusted, but diffuse: most members lie nearer to another cluster."
        lines.append(SummaryLine(text, tuple(diffuse)))
    return lines


def _find_diffuse_clusters(result: Validation) -> pd.Index:
    """Return the clusters whose members mostly lie nearer to a supported, large enough cluster."""
    clusters, objects = result.best_clusters, result.objects.dropna(subset="silhouette")
    neighbors = clusters.index[clusters["supported"] & (clusters["size"] >= MIN_NEIGHBOR_SIZE)]
    is_misplaced = (objects["silhouette"] < 0) & objects["neighbor"].astype(str).isin(neighbors)
    fractions = is_misplaced.groupby(objects["cluster"].astype(str)).mean()
    return fractions.index[fractions > MAX_NEGATIVE_SILHOUETTE_FRACTION]
