"""Hypothesis tests of cluster boundaries: the density-gap and split-half tests."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
