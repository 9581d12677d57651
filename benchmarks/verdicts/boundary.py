"""Type I error rate and power of `tl.boundary`.

python -m benchmarks.verdicts.boundary [SEEDS]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed

import biocv as bcv
from benchmarks.verdicts.shapes import SCENARIOS, embed_in_noise

SIZES = (150, 600, 3000)


def split_and_test(adata, method, seed):
    """Cluster with k = 2. Return whether `p_gap` and `p_difference` are at most 0.05."""
    bcv.tl.sweep(adata, method=method, n_clusters=2, n_restarts=1, rng=seed, n_jobs=1)
    result = bcv.tl.boundary(adata, f"biocv_{method}_2", 0, 1, markers=False)
    return result.p_gap <= 0.05, result.p_difference <= 0.05


def run_null_trial(name, method, n, seed):
    return split_and_test(SCENARIOS[name].simulate(n, seed)[0], method, seed)


def run_two_gaussian_trial(distance, method, n, seed):
    X = embed_in_noise(distance * (np.arange(n) % 2.0)[:, None], np.random.default_rng([seed, n]))
    return split_and_test(AnnData(X), method, seed)


def format_rejection_rates(trial, kinds, seeds):
    runs = list(product(kinds, ("leiden", "kmeans"), SIZES, range(1000, 1000 + seeds)))
    index = pd.MultiIndex.from_tuples(runs, names=["data", "cut by", "n", "seed"])
    significant = pd.DataFrame(Parallel(-1)(delayed(trial)(*run) for run in runs), index)
    significant = significant.set_axis(["gap", "difference"], axis=1)
    table = significant.groupby(["data", "cut by", "n"]).mean().unstack()
    return (
        f"{table.to_string(float_format='{:.0%}'.format)}\n{significant.mean().round(3).to_dict()}"
    )


def main(seeds="50"):
    nulls = [name for name, scenario in SCENARIOS.items() if scenario.is_noise]
    print("One cloud", format_rejection_rates(run_null_trial, nulls, int(seeds)), sep="\n")
    print(
        "Two Gaussians, by their distance",
        format_rejection_rates(run_two_gaussian_trial, (2.5, 3, 4, 5, 6), int(seeds)),
        sep="\n",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
