"""Readers and writers of expression tables, labels and gene sets."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = [
    "read_aliases",
    "read_expression",
    "read_groups",
    "read_labels",
    "read_r_silhouette",
    "read_r_table",
    "read_rds",
    "write_table",
]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
