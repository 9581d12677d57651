"""Permutation and bootstrap tests of clusterings' agreement with a reference (thesis ch. 5)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from biocv.core import Codes, Grouping, InputError, compute_contingency_table
from biocv.metrics import (
    AgreementScorer,
    PermutationTest,
    align_with_strata,
    bootstrap_difference,
    catalogue,
    permutation_test,
)
from biocv.reference._alignment import AlignedComparison, align_with_reference
from biocv.reference._options import PermutationTestOptions
from biocv.reference._reference_data import NamedClusterings, ReferenceGroups


def compare_clusterings(
    clusterings: NamedClusterings,
    reference_data: ReferenceGroups,
    test_options: PermutationTestOptions,
    measures: str | Sequence[str] | None,
) -> pd.DataFrame:
    """Return the table of `tl.compare`, indexed by `key` and `measure`."""
    aligned = align_with_reference(clusterings, reference_data)
    tests = run_permutation_tests(aligned, test_options, measures)
    table = pd.concat({name: test.table for name, test in tests.items()}, names=["key"])
    table.attrs = aligned.metadata | {
        "notes": collect_notes(aligned, tests),
        "rng": test_options.rng,
    }
    return table


def run_permutation_tests(
    aligned: AlignedComparison,
    test_options: PermutationTestOptions,
    measures: str | Sequence[str] | None = None,
) -> dict[str, PermutationTest]:
    """Run a stratified permutation test for each clustering."""
    return {
        name: permutation_test(
            clustering,
            aligned.terms,
            measures=measures,
            n_permutations=test_options.n_permutations,
            strata=aligned.strata,
            weights=test_options.weights,
            unmatched=test_options.unmatched,
            solver=test_options.solver,
            rng=test_options.rng,
            n_jobs=test_options.n_jobs,
        )
        for name, clustering in aligned.clusterings.items()
    }


def collect_notes(aligned: AlignedComparison, tests: Mapping[str, PermutationTest]) -> list[str]:
    """Return the notes on the reference, followed by those on each clustering."""
    notes = list(aligned.metadata["notes"])
    for name, test in tests.items():
        if n_missing := int((~aligned.clusterings[name].observed).sum()):
            notes.append(f"{name!r} labels {n_missing:,} fewer observations; the rest are scored.")
        if _is_confounded_with_strata(aligned.clusterings[name], aligned.strata):
            notes.append(
                f"{name!r} mostly follows {aligned.metadata['strata']}, which gets no credit. "
                "strata=None gives a plain shuffle."
            )
        if test.skipped:
            skipped_names = " and ".join(test.skipped)
            notes.append(
                f"{skipped_names} would be slow for {name!r}; name them in measures= to get them."
            )
    return notes


def _is_confounded_with_strata(clustering: Grouping, strata: Codes | None) -> bool:
    """Return whether predicting labels from `strata` reduces the error by more than 75%."""
    if strata is None or clustering.kind != "hard":
        return False
    table = compute_contingency_table(strata, clustering.codes)
    n_errors = table.sum() - table.max(axis=1, initial=0).sum()
    return bool(4 * n_errors < table.sum() - table.sum(axis=0).max())


def compare_clustering_pair(
    clusterings: NamedClusterings,
    first: str,
    second: str,
    reference_data: ReferenceGroups,
    test_options: PermutationTestOptions,
    *,
    measures: str | Sequence[str],
    n_resamples: int,
    confidence: float,
) -> pd.DataFrame:
    """Return the table of `tl.compare_difference`."""
    aligned = align_with_reference(clusterings, reference_data)
    pair = aligned.clusterings[first], aligned.clusterings[second]
    rows = np.flatnonzero(pair[0].observed & pair[1].observed)
    if len(rows) < 2:
        raise InputError(
            f"{first!r} and {second!r} both label {len(rows)} of the observations matched "
            "to `reference`; expected at least 2."
        )
    terms = aligned.terms.take(rows)
    strata = None if aligned.strata is None else aligned.strata[rows]
    scorers = []
    for clustering in pair:
        a, b, aligned_strata = align_with_strata(clustering.take(rows), terms, strata)
        scorers.append(
            AgreementScorer(
                a, b, measures, weights=test_options.weights, unmatched=test_options.unmatched
            )
        )
    table = bootstrap_difference(
        scorers,
        aligned_strata,
        n_resamples=n_resamples,
        confidence=confidence,
        rng=test_options.rng,
        n_jobs=test_options.n_jobs,
    )
    table["favours"] = np.select([table["low"] > 0, table["high"] < 0], [first, second], "neither")
    table["decides"] = np.arange(len(table)) == 0
    favoured = table["favours"].iloc[0]
    table.attrs = aligned.metadata | {
        "n_compared": len(rows),
        "rng": test_options.rng,
        "better": favoured if favoured in (first, second) else None,
        "verdict": _format_difference_verdict(table, first, second, confidence),
    }
    return table


def _format_difference_verdict(
    table: pd.DataFrame, first: str, second: str, confidence: float
) -> str:
    primary_row, titles = table.iloc[0], catalogue()["title"]
    favoured = primary_row["favours"]
    conclusion = f"{favoured!r} fits the reference better"
    if favoured == "neither":
        conclusion = f"The reference cannot tell {first!r} from {second!r}"
    text = (
        f"{conclusion}. By the {titles[primary_row.name]}, {first!r} goes "
        f"{primary_row['first']:.1%} of the way from chance to a perfect fit, "
        f"and {second!r} {primary_row['second']:.1%}. The "
        f"{confidence:.0%} interval of the difference is {primary_row['low']:.1%} to "
        f"{primary_row['high']:.1%}."
    )
    if table["favours"].get("matching", favoured) not in (favoured, "neither"):
        text += " The matching says otherwise, but sees only one small term for each cluster."
    return text
