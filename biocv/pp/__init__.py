"""Preprocessing of gene profiles and counts."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = [
    "filter_complete",
    "filter_cv",
    "filter_fold_change",
    "impute",
    "pca",
    "prepare",
    "standardize",
]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
