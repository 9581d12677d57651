"""Compute the same quantities in biocv and in R, on arrays, and compare them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
