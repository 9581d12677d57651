from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse

import biocv as bcv
import r_bridge
from biocv.core import METRICS, InputError
from biocv.crosscheck import _quantities as quantities
from r_bridge.references import RCall

pytestmark = pytest.mark.needs_r


def make_adata(X, **columns):
    adata = AnnData(X)
    for name, values in columns.items():
        adata.obs[name] = pd.Categorical(values)
    return adata


def load_r_dataset(name, k):
    source = f"function(k, x = cluster::{name}) list(as.matrix(x) + 0, cluster::pam(x, k)$cluster)"
    X, labels = r_bridge.run(source, k)
    return make_adata(X, pam=labels)


def assert_all_agree(table):
    failed = table[~table["agrees"].fillna(False)]
    assert failed.empty, failed.to_string()


@pytest.fixture
def blobs():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=120)
    X = rng.normal(size=(120, 6)) + 2 * rng.normal(size=(4, 6))[truth]
    noisy = [np.where(rng.random(120) < 0.2, rng.integers(k, size=120), truth) for k in (4, 5)]
    names = np.array(["NK/T", "NA", '"); stop("', "细胞"])
    return make_adata(X, truth=names[truth], second=noisy[0], third=noisy[1])


def test_crosscheck_agrees_on_every_quantity_and_does_not_modify_adata(blobs):
    before = blobs.copy()
    table = bcv.tl.crosscheck(blobs, "truth", reference="third", ensemble=["second", "third"])
    assert_all_agree(table)
    assert len(table) == 24
    assert table.loc["dunn", "call"].startswith("d <- stats::dist(x); fpc::cluster.stats(d,")
    assert table.loc["mallows", "versions"].startswith("R 4.")
    assert not blobs.uns
    pd.testing.assert_frame_equal(blobs.obs, before.obs)


def test_crosscheck_agrees_on_ruspini():
    table = bcv.tl.crosscheck(load_r_dataset("ruspini", 4), "pam")
    assert_all_agree(table)
    expected = r_bridge.run("function() cluster::pam(cluster::ruspini, 4)$silinfo$avg.width")
    assert table.loc["silhouette", ["biocv", "r"]].tolist() == pytest.approx([*expected] * 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "correlation", "spearman"])
def test_crosscheck_agrees_on_votes_with_missing_values(metric):
    votes = load_r_dataset("votes.repub", 3)
    assert np.isnan(votes.X).any()
    table = bcv.tl.crosscheck(votes, "pam", metric=metric)
    assert_all_agree(table)
    assert "calinski_harabasz" not in table.index


def test_crosscheck_agrees_on_flower_with_gower_distance():
    r_result = r_bridge.run("""function() {
        d <- cluster::daisy(cluster::flower)
        fit <- cluster::pam(d, 3)
        list(flower = cluster::flower, labels = fit$clustering, score = fit$silinfo$avg.width)
    }""")
    flower = r_result["flower"]
    ordinal = flower[["V5", "V6"]].apply(lambda column: column.cat.codes).join(flower[["V7", "V8"]])
    adata = make_adata(np.zeros((18, 1)), pam=r_result["labels"])
    adata.obsm["nominal"] = pd.get_dummies(flower[["V1", "V2", "V3", "V4"]]).to_numpy() / 2 / 4
    adata.obsm["ranged"] = (ordinal / (ordinal.max() - ordinal.min())).to_numpy() / 4
    table = bcv.tl.crosscheck(adata, "pam", use=["nominal", "ranged"], metric="manhattan")
    assert_all_agree(table)
    assert table.loc["silhouette", "biocv"] == pytest.approx(r_result["score"].item(), abs=1e-12)


def test_crosscheck_agrees_on_yeast_genes_against_funcat(data_dir):
    adata = bcv.io.read_expression(data_dir / "spellman_cdc15_678x12.tsv.gz")
    adata.var["k5"] = bcv.cluster.kmeans(adata.X.T, 5, n_restarts=3).labels
    table = bcv.tl.crosscheck(adata, "k5", reference=data_dir / "funcat_yeast_orf.tsv.gz")
    assert_all_agree(table)
    assert table.loc[["silhouette", "mallows"], "n_objects"].tolist() == [678, 528]


def test_crosscheck_uses_float32_tolerance_on_pbmc():
    from scanpy.datasets import pbmc68k_reduced

    table = bcv.tl.crosscheck(pbmc68k_reduced(), "louvain", reference="bulk_labels")
    assert_all_agree(table)
    assert table.loc["silhouette_widths", "tolerance"] == 1e-5


@pytest.mark.parametrize("metric", METRICS)
def test_crosscheck_agrees_for_each_metric_on_sparse_partly_labelled_genes(blobs, metric):
    blobs.obs.loc[["3", "7"], "truth"] = np.nan
    adata = blobs.T.copy()
    adata.X = sparse.csr_matrix(np.where(np.abs(adata.X) > 0.5, adata.X, 0))
    adata.varp["given"] = bcv.metrics.distances(blobs.X)
    use = "given" if metric == "precomputed" else None
    table = bcv.tl.crosscheck(adata, "truth", use=use, metric=metric)
    assert_all_agree(table)
    assert table.loc["silhouette", "n_objects"] == 118


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("n_sets", [1, 3, 7])
def test_crosscheck_agrees_on_overlapping_and_soft_references(blobs, soft, n_sets):
    memberships = np.random.default_rng(n_sets).random((100, n_sets))
    reference = pd.DataFrame(memberships if soft else memberships < 0.3, blobs.obs_names[:19:-1])
    names = ["mallows", "mallows_by_size", "matching", "matching_charged"]
    assert_all_agree(bcv.tl.crosscheck(blobs, "truth", reference=reference, quantities=names))


def test_crosscheck_detects_injected_errors(blobs, monkeypatch):
    compute_silhouette = bcv.metrics.silhouette

    def compute_corrupted_silhouette(X, labels):
        result = compute_silhouette(X, labels)
        width, neighbor = result.width.copy(), result.neighbor.copy()
        width[17] += 1e-8
        neighbor[5] = min({0, 1, 2} - {neighbor[5], labels[5]})
        return replace(result, width=width, neighbor=neighbor)

    monkeypatch.setattr(bcv.metrics, "silhouette", compute_corrupted_silhouette)
    monkeypatch.setattr(bcv.metrics, "dunn_score", lambda X, labels: np.nan)
    table = bcv.tl.crosscheck(blobs, "truth")
    differences = table.loc[~table["agrees"], "difference"].to_dict()
    expected = {"silhouette_widths": 1e-8, "silhouette_neighbors": 1, "dunn": np.nan}
    assert differences == pytest.approx(expected, rel=1e-4, nan_ok=True)


def test_crosscheck_accepts_either_tied_neighbor(monkeypatch):
    adata = make_adata(np.array([[-9.0], [-11], [0], [0], [9], [11]]), k=[0, 0, 1, 1, 2, 2])
    result = bcv.metrics.silhouette(adata.X, adata.obs["k"].to_numpy())
    tied_result = replace(result, neighbor=np.array([1, 1, 0, 2, 1, 1]))
    monkeypatch.setattr(bcv.metrics, "silhouette", lambda X, labels: tied_result)
    assert_all_agree(bcv.tl.crosscheck(adata, "k", quantities="silhouette_neighbors"))


def test_crosscheck_skips_quantity_of_missing_r_package(blobs, monkeypatch):
    monkeypatch.setattr(quantities, "_build_fpc_call", lambda d, field: RCall("notinstalled", "1"))
    table = bcv.tl.crosscheck(blobs, "truth", quantities=["dunn", "silhouette"])
    assert table["agrees"].tolist() == [pd.NA, True]
    assert table.loc["dunn", "note"] == "Not checked: R's package notinstalled is not installed."


def test_crosscheck_skips_consensus_that_depends_on_tie():
    adata = make_adata(np.eye(4), a=[0, 0, 1, 1], b=[0, 1, 0, 1])
    row = bcv.tl.crosscheck(adata, "a", ensemble="b", quantities="dwh").loc["dwh"]
    assert row["agrees"] is pd.NA
    assert "tie" in row["note"]


def test_crosscheck_reports_subsample_and_keeps_rare_cluster(blobs):
    blobs.obs["rare"] = np.arange(120) < 2
    table = bcv.tl.crosscheck(blobs, "rare", reference="truth", max_objects=20, rng=3)
    assert_all_agree(table)
    table = table.drop("gap_rules")
    assert (table["n_objects"] == 20).all()
    assert table["note"].str.contains("20 of 120 (rng=3)", regex=False).all()


def test_crosscheck_applies_rules_to_given_gap_statistic_curve(blobs):
    gap = [0.1, 0.5, 0.55, 0.62, 0.6, 0.9, 0.92], [0.08] * 7
    table = bcv.tl.crosscheck(blobs, "truth", gap=gap, quantities="gap_rules")
    assert table.loc["gap_rules", ["biocv", "r", "agrees"]].tolist() == [2, 2, True]


@pytest.mark.parametrize("name", ["s.rds", "s.csv"])
@pytest.mark.parametrize("has_names", [False, True])
def test_crosscheck_compares_saved_silhouette(tmp_path, name, has_names):
    adata = load_r_dataset("ruspini", 4)
    adata.obs_names = [f"p{i}" for i in range(75)]
    adata.obs["pam"] = adata.obs["pam"].cat.reorder_categories([3, 1, 4, 2])
    r_bridge.run(
        """function(x, names, path) {
            rownames(x) <- names
            s <- cluster::silhouette(cluster::pam(x, 4))
            if (endsWith(path, "rds")) saveRDS(s, path) else write.csv(s, path)
        }""",
        adata.X,
        adata.obs_names if has_names else None,
        str(tmp_path / name),
    )
    adata = adata[::-1].copy() if has_names else adata
    assert_all_agree(bcv.tl.crosscheck(adata, "pam", saved=tmp_path / name, quantities=[]))
    manhattan_table = bcv.tl.crosscheck(
        adata, "pam", saved=tmp_path / name, quantities=[], metric="l1"
    )
    assert manhattan_table["agrees"].tolist()[:2] == [True, False]
    adata.obs.loc["p0", "pam"] = 2
    relabelled_table = bcv.tl.crosscheck(adata, "pam", saved=tmp_path / name, quantities=[])
    assert relabelled_table.loc["saved_clusters", "difference"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "absent"}, "not a column"),
        ({"quantities": "mallows"}, "reference="),
        ({"reference": {"set": ["x", "y"]}}, "in common|matches"),
        ({"gap": [1, 2, 3]}, "gaps, errors"),
        ({"max_objects": 1}, "at least 3"),
        (
            {"saved": pd.DataFrame({"cluster": [1], "neighbor": 2, "width": 0})},
            "1 unnamed rows; expected 120",
        ),
    ],
)
def test_crosscheck_rejects_invalid_input(blobs, options, message):
    with pytest.raises(InputError, match=message):
        bcv.tl.crosscheck(blobs, **{"key": "truth"} | options)


def test_crosscheck_skips_quantity_that_is_nan_in_r():
    table = bcv.tl.crosscheck(make_adata(np.zeros((6, 2)), k=list("aaabbb")), "k")
    assert table.loc["dunn", "agrees"] is pd.NA
    assert table["agrees"].all()


def test_crosscheck_mallows_equals_compare(blobs):
    checked = bcv.tl.crosscheck(blobs, "truth", reference="third", quantities="mallows")
    compared = bcv.tl.compare(blobs, "truth", "third", n_permutations=9)
    assert checked.loc["mallows", "r"] == pytest.approx(compared.loc["mallows", "value"])


def test_crosscheck_aligns_series_labels_by_name(blobs):
    options = {"reference": "third", "quantities": ["silhouette", "mallows"]}
    by_key = bcv.tl.crosscheck(blobs, "truth", mask=np.arange(120) > 9, **options)
    by_name = bcv.tl.crosscheck(blobs, blobs.obs["truth"].iloc[:9:-1], **options)
    pd.testing.assert_frame_equal(by_name, by_key)


@pytest.mark.parametrize("method", ["r_pam", "r_fanny"])
def test_validate_stores_crosscheck_of_r_clustering(blobs, tmp_path, method):
    bcv.tl.validate(blobs, method=method, n_clusters=[3, 4], reference="truth", check_r=True)
    blobs.write_h5ad(tmp_path / "result.h5ad")
    assert_all_agree(bcv.tl.load(read_h5ad(tmp_path / "result.h5ad")).crosscheck)
