"""Low-dimensional embeddings: Euclidean coordinates for any distance, and a UMAP-like layout."""

import numpy as np
from numpy.typing import NDArray

from biocv.core._distances import compute_distance_tile
from biocv.core._neighbors import build_neighbor_matrix, find_nearest_neighbors
from biocv.core._pca import compute_leading_eigenpairs, compute_randomized_pca
from biocv.core._sampling import get_strided_slice
from biocv.core._space import Space

MAX_UNREDUCED_FEATURES = 100  # data with more features is reduced to principal components
N_COMPONENTS = 50
MAX_LANDMARKS = 600
BATCH_SIZE = 128  # observations per side of a distance tile

N_NEIGHBORS = 10  # attract each observation
N_NEGATIVE_SAMPLES = 10  # repel each observation, drawn again in each epoch
N_EPOCHS = 150
INITIAL_STD = 5  # in units of the range of the forces
# The attraction is too weak to recover a point that starts or moves farther out.
MAX_INITIAL_COORDINATE, MAX_STEP_LENGTH = 12, 2
REPULSION_EPSILON = 0.05  # keeps the repulsion finite between coincident points
# The learning rate decays while the repulsion grows, so clusters first form and then separate.
LEARNING_RATES = np.linspace(3, 0, N_EPOCHS, endpoint=False, dtype=np.float32)
REPULSION_WEIGHTS = np.linspace(1, 5, N_EPOCHS, dtype=np.float32)


def compute_coordinates(space: Space) -> NDArray:
    """Return low-dimensional Euclidean coordinates for the observations of any space.

    These are the features themselves if there are at most `MAX_UNREDUCED_FEATURES`. Otherwise they
    are principal components, or principal coordinates if the distance has no coordinates.
    """
    if not space.has_coordinates or space.metric == "jaccard":
        return _compute_principal_coordinates(space)
    if space.n_features > MAX_UNREDUCED_FEATURES:
        return compute_randomized_pca(space, N_COMPONENTS)
    return space.get_native_rows(slice(None))


def _compute_principal_coordinates(space: Space) -> NDArray:
    """Embed the observations by landmark MDS (de Silva and Tenenbaum 2004)."""
    landmarks = np.arange(len(space))[get_strided_slice(len(space), MAX_LANDMARKS)]
    power = 2 if space.metric in ("euclidean", "manhattan", "precomputed", "mixed") else 1

    def compute_centred_squares(rows: NDArray[np.intp]) -> NDArray:
        squared = np.hstack(
            [compute_distance_tile(space, rows, columns) for columns in _split_batches(landmarks)]
        )
        squared = squared.astype(float) ** power  # the other distances are already squared
        return squared - squared.mean(axis=1, keepdims=True)

    landmark_squares = np.vstack(
        [compute_centred_squares(rows) for rows in _split_batches(landmarks)]
    )
    mean = landmark_squares.mean(axis=0)
    variances, vectors = compute_leading_eigenpairs((mean - landmark_squares) / 2, N_COMPONENTS)
    projection = vectors / (2 * np.sqrt(np.where(variances > 0, variances, np.inf)))
    batches = _split_batches(np.arange(len(space)))
    return np.vstack([(mean - compute_centred_squares(rows)) @ projection for rows in batches])


def _split_batches(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.array_split(rows, 1 + len(rows) // BATCH_SIZE)


def compute_neighbor_embedding(X: NDArray, seed: int) -> NDArray[np.float32]:
    """Embed the rows of `X` in two dimensions, preserving neighbours, for data without a UMAP.

    The layout starts from the first two principal components and applies the simplest form of
    UMAP's forces (McInnes et al. 2018). It uses no labels, so it is not biased towards a
    clustering. Importing and compiling umap-learn would take over ten seconds.
    """
    space, rng, n = Space(X, "euclidean"), np.random.default_rng(seed), len(X)
    neighbors = find_nearest_neighbors(space, int(np.clip(n // 10, 2, N_NEIGHBORS)))[0]
    adjacency = build_neighbor_matrix(neighbors, np.ones(neighbors.shape))
    adjacency = (adjacency + adjacency.T).tocsr()  # an edge attracts both of its endpoints
    degrees = np.diff(adjacency.indptr)
    initial = compute_randomized_pca(space, 2)
    initial = np.pad(initial, ((0, 0), (0, 2 - initial.shape[1])))
    initial = INITIAL_STD * initial / (initial[:, 0].std() or 1)
    initial = initial.clip(-MAX_INITIAL_COORDINATE, MAX_INITIAL_COORDINATE)
    initial = initial + rng.normal(0, 0.01, (n, 2))
    points = (initial[:, 0] + 1j * initial[:, 1]).astype(np.complex64)  # a point is x + iy

    for learning_rate, repulsion_weight in zip(LEARNING_RATES, REPULSION_WEIGHTS, strict=True):
        neighbor_offsets = points[adjacency.indices] - np.repeat(points, degrees)
        forces = neighbor_offsets / (1 + _compute_squared_norms(neighbor_offsets))
        attraction = np.add.reduceat(forces, adjacency.indptr[:-1]) / degrees
        negative_offsets = points - points[rng.integers(n, size=(N_NEGATIVE_SAMPLES, n))]
        squared = _compute_squared_norms(negative_offsets)
        forces = negative_offsets / ((REPULSION_EPSILON + squared) * (1 + squared))
        repulsion = forces.mean(axis=0)
        steps = learning_rate * (attraction + repulsion_weight * repulsion)
        points += steps / np.maximum(np.abs(steps) / MAX_STEP_LENGTH, 1)
    return np.column_stack([points.real, points.imag])


def _compute_squared_norms(offsets: NDArray[np.complex64]) -> NDArray[np.float32]:
    return offsets.real**2 + offsets.imag**2
