"""Candidate embeddings: the raw components, Harmony's, and several over-corrected ones."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA


def run_harmony(adata, **options):
    import harmonypy

    X = adata.obsm["X_pca"]
    corrected = harmonypy.run_harmony(X, adata.obs, "batch", verbose=False, **options).Z_corr
    return np.asarray(corrected, dtype=np.float32)


def transform_per_batch(X, adata, transform):
    transformed = X.copy()
    for rows in adata.obs.groupby("batch", observed=True).indices.values():
        transformed[rows] = transform(X[rows])
    return transformed


def make_overcorrected_embeddings(adata, corrected):
    """Return embeddings, by name, that mix the batches at the cost of biological signal."""
    rng, raw = np.random.default_rng(0), adata.obsm["X_pca"]
    kmeans = KMeans(6, n_init=3, random_state=0).fit(corrected)
    return {
        "Harmony, forced": run_harmony(adata, theta=50, lamb=0.01, sigma=0.5, nclust=5),
        "Main axes dropped": PCA().fit_transform(corrected)[:, 3:],
        "Clusters pulled together": corrected - 0.85 * kmeans.cluster_centers_[kmeans.labels_],
        "Noise added": corrected + 0.7 * corrected.std(axis=0).max() * rng.normal(size=raw.shape),
        "A little noise": corrected
        + 0.25 * corrected.std(axis=0).max() * rng.normal(size=raw.shape),
        "Centred in each batch": transform_per_batch(raw, adata, lambda X: X - X.mean(axis=0)),
        "A PCA of each batch": transform_per_batch(raw, adata, PCA().fit_transform),
        "Whitened in each batch": transform_per_batch(raw, adata, PCA(whiten=True).fit_transform),
        "Ranked in each batch": transform_per_batch(
            raw, adata, lambda X: X.argsort(axis=0).argsort(axis=0) / len(X)
        ),
    }
