"""Many clusterings: making them, and their consensus."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = [
    "Consensus",
    "ConsensusCdf",
    "coassociation",
    "consensus",
    "consensus_cdf",
    "generate",
]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
