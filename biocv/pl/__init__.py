"""Plots of results."""

import lazy_loader

# The public API. The stub also exports the names that other packages import.
__all__ = [
    "annotate",
    "boundary",
    "cluster_tree",
    "compare_embeddings",
    "consensus_cdf",
    "consensus_heatmap",
    "consensus_over_k",
    "crosscheck",
    "dendrogram_heatmap",
    "diversity_curve",
    "embedding",
    "enrichment",
    "feasible_region",
    "hierarchy",
    "improvement_curve",
    "index_curves",
    "majority_curve",
    "matching",
    "pc_plane",
    "pc_profiles",
    "permutation",
    "profiles",
    "robustness",
    "scree",
    "silhouette",
    "stability",
    "transport",
    "varying_k",
    "vote",
]
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
__dir__ = __all__.copy
