"""The grades of published classes given as `keys=`, and the populations of single cell lines.

python -m benchmarks.verdicts.published
"""

import warnings

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.verdicts.labelled_sets import SCORED_KINDS, load_index, read_values, run_validate

MAX_SIZE = 15_000
MIN_GRADED_SIZE = 10


def count_grades(name):
    warnings.simplefilter("ignore")
    adata, labels = read_values(name, MAX_SIZE)
    adata.obs["label"] = pd.Categorical(labels)
    clusters = run_validate(adata, keys="label", n_replicates=0).best_clusters
    return clusters.loc[clusters["size"] >= MIN_GRADED_SIZE, "grade"].value_counts()


def count_populations(name):
    warnings.simplefilter("ignore")
    adata, _ = read_values(name, MAX_SIZE)
    run_validate(adata)
    return adata.obs[["biocv_population", "biocv", "biocv_fine"]].nunique()


def main():
    names = load_index(SCORED_KINDS).query("features >= 100").index
    grades = pd.DataFrame(Parallel(-1)(map(delayed(count_grades), names)), names)
    grades = grades.fillna(0).astype(int)
    print(grades.to_string(), end="\n\n")
    for title, rows in {"All": grades, "Without ATAC": grades.drop("atac_chen_cortex")}.items():
        total = rows.sum().sum()
        print(f"{title}, {total} classes:", (rows.sum() / total).round(3).to_dict())
    names = load_index(["negative"]).index
    print(pd.DataFrame(Parallel(-1)(map(delayed(count_populations), names)), names).to_string())


if __name__ == "__main__":
    main()
