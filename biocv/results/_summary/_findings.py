"""Describe a validation's findings on structure, experimental design and technical covariates."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biocv.core import is_noise_label
from biocv.diagnostics import BATCH_KINDS
from biocv.results._summary._formatting import format_enumeration
from biocv.stability import MAX_DISSOLVED_JACCARD, MIN_STABLE_JACCARD

if TYPE_CHECKING:
    from biocv.results._validation import Validation

MAX_LISTED_POPULATIONS = 4  # among those with several clusters
MIN_CONCLUSIVE_OBSERVATIONS = 60  # below this, the tests detect only very strong structure

COVARIATE_PLURALS = {"batch": "batches", "donor": "donors"}
BARCODE_PATTERN = re.compile("[ACGT]{14,}")
# Placeholder column name for batches that were parsed from barcode prefixes or suffixes.
BARCODE_TAG_COLUMN = "cell names"


def get_cluster_noun(result: Validation) -> str:
    """Return the noun for the recommended groups: "cluster", "module" or "segment"."""
    if is_segmentation(result):
        return "segment"
    return "module" if result.params["tests_modules"] else "cluster"


def format_required_stability(result: Validation) -> str:
    """Format the stability that a trusted cluster or module needs."""
    if result.params["tests_modules"]:
        return f"over {MAX_DISSOLVED_JACCARD}"
    return str(MIN_STABLE_JACCARD)


def count_labelled(result: Validation) -> int:
    """Count the observations that have a label in the recommended candidate."""
    return int(result.objects["cluster"].count())


def is_segmentation(result: Validation) -> bool:
    """Return whether the recommended labels partition data in which no structure was found."""
    has_several_clusters = result.table.loc[result.best, "n_clusters"] > 1
    return bool(
        result.structure == "none" and has_several_clusters and not get_inconclusive_reason(result)
    )


def list_blocking_noise_labels(result: Validation) -> pd.Index:
    """Return the user's labels that are reserved for noise, if fewer than two others remain."""
    labels = result.best_clusters.index
    is_noise = is_noise_label(labels)
    is_blocked = result.best in result.params["keys"] and np.count_nonzero(~is_noise) < 2
    return labels[is_noise & is_blocked]


def get_inconclusive_reason(result: Validation) -> str:
    """Return why `structure == "none"` is inconclusive, or "" if that does not apply."""
    if result.structure != "none":
        return ""
    n, noun, clusters = count_labelled(result), result.noun, result.best_clusters
    if result.params["test"] == "none":
        return "Smoothed values cannot be tested without their counts."
    if len(noise_labels := list_blocking_noise_labels(result)):
        return (
            f"The label {format_enumeration(noise_labels)} is reserved for noise and was set "
            "aside, which leaves no two clusters to compare."
        )
    if result.params["lacks_samples"]:
        return "Modules are tested in held-out samples, which takes at least six samples."
    if n < MIN_CONCLUSIVE_OBSERVATIONS:
        return f"{n} {noun} are too few to show any but the plainest clusters."
    if len(clusters) == 0:
        return "These labels have too many clusters to test."
    if (
        len(clusters) > 1
        and (clusters["grade"] == "untested").all()
        and result.params["alpha"] is not None
    ):
        return f"These clusters have too few {noun} each to be tested."
    return ""


def format_structure(result: Validation) -> str:
    """Explain the value of `result.structure`."""
    noun, clusters = result.noun, result.best_clusters
    if reason := get_inconclusive_reason(result):
        lacks_test = result.params["test"] == "none" or len(list_blocking_noise_labels(result))
        return f"{'Unknown' if lacks_test else 'Too few to tell'}. {reason}"
    if result.params["alpha"] is None:
        return f"{result.structure.capitalize()}, against draws of one Gaussian cloud."
    in_samples = result.params["held_out"] == "samples"
    if result.params["tests_modules"] and result.structure != "none":
        n = clusters["population"].nunique()
        density_gap_text = (
            f"Gaps divide them into {n} groups." if n > 1 else "No deep gap lies between them."
        )
        return (
            f"{result.structure.capitalize()}. Modules reproduce in held-out samples. "
            f"{density_gap_text}"
        )
    if result.structure == "clear":
        populations = clusters.groupby("population").groups.values()
        multi_cluster_populations = [
            format_enumeration(members) for members in populations if len(members) > 1
        ]
        text = f"Clear. Gaps of low density divide the {noun} into {len(populations)} populations."
        if not multi_cluster_populations:
            return text
        populations_text = ", nor between ".join(multi_cluster_populations[:MAX_LISTED_POPULATIONS])
        return f"{text} No gap lies between clusters {populations_text}."
    if result.structure == "weak":
        difference_text = "reproduce in held-out samples" if in_samples else "are reproducible"
        return (
            f"Weak. The {noun} are one population. Differences between clusters {difference_text}, "
            "but no deep gap lies between them: they overlap, or are stages of a continuum."
        )
    failure_text = "do not reproduce in held-out samples" if in_samples else "are not reproducible"
    if len(result.table) == 1 or not result.params["methods"]:
        return f"Not in these labels. Their boundaries {failure_text}."
    return (
        f"No clusters. The {noun} are one population, and the splits that were tried "
        f"{failure_text}."
    )


def format_design_column(name: str) -> str:
    """Format the name of a design column for a sentence."""
    return "the tags on the barcodes" if name == BARCODE_TAG_COLUMN else repr(name)


def get_confounded_rows(result: Validation) -> pd.DataFrame:
    """Return one row of `replication` for each cluster confounded with a batch or donor."""
    assert result.replication is not None
    return result.replication[result.replication["confounded"]].drop_duplicates("cluster")


def format_design(result: Validation) -> str:
    """List the confounded clusters, and in how many batches or donors the others replicate."""
    table = result.replication
    if table is None or result.axis != "obs":
        return ""
    table = table[table["covariate"].isin(BATCH_KINDS)]
    if table.empty or len(result.best_clusters) < 2:
        return ""
    confounded, sentences = get_confounded_rows(result), []
    if len(confounded):
        first_row, verb = confounded.iloc[0], "keeps" if len(confounded) == 1 else "keep"
        sentences.append(
            f"{len(confounded)} of {len(result.best_clusters)} clusters {verb} to one "
            f"{first_row['covariate']} of {format_design_column(first_row['column'])}."
        )
    unconfounded = table[~table["cluster"].isin(confounded["cluster"])]
    for _, rows in unconfounded.groupby("column", sort=False):
        sentences += _format_replication_counts(rows, result.noun, bool(len(confounded)))
    return " ".join(sentences)


def _format_replication_counts(rows: pd.DataFrame, noun: str, is_subset: bool) -> list[str]:
    """State in how many levels of one column each boundary holds, out of the testable ones."""
    if "n_testable" not in rows:  # formats 1 to 3
        n_testable = rows["n_present"].where(rows["n_present"] > 1, 0)
        rows = rows.assign(n_held=rows["n_found"], n_testable=n_testable)
    first_row, is_testable = rows.iloc[0], rows["n_testable"] > 0
    levels = COVARIATE_PLURALS[first_row["covariate"]]
    column = format_design_column(first_row["column"])
    if not is_testable.any():
        return [f"Too few {levels} ({column}) have enough {noun} to test replication."]
    testable = rows[is_testable]
    fractions = testable["n_held"] / testable["n_testable"]
    testable = testable.iloc[np.lexsort((testable["n_testable"], fractions))]
    *groups, (last_counts, _) = testable.groupby(["n_held", "n_testable"], sort=False)["cluster"]
    phrases = [
        f"{_format_clusters(labels)} {'replicates' if len(labels) == 1 else 'replicate'} in "
        f"{n_held} of {n_testable}"
        for (n_held, n_testable), labels in groups
    ]
    subject = "every other cluster" if is_subset or not is_testable.all() else "every cluster"
    phrases.append(
        f"{'the rest' if groups else f'{subject} replicates'} in {last_counts[0]} of "
        f"{last_counts[1]}"
    )
    sentences = [f"Of the {levels} ({column}) with enough {noun} to tell, {'; '.join(phrases)}."]
    if not is_testable.all():
        untestable = _format_clusters(rows.loc[~is_testable, "cluster"])
        sentences.insert(0, f"There are too few {noun} to test the replication of {untestable}.")
    return sentences


def _format_clusters(labels: pd.Series) -> str:
    return f"{'cluster' if len(labels) == 1 else 'clusters'} {format_enumeration(labels)}"


def format_technical_flags(result: Validation) -> str:
    """List the flags that `format_design` does not cover, and the covariates that were checked."""
    flags = result.flags
    if result.replication is not None:
        confounded_clusters = result.replication.loc[result.replication["confounded"], "cluster"]
        flags = flags[
            ~(
                flags["cluster"].isin(confounded_clusters)
                & flags["covariate"].isin([*BATCH_KINDS, "condition"])
            )
        ]
    noun = get_cluster_noun(result).capitalize()
    sentences = [f"{noun} {row.cluster}: {row.detail}." for row in flags.itertuples()]
    checked_covariates = result.params["covariates"]
    if checked_covariates:
        names = (f"{name} ({kind})" for name, kind in checked_covariates.items())
        sentences.append(f"Checked: {format_enumeration(names, len(checked_covariates))}.")
    sentences += [note for note in result.notes if "not checked:" in note]
    if (
        result.axis == "obs"
        and checked_covariates is not None
        and not set(BATCH_KINDS) & {*checked_covariates.values()}
    ):
        sentences.append(
            "No donor or batch column was checked; name one with covariates={'donor': 'column'}."
        )
    return " ".join(sentences)
