"""Gene modules, their enrichment and preservation, and bulk subtypes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from scipy.stats import hypergeom, zscore
from sklearn.metrics import adjusted_rand_score

import biocv as bcv
from benchmarks import modules
from biocv.cli import main
from biocv.ensemble._consensus_over_k import _cut_dendrogram


def simulate_modules(k=12, size=25, n_noise=150, n_samples=60, seed=0):
    rng, truth = np.random.default_rng(seed), np.repeat(range(k + 1), [size] * k + [n_noise])
    centres = np.vstack([rng.normal(size=(k, n_samples)), np.zeros(n_samples)])
    X = 1.2 * centres[truth] + rng.normal(size=(len(truth), n_samples))
    var = pd.DataFrame({"truth": np.where(truth == k, "grey", truth)}).rename(index="g{}".format)
    return ad.AnnData(X.T.copy(), var=var)


def test_validate_recovers_simulated_modules_and_leaves_noise_unassigned():
    adata = simulate_modules()
    result = bcv.tl.validate(adata, axis="var")
    assert adjusted_rand_score(adata.var["biocv"], adata.var["truth"]) > 0.9
    assert result.best_clusters["trusted"].tolist() == [True] * 12 + [False]
    assert result.best_clusters.index[-1] == "unassigned"
    Z, in_module = zscore(adata.X, ddof=1), (adata.var["biocv"] == "0").to_numpy()
    mean = Z[:, in_module].mean(axis=1)
    membership = np.corrcoef(mean, Z[:, in_module].T)[0, 1:]
    assert result.eigengenes["0"].to_numpy() == pytest.approx(mean)
    assert result.objects["membership"][in_module].to_numpy() == pytest.approx(membership)
    assert (
        result.modules["hub_genes"][0].split(", ")[0]
        == adata.var_names[in_module][membership.argmax()]
    )
    pairs = np.corrcoef(Z[:, in_module].T)[np.triu_indices(in_module.sum(), 1)]
    assert result.modules["correlation"][0] == pytest.approx(pairs.mean())


@pytest.mark.parametrize("seed", range(5))
def test_validate_trusts_no_module_in_null_data(seed):
    adata = simulate_modules(seed=seed, n_samples=20 + 30 * seed)
    adata.var["random"] = np.random.default_rng(seed).integers(2 + 9 * seed, size=adata.n_vars)
    for data, options in (
        (adata, {"keys": "random"}),
        (modules.shuffle_samples(adata, seed), {}),
        (modules.shuffle_samples(adata, seed), {"n_clusters": 8, "n_restarts": 2}),
    ):
        result = bcv.tl.validate(data, axis="var", n_replicates=0, **options)
        assert not result.best_clusters["trusted"].any()


@pytest.mark.parametrize("n_samples", [16, 60])
def test_validate_excludes_grey_module_and_merge_joins_split_module(n_samples):
    adata = simulate_modules(4, 60, n_samples=n_samples)
    adata.var.loc[adata.var_names[:30], "truth"] = "half"
    clusters = bcv.tl.validate(adata, axis="var", keys="truth").best_clusters
    assert not clusters.loc["grey", "trusted"] and "grey" not in set(clusters["weakest_with"])
    assert clusters.loc[["1", "2", "3"], "supported"].all()
    assert bcv.tl.merge(adata, "truth", out="merged").merged == {"0+half": ["0", "half"]}


def test_module_score_on_saureus_exceeds_twice_wgcna(data_dir):
    adata, regulons = modules.load_compendium("genes_saureus")
    bcv.tl.validate(adata, axis="var")
    assert modules.score_modules(adata.var["biocv"], regulons) > 2 * 0.14


def test_validate_trusts_translation_and_ribosome_modules_on_gasch(data_dir):
    adata = bcv.datasets.gasch(whole=True)
    bcv.pp.impute(adata, "mean")
    go, options = bcv.datasets.yeast_go(aspect="P"), {"n_permutations": 0}
    result = bcv.tl.validate(adata, axis="var", reference=go, reference_options=options)
    names = result.annotation.clusters["name"][result.best_clusters["trusted"].to_numpy()]
    assert {"cytoplasmic translation", "ribosome biogenesis"} <= set(names)


def test_preservation_detects_only_recurring_modules():
    adata, other = simulate_modules(4), simulate_modules(4, seed=1)
    other.X[:, :25] = np.random.default_rng(0).normal(size=(60, 25))
    other.var_names = other.var_names.str.upper()
    table = bcv.tl.preservation(adata, "truth", other[:, ::-1][:, :-5])
    assert table["preserved"].tolist() == [False, True, True, True, False]
    pairs = np.corrcoef(other.X[:, 25:50].T)[np.triu_indices(25, 1)]
    assert table.loc["1", "correlation_other"] == pytest.approx(pairs.mean())
    assert table["n_shared"].tolist() == [20, 25, 25, 25, 150]


def test_annotate_reports_genes_background_and_redundant_terms():
    adata = simulate_modules(4)
    genes, other_genes = list(adata.var_names), [f"x{j}" for j in range(750)]
    sets = {"whole": genes[:25], "part": genes[:15], "next": genes[25:40] + other_genes[:30]}
    sets["all"] = genes + other_genes
    for background, n, size in ((None, 250, 15), ("genome", 1000, 45), (other_genes[:10], 260, 25)):
        annotation = bcv.tl.annotate(adata, "truth", sets, background=background, n_permutations=0)
        rows = annotation.enrichment.set_index(["cluster", "term"])
        assert rows.loc[("1", "next"), "p_value"] == pytest.approx(hypergeom.sf(14, n, size, 25))
        assert rows.loc[("1", "next"), "genes"] == ", ".join(genes[25:40])
        assert rows.loc[("0", "part"), "folded_into"] == "whole"
    labels = [label.get_text() for label in bcv.pl.enrichment(annotation).get_yticklabels()]
    assert labels == ["whole", "next"]


def test_recovery_and_relevance_match_direct_computation():
    adata, rng = simulate_modules(4), np.random.default_rng(0)
    sets = rng.random((120, 250)) < 0.2
    terms = {f"t{j}": adata.var_names[row] for j, row in enumerate(sets)}
    annotation = bcv.tl.annotate(adata, "truth", terms, n_permutations=19)
    recovery, relevance = annotation.measures.loc[["recovery", "relevance"], "value"]
    expected = modules.score_modules(adata.var["truth"], sets)
    assert 2 * recovery * relevance / (recovery + relevance) == pytest.approx(expected)
    assert f"averages {recovery:.2f} (shuffled" in annotation.verdict


def test_compare_difference_reports_better_clustering():
    adata = simulate_modules(4)
    adata.var["poor"] = np.arange(250) % 5
    adata.var["same"] = adata.var["truth"]
    for second, better in (("poor", "same"), ("truth", None)):
        table = bcv.tl.compare_difference(adata, "same", second, "truth", n_resamples=49)
        assert table.attrs["better"] == better
    assert "cannot tell" in table.attrs["verdict"]


@pytest.mark.parametrize("seed", range(3))
def test_dendrogram_cuts_match_scipy(seed):
    merges = hierarchy.linkage(np.random.default_rng(seed).normal(size=(40, 3)), "ward")
    for k, codes in enumerate(_cut_dendrogram(merges, 10), 1):
        assert adjusted_rand_score(codes, hierarchy.fcluster(merges, k, "maxclust")) == 1


def test_subtypes_command_reports_clusters_and_clinical_associations(tmp_path, capsys):
    rng, truth = np.random.default_rng(0), np.arange(45) % 3
    counts = pd.DataFrame(rng.poisson(rng.lognormal(4, 1, (3, 400))[truth]))
    counts = counts.rename(index="p{}".format, columns="g{}".format)
    counts.T.to_csv(tmp_path / "counts.csv")
    clinical = pd.DataFrame({"stage": truth, "age": rng.normal(60, 9, 45)}, counts.index)
    clinical[::-1].to_csv(tmp_path / "clinical.csv")
    files = [str(tmp_path / name) for name in ("counts.csv", "clinical.csv", "out")]
    flags = ["--labels", files[1], "--clinical", "stage", "age", "-o", files[2]]
    assert main(["subtypes", files[0], *flags]) == 0
    assert "3 clusters of 45 samples" in capsys.readouterr().out
    assert 'id="consensus-figure"' in (tmp_path / "out/report.html").read_text()
    consensus = bcv.tl.load(ad.read_h5ad(tmp_path / "out/result.h5ad")).consensus
    assert (
        adjusted_rand_score(consensus.labels[:, 1], truth) == 1 and consensus.curve["pac"][1] == 0
    )
    assert (consensus.associations["p_value"] < 0.01).tolist() == [True, False]
