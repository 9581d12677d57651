"""Fraction of seeds with the correct verdict, on simulated data with a ground truth.

python -m benchmarks.verdicts.known [FIRST_SEED]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import biocv as bcv
from benchmarks.verdicts.shapes import SCENARIOS, make_rare_population

SEED_COUNTS = {150: 12, 600: 12, 3000: 5, 20_000: 1}  # observation count -> number of seeds


def is_verdict_correct(name, n, seed):
    """Noise has no trusted split, and other data has its true populations."""
    scenario = SCENARIOS[name]
    adata, truth = scenario.simulate(n, seed)
    result = bcv.tl.validate(adata, markers=False, rng=seed, n_jobs=1)
    if scenario.is_noise:
        return not result.hierarchy["trusted"].any()
    populations = adata.obs["biocv_population"]
    is_correct = populations.nunique() == scenario.n_populations
    is_correct &= bcv.metrics.adjusted_rand_score(populations.to_numpy(), truth) > 0.8
    if scenario.n_populations == 1:
        is_correct &= not result.hierarchy["grade"].eq("distinct").any()
    if scenario.generator is make_rare_population:
        is_correct &= result.best_clusters["trusted"].all()
    return is_correct


def are_random_labels_unsupported(n, seed):
    """Label data of any shape at random. `seed` selects the scenario."""
    rng = np.random.default_rng(seed)
    adata, _ = list(SCENARIOS.values())[seed % len(SCENARIOS)].simulate(n, seed)
    adata.obs["random"] = rng.integers(rng.choice([2, 4, min(n // 30, 50)]), size=n).astype(str)
    result = bcv.tl.validate(adata, keys="random", markers=False, n_replicates=0, n_jobs=1)
    clusters = result.best_clusters
    return clusters["grade"].eq("unsupported").any() and not clusters["supported"].any()


def is_one_random_label_unsupported(n, seed):
    """Give a fifth of two real populations a random label. The real ones keep their grades."""
    adata, truth = SCENARIOS[("Two rings", "Two trajectories")[seed % 2]].simulate(n, seed)
    is_random = np.random.default_rng(seed).permutation(n) < n // 5
    adata.obs["real"] = truth.astype(str)
    adata.obs["mixed"] = np.where(is_random, "random", adata.obs["real"])
    real, mixed = (
        bcv.tl.validate(adata, keys=key, markers=False, n_replicates=0, n_jobs=1).best_clusters
        for key in ("real", "mixed")
    )
    return mixed["grade"].to_dict() == {**real["grade"], "random": "unsupported"}


def main(first_seed="4000"):
    runs = [
        (n, int(first_seed) + seed) for n, count in SEED_COUNTS.items() for seed in range(count)
    ]
    with Parallel(-1) as parallel:
        rows = {
            name: parallel(delayed(is_verdict_correct)(name, *run) for run in runs)
            for name in SCENARIOS
        }
        for name, check in {
            "Random labels": are_random_labels_unsupported,
            "One random label among real ones": is_one_random_label_unsupported,
        }.items():
            rows[name] = parallel(delayed(check)(*run) for run in runs)
    table = pd.DataFrame(rows, index=[n for n, _ in runs])
    accuracy = table.groupby(level=0).mean().T.assign(All=table.mean())
    print(accuracy.to_string(float_format="{:.0%}".format))


if __name__ == "__main__":
    main(*sys.argv[1:])
