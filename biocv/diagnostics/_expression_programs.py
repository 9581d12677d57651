"""Find splits that one gene set explains: sex, receptor genes, cell cycle or stress."""

import numpy as np

from biocv.diagnostics._diagnosis import Diagnosis, make_diagnosis
from biocv.diagnostics._pooled_expression import LeafMask, PooledExpression

N_TOP_GENES = 30
MIN_Z_SCORE = 4
# Cause -> description, minimum fraction of the difference, and minimum number of genes. The
# cell-cycle and stress lists cover only part of their programs, and share genes with others.
PROGRAMS = {
    "sex": ("sex-linked genes", 0.5, 1),
    "receptor genes": ("immunoglobulin or T-cell receptor genes", 0.5, 1),
    "cell cycle": ("cell-cycle genes", 0.4, 4),
    "stress": ("immediate early or heat shock genes", 0.4, 4),
}


def find_expression_program(
    pooled: PooledExpression, node: LeafMask, neighbor: LeafMask, neighbor_name: str
) -> Diagnosis | None:
    """Name the gene set that dominates the largest log differences between the two clusters."""
    means, variances = pooled.log_means.pool(node, neighbor)
    squares, variance = (means[0] - means[1]) ** 2, variances.sum(axis=0)
    significant = np.flatnonzero(squares > MIN_Z_SCORE**2 * variance + 1e-6)
    top_genes = significant[np.argsort(-squares[significant], kind="stable")[:N_TOP_GENES]]
    for cause, (description, min_fraction, min_gene_count) in PROGRAMS.items():
        members = top_genes[pooled.gene_sets[cause][top_genes]]
        if len(members) < min_gene_count:
            continue
        fraction = squares[members].sum() / squares[top_genes].sum()
        if fraction >= min_fraction:
            return make_diagnosis(
                cause,
                f"Its top markers against {neighbor_name} are {description} "
                f"({', '.join(pooled.genes[members[:3]])}), with {fraction:.0%} of the difference.",
            )
    return None
