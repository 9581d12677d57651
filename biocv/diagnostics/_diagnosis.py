"""The causes of a cluster other than a cell type, and the advice for each."""

from typing import NamedTuple

# In order of precedence. A cluster with a technical cause is not trusted.
TECHNICAL_ADVICE = {
    "doublets": "Remove these cells, or confirm them with a doublet caller, and cluster again.",
    "ambient": "Remove these droplets with stricter cell calling, and cluster again.",
    "low quality": "Remove these cells with stricter QC thresholds, and cluster again.",
    "outlier sample": "Check the sample's quality, and remove it before clustering again.",
    "repeated measures": "Keep one sample per patient, or their mean, and cluster again.",
    "batch": "Integrate the batches if you have not, or confirm the cluster in another sample.",
    "depth": "Merge it with that cluster, or use a normalisation that removes depth.",
}
# A remark leaves `trusted` unchanged: the split is true, but it may not be a cell type.
REMARK_ADVICE = {
    "sex": "To find types, cluster without XIST and the Y genes.",
    "receptor genes": "To find types rather than clones, cluster without the receptor genes.",
    "cell cycle": "Report it as a cell-cycle state, or regress out the cycle and cluster again.",
    "stress": "Dissociation induces these genes: confirm the state in situ, or merge the two.",
    "condition": "Report it as a state of that condition, or integrate to compare conditions.",
}
TECHNICAL_CAUSES = tuple(TECHNICAL_ADVICE)
ARTEFACT_CAUSES = ("doublets", "ambient", "low quality")  # such cells should be removed
REMARK_CAUSES = tuple(REMARK_ADVICE)


class Diagnosis(NamedTuple):
    """A cause, its evidence in one sentence, and what to do about it."""

    cause: str
    evidence: str
    advice: str


def make_diagnosis(cause: str, evidence: str, advice: str | None = None) -> Diagnosis:
    """Create a diagnosis, by default with the standard advice for `cause`."""
    return Diagnosis(cause, evidence, advice or (TECHNICAL_ADVICE | REMARK_ADVICE)[cause])


def select_diagnosis(*diagnoses: Diagnosis | None) -> Diagnosis | None:
    """Return the first diagnosis of the cause with the highest precedence, or None."""
    causes = (*TECHNICAL_CAUSES, "unsupported", *REMARK_CAUSES)
    return min(filter(None, diagnoses), key=lambda found: causes.index(found.cause), default=None)
