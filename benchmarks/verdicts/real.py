"""The recommended labels and the hierarchy against real classes, beside fixed resolutions.

python -m benchmarks.verdicts.real [DATA_SET ...]

"Hindsight" is the sweep's best resolution for ARI, and its best cluster for each class for
recovery. "Studies left out" selects the constants of a major split on all other studies, and
"weight left out" the weight of stability too.
"""

import sys
import warnings
from itertools import product
from unittest.mock import patch

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.verdicts.labelled_sets import (
    MIN_MANY_CLASSES,
    SCORED_KINDS,
    compute_ari,
    compute_recovery,
    count_classes,
    count_node_classes,
    load_index,
    read_values,
    run_validate,
    sweep_igraph,
)
from biocv.hierarchy import Node, _tree
from biocv.selection import _recommendation, _validate

MAX_SIZE = 15_000
RULE_CONSTANTS = ("MIN_MAJOR_SPLIT_DISTANCE", "CENTROID_ERROR_MARGIN", "CLUSTER_COUNT_EXPONENT")
RULES = list(product((0.5, 0.6, 0.7, 0.8), (0, 0.5, 1), (0, 0.15, 0.3)))
STABILITY_WEIGHTS = (4, 6, 8)
RECOVERY_WEIGHT = 0.3  # of the many-class sets' recovery, beside the mean ARI, in selecting a rule


def apply_rules(grower, evaluations):
    """Yield the recommended labels under each weight of stability and each rule for a split."""
    test_data, trees = grower.test_data, {}
    for weight in STABILITY_WEIGHTS:
        with patch.object(_recommendation, "STABILITY_WEIGHT", weight):
            codes = _recommendation.refine_labels(test_data, evaluations, test_data.batches).codes
        if (key := codes.tobytes()) not in trees:
            trees[key] = list(map(Node, test_data.points.get_cluster_members(codes)))
            grower.grow_trees(trees[key], 1)
        for rule in RULES:
            with patch.multiple(_tree, **dict(zip(RULE_CONSTANTS, rule, strict=True))):
                cuts = _tree.cut_at_major_splits(test_data.points, trees[key])
            for code, node in enumerate(node for nodes in cuts for node in nodes):
                codes[node.rows] = code
            yield f"rule {weight} {rule}", codes.copy()


def score_data_set(name):
    warnings.simplefilter("ignore")
    adata, labels = read_values(name, MAX_SIZE)
    with patch.object(_validate, "_refine_sweep", wraps=_validate._refine_sweep) as refine:
        result = run_validate(adata)
    labels, sweep = labels[adata.obs_names], sweep_igraph(adata)
    row = {"k": len(result.best_clusters), "nodes": len(result.hierarchy)}
    row |= {"sweep clusters": sweep.nunique().sum()}
    partitions = {"biocv": adata.obs["biocv"], "resolution 0.3": sweep["0.3"]}
    partitions |= {"resolution 1": sweep["1"]}
    partitions |= apply_rules(*refine.call_args.args[1:3])
    for key, clusters in partitions.items():
        row[f"ARI, {key}"] = compute_ari(clusters, labels)
        row[f"recovery, {key}"] = compute_recovery(count_classes(clusters, labels), labels)
    node_counts = count_node_classes(result.hierarchy, adata.obs["biocv_fine"], labels)
    sweep_counts = pd.concat([count_classes(sweep[key], labels) for key in sweep])
    return row | {
        "ARI, hindsight": max(compute_ari(sweep[key], labels) for key in sweep),
        "recovery, hindsight": compute_recovery(sweep_counts, labels),
        "recovery, tree": compute_recovery(node_counts, labels),
    }


def leave_studies_out(table, studies, is_many_class, prefix, label):
    """Score each data set by the rule, of those named `prefix`, that is best on other studies."""
    ari, recovery = table.filter(like=f"ARI, {prefix}"), table.filter(like=f"recovery, {prefix}")
    for name, study in studies.items():
        many_class_recovery = recovery[(studies != study) & is_many_class].mean().fillna(0)
        scores = ari[studies != study].mean() + RECOVERY_WEIGHT * many_class_recovery.to_numpy()
        best = scores.idxmax()
        table.loc[name, f"ARI, {label}"] = table.loc[name, best]
        table.loc[name, f"recovery, {label}"] = table.loc[name, f"recovery{best[3:]}"]


def main(*names):
    index = load_index(SCORED_KINDS, names=names)
    table = pd.DataFrame(Parallel(-1)(map(delayed(score_data_set), index.index)), index.index)
    is_many_class = index["classes"] >= MIN_MANY_CLASSES
    if index["study"].nunique() > 1:
        for prefix, label in (
            (f"rule {_recommendation.STABILITY_WEIGHT}", "studies left out"),
            ("rule", "weight left out"),
        ):
            leave_studies_out(table, index["study"], is_many_class, prefix, label)
    table = table.drop(columns=table.filter(like=", rule").columns)
    print(table.filter(regex="^k$|nodes|biocv|tree|hindsight").round(3).to_string(), end="\n\n")
    means = pd.DataFrame({"all": table.mean(), "many-class": table[is_many_class].mean()})
    print(means.sort_index().round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
