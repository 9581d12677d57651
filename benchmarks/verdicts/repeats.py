"""Reproducibility of the verdict across seeds, row orders and float dtypes.

python -m benchmarks.verdicts.repeats
"""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import biocv as bcv
from benchmarks.verdicts.labelled_sets import SCORED_KINDS, load_index, read_values


def validate_variant(adata, run, axis="obs", from_values=False):
    """Validate with the seed and row order of `run`, alternating float32 and float64."""
    order = np.random.default_rng(run).permutation(adata.n_obs if axis == "obs" else adata.n_vars)
    adata = (adata[order] if axis == "obs" else adata[:, order]).copy()
    dtype = (np.float32, np.float64)[run % 2]
    adata.X = adata.X.astype(dtype)
    if "X_pca" in adata.obsm:
        adata.obsm["X_pca"] = adata.obsm["X_pca"].astype(dtype)
    if from_values:
        bcv.pp.prepare(adata, axis=axis)
    result = bcv.tl.validate(adata, axis=axis, markers=False, rng=run, n_jobs=1)
    return result.objects["cluster"], result.structure


def measure_agreement(adata, n_runs, axis="obs", from_values=False):
    labels, structures = zip(
        *(validate_variant(adata, run, axis, from_values) for run in range(n_runs)), strict=True
    )
    aris = [bcv.metrics.adjusted_rand_score(*pair) for pair in combinations(labels, 2)]
    return {
        "ARI": np.mean(aris),
        "same structure": pd.Series(structures).value_counts(normalize=True).max(),
    }


def measure_dataset_agreement(name):
    warnings.simplefilter("ignore")
    return measure_agreement(read_values(name, 15_000)[0], 3, from_values=True)


def main():
    import scanpy as sc

    with warnings.catch_warnings(action="ignore"):
        print("pbmc68k_reduced", measure_agreement(sc.datasets.pbmc68k_reduced(), 20))
    print("Spellman", measure_agreement(bcv.datasets.spellman(), 20, "var"))
    names = load_index(SCORED_KINDS).index
    table = pd.DataFrame(Parallel(-1)(map(delayed(measure_dataset_agreement), names)), names)
    print("From values", table.mean().round(3).to_dict())
    print(table.nsmallest(8, "ARI").round(2).to_string())


if __name__ == "__main__":
    main()
