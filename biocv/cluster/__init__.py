"""Algorithms that make one clustering from the rows of an array."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = ["KMeans", "Som", "Tree", "hierarchical", "kmeans", "leiden", "som"]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
