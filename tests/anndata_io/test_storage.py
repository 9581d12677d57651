"""Result storage: atomic writes, protection of user data, loading and migration."""

import json
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_score

import biocv as bcv
from biocv.results import RESULT_CLASSES
from biocv.tl import _validate

FAST_OPTIONS = {"method": "kmeans", "n_clusters": [3, 4], "n_restarts": 3}
TOOL_CALLS = {
    "biocv": lambda adata: bcv.tl.validate(
        adata, keys="type", reference="type", clinical="type", **FAST_OPTIONS
    ),
    "biocv_silhouette": lambda adata: bcv.tl.silhouette(adata, "type"),
    "biocv_stability": lambda adata: bcv.tl.stability(adata, "type", method="kmeans"),
    "swept": lambda adata: bcv.tl.sweep(adata, resolutions=0.5, out="swept"),
}


def assert_results_equal(a, b):
    for name in (field.name for field in fields(a)):
        value_a, value_b = getattr(a, name), getattr(b, name)
        if isinstance(value_a, pd.DataFrame):
            assert value_a.to_csv() == value_b.to_csv(), name
        elif isinstance(value_a, np.ndarray):
            assert np.array_equal(value_a, value_b), name
        elif isinstance(value_a, bcv.tl.Result):
            assert_results_equal(value_a, value_b)
        else:
            assert value_a == value_b, name


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_round_trip_through_file(make_cells, tmp_path, kind):
    adata, path = make_cells(), tmp_path / f"cells.{kind}"
    results = {out: call(adata) for out, call in TOOL_CALLS.items()}
    getattr(adata, f"write_{kind}")(path)
    reloaded = getattr(ad, f"read_{kind}")(path)
    for out, result in results.items():
        assert_results_equal(result, bcv.tl.load(reloaded, out))
        assert reloaded.uns[out]["format_version"] == 4
        assert reloaded.uns[out]["versions"]["biocv"] == bcv.__version__
    assert reloaded.uns["biocv"]["params"]["rng"] == 0
    assert reloaded.obs["biocv"].cat.categories.tolist() == ["NK/T", "01", "<b>"]
    TOOL_CALLS["biocv"](reloaded)  # the rerun recognises its columns, so it does not warn


def read_format_fixture(version):
    return ad.read_h5ad(Path(__file__).parents[1] / "stored" / f"format_{version}.h5ad")


@pytest.mark.parametrize(
    ("version", "added_later"),
    [
        (1, {"Boundary", "Relabelling", "Robustness", "EmbeddingComparison"}),
        (2, set()),
        (3, set()),
        (4, set()),
    ],
)
def test_load_reads_every_format_version(tmp_path, version, added_later):
    adata = read_format_fixture(version)
    assert adata.uns["biocv"]["format_version"] == version
    result = bcv.tl.load(adata)
    expected = silhouette_score(adata.X, adata.obs[result.best])
    assert result.table.loc[result.best, "silhouette"] == pytest.approx(expected)
    assert "S/G2" in result.to_html(tmp_path / "report.html").read_text()
    kinds = {type(bcv.tl.load(adata, out)).__name__ for out in adata.uns}
    classes = {name for name in bcv.tl.__all__ if name[0].isupper()} - {"ReferenceOptions"}
    assert classes == {"Result", *RESULT_CLASSES}
    assert kinds | added_later | {"Result", "ConsensusSweep"} == classes


@pytest.mark.parametrize("version", [1, 2])
def test_migration_adds_map_tables_and_can_be_written(tmp_path, version):
    adata = read_format_fixture(version)
    bcv.tl.validate(adata, keys="a", n_replicates=0, out="later")
    adata.write_h5ad(tmp_path / "both.h5ad")
    result = bcv.tl.load(ad.read_h5ad(tmp_path / "both.h5ad"))
    codes = result.map_labels[:, result.table.index.get_loc(result.best)]
    assert result.best_clusters.index[codes].tolist() == adata.obs[result.best].tolist()
    assert np.array_equal(result.map_points["x"], adata.uns["biocv"]["objects"]["x"])


def test_migration_of_format_1_keeps_tables_and_marks_grades_untested():
    adata = read_format_fixture(1)
    record, result = adata.uns["biocv"], bcv.tl.load(adata)
    for name in ("table", "clusters", "null", "objects", "markers", "recovery"):
        assert getattr(result, name)[record[name].columns].to_csv() == record[name].to_csv()
    assert result.boundaries[record["splits"].columns].to_csv() == record["splits"].to_csv()
    assert set(result.clusters["grade"]) == {"untested"}
    assert "before biocv tested boundaries" in result.verdict["Caution"]
    assert "grade" not in record["clusters"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_migration_adds_empty_hierarchy(tmp_path, version):
    adata = read_format_fixture(version)
    result = bcv.tl.load(adata)
    assert result.hierarchy.empty and result.objects["fine"].isna().all()
    assert "Which labels to use" in str(result)
    assert '"hierarchy": []' in result.to_json(tmp_path / "verdict.json").read_text()
    with pytest.raises(bcv.InputError, match="earlier version"):
        bcv.tl.cut_tree(adata, n_clusters=2, out="level")
    with pytest.raises(bcv.InputError, match="earlier version"):
        bcv.pl.hierarchy(adata)


@pytest.mark.parametrize("version", [2, 3])
def test_migration_covers_validation_nested_in_relabelling(version):
    adata = read_format_fixture(version)
    adata.uns["merged"]["validation"] = adata.uns["biocv"]  # as `tl.subcluster` stored it
    fields = json.loads(adata.uns["merged"]["fields"])
    del fields["validation"]
    adata.uns["merged"]["fields"] = json.dumps(fields)
    assert bcv.tl.load(adata, "merged").validation.verdict == bcv.tl.load(adata).verdict


def test_rerun_replaces_only_its_output_columns(make_cells):
    adata = make_cells()
    adata.obs["biocv_notes"] = "mine"
    bcv.tl.validate(adata, **FAST_OPTIONS)
    bcv.tl.sweep(adata, out="other", **FAST_OPTIONS)
    bcv.tl.validate(adata, n_jobs=1, **FAST_OPTIONS)
    kept = {"type", "biocv_notes", "other_kmeans_3", "other_kmeans_4"}
    assert set(adata.obs) == kept | {
        "biocv",
        "biocv_population",
        "biocv_fine",
        "biocv_kmeans_3",
        "biocv_kmeans_4",
    }
    assert set(adata.uns) == {"biocv", "other"}


OTHER_CALLS = {
    "sweep": lambda adata: bcv.tl.sweep(adata, use="X", method="hierarchical", n_clusters=2),
    "use": lambda adata: bcv.tl.validate(adata, use="X", **FAST_OPTIONS),
    "rng": lambda adata: bcv.tl.validate(adata, rng=1, **FAST_OPTIONS),
    "keys": lambda adata: bcv.tl.validate(adata, keys="halves"),
    "mask": lambda adata: bcv.tl.validate(adata, mask=adata.obs["halves"] == 0, **FAST_OPTIONS),
}


@pytest.mark.parametrize("call", OTHER_CALLS.values(), ids=OTHER_CALLS)
def test_different_call_keeps_earlier_validation(make_cells, call):
    adata = make_cells()
    adata.obs["halves"] = np.arange(180) % 2
    first, labels = bcv.tl.validate(adata, **FAST_OPTIONS), adata.obs["biocv"].copy()
    assert "'biocv_earlier1'" in " ".join(call(adata).notes)
    kept = bcv.tl.load(adata, "biocv_earlier1")
    assert kept.best_clusters.to_csv() == first.best_clusters.to_csv()
    assert adata.obs[kept.best].equals(labels) and adata.obs[kept.params["out"]].equals(labels)
    for _ in range(3):  # simulates rerunning a notebook
        bcv.tl.validate(adata, **FAST_OPTIONS)
        call(adata)
    assert sum(key.startswith("biocv") for key in adata.uns) == 2


def test_same_call_on_changed_data_keeps_earlier_result(make_cells):
    adata = make_cells()
    first = bcv.tl.silhouette(adata, "type")
    widths = adata.obs["biocv_silhouette"].copy()
    adata.obsm["X_pca"] = adata.obsm["X_pca"][::-1] + adata.obsm["X_pca"]
    bcv.tl.silhouette(adata, "type")
    assert bcv.tl.load(adata, "biocv_silhouette_earlier1").score == first.score
    assert adata.obs["biocv_silhouette_earlier1"].equals(widths)


@pytest.mark.parametrize("rows", [slice(None), slice(100), slice(None, None, -1)])
def test_rerun_keeps_edited_column_and_numbers_its_prefix(make_cells, rows):
    adata = make_cells()
    bcv.tl.validate(adata, **FAST_OPTIONS)
    for column in ("biocv", "biocv_kmeans_3"):
        adata.obs.loc["c0", column] = adata.obs.loc["c1", column]
    adata = adata[rows].copy()
    before = adata.obs.copy()
    with pytest.warns(UserWarning, match="under 'biocv_2'"):
        result = bcv.tl.validate(adata, **FAST_OPTIONS)
    pd.testing.assert_frame_equal(adata.obs[before.columns], before)
    assert result.best == bcv.tl.load(adata, "biocv_2").best == "biocv_2_kmeans_3"
    assert "was edited" in bcv.tl.load(adata).verdict["Caution"]


def test_validate_never_overwrites_input_column(make_cells):
    adata = make_cells()
    bcv.tl.validate(adata, method="kmeans", n_clusters=2)
    with pytest.warns(UserWarning, match="an input of this call"):
        assert bcv.tl.validate(adata, keys=["biocv", "type"]).best == "type"
    assert (adata.obs["biocv"].nunique(), adata.obs["biocv_2"].nunique()) == (2, 3)


def test_rerun_keeps_column_read_by_other_result(make_cells):
    adata = make_cells()
    bcv.tl.validate(adata, method="kmeans", n_clusters=2)
    bcv.tl.silhouette(adata, "biocv")
    bcv.tl.validate(adata, **FAST_OPTIONS)
    assert adata.obs[bcv.tl.load(adata, "biocv_silhouette").key].nunique() == 2


@pytest.mark.parametrize("seed", range(6))
def test_random_call_sequence_preserves_edits_and_labels(make_cells, seed):
    adata, rng, edits = make_cells(90), np.random.default_rng(seed), {}
    adata.obs["halves"] = np.arange(90) % 2
    calls = [
        *OTHER_CALLS.values(),
        lambda a: bcv.tl.validate(a, method="kmeans", n_clusters=seed + 2),
    ]
    for step in rng.integers(len(calls) + 1, size=7):
        if step < len(calls):
            with warnings.catch_warnings(action="ignore"):
                calls[step](adata)
        elif "biocv" in adata.obs:
            edits["biocv"] = adata.obs["biocv"] = adata.obs["biocv"].cat.rename_categories(
                "x{}".format
            )
        assert all(adata.obs[name].equals(column) for name, column in edits.items())
        for result in (bcv.tl.load(adata, key) for key in adata.uns):
            assert (
                adata.obs[result.table.index].nunique().tolist()
                == result.table["n_clusters"].tolist()
            )


def test_validate_keeps_sweep_columns_passed_as_keys(make_cells):
    adata = make_cells()
    keys = bcv.tl.sweep(adata, **FAST_OPTIONS).table.index.tolist()
    assert bcv.tl.validate(adata, keys=keys).best == "biocv_kmeans_3"
    assert set(adata.obs) == {"type", "biocv", "biocv_population", "biocv_fine", *keys}


def test_sweep_stores_one_result_per_axis(make_cells):
    adata = make_cells()
    for axis in ("obs", "var", "obs", "var"):
        bcv.tl.sweep(adata, axis=axis, **FAST_OPTIONS)
    assert [bcv.tl.load(adata, axis=axis).axis for axis in ("obs", "var", None)] == [
        "obs",
        "var",
        "var",
    ]
    assert "biocv_kmeans_3" in adata.obs


def reorder_by_concat(adata):
    return ad.concat([adata[100:], adata[:100][::-1]], uns_merge="same")


@pytest.mark.parametrize(
    ("change", "expected_caution"),
    [
        (lambda adata: adata, ""),
        (reorder_by_concat, ""),
        (lambda adata: adata[adata.obs["type"] != "01"].copy(), "all 180 cells .* has 120 of them"),
    ],
)
def test_load_applies_renamed_labels_after_reorder_or_subset(
    make_cells, tmp_path, change, expected_caution
):
    adata = make_cells()
    before = bcv.tl.validate(adata, reference="type", **FAST_OPTIONS)
    # "0" was another cluster's label.
    adata.obs["biocv"] = adata.obs["biocv"].cat.rename_categories(["A/B", "0", "C"])
    adata = change(adata)
    result, names = bcv.tl.load(adata), adata.obs["biocv"].astype(str)
    assert result.objects["cluster"][names.index].astype(str).equals(names)
    for name in set(names):
        assert name in result.best_clusters.index and name in result.annotation.crosstab.index
    assert result.best_clusters["recovery"].tolist() == before.best_clusters["recovery"].tolist()
    assert re.search(expected_caution or "^$", result.verdict.get("Caution", ""))
    for plot in (bcv.pl.silhouette, bcv.pl.stability, bcv.pl.transport, bcv.pl.annotate):
        ax = plot(adata)
        assert "A/B" in [label.get_text() for label in ax.get_yticklabels()]
        assert any("all 180" in text.get_text() for text in ax.texts) == bool(expected_caution)
    offsets = bcv.pl.pc_plane(adata).collections[0].get_offsets()
    assert sorted(offsets[:, 0]) == sorted(adata.obsm["X_pca"][:, 0])
    assert "A/B" in result.to_html(tmp_path / "report.html").read_text()


def test_load_disambiguates_clusters_with_same_label(make_cells):
    adata = make_cells()
    bcv.tl.validate(adata, **FAST_OPTIONS)
    adata.obs["biocv"] = adata.obs["biocv"].map({"0": "T", "1": "B", "2": "T"})
    assert bcv.tl.load(adata).best_clusters.index.tolist() == ["T (0)", "B", "T (2)"]


def test_format_1_supports_renaming_and_rerun():
    adata = read_format_fixture(1)
    adata.obs["biocv"] = adata.obs["biocv"].cat.rename_categories("x{}".format)
    assert bcv.tl.load(adata).best_clusters.index.str.startswith("x").all()
    adata, labels = read_format_fixture(1), read_format_fixture(1).obs["biocv"]
    bcv.tl.validate(adata, method="kmeans", n_clusters=5)
    assert adata.obs[bcv.tl.load(adata, "biocv_earlier1").params["out"]].equals(labels)


def test_plots_load_result_of_their_tool(make_cells):
    adata = make_cells()
    adata.obs["other"] = adata.obs["type"]
    bcv.tl.som(adata, n_clusters=3)
    bcv.tl.consensus(adata, ["type", "other"])
    bcv.tl.vote(adata, ["type", "other"])
    for tool in (bcv.tl.silhouette, bcv.tl.stability):
        tool(adata, "type")
    bcv.tl.annotate(adata, "type", "other", n_permutations=19)
    bcv.tl.boundary(adata, "type", "01", "<b>")
    for plot in [
        "profiles",
        "consensus_heatmap",
        "consensus_cdf",
        "vote",
        "silhouette",
        "stability",
        "annotate",
        "matching",
        "boundary",
    ]:
        assert getattr(bcv.pl, plot)(adata).has_data()


def test_validate_writes_to_view_but_not_its_parent(make_cells, unchanged):
    adata = make_cells()
    view, assert_unchanged = adata[:90], unchanged(adata)
    TOOL_CALLS["biocv"](view)
    assert bcv.tl.load(view).best == "type"
    assert_unchanged()


def test_validate_does_not_load_or_modify_backed_matrix(make_cells, tmp_path, monkeypatch):
    adata, path = make_cells(n_pcs=5), tmp_path / "cells.h5ad"
    adata.X = sparse.csr_matrix(adata.X)
    adata.write_h5ad(path)
    backed, content = ad.read_h5ad(path, backed="r"), path.read_bytes()
    monkeypatch.setattr(type(backed.X), "to_memory", lambda self: pytest.fail("X was loaded"))
    actual, expected = (bcv.tl.validate(data, resolutions=2) for data in (backed, adata))
    backed.file.close()
    assert_results_equal(actual, expected)
    assert path.read_bytes() == content


@pytest.mark.parametrize("step", ["build_validation", "describe_assessment"])
def test_keyboard_interrupt_preserves_earlier_result(make_cells, unchanged, monkeypatch, step):
    def raise_interrupt(*arguments, **options):
        raise KeyboardInterrupt

    adata = make_cells()
    bcv.tl.validate(adata, **FAST_OPTIONS)
    assert_unchanged = unchanged(adata)
    monkeypatch.setattr(_validate, step, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        bcv.tl.validate(adata, method="kmeans", n_clusters=5)
    assert_unchanged()


def test_stored_tables_are_copies(make_cells):
    adata = make_cells()
    result = bcv.tl.sweep(adata, **FAST_OPTIONS)
    result.table.loc[:, "silhouette"] = 0.0
    assert np.all(bcv.tl.load(adata).table["silhouette"] > 0)


def test_concurrent_writes_keep_every_result(make_cells):
    adata, names = make_cells(), [f"s{j}" for j in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda out: bcv.tl.silhouette(adata, "type", out=out), names))
    assert set(adata.uns) == set(names) <= set(adata.obs)
