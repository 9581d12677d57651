"""The Wilcoxon rank-sum test, and the area under the ROC curve (AUC), U / (n1 n2).

`compute_auc` compares two vectors. `RankTest` is vectorised over the genes of a sparse matrix and
does not rank the zeros; one call per gene and cluster would take minutes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from biocv.core import Codes, compile_kernel, compute_cluster_sizes

SIGN_BIT = 1 << 31  # of a float32


def compute_auc(values: NDArray, others: NDArray) -> float:
    """Return the probability that one of `values` exceeds one of `others`; a tie counts 0.5."""
    values, others = values[~np.isnan(values)], np.sort(others[~np.isnan(others)])
    if not len(values) or not len(others):
        return 0.5
    rank_sums = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return float(rank_sums.mean() / 2 / len(others))


@dataclass(frozen=True, eq=False)
class RankTest:
    """One-versus-rest Wilcoxon rank-sum tests. Each array is groups x genes.

    `means` and `positive_fractions` describe each group's own values. `z` assumes equal weights.
    """

    auc: NDArray
    means: NDArray
    positive_fractions: NDArray
    sizes: NDArray
    tie_terms: NDArray
    has_negative_values: bool

    @cached_property
    def z(self) -> NDArray:
        """The normal approximation of each statistic, corrected for ties."""
        n, sizes = self.sizes.sum(), self.sizes[:, None]
        tie_correction = 1 - self.tie_terms / (n**3.0 - n)
        tie_correction[~(tie_correction > 1e-12)] = np.inf
        variance = tie_correction * (n + 1) / (12 * np.maximum(sizes * (n - sizes), 1))
        return (self.auc - 0.5) / np.sqrt(variance)

    @classmethod
    def from_matrix(cls, X: sparse.csr_array, codes: Codes) -> RankTest:
        """Test each column of `X`. The zeros form one tie, so only stored values are sorted."""
        return cls.from_blocks([X], codes, X.shape[1])

    @classmethod
    def from_blocks(
        cls,
        blocks: Iterable[sparse.csr_array],
        codes: Codes,
        n_genes: int,
        weights: NDArray | None = None,
    ) -> RankTest:
        """Test consecutive blocks of rows, in 8 bytes per stored value.

        `weights` has the weight of each row of a group where that group is among "the rest".
        """
        sizes = compute_cluster_sizes(codes).astype(np.int64)
        weights = np.ones(len(sizes)) if weights is None else weights
        n_code_bits, keys, first_row = len(sizes).bit_length(), np.empty(0, np.uint64), 0
        has_negative_values = False
        for block in blocks:
            start, values = len(keys), block.data.astype(np.float32, copy=False)
            keys.resize(start + block.nnz, refcheck=False)
            block_codes = codes[first_row : first_row + block.shape[0]].astype(np.uint64)
            bits = values.view(np.uint32)
            _pack_keys(block.indptr, block.indices, bits, block_codes, n_code_bits, keys[start:])
            first_row += block.shape[0]
            has_negative_values |= bool(values.min(initial=0) < 0)
        keys.sort()
        sums, tie_terms = _sum_ranks(keys, n_code_bits, n_genes, sizes, weights)
        sums /= np.maximum(sizes, 1)
        mean_ranks, means, positive_fractions = sums.transpose(0, 2, 1)
        group_weights = (weights * sizes)[:, None]
        mean_ranks -= group_weights / 2
        mean_ranks /= np.maximum(group_weights.sum() - group_weights, 1)
        return cls(mean_ranks, means, positive_fractions, sizes, tie_terms, has_negative_values)


@compile_kernel
def _pack_keys(
    indptr: NDArray,
    indices: NDArray,
    bits: NDArray,
    codes: NDArray,
    n_code_bits: int,
    keys: NDArray,
) -> None:
    """Pack each stored value into an integer that sorts by gene, then value, then group."""
    for row in range(len(codes)):
        for position in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            magnitude = np.int64(bits[position] & (SIGN_BIT - 1))
            ordinal = SIGN_BIT + (-magnitude if bits[position] >= SIGN_BIT else magnitude)
            key = (np.int64(indices[position]) << 32) + ordinal
            keys[position] = np.uint64(key << n_code_bits) | codes[row]


@compile_kernel
def _sum_ranks(
    keys: NDArray, n_code_bits: int, n_genes: int, sizes: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the sums of ranks, values and positive indicators (3 x genes x groups), and ties.

    The rank of a value is the weight of the smaller values plus half that of the equal ones.
    """
    sums, tie_terms = np.zeros((3, n_genes, len(sizes))), np.zeros(n_genes)
    code_mask, start = (1 << n_code_bits) - 1, 0
    signed_keys, n_zeros = keys.view(np.int64), np.empty(len(sizes))
    for gene in range(n_genes):
        for code in range(len(sizes)):
            n_zeros[code] = sizes[code]
        weight_below, negative_weight = 0.0, 0.0
        while start < len(keys) and signed_keys[start] >> (32 + n_code_bits) == gene:
            prefix, stop, tie_weight = signed_keys[start] >> n_code_bits, start, 0.0
            while stop < len(keys) and signed_keys[stop] >> n_code_bits == prefix:
                tie_weight += weights[signed_keys[stop] & code_mask]
                stop += 1
            ordinal = (prefix & 0xFFFFFFFF) - SIGN_BIT
            if ordinal != 0:
                value = np.uint32(abs(ordinal)).view(np.float32) * np.sign(ordinal)
                for position in range(start, stop):
                    code = signed_keys[position] & code_mask
                    sums[0, gene, code] += weight_below + tie_weight / 2
                    sums[1, gene, code] += value
                    sums[2, gene, code] += ordinal > 0
                    n_zeros[code] -= 1
                tie_terms[gene] += float(stop - start) ** 3 - (stop - start)
                weight_below += tie_weight
                negative_weight += tie_weight * (ordinal < 0)
            start = stop
        zero_count, zero_weight = 0.0, 0.0
        for code in range(len(sizes)):
            zero_count += n_zeros[code]
            zero_weight += n_zeros[code] * weights[code]
        for code in range(len(sizes)):
            sums[0, gene, code] += n_zeros[code] * (negative_weight + zero_weight / 2)
            sums[0, gene, code] += sums[2, gene, code] * zero_weight
        tie_terms[gene] += zero_count**3 - zero_count
    return sums, tie_terms
