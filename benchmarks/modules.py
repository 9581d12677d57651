"""Gene modules scored against known regulons, compared with WGCNA, and on permuted data.

python -m benchmarks.modules
"""

import json
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd

import biocv as bcv
import r_bridge
from benchmarks.harness import get_data_path, time_call

DATASETS = ("genes_ecoli_precise", "genes_bsubtilis", "genes_saureus")
WGCNA = """function(x) {
  library(WGCNA); enableWGCNAThreads(2)
  power <- pickSoftThreshold(x, verbose = 0)$powerEstimate
  seconds <- system.time(fit <- blockwiseModules(
    x, power = ifelse(is.na(power), 6, power), maxBlockSize = 30000, nThreads = 2))[["elapsed"]]
  list(labels = unname(fit$colors), seconds = seconds)
}"""


def load_compendium(name):
    """Return samples x genes, and the regulons as sets x genes."""
    stored = ad.read_h5ad(get_data_path(f"labelled/{name}.h5ad"))
    genes = stored.obs["gene"].astype(str).to_numpy()
    sets = np.array([np.isin(genes, s) for s in json.loads(stored.uns["modules_json"]).values()])
    return ad.AnnData(stored.X.T.copy()), sets[sets.sum(axis=1) >= 5]


def score_modules(labels, sets):
    """Return the harmonic mean of recovery and relevance. Unassigned genes count as one module."""
    modules = pd.get_dummies(np.asarray(labels)).to_numpy(float)
    shared = sets @ modules
    jaccard = shared / (sets.sum(axis=1)[:, None] + modules.sum(axis=0) - shared)
    recovery, relevance = jaccard.max(axis=1).mean(), jaccard.max(axis=0).mean()
    return 2 * recovery * relevance / (recovery + relevance)


def shuffle_samples(adata, seed):
    return ad.AnnData(np.random.default_rng(seed).permuted(adata.X, axis=0))


def main():
    rows = {}
    for name in DATASETS:
        adata, sets = load_compendium(name)
        run = partial(bcv.tl.validate, adata, axis="var")
        result, seconds = min((time_call(run) for _ in range(3)), key=lambda pair: pair[1])
        tree = bcv.cluster.hierarchical(adata.X.T, metric="correlation")
        wgcna_result = r_bridge.run(WGCNA, adata.X.astype(float))
        nulls = (bcv.tl.validate(shuffle_samples(adata, seed), axis="var") for seed in range(20))
        rows[name] = {
            "modules": len(result.best_clusters),
            "trusted": result.best_clusters["trusted"].sum(),
            "biocv": score_modules(adata.var["biocv"], sets),
            "WGCNA": score_modules(wgcna_result["labels"], sets),
            "Ward, hindsight": max(score_modules(tree.cut(k), sets) for k in range(20, 330, 20)),
            "seconds": seconds,
            "WGCNA's": float(np.ravel(wgcna_result["seconds"])[0]),
            "shuffles with a trusted module": sum(r.best_clusters["trusted"].any() for r in nulls),
        }
    table = pd.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
