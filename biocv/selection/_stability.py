"""The stability functions that are public as `biocv.selection`."""

from biocv.stability import Stability, column_stability, prediction_strength, stability

__all__ = ["Stability", "column_stability", "prediction_strength", "stability"]
