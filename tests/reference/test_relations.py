"""Two annotations of the same cells: relations, discordant cells and best nodes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import biocv as bcv


def make_labelled_cells(pair_counts):
    pairs = [pair for pair, count in pair_counts.items() for _ in range(count)]
    return ad.AnnData(
        obs=pd.DataFrame(pairs, columns=["mine", "theirs"]).rename(index="c{}".format)
    )


def test_annotate_classifies_each_relation_and_lists_discordant_cells(tmp_path):
    adata = make_labelled_cells(
        {
            ("same", "B"): 2,
            ("same", "A"): 50,
            ("major part", "B"): 90,
            ("minor part", "B"): 10,
            ("union", "C"): 90,
            ("union", "D, rare"): 10,
            ("x", "E"): 30,
            ("x", "F"): 20,
            ("y", "E"): 20,
            ("y", "F"): 30,
            ("no reference", None): 5,
        }
    )
    bcv.tl.annotate(adata, "mine", "theirs", n_permutations=19)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    result = bcv.tl.load(ad.read_h5ad(tmp_path / "cells.h5ad"), "biocv_annotate")
    relations = result.relations.dropna(subset="relation")
    assert relations[["relation", "partners", "n_discordant"]].T.to_dict("list") == {
        "same": ["same", ["A"], 2],
        "major part": ["split", ["B"], 0],
        "minor part": ["split", ["B"], 0],
        "union": ["merged", ["C", "D, rare"], 0],
        "x": ["conflicting", ["E", "F"], 20],
        "y": ["conflicting", ["F", "E"], 20],
    }
    expected = (adata.obs["mine"].astype(str) + adata.obs["theirs"].astype(str)).isin(
        ["sameB", "xF", "yE"]
    )
    assert result.discordant["name"].tolist() == adata.obs_names[expected].tolist()
    assert "Clusters x and y conflict with 'theirs'." in result.verdict


@pytest.mark.parametrize("keys", [("mine", "theirs"), ("theirs", "mine")])
def test_annotate_states_refinement_in_both_directions(keys):
    adata = make_labelled_cells({("0", "A"): 20, ("1", "A"): 20, ("2", "B"): 30})
    result = bcv.tl.annotate(adata, *keys, n_permutations=99)
    assert result.verdict.startswith("'mine' refines 'theirs'. ")
    assert "matching distance 20." in result.verdict
    assert result.measures.index[:3].tolist() == ["mallows", "matching", "adjusted_rand"]


def test_annotate_finds_best_node_of_each_type(make_cells):
    adata = make_cells()
    nodes = bcv.tl.validate(adata, keys="type").hierarchy
    leaves = adata.obs["biocv_fine"].astype(str)
    deepest_parent = nodes.loc[nodes["parent"].dropna()]["size"].idxmin()
    in_parent = leaves.map(nodes["parent"]) == deepest_parent
    adata.obs["lineage"] = np.where(in_parent, "union", "leaf")
    best = bcv.tl.annotate(adata, "type", "lineage", n_permutations=0).best_nodes.set_index("term")
    assert best["node"].to_dict() == {"union": deepest_parent, "leaf": leaves[~in_parent].iloc[0]}
    assert best["jaccard"].tolist() == [1, 1]


def test_annotate_separates_nested_from_conflicting_published_labels(data_dir):
    tasic, covid = (
        ad.read_h5ad(data_dir / "labelled" / f"{name}.h5ad")
        for name in ("tasic2016_interneurons", "stephenson_covid_pbmc")
    )
    nested = bcv.tl.annotate(tasic, "label", "label_coarse", n_permutations=0, out=None)
    assert set(nested.relations["relation"]) <= {"same", "split"}
    relations = bcv.tl.annotate(covid, "label", "label_fine", n_permutations=0, out=None).relations
    assert relations["relation"][["Treg", "B_cell"]].tolist() == ["conflicting", "merged"]
