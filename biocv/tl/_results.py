"""Re-exports of the result and option classes that are public under `biocv.tl`."""

from biocv.reference import ReferenceOptions
from biocv.results import (
    Annotation,
    Boundary,
    ConsensusResult,
    ConsensusSweep,
    EmbeddingComparison,
    Relabelling,
    Result,
    Robustness,
    SilhouetteResult,
    SomResult,
    StabilityResult,
    SweepResult,
    Validation,
    VoteResult,
)

__all__ = [
    "Annotation",
    "Boundary",
    "ConsensusResult",
    "ConsensusSweep",
    "EmbeddingComparison",
    "ReferenceOptions",
    "Relabelling",
    "Result",
    "Robustness",
    "SilhouetteResult",
    "SomResult",
    "StabilityResult",
    "SweepResult",
    "Validation",
    "VoteResult",
]
