"""The results of `boundary`, `merge`, `subcluster` and `cut_tree`: tests and edits of clusters."""

from dataclasses import dataclass
from textwrap import fill

import pandas as pd

from biocv.results._base import Result
from biocv.results._params import BoundaryParams
from biocv.results._summary import format_enumeration, format_p_value
from biocv.results._validation import Validation

NULL_DESCRIPTIONS = {
    "features": "chance in held-out features",
    "counts": "chance in held-out features of the counts, as the values are smoothed",
    "embedding": "two parts of one cloud",
    "samples": "chance in held-out samples",
    "gaussian": "two parts of one cloud",  # formats 2 and 3
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Boundary(Result):
    """The boundary between two clusters.

    Attributes
    ----------
    key, a, b, sizes
        The column, the names of the two sides, and their numbers of observations.
    grade
        `"distinct"`, `"gradient"`, `"unsupported"` or `"untested"`.
    p_gap, p_difference
        The p-values of the density gap test and of the test of reproducibility. They account for
        the labels having been fitted to the same data.
    separation
        The effect size: the distance between the sides in standard deviations, in held-out
        observations. Halves of one Gaussian reach 2.7.
    markers
        The differentially expressed genes of a split that was fitted without them, at a false
        discovery rate of `alpha`, best first: `gene`, `higher_in`, `auc`, `p_value`, `fdr`.
    positions
        `side` and `position` of a sample of the observations, on the discriminant axis of the two
        sides.
    """

    params: BoundaryParams
    key: str
    a: str
    b: str
    sizes: list[int]
    grade: str
    p_gap: float
    p_difference: float
    separation: float
    markers: pd.DataFrame
    positions: pd.DataFrame

    @property
    def sentence(self) -> str:
        """The result as a sentence for a paper or a reply to a reviewer."""
        noun = self.noun
        sides = f"Clusters {self.a} ({self.sizes[0]:,} {noun}) and {self.b} ({self.sizes[1]:,})"
        if self.params["test"] == "none":
            return f"{sides} could not be tested: the values are smoothed, and have no counts."
        if self.grade == "untested":
            return f"{sides} could not be tested: there are too few {self.params['too_few']}."
        p_gap_text, p_difference_text = (
            format_p_value(self.p_gap),
            format_p_value(self.p_difference),
        )
        test = self.params["test"] or ("gaussian" if self.axis == "obs" else "samples")
        null_text = NULL_DESCRIPTIONS[test]
        no_gap_text = f"no deep gap lies between them ({p_gap_text})"
        finding = {
            "distinct": f"are distinct: the density falls between them ({p_gap_text})",
            "gradient": f"differ by more than {null_text} ({p_difference_text}), but {no_gap_text}",
            "unsupported": (
                f"differ no more than {null_text} ({p_difference_text}), and {no_gap_text}"
            ),
        }[self.grade]
        text = f"{sides} {finding}. They lie {self.separation:.1f} standard deviations apart."
        if len(self.markers) and self.grade != "unsupported":
            text += (
                f" Across a split made without them, {len(self.markers):,} genes differ at a false "
                f"discovery rate of {self.params['alpha']:g}, led by "
                f"{format_enumeration(self.markers['gene'].head(3))}."
            )
        return text

    def __repr__(self) -> str:
        return fill(f"{self.grade.capitalize()}. {self.sentence}", 100)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Relabelling(Result):
    """The differences between a new label column and its source column.

    Attributes
    ----------
    source
        The name of the source column.
    merged
        Each new label, with the labels that were merged into it.
    split
        Each label that was subclustered, with its subclusters. An unsplit label maps to itself.
    validation
        From `subcluster`, the validation that graded the subclusters, or for an unsplit cluster
        the one that grew its hierarchy; otherwise None.
    lineage
        In a loaded result, the `lineage` of a :class:`Validation`.
    """

    source: str
    merged: dict[str, list[str]]
    split: dict[str, list[str]]
    validation: Validation | None = None
    lineage: pd.DataFrame | None = None

    def __repr__(self) -> str:
        lines = [
            f"{format_enumeration(parts)} are now {name}." for name, parts in self.merged.items()
        ]
        for name, parts in self.split.items():
            if len(parts) > 1:
                lines.append(f"{name} is now {format_enumeration(parts)}.")
            else:
                lines.append(f"{name} stays whole: no split of it is trusted.")
        if not lines and "n_clusters" not in self.params:
            lines = ["Nothing was merged."]
        return "\n".join([*lines, *self.notes])
