"""The verdict on real data whose features are permuted, so that the answer is known exactly.

python -m benchmarks.verdicts.permuted [SEED]

Permuting over all observations leaves no structure. Permuting within each class leaves the classes
and nothing finer.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse

from benchmarks.verdicts.labelled_sets import (
    MIN_CLASS_SIZE,
    SCORED_KINDS,
    compute_ari,
    load_index,
    read_values,
    run_validate,
    sweep_igraph,
)

MAX_SIZE = 2500


def permute_features(name, seed, *, within_classes):
    adata, labels = read_values(name, MAX_SIZE, seed)
    labels = labels[labels.map(labels.value_counts()) >= MIN_CLASS_SIZE]
    adata, rng = adata[labels.index].copy(), np.random.default_rng(seed)
    X = adata.X.toarray() if sparse.issparse(adata.X) else adata.X
    for rows in labels.groupby(labels).indices.values() if within_classes else [slice(None)]:
        X[rows] = rng.permuted(X[rows], axis=0)
    adata.X = X
    return adata, labels


def score_data_set(name, seed):
    warnings.simplefilter("ignore")
    hierarchy = run_validate(permute_features(name, seed, within_classes=False)[0]).hierarchy
    adata, labels = permute_features(name, seed, within_classes=True)
    run_validate(adata)
    labels, sweep = labels[adata.obs_names], sweep_igraph(adata)
    return {
        "over all: trusted split": hierarchy["trusted"].any(),
        "over all: any split": len(hierarchy) > 1,
        "within: biocv_fine": compute_ari(adata.obs["biocv_fine"], labels),
        "within: biocv": compute_ari(adata.obs["biocv"], labels),
        "within: resolution 1": compute_ari(sweep["1"], labels),
        "within: hindsight": max(compute_ari(sweep[key], labels) for key in sweep),
    }


def main(seed="0"):
    names = load_index(SCORED_KINDS).query("features >= 100").index
    names = names[~names.str.startswith(("atac_", "condition_"))]
    rows = Parallel(-1)(delayed(score_data_set)(name, int(seed)) for name in names)
    table = pd.DataFrame(rows, names)
    print(table.round(3).to_string(), table.mean().round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
