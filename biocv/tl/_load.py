"""Loading of stored results."""

from biocv.anndata_io import load

__all__ = ["load"]
