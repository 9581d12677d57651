"""Names from an atlas, and the preservation of cell types in another data set."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import biocv as bcv
from biocv.cli import main

N_GENES = 300


def simulate_batch(type_sizes, seed):
    """Draw counts with 25 markers per type A to F, and a batch effect on every gene."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(list(type_sizes), list(type_sizes.values()))
    is_marker = np.arange(N_GENES) // 25 == np.array([ord(x) - ord("A") for x in labels])[:, None]
    levels = np.random.default_rng(0).lognormal(0, 0.7, N_GENES) * rng.lognormal(0, 0.5, N_GENES)
    counts = rng.poisson(levels * np.where(is_marker, 6, 1)).astype(np.float32)
    return ad.AnnData(
        sparse.csr_matrix(counts),
        obs=pd.DataFrame({"type": labels}).rename(index=str),
        var=pd.DataFrame(index=[f"G{j}" for j in range(N_GENES)]),
    )


@pytest.fixture
def query():
    return simulate_batch({"A": 120, "B": 40, "C": 30, "D": 40}, seed=1)


@pytest.fixture
def atlas():
    adata = simulate_batch({"A": 30, "B": 150, "C": 60, "E": 60, "F": 40}, seed=2)[:, ::-1].copy()
    adata.var_names = adata.var_names.str.lower()
    return adata


def test_annotate_names_shared_types_and_their_parts(query, atlas, tmp_path):
    parts = np.where(query.obs["type"] == "A", np.arange(query.n_obs) % 3, 0).astype(str)
    query.obs["cluster"] = query.obs["type"] + parts
    result = bcv.tl.annotate(query, "cluster", atlas, reference_key="type", out="name")
    assert query.obs["name"].astype(object).fillna("-").tolist() == list(
        query.obs["type"].replace("D", "-")
    )
    assert len(bcv.pl.annotate(result).patches) == 5
    query.write_h5ad(tmp_path / "query.h5ad")
    assert repr(bcv.tl.load(ad.read_h5ad(tmp_path / "query.h5ad"), "name")) == repr(result)


def test_annotate_does_not_name_clusters_after_placeholders(query, atlas):
    atlas.obs["type"] = atlas.obs["type"].replace("B", "Unknown")
    result = bcv.tl.annotate(query, "type", atlas, reference_key="type")
    assert result.by_cluster()["name"].dropna().to_dict() == {"A": "A", "C": "C"}


def test_annotate_names_one_cluster_and_skips_tiny_ones(query, atlas):
    query = query[:122].copy()
    clusters = bcv.tl.annotate(query, "type", atlas, reference_key="type").by_cluster()
    assert (clusters["name"]["A"], clusters["reason"]["B"]) == ("A", "too few cells")


def test_preservation_finds_shared_types_without_labels(query, atlas):
    del atlas.obs["type"]
    table = bcv.tl.preservation(query, "type", atlas)
    assert table["preserved"].to_dict() == {"A": True, "B": True, "C": True, "D": False}
    assert table["share_other"].tolist() == pytest.approx(
        [30 / 340, 150 / 340, 60 / 340, 0], abs=0.03
    )


def test_unrelated_data_gives_no_names_and_no_preserved_types(query, atlas):
    atlas.X = np.random.default_rng(0).permuted(atlas.X.toarray(), axis=0)
    assert bcv.tl.annotate(query, "type", atlas, reference_key="type").clusters["name"].isna().all()
    assert not bcv.tl.preservation(query, "type", atlas)["preserved"].any()


def test_tools_reject_too_few_shared_genes_and_missing_key(query, atlas, unchanged):
    query.X = query.X.toarray()
    assert_unchanged = unchanged(query)
    with pytest.raises(bcv.InputError, match="Too few genes in common: 12;"):
        bcv.tl.annotate(query, "type", atlas[:, :12], reference_key="type")
    with pytest.raises(bcv.InputError, match="Too few genes in common: 12;"):
        bcv.tl.preservation(query, "type", atlas[:, :12])
    with pytest.raises(bcv.InputError, match=r"reference_key=None .* 'type'"):
        bcv.tl.annotate(query, "type", atlas)
    assert_unchanged()


def test_commands_read_both_data_sets_from_files(query, atlas, tmp_path):
    query_file, atlas_file = str(tmp_path / "query.h5ad"), str(tmp_path / "atlas.h5ad")
    query.write_h5ad(query_file)
    atlas.write_h5ad(atlas_file)
    reference = ["--reference", atlas_file, "--reference-key", "type"]
    main(["annotate", query_file, "type", *reference, "--output", str(tmp_path / "names")])
    main(["preservation", query_file, "type", atlas_file, "--output", str(tmp_path / "types")])
    names = pd.read_csv(tmp_path / "names" / "clusters.csv")["name"]
    preserved = pd.read_csv(tmp_path / "types" / "preservation.csv")["preserved"]
    assert names.fillna("-").tolist() == ["A", "B", "C", "-"]
    assert preserved.tolist() == [True, True, True, False]


def test_stimulated_cells_are_named_from_controls_without_b_cells(data_dir):
    adata = ad.read_h5ad(data_dir / "labelled" / "batch_kang.h5ad")
    is_control = adata.obs["batch"] == "ctrl"
    query, atlas = adata[~is_control].copy(), adata[is_control & (adata.obs["label"] != "B cells")]
    names = bcv.tl.annotate(query, "label", atlas, reference_key="label").by_cluster()["name"]
    assert names.dropna().to_dict() == {label: label for label in set(atlas.obs["label"])}
    assert bcv.tl.preservation(query, "label", atlas)["preserved"].tolist() == list(names.notna())
