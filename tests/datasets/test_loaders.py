import pandas as pd
import scanpy as sc
from numpy.testing import assert_array_equal

from biocv import datasets


def read_tsv(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_spellman_matches_thesis_table(data_dir):
    adata, expected = datasets.spellman(), read_tsv(data_dir / "spellman_cdc15_678x12.tsv.gz")
    assert [*adata.var_names, *adata.obs_names] == [*expected.index, *expected.columns]
    assert_array_equal(adata.X.T, expected)
    peaks = read_tsv(data_dir / "spellman_800_genes.tsv.gz")["peak"]
    phases = datasets.spellman(whole=True).var["phase"]
    assert (phases.astype(str) != peaks[phases.index]).sum() == 1  # as data/README.md says


def test_pbmc_go_annotates_pbmc68k_reduced_genes():
    go = datasets.pbmc_go()
    assert set(go.objects) < set(sc.datasets.pbmc68k_reduced().var_names)
    assert set(go.titles) == set(go.groups)
    sets = go.to_sets()
    assert {"CD79A", "MS4A1"} < sets["GO:0042113"] < sets["GO:0046649"]  # B cell, lymphocyte


def test_spellman_motifs_matches_reference_counts(data_dir):
    expected = read_tsv(data_dir / "spellman_800_genes.tsv.gz").filter(like="n_")
    motifs = datasets.spellman_motifs()
    assert_array_equal(motifs.loc[expected.index].add_prefix("n_"), expected)


def test_yeast_references_cover_spellman_genes(data_dir):
    genes = datasets.spellman().var_names
    assert genes.isin(datasets.funcat().objects).sum() == 528
    assert genes.isin(datasets.yeastract().objects).sum() == 656
    assert genes.isin(datasets.yeast_promoters().index).sum() == 670
    assert "YAL040C" in datasets.yeast_go(aspect="P").to_sets()["GO:0007049"]  # CLN3, cell cycle
