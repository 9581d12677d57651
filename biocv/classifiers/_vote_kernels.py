"""The kernel that counts the classifiers predicting each label.

numpy would compare every pair of classifiers, which takes seconds for dozens of them on a million
cells.
"""

import numpy as np
from numpy.typing import NDArray

from biocv.core import Codes, compile_kernel


@compile_kernel
def count_matching_labels(codes: Codes, n_labels: int) -> NDArray[np.int16]:
    """Count, for each entry of `codes`, the classifiers that give its sample the same label.

    `codes` is classifiers x samples. A count includes the entry itself, and a missing label, -1, is
    counted like any other.
    """
    n_classifiers, n_samples = codes.shape
    label_counts = np.empty((n_classifiers, n_samples), dtype=np.int16)
    votes = np.zeros(n_labels + 1, dtype=np.int16)
    for i in range(n_samples):
        for j in range(n_classifiers):
            votes[codes[j, i] + 1] += 1
        for j in range(n_classifiers):
            label_counts[j, i] = votes[codes[j, i] + 1]
        for j in range(n_classifiers):
            votes[codes[j, i] + 1] = 0
    return label_counts
