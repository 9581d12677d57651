"""Failed arrays and repeated measures, planted in real bulk cohorts.

python -m benchmarks.bulk_samples
"""

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from benchmarks.harness import get_data_path
from biocv.diagnostics import SampleCorrelations

N_FAILURES, N_REPEATS, MAX_PATIENTS = 10, 3, 60
REPEAT_NOISE = 0.3  # in each gene's standard deviations


def count_detected_failures(X, rng):
    """Permute the values of one array at a time, and count how often it is an outlier."""
    n_detected = 0
    for row in rng.choice(len(X), N_FAILURES, replace=False):
        damaged = X.copy()
        damaged[row] = rng.permutation(X[row])
        n_detected += row in SampleCorrelations.from_values(damaged).find_outliers()
    return n_detected


def find_subtypes(X, n_repeats, rng):
    """Return the number of trusted subtypes, and the label of each patient's first sample."""
    patients = np.repeat(np.arange(len(X)), n_repeats)
    noise = REPEAT_NOISE * X.std(axis=0) * rng.normal(size=(len(patients), X.shape[1]))
    adata = ad.AnnData(X[patients] + noise, {"patient": patients.astype(str)})
    result = bcv.tl.subtypes(adata, n_resamples=1)
    return result.best_clusters["trusted"].sum(), adata.obs["biocv"].cat.codes.iloc[::n_repeats]


def main():
    rows = {}
    for path in sorted(get_data_path("labelled").glob("bulk_*.h5ad")):
        adata, rng = ad.read_h5ad(path), np.random.default_rng(0)
        X, patients = np.asarray(adata.X, dtype=float), rng.permutation(len(adata))[:MAX_PATIENTS]
        labels = adata.obs["label"].iloc[patients]
        rows[path.stem] = {
            "outliers as published": len(SampleCorrelations.from_values(X).find_outliers()),
            f"failures found of {N_FAILURES}": count_detected_failures(X, rng),
            "trusted in noise": find_subtypes(rng.permuted(X[patients], axis=0), N_REPEATS, rng)[0],
            "ARI, single": adjusted_rand_score(labels, find_subtypes(X[patients], 1, rng)[1]),
            "ARI, repeated": adjusted_rand_score(
                labels, find_subtypes(X[patients], N_REPEATS, rng)[1]
            ),
        }
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())


if __name__ == "__main__":
    main()
