"""Comparison of a validation's recommended labels with its reference."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from biocv.core import Grouping, as_categorical, remap_codes, take_with_fill
from biocv.metrics import get_group_titles
from biocv.reference._alignment import align_with_default_terms, find_reference_rows
from biocv.reference._annotation import annotate_clusters
from biocv.reference._options import PermutationTestOptions
from biocv.reference._reference_data import MarkerSets, NamedClusterings, ReferenceGroups
from biocv.results import Annotation
from biocv.selection import Assessment

MAX_PLOTTED_TERMS = 20  # the number of distinguishable colours


@dataclass(frozen=True, eq=False)
class ReferenceComparison:
    """The annotation, each observation's reference label, and the inputs of the R cross-check."""

    annotation: Annotation | None = None
    observation_labels: dict[str, pd.DataFrame] = field(default_factory=dict)
    r_check_inputs: tuple[Grouping, Grouping] | None = None


def compare_recommended_labels(
    assessment: Assessment,
    rows: NDArray[np.intp],
    n_total: int,
    reference_data: ReferenceGroups | MarkerSets | None,
    test_options: PermutationTestOptions,
    *,
    check_r: bool,
) -> ReferenceComparison:
    """Compare the recommended labels of `rows`, out of `n_total`, with the reference, if any."""
    if reference_data is None:
        return ReferenceComparison()
    recommended = NamedClusterings.from_subset(assessment.best, assessment.labels, rows, n_total)
    annotation = annotate_clusters(recommended, reference_data, test_options)
    observation_labels = _build_observation_labels(
        reference_data, annotation, assessment.labels, rows
    )
    if check_r and isinstance(reference_data, ReferenceGroups):
        return ReferenceComparison(
            annotation, observation_labels, align_with_default_terms(recommended, reference_data)
        )
    return ReferenceComparison(annotation, observation_labels)


def _build_observation_labels(
    reference_data: ReferenceGroups | MarkerSets,
    annotation: Annotation,
    labels: pd.Series,
    rows: NDArray,
) -> dict[str, pd.DataFrame]:
    """Label the observations at `rows`, as columns of the kind `"reference"` or `"term"`.

    With a hard reference, the label is the reference type. With overlapping terms, it is the most
    enriched term that names a cluster and contains the observation. With marker sets, it is the
    name of the cell's cluster in `labels`.
    """
    if isinstance(reference_data, MarkerSets):
        names = annotation.clusters.set_index("cluster")["name"]
        return {"term": labels.map(names).to_frame("the set that names its cluster")}
    reference, (reference_rows, _) = (
        reference_data.groups,
        find_reference_rows(reference_data, rows),
    )
    if reference.kind == "hard":
        title_codes, names = pd.factorize(get_group_titles(reference))
        types = as_categorical(
            remap_codes(take_with_fill(reference.codes, reference_rows, -1), title_codes), names
        )
        return {"reference": pd.DataFrame({reference_data.name or "reference": types})}
    naming_terms = annotation.clusters.sort_values("fdr", kind="stable")["term"].dropna().unique()
    terms = reference.groups.astype(str).get_indexer(naming_terms[:MAX_PLOTTED_TERMS])
    members = reference.matrix[:, terms].toarray() > 0
    title_codes, names = pd.factorize(get_group_titles(reference)[terms])
    codes = np.full(reference.n_objects, -1)
    for index in reversed(range(len(terms))):  # the most significant term is written last
        codes[members[:, index]] = title_codes[index]
    best_terms = as_categorical(take_with_fill(codes, reference_rows, -1), names)
    return {"term": pd.DataFrame({"the best terms": best_terms})}
