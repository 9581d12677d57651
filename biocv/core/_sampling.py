"""Random seeds, and random or systematic samples of row indices."""

import numpy as np
from numpy.typing import NDArray

from biocv.core._errors import check_count

type Seed = int | np.integer | np.random.Generator | None


def as_seed(rng: Seed) -> int:
    """Convert `rng` to an integer seed that can be recorded to reproduce the run."""
    if rng is None or isinstance(rng, np.random.Generator):
        return spawn_seeds(rng, 1)[0]
    check_count("rng", rng, 0)
    return int(rng)


def spawn_seeds(rng: Seed, n_seeds: int) -> list[int]:
    """Draw one seed per task in advance, so that results do not depend on task scheduling."""
    source = rng if rng is None or isinstance(rng, np.random.Generator) else as_seed(rng)
    return np.random.default_rng(source).integers(2**31 - 1, size=n_seeds).tolist()


def sample_rows(n_rows: int, max_size: int, rng: Seed) -> NDArray[np.int64]:
    """Draw up to `max_size` of `n_rows` row indices without replacement, in ascending order."""
    return np.sort(np.random.default_rng(rng).choice(n_rows, min(n_rows, max_size), replace=False))


def get_strided_slice(n_rows: int, max_size: int) -> slice:
    """Return a slice with a constant stride that selects up to `max_size` of `n_rows` rows.

    It selects every row if `n_rows` is less than `max_size`.

    >>> list(range(10))[get_strided_slice(10, 4)]
    [0, 3, 6, 9]
    """
    return slice(None, None, 1 + n_rows // max_size)


def select_evenly_spaced(n_rows: int, max_size: int) -> NDArray[np.intp]:
    """Return up to `max_size` evenly spaced row indices, including the first and the last.

    >>> select_evenly_spaced(10, 3).tolist()
    [0, 4, 9]
    """
    return np.linspace(0, n_rows - 1, min(n_rows, max_size)).round().astype(np.intp)


def sample_with_cluster_minimum(
    codes: NDArray, sample_size: int, min_per_cluster: int, rng: Seed
) -> NDArray[np.intp]:
    """Draw about `sample_size` row indices, in ascending order, oversampling small clusters.

    A cluster that would contribute fewer than `min_per_cluster` rows contributes about that many.
    """
    sizes = np.bincount(codes + 1)[codes + 1]  # unlabelled rows (-1) count as one cluster
    probabilities = np.maximum(sample_size / max(len(codes), 1), min_per_cluster / sizes)
    return np.flatnonzero(np.random.default_rng(rng).random(len(codes)) < probabilities)
