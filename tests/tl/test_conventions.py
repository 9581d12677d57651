"""Conventions shared by all tools."""

import inspect

import pandas as pd
import pytest

import biocv as bcv

TOOLS = [name for name in bcv.tl.__all__ if inspect.isfunction(getattr(bcv.tl, name))]
KMEANS_OPTIONS = {"method": "kmeans", "n_clusters": 3, "n_restarts": 2}
CLUSTER_TOOL_CALLS = {
    "annotate": lambda adata: bcv.tl.annotate(adata, "number", "type", n_permutations=9),
    "consensus": lambda adata: bcv.tl.consensus(adata, ["number", "type"]),
    "robustness": lambda adata: bcv.tl.robustness(adata, "number", n_neighbors=[10], n_seeds=1),
    "silhouette": lambda adata: bcv.tl.silhouette(adata, "number"),
    "stability": lambda adata: bcv.tl.stability(adata, "number", method="kmeans", n_replicates=2),
    "sweep": lambda adata: bcv.tl.sweep(adata, **KMEANS_OPTIONS),
    "validate": lambda adata: bcv.tl.validate(adata, n_replicates=2, **KMEANS_OPTIONS),
}
TABLE_TOOL_CALLS = {
    "compare": lambda adata, **options: bcv.tl.compare(
        adata, "number", "type", n_permutations=9, **options
    ),
    "compare_difference": lambda adata, **options: bcv.tl.compare_difference(
        adata, "number", "type", "type", n_resamples=9, **options
    ),
    "markers": lambda adata: bcv.tl.markers(adata, "number"),
    "preservation": lambda adata: bcv.tl.preservation(adata.T, "number", adata.T, n_permutations=9),
}


@pytest.fixture
def adata(make_cells):
    adata = make_cells()
    adata.obs["number"] = adata.obs["type"].cat.codes
    return adata


@pytest.mark.parametrize("tool", CLUSTER_TOOL_CALLS)
def test_by_cluster_uses_string_labels_before_and_after_load(adata, tool):
    result = CLUSTER_TOOL_CALLS[tool](adata)
    (out,) = adata.uns
    for table in (result.by_cluster(), bcv.tl.load(adata, out).by_cluster()):
        assert table.index.names in (["cluster"], ["candidate", "cluster"])
        assert table["size"].groupby("cluster").sum().to_dict() == {"0": 60, "1": 60, "2": 60}
    assert isinstance(result.notes, list)


@pytest.mark.parametrize("tool", TABLE_TOOL_CALLS)
def test_table_tools_return_notes_in_attrs(adata, tool):
    table = TABLE_TOOL_CALLS[tool](adata)
    assert isinstance(table, pd.DataFrame) and isinstance(table.attrs["notes"], list)


@pytest.mark.parametrize("tool", ["compare", "compare_difference"])
def test_compare_rejects_unknown_reference_option(adata, tool):
    with pytest.raises(TypeError, match="minsize"):
        TABLE_TOOL_CALLS[tool](adata, minsize=3)


@pytest.mark.parametrize("name", TOOLS)
def test_tool_signatures_do_not_use_any(name):
    assert "Any" not in str(inspect.signature(getattr(bcv.tl, name)))


@pytest.mark.needs_r
def test_check_r_applies_reference_aliases():
    adata = bcv.datasets.spellman()
    phases = adata.var["phase"].rename(index="other {}".format)
    options = {
        "aliases": dict(zip(adata.var_names, phases.index, strict=True)),
        "n_permutations": 9,
    }
    result = bcv.tl.validate(
        adata,
        axis="var",
        reference=phases,
        reference_options=options,
        check_r=True,
        n_replicates=0,
        **KMEANS_OPTIONS,
    )
    expected = result.annotation.measures.loc["mallows", "value"]
    assert result.crosscheck.loc["mallows", "r"] == pytest.approx(expected)


def test_subtypes_forwards_reference_options(make_cells):
    result = bcv.tl.subtypes(
        make_cells(45), reference="type", reference_options={"n_permutations": 29}, n_resamples=5
    )
    assert result.annotation.params["n_permutations"] == 29
