"""State the conclusion on each cluster in sentences that can be quoted."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from biocv.core import is_noise_label
from biocv.diagnostics import BATCH_KINDS, TECHNICAL_CAUSES
from biocv.results._summary._findings import COVARIATE_PLURALS, format_required_stability
from biocv.stability import MIN_STABLE_JACCARD

if TYPE_CHECKING:
    from biocv.results._validation import Validation

# These complete "Cluster 3 may be ...".
CAUSE_DESCRIPTIONS = {
    "doublets": "doublets",
    "ambient": "ambient RNA",
    "low quality": "low-quality cells",
    "depth": "an effect of sequencing depth",
    "batch": "a batch effect",
    "outlier sample": "an effect of an outlying sample",
    "repeated measures": "an effect of repeated measures",
    "cell cycle": "a phase of the cell cycle",
    "sex": "a split by sex",
    "receptor genes": "a split by receptor genes",
    "stress": "a stress response",
    "condition": "an effect of the condition",
}
GRADE_PHRASES = {
    "distinct": "a density gap separates it from {neighbor}",
    "gradient": "it differs reproducibly from {neighbor}, without a density gap",
    "unsupported": "it does not differ reproducibly from {neighbor}",
    "untested": "its boundary with {neighbor} could not be tested",
}
MODULE_GRADE_PHRASES = {
    "distinct": "its genes are co-expressed in held-out samples",
    "gradient": "its genes are co-expressed in held-out samples",
    "unsupported": "it is not supported as a module of its own in held-out samples",
    "untested": "it could not be tested",
}


def add_conclusions(result: Validation, clusters: pd.DataFrame) -> pd.DataFrame:
    """Append `donors` and `conclusion` to the rows of the recommended clusters."""
    clusters = clusters.assign(donors=_format_donor_counts(result).reindex(clusters.index))
    is_unassigned = is_noise_label(clusters.index) & ~clusters["trusted"].to_numpy(bool)
    noun = "module" if result.params["tests_modules"] else "cluster"
    conclusions = [
        f"These {row['size']:,} {result.noun} belong to no {noun}."
        + (f" {row['evidence']}" if row["cause"] == "outlier sample" else "")
        if is_noise
        else _format_conclusion(result, str(label), row, len(clusters))
        for (label, row), is_noise in zip(
            clusters.to_dict("index").items(), is_unassigned, strict=True
        )
    ]
    return clusters.assign(conclusion=pd.array(conclusions, dtype="str"))


def _format_donor_counts(result: Validation) -> pd.Series:
    """Format in how many donors, or else batches, each cluster's nearest boundary holds."""
    table = result.replication
    if table is None or "n_testable" not in table:
        return pd.Series(dtype="str")
    table = table[table["covariate"].isin(BATCH_KINDS)]
    table = table.sort_values("covariate", ascending=False, kind="stable")  # donors first
    return pd.Series(
        {
            row.cluster: f"{row.n_held} of {row.n_testable} {COVARIATE_PLURALS[row.covariate]}"
            for row in table[table["n_testable"] > 0].drop_duplicates("cluster").itertuples()
        },
        dtype="str",
    )


def _format_conclusion(result: Validation, label: str, row: dict[Any, Any], n_clusters: int) -> str:
    is_module = result.params["tests_modules"]
    noun = "module" if is_module else "cluster"
    subject = f"{noun.capitalize()} {label} ({row['size']:,} {result.noun})"
    if n_clusters == 1:
        return f"{subject} is the only {noun}, so it has no boundary to test."
    if result.params["alpha"] is None:
        return f"{subject} was stored before biocv tested boundaries. Run validate again."
    cause = row["cause"]
    if cause in TECHNICAL_CAUSES:
        evidence = f" {row['evidence']}" if pd.notna(row["evidence"]) else ""
        return f"{subject} is not trusted: it may be {CAUSE_DESCRIPTIONS[cause]}.{evidence}"
    neighbor = f"the adjacent {noun}s"
    if pd.notna(row["weakest_with"]):
        neighbor = f"the nearest {noun} ({row['weakest_with']})"
    phrases = MODULE_GRADE_PHRASES if is_module else GRADE_PHRASES
    sentences = [
        f"{subject} is {'trusted' if row['trusted'] else 'not trusted'}: "
        + phrases.get(row["grade"], phrases["untested"]).format(neighbor=neighbor)
        + _format_stability(result, row)
        + "."
    ]
    if pd.notna(row["donors"]):
        sentences.append(
            f"Its boundary holds in {row['donors']} with enough {result.noun} to tell."
        )
    if cause in CAUSE_DESCRIPTIONS:
        sentences.append(f"It may be only {CAUSE_DESCRIPTIONS[cause]}. {row['evidence']}")
    return " ".join(sentences)


def _format_stability(result: Validation, row: dict[Any, Any]) -> str:
    if not row["supported"]:
        return ""
    if pd.isna(row["recovery"]):
        return "" if row["trusted"] else ", but its stability was not measured"
    if row["trusted"] or row["recovery"] >= MIN_STABLE_JACCARD:
        return f", and its stability in subsamples is {row['recovery']:.2f} (Jaccard index)"
    # A value just below the threshold must not be rounded up to it.
    stability = min(row["recovery"], MIN_STABLE_JACCARD - 0.01)
    return (
        f", but its stability in subsamples is {stability:.2f} (Jaccard index), where "
        f"{format_required_stability(result)} is needed"
    )
