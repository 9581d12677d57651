"""Simulated data with a ground truth.

Each generator takes a size `n` and an `rng`, and returns the observations and their population
labels. The number of dimensions is random too.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from scipy import sparse

import biocv as bcv

DIMENSIONS = (2, 5, 10, 30)


def embed_in_noise(signal, rng, noise_sd=1.0):
    """Add isotropic noise in at least as many dimensions, and apply a random rotation."""
    d = max(rng.choice(DIMENSIONS), signal.shape[1])
    X = noise_sd * rng.normal(size=(len(signal), d))
    X[:, : signal.shape[1]] += signal
    return X @ np.linalg.qr(rng.normal(size=(d, d)))[0]


def label_as_one_population(X):
    return X, np.zeros(len(X), dtype=int)


def make_isotropic_gaussian(n, rng):
    return label_as_one_population(embed_in_noise(np.zeros((n, 1)), rng))


def make_elongated_gaussian(n, rng):
    return label_as_one_population(
        embed_in_noise(rng.choice([3, 6, 10]) * rng.normal(size=(n, 1)), rng)
    )


def make_counts(n, rng):
    """Draw Poisson or negative binomial counts of 1,000 genes from one profile, at uneven depth."""
    profile = rng.lognormal(rng.choice([-2, -1, 0]), 1.3, 1000)
    means = profile * rng.lognormal(0, rng.choice([0.3, 0.5, 0.8]), (n, 1))
    return label_as_one_population(
        rng.poisson(means * rng.gamma(3, 1 / 3, means.shape) if rng.random() < 0.5 else means)
    )


def draw_feature_count(rng):
    """Draw a dimension of an embedding, or a number of features for a split-half test."""
    return rng.choice([*DIMENSIONS, 200])


def make_skewed(n, rng):
    shape = n, draw_feature_count(rng)
    return label_as_one_population(
        rng.lognormal(0, 0.7, shape) if rng.random() < 0.5 else rng.exponential(size=shape)
    )


def make_uniform(n, rng):
    return label_as_one_population(rng.random((n, draw_feature_count(rng))))


def make_heavy_tailed(n, rng):
    return label_as_one_population(rng.standard_t(3, (n, draw_feature_count(rng))))


def make_sparse_peaks(n, rng):
    """About 100 reads an observation, from one distribution over 5,000 peaks."""
    rates = rng.lognormal(0, 1.2, 5000)
    read_counts = rng.poisson(rng.lognormal(np.log(100), 0.5, n)) + 5
    rows = np.repeat(np.arange(n), read_counts)
    peaks = rng.choice(len(rates), len(rows), p=rates / rates.sum())
    return sparse.csr_matrix((np.ones(len(rows)), (rows, peaks))), np.zeros(n, dtype=int)


def make_curve(n, rng):
    """Draw points on a half circle, a horseshoe, an S-curve or a helix."""
    t = rng.random(n)
    angle = np.pi * t * rng.choice([1, 1.6])
    turn = 3 * np.pi * (t - 0.5)
    arc = 15 * np.column_stack([np.cos(angle), np.sin(angle), 0 * t])
    s = 12 * np.column_stack([np.sin(turn), np.sign(turn) * (np.cos(turn) - 1), 0 * t])
    helix = 8 * np.column_stack([np.cos(turn), np.sin(turn), 3 * t])
    return [arc, arc, s, helix][rng.integers(4)]


def make_trajectory(n, rng):
    return label_as_one_population(embed_in_noise(make_curve(n, rng), rng, rng.choice([0.3, 1])))


def make_two_trajectories(n, rng):
    truth = np.arange(n) % 2
    return embed_in_noise(np.column_stack([make_curve(n, rng), 40 * truth]), rng), truth


def make_two_rings(n, rng):
    """Draw two rings, either concentric or side by side."""
    truth, angle = np.arange(n) % 2, 2 * np.pi * rng.random(n)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    nested, apart = ring * (8 + 16 * truth[:, None]), 10 * ring + 40 * truth[:, None]
    return embed_in_noise(nested if rng.random() < 0.5 else apart, rng, 0.7), truth


def make_rare_population(n, rng):
    truth = (np.arange(n) < min(30, n // 8)).astype(int)
    return embed_in_noise(rng.choice([12, 30]) * truth[:, None], rng), truth


def make_three_collinear_gaussians(n, rng):
    truth = np.arange(n) % 3
    return embed_in_noise(5.0 * truth[:, None], rng), truth


def preprocess_counts(counts):
    """Preprocess counts as in the scanpy tutorial, which scales the genes."""
    import scanpy as sc

    adata = AnnData(counts[:, counts.any(axis=0)].astype(np.float32))
    adata.obs["total_counts"] = adata.X.sum(axis=1)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=30)
    return adata


@dataclass(frozen=True)
class Scenario:
    """A data generator, its number of populations, and whether it has no split to trust."""

    generator: Callable
    n_populations: int
    is_noise: bool = False

    def simulate(self, n, seed):
        X, truth = self.generator(n, np.random.default_rng([seed, n]))
        adata = (
            preprocess_counts(X) if self.generator is make_counts else AnnData(X.astype(np.float32))
        )
        if self.generator is make_sparse_peaks:
            bcv.pp.prepare(adata, axis="obs")
        return adata, truth


SCENARIOS = {
    "Round Gaussian": Scenario(make_isotropic_gaussian, 1, is_noise=True),
    "Long Gaussian": Scenario(make_elongated_gaussian, 1, is_noise=True),
    "Counts of uneven depth": Scenario(make_counts, 1, is_noise=True),
    "Skewed cloud": Scenario(make_skewed, 1, is_noise=True),
    "Uniform cloud": Scenario(make_uniform, 1, is_noise=True),
    "Sparse peaks": Scenario(make_sparse_peaks, 1, is_noise=True),
    "Heavy-tailed cloud": Scenario(make_heavy_tailed, 1, is_noise=True),
    "Curved trajectory": Scenario(make_trajectory, 1),
    "Two trajectories": Scenario(make_two_trajectories, 2),
    "Two rings": Scenario(make_two_rings, 2),
    "30 observations far from the rest": Scenario(make_rare_population, 2),
    "Three Gaussians in a row": Scenario(make_three_collinear_gaussians, 3),
}
