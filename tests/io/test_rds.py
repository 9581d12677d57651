from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import r_bridge
from biocv.core import InputError
from biocv.io import read_r_silhouette, read_r_table, read_rds

pytestmark = pytest.mark.needs_r

NAMES = ["γδ", "NK/T", "01", "NA", "e", "f"]
GROUPS = {frozenset(NAMES[::2]), frozenset(NAMES[1::2])}
X = np.array([[0.0], [30], [1], [31], [2], [35]])


@pytest.fixture
def save_in_r(tmp_path):
    def save_result(code, name="result.rds", *, named=True):
        writer = "saveRDS" if name.endswith(".rds") else "write.csv"
        source = f"function(x, names, path) {{ rownames(x) <- names; {writer}({code}, path) }}"
        r_bridge.run(source, X, NAMES if named else None, str(tmp_path / name))
        return tmp_path / name

    return save_result


@pytest.mark.parametrize(
    ("code", "name", "k"),
    [
        ("kmeans(x, 2, nstart = 9)", "a.rds", None),
        ("cluster::pam(x, 2)", "a.rds", None),
        ("cluster::clara(x, 2)", "a.rds", None),
        ("cluster::fanny(x, 2)", "a.rds", None),
        ("hclust(dist(x))", "a.rds", 2),
        ("as.dendrogram(hclust(dist(x)))", "a.rds", 2),
        ("cluster::agnes(x)", "a.rds", 2),
        ("cluster::silhouette(cluster::pam(x, 2))", "a.rds", None),
        ("factor(x[, 1] > 9)", "a.rds", None),
        ("kmeans(x, 2, nstart = 9)$cluster", "a.csv", None),
        ("cluster::silhouette(cluster::pam(x, 2))", "a.csv", None),
    ],
)
def test_read_rds_returns_named_groups_for_each_result_type(save_in_r, code, name, k):
    grouping = read_rds(save_in_r(code, name), n_clusters=k)
    assert set(map(frozenset, grouping.to_sets().values())) == GROUPS


@pytest.mark.parametrize("name", ["a.rds", "a.csv"])
def test_read_r_silhouette_restores_row_order_of_unnamed_observations(save_in_r, name):
    path = save_in_r("cluster::silhouette(cluster::pam(x, 2))", name, named=False)
    assert read_rds(path).objects is None
    table = read_r_silhouette(path)
    assert table["cluster"].tolist() == [1, 2, 1, 2, 1, 2]
    assert table["neighbor"].tolist() == [2, 1, 2, 1, 2, 1]
    assert table["width"][0] == pytest.approx(1 - 1.5 / 32)


def test_read_r_silhouette_reads_pam_result_and_csv_without_row_names(save_in_r, tmp_path):
    assert read_r_silhouette(save_in_r("cluster::pam(x, 2)")).loc["γδ", "width"] == 1 - 1.5 / 32
    (tmp_path / "bare.csv").write_text('"cluster","neighbor","sil_width"\n1,2,0.5\n1,2,0.25\n')
    assert read_r_silhouette(tmp_path / "bare.csv")["width"].to_dict() == {0: 0.5, 1: 0.25}


def test_read_rds_reads_fanny_memberships(save_in_r):
    grouping = read_rds(save_in_r("cluster::fanny(x, 2)"), soft=True)
    assert grouping.kind == "soft"
    expected = r_bridge.run("function(x) cluster::fanny(x, 2)$membership", X)
    np.testing.assert_array_equal(grouping.to_frame().loc[NAMES], expected)


@pytest.mark.parametrize(
    "wrap",
    ["meta", "setClass('S', list(meta.data = 'ANY'), where = globalenv())(meta.data = meta)"],
)
def test_read_r_table_preserves_factor_levels_and_missing_labels(save_in_r, wrap):
    path = save_in_r(f"""{{
        type <- factor(c("T", "NA", NA, "T", "B", "B"), levels = c("T", "NA", "B"))
        meta <- data.frame(nCount = x[, 1] + 0.5, type, row.names = names)
        {wrap}
    }}""")
    table = read_r_table(path)
    assert table.index.tolist() == NAMES
    assert table["type"].cat.categories.tolist() == ["T", "NA", "B"]
    labels = read_rds(path, column="type").to_series()
    assert labels["NK/T"] == "NA"
    assert pd.isna(labels["01"])
    with pytest.raises(InputError, match="Pass one of 'nCount', 'type'"):
        read_rds(path)
    with pytest.raises(InputError, match="non-integer numbers"):
        read_rds(path, column="nCount")


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("hclust(dist(x))", {}, "n_clusters="),
        ("cluster::pam(x, 2)", {"n_clusters": 2}, "contains none"),
        ("cluster::pam(x, 2)", {"soft": True}, "requires a fanny result"),
        ("list(1, 2)", {}, "contains a list"),
        ("c(a = 1, a = 2)", {}, "duplicate names: 'a'"),
    ],
)
def test_read_rds_rejects_unsupported_results_and_options(save_in_r, code, options, message):
    with pytest.raises(InputError, match=message):
        read_rds(save_in_r(code), **options)


def test_r_readers_reject_missing_and_invalid_files(save_in_r, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_rds(tmp_path / "none.rds")
    (tmp_path / "text.rds").write_text("hello")
    with pytest.raises(InputError, match="not written by saveRDS"):
        read_rds(tmp_path / "text.rds")
    with pytest.raises(InputError, match="not a silhouette"):
        read_r_silhouette(save_in_r("kmeans(x, 2)"))


R_FIXTURE_DIRECTORY = Path(__file__).with_name("from_r")


def test_read_rds_reads_consensusclusterplus_wgcna_and_singlecellexperiment():
    """from_r/make.R wrote these with the real packages, from three simulated groups."""
    groups = {frozenset(f"s{j}" for j in range(first, 13, 3)) for first in (1, 2, 3)}
    consensus = read_rds(R_FIXTURE_DIRECTORY / "consensus.rds", n_clusters=3)
    assert set(map(frozenset, consensus.to_sets().values())) == groups
    assert list(read_r_table(R_FIXTURE_DIRECTORY / "consensus.rds")) == [
        f"consensus_{k}" for k in (2, 3, 4)
    ]
    assert (
        set(
            map(
                frozenset,
                read_rds(R_FIXTURE_DIRECTORY / "sce.rds", column="type").to_sets().values(),
            )
        )
        == groups
    )
    for name in ("wgcna.rds", "wgcna_numbered.rds"):
        sets = read_rds(R_FIXTURE_DIRECTORY / name).to_sets()
        assert {f"g{j}" for j in range(1, 21)} in sets.values() and "g61" in sets["grey"]


@pytest.mark.parametrize(
    "tree",
    [
        "hclust(dist(y))",
        "hclust(dist(round(y)), 'single')",
        "as.dendrogram(hclust(dist(y), 'average'))",
        "cluster::agnes(y)",
        "cluster::diana(y)",
    ],
)
def test_read_rds_cuts_trees_as_cutree_does(save_in_r, tree):
    path = save_in_r(f"{{ set.seed(1); y <- matrix(rnorm(80), 40); {tree} }}")
    for k in (1, 2, 7, 40):
        expected = r_bridge.run("function(f, k) cutree(as.hclust(readRDS(f)), k)", str(path), k)
        assert read_rds(path, n_clusters=k).to_series().astype(int).tolist() == expected.tolist()
