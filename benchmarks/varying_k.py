"""The experiment of Aggarwal, Garg and Gupta: ensembles of fixed k against those of varying k.

python -m benchmarks.varying_k [--repeats 20] [--sd 0.1] [--no-r] [--out DIR]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, load_wine

import biocv as bcv
import r_bridge
from biocv.core import map_on_workers
from biocv.ensemble._label_patterns import as_ensemble

FIXED_K_VALUES = range(3, 16)
N_PARTITIONS = 20
VOTING_ALGORITHMS = {
    f"{similarity}-{method}": {"method": method, "similarity": similarity}
    for similarity in ("pvalue", "confusion")
    for method in ("majority", "plurality")
}
ALGORITHMS = VOTING_ALGORITHMS | {
    m: {"method": m} for m in ("dwh", "cumulative", "coassociation", "auto")
}
MEASURES = ["error_rate", "adjusted_rand", "jaccard"]
GAIN_SIGNS = [-1, 1, 1]  # the sign of a gain in each
CLUE = """function(labels, method, seed) {
  set.seed(seed)
  parts <- lapply(seq_len(ncol(labels)), function(j) clue::as.cl_partition(labels[, j]))
  as.integer(clue::cl_class_ids(clue::cl_consensus(clue::cl_ensemble(list = parts), method)))
}"""
# Data, algorithms, varying-k setting, the fixed k values compared, and the claimed fraction.
CLAIMS = [
    ("8dik", "the four", "wide", "3-15", 0.50),
    ("8dik", "the four", "narrow", "narrow", 0.65),
    ("8dik", "the four", "narrow", "3-15", 0.65),
    *(("8dik", name, "wide", "3-15", 0.55) for name in ("dwh", "cumulative")),
    *(("8dik", name, "narrow", "narrow", 0.70) for name in ("dwh", "cumulative")),
    *(("8dik", name, "narrow", "3-15", 0.70) for name in ("dwh", "cumulative")),
    *(("real", name, "wide", "3-15", 0.40) for name in ("the four", "dwh", "cumulative")),
]


def generate_datasets(sd):
    for i in range(4, 14):
        adata = bcv.datasets.gaussian_8dik(i, sd=sd, rng=i)
        yield f"8d{i}k", adata.X, adata.obs["truth"].cat.codes.to_numpy()
    yield "Iris", *load_iris(return_X_y=True)
    yield "Wine", *load_wine(return_X_y=True)


def list_settings(n_classes):
    """List the settings of Table 2. The k = 2 of 8d4k counts only within its narrow range."""
    narrow = range(max(n_classes - 2, 2), n_classes + 3)
    fixed = [("fixed", k, k) for k in sorted({*FIXED_K_VALUES, *narrow})]
    return [*fixed, ("wide", 0, FIXED_K_VALUES), ("narrow", 0, narrow)]


def score_labels(truth, labels):
    """Score `labels`. An unassigned observation counts as an error and as a singleton."""
    assigned = labels >= 0
    singleton_labels = np.where(assigned, labels, labels.max() + 1 + np.cumsum(~assigned))
    accuracy = (
        1 - bcv.metrics.error_rate(truth[assigned], labels[assigned]) if assigned.any() else 0
    )
    return {
        "error_rate": 1 - accuracy * assigned.mean(),
        "adjusted_rand": bcv.metrics.adjusted_rand_score(truth, singleton_labels),
        "jaccard": bcv.metrics.jaccard_score(truth, singleton_labels),
        "coverage": assigned.mean(),
    }


def run_repeat(with_r, task):
    index, (name, X, truth), repeat = task
    rows, n_classes = [], truth.max() + 1
    for setting_index, (setting, k, ks) in enumerate(list_settings(n_classes)):
        runs = bcv.ensemble.generate(
            X,
            n_clusters=ks,
            n_partitions=N_PARTITIONS,
            options={"init": "random"},  # the start of R's kmeans, which the paper used
            rng=np.random.default_rng([index, repeat, setting_index]),
        )
        ensemble = as_ensemble(runs)
        labels = {
            algorithm: bcv.ensemble.consensus(ensemble, **options).labels
            for algorithm, options in ALGORITHMS.items()
        }
        if with_r and setting == "wide":
            for method in ("DWH", "SE", "HE"):
                labels[f"clue {method}"] = r_bridge.run(CLUE, runs.to_numpy(int), method, repeat)
        metadata = {"data": name, "n_classes": n_classes, "setting": setting, "k": k}
        rows += [
            metadata | {"algorithm": algorithm} | score_labels(truth, ids)
            for algorithm, ids in labels.items()
        ]
    return rows


def run_experiment(sd, repeats, with_r, n_jobs):
    """Return the mean over the repeats, in a row per data set, setting and algorithm."""
    tasks = [
        (i, data, repeat)
        for i, data in enumerate(generate_datasets(sd))
        for repeat in range(repeats)
    ]
    parts = map_on_workers(run_repeat, with_r, tasks, n_jobs=n_jobs, progress_label="Repeats")
    rows = pd.DataFrame([row for part in parts for row in part])
    keys = ["data", "n_classes", "setting", "k", "algorithm"]
    means = rows.groupby(keys, sort=False, as_index=False).mean()
    return means.assign(kind=np.where(means["data"].str.startswith("8d"), "8dik", "real"))


def compute_win_rate(means, kind, algorithms, setting, fixed_range, *, against=None):
    """Return the fraction of fixed-k ensembles that varying k strictly beats, per measure."""
    means = means[means["kind"] == kind] if kind else means
    varying = means[(means["setting"] == setting) & means["algorithm"].isin(algorithms)]
    fixed = means[means["setting"] == "fixed"]
    near = (fixed["k"] - fixed["n_classes"]).abs() <= 2
    fixed = fixed[near if fixed_range == "narrow" else fixed["k"].isin(FIXED_K_VALUES)]
    if against:
        fixed = fixed[fixed["algorithm"].isin(against)].drop(columns="algorithm")
    on = ["data"] if against else ["data", "algorithm"]
    pairs = varying.merge(fixed, on=on, suffixes=("", "_k"))
    gains = pairs[MEASURES] - pairs[[f"{measure}_k" for measure in MEASURES]].to_numpy()
    return (gains * GAIN_SIGNS > 1e-12).mean()


def print_report(means):
    claims = [
        {"data": kind, "algorithm": name, "range": setting, "guesses": fixed_range, "claim": claim}
        | dict(
            compute_win_rate(
                means,
                kind,
                VOTING_ALGORITHMS if name == "the four" else [name],
                setting,
                fixed_range,
            )
        )
        for kind, name, setting, fixed_range, claim in CLAIMS
    ]
    print_table("Share of fixed guesses that varying k beats", pd.DataFrame(claims))

    wide = means[means["setting"] == "wide"]
    overall = wide.groupby("algorithm", sort=False)[[*MEASURES, "coverage"]].mean()
    by_data = wide.pivot_table(
        "adjusted_rand", "algorithm", wide["data"].where(wide["kind"] == "real", "8dik")
    )
    print_table("Wide range: means over all data, then ARI by data", overall.join(by_data))

    win_rates = {
        name: {
            kind or "all": compute_win_rate(means, kind, ["auto"], "wide", "3-15", against=[name])[
                "adjusted_rand"
            ]
            for kind in (None, "8dik", "real")
        }
        for name in ALGORITHMS
    }
    print_table(
        "Share of each algorithm's fixed guesses that auto beats on ARI", pd.DataFrame(win_rates).T
    )


def print_table(title, table):
    print(f"\n{title}\n{table.round(3).to_string()}")


def plot_results(means, output_directory):
    """Plot the paper's figures 2 to 18: one file per data set, algorithms x measures."""
    import matplotlib.pyplot as plt

    for name, table in means.groupby("data"):
        figure, axes = plt.subplots(len(ALGORITHMS), 3, figsize=(15, 22), layout="constrained")
        for row, algorithm in zip(axes, ALGORITHMS, strict=True):
            for ax, measure in zip(row, MEASURES, strict=True):
                bcv.pl.varying_k(table[table["algorithm"] == algorithm], measure=measure, ax=ax)
                ax.set_title(f"{name}, {algorithm}")
        figure.savefig(output_directory / f"{name}.png", dpi=80)
        plt.close(figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--sd", type=float, default=0.1, help="0.3162 is a variance of 0.1")
    parser.add_argument("--no-r", action="store_true", help="leave out clue's DWH, SE and HE")
    parser.add_argument("--n-jobs", type=int)
    parser.add_argument(
        "--out", type=Path, help="a directory for the table of means and the figures"
    )
    options = parser.parse_args()
    means = run_experiment(options.sd, options.repeats, not options.no_r, options.n_jobs)
    print_report(means)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        means.to_csv(options.out / "means.csv", index=False)
        plot_results(means, options.out)


if __name__ == "__main__":
    main()
