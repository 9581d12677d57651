"""The result classes by stored name. Users' files contain these names, so they cannot change."""

from biocv.results._annotation import Annotation
from biocv.results._base import Result
from biocv.results._boundaries import Boundary, Relabelling
from biocv.results._clustering import EmbeddingComparison, SilhouetteResult, SomResult, SweepResult
from biocv.results._consensus import ConsensusResult, ConsensusSweep, VoteResult
from biocv.results._stability import Robustness, StabilityResult
from biocv.results._validation import Validation

RESULT_CLASSES: dict[str, type[Result]] = {
    result_class.__name__: result_class
    for result_class in (
        Annotation,
        Boundary,
        ConsensusResult,
        ConsensusSweep,
        EmbeddingComparison,
        Relabelling,
        Robustness,
        SilhouetteResult,
        SomResult,
        StabilityResult,
        SweepResult,
        Validation,
        VoteResult,
    )
}
