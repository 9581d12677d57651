import anndata as ad
import numpy as np
import pandas as pd
import pytest

import biocv as bcv
import r_bridge


@pytest.fixture(scope="module")
def spellman(data_dir):
    table = pd.read_csv(data_dir / "spellman_cdc15_678x12.tsv.gz", sep="\t", index_col=0)
    profiles = table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0).to_numpy()
    left_vectors, singular_values, _ = np.linalg.svd(
        profiles - profiles.mean(axis=0), full_matrices=False
    )
    adata = ad.AnnData(table.T)
    adata.var["k4"] = bcv.cluster.kmeans(
        (left_vectors * singular_values)[:, :2], 4, n_restarts=50, rng=0
    ).labels
    adata.var["k5"] = bcv.cluster.kmeans(profiles, 5, n_restarts=200, rng=0).labels
    return adata


@pytest.fixture(scope="module")
def funcat(data_dir):
    scheme = data_dir / "funcat-2.1_scheme.gz"
    return bcv.io.read_groups(data_dir / "funcat_yeast_orf.tsv.gz", ontology=scheme)


@pytest.mark.needs_r
@pytest.mark.parametrize(
    ("key", "sizes"), [("k4", [130, 154, 178, 216]), ("k5", [88, 115, 143, 148, 184])]
)
def test_compare_thesis_clusters_with_funcat_matches_r(spellman, funcat, key, sizes):
    assert sorted(spellman.var[key].value_counts()) == sizes
    table = bcv.tl.compare(spellman, key, funcat, enriched=0.01, merge=False, n_permutations=199)
    classes = funcat.to_frame()
    expected = r_bridge.run(
        """function(labels, classes) {
            seen <- labels > 0
            p <- phyper(colSums(classes[seen, ]) - 1, colSums(classes),
                        nrow(classes) - colSums(classes), sum(seen), lower.tail = FALSE)
            b <- classes[seen, p < 0.01]
            a <- diag(max(labels))[labels[seen], ]
            k <- ncol(a); m <- ncol(b)
            cost <- as.matrix(dist(t(cbind(a, b)), "manhattan"))[1:k, -(1:k)]
            moved <- lpSolve::lp.transport(
                cost, "min", rep("=", k), rep(1 / k, k), rep("=", m), rep(1 / m, m),
                integers = NULL)
            c(sum(seen), m, moved$objval, sum(cost[cbind(1:k, clue::solve_LSAP(cost))]))
        }""",
        (spellman.var[key] + 1).reindex(classes.index, fill_value=0).to_numpy(),
        classes.to_numpy(),
    )
    actual = [table.attrs["n_matched"], table.attrs["n_terms"], *table["value"].iloc[:2]]
    assert actual == pytest.approx(expected, abs=1e-9)
    assert actual[:2] == [528, 54]
    assert table.loc["mallows", "z"] < -4


def test_compare_matches_same_genes_by_symbol_and_systematic_name(spellman, funcat, data_dir):
    path = data_dir / "SGD_features.tab.gz"
    features = pd.read_csv(path, sep="\t", header=None, usecols=[3, 4]).dropna()
    renamed = spellman.copy()
    symbols = features.set_index(3)[4].str.capitalize().to_dict()
    renamed.var_names = [symbols.get(name, name) for name in spellman.var_names]
    options = {"aliases": bcv.io.read_aliases(path), "n_permutations": 0, "solver": "bulk"}
    by_orf, by_symbol = (bcv.tl.compare(x, "k5", funcat, **options) for x in (spellman, renamed))
    assert by_symbol.attrs["n_matched"] == by_orf.attrs["n_matched"] >= 528
    assert by_symbol["value"].equals(by_orf["value"])


@pytest.mark.parametrize("n_bins", [4, 6, 10])
def test_compare_expression_bins_are_significant_only_without_strata(data_dir, n_bins):
    counts = pd.read_csv(data_dir / "pbmc3k_counts_2000genes.tsv.gz", sep="\t", index_col=0).T
    adata = ad.AnnData(np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4))
    adata.var["level"] = pd.qcut(adata.X.mean(axis=0), n_bins, labels=False)
    hallmarks = data_dir / "h.all.v7.0.symbols.gmt.gz"
    options = {"measures": "mallows", "n_permutations": 199}
    assert bcv.tl.compare(adata, "level", hallmarks, strata=None, **options)["z"].item() < -3
    assert bcv.tl.compare(adata, "level", hallmarks, **options)["p_value"].item() > 0.05
