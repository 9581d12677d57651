"""Vote bounds and diversity of classifier ensembles."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = [
    "Bounds",
    "Joint",
    "MajorityBounds",
    "Region",
    "check_properties",
    "diversity",
    "diversity_bounds",
    "diversity_correlation",
    "diversity_curve",
    "feasible_region",
    "independent_accuracy",
    "majority_accuracy",
    "majority_bounds",
    "majority_curve",
    "pairwise_diversity",
    "relative_diversity",
]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
