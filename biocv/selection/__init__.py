"""Estimate the number of clusters and test each cluster, on arrays."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = [
    "Assessment",
    "Stability",
    "Sweep",
    "column_stability",
    "gap_statistic",
    "prediction_strength",
    "stability",
    "sweep",
    "validate",
]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
