"""Narasimhamurthy (2006), table 5.1: matching and Mallows distances with duplicate classes.

The thesis used about 50 cell-cycle genes with known transcription factors from SCPD. This uses the
cdc15 genes that YEASTRACT documents as targets of every factor in one of three modules.
"""

from itertools import product

import numpy as np
import pandas as pd

import biocv as bcv
from benchmarks.harness import get_data_path

MODULES = [["Mbp1", "Swi4", "Swi6"], ["Mcm1", "Fkh2", "Ndd1"], ["Ace2", "Swi5"]]
N_RUNS = 200


def load_target_profiles():
    table = pd.read_csv(get_data_path("spellman_cdc15_678x12.tsv.gz"), sep="\t", index_col=0)
    pairs = pd.read_csv(
        get_data_path("yeastract_documented_20091117.tsv.gz"), sep="\t", header=None
    )
    targets = pairs[1].str.upper().groupby(pairs[0]).agg(set)
    genes = set().union(*(set.intersection(*targets[module]) for module in MODULES))
    table = table[table.index.isin(genes)]
    return table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0)


def main():
    profiles = load_target_profiles()
    funcat = bcv.io.read_groups(
        get_data_path("funcat_yeast_orf.tsv.gz"), ontology=get_data_path("funcat-2.1_scheme.gz")
    )
    classes = bcv.metrics.enriched_terms(profiles.index, funcat).to_frame()
    duplicates = classes.columns[classes.T.duplicated()]
    print(f"{len(profiles)} genes, {len(classes)} annotated;", end=" ")
    print(f"{classes.shape[1]} enriched classes, {len(duplicates)} of them copies of another")
    references = [
        bcv.Grouping.from_membership(classes.drop(columns=duplicates[:removed]))
        for removed in range(len(duplicates) + 1)
    ]
    rows = []
    for k, seed in product((3, 4, 5), range(N_RUNS)):
        run = bcv.cluster.kmeans(profiles.to_numpy(), k, n_restarts=1, rng=seed)
        labels = pd.Series(run.labels, profiles.index)
        for removed, reference in enumerate(references):
            for measure in (bcv.metrics.matching, bcv.metrics.mallows):
                value = measure(labels, reference, solver="bulk").distance
                rows.append((k, seed, removed, measure.__name__, value))
    runs = pd.DataFrame(rows, columns=["k", "seed", "removed", "measure", "value"])
    ranges = runs.groupby(["k", "measure", "removed"])["value"].agg(["min", "max"])
    print(ranges.round(2).to_string())
    spread = runs.groupby(["measure", "k", "seed"])["value"].agg(np.ptp)
    print(f"Runs of {3 * N_RUNS} whose distance changed as copies were removed:")
    print((spread > 1e-9).groupby("measure").sum().to_string())


if __name__ == "__main__":
    main()
