"""Subtypes of bulk samples, and the time of the consensus over k, against ConsensusClusterPlus.

python -m benchmarks.subtypes
"""

import anndata as ad
import numpy as np
import pandas as pd

import biocv as bcv
import r_bridge
from benchmarks.harness import time_call
from benchmarks.verdicts import labelled_sets
from biocv.ensemble import iter_consensus_over_k

# ConsensusClusterPlus gets biocv's components, which are its fastest input, and the same linkage.
PEER = """function(x, reps) {
  pdf(NULL)
  seconds <- system.time(fits <- suppressMessages(ConsensusClusterPlus::ConsensusClusterPlus(
    dist(x), maxK = 10, reps = reps, innerLinkage = "ward.D2", seed = 1)))[["elapsed"]]
  dev.off()
  pac <- sapply(fits[-1], function(k) {
    pairs <- k$consensusMatrix[lower.tri(k$consensusMatrix)]
    mean(pairs > 0.1 & pairs <= 0.9)
  })
  list(labels = unname(fits[[1 + which.min(pac)]]$consensusClass), seconds = seconds)
}"""
N_RESAMPLES = 200


def benchmark_dataset(name):
    stored, labels = labelled_sets.load_dataset(name)
    adata = ad.AnnData(stored.X, stored.obs)
    bcv.tl.subtypes(adata, n_resamples=N_RESAMPLES)
    X = adata.obsm["X_pca"].astype(float)
    peer_result = r_bridge.run(PEER, X, N_RESAMPLES)
    seconds = time_call(lambda: list(iter_consensus_over_k(X, range(2, 11), N_RESAMPLES, 0)))[1]
    peer_seconds = float(np.ravel(peer_result["seconds"])[0])
    return {
        "samples": adata.n_obs,
        "biocv": bcv.metrics.adjusted_rand_score(adata.obs["biocv"], labels),
        "least PAC": bcv.metrics.adjusted_rand_score(peer_result["labels"], labels.to_numpy()),
        "seconds": seconds,
        "its seconds": peer_seconds,
        "ratio": peer_seconds / seconds,
    }


if __name__ == "__main__":
    table = pd.DataFrame(
        {
            name: benchmark_dataset(name)
            for name in labelled_sets.load_index().query("kind == 'bulk'").index
        }
    )
    print(table.assign(mean=table.mean(axis=1)).T.round(3).to_string())
