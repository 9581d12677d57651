"""Thesis Figure 5.6: do motifs bring expression clusters closer to the FunCat classes?

`python -m benchmarks.som_motifs [FIGURE.png]`

Each run draws 500 Spellman genes with replacement and keeps the classes enriched among them. A
control map, with the motifs permuted among the genes, shows the effect of noise alone.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import biocv as bcv

N_RUNS, N_GENES, SIZES = 30, 500, (5, 9, 20)
EXPRESSION_ONLY = "expression"


def generate_runs():
    table = bcv.datasets.spellman().to_df().T
    profiles = table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0).to_numpy()
    motifs, funcat = (
        bcv.datasets.spellman_motifs().loc[table.index].to_numpy(),
        bcv.datasets.funcat(),
    )
    for run in range(N_RUNS):
        rng = np.random.default_rng(run)
        sampled_rows = rng.integers(len(table), size=N_GENES)
        reference = bcv.metrics.enriched_terms(table.index[sampled_rows], funcat, max_p=0.01)
        conditions = {
            EXPRESSION_ONLY: (motifs, [1, 0]),
            "motifs 1/4": (motifs, [3, 1]),
            "motifs 1/2": (motifs, [1, 1]),
            "shuffled motifs 1/2": (rng.permutation(motifs), [1, 1]),
        }
        for k in SIZES:
            for condition, (second, weights) in conditions.items():
                data, metric = (
                    [profiles[sampled_rows], second[sampled_rows]],
                    ["euclidean", "jaccard"],
                )
                fit = bcv.cluster.som(data, k, metric=metric, weights=weights, rng=run)
                labels = pd.Series(fit.labels, index=table.index[sampled_rows])
                yield {"units": k, "data": condition, "run": run} | score_labels(
                    labels, reference, run
                )


def score_labels(labels, reference, seed):
    """Return the thesis's distance per annotated draw, and a permutation test on distinct genes.

    Copies of a gene share their cluster and their classes, so shuffling them apart would inflate z.
    """
    labels = labels[labels.index.isin(reference.objects)]
    memberships = reference.to_frame().loc[labels.index].to_numpy()
    test = bcv.metrics.permutation_test(
        labels[~labels.index.duplicated()],
        reference,
        measures="mallows",
        n_permutations=199,
        solver="bulk",
        rng=seed,
    ).table.loc["mallows"]
    return {
        "classes": reference.n_groups,
        "per_gene": bcv.metrics.mallows(labels.to_numpy(), memberships).distance / len(labels),
        "of_shuffled": test["value"] / test["expected"],
        "z": test["z"],
    }


def summarize_results(results):
    values = results.set_index(["units", "run", "data"])[["per_gene", "of_shuffled", "z"]]
    gains = values - values.xs(EXPRESSION_ONLY, level="data")
    wins = (gains[["per_gene", "z"]] < 0).groupby(["units", "data"]).sum().add_prefix("wins_")
    return values.groupby(["units", "data"]).mean().join(wins)


def plot_results(results, path):
    figure, axes = plt.subplots(2, len(SIZES), figsize=(12, 6), sharex=True, layout="constrained")
    for column, (k, rows) in zip(axes.T, results.groupby("units"), strict=True):
        titles = {"per_gene": "Mallows distance per gene", "z": "z against shuffled labels"}
        for ax, (score, title) in zip(column, titles.items(), strict=True):
            lines = rows.pivot(index="run", columns="data", values=score)
            lines.plot(ax=ax, marker=".", title=f"{k} units", ylabel=title, legend=False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path)


def main(figure=None):
    results = pd.DataFrame(generate_runs())
    print(f"{N_RUNS} runs, {results['classes'].min()} to {results['classes'].max()} classes")
    print(summarize_results(results).round(4).to_string())
    if figure:
        plot_results(results, figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
