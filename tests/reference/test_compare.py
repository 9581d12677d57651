import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.core import InputError, MissingKeyError

GENES = pd.Index([f"G{i}" for i in range(240)], dtype=object)
MODULE = np.arange(240) // 60
SETS = {f"T{j}": GENES[50 * j : 50 * j + 70].tolist() for j in range(4)}


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    var = pd.DataFrame({"good": MODULE, "noise": rng.integers(4, size=240)}, index=GENES)
    return ad.AnnData(rng.normal(size=(5, 240)), var=var)


def run_compare(adata, key, reference, **options):
    return bcv.tl.compare(adata, key, reference, **{"n_permutations": 19} | options)


def make_gene_adata(labels, names=None):
    names = names or [str(i) for i in range(len(labels))]
    return ad.AnnData(var=pd.DataFrame({"c": list(labels)}, index=names))


def test_compare_default_size_limits_keep_all_terms_of_small_inputs():
    table = run_compare(
        make_gene_adata("111222"), "c", {"x": [0, 1, 2, 3], "y": [2, 3, 4, 5], "z": [0]}
    )
    assert table["value"].iloc[:2].tolist() == pytest.approx([5 / 3, 2])
    assert {"value", "expected", "z", "p_value"} <= set(table.columns)


def test_compare_merges_and_counts_identical_sets():
    sets = {"wide": [0, 1, 2, 3, 99], "a": range(4), "b": range(4, 10), "c": range(4, 9)}
    table = run_compare(make_gene_adata("1122333333"), "c", sets)
    assert table.loc["matching", "value"] == 9
    assert (table.attrs["n_merged"], table.attrs["merged"]) == (1, {"a": ["wide"]})
    assert (
        run_compare(make_gene_adata("1122333333"), "c", sets, merge=False).loc["matching", "value"]
        == 4
    )


def test_compare_applies_size_limits_to_sets_but_not_labels(adata):
    sets = SETS | {"tiny": GENES[:2]}
    assert run_compare(adata, "good", sets).attrs["n_terms"] == 4
    assert run_compare(adata, "good", sets, min_size=None).attrs["n_terms"] == 5
    assert run_compare(adata, "good", sets, min_size=1, max_size=5).attrs["n_terms"] == 1
    adata.var["type"] = np.append(MODULE[:-1], 9)
    assert run_compare(adata, "good", "type").attrs["n_terms"] == 5
    with pytest.raises(InputError, match="sizes range from 2 to 70"):
        run_compare(adata, "good", sets, min_size=100)


def test_compare_is_invariant_to_reference_format(adata, tmp_path):
    grouping = bcv.Grouping.from_sets(SETS)
    path = tmp_path / "sets.gmt"
    path.write_text("".join("\t".join([name, "", *SETS[name]]) + "\n" for name in SETS))
    adata.varm["sets"] = grouping.to_frame().reindex(GENES)
    long_table = pd.DataFrame([(t, g) for t in SETS for g in SETS[t]], columns=["source", "target"])
    expected = run_compare(adata, "good", SETS)
    assert expected.loc["mallows", "p_value"] == 0.05
    for reference in (grouping, path, "sets", grouping.to_frame()[::-1], long_table):
        table = run_compare(adata, "good", reference)
        pd.testing.assert_frame_equal(table, expected)
        assert (table.attrs["n_matched"], table.attrs["n_unannotated"]) == (220, 20)
    pd.testing.assert_frame_equal(run_compare(adata.T, "good", SETS), expected)


def test_compare_accepts_multiple_keys_and_soft_clusterings(adata):
    adata.varm["soft"] = np.eye(4)[MODULE] * 0.6 + 0.1
    adata.var["partial"] = adata.var["good"].mask(MODULE == 0)
    keys = ["good", "noise", "soft"]
    table = run_compare(adata, [*keys, "partial"], SETS)
    for key in keys:
        pd.testing.assert_frame_equal(table.loc[key], run_compare(adata, key, SETS))
    soft = bcv.metrics.mallows(pd.DataFrame(adata.varm["soft"], index=GENES), SETS)
    assert table.loc[("soft", "mallows"), "value"] == pytest.approx(soft.distance)
    assert "'partial' labels 60 fewer" in table.attrs["notes"][-1]


def test_compare_applies_mask_and_keeps_unannotated_genes(adata):
    mask = np.arange(240) % 3 > 0
    masked = run_compare(adata, "good", SETS, mask=mask)
    pd.testing.assert_frame_equal(masked, run_compare(adata[:, mask], "good", SETS))
    expected = bcv.metrics.mallows(adata.var["good"], bcv.Grouping.from_sets(SETS, objects=GENES))
    table = run_compare(adata, "good", SETS, unannotated="keep")
    assert table.loc["mallows", "value"] == pytest.approx(expected.distance)


def test_compare_selects_enriched_terms_against_background(adata):
    sets = {"in": GENES[:100], "out": [*GENES[90:], *(f"X{i}" for i in range(900))]}
    assert run_compare(adata, "good", sets, enriched=0.01).attrs["n_terms"] == 1
    with pytest.raises(InputError, match="No term is enriched"):
        run_compare(adata, "good", sets, enriched=0.01, background=GENES.str.lower())


def test_compare_matches_names_case_insensitively_and_by_unambiguous_alias():
    names = ["yal1", "CLN3", "old", "shared", "1-Mar", "YAL5", "five", "novel", "taken"]
    alias_rows = [("Cln3", "YAL2", 1), ("CLN3", "YAL7", 2), ("OLD", "YAL3", 2), ("five", "YAL5", 1)]
    alias_rows += [("shared", "YAL4", 2), ("shared", "YAL6", 2), ("1-Mar", "YAL6", 2)]
    alias_rows += [("taken", "YAL99", 1), ("taken", "YAL6", 2)]
    aliases = pd.DataFrame(alias_rows, columns=["alias", "object", "rank"])
    sets = {"x": ["YAL1", "YAL2"], "y": ["YAL3", "YAL5"], "z": ["YAL4", "YAL6", "YAL7"]}
    table = run_compare(make_gene_adata("112222222", names), "c", sets, aliases=aliases)
    assert table.loc["adjusted_rand", "value"] == 1
    assert table.attrs["unmatched"] == {
        "shared": "fits several genes",
        "1-Mar": "turned into a date by a spreadsheet",
        "five": "another name is the same gene",
        "novel": "no annotation",
        "taken": "no annotation",
    }


def test_compare_applies_aliases_to_the_reference(adata):
    symbols = {f"sym{gene}": gene for gene in GENES}
    sets = {name: [f"SYM{gene}" for gene in members] for name, members in SETS.items()}
    expected = run_compare(adata, "good", SETS)
    pd.testing.assert_frame_equal(run_compare(adata, "good", sets, aliases=symbols), expected)
    adata.var["symbol"] = list(symbols)
    pd.testing.assert_frame_equal(run_compare(adata, "good", sets, gene_symbols="symbol"), expected)


@pytest.mark.parametrize("shared", [0, 3])
def test_annotate_rejects_too_few_shared_genes_and_lists_names(adata, shared):
    sets = {"x": [*(f"ENSG{i}" for i in range(100)), *GENES[:shared]]}
    with pytest.raises(InputError, match=r"in common.*'G3'.*'ENSG0'"):
        bcv.tl.annotate(adata, "good", sets)
    assert not adata.uns


def test_compare_rejects_missing_keys_and_invalid_references(adata):
    with pytest.raises(MissingKeyError, match="'nope'"):
        run_compare(adata, "nope", SETS)
    with pytest.raises(MissingKeyError, match="Path"):
        run_compare(adata, "good", "sets.gmt")
    with pytest.raises(InputError, match=r"has length \d+; expected"):
        run_compare(adata, "good", [1, 2, 3])
    with pytest.raises(InputError, match="duplicate term names: 'a'"):
        run_compare(adata, "good", pd.DataFrame(1, index=GENES, columns=["a", "a"]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_compare_stratifies_by_expression_in_memory_and_backed(adata, form, tmp_path):
    assert run_compare(adata, "good", SETS).attrs["strata"] is None
    adata.X = form(np.tile(np.arange(240.0), (5, 1)))
    table = run_compare(adata, "good", SETS)
    assert (table.attrs["strata"], table.attrs["n_strata"]) == ("expression level in X", 44)
    assert "mostly follows expression level" in table.attrs["notes"][-1]
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    pd.testing.assert_frame_equal(run_compare(backed, "good", SETS), table)
    backed.file.close()


def test_compare_accepts_explicit_strata(adata):
    assert (run_compare(adata, "good", SETS, strata="good")["p_value"] == 1).all()
    assert run_compare(adata, "good", SETS, strata=np.linspace(0, 1, 240)).attrs["n_strata"] == 44


@pytest.mark.parametrize(("key", "store"), [("good", "h5ad"), ("noise", "h5ad"), ("soft", "zarr")])
def test_annotate_result_round_trips_through_storage(adata, key, store, tmp_path):
    adata.varm["soft"] = np.eye(4)[MODULE] * 0.6 + 0.1
    result = bcv.tl.annotate(adata, key, {f"{t}/M": SETS[t] for t in SETS}, n_permutations=19)
    getattr(adata, f"write_{store}")(tmp_path / f"a.{store}")
    loaded = bcv.tl.load(getattr(ad, f"read_{store}")(tmp_path / f"a.{store}"), "biocv_annotate")
    for name in ("measures", "null", "clusters", "plan", "pairs", "enrichment", "unmatched"):
        assert getattr(loaded, name).to_csv() == getattr(result, name).to_csv()
    assert (repr(loaded), loaded.counts) == (repr(result), result.counts)


def test_annotate_names_clusters_and_reports_verdict(adata):
    result = bcv.tl.annotate(adata, "good", SETS, n_permutations=19)
    pd.testing.assert_frame_equal(result.measures, run_compare(adata, "good", SETS))
    assert result.clusters["name"].tolist() == result.clusters["matched_term"].tolist() == [*SETS]
    assert adata.var["biocv_annotate"].tolist() == [f"T{j}" for j in MODULE]
    assert result.plan["mass"] @ result.plan["cost"] == pytest.approx(result.measures.iloc[0, 0])
    assert result.lower_bound == 60  # the genes that are in two sets
    assert "reference better than chance" in result.verdict
    noise = bcv.tl.annotate(adata, adata.var["noise"], SETS, n_permutations=19, out=None)
    assert "no better than chance" in noise.verdict
    assert noise.clusters["name"].isna().all()


def test_annotate_reports_disjoint_pair_as_unmatched():
    sets = {"all": range(8), "x": [0, 1], "y": [0]}
    result = bcv.tl.annotate(make_gene_adata("11112222"), "c", sets, max_size=4, n_permutations=0)
    assert result.clusters["matched_term"].isna().tolist() == [False, True]
    assert "not judged" in result.verdict
    assert result.lower_bound is not None


def test_compare_difference_favours_the_better_clustering(adata):
    options = {"n_resamples": 60}
    table = bcv.tl.compare_difference(adata, "good", "noise", SETS, **options)
    assert (table["low"] > 0).all()
    assert (
        table["raw_first"].tolist() == run_compare(adata, "good", SETS)["value"].iloc[:2].tolist()
    )
    swapped = bcv.tl.compare_difference(adata, "noise", "good", SETS, **options)
    assert swapped["high"].tolist() == pytest.approx(-table["low"].to_numpy())


def test_compare_difference_adjusts_for_cluster_count(adata):
    adata.var["fine"] = np.random.default_rng(1).integers(20, size=240)
    row = bcv.tl.compare_difference(adata, "fine", "noise", SETS, n_resamples=99).loc["mallows"]
    assert row["raw_first"] < 0.9 * row["raw_second"]
    assert row["low"] < 0 < row["high"]
